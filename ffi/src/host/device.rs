//! What an open node says about itself and its devices.

use std::ffi::c_char;

use super::give_string;
use super::node::{DeviceInfo, Node, opened};
use crate::boundary::{borrow, fail, guard, offer, store};
use crate::result::*;

/// Gives the numbers of the job's GPUs, of which the Nth is `:visible=N`, as far as `count` allows. `needed`, unless it
/// is NULL, gets how many there are. `devices` may be NULL when `count` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_job_gpus(
    node: *const Node,
    devices: *mut u32,
    count: usize,
    needed: *mut usize,
) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe {
        let job = opened(node)?.visible()?;
        for (at, device) in (0..count).zip(&job) {
            store(devices.wrapping_add(at), "devices", || Ok(*device as u32))?;
        }
        offer(needed, job.len());
        Ok(())
    })
}

/// Whether the values are made up or replayed, and not those of this machine.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_is_simulated(node: *const Node, simulated: *mut bool) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe { store(simulated, "simulated", || Ok(opened(node)?.is_simulated())) })
}

/// The driver's version.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_driver_version(
    node: *const Node,
    buffer: *mut c_char,
    size: usize,
    needed: *mut usize,
) -> Outcome {
    let unknown = || fail(SMITAP_ERROR_UNAVAILABLE, "the driver does not give its version");
    // SAFETY: the header's terms.
    guard(|| unsafe {
        give_string(buffer, size, needed, || opened(node)?.driver_version().ok_or_else(unknown))
    })
}

/// How many devices there are. A partition counts as a device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_device_count(node: *const Node, count: *mut usize) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe { store(count, "count", || Ok(opened(node)?.devices().len())) })
}

/// Describes a device. The description belongs to the node, and lasts until `smitap_close`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_device_get(
    node: *const Node,
    index: usize,
    device: *mut *const DeviceInfo,
) -> Outcome {
    let unknown = || fail(SMITAP_ERROR_UNKNOWN_DEVICE, format_args!("this node has no device {index}"));
    // SAFETY: the header's terms.
    guard(|| unsafe {
        store(device, "device", || Ok(borrow(node, "node")?.devices.get(index).ok_or_else(unknown)?))
    })
}

/// The library's version, such as `0.2.0`, as a constant string.
#[unsafe(no_mangle)]
pub extern "C" fn smitap_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
