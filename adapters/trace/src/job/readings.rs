//! Adds an event's readings to its statistics.

use smitap_core::stats::RunningParts;
use smitap_core::{Reading, Status};

use super::EventSummary;
use smitap_regions::frame::ColumnDigest;

/// `last` is the event's previous value in this trace.
pub fn add_reading(summary: &mut EventSummary, reading: Reading, last: Option<i64>) {
    if reading.status() != Status::Ok {
        summary.status = reading.status();
    }
    if let Some(sparkline) = &mut summary.sparkline {
        sparkline.push(reading.value().map(|value| value as f64));
    }
    let Some(value) = reading.value() else { return summary.missing += 1 };
    summary.values.push(value as f64);
    if let Some(last) = last.filter(|_| summary.column.counter) {
        summary.change = Some(summary.change.unwrap_or(0).saturating_add(value.saturating_sub(last)));
    }
}

/// Adds a thinned frame's `samples`, of which earlier traces have counted all but a `share`.
pub fn add_digest(
    summary: &mut EventSummary,
    digest: &ColumnDigest,
    samples: u64,
    share: f64,
    last: Option<i64>,
) {
    if share == 0.0 {
        return;
    }
    if digest.status != Status::Ok {
        summary.status = digest.status;
    }
    let (whole, part) = (digest.values.parts(), |count: u64| (count as f64 * share).ceil() as u64);
    if let Some(sparkline) = &mut summary.sparkline {
        sparkline.push_repeated(digest.values.mean(), part(samples));
    }
    summary.missing += part(samples - whole.count);
    let (count, squared_deviations) = (part(whole.count), whole.squared_deviations * share);
    summary.values.merge(&RunningParts { count, squared_deviations, ..whole }.into());
    if let Some(value) = digest.last.filter(|_| summary.column.counter) {
        let rise = value.saturating_sub(last.unwrap_or(whole.min as i64));
        let rise = if share < 1.0 { (rise as f64 * share) as i64 } else { rise };
        summary.change = Some(summary.change.unwrap_or(0).saturating_add(rise));
    }
}
