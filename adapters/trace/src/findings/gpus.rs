//! The rules about GPUs.

use smitap_core::Status;

use super::finding::{Finding, FindingKind};
use crate::rules::{self, GpuFigures, Grade};

/// A GPU is idle if its mean activity is under this.
pub(super) const IDLE_PERCENT: f64 = 5.0;
/// An idle GPU is a finding only if another GPU's mean activity reaches this.
const BUSY_PERCENT: f64 = 20.0;
/// The share of its memory from which a GPU is nearly full.
const FULL_SHARE: f64 = 0.95;
const GIB: f64 = (1u64 << 30) as f64;

/// The findings about some GPUs that were watched over the same time, the gravest first.
pub fn of_gpus(gpus: &[GpuFigures]) -> Vec<Finding> {
    let mut peers = Peers::default();
    peers.add(gpus);
    among(gpus, &peers)
}

/// What a GPU is held against.
#[derive(Default)]
pub(super) struct Peers {
    first_host: Option<String>,
    pub many_hosts: bool,
    /// The highest mean activity.
    pub busiest: f64,
    best_pace: f64,
}

impl Peers {
    pub fn add(&mut self, gpus: &[GpuFigures]) {
        for gpu in gpus {
            self.many_hosts |= *self.first_host.get_or_insert_with(|| gpu.host.clone()) != gpu.host;
            self.busiest = self.busiest.max(gpu.activity.mean().unwrap_or(0.0));
        }
        self.best_pace = self.best_pace.max(rules::best_pace(gpus));
    }
}

/// The findings about some of the peers.
pub(super) fn among(gpus: &[GpuFigures], peers: &Peers) -> Vec<Finding> {
    let (&Peers { many_hosts, busiest, best_pace, .. }, mut found) = (peers, Vec::new());
    for gpu in gpus {
        let predicates = [
            (FindingKind::Errors, failure(gpu)),
            (FindingKind::Errors, errors(gpu)),
            (FindingKind::Link, links(gpu)),
            (FindingKind::Throttled, throttled(gpu)),
            (FindingKind::SlowClock, slow_clock(gpu, best_pace)),
            (FindingKind::Idle, idle(gpu, busiest)),
            (FindingKind::MemoryFull, memory_full(gpu)),
        ];
        found.extend(
            predicates.into_iter().filter_map(|(kind, text)| Some(about(gpu, many_hosts, kind, &text?))),
        );
    }
    found.sort_by_key(|finding| finding.kind);
    found
}

/// A finding whose sentence has the GPU as its subject.
pub(super) fn about(gpu: &GpuFigures, many_hosts: bool, kind: FindingKind, predicate: &str) -> Finding {
    let host = if many_hosts { format!(" of {}", gpu.host) } else { String::new() };
    let rank = gpu.rank.map(|rank| format!(" (rank {rank})")).unwrap_or_default();
    let text = format!("GPU {}{host}{rank} {predicate}.", gpu.device);
    Finding { kind, host: gpu.host.clone(), device: Some(gpu.device), rank: gpu.rank, text }
}

fn failure(gpu: &GpuFigures) -> Option<String> {
    gpu.failure.map(|status| match status {
        Status::Lost => "was lost: the driver's files for it went away".into(),
        _ => "failed: its firmware stopped answering or met a fatal error".into(),
    })
}

fn errors(gpu: &GpuFigures) -> Option<String> {
    let classes = gpu.errors.iter().zip(["uncorrectable", "deferred", "correctable"]);
    let counts: Vec<_> =
        classes.filter_map(|(count, class)| Some((count.filter(|n| *n > 0)?, class))).collect();
    let noun = if counts.last()?.0 == 1 { "error" } else { "errors" };
    let counts: Vec<_> = counts.iter().map(|(count, class)| format!("{count} {class}")).collect();
    Some(format!("had {} {noun}", counts.join(" and ")))
}

fn links(gpu: &GpuFigures) -> Option<String> {
    let faults: Vec<_> =
        rules::faulty_links(gpu).map(|(kind, why)| format!("a faulty {kind} link ({why})")).collect();
    (!faults.is_empty()).then(|| format!("had {}", faults.join(" and ")))
}

fn slow_clock(gpu: &GpuFigures, best_pace: f64) -> Option<String> {
    let (grade, figures) = rules::slow_clock(gpu, best_pace).ok()?;
    (grade == Grade::Warn).then(|| format!("had a slow clock: {figures}"))
}

fn throttled(gpu: &GpuFigures) -> Option<String> {
    let causes = gpu.throttling().into_iter().filter(|(cause, share)| cause.matters_at(*share));
    let causes: Vec<_> =
        causes.map(|(cause, share)| format!("by {} {:.0} %", cause.phrase, 100.0 * share)).collect();
    let clock = gpu.clock.mean().map(|mhz| format!("{mhz:.0} MHz"));
    let heat = gpu.temperature.max().map(|peak| format!("{:.0} °C", peak / 1e3));
    let figures: Vec<_> = clock.into_iter().chain(heat).collect();
    let figures = if figures.is_empty() { String::new() } else { format!(" ({})", figures.join(", ")) };
    (!causes.is_empty()).then(|| format!("was throttled {} of the time{figures}", causes.join(" and ")))
}

fn idle(gpu: &GpuFigures, busiest: f64) -> Option<String> {
    let mean = gpu.activity.mean().filter(|mean| *mean < IDLE_PERCENT && busiest >= BUSY_PERCENT)?;
    Some(format!("was idle: {mean:.0} % busy on average, and the busiest GPU {busiest:.0} %"))
}

fn memory_full(gpu: &GpuFigures) -> Option<String> {
    let (peak, total) = (gpu.memory_used.max()?, gpu.memory_total.filter(|total| *total > 0.0)?);
    (peak >= FULL_SHARE * total).then(|| {
        let percent = (100.0 * peak / total).floor();
        format!("nearly filled its memory: {:.1} of {:.1} GiB ({percent} %)", peak / GIB, total / GIB)
    })
}
