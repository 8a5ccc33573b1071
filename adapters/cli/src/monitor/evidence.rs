//! Which events the rules need from a live GPU.

use smitap::findings::{ERROR_EVENTS, is_throttle_event};
use smitap::{Device, Event, Smitap};
use smitap_node::event::evidence::{CYCLES, THROTTLE_FLAGS};
use smitap_trace::rules::{COSTLY_STATES, LINK_STATES, OTHER_STATES, RUN_LIMITS};

use crate::scope::is_first_to_show;

/// The events whose status tells whether a GPU answers. The table's header has no other source to fall back on, so it
/// shows a fault that only the table has.
pub const PROBES: [&str; 2] = ["temperature", "metrics_header_size"];
const GAUGES: [&str; 4] = ["activity", "gfx_activity", "clk_sys_current", "power"];
const THROTTLED_CYCLES: [&str; 5] = [
    "ppt_pwr_violation_acc",
    "socket_thrm_violation_acc",
    "vr_thrm_violation_acc",
    "hbm_thrm_violation_acc",
    "prochot_violation_acc",
];

fn states() -> impl Iterator<Item = &'static str> {
    [&LINK_STATES[..], &RUN_LIMITS, &OTHER_STATES].into_iter().flatten().copied()
}

/// Whether the rules want only an event's latest value.
pub fn is_state(event: &str) -> bool {
    states().chain(COSTLY_STATES).chain([THRESHOLD]).any(|state| state == event)
}

/// Whether an event is among those that [`cheap`] gives.
pub fn is_cheap(event: &str) -> bool {
    is_throttle_event(event) || PROBES.into_iter().chain(GAUGES).chain(states()).any(|name| name == event)
}

/// Each value once: a later die or partition does not have what the first shows for it.
fn events<'a>(node: &Smitap, device: &Device, names: impl Iterator<Item = &'a str>) -> Vec<Event> {
    let events = names.filter_map(|name| node.event(&format!("{name}:device={}", device.index)).ok());
    events.filter(|event| is_first_to_show(node, event)).collect()
}

/// The events that may be read for every sample.
pub fn cheap(node: &Smitap, device: &Device) -> Vec<Event> {
    let throttling = [CYCLES].into_iter().chain(THROTTLED_CYCLES).chain(THROTTLE_FLAGS);
    events(node, device, PROBES.into_iter().chain(GAUGES).chain(throttling).chain(states()))
}

const THRESHOLD: &str = "bad_page_threshold";

/// The counts of errors and bad pages, each read of which makes the driver query the hardware.
pub fn costly(node: &Smitap, device: &Device) -> Vec<Event> {
    if !device.counts_errors() || device.partition > 0 {
        return Vec::new();
    }
    // Only AMD SMI gives the limit of bad pages, and only to root. The library is not started unless that matters.
    let has_bad_pages = || {
        let set = node.set_of(events(node, device, COSTLY_STATES.into_iter().take(1)));
        set.is_ok_and(|mut set| set.read()[0].value() > Some(0))
    };
    let threshold = (rustix::process::geteuid().is_root() && has_bad_pages()).then_some(THRESHOLD);
    events(node, device, ERROR_EVENTS.into_iter().chain(COSTLY_STATES).chain(threshold))
}
