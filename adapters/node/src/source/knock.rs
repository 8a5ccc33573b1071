//! Finds out whether a GPU answers, before a trial read of it can hold up a new set or sampler for ever.

use std::sync::atomic::Ordering::SeqCst;

use super::node::Node;
use super::sysfs::FileRequest;
use crate::device::Device;
use crate::device::sleep::is_asleep;

/// Reads a GPU's sensors, unless it sleeps. Until that returns, its trial reads are not made and give `busy`, as they do
/// during a reset. So call it on a thread of its own, and wait for that as long as the GPU deserves.
pub fn knock(node: &Node, gpu: &Device) {
    let note = |is_unanswered| {
        let partitions =
            node.devices.iter().zip(&node.unanswered).filter(|(device, _)| device.pci == gpu.pci);
        partitions.for_each(|(_, unanswered)| unanswered.store(is_unanswered, SeqCst));
    };
    note(true);
    if !is_asleep(&node.files, gpu) {
        // An old card has no table.
        let sensors = ["gpu_metrics", "hwmon/*/temp1_input"].map(|name| FileRequest::of(gpu, name));
        sensors.iter().flat_map(|file| file.paths(&node.files)).any(|path| node.files.read(&path).is_ok());
    }
    note(false);
}
