//! Reads the packages' counters at one edge of a job.

use std::thread;
use std::time::Duration;

use smitap::{Event, EventSet, Reading, Smitap, Status, now_ns};
use smitap_core::energy::{Checkpoint, MeterInput};

use super::ledger::Held;
use super::sums::{self, Sums};
use crate::deadline::Attempt;

/// The events of a checkpoint, in the order of [`MeterInput`]'s fields.
pub const CHECKPOINT_EVENTS: [&str; 4] = ["energy", "power", "energy_timestamp", "firmware_timestamp"];
/// The counter is watched for long enough, and often enough, to be checked against the power sensor.
const SAMPLES: u32 = 30;
const PERIOD: Duration = Duration::from_millis(10);

/// A package at a job's begin or end.
#[derive(Clone)]
pub struct JobEdge {
    pub checkpoint: Checkpoint,
    pub sums: Sums,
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

fn counter_set(node: &Smitap, held: &Held) -> Result<(usize, EventSet), String> {
    let device = held.owner(node).ok_or("it is gone")?.index;
    if !has_counter(node, device) {
        return Err("it has no energy counter; `smitap stat` integrates its power".into());
    }
    Ok((device, checkpoint_set(node, device).map_err(|error| error.to_string())?))
}

fn read_counter(node: &Smitap, set: &mut EventSet) -> Result<Checkpoint, String> {
    let (time_ns, readings) = (now_ns(), set.read());
    let readings: [Reading; 4] = std::array::from_fn(|index| readings[index]);
    if readings.iter().any(|reading| reading.status() == Status::Estimated) {
        return Err("its energy counter stands still, jumps or disagrees with its power sensor".into());
    }
    checkpoint(time_ns, readings).ok_or_else(|| node.reason(&set.events()[0], readings[0].status()))
}

pub fn read_edge(node: &Smitap, held: &Held) -> Result<JobEdge, String> {
    let checkpoint = read_counter(node, &mut counter_set(node, held)?.1)?;
    Ok(JobEdge { checkpoint, sums: sums::read(node, &held.devices) })
}

/// Checks a package's counter for a while. If it is sound, this gives the package's highest power cap in watts, or 0.
pub fn watch(node: &Smitap, held: &Held) -> Result<u16, String> {
    let (device, mut set) = counter_set(node, held)?;
    read_counter(node, &mut set)?;
    for _ in 0..SAMPLES {
        thread::sleep(PERIOD);
        read_counter(node, &mut set)?;
    }
    let cap = node.set(&[format!("power_cap_range_max:device={device}")]).ok();
    let microwatts = cap.and_then(|mut set| set.read()[0].value());
    Ok(microwatts.and_then(|microwatts| (microwatts / 1_000_000).try_into().ok()).unwrap_or(0))
}

/// Works on all packages at once, so that one that is stuck costs the others nothing. One that has failed before is left alone.
pub fn on_each<'a, T: Send + 'static>(
    node: &Smitap,
    packages: impl Iterator<Item = Result<&'a Held, String>>,
    work: fn(&Smitap, &Held) -> Result<T, String>,
) -> Vec<Result<T, String>> {
    let start = |held: &Held| {
        let (node, held) = (node.clone(), held.clone());
        Attempt::start(move || work(&node, &held))
    };
    let attempts: Vec<_> = packages.map(|package| package.map(start)).collect();
    attempts.into_iter().map(|attempt| attempt?.finish().ok_or("it does not answer")?).collect()
}
