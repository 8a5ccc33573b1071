//! What is known about one read group, and what that means for a frame.

use super::Tick;
use crate::clock::CACHE_NS;

/// A group whose read takes longer than this is waiting for firmware, so a thread of its own will help.
pub(super) const SLOW_NS: u64 = 50_000;
/// A worker gives its group back after this many reads in a row that took under half of [`SLOW_NS`].
const QUICK_READS: u32 = 200;
/// The longest that a frame waits for a worker that is on time.
const PATIENCE_NS: u64 = 20_000_000;
/// A worker's readings are used for at least this long after they came.
const SHELF_LIFE_NS: u64 = 50_000_000;
/// A read that takes longer than this was stuck, and says nothing about how long the next will take.
const LONGEST_READ_NS: u64 = 500_000_000;

/// How a group's reads behave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupKind {
    /// The group's reads can run at the same time as those of other groups.
    Parallel,
    /// The group's reads take turns with those of all other groups, so a worker helps only once they are stuck.
    Serial,
    /// The group's reads measure over a window of time, so they always have a worker and no frame waits for them.
    Sleeping,
}

/// The times of one read of a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReadTimes {
    /// When it began.
    pub began_ns: u64,
    /// When it ended.
    pub ended_ns: u64,
    /// The time of its values. That is before it began if another process had read the table.
    pub taken_ns: u64,
}

/// What a frame does about a group that a worker reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collect {
    /// Wait for the worker until this time at most, and then ask again.
    WaitUntil(u64),
    /// The worker's readings belong to this frame.
    Current,
    /// The frame gets the readings of an earlier read. This holds the time of their values.
    Earlier(u64),
    /// As `Earlier`, but the readings are older than the driver's caches can make a value, so the frame marks them as
    /// estimates.
    Outdated(u64),
    /// No readings are recent enough to be used.
    Stuck,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum GroupThread {
    /// The leader reads it.
    Inline,
    /// A worker reads it.
    Offloaded { quick_reads: u32 },
    /// A worker reads it, and the leader has given up waiting for its next result.
    Overdue,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Group {
    pub kind: GroupKind,
    pub placement: GroupThread,
    pub last: Option<ReadTimes>,
    /// How long its last two reads took, the newer first.
    pub durations_ns: [u64; 2],
}

impl Group {
    pub const fn new(kind: GroupKind) -> Self {
        Self { kind, placement: GroupThread::Inline, last: None, durations_ns: [0; 2] }
    }

    pub fn record(&mut self, read: ReadTimes) {
        let took_ns = read.ended_ns.saturating_sub(read.began_ns);
        let sleeps = self.kind == GroupKind::Sleeping;
        self.durations_ns = [took_ns, if sleeps { took_ns } else { self.durations_ns[0] }];
        self.last = Some(if sleeps { ReadTimes { taken_ns: read.ended_ns, ..read } } else { read });
        let quick_reads = match self.placement {
            GroupThread::Inline => return,
            GroupThread::Offloaded { quick_reads } if took_ns < SLOW_NS / 2 && !sleeps => quick_reads + 1,
            _ => 0,
        };
        self.placement = if quick_reads < QUICK_READS {
            GroupThread::Offloaded { quick_reads }
        } else {
            GroupThread::Inline
        };
    }

    /// How long the group's reads usually take. One long read may only mean that its thread was kept from a processor,
    /// so the shorter of the last two counts.
    fn usual_ns(&self) -> u64 {
        self.durations_ns[0].min(self.durations_ns[1])
    }

    /// Decides whether the frame of this tick waits for the group's worker, and else which readings it gets.
    /// `stuck_deadline` gives the end of the one long wait that the groups of a frame share.
    pub fn collect(&mut self, tick: &Tick, now_ns: u64, stuck_deadline: impl FnOnce() -> u64) -> Collect {
        let (period_ns, usual_ns) = (tick.next.pace.period_ns(), self.usual_ns());
        let sleeps = self.kind == GroupKind::Sleeping;
        let silent_ns = match self.last {
            Some(last) if last.began_ns >= tick.due_ns && !sleeps => return Collect::Current,
            Some(last) => tick.began_ns.saturating_sub(last.ended_ns),
            // Its readings are still pending.
            None if sleeps => return Collect::Current,
            None => u64::MAX,
        };
        if matches!(self.placement, GroupThread::Offloaded { .. }) && !sleeps && usual_ns < CACHE_NS {
            // If a group that is usually quick falls behind, the frame waits longer for it, because its next result is
            // better than an estimate.
            let outdated = |last: ReadTimes| tick.began_ns.saturating_sub(last.taken_ns) > CACHE_NS;
            let overdue = silent_ns > CACHE_NS || usual_ns < CACHE_NS / 2 && self.last.is_some_and(outdated);
            let patience_ns = match tick.cause {
                super::TickCause::Period => PATIENCE_NS.min(period_ns / 4 * 3),
                _ => PATIENCE_NS,
            };
            let deadline_ns = match overdue {
                true => stuck_deadline(),
                false if usual_ns < patience_ns => tick.due_ns.saturating_add(patience_ns),
                false => 0,
            };
            if now_ns < deadline_ns {
                return Collect::WaitUntil(deadline_ns);
            } else if overdue {
                self.placement = GroupThread::Overdue;
            }
        }
        let expected_ns = if sleeps || usual_ns < LONGEST_READ_NS { usual_ns.saturating_mul(3) } else { 0 };
        let shelf_life_ns = SHELF_LIFE_NS.max(period_ns.saturating_add(period_ns / 2)).max(expected_ns);
        match self.last {
            Some(ReadTimes { taken_ns, .. }) if silent_ns <= shelf_life_ns => {
                let outdated = !sleeps && tick.began_ns.saturating_sub(taken_ns) > CACHE_NS;
                if outdated { Collect::Outdated(taken_ns) } else { Collect::Earlier(taken_ns) }
            }
            _ => Collect::Stuck,
        }
    }
}
