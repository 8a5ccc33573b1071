//! When to read, when to move a read to another thread, and when to give up on it.
//!
//! Everything here is a function of the times that the caller passes in, so a timer interrupt, the threads of a host
//! and a test with a made-up clock drive the same code.
//!
//! A sampler's events are divided into *read groups*, each of which can turn slow on its own. The *leader* reads the
//! groups in turn and publishes the frame. A group that is slow is *offloaded* to a *worker*, which reads it on the
//! same ticks. A *watchdog* looks in on the leader. If that is stuck in a read, a new leader takes over, and the old
//! one becomes the worker of the group that held it. Firmware has only a leader, and needs no groups.

mod audit;
mod autosuspend;
mod edges;
mod group;
mod pace;

pub use audit::{Audits, CounterReading, Suspicion};
pub use autosuspend::Autosuspend;
pub use edges::{EdgePace, EdgeStep, GRID_NS};
pub use group::{Collect, GroupKind, ReadTimes};
use group::{Group, GroupThread, SLOW_NS};
pub use pace::{Cursor, Pace, Requests, Tick, TickCause, Want};

use crate::{Full, List, Storage};

/// Slow groups are offloaded after this many ticks in a row whose reads took over half the period.
const OVERRUNS: u32 = 4;
/// The least and the most time between the watchdog's checks. Each check costs about as much as a tick.
const LOOK_NS: (u64, u64) = (60_000_000, 1_000_000_000 + STUCK_NS);
/// A read that the watchdog has seen is stuck if it is still there this much later.
const STUCK_NS: u64 = 25_000_000;
/// How long a frame waits, once, before it goes on without workers that are overdue. Their threads may only have
/// been kept from a processor, or the whole process may have been stopped.
const STUCK_WAIT_NS: u64 = 50_000_000;

/// One of the leader's reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Read {
    group: usize,
    began_ns: u64,
}

/// What a thread is after a read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It goes on with the frame.
    Leader,
    /// It reads this group on each tick, and no other.
    Worker,
    /// It has given its group back to the leader, and ends.
    Retired,
}

/// The state of one sampler. On a host its threads share it under one lock, so that each change of role is one step.
pub struct Schedule<S: Storage> {
    groups: S::ShortList<Group>,
    /// Where the leader stood after the last frame. A tick that it could not finish is taken again.
    cursor: Cursor,
    /// The time of the last frame.
    frame_ns: Option<u64>,
    /// The read that the leader is in.
    reading: Option<Read>,
    /// The read that the watchdog last saw, and when it first did.
    seen: Option<(Read, u64)>,
    frame: FrameInProgress,
    overruns: u32,
    /// How many leaders have been replaced since the last frame.
    takeovers: u32,
}

#[derive(Default)]
struct FrameInProgress {
    read_ns: u64,
    oldest_ns: Option<u64>,
    stuck_deadline_ns: Option<u64>,
}

impl FrameInProgress {
    fn include(&mut self, taken_ns: u64) {
        self.oldest_ns = Some(self.oldest_ns.map_or(taken_ns, |oldest| oldest.min(taken_ns)));
    }
}

impl<S: Storage> Schedule<S> {
    /// A schedule with no groups.
    pub fn new(pace: Pace) -> Self {
        Self {
            groups: Default::default(),
            cursor: Cursor { pace, answered_ns: 0, extra_ns: 0 },
            frame_ns: None,
            reading: None,
            seen: None,
            frame: FrameInProgress::default(),
            overruns: 0,
            takeovers: 0,
        }
    }

    /// Adds a group. Groups are numbered from 0.
    pub fn add_group(&mut self, kind: GroupKind) -> Result<(), Full> {
        self.groups.append(Group::new(kind))
    }

    /// When the next tick is due, and how many were missed.
    pub const fn pace(&self) -> &Pace {
        &self.cursor.pace
    }

    /// Where the leader stands, which is also where a new worker starts.
    pub const fn cursor(&self) -> Cursor {
        self.cursor
    }

    /// Begins the leader's read of a group, unless a worker has that.
    pub fn begin_read(&mut self, group: usize, now_ns: u64) -> Option<Read> {
        let inline = self.groups.get(group)?.placement == GroupThread::Inline;
        self.reading = inline.then_some(Read { group, began_ns: now_ns });
        self.reading
    }

