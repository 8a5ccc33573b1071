//! A GPU's compute partitions, those that a cgroup withholds included.

use smitap_core::decode::{Field, Table};

use super::sleep::from_table_if_awake;
use super::topology::KfdNode;
use super::{Device, models};
use crate::order::Order;
use crate::os::files::Files;

/// The compute dies of the whole GPU.
fn xcds_of(files: &Files, gpu: &Device) -> Option<u8> {
    let clocked = |table: &Table<'_>| table.values(Field::current_gfxclk, Default::default()).count() as u8;
    models::find(gpu.device_id)
        .and_then(|model| model.xcds)
        .or_else(|| from_table_if_awake(files, gpu, clocked))
}

/// How many partitions the PCI device's own files state, and the compute dies of each. No cgroup hides these.
fn stated_partitions(files: &Files, gpu: &Device) -> Option<(u8, u8)> {
    let mode = files.line(&gpu.path("current_compute_partition")).filter(|mode| mode != "SPX")?;
    let xcds = xcds_of(files, gpu).filter(|xcds| *xcds > 0)?;
    let modes = [("DPX", 2), ("TPX", 3), ("QPX", 4), ("CPX", xcds)];
    let (_, count) = modes.into_iter().find(|(name, _)| *name == mode)?;
    Some((count.min(xcds), (xcds / count).max(1)))
}

/// The N of each `renderDN` in a folder.
fn render_minors(files: &Files, folder: &str) -> Vec<u32> {
    files.list(folder).iter().filter_map(|name| name.strip_prefix("renderD")?.parse().ok()).collect()
}

/// The device for a partition that the topology shows. Later partitions have no files of their own, so all but their
/// place in the topology is the parent's.
fn in_topology(gpu: &Device, node: &KfdNode, partition: u8) -> Device {
    Device {
        partition: partition.max((node.location as u8 ^ gpu.pci.function) & 7),
        kfd_node: Some(node.number),
        render_minor: node.render_minor(),
        unique_id: node.get("unique_id").or(gpu.unique_id),
        arch: gpu.arch.clone().or(node.get("gfx_target_version").map(models::arch)),
        xcds: node.get("num_xcc").map_or(gpu.xcds, |xcds| xcds as u8),
        ..gpu.clone()
    }
}

/// A GPU's partitions in order. Those that the topology hides are there too, so that the devices have the same
/// numbers inside a cgroup as outside it, and a job is not taken to have the whole GPU.
pub(super) fn partitions(
    files: &Files,
    gpu: &Device,
    nodes: &[&KfdNode],
    some_are_hidden: bool,
) -> Vec<Device> {
    let stated = if some_are_hidden || nodes.is_empty() { stated_partitions(files, gpu) } else { None };
    // A GPU's render nodes are numbered in a row, starting with the PCI device's.
    let first_minor = stated.and_then(|_| render_minors(files, &gpu.path("drm")).pop());
    let (count, xcds) = stated.unwrap_or((nodes.is_empty().into(), gpu.xcds));
    let found = |(position, node): (usize, &&KfdNode)| {
        // Older drivers give every partition the same location.
        let by_minor = node.render_minor().zip(first_minor).and_then(|(own, first)| own.checked_sub(first));
        in_topology(
            gpu,
            node,
            by_minor.filter(|place| *place < count.into()).unwrap_or(position as u32) as u8,
        )
    };
    let mut devices: Vec<_> = nodes.iter().enumerate().map(found).collect();
    // An older kernel has no minors from 192 on, and the partitions that would need them do not exist.
    let minors = first_minor.map(|_| render_minors(files, "/sys/class/drm")).unwrap_or_default();
    let last_minor = minors.into_iter().max().filter(|last| *last < 192);
    for partition in 0..count {
        let exists =
            first_minor.zip(last_minor).is_none_or(|(first, last)| first + u32::from(partition) <= last);
        if (exists || partition == 0) && devices.iter().all(|device| device.partition != partition) {
            // From 192 on, cards and render nodes share the minors, which are then not in a row.
            let withheld_minor =
                first_minor.map(|first| first + u32::from(partition)).filter(|minor| *minor < 192);
            devices.push(Device { partition, xcds, withheld_minor, ..gpu.clone() });
        }
    }
    devices.order_by(|device| device.partition);
    devices
}
