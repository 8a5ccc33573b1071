//! A session's own regions, and the traces that the environment asks for.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use super::{RegionOptions, Regions};
use crate::error::{RegionError, Result};
use crate::event::names::Names;
use crate::os::env::variable;
use crate::os::fork::fork_generation;
use crate::os::thread::{lock, lock_briefly};
use crate::record::output::file::PendingFile;
use crate::record::recorder::{Destination, Recorder};
use crate::record::trace::Header;

/// The variable by which `smitap stat` and `smitap record` name a folder for their command's regions.
pub const REGIONS_DIR: &str = "SMITAP_REGIONS_DIR";

/// What the process as a whole has written. A forked child may find it locked for good, and does without.
static TRACES: Mutex<Traces> = Mutex::new(Traces { inherited: Vec::new(), unfinished: None });

struct Traces {
    /// The file of each trace that `SMITAP_OUTPUT` asked for. Later sessions add to it.
    inherited: Vec<PathBuf>,
    /// `None` until the exit handler is registered.
    unfinished: Option<Vec<Weak<Recorder>>>,
}

/// Started at the first use, or at the opening if there is a trace to write.
pub(crate) struct SessionRegions {
    names: Arc<Names>,
    output: Option<PathBuf>,
    in_use: OnceLock<Regions>,
    /// What has been recording since the opening, until the program uses regions or chooses its own options.
    early: Mutex<Option<Regions>>,
    generation: u32,
}

impl SessionRegions {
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

    #[inline]
    pub fn regions(&self) -> Result<&Regions> {
        self.in_use.get().map_or_else(|| self.start_regions(None), Ok)
    }

    pub fn regions_with(&self, options: &RegionOptions) -> Result<&Regions> {
        self.start_regions(Some(options))
    }

    #[inline]
    pub fn started_regions(&self) -> Option<&Regions> {
        self.in_use.get().or_else(|| self.output.as_ref().and_then(|_| self.regions().ok()))
    }

    #[cold]
    fn start_regions(&self, options: Option<&RegionOptions>) -> Result<&Regions> {
        if self.generation != fork_generation() {
            return Err(RegionError::Forked.into());
        }
        let mut early = lock(&self.early);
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
        let launch = Regions::plan(&self.names, options, inherited)?.header.launch;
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

/// The files of a recording: the trace that the program or else the environment names, and the copy for
/// a `smitap` command that runs the program.
pub(super) fn destinations(
    header: &Header,
    own: Option<&PathBuf>,
    inherited: Option<&PathBuf>,
) -> Result<Vec<Destination>> {
    let mut destinations = Vec::new();
    if let Some(pattern) = own.or(inherited) {
        let file = PendingFile::for_trace(&header.launch, pattern)?;
        let traces = if own.is_some() { 0 } else { earlier_traces(file.path()) };
        destinations.push(Destination { file, traces, regions_only: false });
    }
    if let Some(folder) = variable(REGIONS_DIR) {
        let name = format!("{:020}-{}", header.realtime_ns, header.launch.pid);
        // The folder is on one node only, and goes when its command ends.
        let file = PendingFile::new(&Path::new(&folder).join(name)).ok();
        destinations.extend(file.map(|file| Destination { file, traces: 0, regions_only: true }));
    }
    Ok(destinations)
}

fn earlier_traces(path: &Path) -> u32 {
    let Some(mut traces) = lock_briefly(&TRACES) else { return 0 };
    traces.inherited.push(path.into());
    traces.inherited.iter().filter(|earlier| *earlier == path).count() as u32 - 1
}

/// Most C programs exit without closing, and their traces must be whole too.
pub(super) fn finish_at_exit(recorder: &Arc<Recorder>) {
    extern "C" fn finish_all() {
        let unfinished = lock_briefly(&TRACES).and_then(|mut traces| traces.unfinished.take());
        for recorder in unfinished.iter().flatten().filter_map(Weak::upgrade) {
            if recorder.is_responsive() {
                recorder.finish().ok();
            }
        }
    }
    let Some(mut traces) = lock_briefly(&TRACES) else { return };
    let unfinished = traces.unfinished.get_or_insert_with(|| {
        // SAFETY: the handler takes no argument, and the C library runs it before it unloads this code.
        unsafe { libc::atexit(finish_all) };
        Vec::new()
    });
    unfinished.retain(|recorder| recorder.strong_count() > 0);
    unfinished.push(Arc::downgrade(recorder));
}
