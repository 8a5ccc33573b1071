//! The summary's table of events.

use std::collections::HashMap;
use std::io;

use smitap::Status;
use smitap::job::{EventSummary, Summary};
use smitap_core::stats::Running;

use super::layout::{only_if, section};
use crate::render::human;
use crate::render::text::or_dash;

/// Beyond this many, an event's devices share one row.
const MAX_DEVICES: usize = 8;

pub fn render(out: &mut Vec<u8>, summary: &Summary, wanted: impl Fn(&str) -> bool) -> io::Result<()> {
    let many_nodes = summary.nodes().count() > 1;
    let (mut groups, mut places) = (Vec::<Vec<&EventSummary>>::new(), HashMap::new());
    for event in summary.events.iter().filter(|event| !event.column.detail && wanted(&event.column.event)) {
        let place = *places.entry(&event.column.event).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(event);
    }
    let pooled = groups.iter().flat_map(|group| {
        group.chunks(if many_nodes || group.len() > MAX_DEVICES { group.len() } else { 1 })
    });
    let header = ["EVENT", "DEVICE", "SCOPE", "COUNT", "MEAN", "MIN", "MAX", "STDDEV", "CHANGE", "NOTE"];
    section(out, header, pooled.map(event_row))
}

/// One event on one device or several.
fn event_row(events: &[&EventSummary]) -> [String; 10] {
    let (column, mut values) = (&events[0].column, Running::default());
    events.iter().for_each(|event| values.merge(&event.values));
    let statistic = |value: Option<f64>| {
        only_if(!column.counter, or_dash(value.map(|v| human::statistic(v, &column.unit))))
    };
    let change = events.iter().filter_map(|event| event.change).reduce(i64::saturating_add);
    let missing: u64 = events.iter().map(|event| event.missing).sum();
    let status = events.iter().map(|event| event.status).find(|status| *status != Status::Ok);
    [
        column.event.clone(),
        if events.len() > 1 { format!("all {}", events.len()) } else { or_dash(column.device) },
        column.scope.clone(),
        values.count().to_string(),
        statistic(values.mean()),
        statistic(values.min()),
        statistic(values.max()),
        statistic(values.variance().map(f64::sqrt)),
        only_if(column.counter, or_dash(change.map(|change| human::value(change, &column.unit)))),
        status.map_or_else(String::new, |status| {
            format!("{status}{}", only_if(missing > 0, format_args!(", {missing} missing")))
        }),
    ]
}
