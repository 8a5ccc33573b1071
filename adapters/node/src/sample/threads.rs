//! The leader, the workers and the watchdog. They do what [`Schedule`] decides, and decide nothing themselves.

use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use smitap_core::Pace;
use smitap_core::schedule::{
    Collect, Cursor, EdgeStep, GroupKind, Read, Requests, Role, Schedule, Tick, TickCause,
};

use super::assembly::Assembly;
use super::edge_reads::EdgeReads;
use super::group::ReadGroup;
use super::history::{FrameReader, History, HistoryWriter};
use crate::os::clock::now_ns;
use crate::os::doorbell::Doorbell;
use crate::os::futex::Notifier;
use crate::os::thread::{Thread, ThreadId, lock, spawn};
use crate::source::request::Buffers;
use crate::source::sysfs::shared::{SampledRead, TableMemory};
use crate::storage::Heap;

/// Up to this period, the threads use a plain sleep, which is cheaper than one that can be cut short. A stop or a
/// request then waits for at most one period. After the first request they sleep so that they can be woken, because
/// more are likely.
const SHORT_PERIOD: Duration = Duration::from_millis(2);
/// How long a stop waits for a thread that is stuck in the driver.
const STOP_WAIT: Duration = Duration::from_millis(500);

/// What the sampler's threads share. None holds its lock while it reads the driver.
struct SamplerState {
    schedule: Schedule<Heap<{ usize::MAX }>>,
    assembly: Assembly,
    writer: HistoryWriter,
    edge_reads: Option<Box<EdgeReads>>,
    leader_waits: bool,
    /// The threads that have begun and have not returned.
    threads: Vec<ThreadId>,
}

pub(super) struct SamplerThreads {
    /// The read groups. A group is locked only by the one thread that reads it at the time, and before `state` is.
    groups: Vec<Mutex<ReadGroup>>,
    state: Mutex<SamplerState>,
    /// Tells the leader of a worker's result.
    delivered: Condvar,
    history: Arc<History>,
    tables: Option<Arc<TableMemory>>,
    /// When the first sample was asked for, when the latest was, and the latest request that has been answered.
    /// Callers make their requests through atomics, so that one who is interrupted holds no lock.
    started_ns: u64,
    requested_ns: AtomicU64,
    answered_ns: AtomicU64,
    /// The leader's latest decision to read for edges, which the workers follow.
    extra_ns: AtomicU64,
    shared_since_ns: AtomicU64,
    /// The bell of a sampler that reads at edges, and whether it is also to read on every grid line.
    doorbell: Option<Arc<Doorbell>>,
    reads_often: AtomicBool,
    /// When the stop was asked for, or 0.
    stop_ns: AtomicU64,
    /// Tells of a request, the stop or the end.
    requested: Notifier,
    running: AtomicU32,
    handles: Mutex<Vec<Thread>>,
}

/// Removes a thread from the sampler's list when it ends. If it ends by a panic, the sampler is marked as dead.
struct LiveThread<'a>(&'a SamplerThreads, ThreadId);

impl Drop for LiveThread<'_> {
    fn drop(&mut self) {
        let Self(sampler, id) = self;
        lock(&sampler.state).threads.retain(|other| other != id);
        if std::thread::panicking() {
            sampler.end(true);
        }
        sampler.running.fetch_sub(1, SeqCst);
        sampler.history.ended.notify();
    }
}

impl SamplerThreads {
    /// Returns once the first frame is published.
    pub fn start(
        groups: Vec<ReadGroup>,
        assembly: Assembly,
        writer: HistoryWriter,
        reader: &FrameReader,
        tables: Option<Arc<TableMemory>>,
        doorbell: Option<Arc<Doorbell>>,
    ) -> io::Result<Arc<Self>> {
        let (started_ns, history) = (now_ns(), reader.history.clone());
        let edge_reads = doorbell.clone().map(|doorbell| EdgeReads::new(doorbell, reader.clone()));
        let mut schedule = Schedule::new(Pace::aligned(started_ns, history.period.as_nanos() as u64));
        groups.iter().try_for_each(|group| schedule.add_group(group.kind)).expect("the list has no limit");
        let this = Arc::new(Self {
            groups: groups.into_iter().map(Mutex::new).collect(),
            state: Mutex::new(SamplerState {
                schedule,
                assembly,
                writer,
                edge_reads,
                leader_waits: false,
                threads: Vec::new(),
            }),
            delivered: Condvar::new(),
            history,
            tables,
            started_ns,
            requested_ns: AtomicU64::new(started_ns),
            answered_ns: AtomicU64::new(0),
            extra_ns: AtomicU64::new(0),
            shared_since_ns: AtomicU64::new(0),
            doorbell,
            reads_often: false.into(),
            stop_ns: AtomicU64::new(0),
            requested: Notifier::default(),
            running: AtomicU32::new(0),
            handles: Mutex::default(),
        });
        this.start_workers(lock(&this.state))
            .and_then(|()| this.spawn("smitap-sampler", Self::lead))
            .and_then(|()| this.spawn("smitap-watchdog", Self::watch))
            .inspect_err(|_| this.stop())?;
        this.await_answer(started_ns);
        Ok(this)
    }

