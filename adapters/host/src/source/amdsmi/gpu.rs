//! One GPU as the library knows it, and its files.

use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, Mode, OFlags};
use rustix::io::Errno;
use smitap_core::Gap;

use super::processors::Subject;
use super::release::Abi;
use crate::os::errno::{gap_of, gap_of_read};

/// The most that a file in sysfs holds.
pub(super) const PAGE_BYTES: usize = 4096;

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
    pub fn new(subject: Subject, folder: &Path, render_minor: Option<u32>, abi: Abi) -> Self {
        let nodes = std::fs::read_dir(folder.join("drm")).into_iter().flatten().flatten();
        let mut cards = nodes.filter(|node| node.file_name().as_bytes().starts_with(b"card"));
        Self {
            subject,
            card: Folder(cards.next().map_or_else(|| folder.into(), |card| card.path().join("device"))),
            pci: Folder(folder.into()),
            render_node: render_minor.map(|minor| format!("/dev/dri/renderD{minor}").into()),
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
pub(super) struct Folder(PathBuf);

impl Folder {
    /// Runs a system call on the path of a file, without allocating.
    fn at<T>(&self, name: &[&str], call: impl FnOnce(&[u8]) -> Result<T, Errno>) -> Result<T, Gap> {
        let mut path = std::io::Cursor::new([0; 512]);
        let folder = [self.0.as_os_str().as_bytes(), b"/"];
        let mut parts = folder.into_iter().chain(name.iter().map(|part| part.as_bytes()));
        parts.try_for_each(|part| path.write_all(part)).map_err(|_| Gap::Unsupported)?;
        call(&path.get_ref()[..path.position() as usize]).map_err(|error| match error {
            Errno::NOENT if name == [""] || self.has("").is_err() => Gap::Lost,
            error => gap_of(error),
        })
    }

    pub fn has(&self, name: &str) -> Result<(), Gap> {
        self.at(&[name], |path| rustix::fs::access(path, Access::EXISTS))
    }

    /// The file whose name is these parts.
    pub fn read<'a>(&self, name: &[&str], room: &'a mut [u8]) -> Result<&'a [u8], Gap> {
        let file =
            self.at(name, |path| rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()))?;
        let length = rustix::io::pread(file, &mut room[..PAGE_BYTES], 0).map_err(gap_of_read)?;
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
