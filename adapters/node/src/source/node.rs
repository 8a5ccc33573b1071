//! An open node.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, OnceLock};

use smitap_core::{Claims, Gap, MAX_DEVICES, Selector};

use super::amdsmi::{Amdsmi, LibraryInfo, LoadError};
use crate::device::Device;
use crate::device::discover::{MODULE_VERSION, discover};
use crate::device::job_gpus::JobGpus;
use crate::device::sleep::is_asleep;
use crate::error::{Error, Result};
use crate::os::files::Files;
use crate::os::fork::watch_forks;

/// The claims on this machine's GPUs, which all nodes that a process opens have in common.
static REAL_CLAIMS: LazyLock<Arc<Claims>> = LazyLock::new(Arc::default);

/// Where values come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// The driver's files for what they hold, and AMD SMI, loaded when first needed, for the rest.
    #[default]
    Auto,
    /// Only the driver's files.
    Sysfs,
    /// Only AMD SMI.
    Amdsmi,
}

impl Source {
    /// The word that options and outputs use.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Sysfs => "sysfs",
            Self::Amdsmi => "amdsmi",
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Source {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let named = |source: &Self| source.name().eq_ignore_ascii_case(text.trim());
        let source = [Self::Auto, Self::Sysfs, Self::Amdsmi].into_iter().find(named);
        source.ok_or_else(|| Error::Option(format!("the source {text:?} is not auto, sysfs or amdsmi")))
    }
}

/// An open node's devices and files. Only the library is added later, so reading it takes no lock.
pub struct Node {
    pub files: Files,
    pub source: Source,
    pub devices: Vec<Device>,
    pub claims: Arc<Claims>,
    /// For each device, whether a [`knock`](super::knock) at its GPU has not returned.
    pub(super) unanswered: [AtomicBool; MAX_DEVICES],
    /// The library's file, if the user has named it.
    library_file: Option<PathBuf>,
    library: OnceLock<Result<Amdsmi, LoadError>>,
}

impl Node {
    pub fn open(source: Source, library_file: Option<PathBuf>, files: Files) -> Result<Self> {
        watch_forks();
        if source == Source::Amdsmi && files.simulation.is_some() {
            return Err(Error::Option(
                "a simulated node has no AMD SMI library: use the source auto or sysfs".into(),
            ));
        }
        let claims =
            files.simulation.as_ref().map_or_else(|| REAL_CLAIMS.clone(), |simulation| simulation.claims());
        let node = Self {
            devices: discover(&files)?,
            unanswered: [const { AtomicBool::new(false) }; MAX_DEVICES],
            files,
            source,
            claims,
            library_file,
            library: OnceLock::new(),
        };
        if source == Source::Amdsmi && node.library_delay().is_none() {
            node.library().map_err(|refusal| Error::NoLibrary(refusal.reason))?;
        }
        Ok(node)
    }

    /// Loads the library the first time, or the next if it is busy then.
    pub fn library(&self) -> Result<&Amdsmi, LoadError> {
        let outcome = match self.library.get() {
            Some(outcome) => outcome,
            // The load is outside `get_or_init`: a fork during it would leave the child waiting for ever.
            None => match Amdsmi::open(self.library_file.as_deref(), &self.files, &self.devices) {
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
        // Starting the library reads every GPU.
        if !self.library_is_loaded() && self.devices.iter().any(|gpu| self.is_stuck(gpu)) {
            return Some(Gap::Busy);
        }
        self.library().is_err_and(|refusal| refusal.passing).then_some(Gap::Busy)
    }

    /// Whether loading the library has to wait for a GPU that sleeps. Starting the library opens every GPU, which wakes
    /// one that sleeps.
    pub fn loading_would_wake(&self) -> bool {
        !self.library_is_loaded() && self.devices.iter().any(|gpu| is_asleep(&self.files, gpu))
    }

    /// Whether a trial read of this device might never return.
    pub(super) fn is_stuck(&self, device: &Device) -> bool {
        self.unanswered.get(device.index).is_some_and(|unanswered| unanswered.load(SeqCst))
    }

    pub fn library_is_loaded(&self) -> bool {
        self.library.get().is_some()
    }

    pub fn is_simulated(&self) -> bool {
        self.files.simulation.is_some()
    }

    pub fn job(&self) -> JobGpus<'_> {
        JobGpus { devices: &self.devices, simulated: self.is_simulated() }
    }

    /// The devices that the qualifier of `name` stands for.
    pub(crate) fn select(&self, name: &str, selector: Selector) -> Result<Vec<usize>> {
        let devices = &self.devices;
        let (found, known) = match selector {
            Selector::Any => return Ok((0..devices.len()).collect()),
            Selector::AllVisible => return self.job().measured(None),
            Selector::Device(number) => (
                devices.get(number as usize).map(|device| device.index),
                format!("the devices are 0 to {}", devices.len() - 1),
            ),
            Selector::Pci(address) => {
                // The compute driver and AMD SMI show a partition's number as the PCI function.
                let partition = |device: &&Device| {
                    smitap_core::PciAddress { function: device.pci.function | device.partition, ..device.pci }
                        == address
                };
                (devices.iter().find(partition).map(|device| device.index), format!("no GPU is at {address}"))
            }
            Selector::Visible(number) => {
                let visible = self.job().visible()?;
                (visible.get(number as usize).copied(), format!("this job sees {} GPUs", visible.len()))
            }
        };
        found.map(|device| vec![device]).ok_or_else(|| Error::UnknownDevice(format!("{name:?}: {known}")))
    }

    /// The driver's version. The one inside the kernel has the kernel's.
    pub fn driver_version(&self) -> Option<String> {
        let files = &self.files;
        files.line(MODULE_VERSION).or_else(|| files.line("/proc/sys/kernel/osrelease"))
    }

    /// Loads AMD SMI if that has not been done, and describes it.
    pub fn library_info(&self) -> Result<LibraryInfo> {
        let refusal = if self.is_simulated() {
            Some("a simulated node has no AMD SMI library")
        } else if self.loading_would_wake() {
            Some("AMD SMI was not loaded, because that would wake a sleeping GPU")
        } else {
            None
        };
        let library =
            refusal.map_or_else(|| self.library().map_err(|refusal| refusal.reason), |why| Err(why.into()));
        library.map(Amdsmi::info).map_err(Error::NoLibrary)
    }

    /// What outputs call the backend that a value came from: `sysfs`, `amdsmi` or `sim`.
    pub(crate) fn origin(&self, source: Source) -> &'static str {
        if self.is_simulated() { "sim" } else { source.name() }
    }
}
