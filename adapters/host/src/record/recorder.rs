//! A running recording: the sampler's frames and the program's regions go to the totals and to files.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, RwLock};
use std::time::Duration;

use smitap_core::Reading;
use smitap_core::ring::Stamp;

use super::job::Job;
use super::output::file::PendingFile;
use super::output::stream::Output;
use super::plan::RecordingPlan;
use super::region::queue::{Batch, Queue};
use super::sink::TraceSink;
use super::trace::{Ending, Frame, Header};
use crate::error::{Error, Result};
use crate::event::names::Names;
use crate::os::fork::fork_generation;
use crate::os::thread::lock;
use crate::sample::Sampler;

/// A file for a recording.
#[derive(Debug)]
pub struct Destination {
    /// The file.
    pub file: PendingFile,
    /// How many traces it holds that are to be kept. With none, it is emptied.
    pub traces: u32,
    /// See [`Header::regions_only`].
    pub regions_only: bool,
}

/// Samples a [`RecordingPlan`] until it is finished or dropped.
pub struct Recorder {
    shared: Arc<Shared>,
    running: RwLock<Option<Running>>,
    /// Why the file is cut, for every finish after the first.
    failure: OnceLock<(String, io::Error)>,
    generation: u32,
}

struct Shared {
    queue: Mutex<Queue>,
    sinks: Mutex<Sinks>,
}

struct Sinks {
    job: Job,
    writers: Vec<TraceSink>,
}

struct Running {
    sampler: Sampler,
    outputs: Outputs,
}

/// Closed when dropped, so that no failure leaves a thread or an empty file behind.
struct Outputs(Vec<Output>);

impl Drop for Outputs {
    fn drop(&mut self) {
        self.0.drain(..).for_each(|output| drop(output.close()));
    }
}

impl Recorder {
    /// Returns once the first sample is taken. The files stay as they are until [`commit`](Self::commit).
    pub(crate) fn start(
        names: &Names,
        plan: RecordingPlan,
        mut job: Job,
        destinations: Vec<Destination>,
    ) -> Result<Self> {
        let (mut outputs, mut writers) = (Outputs(Vec::new()), Vec::new());
        for Destination { file, traces, regions_only } in destinations {
            let output = Output::start(file, traces > 0)
                .map_err(|error| Error::System("cannot start the trace's thread".into(), error))?;
            let header = Header { regions_only, ..plan.header.clone() };
            writers.push(TraceSink::new(&header, traces, output.backlog.clone()));
            outputs.0.push(output);
        }
        job.begin(&plan.header);
        let shared = Arc::new(Shared { queue: Mutex::default(), sinks: Mutex::new(Sinks { job, writers }) });
        let (observed, mut batch) = (shared.clone(), Batch::default());
        let period = Duration::from_nanos(plan.header.period_ns);
        let observer =
            move |stamp: Stamp, readings: &[Reading]| observed.observe(stamp.time_ns, readings, &mut batch);
        let sampler = Sampler::start(names, plan.events, period, Box::new(observer))?;
        Ok(Self {
            shared,
            running: RwLock::new(Some(Running { sampler, outputs })),
            failure: OnceLock::new(),
            generation: fork_generation(),
        })
    }

    /// Lets the trace replace what its files hold.
    pub fn commit(&self) {
        self.while_running(|running| running.outputs.0.iter().for_each(Output::commit));
    }

    /// Takes a last sample and completes the files. Gives the first of them back, or tells why it is cut.
    pub fn finish(&self) -> Result<Option<PendingFile>> {
        self.queue()?.finished = true;
        // Held to the end, so that an exit on another thread waits for the files.
        let mut running = self.running.write().unwrap_or_else(PoisonError::into_inner);
        let Some(Running { sampler, mut outputs }) = running.take() else {
            return self.failure.get().map_or(Ok(None), |failure| Err(error_of(failure)));
        };
        let ending = Ending { missed: sampler.missed(), lost_processes: 0 };
        sampler.stop();
        let mut sinks = lock(&self.shared.sinks);
        sinks.job.end(ending);
        sinks.writers.drain(..).for_each(|writer| writer.end(ending));
        let first = (!outputs.0.is_empty()).then(|| outputs.0.remove(0));
        let close = |output: Output| {
            let context = format!("cannot write {}", output.path.display());
            output.close().map_err(|error| error_of(self.failure.get_or_init(|| (context, error))))
        };
        first.map(close).transpose()
    }

    /// Works with the totals. The sampler waits meanwhile.
    pub fn with_job<T>(&self, work: impl FnOnce(&mut Job) -> T) -> Result<T> {
        self.refuse_if_forked()?;
        Ok(work(&mut lock(&self.shared.sinks).job))
    }

    /// Takes a sample between the periodic ones, and waits for it.
    pub(crate) fn sample_now(&self) {
        self.while_running(|running| running.sampler.sample_now());
    }

    #[inline]
    pub(crate) fn queue(&self) -> Result<MutexGuard<'_, Queue>> {
        self.refuse_if_forked()?;
        Ok(lock(&self.shared.queue))
    }

    /// Whether the queue can be had. It cannot if a signal's handler interrupted an edge to call `exit`.
    pub(crate) fn is_responsive(&self) -> bool {
        self.refuse_if_forked().is_ok() && crate::os::thread::lock_briefly(&self.shared.queue).is_some()
    }

    fn while_running(&self, work: impl FnOnce(&Running)) {
        if self.refuse_if_forked().is_ok() {
            self.running.read().unwrap_or_else(PoisonError::into_inner).as_ref().map(work);
        }
    }

    #[inline]
    fn refuse_if_forked(&self) -> Result<()> {
        if self.generation == fork_generation() { Ok(()) } else { Err(crate::RegionError::Forked.into()) }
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
        } else {
            // The threads and files are the parent's.
            std::mem::forget(self.running.get_mut().unwrap_or_else(PoisonError::into_inner).take());
        }
    }
}

impl Shared {
    fn observe(&self, time_ns: u64, readings: &[Reading], batch: &mut Batch) {
        lock(&self.queue).take(time_ns, batch);
        let frame = Frame {
            time_ns,
            readings,
            new_regions: &batch.new_regions,
            marks: &batch.marks,
            ..Frame::default()
        };
        let mut sinks = lock(&self.sinks);
        sinks.job.push(&frame);
        for writer in &mut sinks.writers {
            writer.frame(&frame);
            writer.flush_if_due();
        }
    }
}
