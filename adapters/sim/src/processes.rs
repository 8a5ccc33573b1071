//! The processes of a simulated node: a rank of one job on each device.

use super::gpu::SimulatedGpu;
use super::{FileContent, NodeState, text};
use smitap_node::device::topology::KFD;

/// Linux has no pid above 2^22, so a signal to a simulated process cannot reach a real one.
const FIRST_PID: usize = 5_000_000;
const NOBODY: u32 = 65534;

/// The compute driver's id of a device.
pub(super) fn gpu_id(device: usize) -> usize {
    20_000 + device
}

/// Whether a file is a process's, and so is gone while its GPU is idle.
pub(super) fn is_process_file(path: &str) -> bool {
    path.contains("/proc/")
}

pub(super) fn put_process(state: &mut NodeState, gpu: &SimulatedGpu, device: usize) {
    let (model, partitions) = (gpu.spec.model, gpu.spec.partitions);
    let (pid, id) = (FIRST_PID + device, gpu_id(device));
    let mut put = |path, content| state.put(path, Some(gpu.index), content);
    put(format!("{KFD}/proc/{pid}/vram_{id}"), text((model.memory / 4 - (16 << 20)) / partitions as u64));
    put(format!("{KFD}/proc/{pid}/queues/0/gpuid"), text(id));
    // Only gfx9 GPUs report their occupancy.
    if model.gfx_target < 100_000 {
        put(format!("{KFD}/proc/{pid}/stats_{id}/cu_occupancy"), text((80 + gpu.index % 8) / partitions));
    }
    put(format!("/proc/{pid}/comm"), text("python3"));
    put(
        format!("/proc/{pid}/cmdline"),
        FileContent::Bytes(format!("python3\0train.py\0--rank\0{device}\0").into()),
    );
    put(format!("/proc/{pid}/status"), text(format!("Uid:\t{NOBODY}\t{NOBODY}\t{NOBODY}\t{NOBODY}")));
}
