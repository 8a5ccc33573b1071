//! The rules applied to a finished run, and those that only a run has.

use std::collections::HashMap;

use smitap_core::stats::Running;
use smitap_regions::frame::Setting;

use super::finding::{Finding, FindingKind};
use super::gpus::{IDLE_PERCENT, Peers, about, among};
use super::ranks::stragglers;
use crate::job::{EventSummary, Summary, events_by_host};
use crate::rules::{self, GpuFigures};

/// A shorter run may be over before its program has reached a GPU.
const UNUSED_AFTER_S: f64 = 10.0;

/// The figures of each device that the summary has an event of, by host and then by device.
pub fn gpu_figures(summary: &Summary) -> Vec<GpuFigures> {
    figures_by_host(summary).flatten().collect()
}

/// The same host by host, so that those of a large job need not be in memory together.
fn figures_by_host(summary: &Summary) -> impl Iterator<Item = Vec<GpuFigures>> {
    let ranks = ranks_of_devices(summary);
    events_by_host(summary).map(move |events| of_host(summary, &events, &ranks))
}

fn of_host(summary: &Summary, events: &[EventSummary], ranks: &RanksOfDevices) -> Vec<GpuFigures> {
    // A recording without `activity` has the whole GPU's in its place.
    let has_activity = events.iter().any(|event| event.column.event == "activity");
    let (host, devices) = (&events[0].host, events.chunk_by(|a, b| a.column.device == b.column.device));
    let figures = devices.filter_map(|events| {
        let mut gpu = GpuFigures::new(&events[0].host, events[0].column.device?);
        gpu.rank = ranks.get(&(&events[0].host, gpu.device)).copied().flatten();
        for event in events {
            match event.column.event.as_str() {
                name if event.column.counter => {
                    event.change.into_iter().for_each(|change| gpu.add_change(name, change))
                }
                "gfx_activity" if !has_activity => gpu.add_values("activity", &event.values),
                name => gpu.add_values(name, &event.values),
            }
            // The recorder adds this column by itself only for an Instinct.
            if event.column.detail && event.column.event == "pcie_max_width" {
                rules::mark_as_instinct(&mut gpu);
            }
            gpu.add_status(event.status);
        }
        Some(gpu)
    });
    let mut gpus: Vec<_> = figures.collect();
    let devices: Vec<_> = gpus.iter().map(|gpu| gpu.device).collect();
    let place = |device| devices.iter().position(|known| *known == device);
    let settings = summary.settings.range((host.clone(), Setting::default())..);
    for (_, setting) in settings.take_while(|(own, _)| own == host) {
        let mut value = Running::default();
        value.push(setting.value as f64);
        place(setting.device).inspect(|place| gpus[*place].add_values(&setting.event, &value));
    }
    let packages = &summary.packages[summary.packages.partition_point(|package| package.host < *host)..];
    for package in packages.iter().take_while(|package| package.host == *host) {
        let Some(first) = place(package.owner) else { continue };
        for later in package.devices.iter().filter_map(|device| place(*device)) {
            rules::inherit(&mut gpus, later, first);
        }
    }
    gpus
}

/// In a run of several ranks, the rank of each device of each host, or none for one that several have.
type RanksOfDevices<'a> = HashMap<(&'a String, usize), Option<u32>>;

fn ranks_of_devices(summary: &Summary) -> RanksOfDevices<'_> {
    let mut ranks = HashMap::new();
    for (&number, rank) in
        summary.runs.iter().filter(|run| run.by_rank.len() > 1).flat_map(|run| &run.by_rank)
    {
        for &device in &rank.devices {
            ranks.entry((&rank.host, device)).and_modify(|known| *known = None).or_insert(Some(number));
        }
    }
    ranks
}

/// The findings about a run, the gravest first.
pub fn of_summary(summary: &Summary) -> Vec<Finding> {
    judge(summary).unwrap_or_default()
}

/// As [`of_summary`], but `None` if the summary holds nothing that a rule could judge.
pub fn judge(summary: &Summary) -> Option<Vec<Finding>> {
    let has_gauges = |gpu: &GpuFigures| {
        [gpu.activity, gpu.temperature, gpu.memory_used].iter().any(|gauge| gauge.count() > 0)
    };
    let (mut peers, mut is_judged, mut found) = (Peers::default(), false, Vec::new());
    for gpus in figures_by_host(summary) {
        peers.add(&gpus);
        is_judged |= gpus.iter().any(has_gauges);
    }
    let seconds = summary.packages.iter().map(|package| package.elapsed_s).fold(summary.elapsed_s, f64::max);
    let is_unused = seconds >= UNUSED_AFTER_S && peers.busiest < IDLE_PERCENT;
    for gpus in figures_by_host(summary) {
        found.extend(among(&gpus, &peers));
        found.extend(gpus.iter().filter(|_| is_unused).filter_map(|gpu| unused(gpu, peers.many_hosts)));
    }
    found.extend(stragglers(summary));
    found.sort_by_key(|finding| finding.kind);
    (is_judged || !found.is_empty()).then_some(found)
}

/// The finding about a GPU of a long run that kept none of them busy.
fn unused(gpu: &GpuFigures, many_hosts: bool) -> Option<Finding> {
    let mean = gpu.activity.mean()?;
    let predicate = format!("was idle: {mean:.0} % busy on average, and no GPU of the run was busy");
    Some(about(gpu, many_hosts, FindingKind::Idle, &predicate))
}
