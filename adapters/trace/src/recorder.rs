//! A running recording: frames, and the edges of every process that has joined, go to the totals and to a file.

use std::io;
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use smitap_core::{Gap, Reading};

use super::job::{CallSummary, Job};
use super::output::file::PendingFile;
use super::output::stream::Output;
use super::plan::RecordingPlan;
use super::rare::RareColumns;
use super::sink::TraceSink;
use super::supply::Supply;
use smitap_node::error::{Error, RegionError, Result};
use smitap_node::gpus::Gpus;
use smitap_node::os::clock::now_ns;
use smitap_node::os::fork::fork_generation;
use smitap_node::os::futex::Notifier;
use smitap_node::os::memfd::Memory;
use smitap_node::os::signals::BlockedSignals;
use smitap_node::os::thread::{self, lock};
use smitap_regions::edges::{LogReader, MAX_WORDS, Merger};
use smitap_regions::feed::{Feed, device_key};
use smitap_regions::frame::{Ending, Frame, Header, RegionProcess};
use smitap_regions::handover::{Address, Listener, RECORDERS, Request};

/// A process that follows its job's recorder takes the frames in batches, to wake seldom.
const FOLLOWING_PAUSE: Duration = Duration::from_millis(50);
/// How often, and for how long at most, samples are taken to see the tables that follow a moment.
const TRAILING_PAUSE: Duration = Duration::from_millis(1);
const TRAILING_NS: u64 = 60_000_000;
/// With a period up to this, the next periodic frame comes about as soon as the next table.
const SHORT_PERIOD_NS: u64 = 15_000_000;
/// A feed that is silent for this long, and for ten periods, is asked whether its recorder lives.
const SILENCE_NS: u64 = 500_000_000;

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
    shared: ManuallyDrop<Arc<Shared>>,
    running: ManuallyDrop<Mutex<Running>>,
    address: Option<Address>,
    generation: u32,
}

#[derive(Default)]
struct Running {
    thread: Option<JoinHandle<()>>,
    listener: Option<Listener>,
    output: Option<Output>,
    /// Why the file is cut, for every finish after the first.
    failure: Option<(String, io::Error)>,
}

struct Shared {
    state: Mutex<State>,
    stopping: AtomicBool,
    stop: Notifier,
}

struct State {
    supply: Supply,
    sinks: Sinks,
}

struct Sinks {
    header: Header,
    merger: Merger,
    /// These two are large, and would be copied several times on a caller's small stack.
    job: Box<Job>,
    trace: Option<Box<TraceSink>>,
    feed: Option<Feed>,
    /// The time of the last frame, and whether the recording has ended there.
    last_ns: u64,
    ended: bool,
}

impl Recorder {
    /// Returns once the first sample is taken. The file stays as it is until [`commit`](Self::commit).
    pub fn start(node: &Gpus, mut plan: RecordingPlan, job: Job, file: Option<Destination>) -> Result<Self> {
        let rare = RareColumns::add_to(&mut plan.header, node)?;
        let supply = Supply::sampling(node, plan.events, plan.header.period_ns)?.with_rare(rare);
        Self::with_supply(supply, plan.header, job, file, true)
    }

    /// If it `listens`, other processes can join it.
    pub(crate) fn with_supply(
        supply: Supply,
        mut header: Header,
        mut job: Job,
        destination: Option<Destination>,
        listens: bool,
    ) -> Result<Self> {
        let no_thread = |error| Error::System("cannot start the recorder's thread".into(), error);
        // Without a feed the processes sample for themselves, and still hand over their edges.
        let (feed, feed_file) = listens.then(|| Feed::new(&header).ok()).flatten().unzip();
        if let Supply::Sampling { frames, .. } = &supply {
            let sources = header.columns.iter_mut().zip(frames.sources());
            sources.for_each(|(column, source)| column.source = Some((*source).into()));
        }
        let mut running = Running::default();
        let mut trace = None;
        if let Some(Destination { file, traces }) = destination {
            let output = running.output.insert(Output::start(file, traces > 0).map_err(no_thread)?);
            trace = Some(Box::new(TraceSink::new(&header, traces, output.backlog.clone())));
        }
        job.begin(&header);
        let mut alarm =
            if let Supply::Sampling { frames, .. } = &supply { Some(frames.clone()) } else { None };
        let sinks = Sinks {
            header,
            merger: Merger::default(),
            job: job.into(),
            trace,
            feed,
            last_ns: 0,
            ended: false,
        };
        let mut state = State { supply, sinks };
        state.catch_up();
        let shared =
            Arc::new(Shared { state: state.into(), stopping: false.into(), stop: Notifier::default() });

        let (own, asked) = (shared.clone(), shared.clone());
        let record = move || {
            let stopping = || own.stopping.load(SeqCst);
            while !stopping() {
                if alarm.as_mut().is_none_or(|frames| frames.wait().is_err()) {
                    own.stop.wait_until(FOLLOWING_PAUSE, stopping);
                }
                lock(&own.state).keep_up();
            }
        };
        let answer = move |request| lock(&asked.state).answer(request);
        running.listener = listens.then(|| Listener::start(feed_file, answer).ok()).flatten();
        let address = running.listener.as_ref().map(|listener| listener.address);
        let (shared, running) = (ManuallyDrop::new(shared), ManuallyDrop::new(running.into()));
        // From here on a failure drops the recorder, which leaves no thread and no empty file behind.
        let recorder = Self { shared, running, address, generation: fork_generation() };
        lock(&recorder.running).thread = Some(thread::spawn("smitap-recorder", record).map_err(no_thread)?);
        Ok(recorder)
    }

