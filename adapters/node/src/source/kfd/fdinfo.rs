//! `/proc/PID/fdinfo`: what a process holds through its descriptors of a GPU's DRM nodes.

use rustix::fs::OFlags;
use rustix::io::Errno;
use smitap_core::decode::text::{self, lines, words};
use smitap_core::{Gap, PciAddress, Raw};

use crate::device::Device;
use crate::os::descriptor;
use crate::os::files::{Files, PAGE, with_path};

/// The most times that one process may have opened one GPU.
const MAX_CLIENTS: usize = 64;

/// A process's use of one device.
#[derive(Clone, Copy)]
pub(super) struct ClientUsage {
    /// The bytes of VRAM, GTT and host memory, and the ns of the graphics, compute and encoding engines.
    pub sums: [Raw; 6],
    /// The ids of each client and of its address space. Duplicated descriptors repeat a client.
    clients: [(Option<i64>, Option<i64>); MAX_CLIENTS],
    count: usize,
}

impl ClientUsage {
    pub fn has_address_space(&self, pasid: i64) -> bool {
        self.clients[..self.count].iter().any(|client| client.1 == Some(pasid))
    }

    fn add(&mut self, file: &[u8]) {
        let id = |name| text::named(file, name).and_then(Result::ok);
        let client = (id(b"drm-client-id"), id(b"pasid"));
        if client != (None, None) && self.clients[..self.count].contains(&client) {
            return;
        }
        let Some(place) = self.clients.get_mut(self.count) else {
            return self.sums.fill(Err(Gap::Malformed));
        };
        *place = client;
        self.count += 1;
        // The driver leaves out an engine that has not run.
        let time = |name| text::named(file, name).unwrap_or(Ok(0));
        let figures = [
            memory(file, b"vram"),
            memory(file, b"gtt"),
            memory(file, b"cpu"),
            time(b"drm-engine-gfx"),
            time(b"drm-engine-compute"),
            plus(time(b"drm-engine-enc"), time(b"drm-engine-enc_1")),
        ];
        for (sum, figure) in self.sums.iter_mut().zip(figures) {
            *sum = plus(*sum, figure);
        }
    }
}

fn plus(sum: Raw, more: Raw) -> Raw {
    let (sum, more) = (sum?, more?);
    sum.checked_add(more).filter(|_| sum >= 0 && more >= 0).ok_or(Gap::Malformed)
}

/// The bytes that are resident in a region, under the driver's own key or the common one of newer kernels.
fn memory(file: &[u8], region: &[u8]) -> Raw {
    let mut amount = lines(file)
        .find_map(|line| {
            let mut words = words(line);
            let key = words.next()?.strip_suffix(region)?;
            matches!(key, b"drm-memory-" | b"drm-resident-").then_some(words)
        })
        .ok_or(Gap::Unsupported)?;
    let number = text::integer(amount.next().ok_or(Gap::Malformed)?)?;
    let unit = match amount.next() {
        None => 1,
        Some(b"KiB") => 1 << 10,
        Some(b"MiB") => 1 << 20,
        Some(_) => return Err(Gap::Malformed),
    };
    number.checked_mul(unit).ok_or(Gap::Malformed)
}

fn value<'a>(file: &'a [u8], key: &[u8]) -> Option<&'a str> {
    str::from_utf8(text::trim(lines(file).find_map(|line| line.strip_prefix(key))?)).ok()
}

/// The N of the `renderDN` that a descriptor has open.
fn render_minor(pid: u32, descriptor: &str) -> Option<u32> {
    let mut target = [0; 64];
    let length = with_path(format_args!("/proc/{pid}/fd/{descriptor}"), |link| {
        rustix::fs::readlinkat_raw(rustix::fs::CWD, link, &mut target[..])
    });
    str::from_utf8(&target[..length.ok()?]).ok()?.rsplit_once("/renderD")?.1.parse().ok()
}

/// Adds up a process's clients of a device. A process that has none, or has ended, has no figures.
pub(super) fn usage(pid: u32, device: &Device) -> Result<ClientUsage, Gap> {
    let mut usage = ClientUsage { sums: [Ok(0); 6], clients: [(None, None); MAX_CLIENTS], count: 0 };
    // These are not the driver's files, so they are neither simulated nor part of a dump.
    let (files, mut page, mut denied) = (Files::default(), [0; PAGE], false);
    with_path(format_args!("/proc/{pid}/fdinfo"), |folder| {
        let mut refused = |errno| denied |= matches!(errno, Errno::ACCESS | Errno::PERM);
        if let Err(errno) = descriptor::open(folder, OFlags::RDONLY) {
            return refused(errno);
        }
        files.visit(folder, |descriptor| {
            let read = |path: &str| files.read_into(path, &mut page);
            let file = match with_path(format_args!("{folder}/{descriptor}"), read) {
                Ok(length) => &page[..length],
                Err(errno) => return refused(errno),
            };
            if !value(file, b"drm-driver:").is_some_and(|driver| driver.starts_with("amdgpu")) {
                return;
            }
            // A GPU's partitions share its address, and differ only in their render nodes.
            let is_own = match (device.partitions > 1).then(|| render_minor(pid, descriptor)).flatten() {
                Some(minor) => device.render_minor == Some(minor),
                None => {
                    device.partition == 0
                        && value(file, b"drm-pdev:").and_then(PciAddress::parse) == Some(device.pci)
                }
            };
            if is_own {
                usage.add(file);
            }
        });
    });
    match usage.count {
        _ if denied => Err(Gap::Denied),
        0 => Err(Gap::Unsupported),
        _ => Ok(usage),
    }
}
