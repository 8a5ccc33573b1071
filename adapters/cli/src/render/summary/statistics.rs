//! The summary's table of events.

use std::collections::HashMap;
use std::io;

use smitap::Status;
use smitap::job::{EventSummary, Summary};
use smitap_trace::job::events_by_host;

use super::layout::{only_if, section};
use crate::render::human;
use crate::render::text::or_dash;

/// Beyond this many, an event's devices share one row.
const MAX_DEVICES: usize = 8;

/// The rows of one event: one for each device, or one for all of them.
#[derive(Default)]
struct Group {
    rows: Vec<EventSummary>,
    devices: usize,
}

impl Group {
    fn add(&mut self, event: &EventSummary, is_pooled: bool) {
        self.rows.push(event.clone());
        self.devices += 1;
        if is_pooled || self.devices > MAX_DEVICES {
            for more in self.rows.split_off(1) {
                let all = &mut self.rows[0];
                all.values.merge(&more.values);
                all.change = all.change.into_iter().chain(more.change).reduce(i64::saturating_add);
                all.missing += more.missing;
                all.status = if all.status == Status::Ok { more.status } else { all.status };
            }
        }
    }
}

pub fn render(out: &mut Vec<u8>, summary: &Summary, wanted: impl Fn(&str) -> bool) -> io::Result<()> {
    let many_nodes = summary.nodes().count() > 1;
    let (mut groups, mut places) = (Vec::<Group>::new(), HashMap::new());
    for events in events_by_host(summary) {
        for event in events.iter().filter(|event| !event.column.detail && wanted(&event.column.event)) {
            let place = *places.entry(event.column.event.clone()).or_insert(groups.len());
            groups.resize_with(groups.len().max(place + 1), Group::default);
            groups[place].add(event, many_nodes);
        }
    }
    let rows = groups.iter().flat_map(|group| {
        group.rows.iter().map(|row| event_row(row, if group.rows.len() == 1 { group.devices } else { 1 }))
    });
    let header = ["EVENT", "DEVICE", "SCOPE", "COUNT", "MEAN", "MIN", "MAX", "STDDEV", "CHANGE", "NOTE"];
    section(out, header, rows)
}

/// One event on one device or several.
fn event_row(event: &EventSummary, devices: usize) -> [String; 10] {
    let &EventSummary { ref column, values, change, missing, .. } = event;
    let statistic = |value: Option<f64>| {
        only_if(!column.counter, or_dash(value.map(|v| human::statistic(v, &column.unit))))
    };
    let status = Some(event.status).filter(|status| *status != Status::Ok);
    [
        column.event.clone(),
        if devices > 1 { format!("all {devices}") } else { or_dash(column.device) },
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