    /// The variable by which the processes of a command find this recorder, unless it could not open its socket.
    pub fn variable(&self) -> Option<(&'static str, String)> {
        self.address.map(|address| (RECORDERS, address.for_command()))
    }

    pub(crate) fn address(&self) -> Option<Address> {
        self.address
    }

    /// Adds the log of this process's own regions.
    pub(crate) fn add_own(&self, log: LogReader, exact: bool) -> Result<()> {
        self.with_state(|state| {
            state.sinks.merger.add(log, None);
            state.sinks.merger.exact = exact;
            state.sinks.job.measure_calls();
        })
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
        running.listener = None;
        self.shared.stopping.store(true, SeqCst);
        lock(&self.shared.state).finish();
        self.shared.stop.notify();
        running.thread.take().map(JoinHandle::join);
        let mut file = None;
        if let Some(output) = running.output.take() {
            let context = format!("cannot write {}", output.path.display());
            file = output.close().map_err(|error| running.failure = Some((context, error))).ok();
        }
        running.failure.as_ref().map_or(Ok(file), |failure| Err(error_of(failure)))
    }

    /// Works with the totals. The recorder's thread waits meanwhile.
    pub fn with_job<T>(&self, work: impl FnOnce(&mut Job) -> T) -> Result<T> {
        self.with_state(|state| work(&mut state.sinks.job))
    }

    /// Takes a sample between the periodic ones, and then works with the totals and its time.
    pub(crate) fn after_a_sample<T>(&self, work: impl FnOnce(&mut Job, u64) -> T) -> Result<T> {
        let asked_ns = now_ns();
        self.with_state(|state| {
            state.reach(asked_ns);
            work(&mut state.sinks.job, state.sinks.last_ns)
        })
    }

    /// What was used between two moments that have passed. To `settle` is to wait for the tables after the second.
    pub(crate) fn measure(&self, begin_ns: u64, end_ns: u64, settle: bool) -> Result<CallSummary> {
        let deadline_ns = now_ns() + TRAILING_NS;
        loop {
            let call = self.with_state(|state| {
                state.catch_up();
                let Sinks { header, job, last_ns, ended, .. } = &state.sinks;
                let waits = settle && !ended && !job.has_passed(end_ns) && now_ns() < deadline_ns;
                if end_ns > last_ns + SHORT_PERIOD_NS || waits && header.period_ns > SHORT_PERIOD_NS {
                    state.reach(now_ns());
                }
                (!waits).then(|| state.sinks.job.call(begin_ns, end_ns))
            })?;
            match call {
                Some(call) => return Ok(call),
                None => std::thread::sleep(TRAILING_PAUSE),
            }
        }
    }

    fn with_state<T>(&self, work: impl FnOnce(&mut State) -> T) -> Result<T> {
        self.refuse_if_forked()?;
        let _signals = BlockedSignals::new();
        Ok(work(&mut lock(&self.shared.state)))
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
            self.finish().ok();
            // SAFETY: neither is used again.
            unsafe {
                ManuallyDrop::drop(&mut self.running);
                ManuallyDrop::drop(&mut self.shared);
            }
        }
    }
}

