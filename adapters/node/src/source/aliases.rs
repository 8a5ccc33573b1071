//! Events that need no source of their own: other names for an event, and what is known of a device already.

use smitap_core::{Gap, Key, Metric, Reading, Scope};

use crate::device::Device;

/// One count of the energy counter: 2^-16 J, to the nearest pJ.
const ENERGY_COUNT_PJ: i64 = 15_258_789;

/// `package_power` and `package_energy` are `power` and `energy` of the device that reports for the package.
pub fn on_package_owner(devices: &[Device], key: Key, device: Option<usize>) -> (Key, Option<usize>) {
    let metric = match key.metric() {
        Metric::PackagePower => Metric::Power,
        Metric::PackageEnergy => Metric::Energy,
        _ => return (key, device),
    };
    (Key::first_of(metric), device.map(|device| devices[device].package_owner))
}

/// The event that a name stands for on this GPU. The portable names choose by the kind of GPU, and PAPI has second
/// names for some events, with a sensor number that the library ignores.
pub fn canonical(key: Key, gpu: Option<&Device>) -> Option<Key> {
    let is_unified = gpu.is_some_and(|gpu| gpu.unified_bytes.is_some());
    let metric = match key.metric() {
        Metric::DeviceActivity if gpu.is_some_and(|gpu| gpu.partitions == 1) => Metric::GfxActivity,
        Metric::ComputeMemUsed if is_unified => return Key::parse("mem_usage_GTT").ok(),
        Metric::ComputeMemUsed => Metric::MemUsed,
        Metric::ComputeMemTotal if !is_unified => Metric::MemTotal,
        Metric::SensorPowerCurrent => Metric::PowerCurrent,
        Metric::SensorPowerAverage => Metric::PowerAverage,
        Metric::SensorPower => Metric::Power,
        Metric::SensorPowerLimit => Metric::PowerLimit,
        _ => return Some(key),
    };
    (key.indices()[0] == 0).then_some(Key::first_of(metric))
}

/// What holds whichever source is used.
pub fn known(devices: &[Device], key: Key, gpu: Option<&Device>) -> Option<Reading> {
    let Some(gpu) = gpu else {
        return (key.metric() == Metric::Devices).then(|| Reading::ok(devices.len() as i64));
    };
    let of_counter = |reading| if gpu.counts_energy { reading } else { Reading::missing(Gap::Unsupported) };
    match key.metric() {
        Metric::Partitions => Some(Reading::ok(gpu.partitions.into())),
        Metric::ComputeMemTotal => gpu.unified_bytes.map(|bytes| Reading::ok(bytes as i64)),
        // MI300A has no such pool, and its files hold 0.
        Metric::MemTotal | Metric::MemUsed if key.word(0) == "VIS_VRAM" && gpu.instinct => {
            gpu.unified_bytes.map(|_| Reading::missing(Gap::Unsupported))
        }
        Metric::EnergyResolution => Some(of_counter(Reading::estimated(ENERGY_COUNT_PJ / 1_000_000))),
        Metric::EnergyResolutionFine => Some(of_counter(Reading::ok(ENERGY_COUNT_PJ))),
        _ => (key.row().scope == Scope::Package && gpu.shares_package())
            .then_some(Reading::missing(Gap::Shared)),
    }
}
