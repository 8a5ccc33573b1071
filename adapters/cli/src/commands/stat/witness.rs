//! Tells a signal that was sent to smitap alone from one that the command has got too.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// An idle process beside the command. Its signals are blocked, so those sent to it stay pending, where they can
/// be seen. It is a `cat` rather than a copy of smitap, which `killall smitap` would hit while missing the command.
/// It ends by itself when smitap does, as that closes its input.
pub struct Witness {
    process: Child,
    /// Whether it is in smitap's process group.
    pub in_group: bool,
}

impl Witness {
    pub fn start(in_group: bool) -> Option<Self> {
        let mut command = Command::new("cat");
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).current_dir("/");
        // A preloaded profiler or annotation library is meant for the command.
        command.env_remove("LD_PRELOAD");
        if !in_group {
            command.process_group(0);
        }
        // SAFETY: both calls are async-signal-safe, and all zeros is a valid signal set.
        unsafe {
            command.pre_exec(|| {
                let mut all = std::mem::zeroed();
                libc::sigfillset(&mut all);
                libc::sigprocmask(libc::SIG_SETMASK, &all, std::ptr::null_mut());
                Ok(())
            })
        };
        Some(Self { process: command.spawn().ok()?, in_group })
    }

    /// The signals that it has been sent, with bit N - 1 for signal N.
    pub fn signals(&self) -> u64 {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap_or_default();
        let pending = status.lines().find_map(|line| line.strip_prefix("ShdPnd:"));
        pending.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0)
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}
