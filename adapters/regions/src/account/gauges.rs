//! The statistics of every event but the packages' energy.

use std::collections::HashMap;

use smitap_core::{Reading, Status};

use super::figures::EventSummary;
use crate::frame::{Column, ColumnDigest, Frame};

#[derive(Clone, Debug, Default)]
pub struct Gauges {
    pub events: Vec<EventSummary>,
    /// For each event, the recording whose readings count. Each moment thus counts once, however many ranks saw it.
    sources: Vec<Option<usize>>,
    numbers: HashMap<(Option<usize>, String), usize>,
}

/// A column of one recording, with its event's number and its last value.
#[derive(Clone, Debug)]
pub struct Followed {
    column: usize,
    event: usize,
    last: Option<i64>,
}

/// The summary of an event that has had no sample yet.
pub fn event_summary(host: &str, column: Column) -> EventSummary {
    EventSummary {
        host: host.into(),
        sparkline: (column.event == "power").then(Box::default),
        column,
        values: Default::default(),
        change: None,
        missing: 0,
        status: Status::Ok,
    }
}

impl Gauges {
    /// Starts to follow the column with this number.
    pub fn follow(&mut self, host: &str, number: usize, column: &Column) -> Followed {
        let event = *self.numbers.entry((column.device, column.event.clone())).or_insert_with(|| {
            self.events.push(event_summary(host, column.clone()));
            self.sources.push(None);
            self.events.len() - 1
        });
        self.events[event].column.detail &= column.detail;
        Followed { column: number, event, last: None }
    }

    pub fn push(&mut self, recording: usize, columns: &mut [Followed], frame: &Frame) {
        for followed in columns {
            let (summary, reading) = (&mut self.events[followed.event], frame.readings[followed.column]);
            let counts = *self.sources[followed.event].get_or_insert(recording) == recording;
            let digest = frame.digest.map(|digest| (digest.column(followed.column, reading), digest.samples));
            match &digest {
                Some((digest, samples)) if counts => add_digest(summary, digest, *samples, followed.last),
                None if counts => add_reading(summary, reading, followed.last),
                _ => {}
            }
            followed.last = digest.map_or(reading.value(), |(digest, _)| digest.last).or(followed.last);
        }
    }

    /// Leaves a recording's events to the next that has them.
    pub fn release(&mut self, recording: usize) {
        self.sources.iter_mut().for_each(|source| *source = source.filter(|source| *source != recording));
    }
}

/// `last` is the event's previous value in its recording.
fn add_reading(summary: &mut EventSummary, reading: Reading, last: Option<i64>) {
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

fn add_digest(summary: &mut EventSummary, digest: &ColumnDigest, samples: u64, last: Option<i64>) {
    if digest.status != Status::Ok {
        summary.status = digest.status;
    }
    if let Some(sparkline) = &mut summary.sparkline {
        sparkline.push_repeated(digest.values.mean(), samples);
    }
    summary.missing += samples - digest.values.count();
    summary.values.merge(&digest.values);
    if let Some(value) = digest.last.filter(|_| summary.column.counter) {
        let rise = value.saturating_sub(last.unwrap_or(digest.values.parts().min as i64));
        summary.change = Some(summary.change.unwrap_or(0).saturating_add(rise));
    }
}
