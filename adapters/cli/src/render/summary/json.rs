//! A summary for programs.

use serde_json::{Map, Value, json};
use smitap::findings::{self, Finding};
use smitap::job::{DomainSummary, EventSummary, PackageSummary, RegionSummary, RunSummary, Summary};
use smitap_core::energy::Energy;
use smitap_core::stats::Running;
use smitap_regions::frame::Setting;

pub fn render(summary: &Summary) -> Value {
    let nodes = summary.nodes().map(|node| {
        object([json!({"host": node.host, "packages": node.packages.len()}), figure(node.energy)])
    });
    let spread = summary.spread().map(|spread| {
        let outliers: Value = spread.outliers.iter().copied().map(package).collect();
        let own = json!({"unit": "W", "median": spread.median_watts, "outliers": outliers});
        object([statistics(&spread.watts), own])
    });
    let events = |counter| summary.events.iter().filter(move |e| e.column.counter == counter).map(event);
    let rest = json!({
        "simulated": summary.simulated,
        "complete": summary.complete,
        "warnings": summary.warnings,
        "findings": findings::judge(summary).map(|found| found.iter().map(finding).collect::<Value>()),
        "traces": summary.traces,
        "samples": summary.samples,
        "stored_samples": summary.stored_samples,
        "thinned": summary.thinned,
        "missed_samples": summary.missed_samples,
        "runs": summary.runs.iter().map(run).collect::<Value>(),
        "packages": summary.packages.iter().map(package).collect::<Value>(),
        "nodes": nodes.collect::<Value>(),
        "domains": summary.domains.iter().map(domain).collect::<Value>(),
        "settings": settings(summary),
        "spread": spread,
    });
    // These can be very long, and `json!` would copy them.
    let lists: [(_, Value); 3] = [
        ("regions", summary.regions.iter().map(region).collect()),
        ("gauges", events(false).collect()),
        ("counters", events(true).collect()),
    ];
    object([json!({"elapsed_s": summary.elapsed_s}), figure(summary.energy), rest, Value::from_iter(lists)])
}

/// The members of several objects, in one.
pub fn object<const N: usize>(parts: [Value; N]) -> Value {
    let members = |part| if let Value::Object(members) = part { members } else { Map::new() };
    Value::Object(parts.into_iter().flat_map(members).collect())
}

pub fn figure(figure: Energy) -> Value {
    // Digits below a microjoule come from adding floats, not from the sensor.
    let joules = figure.joules().map(|joules| (joules * 1e6).round() / 1e6);
    json!({"energy_j": joules, "quality": figure.quality(), "doubts": figure.verdict().doubts().collect::<Value>()})
}

fn statistics(values: &Running) -> Value {
    let stddev = values.variance().map(f64::sqrt);
    json!({"count": values.count(), "mean": values.mean(), "min": values.min(), "max": values.max(), "stddev": stddev})
}

/// One record for each device.
fn settings(summary: &Summary) -> Value {
    let all: Vec<_> = summary.settings.iter().collect();
    let record = |own: &[&(String, Setting)]| {
        let values = own.iter().map(|(_, setting)| (&setting.event, setting.value)).collect();
        object([json!({"host": own[0].0, "device": own[0].1.device}), values])
    };
    all.chunk_by(|a, b| (&a.0, a.1.device) == (&b.0, b.1.device)).map(record).collect()
}

fn finding(finding: &Finding) -> Value {
    let Finding { kind, host, device, rank, text, .. } = finding;
    json!({"kind": kind.name(), "host": host, "device": device, "rank": rank, "text": text})
}

fn run(run: &RunSummary) -> Value {
    let own = json!({
        "job": run.job,
        "step": run.step,
        "command": run.command,
        "ranks": run.ranks,
        "traces": run.traces,
        "elapsed_s": run.elapsed_s,
        "complete": run.complete,
    });
    object([own, figure(run.energy)])
}

fn package(package: &PackageSummary) -> Value {
    let own = json!({
        "host": package.host,
        "devices": package.devices,
        "shared_with": package.shared_with,
        "pci": package.pci,
        "name": package.name,
        "elapsed_s": package.elapsed_s,
        "mean_power_w": package.mean_watts(),
    });
    object([own, figure(package.energy)])
}

fn domain(domain: &DomainSummary) -> Value {
    let own = json!({"host": domain.host, "domain": domain.domain.name(), "in_packages": domain.in_packages});
    object([own, figure(domain.energy)])
}

fn region(region: &RegionSummary) -> Value {
    let own = json!({"name": region.name, "count": region.calls, "elapsed_s": region.elapsed_s()});
    let rest = json!({
        "work": region.work,
        "joules_per_work": region.joules_per_work(),
        "domains": region.domains.iter().map(domain).collect::<Value>(),
        "below_resolution": region.short_calls,
        "unfinished": region.unfinished,
        "ranks": region.rank_seconds.count(),
        "rank_elapsed_s": statistics(&region.rank_seconds),
        "rank_energy_j": statistics(&region.rank_joules),
    });
    object([own, figure(region.energy), rest])
}

fn event(event: &EventSummary) -> Value {
    let column = &event.column;
    let own = json!({
        "host": event.host,
        "event": column.event,
        "device": column.device,
        "scope": column.scope,
        "unit": column.unit,
        "status": event.status.name(),
        "missing": event.missing,
    });
    let change = json!({"count": event.values.count(), "change": event.change});
    object([own, if column.counter { change } else { statistics(&event.values) }])
}
