//! The lines of the panel of findings: the findings of a run, and every check of `health` that warns or fails.

use smitap::Device;
use smitap::findings::{Finding, FindingKind, GpuFigures, of_gpus};
use smitap_trace::rules::Grade;

use crate::monitor::{Check, grouped};
use crate::render::text::ranges;
use crate::render::top::Alarm;

/// Whether a finding already tells of what a check has found.
fn repeats(check: &Check, findings: &[Finding], gpus: &[GpuFigures]) -> bool {
    let is_throttled =
        || findings.iter().any(|found| found.device == check.device && found.kind == FindingKind::Throttled);
    match check.name {
        "throttling" | "slow_clock" => true,
        "temperature" => check.grade == Grade::Warn && is_throttled(),
        "responds" => check.device.is_some_and(|device| gpus[device].failure.is_some()),
        _ => false,
    }
}

/// One line for the partitions of a GPU that have a finding of the same kind, with the figures of the first.
fn joined(findings: &[Finding]) -> Alarm {
    let (first, devices) =
        (&findings[0], Vec::from_iter(findings.iter().filter_map(|finding| finding.device)));
    let text = first.text.replacen(&ranges(&devices[..1]), &ranges(&devices), 1);
    Alarm { devices, is_grave: first.kind <= FindingKind::SlowClock, text }
}

/// The gravest come first.
pub fn of(devices: &[Device], gpus: &[GpuFigures], checks: &[Check]) -> Vec<Alarm> {
    let mut findings = of_gpus(gpus);
    // The checks tell of each link by itself, and also of one that is only slow.
    findings.retain(|finding| finding.kind != FindingKind::Link);
    let troubles =
        checks.iter().filter(|check| check.grade >= Grade::Warn && !repeats(check, &findings, gpus));
    let of_checks = grouped(troubles).into_iter().map(|alike| Alarm {
        is_grave: alike.check.grade == Grade::Fail,
        text: alike.message(),
        devices: alike.devices,
    });
    let gpu = |finding: &Finding| finding.device.map(|device| devices[device].pci);
    let alike = findings.chunk_by(|a, b| a.kind == b.kind && a.device != b.device && gpu(a) == gpu(b));
    let mut alarms: Vec<_> = of_checks.chain(alike.map(joined)).collect();
    alarms.sort_by_key(|alarm| !alarm.is_grave);
    alarms
}