    pub fn sample_now(&self) {
        let requested_ns = now_ns();
        self.requested_ns.fetch_max(requested_ns, SeqCst);
        self.wake_all();
        self.await_answer(requested_ns);
    }

    pub fn read_often(&self, is_wanted: bool) {
        if self.reads_often.swap(is_wanted, SeqCst) != is_wanted {
            self.wake_all();
        }
    }

    /// Tells the leader and the workers of a request, the stop or the end.
    fn wake_all(&self) {
        self.requested.notify();
        self.doorbell.iter().for_each(|doorbell| doorbell.interrupt());
    }

    fn await_answer(&self, requested_ns: u64) {
        let answered = || self.answered_ns.load(SeqCst) >= requested_ns || !self.history.is_live();
        self.history.published.wait_until(Duration::MAX, answered);
    }

    pub fn stop(&self) {
        self.stop_ns.store(now_ns(), SeqCst);
        self.wake_all();
        self.history.ended.notify();
        let all_ended = || self.running.load(SeqCst) == 0;
        self.history.ended.wait_until(STOP_WAIT, || all_ended() || self.history.has_died());
        self.end(false);
        let handles = std::mem::take(&mut *lock(&self.handles));
        let ended = handles.into_iter().filter(|thread| all_ended() || thread.is_finished());
        ended.for_each(|thread| drop(thread.join()));
    }

    fn end(&self, died: bool) {
        self.history.end(died);
        self.wake_all();
    }

    fn requests(&self) -> Requests {
        let stop_ns = Some(self.stop_ns.load(SeqCst)).filter(|ns| *ns > 0);
        let (extra_ns, shared_since_ns) = (self.extra_ns.load(SeqCst), self.shared_since_ns.load(SeqCst));
        Requests { sample_ns: self.requested_ns.load(SeqCst), extra_ns, shared_since_ns, stop_ns }
    }

    /// Lets the leader check the bell for edges. If a read is due for one, it becomes a request, which the workers see
    /// too.
    fn look_for_edges(&self, cursor: &Cursor, reads_often: bool) -> Option<EdgeStep> {
        self.doorbell.as_ref()?;
        let (mut state, now) = (lock(&self.state), now_ns());
        let step = state.edge_reads.as_mut()?.step(now, cursor.pace(), reads_often);
        if let EdgeStep::Read { since_ns } = step {
            self.shared_since_ns.store(since_ns, SeqCst);
            self.extra_ns.store(now, SeqCst);
            self.requested.notify();
        }
        Some(step)
    }

    /// Sleeps until a sample is due. None if the sampler has ended.
    fn next_tick(&self, cursor: Cursor, role: Role) -> Option<Tick> {
        while self.history.is_live() {
            let reads_often = self.reads_often.load(SeqCst);
            let step = (role == Role::Leader).then(|| self.look_for_edges(&cursor, reads_often)).flatten();
            // The clock is read second, so that no sample is older than its request.
            let (requests, now) = (self.requests(), now_ns());
            let time = match (cursor.poll(now, requests), step) {
                (Ok(tick), _) => return Some(tick),
                (Err(due_ns), Some(EdgeStep::LookAt(ns) | EdgeStep::SleepUntil(ns))) => {
                    Duration::from_nanos(due_ns.min(ns).saturating_sub(now))
                }
                (Err(due_ns), _) => Duration::from_nanos(due_ns - now),
            };
            let has_changed = || self.requests() != requests || !self.history.is_live();
            if let (Some(doorbell), Some(EdgeStep::SleepUntil(_))) = (&self.doorbell, step) {
                doorbell.sleep(time, || has_changed() || self.reads_often.load(SeqCst) != reads_often);
            } else if self.history.period <= SHORT_PERIOD && requests.sample_ns == self.started_ns {
                std::thread::sleep(time);
            } else {
                self.requested.wait_until(time, has_changed);
            }
        }
        None
    }

    fn spawn(self: &Arc<Self>, name: &str, job: impl FnOnce(&Arc<Self>) + Send + 'static) -> io::Result<()> {
        self.running.fetch_add(1, SeqCst);
        let this = self.clone();
        let thread = spawn(name, move || {
            let running = LiveThread(&this, ThreadId::current());
            lock(&this.state).threads.push(running.1);
            job(&this);
        });
        let thread = thread.inspect_err(|_| _ = self.running.fetch_sub(1, SeqCst))?;
        let mut handles = lock(&self.handles);
        handles.retain(|thread| !thread.is_finished());
        handles.push(thread);
        Ok(())
    }

    /// Starts a worker for each group that the schedule offloads now. One that cannot be started stays with the leader.
    fn start_workers(self: &Arc<Self>, mut state: MutexGuard<'_, SamplerState>) -> io::Result<()> {
        let offloaded: Vec<_> =
            (0..self.groups.len()).filter(|group| state.schedule.offload(*group)).collect();
        let cursor = state.schedule.cursor();
        drop(state);
        let mut result = Ok(());
        for group in offloaded {
            if let Err(error) =
                self.spawn("smitap-worker", move |this| this.work(group, cursor, &mut this.buffers()))
            {
                lock(&self.state).schedule.cancel_offload(group);
                result = Err(error);
            }
        }
        result
    }

