//! Reads the packages' counters at one edge of a job.

use std::thread;
use std::time::Duration;

use smitap::{Event, EventSet, Reading, Smitap, Status, now_ns};
use smitap_core::energy::{Checkpoint, MeterInput};

use crate::deadline::Attempt;

/// The events of a checkpoint, in the order of [`MeterInput`]'s fields.
pub const CHECKPOINT_EVENTS: [&str; 4] = ["energy", "power", "energy_timestamp", "firmware_timestamp"];
/// The counter is watched for long enough, and often enough, to be checked against the power sensor.
const SAMPLES: u32 = 30;
const PERIOD: Duration = Duration::from_millis(10);

/// The first and the last sound reading of a package's counter.
pub struct Checkpoints {
    pub first: Checkpoint,
    pub last: Checkpoint,
    /// The highest power cap, or 0.
    pub rated_watts: u16,
}

/// `readings` are those of [`CHECKPOINT_EVENTS`].
pub fn checkpoint(time_ns: u64, readings: [Reading; 4]) -> Option<Checkpoint> {
    let [energy, power, system_clock, firmware_clock] = readings;
    Checkpoint::of(&MeterInput { time_ns, energy, power, system_clock, firmware_clock })
}

fn event(node: &Smitap, name: &str, device: usize) -> smitap::Result<Event> {
    node.event(&format!("{name}:device={device}"))
}

/// A new set of [`CHECKPOINT_EVENTS`], whose totals start at the hardware's own.
pub fn checkpoint_set(node: &Smitap, device: usize) -> smitap::Result<EventSet> {
    node.set(&CHECKPOINT_EVENTS.map(|name| format!("{name}:device={device}")))
}

/// Whether a device's `energy` is counted by the hardware, and not integrated from power.
pub fn has_counter(node: &Smitap, device: usize) -> bool {
    event(node, "energy_resolution_pj", device).is_ok_and(|event| node.has(&event))
}

fn watch_one(node: &Smitap, device: usize) -> Result<Checkpoints, String> {
    if !has_counter(node, device) {
        return Err("it has no energy counter; `smitap stat` integrates its power".into());
    }
    let cap = node
        .set(&[format!("power_cap_range_max:device={device}")])
        .ok()
        .and_then(|mut set| set.read()[0].value());
    let rated_watts = cap.and_then(|microwatts| (microwatts / 1_000_000).try_into().ok()).unwrap_or(0);
    let mut set = checkpoint_set(node, device).map_err(|error| error.to_string())?;
    let mut first = None;
    for sample in 0.. {
        let (time_ns, readings) = (now_ns(), set.read());
        let readings: [Reading; 4] = std::array::from_fn(|index| readings[index]);
        if readings.iter().any(|reading| reading.status() == Status::Estimated) {
            break;
        }
        let Some(last) = checkpoint(time_ns, readings) else {
            return Err(node.reason(&set.events()[0], readings[0].status()));
        };
        let first = *first.get_or_insert(last);
        if sample == SAMPLES {
            return Ok(Checkpoints { first, last, rated_watts });
        }
        thread::sleep(PERIOD);
    }
    Err("its energy counter stands still, jumps or disagrees with its power sensor".into())
}

/// Watches the packages that these devices report, all at once, so that one that is stuck costs the others nothing.
pub fn watch(node: &Smitap, devices: impl Iterator<Item = usize>) -> Vec<Result<Checkpoints, String>> {
    let start = |device| {
        let node = node.clone();
        Attempt::start(move || watch_one(&node, device))
    };
    let attempts: Vec<_> = devices.map(start).collect();
    attempts
        .into_iter()
        .map(|attempt| attempt.finish().unwrap_or_else(|| Err("it does not answer".into())))
        .collect()
}
