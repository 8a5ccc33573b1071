//! Chooses the counters that stand for the CPUs, the memory and the whole node, so that nothing counts twice.

use rustix::thread::{CpuSet, sched_getaffinity};
use smitap_core::{Gap, Key};

use super::files::{CounterFormat, HostFiles, Sum};
use super::query::HostQuery;
use super::wraps::shortest_lap_ns;
use crate::device::Device;
use crate::order::Order;
use crate::os::files::Files;

const CPUS: &str = "/sys/devices/system/cpu";
/// Among a counter's members, a GPU's device has its number plus this, and a CPU has its own.
const FIRST_DEVICE: usize = 1 << 20;
const SOCKETS: usize = 8;
/// Cray's counters are renewed ten times a second, a baseboard's power as often as the driver's cache allows, and the
/// others every millisecond.
const CRAY_REFRESH_NS: u64 = 100_000_000;
const BASEBOARD_REFRESH_NS: u64 = 20_000_000;
const REFRESH_NS: u64 = 1_000_000;

/// A part of a node beside its GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Domain {
    /// The CPU sockets, or on MI300A the CPU cores.
    Cpu,
    /// The host's memory.
    Memory,
    /// Everything, with the GPUs and the other domains; or, from a baseboard's power, the GPUs and their board.
    Node,
}

impl Domain {
    /// Every domain.
    pub const ALL: [Self; 3] = [Self::Cpu, Self::Memory, Self::Node];

    /// The word that outputs use.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Memory => "memory",
            Self::Node => "node",
        }
    }
}

/// One of the host's energy counters.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct HostCounter {
    /// The event that reads it.
    pub event: String,
    /// What it adds to. The compute and I/O dies of an MI300A add to nothing.
    pub domain: Option<Domain>,
    /// Whether the energy of the GPUs' packages includes it.
    pub in_packages: bool,
    /// Numbers for the CPUs and devices whose work it counts, in rising order.
    pub members: Vec<usize>,
    /// Those of them that are not the job's.
    pub outsiders: Vec<usize>,
    /// The time between two of its values.
    pub refresh_ns: u64,
    /// Whether it is no counter but the integral of a power sensor, which only frequent reads can follow.
    pub from_power: bool,
    /// If it wraps: at how many µJ, and the longest time in ns for which two readings tell its rise.
    pub wraps: Option<(u64, u64)>,
}

impl HostCounter {
    /// Whether the job has any part of what it counts.
    pub fn concerns_job(&self) -> bool {
        self.members.is_empty() || self.outsiders.len() < self.members.len()
    }

    /// How many CPUs it counts the work of.
    pub fn cpus(&self) -> usize {
        self.members.partition_point(|member| *member < FIRST_DEVICE)
    }
}

/// The host's energy counters that may be read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct HostCounters {
    /// No two of one domain overlap.
    pub counters: Vec<HostCounter>,
    /// One line about those that may not be read.
    pub notice: Option<String>,
}

/// Each online CPU with its socket.
fn sockets_of_cpus(files: &Files) -> Vec<(usize, usize)> {
    let socket = |name: String| {
        let cpu = name.strip_prefix("cpu")?.parse().ok()?;
        Some((cpu, files.number(&format!("{CPUS}/{name}/topology/physical_package_id"))?.try_into().ok()?))
    };
    files.list(CPUS).into_iter().filter_map(socket).collect()
}

/// Tries counters, and remembers the first file of each domain that was refused.
struct Search<'a> {
    files: &'a Files,
    host: HostFiles,
    /// By the domain's number.
    denied: [Option<String>; Domain::ALL.len()],
}