    fn buffers(&self) -> Box<Buffers> {
        let mut buffers = Box::<Buffers>::default();
        buffers.files.sampled = Some(SampledRead::new(self.tables.clone()));
        buffers
    }

    fn lead(self: &Arc<Self>) {
        let (mut buffers, mut offloaded) = (self.buffers(), Vec::with_capacity(self.groups.len()));
        let mut cursor = lock(&self.state).schedule.cursor();
        while let Some(tick) = self.next_tick(cursor, Role::Leader) {
            let (mut state, mut now) = (lock(&self.state), tick.began_ns);
            for (number, group) in self.groups.iter().enumerate() {
                let Some(read) = state.schedule.begin_read(number, now) else {
                    offloaded.push(number);
                    continue;
                };
                drop(state);
                let mut group = lock(group);
                let times = group.read(&tick, now, &mut buffers);
                (state, now) = (lock(&self.state), times.ended_ns);
                state.assembly.keep(number, &group.readings);
                if state.schedule.end_read(read, times) != Role::Leader {
                    drop((state, group));
                    self.delivered.notify_one();
                    return self.work(number, cursor, &mut buffers);
                }
                state.assembly.place(number, Collect::Current);
            }
            for number in offloaded.drain(..) {
                state = self.collect(state, number, &tick);
            }
            self.publish(&mut state, &tick);
            if tick.cause == TickCause::Stop {
                return self.end(false);
            }
            cursor = tick.next;
            // A failure is ignored. Without its worker a slow group makes samples be missed, and those are counted.
            let _ = self.start_workers(state);
            self.history.published.notify();
        }
    }

    fn collect<'a>(
        &self,
        mut state: MutexGuard<'a, SamplerState>,
        group: usize,
        tick: &Tick,
    ) -> MutexGuard<'a, SamplerState> {
        loop {
            let now = now_ns();
            let decision = state.schedule.collect(group, tick, now);
            let Collect::WaitUntil(deadline_ns) = decision else {
                state.assembly.place(group, decision);
                return state;
            };
            state.leader_waits = true;
            let waited = self.delivered.wait_timeout(state, Duration::from_nanos(deadline_ns - now));
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
            state.leader_waits = false;
        }
    }

    fn publish(&self, state: &mut SamplerState, tick: &Tick) {
        let time_ns = state.schedule.finish(tick);
        if !self.history.is_live() {
            return;
        }
        self.history.missed.store(state.schedule.pace().missed(), SeqCst);
        state.writer.set_extra(tick.cause == TickCause::Extra);
        state.assembly.publish(time_ns, &mut state.writer);
        state.edge_reads.iter_mut().for_each(|reads| reads.note_frame(tick.began_ns));
        if tick.cause == TickCause::Request {
            self.answered_ns.store(tick.due_ns, SeqCst);
        }
    }

    fn work(&self, number: usize, mut cursor: Cursor, buffers: &mut Buffers) {
        while let Some(tick) = self.next_tick(cursor, Role::Worker) {
            let mut group = lock(&self.groups[number]);
            if tick.cause == TickCause::Stop && group.kind == GroupKind::Sleeping {
                return;
            }
            let times = group.read(&tick, tick.began_ns, buffers);
            let mut state = lock(&self.state);
            state.assembly.keep(number, &group.readings);
            let (role, leader_waits) = (state.schedule.deliver(number, times), state.leader_waits);
            drop((group, state));
            if leader_waits {
                self.delivered.notify_one();
            }
            if role == Role::Retired || tick.cause == TickCause::Stop {
                return;
            }
            cursor = tick.next;
        }
    }

    fn watch(self: &Arc<Self>) {
        let stopping = || self.requests().stop_ns.is_some();
        while self.history.is_live() {
            let (was_stopping, mut state) = (stopping(), lock(&self.state));
            // A thread that the kernel kills, as a seccomp filter can make it, runs no destructor.
            if !state.threads.iter().all(|thread| thread.exists()) {
                return self.end(true);
            }
            let now = now_ns();
            let stuck = state.schedule.look(now);
            let interval = Duration::from_nanos(state.schedule.look_interval_ns(now, was_stopping));
            drop(state);
            stuck.into_iter().for_each(|read| self.replace_leader(read));
            self.history.ended.wait_until(interval, || !self.history.is_live() || stopping() != was_stopping);
        }
    }

    /// Starts a thread to replace a leader that is stuck. The new thread takes the lead itself, so that the old leader
    /// keeps it if no thread can be started.
    fn replace_leader(self: &Arc<Self>, stuck: Read) {
        let _ = self.spawn("smitap-sampler", move |this| {
            let mut state = lock(&this.state);
            if state.schedule.take_over(stuck) {
                let _ = this.start_workers(state);
                this.lead();
            }
        });
    }
}
