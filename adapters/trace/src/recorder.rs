//! A running recording: frames, and the edges of every process that has joined, go to the totals and to a file.

use std::io;
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use smitap_node::error::{Error, RegionError, Result};
use smitap_node::gpus::Gpus;
use smitap_node::os::clock::now_ns;
use smitap_node::os::doorbell::Doorbell;
use smitap_node::os::fork::fork_generation;
use smitap_node::os::futex::Notifier;
use smitap_node::os::memfd::Mapping;
use smitap_node::os::signals::BlockedSignals;
use smitap_node::os::thread::{self, Thread, lock};
use smitap_regions::feed::Feed;
use smitap_regions::handover::{Address, RECORDERS};
use smitap_regions::limits::Limits;
use smitap_regions::server::Server;

use super::job::{CallSummary, Job, Summary};
use super::output::file::PendingFile;
use super::output::stream::Output;
use super::plan::RecordingPlan;
use super::recording::{RecorderState, TRAILING_NS};
use super::sinks::Sinks;
use super::strangers::{self, Strangers};
use super::supply::Supply;
use super::trace_sink::TraceSink;
use smitap_node::sample::Frames;

/// A process that follows its job's recorder takes the frames in batches, to wake seldom.
const FOLLOWING_PAUSE: Duration = Duration::from_millis(50);
/// The listener wakes this often even with no process to watch, in case the host has closed its socket.
const IDLE_PAUSE: Duration = Duration::from_secs(1);

/// A call that is measured at once waits for the table after its end for at most this part of its length, and not at all
/// if that is too short to sleep for.
const WAITING_PART: u64 = 50;
const SHORTEST_WAIT_NS: u64 = 400_000;
/// How long a sleep between two looks for that table is, and how long it may take on an idle machine.
const LOOK_PAUSE: Duration = Duration::from_micros(50);
const LOOK_NS: u64 = 200_000;
/// The table for an edge comes within this time, unless the sampler has not heard of the edge.
const OVERDUE_NS: u64 = 15_000_000;

/// A file for a recording.
#[derive(Debug)]
pub struct Destination {
    /// The file.
    pub file: PendingFile,
    /// How many traces it holds that are to be kept. With none, it is emptied.
    pub traces: u32,
}

/// Records until it is finished or dropped.
pub struct Recorder {
    /// Neither is dropped in a forked child, where their threads, locks and files are the parent's.
    shared: ManuallyDrop<Arc<SharedRecorder>>,
    running: ManuallyDrop<Mutex<RecorderThreads>>,
    address: Option<Address>,
    feed: Option<Arc<Mapping>>,
    generation: u32,
}

#[derive(Default)]
struct RecorderThreads {
    threads: Vec<Thread>,
    output: Option<Output>,
    /// Why the file is cut, for every finish after the first.
    failure: Option<(String, io::Error)>,
}

struct SharedRecorder {
    recording: Mutex<Box<RecorderState>>,
    stopping: AtomicBool,
    stop: Notifier,
    is_dropped: Arc<AtomicBool>,
}

impl SharedRecorder {
    fn with<T>(&self, work: impl FnOnce(&mut RecorderState) -> T) -> T {
        let mut recording = lock(&self.recording);
        let result = work(&mut recording);
        recording.answer_askers();
        result
    }

    /// The recorder's thread. A sampler's frames wake it, and a feed's do not.
    fn record(&self, mut frames: Option<Frames>) {
        let stopping = || self.stopping.load(SeqCst);
        while !stopping() {
            if frames.as_mut().is_none_or(|frames| frames.wait().is_err()) {
                self.stop.wait_until(FOLLOWING_PAUSE, stopping);
            }
            self.with(RecorderState::keep_up);
        }
    }

    /// The listener's thread. It takes requests and notices deaths between frames, however far apart those are.
    fn listen(&self) {
        let look = |recording: &mut RecorderState| {
            recording.sinks.take_requests();
            recording.set_pace();
            let next_ns = recording.sinks.merger.roll_call(now_ns());
            let pause = next_ns.map_or(IDLE_PAUSE, |ns| Duration::from_nanos(ns.saturating_sub(now_ns())));
            Some((recording.sinks.server.as_ref()?.expected(), pause))
        };
        while let Some((expected, pause)) = self.with(look) {
            expected.wait(pause);
        }
    }
}

