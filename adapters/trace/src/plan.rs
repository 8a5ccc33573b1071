//! What a recording samples: the job's GPUs, each value once however many of them show it.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use smitap_core::{DeviceMask, Kind, Scope};
use smitap_node::literal;

use crate::command_line::without_secrets;
use crate::format::tracks::ENGINES;
use smitap_node::device::Device;
use smitap_node::error::Result;
use smitap_node::event::evidence::{MEMORY_TEMPERATURE, is_throttle_event};
use smitap_node::event::listing::list_outside_lists;
use smitap_node::event::names::Names;
use smitap_node::event::{Event, on_device};
use smitap_node::gpus::{Gpus, names_of};
use smitap_node::os::clock::now_ns;
use smitap_node::os::launch::Launch;
use smitap_node::read::in_force::settings_in_force;
use smitap_node::source::cpu::domains::HostCounter;
use smitap_node::source::plan::rated_watts;
use smitap_regions::frame::METERED_EVENTS;
use smitap_regions::frame::{Column, Gpu, Header, Setting};

/// The gauges that every recording of [`Depth::Summary`] has.
pub const USUAL_GAUGES: [&str; 10] = [
    "power",
    "activity",
    "memory_used",
    "gfx_activity",
    "umc_activity",
    "mm_activity",
    "temperature",
    "mem_usage_VRAM",
    "clk_sys_current",
    "clk_mem_current",
];

/// How much to sample. Each depth includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// The energy of each package, with the power and the clocks that it is checked against.
    Energy,
    /// Power, activity, temperature, clocks and throttling, which an Instinct has in the same table as its energy.
    Gauges,
    /// Memory, and at both ends errors and links.
    Summary,
    /// Video engines, and the raw status of throttling.
    Timeline,
}

impl Depth {
    fn of(event: &str) -> Option<Self> {
        let detail = ENGINES.iter().any(|(prefix, _)| event.starts_with(prefix))
            || event == "gpu_indep_throttle_status";
        if METERED_EVENTS.contains(&event) {
            return Some(Self::Energy);
        }
        if matches!(event, "memory_used" | "mem_usage_VRAM") {
            Some(Self::Summary)
        } else if USUAL_GAUGES.contains(&event) || is_throttle_event(event) || event == MEMORY_TEMPERATURE {
            Some(Self::Gauges)
        } else {
            detail.then_some(Self::Timeline)
        }
    }
}

/// The time between samples when the user gives none. Energy needs few, because tables are also read at the edges of
/// regions. A timeline, and the ranges in GPU time that are laid over it, need more.
pub fn default_period(depth: Depth) -> Duration {
    Duration::from_millis(if depth == Depth::Timeline { 10 } else { 250 })
}

/// The events of a recording, and the header that describes them.
#[derive(Clone, Debug)]
pub struct RecordingPlan {
    /// It may be amended before the recording starts, except for its columns.
    pub header: Header,
    pub(super) events: Vec<Event>,
}

