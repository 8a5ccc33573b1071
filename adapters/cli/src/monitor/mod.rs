//! Applies the rules to a live node. `health`, `top` and `serve` differ only in how they get their readings.

pub mod census;
mod check;
pub mod evidence;
mod window;

pub use check::{Alike, Check, grouped};
use smitap::findings::GpuFigures;
use smitap::{Device, Smitap};
use smitap_node::gpus::abandoned_settings;
use smitap_trace::rules::{self, CHECKS, Grade, Rule};
pub use window::{Answer, FIRST_STEPS, Window};

use crate::deadline::no_answer;

/// The figures of each of the node's devices.
pub fn figures(node: &Smitap, windows: &[&Window]) -> Vec<GpuFigures> {
    let mut gpus: Vec<_> = node.devices().iter().map(|device| GpuFigures::new("", device.index)).collect();
    windows.iter().for_each(|window| window.add_to(&mut gpus));
    for device in node.devices() {
        if device.is_instinct() {
            rules::mark_as_instinct(&mut gpus[device.index]);
        }
        rules::inherit(&mut gpus, device.index, device.package_owner);
    }
    gpus
}

/// Every check of every GPU, under the number of its first partition. A GPU that no window has did not answer.
pub fn checks(node: &Smitap, windows: &[&Window], gpus: &[GpuFigures]) -> Vec<Check> {
    let (best_pace, abandoned, mut checks) = (rules::best_pace(gpus), abandoned_settings(node), Vec::new());
    for partitions in node.devices().chunk_by(|a, b| a.pci == b.pci) {
        let first = partitions[0].index;
        let answer =
            gpus[first].failure.map(Answer::Faulty).or_else(|| windows.iter().find_map(|w| w.answer(first)));
        let responds = responds(node, first, answer.unwrap_or(Answer::Late));
        let has_failed = responds.0 == Grade::Fail;
        checks.push(Check::new(Some(first), "responds", responds));
        checks.extend(CHECKS.map(|(name, rule)| match has_failed {
            true => Check::new(Some(first), name, (Grade::Unknown, "the GPU does not respond".into())),
            false => apply(name, rule, partitions, gpus, best_pace),
        }));
        let left: Vec<_> =
            abandoned.iter().filter(|(device, _)| *device == first).map(|(_, text)| &**text).collect();
        let settings = match left.is_empty() {
            true => (Grade::Pass, "no run has left a setting behind".into()),
            false => (Grade::Warn, left.join("; ")),
        };
        checks.push(Check::new(Some(first), "settings", settings));
    }
    checks
}

/// The worst result among a GPU's partitions. Most rules find their events on the first alone.
fn apply(
    name: &'static str,
    rule: Rule,
    partitions: &[Device],
    gpus: &[GpuFigures],
    best_pace: f64,
) -> Check {
    let judged = partitions.iter().rev().map(|partition| rule(&gpus[partition.index], best_pace));
    let worst =
        judged.max_by_key(|judged| judged.as_ref().ok().map(|(grade, _)| (*grade != Grade::Unknown, *grade)));
    let device = Some(partitions[0].index);
    match worst.expect("a GPU has a partition") {
        Ok(judgement) => Check::new(device, name, judgement),
        Err(event) => {
            Check { lacks: Some(event), ..Check::new(device, name, (Grade::Unknown, String::new())) }
        }
    }
}

fn responds(node: &Smitap, device: usize, answer: Answer) -> (Grade, String) {
    let reason = |status| {
        let event = node.event(&format!("{}:device={device}", evidence::PROBES[0]));
        event.map_or_else(|error| error.to_string(), |event| node.reason(&event, status))
    };
    match answer {
        Answer::Given => (Grade::Pass, "its sensors answer".into()),
        Answer::Withheld(status) => (Grade::Unknown, reason(status)),
        Answer::Faulty(status) => (Grade::Fail, format!("{status}: {}", reason(status))),
        Answer::Late => (Grade::Fail, format!("{}: {}", no_answer(), reason(smitap::Status::Busy))),
    }
}
