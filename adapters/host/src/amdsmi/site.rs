//! A GPU's files, and the guards that read them before a call.
//!
//! The library aborts, prints, forks or hands back an old answer when some of these files are not as it
//! expects. A guard runs before every such call and gives the status instead.

use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, Mode, OFlags};
use rustix::io::Errno;
use smitap_core::Gap;
use smitap_core::decode::{levels, text};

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
    render_node: Option<PathBuf>,
    abi: Abi,
    /// Whether the library asks the compute driver for memory use from a forked process.
    forks: bool,
}

impl Site {
    pub fn new(handle: Handle, address: i64, folder: &Path, render_minor: Option<u32>, abi: Abi) -> Self {
        let nodes = std::fs::read_dir(folder.join("drm")).into_iter().flatten().flatten();
        let mut cards = nodes.filter(|node| node.file_name().as_bytes().starts_with(b"card"));
        Self {
            handle,
            address,
            folder: cards.next().map_or_else(|| folder.into(), |card| card.path().join("device")),
            render_node: render_minor.map(|minor| format!("/dev/dri/renderD{minor}").into()),
            abi,
            forks: abi >= 2603 && std::env::var_os("AMDSMI_KFD_USE_ORIG_VRAM").is_none_or(|set| set != "1"),
        }
    }

    /// Runs a system call on the path of a file, without allocating.
    fn at<T>(&self, name: &str, call: impl FnOnce(&[u8]) -> Result<T, Errno>) -> Result<T, Gap> {
        let mut path = std::io::Cursor::new([0; 512]);
        let parts = [self.folder.as_os_str().as_bytes(), b"/", name.as_bytes()];
        parts.iter().try_for_each(|part| path.write_all(part)).map_err(|_| Gap::Unsupported)?;
        call(&path.get_ref()[..path.position() as usize]).map_err(|error| match error {
            Errno::NOENT if name.is_empty() || self.has("").is_err() => Gap::Lost,
            Errno::NODEV => Gap::Lost,
            Errno::ACCESS => Gap::Denied,
            // A driver that is resetting refuses with EPERM, or with EBUSY in later kernels.
            Errno::PERM | Errno::BUSY | Errno::AGAIN | Errno::INTR | Errno::HWPOISON => Gap::Busy,
            Errno::IO | Errno::TIME | Errno::TIMEDOUT | Errno::MFILE | Errno::NFILE => Gap::Busy,
            _ => Gap::Unsupported,
        })
    }

    pub fn has(&self, name: &str) -> Result<(), Gap> {
        self.at(name, |path| rustix::fs::access(path, Access::EXISTS))
    }

    pub fn read<'a>(&self, name: &str, room: &'a mut [u8]) -> Result<&'a [u8], Gap> {
        let length = self.at(name, |path| {
            let file = rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
            rustix::io::read(file, &mut room[..PAGE_BYTES])
        })?;
        Ok(&room[..length])
    }

    /// The driver's table. When the library's own read of it fails or is cut short, every release returns
    /// its previous table as a success.
    pub fn table<'a>(&self, room: &'a mut [u8]) -> Result<&'a [u8], Gap> {
        let bytes = self.read("gpu_metrics", room)?;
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

/// What must hold before a call. It may read files into the room that it is given.
pub(super) type Guard = fn(&Site, &mut [u8]) -> Result<(), Gap>;

fn require(holds: bool) -> Result<(), Gap> {
    holds.then_some(()).ok_or(Gap::Unsupported)
}

pub(super) fn present(site: &Site, _: &mut [u8]) -> Result<(), Gap> {
    site.has("")
}

pub(super) fn table_is_whole(site: &Site, room: &mut [u8]) -> Result<(), Gap> {
    site.table(room).map(drop)
}

/// Without the node, the library leaves zeros or gives a status that does not name the permission.
pub(super) fn render_node_opens(site: &Site, _: &mut [u8]) -> Result<(), Gap> {
    site.has("")?;
    opens(site.render_node.as_ref().ok_or(Gap::Unsupported)?, Access::READ_OK | Access::WRITE_OK)
}

/// Before ROCm 7.0 the UUID needs the render node, and the library prints when that fails.
pub(super) fn uuid_can_be_derived(site: &Site, room: &mut [u8]) -> Result<(), Gap> {
    if site.abi < 2600 { render_node_opens(site, room) } else { present(site, room) }
}

/// The library asks the compute driver when the GPU states no VRAM of its own, as MI300A does.
pub(super) fn vram_needs_no_fork(site: &Site, room: &mut [u8]) -> Result<(), Gap> {
    if !site.forks {
        return present(site, room);
    }
    require(text::number(site.read("mem_info_vram_total", room)?, 0)? > 0)
}

/// On cards that have this file, later releases give the fan's lower limit in percent as its duty.
pub(super) fn fan_is_read_as_it_runs(site: &Site, _: &mut [u8]) -> Result<(), Gap> {
    site.has("")?;
    require(site.abi < 2600 || site.has("gpu_od/fan_ctrl/fan_minimum_pwm").is_err())
}

/// The library prints when either is missing.
pub(super) fn link_limits_exist(site: &Site, _: &mut [u8]) -> Result<(), Gap> {
    site.has("max_link_width").and(site.has("max_link_speed"))
}

/// Otherwise the library makes up a list of 24 levels.
pub(super) fn link_level_is_marked(site: &Site, room: &mut [u8]) -> Result<(), Gap> {
    levels::link_rate(site.read("pp_dpm_pcie", room)?, 0).map(drop)
}

pub(super) fn link_errors_exist(site: &Site, _: &mut [u8]) -> Result<(), Gap> {
    site.has("xgmi_error")
}

/// The library gives totals of 0 as a success when it can read no block at all.
pub(super) fn errors_are_counted(site: &Site, room: &mut [u8]) -> Result<(), Gap> {
    match site.read("ras/umc_err_count", room) {
        Err(Gap::Unsupported) => site.read("ras/aca_umc", room).map(drop),
        other => other.map(drop),
    }
}

/// The library prints when it cannot open this folder.
pub(super) fn processes_are_listed(site: &Site, _: &mut [u8]) -> Result<(), Gap> {
    site.has("").and(opens(Path::new("/sys/class/kfd/kfd/proc"), Access::READ_OK))
}
