//! An open node.

use std::sync::{Arc, LazyLock, OnceLock};

use smitap_core::{Claims, Gap};

use crate::amdsmi::{Amdsmi, LibraryInfo, Refusal};
use crate::derived::Definitions;
use crate::files::Files;
use crate::region::SessionRegions;
use crate::{Device, Error, Options, Process, Result, Source, kfd, process, sysfs};

/// The machine's GPUs are the same to every session of the process.
static REAL_CLAIMS: LazyLock<Arc<Claims>> = LazyLock::new(Arc::default);

/// What a session found when it opened. Only the library comes later, so reading it takes no lock.
pub(crate) struct Node {
    pub files: Files,
    pub source: Source,
    pub devices: Vec<Device>,
    pub claims: Arc<Claims>,
    options: Options,
    definitions: OnceLock<Definitions>,
    library: OnceLock<Result<Amdsmi, Refusal>>,
}

impl Node {
    pub fn open(options: Options, files: Files) -> Result<Self> {
        process::watch_forks();
        let source = options.source.unwrap_or_default();
        if source == Source::Amdsmi && files.simulation.is_some() {
            return Err(Error::Option(
                "a simulated node has no AMD SMI library: use the source auto or sysfs".into(),
            ));
        }
        let claims =
            files.simulation.as_ref().map_or_else(|| REAL_CLAIMS.clone(), |simulation| simulation.claims());
        let node = Self {
            devices: sysfs::discover(&files)?,
            files,
            source,
            claims,
            options,
            definitions: OnceLock::new(),
            library: OnceLock::new(),
        };
        if node.options.definitions.is_some() || !node.options.defines.is_empty() {
            node.definitions()?;
        }
        if source == Source::Amdsmi && node.library_delay().is_none() {
            node.library().map_err(|refusal| Error::NoLibrary(refusal.reason))?;
        }
        Ok(node)
    }

    /// A user's are loaded at once, to show their mistakes. The shipped ones alone wait until they are needed.
    pub fn definitions(&self) -> Result<&Definitions> {
        if let Some(definitions) = self.definitions.get() {
            return Ok(definitions);
        }
        let loaded = Definitions::load(&self.options, &self.devices)?;
        Ok(self.definitions.get_or_init(|| loaded))
    }

    /// Loads the library the first time, or the next if it is busy then.
    pub fn library(&self) -> Result<&Amdsmi, Refusal> {
        let outcome = match self.library.get() {
            Some(outcome) => outcome,
            // The load is outside `get_or_init`: a fork during it would leave the child waiting for ever.
            None => match Amdsmi::open(self.options.library.as_deref(), &self.devices) {
                Err(refusal) if refusal.passing => return Err(refusal),
                outcome => self.library.get_or_init(|| outcome),
            },
        };
        outcome.as_ref().map_err(Clone::clone)
    }

    /// Loads the library, or tells why that has to wait.
    pub fn library_delay(&self) -> Option<Gap> {
        if self.loading_would_wake() {
            return Some(Gap::Asleep);
        }
        self.library().is_err_and(|refusal| refusal.passing).then_some(Gap::Busy)
    }

    /// Starting the library opens every GPU, which wakes one that sleeps.
    pub fn loading_would_wake(&self) -> bool {
        !self.library_is_loaded() && self.devices.iter().any(|gpu| sysfs::is_asleep(&self.files, gpu))
    }

    pub fn library_is_loaded(&self) -> bool {
        self.library.get().is_some()
    }
}

/// The GPUs of this machine, or of a simulated one. Clones share what was found, and any thread may use one.
#[derive(Clone)]
pub struct Smitap {
    pub(crate) node: Arc<Node>,
    pub(crate) regions: Arc<SessionRegions>,
}

impl Smitap {
    /// Finds the GPUs, with the options that the environment gives.
    pub fn open() -> Result<Self> {
        Self::open_with(&Options::default())
    }

    /// Finds the GPUs. It wakes no GPU and starts no thread, and only the source `amdsmi` loads the library.
    /// The exception is `SMITAP_OUTPUT`, which starts a trace that lasts until the last clone is dropped.
    pub fn open_with(options: &Options) -> Result<Self> {
        let options = options.clone().or_environment()?;
        let files = Files { simulation: options.simulation.clone(), log: None };
        let smitap = Self::of(Node::open(options, files)?);
        smitap.start_inherited_trace()?;
        Ok(smitap)
    }

    pub(crate) fn of(node: Node) -> Self {
        Self { regions: SessionRegions::new(node.options.ignore_output).into(), node: node.into() }
    }

    /// Every device, by its number.
    pub fn devices(&self) -> &[Device] {
        &self.node.devices
    }

    /// Whether the values are made up or replayed, and not those of this machine.
    pub fn is_simulated(&self) -> bool {
        self.node.files.simulation.is_some()
    }

    /// The source that it was opened with.
    pub fn source(&self) -> Source {
        self.node.source
    }

    /// The driver's version. The one inside the kernel has the kernel's.
    pub fn driver_version(&self) -> Option<String> {
        let files = &self.node.files;
        files.line(sysfs::MODULE_VERSION).or_else(|| files.line("/proc/sys/kernel/osrelease"))
    }

    /// Loads AMD SMI if that has not been done, and describes it.
    pub fn library(&self) -> Result<LibraryInfo> {
        let node = &self.node;
        let refusal = if self.is_simulated() {
            Some("a simulated node has no AMD SMI library")
        } else if node.loading_would_wake() {
            Some("AMD SMI was not loaded, because that would wake a sleeping GPU")
        } else {
            None
        };
        let library =
            refusal.map_or_else(|| node.library().map_err(|refusal| refusal.reason), |why| Err(why.into()));
        library.map(Amdsmi::info).map_err(Error::NoLibrary)
    }

    /// The processes that use a device now, by rising pid. They come from the driver's files under every source.
    pub fn processes(&self, device: usize) -> Result<Vec<Process>> {
        let count = self.event(&format!("process_count:device={device}"))?;
        kfd::processes(&self.node.files, &self.devices()[device])
            .map_err(|gap| self.unavailable(&count, gap.status()))
    }

    /// What outputs call the backend that a value came from: `sysfs`, `amdsmi` or `sim`.
    pub(crate) fn origin(&self, source: Source) -> &'static str {
        if self.is_simulated() { "sim" } else { source.name() }
    }
}

impl std::fmt::Debug for Smitap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Smitap")
            .field("source", &self.node.source)
            .field("devices", &self.node.devices)
            .finish()
    }
}