impl Recorder {
    /// Returns once the first sample is taken. The file stays as it is until [`commit`](Self::commit).
    pub fn start(node: &Gpus, mut plan: RecordingPlan, job: Job, file: Option<Destination>) -> Result<Self> {
        // Other ranks of a parallel job may have begun already.
        let strangers = if plan.header.launch.is_parallel() { Strangers::OtherUsers } else { Strangers::All };
        strangers::note(strangers, node, &mut plan.header);
        let doorbell = Arc::new(Doorbell::shared());
        let supply = Supply::for_plan(node, &mut plan, &doorbell)?;
        let mut recording = RecorderState::new(node, plan.header, job, doorbell);
        recording.supply = supply;
        Self::run(recording, file, true)
    }

    /// Starts the threads of a recording that has a supply or a search. If it `listens`, other processes can join it.
    pub(crate) fn run(
        mut recording: Box<RecorderState>,
        destination: Option<Destination>,
        listens: bool,
    ) -> Result<Self> {
        let no_thread = |error| Error::System("cannot start the recorder's thread".into(), error);
        let RecorderState { supply, sinks, doorbell, .. } = &mut *recording;
        let frames = if let Supply::Sampling { frames, .. } = supply { Some(frames.clone()) } else { None };
        // Without a feed the processes sample for themselves, and still hand over their edges.
        let (feed, feed_file) = frames.as_ref().and_then(|_| Feed::new(&sinks.header).ok()).unzip();
        let feed_memory = feed.as_ref().map(Feed::memory);
        sinks.feed = feed;
        match listens.then(|| Server::open(feed_file, doorbell)) {
            Some(Err(errno)) => sinks.merger.limits |= Limits::of(errno),
            opened => sinks.server = opened.and_then(|server| server.ok()),
        }
        let address = sinks.server.as_ref().map(|server| server.address);
        let mut running = RecorderThreads::default();
        if let Some(Destination { file, traces }) = destination {
            let output = running.output.insert(Output::start(file, traces > 0).map_err(no_thread)?);
            sinks.trace = Some(Box::new(TraceSink::new(&sinks.header, traces, output.backlog.clone())));
        }
        if recording.search.is_none() {
            recording.begin();
        }
        let shared = Arc::new(SharedRecorder {
            is_dropped: recording.sinks.is_dropped.clone(),
            recording: recording.into(),
            stopping: false.into(),
            stop: Notifier::default(),
        });
        let (recording, listening, samples) = (shared.clone(), shared.clone(), frames.is_some());
        let (shared, running) = (ManuallyDrop::new(shared), ManuallyDrop::new(running.into()));
        // From here on a failure drops the recorder, which leaves no thread and no empty file behind.
        let recorder = Self { shared, running, address, feed: feed_memory, generation: fork_generation() };
        match thread::spawn("smitap-recorder", move || recording.record(frames)) {
            Ok(thread) => lock(&recorder.running).threads.push(thread),
            Err(error) if samples => return Err(no_thread(error)),
            // A feed keeps its past, so a follower can catch up when the program asks.
            Err(_) => {}
        }
        // Without this thread, requests are still taken before each frame.
        let listener =
            address.and_then(|_| thread::spawn("smitap-listener", move || listening.listen()).ok());
        lock(&recorder.running).threads.extend(listener);
        Ok(recorder)
    }

    /// The variable by which the processes of a command find this recorder, unless it could not open its socket.
    pub fn variable(&self) -> Option<(&'static str, String)> {
        self.address.map(|address| (RECORDERS, address.for_command()))
    }

    pub(crate) fn address(&self) -> Option<Address> {
        self.address
    }

    /// The memory of its feed, if it samples. A forked child may call this on its parent's recorder.
    pub(crate) fn feed(&self) -> Option<Arc<Mapping>> {
        self.feed.clone()
    }

    /// Lets the trace replace what its file holds.
    pub fn commit(&self) {
        let _signals = BlockedSignals::new();
        if self.generation == fork_generation() {
            lock(&self.running).output.iter().for_each(Output::commit);
        }
    }

    /// Takes a last sample and completes the file. Gives that back, or tells why it is cut.
    pub fn finish(&self) -> Result<Option<PendingFile>> {
        self.refuse_if_forked()?;
        let _signals = BlockedSignals::new();
        // Held to the end, so that an exit on another thread waits for the file.
        let running = &mut *lock(&self.running);
        self.shared.stopping.store(true, SeqCst);
        lock(&self.shared.recording).finish();
        self.shared.stop.notify();
        running.threads.drain(..).for_each(|thread| drop(thread.join()));
        let mut file = None;
        if let Some(output) = running.output.take() {
            let context = format!("cannot write {}", output.path.display());
            file = output.close().map_err(|error| running.failure = Some((context, error))).ok();
        }
        running.failure.as_ref().map_or(Ok(file), |failure| Err(error_of(failure)))
    }

