//! The processes that use a device.

use std::ffi::c_char;

use smitap::{Gap, NO_VALUE, Process};

use super::node::{Node, opened};
use super::{Strings, entry};
use crate::boundary::{borrow, guard, hand_out, store, take_back};
use crate::result::Outcome;

/// One process's use of one device. What is not known is NULL or `SMITAP_NO_VALUE`.
#[repr(C)]
pub struct ProcessInfo {
    /// The N of `:device=N`.
    pub device: u32,
    /// Its id in the host's pid namespace. Inside a container that number names another process, or none.
    pub host_pid: u32,
    /// Its id in the caller's `/proc`, where that is certain.
    pub pid: i64,
    /// Its real user id.
    pub uid: i64,
    /// The VRAM that it has allocated.
    pub vram_bytes: i64,
    /// The host memory that it has mapped for the GPU.
    pub gtt_bytes: i64,
    /// The compute units that its waves hold at this instant.
    pub cu_occupancy: i64,
    /// The program's name, which the process chooses.
    pub command: *const c_char,
    /// Its arguments, with blanks between them.
    pub command_line: *const c_char,
}

/// The processes that used a device at one moment.
pub struct ProcessList {
    entries: Vec<ProcessInfo>,
    _strings: Strings,
}

/// Lists the processes that use a device now, by rising pid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_processes_create(
    node: *const Node,
    device: usize,
    out: *mut *mut ProcessList,
) -> Outcome {
    let number = |figure: Result<i64, Gap>| figure.unwrap_or(NO_VALUE);
    // SAFETY: the header's terms.
    guard(|| unsafe {
        hand_out(out, || {
            let (node, mut strings) = (opened(node)?, Strings::default());
            let describe = |process: &Process| {
                let owner = node.process_owner(process);
                ProcessInfo {
                    device: process.device as u32,
                    host_pid: process.host_pid,
                    pid: process.pid.map_or(NO_VALUE, i64::from),
                    uid: owner.as_ref().and_then(|owner| owner.uid).map_or(NO_VALUE, i64::from),
                    vram_bytes: number(process.vram_bytes),
                    gtt_bytes: number(process.gtt_bytes),
                    cu_occupancy: number(process.cu_occupancy),
                    command: strings.keep_or_null(owner.as_ref().map(|owner| &owner.command)),
                    command_line: strings.keep_or_null(owner.as_ref().map(|owner| &owner.command_line)),
                }
            };
            let entries = node.processes(device)?.iter().map(describe).collect();
            Ok(ProcessList { entries, _strings: strings })
        })
    })
}

/// How many processes a list has.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_processes_count(list: *const ProcessList, count: *mut usize) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe { store(count, "count", || Ok(borrow(list, "list")?.entries.len())) })
}

/// A process of a list. It lasts until `smitap_processes_destroy`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_processes_get(
    list: *const ProcessList,
    index: usize,
    process: *mut *const ProcessInfo,
) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe { store(process, "process", || Ok(entry(&borrow(list, "list")?.entries, index)?)) })
}

/// Frees a list of processes, or does nothing for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_processes_destroy(list: *mut ProcessList) {
    // SAFETY: the header's terms.
    unsafe { take_back(list) }
}
