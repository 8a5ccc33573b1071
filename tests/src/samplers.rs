//! Processes that sample, and what the kernel says about them.

use std::process::Stdio;

use tempfile::NamedTempFile;

use crate::{Background, Rig, eventually};

/// A `smitap watch` of one event on each GPU.
pub struct Watcher {
    process: Background,
    output: NamedTempFile,
}

impl Watcher {
    /// Starts it in the node, with this value of `SMITAP_SHARE`.
    pub fn start(rig: &Rig, event: &str, period: &str, share: &str) -> Self {
        let output = NamedTempFile::new().expect("a temporary file");
        let mut command = rig.smitap();
        command.args(["watch", "--format=csv", "-e", event, "-i", period]).env("SMITAP_SHARE", share);
        command.stdout(Stdio::from(output.reopen().expect("the file is there")));
        Self { process: Background::spawn(&mut command), output }
    }

    /// The values that it has printed, one for each GPU and frame.
    pub fn values(&self) -> Vec<String> {
        let text = std::fs::read_to_string(&self.output).expect("its output");
        let rows = text.split_inclusive('\n').skip(1).filter(|row| row.ends_with('\n'));
        rows.map(|row| row.split(',').nth(3).expect("a value").into()).collect()
    }

    /// Waits until it has printed this many more values.
    pub fn await_values(&self, count: usize) {
        let before = self.values().len();
        eventually("it prints more values", || self.values().len() >= before + count);
    }

    /// Its read calls so far, as the kernel counts them. While it runs, all are of the event's file.
    pub fn reads(&self) -> u64 {
        let counts = std::fs::read_to_string(format!("/proc/{}/io", self.process.0.id())).expect("procfs");
        counts.lines().find_map(|line| line.strip_prefix("syscr: ")?.parse().ok()).expect("a count")
    }
}

/// The id and the size of each System V segment that this process can see.
pub fn segments() -> Vec<(i32, usize)> {
    let table = std::fs::read_to_string("/proc/sysvipc/shm").expect("procfs");
    let row = |line: &str| {
        let columns: Vec<_> = line.split_whitespace().collect();
        (columns[1].parse().expect("an id"), columns[3].parse().expect("a size"))
    };
    table.lines().skip(1).map(row).collect()
}
