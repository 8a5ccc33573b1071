//! Watches the owner's load, and says whether it is fit to judge by.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::probe::{GpuReader, Sensors, TableRead};

const PAUSE: Duration = Duration::from_millis(5);
/// The time is cut into this many parts, whose means show whether the load is steady.
const PARTS: usize = 20;
/// A steady load's parts are all within this share of their mean.
const STEADY: f64 = 0.15;
/// A GPU that is less busy than this is idle.
const IDLE_PERCENT: f64 = 20.0;

pub(super) struct Observation {
    pub sensors: Sensors,
    pub table: Option<TableRead>,
}

/// One GPU over some seconds.
pub(super) struct Load {
    pub observations: Vec<Observation>,
}

/// One of the sensors.
pub(super) type Sensor = fn(&Sensors) -> Option<f64>;
pub(super) const WATTS: Sensor = |sensors| sensors.watts;
pub(super) const BUSY: Sensor = |sensors| sensors.busy_percent;
pub(super) const MHZ: Sensor = |sensors| sensors.mhz;

fn mean(observations: &[Observation], sensor: Sensor) -> Option<f64> {
    let values: Vec<_> = observations.iter().filter_map(|seen| sensor(&seen.sensors)).collect();
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

impl Load {
    /// Watches all of these GPUs at once.
    pub fn watch(probes: &mut [GpuReader], length: Duration) -> Vec<Self> {
        let mut loads: Vec<_> = probes.iter().map(|_| Self { observations: Vec::new() }).collect();
        let end_ns = probes.first().map_or(0, GpuReader::now_ns) + length.as_nanos() as i64;
        while probes.first().is_some_and(|probe| probe.now_ns() < end_ns) {
            for (probe, load) in probes.iter_mut().zip(&mut loads) {
                let sensors = probe.sensors();
                load.observations
                    .push(Observation { sensors, table: sensors.watts.and_then(|_| probe.look()) });
            }
            probes[0].pause(PAUSE);
        }
        loads
    }

    pub fn mean(&self, sensor: Sensor) -> Option<f64> {
        mean(&self.observations, sensor)
    }

    /// A sensor's mean in each part of the time.
    pub fn parts(&self, sensor: Sensor) -> Vec<f64> {
        let size = self.observations.len().div_ceil(PARTS).max(1);
        self.observations.chunks(size).filter_map(|part| mean(part, sensor)).collect()
    }

    /// The lowest and the highest of those means.
    pub fn range(&self, sensor: Sensor) -> Option<RangeInclusive<f64>> {
        let parts = self.parts(sensor).into_iter();
        Some(parts.clone().reduce(f64::min)?..=parts.reduce(f64::max)?)
    }

    /// An error says why the GPU does not count as busy. The firmware of an idle one may rest.
    pub fn busy(&self) -> Result<(), String> {
        if self.observations.iter().all(|seen| seen.table.is_none()) {
            return Err(
                "its table or its power cannot be read; if the GPU is asleep, start a steady load".into()
            );
        }
        match self.range(BUSY) {
            Some(busy) if *busy.end() < IDLE_PERCENT => {
                Err(format!("the GPU is idle ({:.0} % busy); start a steady load", busy.end()))
            }
            Some(busy) if *busy.start() < IDLE_PERCENT => {
                Err("the GPU was idle for a part of the time; keep the load running throughout".into())
            }
            _ => Ok(()),
        }
    }

    /// For a short look after a check: an error says that the load has ended meanwhile.
    pub fn still_busy(&self) -> Result<(), String> {
        match self.mean(BUSY) {
            Some(percent) if percent < IDLE_PERCENT => Err("the load ended during the check".into()),
            _ => Ok(()),
        }
    }

    /// The range of the power, or why the load does not count as steady.
    pub fn steady(&self) -> Result<RangeInclusive<f64>, String> {
        self.busy()?;
        let (watts, mean) = self.range(WATTS).zip(self.mean(WATTS)).ok_or("it has no power sensor")?;
        if mean > 0.0 && *watts.start() >= mean * (1.0 - STEADY) && *watts.end() <= mean * (1.0 + STEADY) {
            return Ok(watts);
        }
        Err(format!("the load is not steady: it moved between {:.0} and {:.0} W", watts.start(), watts.end()))
    }
}