impl State {
    fn catch_up(&mut self) {
        while let Some((time_ns, readings)) = self.supply.next_frame() {
            self.sinks.push(time_ns, readings);
        }
    }

    /// Takes the frames that have come, and notices a recorder that no longer feeds this process.
    fn keep_up(&mut self) {
        self.catch_up();
        if let Supply::Following { follower, .. } = &self.supply {
            let silence_ns = follower.period_ns.saturating_mul(10).max(SILENCE_NS);
            if follower.has_ended() || now_ns().saturating_sub(self.sinks.last_ns) > silence_ns {
                self.reach(now_ns());
            }
        }
    }

    /// Makes sure of a frame at `time_ns` or later. If none can be had, it has no values, and so counts and times
    /// go on while the energy is in doubt.
    fn reach(&mut self, time_ns: u64) {
        self.catch_up();
        if self.sinks.ended || self.sinks.last_ns >= time_ns {
            return;
        }
        self.supply.sample_now();
        self.catch_up();
        if self.sinks.last_ns < time_ns {
            self.sinks.push(time_ns, &vec![Reading::missing(Gap::Lost); self.sinks.header.columns.len()]);
            self.supply.stop_following();
            self.catch_up();
        }
    }

    fn answer(&mut self, request: Request) {
        let (pid, file) = match request {
            Request::Sample => return self.reach(now_ns()),
            Request::Lost => return self.sinks.merger.lost_processes += 1,
            Request::Join(pid, file) => (pid, file),
        };
        let Sinks { header, merger, .. } = &mut self.sinks;
        let Some(log) = Memory::read_only(&file, MAX_WORDS).ok().map(Arc::new).and_then(LogReader::new)
        else {
            return merger.lost_processes += 1;
        };
        let own = header.gpus.iter().filter(|gpu| log.has_device(device_key(header, gpu)));
        let devices = own.map(|gpu| gpu.device).collect();
        let process = RegionProcess { pid, rank: log.rank(), devices, ..RegionProcess::default() };
        merger.add(log, Some(process));
    }

    fn finish(&mut self) {
        if self.sinks.ended {
            return;
        }
        let (asked_ns, follows) = (now_ns(), matches!(self.supply, Supply::Following { .. }));
        self.catch_up();
        // The ranks of a job close together, and should not each have the tables read.
        if follows && self.sinks.header.period_ns <= SHORT_PERIOD_NS {
            while self.sinks.last_ns < asked_ns && now_ns() < asked_ns + TRAILING_NS {
                std::thread::sleep(TRAILING_PAUSE);
                self.catch_up();
            }
        }
        self.sinks.merger.closing = true;
        // The frames that come while the rare columns are read are left for the trailing ones.
        let last_ns = self.supply.sample_last().unwrap_or(0);
        while self.sinks.last_ns < last_ns
            && let Some((time_ns, readings)) = self.supply.next_frame()
        {
            self.sinks.push(time_ns, readings);
        }
        if self.sinks.last_ns < asked_ns {
            self.reach(asked_ns);
        }
        let ending = Ending {
            missed: self.supply.missed(),
            lost_processes: self.sinks.merger.lost_processes,
            ..Ending::default()
        };
        self.sinks.ended = true;

        // The tables that follow let the last edge be interpolated.
        let end_ns = self.sinks.last_ns;
        while !follows && !self.sinks.job.has_passed(end_ns) && now_ns() < end_ns + TRAILING_NS {
            std::thread::sleep(TRAILING_PAUSE);
            self.supply.sample_now();
            self.catch_up();
        }
        (self.supply, self.sinks.feed, self.sinks.merger) = (Supply::Ended, None, Merger::default());
        self.sinks.job.end(ending);
        if let Some(left_out) = self.sinks.trace.take().and_then(|trace| trace.end(ending)) {
            self.sinks.job.note_thinning(left_out);
        }
    }
}

impl Sinks {
    fn push(&mut self, time_ns: u64, readings: &[Reading]) {
        if time_ns < self.last_ns {
            return;
        }
        self.last_ns = time_ns;
        self.feed.iter_mut().for_each(|feed| feed.publish(time_ns, readings));
        let mut frame = Frame { time_ns, readings, trailing: self.ended, ..Frame::default() };
        if !self.ended {
            (frame.new_regions, frame.marks) = self.merger.frame(time_ns, &now_ns);
        }
        self.job.push(&frame);
        if let Some(trace) = &mut self.trace {
            trace.frame(&frame);
            trace.flush_if_due();
        }
    }
}
