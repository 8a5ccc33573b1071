//! One GPU as the library knows it, and its files.

use std::path::{Path, PathBuf};

use rustix::fs::Access;
use rustix::io::Errno;
use smitap_core::Gap;

use super::release::Abi;
use super::subject::Subject;
use crate::device::Device;
use crate::os::files::{Files, PAGE, with_path};

/// One GPU or partition, as the library knows it.
#[derive(Debug)]
pub(super) struct GpuHandle {
    pub subject: Subject,
    /// Its files as the library reaches them, by card number. A GPU that comes back under another number is
    /// gone from here.
    pub card: Folder,
    /// The same files by the PCI address, which stays.
    pci: Folder,
    pub render_node: Option<PathBuf>,
    pub abi: Abi,
    /// Whether the library asks the compute driver for memory use from a forked process.
    pub forks: bool,
}

impl GpuHandle {
    pub fn new(subject: Subject, files: &Files, device: &Device, abi: Abi) -> Self {
        let card = files.list(&device.path("drm")).into_iter().find(|name| name.starts_with("card"));
        let folder = |name: &str| Folder { files: files.clone(), path: device.path(name) };
        Self {
            subject,
            card: folder(&card.map_or(".".into(), |card| format!("drm/{card}/device"))),
            pci: folder("."),
            render_node: device.render_minor.map(|minor| format!("/dev/dri/renderD{minor}").into()),
            abi,
            forks: abi >= 2603 && std::env::var_os("AMDSMI_KFD_USE_ORIG_VRAM").is_none_or(|set| set != "1"),
        }
    }

    /// Works on its files by the PCI address. That folder outlasts the driver, whose files are then lost.
    pub fn by_address<'s, T>(&'s self, work: impl FnOnce(&'s Folder) -> Result<T, Gap>) -> Result<T, Gap> {
        work(&self.pci).map_err(|gap| match gap {
            Gap::Unsupported if self.card.has("").is_err() && self.pci.has("drm").is_err() => Gap::Lost,
            gap => gap,
        })
    }
}

/// A PCI device's folder in sysfs.
#[derive(Debug)]
pub(super) struct Folder {
    files: Files,
    path: String,
}

impl Folder {
    /// Works on the file whose name is these parts. A file that is missing with its whole folder is lost.
    fn at<T>(&self, name: &[&str], work: impl FnOnce(&str) -> Result<T, Gap>) -> Result<T, Gap> {
        let part = |n| name.get(n).unwrap_or(&"");
        with_path(format_args!("{}/{}{}{}", self.path, part(0), part(1), part(2)), work).map_err(|gap| {
            match gap {
                Gap::Unsupported if self.files.find(&self.path).is_err() => Gap::Lost,
                gap => gap,
            }
        })
    }

    pub fn has(&self, name: &str) -> Result<(), Gap> {
        self.at(&[name], |path| self.files.find(path))
    }

    /// The file whose name is these parts, of which there are at most three.
    pub fn read<'a>(&self, name: &[&str], room: &'a mut [u8]) -> Result<&'a [u8], Gap> {
        let length = self.at(name, |path| self.files.read_sensor(path, &mut room[..PAGE]))?;
        Ok(&room[..length])
    }

    /// The driver's table. When the library's own read of it fails or is cut short, every release returns
    /// its previous table as a success.
    pub fn table<'a>(&self, room: &'a mut [u8]) -> Result<&'a [u8], Gap> {
        let bytes = self.read(&["gpu_metrics"], room)?;
        let size = bytes.first_chunk().map(|size| usize::from(u16::from_ne_bytes(*size)));
        size.filter(|size| *size > 4).and_then(|size| bytes.get(..size)).ok_or(Gap::Malformed)
    }
}

/// Whether this process may open a device node.
pub(super) fn opens(node: &Path, access: Access) -> Result<(), Gap> {
    rustix::fs::access(node, access).map_err(|error| match error {
        Errno::ACCESS | Errno::PERM => Gap::Denied,
        _ => Gap::Unsupported,
    })
}
