//! What a recording says about where, when and of what it was recorded.

use super::column::Column;
use smitap_node::os::launch::Launch;
use smitap_node::source::cpu::domains::HostCounters;

/// The description at the start of a recording.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Header {
    /// The host, rank and job.
    pub launch: Launch,
    /// Names the running kernel, which all containers of a node share. Empty if unknown.
    pub machine: String,
    /// The measured program.
    pub command: Option<String>,
    /// The program and its arguments, without what looked like a secret. Older traces have none.
    pub argv: Vec<String>,
    /// The version of smitap that recorded it.
    pub version: Option<String>,
    /// The amdgpu driver's version.
    pub driver: Option<String>,
    /// Whether the GPUs were simulated.
    pub simulated: bool,
    /// Whether it only adds a program's regions to the trace of the command that ran the program.
    pub regions_only: bool,
    /// Whether other ranks of the node evidently have some of this rank's GPUs.
    pub shares_gpus: bool,
    /// The time meant to lie between two frames.
    pub period_ns: u64,
    /// Whether the stored samples thin out if the recording is long.
    pub thins: bool,
    /// When recording began, by `CLOCK_BOOTTIME`.
    pub start_ns: u64,
    /// The same moment by `CLOCK_REALTIME`.
    pub realtime_ns: u64,
    /// Every device of every package that the job has a part of.
    pub gpus: Vec<Gpu>,
    /// The caps and clock limits of the job's GPUs when recording began.
    pub settings: Vec<Setting>,
    /// The host's energy counters among the columns.
    pub host: HostCounters,
    /// What each frame holds.
    pub columns: Vec<Column>,
}

/// A device of the recorded node.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Gpu {
    /// Its number, as in `:device=`.
    pub device: usize,
    /// Its PCI address.
    pub pci: String,
    /// Its model.
    pub name: String,
    /// Its architecture, such as `gfx942`.
    pub arch: Option<String>,
    /// Its memory.
    pub vram_bytes: Option<u64>,
    /// Its node in the compute driver's topology, by which profilers may name it.
    pub kfd_node: Option<u32>,
    /// The device that reports its package's power and energy.
    pub package_owner: usize,
    /// The highest power cap that it takes, or 0 if that is not known.
    pub rated_watts: u16,
    /// Whether it is the job's, and not only on the same package.
    pub in_job: bool,
    /// Whether a process outside the job was using it when recording began.
    pub has_strangers: bool,
}

/// The value of a control or a limit.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Setting {
    /// The device that it was read from.
    pub device: usize,
    /// The event's name, without qualifier.
    pub event: String,
    /// Its value, in the event's unit.
    pub value: u64,
}

impl Header {
    /// The device that reports each package.
    pub fn owners(&self) -> impl Iterator<Item = &Gpu> {
        self.gpus.iter().filter(|gpu| gpu.device == gpu.package_owner)
    }
}