impl Search<'_> {
    fn counter(&mut self, event: String, domain: Option<Domain>) -> Option<HostCounter> {
        // A baseboard has files for a sensor that is off.
        let is_there =
            |sum: &Sum| HostQuery(sum.files.clone()).open(self.files).fetch().err() != Some(Gap::Unsupported);
        let sum = self.host.sums(Key::parse(&event).ok()?).into_iter().find(is_there)?;
        let (query, first) = (HostQuery(sum.files.clone()), &sum.files[0]);
        if let Err(gap) = query.open(self.files).fetch() {
            if let (Gap::Denied, Some(domain)) = (gap, domain) {
                self.denied[domain as usize].get_or_insert_with(|| first.path.clone());
            }
            return None;
        }
        let wraps_at_uj = HostQuery::wraps_at_uj(sum.files.iter().map(|file| file.format));
        Some(HostCounter {
            event,
            domain,
            refresh_ns: match first.format {
                CounterFormat::Cray => CRAY_REFRESH_NS,
                CounterFormat::Watts => BASEBOARD_REFRESH_NS,
                _ => REFRESH_NS,
            },
            from_power: first.format == CounterFormat::Watts,
            wraps: wraps_at_uj.map(|uj| (uj, shortest_lap_ns(uj) / sum.files.len() as u64)),
            ..HostCounter::default()
        })
    }

    /// Each counter with its socket, or with none if it is of all.
    fn choose(&mut self, devices: &[Device]) -> Vec<(Option<usize>, HostCounter)> {
        use Domain::{Cpu, Memory, Node};
        let mut chosen = Vec::new();
        let is_mi300a = devices.iter().any(|gpu| gpu.instinct && gpu.unified_bytes.is_some());
        if is_mi300a {
            let parts = [("cpu", Some(Cpu)), ("gpu", None), ("io", None), ("memory", Some(Memory))];
            for (socket, (part, domain)) in (0..SOCKETS).flat_map(|socket| parts.map(|part| (socket, part))) {
                let found = self.counter(format!("energy_{part}_socket={socket}"), domain);
                chosen.extend(
                    found.map(|counter| (Some(socket), HostCounter { in_packages: true, ..counter })),
                );
            }
        } else {
            // The socket of a Ryzen APU is its GPU's package, and nothing tells the CPU's part of that.
            for socket in (0..SOCKETS).filter(|_| !devices.iter().any(|gpu| gpu.ryzen)) {
                let found = self.counter(format!("energy_socket={socket}"), Some(Cpu));
                chosen.extend(found.map(|counter| (Some(socket), counter)));
            }
            // If any socket is denied, none is used, because the sum of the others would pass for that of all.
            chosen.retain(|_| self.denied[Cpu as usize].is_none());
            let all = chosen.is_empty().then(|| self.counter("cpu_energy".into(), Some(Cpu))).flatten();
            let memory = self.counter("memory_energy".into(), Some(Memory));
            chosen.extend(all.into_iter().chain(memory).map(|counter| (None, counter)));
        }
        chosen.extend(self.counter("node_energy".into(), Some(Node)).map(|counter| (None, counter)));
        for domain in chosen.iter().filter_map(|(_, counter)| counter.domain) {
            self.denied[domain as usize] = None;
        }
        chosen
    }
}

impl HostCounters {
    /// Finds the counters. The job has the devices `job`, and the CPUs that this process may run on.
    pub(crate) fn find(files: &Files, devices: &[Device], job: &[usize]) -> Self {
        let mut search = Search { files, host: HostFiles::find(files), denied: Default::default() };
        let chosen = search.choose(devices);
        let cpus = if chosen.is_empty() { Vec::new() } else { sockets_of_cpus(files) };
        let allowed =
            sched_getaffinity(Some(rustix::process::getpid())).ok().filter(|_| files.simulation.is_none());
        let is_jobs = |member: usize| match member.checked_sub(FIRST_DEVICE) {
            Some(device) => job.contains(&device),
            None => allowed.is_none_or(|allowed| member < CpuSet::MAX_CPU && allowed.is_set(member)),
        };
        let with_members = |(socket, mut counter): (Option<usize>, HostCounter)| {
            let is_on = |own: usize| socket.is_none_or(|socket| socket == own);
            let has_gpus = counter.in_packages || counter.domain == Some(Domain::Node);
            let gpus = devices
                .iter()
                .filter(|gpu| has_gpus && is_on(gpu.package))
                .map(|gpu| FIRST_DEVICE + gpu.index);
            counter.members.extend(cpus.iter().filter(|(_, own)| is_on(*own)).map(|(cpu, _)| *cpu));
            counter.members.extend(gpus.clone());
            counter.members.order_by(|member| *member);
            // A part of a package belongs to the job only if the package does.
            let is_foreign = counter.in_packages && !gpus.clone().any(is_jobs);
            counter
                .outsiders
                .extend(counter.members.iter().copied().filter(|member| is_foreign || !is_jobs(*member)));
            counter
        };
        let notice = search.denied.iter().flatten().next().map(|path| {
            let denied = Domain::ALL.into_iter().filter(|domain| search.denied[*domain as usize].is_some());
            let domains: Vec<_> = denied.map(Domain::name).collect();
            format!(
                "{} energy is left out: it needs root, or read permission for {path} and its like",
                domains.join(" and ")
            )
        });
        Self { counters: chosen.into_iter().map(with_members).collect(), notice }
    }
}
