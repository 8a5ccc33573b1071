//! Looks for processes outside the job on the job's GPUs. Their energy cannot be told from the job's.

use smitap_node::gpus::{Gpus, devices_in_use};
use smitap_regions::frame::{Header, device_bits};

/// Which processes are surely not the job's.
#[derive(Clone, Copy, PartialEq)]
pub enum Strangers {
    /// Those of other users.
    OtherUsers,
    /// All of them, because the job has not begun.
    All,
}

/// The job's devices that such a process uses now, a bit for each. A simulated node's processes stand for the job's own.
pub fn devices_with(strangers: Strangers, node: &Gpus, header: &Header) -> u128 {
    let own = header.gpus.iter().filter(|gpu| gpu.in_job && !header.simulated).map(|gpu| gpu.device);
    let but_user = (strangers == Strangers::OtherUsers).then(|| rustix::process::getuid().as_raw());
    devices_in_use(node, device_bits(own), but_user)
}

/// Notes in a header which of its devices have such a process.
pub fn note(strangers: Strangers, node: &Gpus, header: &mut Header) {
    let devices = devices_with(strangers, node, header);
    header.gpus.iter_mut().for_each(|gpu| gpu.has_strangers |= devices & device_bits([gpu.device]) != 0);
}
