//! Why an event has no value, in words.

use smitap_core::{Category, Kind, Metric, Status};

use super::Event;
use super::listing::has;
use super::names::Names;
use crate::error::{Error, Result};
use crate::source::amdsmi;
use crate::source::cpu;
use crate::source::node::Source;
use crate::source::route::Router;

/// The text of a `*_hash` event, whose value is that text's hash.
pub fn text(names: &Names, event: &Event) -> Result<String> {
    names.check(event)?;
    let Some(key) = event.key().filter(|_| event.kind() == Kind::Text) else {
        let reason = "it is a number, and only the *_hash events have text".into();
        return Err(Error::Unavailable { event: event.to_string(), status: Status::Unsupported, reason });
    };
    Router::new(&names.node).text(key, event.device()).map_err(|status| unavailable(names, event, status))
}

pub fn unavailable(names: &Names, event: &Event, status: Status) -> Error {
    Error::Unavailable { event: event.to_string(), status, reason: reason(names, event, status) }
}

/// Why an event has this status, for people to read.
pub fn reason(names: &Names, event: &Event, status: Status) -> String {
    let device = event.device().and_then(|device| names.devices().get(device));
    match status {
        Status::Ok => "read from the device",
        Status::Estimated => "worked out, not measured",
        Status::Unsupported => return why_unsupported(names, event),
        Status::Shared => match device {
            Some(device) if device.package_owner != device.index => {
                return format!("device {} reports it for the whole package", device.package_owner);
            }
            _ => "the package's first die reports it, and that die is not on this node",
        },
        Status::Denied if event.key().is_some_and(cpu::gives) => {
            "it needs root, or read permission for /sys/class/powercap/intel-rapl:*/energy_uj"
        }
        Status::Denied => "it needs root permission, and a /sys that is not mounted read-only to write",
        Status::Asleep => "a GPU is idle or runtime-suspended, and reading this would wake it",
        Status::Busy => "the GPU is being reset, a read of it is stuck, or its table has stopped changing",
        Status::Failed => "the GPU's firmware has stopped answering or has met a fatal error; see dmesg",
        Status::Lost => "the device or its file is gone, or AMD SMI was loaded before a fork",
        Status::Malformed => "the source gave something that cannot be decoded",
        Status::Pending if event.spans_readings() => {
            "it needs two readings, and a new sample from the firmware between them"
        }
        Status::Pending => "the firmware has not taken a new sample yet",
        Status::Undefined => "the formula gives None, divides by zero or is out of range",
        _ => status.name(),
    }
    .into()
}

fn why_formula_is_unsupported(names: &Names, event: &Event) -> String {
    let mut inputs = names
        .link(std::slice::from_ref(event))
        .into_iter()
        .flat_map(|linked| linked.inputs.into_iter().zip(linked.routes));
    match inputs.find(|(_, route)| route.reading.status() == Status::Unsupported) {
        Some((input, _)) => format!("it needs {}: {}", input.name(), why_unsupported(names, &input)),
        None => "it has no formula for this GPU's architecture".into(),
    }
}

fn why_unsupported(names: &Names, event: &Event) -> String {
    let Some(key) = event.key() else { return why_formula_is_unsupported(names, event) };
    let device = event.device().and_then(|device| names.devices().get(device));
    if key.metric() == Metric::ClockLevelSelected && has(names, event) {
        return "the clock is asleep or between two levels, and so at none of them".into();
    }
    if event.category() == Category::Process && !key.row().axes.is_empty() {
        return "no process is in this slot, or the driver and /proc do not give this figure for it".into();
    }
    if cpu::gives(key) && !amdsmi::serves(key) {
        return "this node has no powercap zone, HSMP table, Cray counter or baseboard sensor for it".into();
    }
    let of_counter = [Metric::EnergyConsumed, Metric::EnergyResolution, Metric::EnergyResolutionFine];
    if of_counter.contains(&key.metric()) && device.is_some_and(|device| !device.counts_energy) {
        return "this GPU has no energy counter of a known unit; `energy` estimates it from power".into();
    }
    let in_files = device.is_some_and(|device| Router::new(&names.node).is_in_files(key, device));
    let source = names.node.source;
    if amdsmi::serves(key) && (!in_files || source == Source::Amdsmi) {
        if source == Source::Sysfs {
            return "only AMD SMI gives it, and the source is sysfs".into();
        } else if names.node.is_simulated() {
            return "only AMD SMI gives it, and a simulated node has no library".into();
        } else if let Err(error) = names.node.library_info() {
            return format!("only AMD SMI gives it: {error}");
        }
    }
    "this GPU, driver or library does not report it".into()
}
