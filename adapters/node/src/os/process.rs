//! Whether another process has ended.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, pidfd_open, test_kill_process};

/// Whether no process has this id any more. One that has ended keeps its id until its parent has waited for it.
pub fn is_reaped(pid: u32) -> bool {
    Pid::from_raw(pid as i32).map(test_kill_process) == Some(Err(Errno::SRCH))
}

/// Whether all of the process's threads have ended. It costs several times as much as [`is_reaped`], which it falls
/// back on before Linux 5.3 and when no descriptor is free.
pub fn has_ended(pid: u32) -> bool {
    match Pid::from_raw(pid as i32).map(|pid| pidfd_open(pid, PidfdFlags::empty())) {
        Some(Ok(file)) => poll(&mut [PollFd::new(&file, PollFlags::IN)], Some(&Timespec::default())) == Ok(1),
        _ => is_reaped(pid),
    }
}
