//! What a trace says about where, when and of what it was recorded.

use super::column::Column;
use super::host;
use super::proto::{Dict, Lookup};
use crate::os::launch::Launch;
use crate::source::cpu::domains::HostCounters;

/// The description at the start of a trace.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Header {
    /// The host, rank and job.
    pub launch: Launch,
    /// Names the running kernel, which all containers of a node share. Empty if unknown.
    pub machine: String,
    /// The measured program.
    pub command: Option<String>,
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
    /// Whether it is the job's, and not only on the same package.
    pub in_job: bool,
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

    /// `shift_ns` is what a merge has added to the trace's timestamps.
    pub(super) fn store(&self, shift_ns: u64) -> Dict {
        let gpu = |gpu: &Gpu| {
            Dict::default()
                .number("device", gpu.device as u64)
                .text("pci", &gpu.pci)
                .text("name", &gpu.name)
                .text("arch", &gpu.arch)
                .number("vram_bytes", gpu.vram_bytes)
                .number("kfd_node", gpu.kfd_node.map(u64::from))
                .number("package_owner", gpu.package_owner as u64)
                .flag("in_job", gpu.in_job)
        };
        let column = |column: &Column| {
            Dict::default()
                .text("event", &column.event)
                .number("device", column.device.map(|device| device as u64))
                .text("unit", &column.unit)
                .text("scope", &column.scope)
                .text("source", &column.source)
                .number("divisor", super::tracks::TrackStyle::of(column).divisor)
                .flag("counter", column.counter)
                .flag("detail", column.detail)
        };
        let setting = |setting: &Setting| {
            Dict::default()
                .number("device", setting.device as u64)
                .text("event", &setting.event)
                .number("value", setting.value)
        };
        Dict::default()
            .text("version", &env!("CARGO_PKG_VERSION").to_owned())
            .text("host", &self.launch.host)
            .number("pid", u64::from(self.launch.pid))
            .number("rank", self.launch.rank.map(u64::from))
            .number("ranks", self.launch.ranks.map(u64::from))
            .flag("uncounted", self.launch.uncounted)
            .number("local_rank", self.launch.local_rank.map(u64::from))
            .number("local_ranks", self.launch.local_ranks.map(u64::from))
            .text("job", &self.launch.job)
            .text("step", &self.launch.step)
            .text("machine", &self.machine)
            .text("command", &self.command)
            .text("driver", &self.driver)
            .flag("simulated", self.simulated)
            .flag("regions_only", self.regions_only)
            .flag("shares_gpus", self.shares_gpus)
            .number("period_ns", self.period_ns)
            .flag("thins", self.thins)
            .number("start_ns", self.start_ns)
            .number("realtime_ns", self.realtime_ns)
            .number("shift_ns", shift_ns)
            .list("gpus", self.gpus.iter().map(gpu))
            .list("settings", self.settings.iter().map(setting))
            .list("host_counters", self.host.counters.iter().map(host::store))
            .text("host_notice", &self.host.notice)
            .list("columns", self.columns.iter().map(column))
    }

    pub(super) fn load(stored: Lookup) -> Option<Self> {
        let gpu = |stored: Lookup| {
            Some(Gpu {
                device: stored.number("device")?,
                pci: stored.text("pci")?,
                name: stored.text("name")?,
                arch: stored.text("arch"),
                vram_bytes: stored.number("vram_bytes"),
                kfd_node: stored.number("kfd_node"),
                package_owner: stored.number("package_owner")?,
                in_job: stored.flag("in_job"),
            })
        };
        let column = |stored: Lookup| {
            Some(Column {
                event: stored.text("event")?,
                device: stored.number("device"),
                unit: stored.text("unit")?,
                scope: stored.text("scope")?,
                source: stored.text("source"),
                counter: stored.flag("counter"),
                detail: stored.flag("detail"),
            })
        };
        let setting = |stored: Lookup| {
            Some(Setting {
                device: stored.number("device")?,
                event: stored.text("event")?,
                value: stored.number("value")?,
            })
        };
        Some(Self {
            launch: Launch {
                host: stored.text("host")?,
                pid: stored.number("pid")?,
                rank: stored.number("rank"),
                ranks: stored.number("ranks"),
                uncounted: stored.flag("uncounted"),
                local_rank: stored.number("local_rank"),
                local_ranks: stored.number("local_ranks"),
                job: stored.text("job"),
                step: stored.text("step"),
            },
            machine: stored.text("machine")?,
            command: stored.text("command"),
            driver: stored.text("driver"),
            simulated: stored.flag("simulated"),
            regions_only: stored.flag("regions_only"),
            shares_gpus: stored.flag("shares_gpus"),
            period_ns: stored.number("period_ns")?,
            thins: stored.flag("thins"),
            start_ns: stored.number("start_ns")?,
            realtime_ns: stored.number("realtime_ns")?,
            gpus: stored.list("gpus", gpu)?,
            settings: stored.list("settings", setting).unwrap_or_default(),
            host: HostCounters {
                counters: stored.list("host_counters", host::load).unwrap_or_default(),
                notice: stored.text("host_notice"),
            },
            columns: stored.list("columns", column)?,
        })
    }
}
