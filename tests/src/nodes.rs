//! Simulated nodes, and the events that tests and benchmarks read from any node.

use std::time::{Duration, Instant};

use smitap::{Options, Reading, Simulation, Smitap, Source};

/// The events that the targets are stated for, on each GPU.
pub const STANDARD_EVENTS: [&str; 8] = [
    "power_current",
    "energy_consumed",
    "gfx_activity",
    "umc_activity",
    "temp_current_sensor=1",
    "temp_current_sensor=2",
    "clk_sys_current",
    "mem_usage_VRAM",
];

/// The standard set's names on this many devices.
pub fn standard_set(devices: usize) -> Vec<String> {
    (0..devices).flat_map(|device| STANDARD_EVENTS.map(|name| format!("{name}:device={device}"))).collect()
}

/// A session on a simulated node, such as `mi250x:4`, and the handle that steers the node.
pub fn simulated(model: &str) -> (Simulation, Smitap) {
    let simulation: Simulation = model.parse().expect("a known model");
    let node = Smitap::open_with(&Options::default().simulation(simulation.clone())).expect("the node opens");
    (simulation, node)
}

/// One reading from a new set.
#[track_caller]
pub fn read_once(node: &Smitap, name: &str) -> Reading {
    node.set(&[name]).expect("a known name").read()[0]
}

/// Waits for something that another thread or process brings about. The limit only ends a test that hangs.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(30), "it never came about that {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// The two backends, each alone.
pub const BACKENDS: [Source; 2] = [Source::Sysfs, Source::Amdsmi];

/// A session on the node that this process sees.
#[track_caller]
pub fn opened(source: Source) -> Smitap {
    Smitap::open_with(&Options::default().source(source)).expect("the node opens")
}
