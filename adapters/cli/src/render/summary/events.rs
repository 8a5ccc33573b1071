//! The records of a summary's gauges and counters.

use serde::ser::SerializeSeq;
use serde::{Serialize, Serializer};
use smitap::job::{EventSummary, Summary};
use smitap_trace::job::events_by_host;

use super::figure::Statistics;

/// How far a counter rose.
#[derive(Serialize)]
pub struct Rise {
    pub count: u64,
    pub change: Option<i64>,
}

/// A summary's gauges or its counters. Their records are made as they are written, because there may be millions.
pub struct EventRecords<'a, Values> {
    summary: &'a Summary,
    of_counters: bool,
    values: fn(&EventSummary) -> Values,
}

impl<'a> EventRecords<'a, Statistics> {
    pub fn gauges(summary: &'a Summary) -> Self {
        Self { summary, of_counters: false, values: |event| (&event.values).into() }
    }
}

impl<'a> EventRecords<'a, Rise> {
    pub fn counters(summary: &'a Summary) -> Self {
        let values = |event: &EventSummary| Rise { count: event.values.count(), change: event.change };
        Self { summary, of_counters: true, values }
    }
}

impl<'a, Values> EventRecords<'a, Values> {
    fn among<'e>(&self, events: &'e [EventSummary]) -> impl Iterator<Item = EventRecord<'e, Values>> {
        let own = events.iter().filter(|event| event.column.counter == self.of_counters);
        own.map(|event| EventRecord::new(event, (self.values)(event)))
    }

    /// The records of a summary that is not [compact](smitap_trace::job::Job::compact).
    pub fn iter(&self) -> impl Iterator<Item = EventRecord<'a, Values>> {
        self.among(&self.summary.events)
    }
}

impl<Values: Serialize> Serialize for EventRecords<'_, Values> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut list = to.serialize_seq(None)?;
        for events in events_by_host(self.summary) {
            self.among(&events).try_for_each(|record| list.serialize_element(&record))?;
        }
        list.end()
    }
}

#[derive(Serialize)]
pub struct EventRecord<'a, Values> {
    pub host: &'a str,
    pub event: &'a str,
    pub device: Option<usize>,
    pub scope: &'a str,
    pub unit: &'a str,
    pub status: &'static str,
    missing: u64,
    #[serde(flatten)]
    pub values: Values,
}

impl<'a, Values> EventRecord<'a, Values> {
    fn new(summary: &'a EventSummary, values: Values) -> Self {
        let (column, status, missing) = (&summary.column, summary.status.name(), summary.missing);
        let (event, device, scope, unit) = (&column.event, column.device, &column.scope, &column.unit);
        Self { host: &summary.host, event, device, scope, unit, status, missing, values }
    }
}
