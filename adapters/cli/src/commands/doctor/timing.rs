//! What the GPUs' tables really do: how long a read takes, how often it brings a new sample, and whether the energy
//! counter agrees with the power sensor. smitap's verdicts rest on these.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;
use smitap::{EventSet, Reading, Smitap, Status};

use super::section::Section;
use crate::render::text::or_dash;

const EVENTS: [&str; 4] = ["energy_consumed", "power", "firmware_timestamp", "energy_timestamp"];
/// How long the tables are watched, and after how long that ends if none has changed.
const WATCH: Duration = Duration::from_secs(1);
const GIVE_UP: Duration = Duration::from_millis(300);
/// Half of the firmware's own period.
const PAUSE: Duration = Duration::from_micros(500);

/// One GPU's table over time.
struct Stopwatch {
    device: usize,
    set: EventSet,
    last: [Reading; 4],
    read_us: Vec<f64>,
    refresh_ms: Vec<f64>,
    counter_j: f64,
    sensor_j: f64,
    /// The readings in which smitap did not believe the counter.
    refused: u64,
}

impl Stopwatch {
    fn read(&mut self) {
        let began = Instant::now();
        let now @ [energy, power, firmware, system]: [Reading; 4] = std::array::from_fn({
            let readings = self.set.read();
            |event| readings[event]
        });
        if system.value().is_none() {
            return;
        }
        self.read_us.push(began.elapsed().as_secs_f64() * 1e6);
        let [last_energy, last_power, last_firmware, last_system] = self.last;
        let rise = |now: Reading, before: Reading| Some((now.value()? - before.value()?) as f64);
        let Some(ns) = rise(firmware, last_firmware).or(rise(system, last_system)) else {
            return self.last = now;
        };
        self.refused += u64::from(matches!(energy.status(), Status::Estimated | Status::Busy));
        if ns > 0.0 {
            self.last = now;
            self.refresh_ms.push(ns / 1e6);
            if let (Status::Ok, Some(counted), Some((before, after))) =
                (energy.status(), rise(energy, last_energy), last_power.value().zip(power.value()))
            {
                self.counter_j += counted / 1e6;
                self.sensor_j += (before + after) as f64 / 2e6 * ns / 1e9;
            }
        }
    }
}

fn median(values: &mut [f64]) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

/// The times of a read and of a refresh are medians.
#[derive(Serialize)]
pub(super) struct Measurement {
    device: usize,
    read_us: Option<f64>,
    longest_read_us: Option<f64>,
    refresh_ms: Option<f64>,
    counter_j: Option<f64>,
    integrated_j: Option<f64>,
    pub refused_readings: u64,
}

pub(super) fn measure(node: &Smitap) -> Result<Section<Vec<Measurement>>> {
    let mut gpus = Vec::new();
    for device in node.devices().iter().filter(|device| device.partition == 0).map(|device| device.index) {
        gpus.push(Stopwatch {
            device,
            set: node.set(&EVENTS.map(|name| format!("{name}:device={device}")))?,
            last: [Reading::PENDING; 4],
            read_us: Vec::new(),
            refresh_ms: Vec::new(),
            counter_j: 0.0,
            sensor_j: 0.0,
            refused: 0,
        });
    }
    let began = Instant::now();
    while began.elapsed() < if gpus.iter().all(|gpu| gpu.refresh_ms.is_empty()) { GIVE_UP } else { WATCH } {
        gpus.iter_mut().for_each(Stopwatch::read);
        std::thread::sleep(PAUSE);
    }
    let (mut lines, mut rows) = (Vec::new(), Vec::new());
    for gpu in &mut gpus {
        let (read_us, refresh_ms) = (median(&mut gpu.read_us), median(&mut gpu.refresh_ms));
        let longest_us = gpu.read_us.last().copied();
        let joules = (gpu.sensor_j > 0.0).then_some((gpu.counter_j, gpu.sensor_j));
        let table = match (read_us, refresh_ms) {
            (None, _) => format!("its table is {}", gpu.set.read()[3].status()),
            (Some(us), None) => format!("a table read takes {us:.0} µs; the table did not change"),
            (Some(us), Some(ms)) => format!(
                "a table read takes {us:.0} µs (at most {}); it changes every {ms:.1} ms",
                or_dash(longest_us.map(f64::round))
            ),
        };
        lines.push(format!("device {}: {table}", gpu.device));
        lines.extend(joules.map(|(counter, sensor)| {
            let percent = 100.0 * (counter / sensor - 1.0);
            format!("    the energy counter gave {counter:.1} J and integrated power {sensor:.1} J ({percent:+.1} %)")
        }));
        if gpu.refused > 0 {
            lines.push(format!(
                "    the counter had stopped, or could not be right, in {} readings",
                gpu.refused
            ));
        }
        rows.push(Measurement {
            device: gpu.device,
            read_us,
            longest_read_us: longest_us,
            refresh_ms,
            counter_j: joules.map(|(counter, _)| counter),
            integrated_j: joules.map(|(_, sensor)| sensor),
            refused_readings: gpu.refused,
        });
    }
    Ok(Section { record: rows, lines })
}
