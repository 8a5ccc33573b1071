//! What a refresh of `smitap top` costs, beside one of `amd-smi monitor`, on terminals of the same size.

use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use smitap_tests::{Rig, Terminal, eventually};

use crate::measure::{Target, figure, ratio, time};

/// Both refresh once a second, which is the most that `amd-smi` does. It sleeps that long after each, and so fits in fewer.
const SECONDS: u32 = 15;

/// The CPU time of all of a process's threads, in ns.
fn cpu_ns(terminal: &Terminal) -> f64 {
    let threads =
        std::fs::read_dir(format!("/proc/{}/task", terminal.process.0.id())).expect("a live process");
    let stats =
        threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
    stats.filter_map(|stat| stat.split(' ').next()?.parse::<f64>().ok()).sum()
}

pub fn refresh() {
    let rig = Rig::current().expect("the rig's node");
    let _clock = rig.advance_in_background(0.2);
    let (mut top, mut monitor) = (rig.smitap(), Command::new("amd-smi"));
    top.arg("top");
    monitor.args(["monitor", "--watch", "1"]);
    let terminals = [top, monitor].map(|command| Terminal::start(command, 120, 40));
    for terminal in &terminals {
        eventually("it has drawn", || String::from_utf8_lossy(&terminal.written()).contains("POWER"));
    }
    sleep(Duration::from_secs(2));
    let headers = || String::from_utf8_lossy(&terminals[1].written()).matches("POWER").count() as f64;
    let headers_before = headers();
    let before = terminals.each_ref().map(cpu_ns);
    sleep(Duration::from_secs(SECONDS.into()));
    let refreshes = [f64::from(SECONDS), headers() - headers_before];
    let [top, monitor] = [0, 1].map(|n| (cpu_ns(&terminals[n]) - before[n]) / refreshes[n]);
    figure("amd-smi monitor, CPU time for each refresh", &time(monitor));
    ratio("smitap top, at 120 × 40", &time(top), top / monitor, "amd-smi monitor", Target::AtMost(0.1));
}
