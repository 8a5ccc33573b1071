//! The rules about temperatures.

use smitap_node::event::evidence::HEAT_MARGIN;

use super::figures::GpuFigures;
use super::grade::Grade::{Fail, Pass, Unknown, Warn};
use super::grade::Judgement;

pub(super) const JUNCTION: usize = 1;
pub(super) const MEMORY: usize = 2;
/// Each sensor's place, and the critical mark that is assumed where the GPU states none.
const SENSORS: [(&str, i32); 3] = [("edge", 100), ("junction", 100), ("memory", 90)];
/// The temperature at which a sensor fails if the GPU states no emergency mark.
const ASSUMED_EMERGENCY: i32 = 110;
/// A GPU shuts down long before this, so such a reading is the sensor's mistake.
const IMPOSSIBLE: i32 = 200;

/// Whether a sensor has come near the mark at which firmware throttles. None if it was not read.
pub(super) fn is_hot(gpu: &GpuFigures, sensor: usize) -> Option<bool> {
    let own = gpu.states.sensors[sensor];
    let junction = gpu.temperature.max().filter(|_| sensor == JUNCTION).map(|peak| (peak / 1e3) as i32);
    let peak = own.peak.max(junction).filter(|peak| *peak < IMPOSSIBLE)?;
    Some(peak >= own.critical.unwrap_or(SENSORS[sensor].1) - HEAT_MARGIN)
}

/// A sound GPU under full load may sit at its critical mark, so only the emergency mark fails it.
pub(super) fn temperature(gpu: &GpuFigures) -> Judgement {
    let judge = |(sensor, (place, _)): (&super::states::Sensor, (&str, i32))| {
        let now = sensor.peak.filter(|peak| *peak < IMPOSSIBLE)?;
        let assumed = ASSUMED_EMERGENCY.max(sensor.critical.unwrap_or(0).saturating_add(HEAT_MARGIN));
        let emergency = sensor.emergency.filter(|mark| Some(*mark) > sensor.critical).unwrap_or(assumed);
        let critical = sensor.critical.unwrap_or(emergency);
        let text = |rest: &str| format!("the {place} is at {now} °C, and {rest}");
        Some(match sensor.critical.or(sensor.emergency) {
            _ if now >= emergency => (Fail, text(&format!("{emergency} °C is an emergency"))),
            _ if now >= critical - HEAT_MARGIN => (Warn, text(&format!("{critical} °C is critical"))),
            Some(_) => (Pass, format!("more than {HEAT_MARGIN} °C below critical")),
            None => (Unknown, text("the driver gives no critical mark")),
        })
    };
    // A sensor without a mark does not spoil the grade of those that have one.
    let sensors = gpu.states.sensors.iter().zip(SENSORS).filter_map(judge);
    sensors.max_by_key(|(grade, _)| (*grade != Unknown, *grade)).ok_or("temperature")
}
