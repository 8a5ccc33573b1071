//! A node's regions, and the trace that the environment asks for.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use super::attached;
use super::options::RegionOptions;
use super::regions::Regions;
use crate::error::{RegionError, Result};
use crate::event::names::Names;
use crate::os::env::variable;
use crate::os::fork::fork_generation;
use crate::os::signals::BlockedSignals;
use crate::os::thread::{lock, lock_briefly};

/// Started at the first use, or at the opening if there is a trace to write.
pub(crate) struct LazyRegions {
    names: Arc<Names>,
    output: Option<PathBuf>,
    in_use: OnceLock<Regions>,
    /// What has been recording since the opening, until the program uses regions or chooses its own options.
    early: Mutex<Option<Regions>>,
    generation: u32,
}

impl LazyRegions {
    pub fn new(names: Arc<Names>, ignore_output: bool) -> Self {
        let output = variable("SMITAP_OUTPUT").filter(|_| !ignore_output).map(PathBuf::from);
        Self {
            names,
            output,
            in_use: OnceLock::new(),
            early: Mutex::new(None),
            generation: fork_generation(),
        }
    }

    #[inline(always)]
    pub fn regions(&self) -> Result<&Regions> {
        self.in_use.get().map_or_else(|| self.start_regions(None), Ok)
    }

    pub fn regions_with(&self, options: &RegionOptions) -> Result<&Regions> {
        self.start_regions(Some(options))
    }

    #[inline(always)]
    pub fn started_regions(&self) -> Option<&Regions> {
        self.in_use.get().or_else(|| self.take_early())
    }

    #[cold]
    fn take_early(&self) -> Option<&Regions> {
        self.output.as_ref().and_then(|_| self.regions().ok())
    }

    #[cold]
    fn start_regions(&self, options: Option<&RegionOptions>) -> Result<&Regions> {
        let _signals = BlockedSignals::new();
        // A thread of the parent may have been starting them at the fork.
        let is_forked = self.generation != fork_generation();
        let early = if is_forked { lock_briefly(&self.early) } else { Some(lock(&self.early)) };
        let mut early = early.ok_or(RegionError::Forked)?;
        if let Some(regions) = self.in_use.get() {
            return if options.is_none() { Ok(regions) } else { Err(RegionError::Started.into()) };
        }
        let regions = match (options, early.take_if(|_| options.is_none())) {
            (_, Some(regions)) => regions,
            (Some(options), None) if early.is_some() => self.replace_early(&mut early, options)?,
            (_, None) => Regions::start(
                &self.names,
                options.unwrap_or(&RegionOptions::default()),
                self.output.as_ref(),
            )?,
        };
        Ok(self.in_use.get_or_init(|| regions))
    }

    /// Starts regions in place of the recording that began at the opening, which goes on if they are refused.
    fn replace_early(&self, early: &mut Option<Regions>, options: &RegionOptions) -> Result<Regions> {
        let inherited = self.output.as_ref();
        let launch = attached::check(&self.names, options)?.launch;
        let file = |pattern: Option<&PathBuf>| launch.output_path(pattern?).ok()?.canonicalize().ok();
        // One file cannot have two writers. The options are sound, so only the system can refuse them now.
        if options.output.is_none()
            || file(options.output.as_ref()).is_some_and(|own| Some(own) == file(inherited))
        {
            *early = None;
        }
        let started = Regions::start(&self.names, options, inherited);
        if started.is_ok() {
            *early = None;
        } else if early.is_none() {
            *early = Regions::start(&self.names, &RegionOptions::default(), inherited).ok();
        }
        started
    }

    pub(crate) fn start_inherited_trace(&self) -> Result<()> {
        if let Some(output) = &self.output {
            *lock(&self.early) = Some(Regions::start(&self.names, &RegionOptions::default(), Some(output))?);
        }
        Ok(())
    }
}