    /// Ends that read, and tells whether its thread still leads.
    pub fn end_read(&mut self, read: Read, times: ReadTimes) -> Role {
        if self.reading != Some(read) {
            return self.deliver(read.group, times);
        }
        self.reading = None;
        self.frame.read_ns += times.ended_ns.saturating_sub(times.began_ns);
        self.frame.include(times.taken_ns);
        self.groups.get_mut(read.group).into_iter().for_each(|group| group.record(times));
        Role::Leader
    }

    /// Takes note of a worker's read.
    pub fn deliver(&mut self, group: usize, times: ReadTimes) -> Role {
        let Some(group) = self.groups.get_mut(group) else { return Role::Retired };
        group.record(times);
        if group.placement == GroupThread::Inline { Role::Retired } else { Role::Worker }
    }

    /// Decides about a group that the leader has not read for this frame.
    pub fn collect(&mut self, group: usize, tick: &Tick, now_ns: u64) -> Collect {
        let Some(group) = self.groups.get_mut(group) else { return Collect::Stuck };
        let deadline = &mut self.frame.stuck_deadline_ns;
        let decision = group.collect(tick, now_ns, || *deadline.get_or_insert(now_ns + STUCK_WAIT_NS));
        if let (Collect::Current, Some(last)) = (decision, group.last) {
            self.frame.include(last.taken_ns);
        }
        decision
    }

    /// Ends a frame and gives its time, which is that of the oldest value that was read for it.
    #[inline]
    pub fn finish(&mut self, tick: &Tick) -> u64 {
        let frame = core::mem::take(&mut self.frame);
        let overran = frame.read_ns > self.pace().period_ns() / 2;
        self.overruns = if overran { self.overruns.saturating_add(1) } else { 0 };
        (self.cursor, self.takeovers) = (tick.next, 0);
        let earliest_ns = self.frame_ns.map_or(0, |last| last.saturating_add(1));
        let time_ns = frame.oldest_ns.map_or(tick.began_ns, |ns| ns.max(earliest_ns).min(tick.began_ns));
        *self.frame_ns.insert(time_ns)
    }

    /// Offloads the group if it should be, and tells whether the caller must now start its worker.
    pub fn offload(&mut self, group: usize) -> bool {
        let Some(group) = self.groups.get_mut(group) else { return false };
        let slow = self.overruns >= OVERRUNS && group.durations_ns[0] > SLOW_NS;
        // When two groups are stuck at once, more may be, because a whole hive resets together. Finding them one
        // leader at a time would hold up the frame for each.
        let wanted = self.takeovers >= 2
            || group.kind == GroupKind::Sleeping
            || group.kind == GroupKind::Parallel && slow;
        let moves = wanted && group.placement == GroupThread::Inline;
        if moves {
            group.placement = GroupThread::Offloaded { quick_reads: 0 };
        }
        moves
    }

    /// Leaves a group with the leader after all, because its worker could not be started.
    pub fn cancel_offload(&mut self, group: usize) {
        self.groups.get_mut(group).into_iter().for_each(|group| group.placement = GroupThread::Inline);
    }

    /// The watchdog's check. It gives the read that the leader is stuck in, if there is one.
    pub fn look(&mut self, now_ns: u64) -> Option<Read> {
        let since = |read| self.seen.filter(|(seen, _)| *seen == read).map_or(now_ns, |(_, since)| since);
        self.seen = self.reading.map(|read| (read, since(read)));
        self.seen.filter(|(_, since)| now_ns.saturating_sub(*since) >= STUCK_NS).map(|(read, _)| read)
    }

    /// How long the watchdog waits before its next check, which is best made just after a tick.
    pub fn look_interval_ns(&self, now_ns: u64, stopping: bool) -> u64 {
        if stopping || self.seen.is_some() {
            return STUCK_NS;
        }
        // The first frame does not wait for a tick.
        let idle_ns = self.frame_ns.map_or(0, |_| self.pace().due_ns().saturating_sub(now_ns));
        idle_ns.saturating_add(STUCK_NS).clamp(LOOK_NS.0, LOOK_NS.1)
    }

    /// Makes the caller the leader, and the old leader the worker of its group, unless the read has ended meanwhile.
    pub fn take_over(&mut self, stuck: Read) -> bool {
        let Some(group) = self.groups.get_mut(stuck.group).filter(|_| self.reading == Some(stuck)) else {
            return false;
        };
        (group.placement, group.last) = (GroupThread::Offloaded { quick_reads: 0 }, None);
        (self.reading, self.frame) = (None, FrameInProgress::default());
        self.takeovers += 1;
        true
    }
}

#[cfg(all(test, not(loom)))]
mod edge_tests;
#[cfg(all(test, not(loom)))]
mod tests;
