//! Running other programs.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

/// Runs a command that must succeed and returns its standard output.
#[track_caller]
pub fn stdout_of(command: &mut Command) -> String {
    let output = match command.output() {
        Ok(output) => output,
        Err(error) => panic!("{command:?}: {error}"),
    };
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {}\n{stdout}\n{stderr}", output.status);
    stdout
}

/// Runs a command that must succeed and print one JSON value.
#[track_caller]
pub fn json_of(command: &mut Command) -> serde_json::Value {
    let text = stdout_of(command);
    serde_json::from_str(&text).unwrap_or_else(|error| panic!("{command:?}: {error} in\n{text}"))
}

/// Makes a command heed the signals that the tests were started to ignore, as `nohup` and a shell's `&` do.
pub fn heed_signals(command: &mut Command) -> &mut Command {
    // SAFETY: `signal` is async-signal-safe.
    unsafe {
        command.pre_exec(|| {
            (1..32).for_each(|signal| _ = libc::signal(signal, libc::SIG_DFL));
            Ok(())
        })
    }
}

/// A child process that is killed when this is dropped, so that a failed test leaves nothing running.
pub struct Background(pub Child);

impl Background {
    /// Starts the command.
    pub fn spawn(command: &mut Command) -> Self {
        Self(command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}")))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        // Both fail only if the child has already been waited for.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The pages of this process's own data that are in memory. Pages of code are left out, because the kernel maps dozens
/// of them whenever a function first runs. The kernel counts for `smaps_rollup` on demand, and so exactly.
pub fn data_pages() -> u64 {
    let rollup = std::fs::read_to_string("/proc/self/smaps_rollup").expect("the kernel's account of memory");
    let kib = |label: &str| -> u64 {
        let line = rollup.lines().find_map(|line| line.strip_prefix(label)).expect(label);
        line.trim_end_matches("kB").trim().parse().expect("a number")
    };
    (kib("Anonymous:") + kib("Pss_Shmem:")) / 4
}
