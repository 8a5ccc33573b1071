//! Looks for processes outside the job on the job's GPUs. Their energy cannot be told from the job's.

use smitap_node::gpus::Gpus;
use smitap_regions::frame::Header;

/// Which processes are surely not the job's.
#[derive(Clone, Copy, PartialEq)]
pub enum Strangers {
    /// Those of other users.
    OtherUsers,
    /// All of them, because the job has not begun.
    All,
}

/// The job's devices that such a process uses now. A simulated node's processes stand for the job's own.
pub fn devices_with(strangers: Strangers, node: &Gpus, header: &Header) -> Vec<usize> {
    let own_uid = rustix::process::getuid().as_raw();
    let is_stranger = |process| {
        strangers == Strangers::All
            || node.process_owner(&process).and_then(|owner| owner.uid).is_some_and(|uid| uid != own_uid)
    };
    let own = header.gpus.iter().filter(|gpu| gpu.in_job && !header.simulated).map(|gpu| gpu.device);
    own.filter(|device| node.processes(*device).into_iter().flatten().any(is_stranger)).collect()
}

/// Notes in a header which of its devices have such a process.
pub fn note(strangers: Strangers, node: &Gpus, header: &mut Header) {
    let devices = devices_with(strangers, node, header);
    header.gpus.iter_mut().for_each(|gpu| gpu.has_strangers |= devices.contains(&gpu.device));
}
