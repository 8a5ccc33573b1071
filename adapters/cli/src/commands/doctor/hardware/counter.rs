//! The energy counter against the integral of the power sensor.

use serde::Serialize;
use serde_json::json;
use smitap::Status;
use smitap_core::energy::CACHE_NS;

use super::load::{BUSY, Load, Observation, WATTS};
use super::outcome::{Checked, Judgement, Outcome};
use super::probe::GpuReader;

const COUNTS_PER_JOULE: f64 = 65_536.0;
/// Beyond this difference, smitap takes the sensor in place of the counter.
const TOLERANCE_PERCENT: f64 = 4.0;
/// The most by which a sensor of current power lags, and one that gives a moving average.
const LAG_SECONDS: [f64; 2] = [0.5, 5.0];

#[derive(Serialize)]
struct Figures {
    seconds: f64,
    readings: usize,
    counts: i64,
    counter_j: f64,
    sensor_j: f64,
    counts_per_joule: f64,
    difference_percent: f64,
    /// How much of that difference the method itself may have caused.
    doubt_percent: f64,
    /// The readings in which smitap did not believe the counter, and those that gave no table.
    refused: usize,
    unread: usize,
    watts: Vec<f64>,
    busy_percent: Vec<f64>,
}

/// None without two readings of both the counter and the sensor.
fn figures(load: &Load, is_averaged: bool) -> Option<Figures> {
    let both = |seen: &Observation| Some((seen.table?, seen.table?.counts?, seen.sensors.watts?));
    let points: Vec<_> = load.observations.iter().filter_map(both).collect();
    let (mut counts, mut sensor_j, mut squares) = (0_i64, 0.0, 0.0);
    for ((before, from, from_watts), (after, to, to_watts)) in points.iter().zip(points.get(1..)?) {
        let seconds = (after.ended_ns - before.ended_ns) as f64 / 1e9;
        // MI200's counter has 32 bits.
        let wraps = to < from && *from <= i64::from(u32::MAX);
        counts = counts.saturating_add(to - from + (i64::from(wraps) << 32));
        sensor_j += from_watts.midpoint(*to_watts) * seconds;
        squares += seconds * seconds;
    }
    let (first, last) = (points.first()?.0, points.last().filter(|_| sensor_j > 0.0)?.0);
    let seconds = (last.ended_ns - first.ended_ns) as f64 / 1e9;
    let (mean, range) = (sensor_j / seconds, load.range(WATTS)?);
    let variance = points.iter().map(|(.., watts)| (watts - mean).powi(2)).sum::<f64>() / points.len() as f64;
    let ends_ns = CACHE_NS as i64 + (first.ended_ns - first.began_ns) + (last.ended_ns - last.began_ns);
    // The sensor lags, is read only now and then, and gives whole watts. The first and the last table have an age.
    let doubt_j = LAG_SECONDS[usize::from(is_averaged)] * (range.end() - range.start())
        + 3.0 * (variance * squares).sqrt()
        + seconds
        + mean * ends_ns as f64 / 1e9;
    let counter_j = counts as f64 / COUNTS_PER_JOULE;
    let is_refused = |status| matches!(status, Status::Estimated | Status::Busy);
    let read = || load.observations.iter().filter(|seen| seen.table.is_some());
    let whole = |values: Vec<f64>| values.into_iter().map(f64::round).collect();
    Some(Figures {
        seconds,
        readings: points.len(),
        counts,
        counter_j,
        sensor_j,
        counts_per_joule: counts as f64 / sensor_j,
        difference_percent: 100.0 * (counter_j / sensor_j - 1.0),
        doubt_percent: 100.0 * doubt_j / sensor_j,
        refused: read().filter(|seen| is_refused(seen.sensors.energy.status())).count(),
        unread: load.observations.len() - read().count(),
        watts: whole(load.parts(WATTS)),
        busy_percent: whole(load.parts(BUSY)),
    })
}

fn judge(probe: &GpuReader, load: &Load, figures: Option<&Figures>) -> Judgement {
    if load.busy().is_ok() && !probe.has_counter {
        return (Outcome::Skipped, "smitap uses no energy counter on this GPU".into());
    } else if let Err(cause) = load.steady() {
        return (Outcome::CannotTell, cause);
    }
    let Some(figures) = figures else { return (Outcome::Fail, "the counter has no value".into()) };
    let Figures { counter_j, sensor_j, difference_percent, doubt_percent, refused, unread, .. } = *figures;
    let compared = format!(
        "the counter gave {counter_j:.1} J and the sensor {sensor_j:.1} J: {difference_percent:+.1} % ± \
        {doubt_percent:.1}, assumed within {TOLERANCE_PERCENT} %"
    );
    let difference = difference_percent.abs();
    if unread > 0 {
        (Outcome::CannotTell, format!("{unread} reads gave no table or a stale one, as during a reset"))
    } else if difference - doubt_percent > TOLERANCE_PERCENT {
        (Outcome::Fail, compared)
    } else if difference + doubt_percent > TOLERANCE_PERCENT {
        (Outcome::CannotTell, format!("{compared}; a steadier load or more --seconds would narrow that"))
    } else if refused > 0 {
        (Outcome::Fail, format!("{compared}, but it stopped or jumped in {refused} readings"))
    } else {
        (Outcome::Pass, compared)
    }
}

pub(super) fn check(probe: &GpuReader, load: &Load) -> Checked {
    let figures = figures(load, probe.is_averaged);
    let assumed = json!({"counts_per_joule": COUNTS_PER_JOULE, "within_percent": TOLERANCE_PERCENT});
    Checked::new("counter", probe.device, judge(probe, load, figures.as_ref()), assumed, json!(figures))
}