    /// As [`finish`](Self::finish), for a command that has ended with this status.
    pub fn finish_command(&self, exit_status: u8) -> Result<Option<PendingFile>> {
        self.with_recording(|recording| recording.exit_status = Some(exit_status))?;
        self.finish()
    }

    /// Takes a sample, and gives the summary that the recording would have if it ended there.
    pub(crate) fn summary_so_far(&self) -> Result<Summary> {
        let asked_ns = now_ns();
        let (mut job, ending) = self.with_recording(|recording| {
            recording.reach(asked_ns);
            (recording.sinks.job.clone(), recording.ending())
        })?;
        job.end(ending);
        Ok(job.into_summary())
    }

    /// Works with the totals. The recorder's thread waits meanwhile.
    pub fn with_job<T>(&self, work: impl FnOnce(&mut Job) -> T) -> Result<T> {
        self.with_recording(|recording| work(&mut recording.sinks.job))
    }

    /// Takes a sample between the periodic ones, and then works with the totals and its time.
    pub(crate) fn after_a_sample<T>(&self, work: impl FnOnce(&mut Job, u64) -> T) -> Result<T> {
        let asked_ns = now_ns();
        self.with_recording(|recording| {
            recording.reach(asked_ns);
            work(&mut recording.sinks.job, recording.sinks.last_ns)
        })
    }

    /// What was used from a moment up to an edge, or up to now. To `settle` is to wait for the tables after that.
    pub(crate) fn measure(&self, begin_ns: u64, edge_ns: Option<u64>, settle: bool) -> Result<CallSummary> {
        let asked_ns = now_ns();
        let end_ns = edge_ns.unwrap_or(asked_ns);
        let at_once_ns = Some((end_ns - begin_ns) / WAITING_PART)
            .filter(|ns| *ns >= SHORTEST_WAIT_NS && edge_ns.is_some());
        let patience_ns = if settle { TRAILING_NS } else { at_once_ns.unwrap_or(0).min(OVERDUE_NS) };
        loop {
            let call = self.with_recording(|recording| {
                recording.catch_up();
                let (Sinks { job, last_ns, ended, .. }, now_ns) = (&recording.sinks, now_ns());
                let waits = !ended && now_ns + LOOK_NS < asked_ns + patience_ns && !job.has_passed(end_ns);
                // No read is on its way without an edge, or for an edge that is long past.
                let is_unheard = edge_ns.is_none() || now_ns > end_ns + OVERDUE_NS;
                let is_stale =
                    end_ns > last_ns + OVERDUE_NS || settle && waits && now_ns > last_ns + OVERDUE_NS / 4;
                if is_unheard && is_stale {
                    recording.reach(now_ns);
                }
                (!waits).then(|| recording.sinks.job.call(begin_ns, end_ns))
            })?;
            match call {
                Some(call) => return Ok(call),
                // The later the table is, the less a pause adds to the wait.
                None => std::thread::sleep(
                    LOOK_PAUSE.max(Duration::from_nanos((now_ns() - asked_ns) / 16 * u64::from(settle))),
                ),
            }
        }
    }

    /// The share of one of this process's own calls, once a frame has followed its end.
    pub(crate) fn share(&self, id: u32, begin_ns: u64, end_ns: u64) -> Result<Option<f64>> {
        self.with_recording(|recording| {
            recording.catch_up();
            if recording.sinks.last_ns < end_ns {
                recording.reach(end_ns);
            }
            recording.sinks.job.share(recording.sinks.merger.own_track(id)?, begin_ns, end_ns)
        })
    }

    fn with_recording<T>(&self, work: impl FnOnce(&mut RecorderState) -> T) -> Result<T> {
        self.refuse_if_forked()?;
        let _signals = BlockedSignals::new();
        Ok(self.shared.with(|recording| {
            recording.search_for(Duration::MAX);
            work(recording)
        }))
    }

    fn refuse_if_forked(&self) -> Result<()> {
        if self.generation == fork_generation() { Ok(()) } else { Err(RegionError::Forked.into()) }
    }
}

/// An `io::Error` cannot be cloned.
fn error_of((context, error): &(String, io::Error)) -> Error {
    let described = || io::Error::new(error.kind(), error.to_string());
    Error::System(context.clone(), error.raw_os_error().map_or_else(described, io::Error::from_raw_os_error))
}

impl Drop for Recorder {
    fn drop(&mut self) {
        if self.refuse_if_forked().is_ok() {
            self.shared.is_dropped.store(true, SeqCst);
            self.finish().ok();
            // SAFETY: neither is used again.
            unsafe {
                ManuallyDrop::drop(&mut self.running);
                ManuallyDrop::drop(&mut self.shared);
            }
        }
    }
}
