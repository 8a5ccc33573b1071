//! The energy of named parts of a program.

mod from_env;
pub(crate) mod queue;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use from_env::REGIONS_DIR;
pub(crate) use from_env::SessionRegions;

use super::job::{Job, RegionSummary};
use super::plan::{Depth, RecordingPlan};
use super::recorder::Recorder;
use crate::error::{RegionError, Result};
use crate::event::names::Names;
use crate::os::clock::now_ns;

/// How to measure regions.
#[derive(Clone, Debug)]
pub struct RegionOptions {
    /// A list of devices such as `0,1,5-7`, `all` or `local`. The default is `SMITAP_GPUS`, or else the job's GPUs.
    pub gpus: Option<String>,
    /// The time between samples: 10 ms.
    pub period: Duration,
    /// Whether each edge takes a sample of its own and waits for it, in place of interpolating.
    pub exact: bool,
    /// A file for a trace, with the placeholders of [`Launch::output_path`](crate::job::Launch::output_path).
    /// The default is `SMITAP_OUTPUT`.
    pub output: Option<PathBuf>,
}

impl Default for RegionOptions {
    fn default() -> Self {
        Self { gpus: None, period: Duration::from_millis(10), exact: false, output: None }
    }
}

/// Measures what the job's GPUs use while named regions are active. Any thread may begin or end any region.
///
/// **Synchronise the GPU at both edges**: a region knows only the time between them, not whose work ran.
///
/// ```
/// # let options = smitap::Options::default().simulation("mi300x:2".parse()?);
/// let gpus = smitap::Smitap::open_with(&options)?;
/// let regions = gpus.regions()?;
/// {
///     let _solve = regions.enter("solve")?;
///     std::thread::sleep(std::time::Duration::from_millis(50));
/// }
/// let solve = &regions.totals()?[0];
/// println!("{}: {:?} J, {}", solve.name, solve.energy.joules(), solve.energy.quality());
/// # assert!(solve.energy.joules() > Some(10.0));
/// # Ok::<(), smitap::Error>(())
/// ```
pub struct Regions {
    recorder: Arc<Recorder>,
    exact: bool,
}

/// One call of a region, which ends when this is dropped.
#[must_use = "the region ends when this is dropped"]
pub struct Region<'a> {
    regions: &'a Regions,
    number: u32,
}

impl Regions {
    /// Checks the options, and touches no file.
    fn plan(names: &Names, options: &RegionOptions, inherited: Option<&PathBuf>) -> Result<RecordingPlan> {
        crate::sample::check_period(options.period)?;
        let traced = options.output.is_some() || inherited.is_some();
        let depth = if traced { Depth::Timeline } else { Depth::Energy };
        RecordingPlan::new(names, options.gpus.as_deref(), depth, &[], options.period)
    }

    fn start(names: &Names, options: &RegionOptions, inherited: Option<&PathBuf>) -> Result<Self> {
        let plan = Self::plan(names, options, inherited)?;
        let destinations = from_env::destinations(&plan.header, options.output.as_ref(), inherited)?;
        let has_files = !destinations.is_empty();
        let mut job = Job::default();
        job.forget_calls();
        let recorder = Arc::new(Recorder::start(names, plan, job, destinations)?);
        recorder.queue()?.exact = options.exact;
        recorder.commit();
        if has_files {
            from_env::finish_at_exit(&recorder);
        }
        Ok(Self { recorder, exact: options.exact })
    }

    /// Begins a call that lasts as long as the result.
    #[inline]
    pub fn enter(&self, name: &str) -> Result<Region<'_>> {
        Ok(Region { regions: self, number: self.open(name.as_bytes())? })
    }

    /// Begins a call that lasts until [`end`](Self::end). A name may come as bytes, which are checked to be
    /// UTF-8 only when it is new.
    #[inline]
    pub fn begin(&self, name: impl AsRef<[u8]>) -> Result<()> {
        self.open(name.as_ref()).map(drop)
    }

    /// Ends a call of this name.
    #[inline]
    pub fn end(&self, name: impl AsRef<[u8]>) -> Result<()> {
        self.close(|queue| queue.number(name.as_ref()))
    }

    #[inline]
    fn open(&self, name: &[u8]) -> Result<u32> {
        let number = self.recorder.queue()?.begin(name, now_ns)?;
        self.settle();
        Ok(number)
    }

    #[inline]
    fn close(&self, number: impl FnOnce(&queue::Queue) -> Option<u32>) -> Result<()> {
        let mut queue = self.recorder.queue()?;
        let number = number(&queue).ok_or(RegionError::NotOpen)?;
        queue.end(number, now_ns)?;
        drop(queue);
        self.settle();
        Ok(())
    }

    #[inline]
    fn settle(&self) {
        if self.exact {
            self.recorder.sample_now();
        }
    }

    /// Every region up to now, in order of first use. It takes a sample and waits for it.
    pub fn totals(&self) -> Result<Vec<RegionSummary>> {
        self.recorder.sample_now();
        self.recorder.with_job(|job| job.regions())
    }

    /// Stops measuring and completes the trace, as closing the session or exiting would, and tells whether
    /// the trace was written in full, however often it is called. The totals remain.
    pub fn finish(&self) -> Result<()> {
        self.recorder.finish().map(drop)
    }
}

impl Drop for Region<'_> {
    #[inline]
    fn drop(&mut self) {
        // It fails only after a finish or a fork, when there is nothing left to end.
        self.regions.close(|_| Some(self.number)).ok();
    }
}

impl std::fmt::Debug for Regions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Regions").field("exact", &self.exact).finish_non_exhaustive()
    }
}
