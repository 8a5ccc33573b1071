//! The processes that use a GPU, from the compute driver's folder of processes and from `/proc`.

use std::fmt::Arguments;

use rustix::io::Errno;
use smitap_core::decode::text;
use smitap_core::{Gap, Raw};

use super::fdinfo;
use super::fdinfo::ClientUsage;
use crate::device::Device;
use crate::device::topology::KFD;
use crate::os::errno::gap_of;
use crate::os::files::{Files, with_path};

/// `PROC_PID_INIT_INO`: the kernel gives the first pid namespace this fixed inode number.
const HOST_NAMESPACE: u64 = 0xefff_fffc;

/// One process's use of one device. A figure that the driver does not give to this reader is the reason why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Process {
    /// The device's number.
    pub device: usize,
    /// Its id in the host's pid namespace. Inside a container that number names another process, or none.
    pub host_pid: u32,
    /// Its id in this process's `/proc`, where that is certain.
    pub pid: Option<u32>,
    /// The VRAM that it has allocated.
    pub vram_bytes: Raw,
    /// The host memory that it has mapped for the GPU.
    pub gtt_bytes: Raw,
    /// Its buffers in host memory that the GPU cannot reach at present.
    pub host_bytes: Raw,
    /// The compute units that its waves hold at this instant. Only gfx9 GPUs report it.
    pub cu_occupancy: Raw,
    /// Its time on the graphics engine. No engine's time includes HIP kernels, which bypass the scheduler.
    pub gfx_ns: Raw,
    /// Its time on the compute engines.
    pub compute_ns: Raw,
    /// Its time on the video encoders.
    pub encode_ns: Raw,
}

/// How much is read about each process.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Detail {
    /// Only what shows that it uses the device.
    Vram,
    All,
}

fn number(files: &Files, path: Arguments<'_>) -> Raw {
    let mut file = [0; 32];
    let length = with_path(path, |path| files.read_into(path, &mut file)).map_err(|errno| match errno {
        // The process has ended since its folder was listed.
        Errno::NODEV => Gap::Unsupported,
        errno => gap_of(errno),
    })?;
    text::number(&file[..length], 0).and_then(|value| if value < 0 { Err(Gap::Malformed) } else { Ok(value) })
}

/// The sum of a figure over a process's contexts, of which the first has its files in the process's folder.
fn over_contexts(files: &Files, folder: &str, mut figure: impl FnMut(&str) -> Raw) -> Raw {
    let mut sum = figure(folder);
    files.visit(folder, |name| {
        if name.starts_with("context_") {
            sum = match with_path(format_args!("{folder}/{name}"), &mut figure) {
                Err(Gap::Unsupported) => sum,
                more => sum.and_then(|sum| sum.checked_add(more?).ok_or(Gap::Malformed)),
            };
        }
    });
    sum
}

fn queues(files: &Files, context: &str, gpu_id: i64) -> Raw {
    let mut count = 0;
    with_path(format_args!("{context}/queues"), |queues| {
        files.visit(queues, |queue| {
            count += i64::from(number(files, format_args!("{queues}/{queue}/gpuid")) == Ok(gpu_id));
        });
    });
    Ok(count)
}

/// Whether the compute driver's pids, which are the host's, are also those of this process's `/proc`.
pub(super) fn shares_the_hosts_pids() -> bool {
    rustix::fs::stat("/proc/self/ns/pid").is_ok_and(|namespace| namespace.st_ino == HOST_NAMESPACE)
}

/// Fills `found` with the device's processes, by rising pid.
pub(crate) fn list(
    files: &Files,
    device: &Device,
    gpu_id: i64,
    detail: Detail,
    found: &mut Vec<Process>,
) -> Result<(), Gap> {
    found.clear();
    let mut listed = false;
    files.visit(KFD, |name| listed |= name == "proc");
    if !listed {
        return Err(Gap::Unsupported);
    }
    with_path(format_args!("{KFD}/proc"), |all| {
        files.visit(all, |name| {
            let Ok(host_pid) = name.parse() else { return };
            let process = |folder: &str| from_compute_driver(files, folder, host_pid, device, gpu_id, detail);
            if let Some(process) = with_path(format_args!("{all}/{name}"), process) {
                found.insert(found.partition_point(|earlier| earlier.host_pid < host_pid), process);
            }
        });
    });
    if detail == Detail::All && files.simulation.is_none() && !found.is_empty() {
        if shares_the_hosts_pids() {
            for process in found {
                process.complete(process.host_pid, fdinfo::usage(process.host_pid, device));
            }
        } else {
            match_by_address_space(files, device, found);
        }
    }
    Ok(())
}

/// A process has files for every GPU that it may open. It uses those on which it has memory or a queue.
pub(super) fn from_compute_driver(
    files: &Files,
    folder: &str,
    host_pid: u32,
    device: &Device,
    gpu_id: i64,
    detail: Detail,
) -> Option<Process> {
    let vram_bytes =
        over_contexts(files, folder, |context| number(files, format_args!("{context}/vram_{gpu_id}")));
    if matches!(vram_bytes, Ok(0) | Err(Gap::Unsupported))
        && over_contexts(files, folder, |context| queues(files, context, gpu_id)) == Ok(0)
    {
        return None;
    }
    let unknown = Err(Gap::Unsupported);
    let occupancy = |context: &str| number(files, format_args!("{context}/stats_{gpu_id}/cu_occupancy"));
    Some(Process {
        device: device.index,
        host_pid,
        pid: None,
        vram_bytes,
        gtt_bytes: unknown,
        host_bytes: unknown,
        cu_occupancy: if detail == Detail::All { over_contexts(files, folder, occupancy) } else { unknown },
        gfx_ns: unknown,
        compute_ns: unknown,
        encode_ns: unknown,
    })
}

/// Inside a container, only the id of a GPU address space ties a host's pid to a process of `/proc`. Newer
/// drivers give 0 for it.
fn match_by_address_space(files: &Files, device: &Device, found: &mut [Process]) {
    let pasid = |process: &Process| {
        number(files, format_args!("{KFD}/proc/{}/pasid", process.host_pid)).ok().filter(|pasid| *pasid != 0)
    };
    if found.iter().all(|process| pasid(process).is_none()) {
        return;
    }
    Files::default().visit("/proc", |name| {
        let Ok(pid) = name.parse() else { return };
        let Ok(usage) = fdinfo::usage(pid, device) else { return };
        let owns =
            |process: &&mut Process| pasid(process).is_some_and(|pasid| usage.has_address_space(pasid));
        // A forked child inherits the descriptors, and `/proc` lists it after its parent.
        if let Some(process) = found.iter_mut().filter(|process| process.pid.is_none()).find(owns) {
            process.complete(pid, Ok(usage));
        }
    });
}

impl Process {
    /// Adds what its descriptors tell.
    fn complete(&mut self, pid: u32, usage: Result<ClientUsage, Gap>) {
        let [vram, gtt, host, gfx, compute, encode] =
            usage.map_or_else(|gap| [Err(gap); 6], |usage| usage.sums);
        (self.gtt_bytes, self.host_bytes) = (gtt, host);
        (self.gfx_ns, self.compute_ns, self.encode_ns) = (gfx, compute, encode);
        // The compute driver knows nothing of what the graphics and video libraries allocate.
        if matches!(self.vram_bytes, Ok(0) | Err(Gap::Unsupported)) {
            self.vram_bytes = vram.or(self.vram_bytes);
        }
        self.pid = Some(pid);
    }
}
