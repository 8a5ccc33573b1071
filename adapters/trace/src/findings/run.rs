//! The rules applied to a finished run, and those that only a run has.

use std::collections::HashMap;

use smitap_core::stats::Running;

use super::finding::{Finding, FindingKind};
use super::gpus::{IDLE_PERCENT, about, of_gpus};
use super::ranks::stragglers;
use crate::job::Summary;
use crate::rules::{self, GpuFigures};

/// A shorter run may be over before its program has reached a GPU.
const UNUSED_AFTER_S: f64 = 10.0;

/// The figures of each device that the summary has an event of, by host and then by device.
pub fn gpu_figures(summary: &Summary) -> Vec<GpuFigures> {
    // A recording without `activity` has the whole GPU's in its place.
    let has_activity = summary.events.iter().any(|event| event.column.event == "activity");
    let ranks = ranks_of_devices(summary);
    let devices = summary.events.chunk_by(|a, b| (&a.host, a.column.device) == (&b.host, b.column.device));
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
    let places: HashMap<_, _> =
        gpus.iter().enumerate().map(|(place, gpu)| ((gpu.host.clone(), gpu.device), place)).collect();
    let place = |host: &String, device| places.get(&(host.clone(), device)).copied();
    for (host, setting) in &summary.settings {
        let mut value = Running::default();
        value.push(setting.value as f64);
        place(host, setting.device).inspect(|place| gpus[*place].add_values(&setting.event, &value));
    }
    for package in &summary.packages {
        let Some(first) = place(&package.host, package.owner) else { continue };
        for later in package.devices.iter().filter_map(|device| place(&package.host, *device)) {
            rules::inherit(&mut gpus, later, first);
        }
    }
    gpus
}

/// In a run of several ranks, the rank of each device, or none for one that several have.
fn ranks_of_devices(summary: &Summary) -> HashMap<(&String, usize), Option<u32>> {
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
    let gpus = gpu_figures(summary);
    let mut found = of_gpus(&gpus);
    found.extend(unused(&gpus, summary));
    found.extend(stragglers(summary));
    found.sort_by_key(|finding| finding.kind);
    let has_gauges = |gpu: &GpuFigures| {
        [gpu.activity, gpu.temperature, gpu.memory_used].iter().any(|gauge| gauge.count() > 0)
    };
    (!found.is_empty() || gpus.iter().any(has_gauges)).then_some(found)
}

/// The GPUs of a long run that kept none of them busy.
fn unused(gpus: &[GpuFigures], summary: &Summary) -> Vec<Finding> {
    let means = || gpus.iter().filter_map(|gpu| Some((gpu, gpu.activity.mean()?)));
    let seconds = summary.packages.iter().map(|package| package.elapsed_s).fold(summary.elapsed_s, f64::max);
    if seconds < UNUSED_AFTER_S || means().any(|(_, mean)| mean >= IDLE_PERCENT) {
        return Vec::new();
    }
    let many_hosts = summary.nodes().count() > 1;
    let finding = |(gpu, mean): (_, f64)| {
        let predicate = format!("was idle: {mean:.0} % busy on average, and no GPU of the run was busy");
        about(gpu, many_hosts, FindingKind::Idle, &predicate)
    };
    means().map(finding).collect()
}
