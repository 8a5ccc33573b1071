//! One GPU as the library knows it, and its files.

use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, Mode, OFlags};
use rustix::io::Errno;
use smitap_core::Gap;

use super::library::Handle;
use super::release::Abi;

/// The most that a file in sysfs holds.
pub(super) const PAGE_BYTES: usize = 4096;

/// One GPU or partition, as the library knows it.
#[derive(Debug)]
pub(super) struct Site {
    pub handle: Handle,
    /// What the library answers for that handle while it stands for this GPU.
    pub address: i64,
    /// The PCI device's folder, reached through its card. The library reads by card number, so a GPU that
    /// comes back under another number must count as gone.
    folder: PathBuf,
    /// Its table by the PCI address, which stays.
    by_address: PathBuf,
    pub render_node: Option<PathBuf>,
    pub abi: Abi,
    /// Whether the library asks the compute driver for memory use from a forked process.
    pub forks: bool,
}

impl Site {
    pub fn new(handle: Handle, address: i64, folder: &Path, render_minor: Option<u32>, abi: Abi) -> Self {
        let nodes = std::fs::read_dir(folder.join("drm")).into_iter().flatten().flatten();
        let mut cards = nodes.filter(|node| node.file_name().as_bytes().starts_with(b"card"));
        Self {
            handle,
            address,
            folder: cards.next().map_or_else(|| folder.into(), |card| card.path().join("device")),
            by_address: folder.join("gpu_metrics"),
            render_node: render_minor.map(|minor| format!("/dev/dri/renderD{minor}").into()),
            abi,
            forks: abi >= 2603 && std::env::var_os("AMDSMI_KFD_USE_ORIG_VRAM").is_none_or(|set| set != "1"),
        }
    }

    /// Runs a system call on the path of a file, without allocating.
    fn at<T>(&self, name: &[&str], call: impl FnOnce(&[u8]) -> Result<T, Errno>) -> Result<T, Gap> {
        let mut path = std::io::Cursor::new([0; 512]);
        let folder = [self.folder.as_os_str().as_bytes(), b"/"];
        let mut parts = folder.into_iter().chain(name.iter().map(|part| part.as_bytes()));
        parts.try_for_each(|part| path.write_all(part)).map_err(|_| Gap::Unsupported)?;
        call(&path.get_ref()[..path.position() as usize]).map_err(|error| match error {
            Errno::NOENT if name == [""] || self.has("").is_err() => Gap::Lost,
            Errno::NODEV => Gap::Lost,
            Errno::ACCESS => Gap::Denied,
            // A driver that is resetting refuses with EPERM, or with EBUSY in later kernels.
            Errno::PERM | Errno::BUSY | Errno::AGAIN | Errno::INTR | Errno::HWPOISON => Gap::Busy,
            Errno::IO | Errno::TIME | Errno::TIMEDOUT | Errno::MFILE | Errno::NFILE => Gap::Busy,
            _ => Gap::Unsupported,
        })
    }

    pub fn has(&self, name: &str) -> Result<(), Gap> {
        self.at(&[name], |path| rustix::fs::access(path, Access::EXISTS))
    }

    /// The file whose name is these parts.
    pub fn read<'a>(&self, name: &[&str], room: &'a mut [u8]) -> Result<&'a [u8], Gap> {
        let length = self.at(name, |path| {
            let file = rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
            rustix::io::pread(file, &mut room[..PAGE_BYTES], 0)
        })?;
        Ok(&room[..length])
    }

    /// The table of a GPU that the library has lost, once it is back under another card number.
    pub fn table_after_return<'a>(&self, room: &'a mut [u8]) -> Result<&'a [u8], Gap> {
        let file = rustix::fs::open(&self.by_address, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
        let length = file.and_then(|file| rustix::io::pread(file, &mut room[..PAGE_BYTES], 0));
        Ok(&room[..length.map_err(|_| Gap::Lost)?])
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
