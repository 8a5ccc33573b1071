//! Reads one GPU: its sensors as events, and its table as the driver gives it. Events would not do for the table, since
//! they hide a counter or a clock that cannot be right.

use std::time::Duration;

use anyhow::Result;
use smitap::{EventSet, Field, Gpus, Reading};
use smitap_core::decode::{Decoder, TableFile};
use smitap_node::device::path_of;
use smitap_node::gpus::names_of;
use smitap_node::os::files::{Files, PAGE};

const SENSORS: [&str; 4] = ["power", "activity", "clk_sys_current", "energy_consumed"];

/// One read of the table. A field that the table lacks is None.
#[derive(Clone, Copy)]
pub(super) struct TableRead {
    /// The driver answered between these two times.
    pub began_ns: i64,
    pub ended_ns: i64,
    pub driver_ns: Option<i64>,
    pub firmware_ns: Option<i64>,
    pub counts: Option<i64>,
}

impl TableRead {
    /// What tells one sample of the firmware from the next. The driver's own stamp may be new on an old sample.
    pub fn sample(&self) -> (Option<i64>, Option<i64>) {
        (self.firmware_ns, self.counts)
    }
}

/// One reading of the sensors.
#[derive(Clone, Copy)]
pub(super) struct Sensors {
    pub watts: Option<f64>,
    pub busy_percent: Option<f64>,
    pub mhz: Option<f64>,
    pub energy: Reading,
}

pub(super) struct GpuReader {
    pub device: usize,
    /// Whether smitap takes this GPU's energy from its counter.
    pub has_counter: bool,
    /// Whether the power sensor gives only a moving average.
    pub is_averaged: bool,
    files: Files,
    table: String,
    decoder: Decoder,
    sensors: EventSet,
    pauses: u32,
}

impl GpuReader {
    pub fn new(gpus: &Gpus, device: usize) -> Result<Self> {
        let name = |event| format!("{event}:device={device}");
        let has = |event| gpus.event(&name(event)).map(|event| gpus.has(&event));
        Ok(Self {
            device,
            has_counter: has("energy_consumed")?,
            is_averaged: !has("power_current")?,
            files: names_of(gpus).node.files.clone(),
            table: path_of(&gpus.devices()[device], "gpu_metrics"),
            decoder: Decoder::NEW,
            sensors: gpus.set(&SENSORS.map(name))?,
            pauses: 0,
        })
    }

    pub fn now_ns(&self) -> i64 {
        self.files.now_ns() as i64
    }

    /// Waits for between once and twice `least`. Even pauses could keep step with the kernel's ticks, the firmware or
    /// the load, and so show only one phase of them. Multiples of the golden ratio spread over all phases.
    pub fn pause(&mut self, least: Duration) {
        self.pauses += 1;
        self.files.pause(least.mul_f64(1.0 + (f64::from(self.pauses) * 0.618_033_988_75).fract()));
    }

    pub fn sensors(&mut self) -> Sensors {
        let readings = self.sensors.read();
        let [microwatts, busy_percent, mhz] = [0, 1, 2].map(|event| Some(readings[event].value()? as f64));
        Sensors { watts: microwatts.map(|value| value / 1e6), busy_percent, mhz, energy: readings[3] }
    }

    /// Reads the table. That would wake a GPU that sleeps, so call it only on one whose sensors have answered.
    pub fn look(&mut self) -> Option<TableRead> {
        let mut page = [0; PAGE];
        let began_ns = self.now_ns();
        let length = self.files.read_into(&self.table, &mut page).ok()?;
        let ended_ns = self.now_ns();
        let table = self.decoder.decode(TableFile::Device, &page[..length]).ok()?;
        let field = |field| table.get(field).ok().filter(|value| *value > 0);
        Some(TableRead {
            began_ns,
            ended_ns,
            driver_ns: field(Field::system_clock_counter),
            firmware_ns: field(Field::firmware_timestamp).and_then(|stamp| stamp.checked_mul(10)),
            counts: field(Field::energy_accumulator),
        })
    }
}
