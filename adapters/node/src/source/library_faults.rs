//! Where AMD SMI is known to fall short, so that the driver's files give the event even under the source `amdsmi`.

use smitap_core::{Key, Metric, Status};

use super::sysfs::Binder;
use crate::device::Device;

/// Whether the library is not even to be asked, because it would give a wrong value as a success.
pub fn misleads(binder: &Binder<'_>, key: Key, gpu: &Device) -> bool {
    match key.metric() {
        // It knows the ACA files of only some blocks, and leaves one that it cannot read out of a total.
        Metric::EccTotal | Metric::EccCount => binder.has_aca_files(gpu),
        // It aborts on the line that an APU adds whenever a clock is between two levels.
        _ if is_from_levels(key) => gpu.ryzen && key != Key::first_of(Metric::Clock),
        // It passes on the 0 that stands for a rail which an APU does not measure.
        Metric::Voltage => gpu.ryzen,
        // It gives the first partition all engines of a tagged table.
        _ => binder.only_partition_table_tells(key, gpu),
    }
}

/// Whether this status is the library's own failing, and says nothing about the GPU.
pub fn explains(status: Status, key: Key, gpu: &Device, devices: &[Device]) -> bool {
    match key.metric() {
        _ if is_from_levels(key) && status == Status::Malformed => true,
        _ if status != Status::Unsupported => false,
        // It misplaces the later partitions of some tables, and drops an XGMI total that is no array.
        Metric::DeviceActivity | Metric::LinksRead | Metric::LinksWritten => true,
        // It does not know the partitions that a cgroup withholds, of which the first has the GPU's files.
        _ => devices.iter().any(|other| other.pci == gpu.pci && other.kfd_node.is_none()),
    }
}

fn is_from_levels(key: Key) -> bool {
    use Metric::*;
    matches!(key.metric(), ClockMin | ClockMax | ClockSleep | ClockLevelCurrent | Clock)
}