impl RecordingPlan {
    /// Plans a recording of `gpus`, a list such as `0,1,5-7`, `all` or `local`, or else of the job's. The `named` events
    /// are added on each of those GPUs, unless they name a device.
    pub fn new(
        node: &Gpus,
        gpus: Option<&str>,
        depth: Depth,
        named: &[String],
        period: Duration,
    ) -> Result<Self> {
        let names = names_of(node);
        let (devices, job) = (names.devices(), names.node.job().measured(gpus)?);
        let of_scope = |&scope| job.iter().map(|&n| devices[n].reporter(scope, devices)).collect();
        let reporters: Vec<DeviceMask> = Scope::ALL.iter().map(of_scope).collect();
        let on_job = |event: &Event| {
            // A package's energy is dated by the clocks of the die that reports it, which need not be the job's.
            let dates_energy =
                |n| METERED_EVENTS.contains(&event.name()) && reporters[Scope::Package as usize].contains(n);
            event.device().is_none_or(|n| reporters[event.scope() as usize].contains(n) || dates_energy(n))
        };

        let mut wanted: Vec<_> =
            names.events("energy")?.into_iter().filter(on_job).map(|e| (e, false)).collect();
        let is_detail = |event: &Event| {
            Depth::of(event.name()) == Some(Depth::Timeline)
                || is_throttle_event(event.name())
                || event.name() == MEMORY_TEMPERATURE
                || event.name().ends_with("_timestamp")
                || event.device().is_some_and(|n| misleads(event.name(), &devices[n]))
        };
        // A simulated clock that is moved by hand says nothing about when a table was made.
        let undated = names.node.files.simulation.as_ref().is_some_and(|simulation| simulation.is_stopped());
        let is_wanted = |event: &Event| {
            Depth::of(event.name()).is_some_and(|needed| needed <= depth)
                && !(undated && event.name() == "energy_timestamp")
        };
        for listing in list_outside_lists(names, is_wanted)? {
            wanted.extend(listing.events().filter(on_job).map(|event| (event.clone(), is_detail(&event))));
        }
        let mut host = node.host_counters(&job);
        host.counters.retain(HostCounter::concerns_job);
        for counter in &host.counters {
            wanted.push((names.event(&counter.event)?, true));
        }
        for name in named {
            let events = names.events_for_job(name, &job)?;
            let chosen = events.iter().filter(|event| events.len() == 1 || on_job(event));
            for event in chosen {
                let reporter = event.device().map(|n| devices[n].reporter(event.scope(), devices));
                wanted.push((on_device(event, reporter), false));
            }
        }

        let (mut events, mut columns, mut places) = (Vec::new(), Vec::<Column>::new(), HashMap::new());
        for (event, detail) in wanted {
            let place = *places.entry(event.clone()).or_insert_with(|| {
                columns.push(column(&event));
                events.push(event);
                events.len() - 1
            });
            columns[place].detail = detail;
        }
        let in_force = |device: usize| {
            let settings = settings_in_force(names, &devices[device]).into_iter();
            settings.map(move |(event, value)| Setting { device, event, value: value.unsigned_abs() })
        };
        let settings = reporters[Scope::Device as usize].iter().flat_map(in_force).collect();
        Ok(Self {
            header: literal!(Header { columns, host, settings, ..describe(names, &job, period) }),
            events,
        })
    }
}

/// The header, without columns, of a recording of the devices `job` that starts now.
pub(super) fn describe(names: &Names, job: &[usize], period: Duration) -> Header {
    let devices = names.devices();
    let owners: DeviceMask = job.iter().map(|&n| devices[n].package_owner).collect();
    let gpus = devices.iter().filter(|device| owners.contains(device.package_owner));
    let (launch, realtime) = (Launch::current(), clock_gettime(ClockId::Realtime));
    literal!(Header {
        start_ns: now_ns(),
        realtime_ns: realtime.tv_sec as u64 * 1_000_000_000 + realtime.tv_nsec as u64,
        machine: machine(names, &launch.host).unwrap_or_default(),
        shares_gpus: names.node.job().is_oversubscribed(&launch, job.len()),
        launch,
        command: std::env::args_os().next().map(|program| program.to_string_lossy().into_owned()),
        argv: without_secrets(std::env::args_os()),
        version: Some(env!("CARGO_PKG_VERSION").into()),
        driver: names.node.driver_version(),
        simulated: names.node.is_simulated(),
        period_ns: period.as_nanos().try_into().unwrap_or(u64::MAX),
        gpus: gpus.map(|device| gpu(names, device, job.contains(&device.index))).collect()
    })
}

/// Whether a gauge is to be left out on this device, because it would pass for the job's activity or memory and is not.
/// The events `activity` and `memory_used` have the right values there.
fn misleads(event: &str, device: &Device) -> bool {
    match event {
        "gfx_activity" => device.partitions > 1,
        "mem_usage_VRAM" => device.unified_bytes.is_some(),
        _ => false,
    }
}

pub(super) fn column(event: &Event) -> Column {
    literal!(Column {
        event: event.name().into(),
        device: event.device(),
        unit: event.unit().into(),
        scope: event.scope().name().into(),
        source: None,
        counter: event.kind() == Kind::Counter,
        detail: false,
    })
}

fn gpu(names: &Names, device: &Device, in_job: bool) -> Gpu {
    literal!(Gpu {
        device: device.index,
        pci: device.pci.to_string(),
        name: device.name.clone(),
        arch: device.arch.clone(),
        vram_bytes: device.vram_bytes,
        kfd_node: device.kfd_node,
        package_owner: device.package_owner,
        rated_watts: rated_watts(&names.node, device).unwrap_or(0),
        in_job,
        has_strangers: false,
    })
}

/// An id for this machine, made of the boot's id and its tree of devices. Containers of one node differ in their host
/// names, but not in these.
fn machine(names: &Names, host: &str) -> Option<String> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let tree = match names.node.is_simulated() {
        true => format!("simulated/{host}"),
        false => std::fs::metadata("/sys/devices").ok()?.ino().to_string(),
    };
    Some(format!("{}/{tree}", boot.trim()))
}
