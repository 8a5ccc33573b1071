//! A job's mean activity and throttling, from two readings of the firmware's running sums.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smitap::findings::{CYCLES, is_throttle_event};
use smitap::job::{EventSummary, Launch};
use smitap::{Kind, Smitap, Status};
use smitap_node::literal;
use smitap_regions::account::event_summary;
use smitap_regions::frame::Column;

/// The sum of a whole GPU's activity, which has 32 bits, and the stem of those of its compute dies, which have 64.
const GPU_ACTIVITY: &str = "util_counter_gfx";
const DIE_ACTIVITY: &str = "util_counter_gfx_xcd=";
const DIES: usize = 8;
const THROTTLE_CAUSES: [&str; 5] = ["ppt_pwr", "socket_thrm", "vr_thrm", "hbm_thrm", "prochot"];
/// The sums of 32 bits wrap here. A whole GPU's activity takes 12 hours for that, and a count of cycles 49 days.
const WRAP: i64 = 1 << 32;

/// The hardware's own value of each sum that a device has.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct DeviceSums {
    device: usize,
    values: BTreeMap<String, i64>,
}

pub type Sums = Vec<DeviceSums>;

pub fn read(node: &Smitap, devices: &[usize]) -> Sums {
    let of_device = |&index: &usize| {
        let device = node.devices().get(index)?;
        let first = index.saturating_sub(device.partition.into());
        let mut names: Vec<_> = (0..DIES).map(|die| format!("{DIE_ACTIVITY}{die}")).collect();
        // The whole GPU's activity says nothing about some of its partitions.
        if (first..first + usize::from(device.partitions)).all(|sibling| devices.contains(&sibling)) {
            names.push(GPU_ACTIVITY.into());
        }
        // Throttling is the whole GPU's too, and is given once for it.
        if !(first..index).any(|sibling| devices.contains(&sibling)) {
            names.push(CYCLES.into());
            names.extend(THROTTLE_CAUSES.map(|cause| format!("{cause}_violation_acc")));
        }
        let value = |name: String| {
            let source = if name.starts_with(DIE_ACTIVITY) { index } else { first };
            let reading = node.set(&[format!("{name}:device={source}")]).ok()?.read()[0];
            Some((name, reading.value().filter(|_| reading.status() == Status::Ok)?))
        };
        Some(DeviceSums { device: index, values: names.into_iter().filter_map(value).collect() })
    };
    devices.iter().filter_map(of_device).collect()
}

/// The gauge `activity` and the counters of throttling, for two readings that lie `ns` apart with no reset between.
pub fn events(node: &Smitap, begin: &Sums, end: &Sums, ns: u64) -> Vec<EventSummary> {
    let (ms, mut events) = (ns as f64 / 1e6, Vec::new());
    for (&DeviceSums { device, values: ref before }, after) in begin.iter().zip(end) {
        let rise = |name: &str| after.values.get(name)?.checked_sub(*before.get(name)?);
        // A sum that may have wrapped more than once says nothing.
        let narrow_rise = |name: &str, most_per_ms: f64| {
            rise(name).filter(|_| ms * most_per_ms < WRAP as f64).map(|rise| rise.rem_euclid(WRAP))
        };
        let dies: Vec<_> = before
            .keys()
            .filter(|name| name.starts_with(DIE_ACTIVITY))
            .filter_map(|name| rise(name))
            .collect();
        let busy = match dies.len() {
            0 => narrow_rise(GPU_ACTIVITY, 100.0).map(|rise| rise as f64),
            count => Some(dies.iter().map(|rise| *rise as f64).sum::<f64>() / count as f64),
        };
        // The firmware adds to its sums once in each cycle, which lasts about a millisecond.
        let percent = busy.map(|busy| busy / ms).filter(|percent| (0.0..=105.0).contains(percent));
        if let Some((mut summary, percent)) = empty(node, "activity", device).zip(percent) {
            summary.values.push(percent.min(100.0));
            events.push(summary);
        }
        for name in before.keys().filter(|name| is_throttle_event(name)) {
            if let Some((mut summary, change)) = empty(node, name, device).zip(narrow_rise(name, 1.0)) {
                summary.values.push_repeated(0.0, 2);
                summary.change = Some(change);
                events.push(summary);
            }
        }
    }
    events
}

fn empty(node: &Smitap, name: &str, device: usize) -> Option<EventSummary> {
    let event = node.event(&format!("{name}:device={device}")).ok()?;
    let column = literal!(Column {
        event: name.into(),
        device: Some(device),
        unit: event.unit().into(),
        scope: event.scope().name().into(),
        source: None,
        counter: event.kind() == Kind::Counter,
        detail: true,
    });
    Some(event_summary(&Launch::current().host, column))
}
