//! A node's regions, which start when they are first used.

use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};

use smitap_node::error::{RegionError, Result};
use smitap_node::gpus::Gpus;
use smitap_node::os::env::variable;
use smitap_node::os::fork::fork_generation;
use smitap_node::os::signals::BlockedSignals;
use smitap_node::os::thread::{lock, lock_briefly};

use super::attached::OwnTotals;
use super::options::RegionOptions;
use super::regions::Regions;

/// Holds a node's regions. Making and dropping it never mention the recorder's code, so the linker leaves that out of
/// a program that makes no call for regions.
pub struct LazyRegions {
    gpus: Gpus,
    /// The trace that `SMITAP_OUTPUT` named when the node was opened.
    output: Option<PathBuf>,
    regions: ManuallyDrop<OnceLock<Regions>>,
    /// The function that drops `regions`, which their start puts here.
    close: OnceLock<fn(&mut OnceLock<Regions>)>,
    starting: Mutex<()>,
    generation: u32,
}

impl LazyRegions {
    /// Starts nothing.
    pub fn new(gpus: &Gpus, ignore_output: bool) -> Self {
        Self {
            gpus: gpus.clone(),
            output: variable("SMITAP_OUTPUT").filter(|_| !ignore_output).map(PathBuf::from),
            regions: ManuallyDrop::default(),
            close: OnceLock::new(),
            starting: Mutex::new(()),
            generation: fork_generation(),
        }
    }

    /// The regions, which are started with the default options if they have not been.
    #[inline(always)]
    pub fn regions(&self) -> Result<&Regions> {
        self.regions.get().map_or_else(|| self.start(None), Ok)
    }

    /// Starts the regions, unless they have been.
    pub fn regions_with(&self, options: &RegionOptions) -> Result<&Regions> {
        self.start(Some(options))
    }

    /// The regions, if they have been started.
    #[inline(always)]
    pub fn started_regions(&self) -> Option<&Regions> {
        self.regions.get()
    }

    #[cold]
    fn start(&self, options: Option<&RegionOptions>) -> Result<&Regions> {
        let _signals = BlockedSignals::new();
        // A thread of the parent may have been starting them at the fork, and would never release the lock.
        let is_forked = self.generation != fork_generation();
        let starting = if is_forked { lock_briefly(&self.starting) } else { Some(lock(&self.starting)) };
        let _starting = starting.ok_or(RegionError::Forked)?;
        if let Some(regions) = self.regions.get() {
            return if options.is_none() { Ok(regions) } else { Err(RegionError::Started.into()) };
        }
        let regions = Regions::start(
            &self.gpus,
            options.unwrap_or(&RegionOptions::default()),
            self.output.as_ref(),
            OwnTotals::Kept,
        )?;
        self.close.get_or_init(|| |regions| drop(regions.take()));
        Ok(self.regions.get_or_init(|| regions))
    }
}

impl Drop for LazyRegions {
    fn drop(&mut self) {
        if let Some(close) = self.close.get() {
            close(&mut self.regions);
        }
    }
}
