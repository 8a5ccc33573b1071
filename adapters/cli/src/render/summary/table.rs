//! A summary for people.

use std::collections::HashMap;
use std::io::{self, Write};

use anyhow::Result;
use smitap::Status;
use smitap::job::{EventSummary, PackageSummary, Summary};
use smitap_core::energy::Energy;
use smitap_core::stats::Running;

use crate::render::human;
use crate::render::text::{or_dash, plain, ranges, table};

/// Beyond this many, packages are shown by node, and each event's devices in one row.
const MAX_PACKAGES: usize = 16;
const MAX_DEVICES: usize = 8;
const MAX_OUTLIERS: usize = 20;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

pub fn render(summary: &Summary, sparklines: bool) -> Result<String> {
    let mut out = Vec::new();
    writeln!(out, "{}", headline(summary))?;
    let traces = if summary.traces > 1 { format!(" in {} traces", summary.traces) } else { String::new() };
    let thinned = only_if(
        summary.thinned,
        format_args!("; thinned to {} stored samples, which changes no figure here", summary.stored_samples),
    );
    writeln!(out, "{} samples{traces}, {} missed{thinned}", summary.samples, summary.missed_samples)?;
    summary.warnings.iter().try_for_each(|warning| writeln!(out, "warning: {}", plain(warning)))?;
    if summary.runs.len() > 1 {
        runs(&mut out, summary)?;
    }
    let node_count = summary.nodes().count();
    if summary.traces > 1 {
        nodes(&mut out, summary)?;
    }
    if node_count == 1 || summary.packages.len() <= MAX_PACKAGES {
        packages(&mut out, summary, sparklines)?;
    }
    spread(&mut out, summary)?;
    regions(&mut out, summary)?;
    events(&mut out, summary, node_count > 1)?;
    Ok(String::from_utf8(out)?)
}

/// The energy, the time and the verdict.
pub fn headline(summary: &Summary) -> String {
    let notes = [(!summary.complete, "; INCOMPLETE"), (summary.simulated, "; simulated GPUs")];
    let notes: String = notes.iter().filter(|(applies, _)| *applies).map(|(_, note)| *note).collect();
    let amount =
        summary.energy.joules().map_or_else(|| "Energy".into(), |_| format!("{} J", joules(summary.energy)));
    let runs = only_if(summary.runs.len() > 1, format_args!(", the sum of {} runs", summary.runs.len()));
    format!("{amount} in {} s{runs}: {}{notes}", digits(summary.elapsed_s), verdict(summary.energy))
}

/// At least four significant digits.
fn digits(value: f64) -> String {
    let places = if value == 0.0 { 0.0 } else { (3.0 - value.abs().log10().floor()).clamp(1.0, 9.0) };
    format!("{value:.0$}", places as usize)
}

fn joules(figure: Energy) -> String {
    or_dash(figure.joules().map(digits))
}

fn verdict(figure: Energy) -> String {
    let doubts: Vec<_> = figure.verdict().doubts().filter(|_| figure.joules().is_some()).collect();
    if doubts.is_empty() { figure.quality().into() } else { doubts.join(", ").replace('_', " ") }
}

/// A table without the columns that have nothing in them, or nothing at all if there are no rows.
fn section<const N: usize>(
    out: &mut Vec<u8>,
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows: Vec<_> = rows.collect();
    let used: Vec<_> = (0..N).filter(|&column| rows.iter().any(|row| !row[column].is_empty())).collect();
    if rows.is_empty() {
        return Ok(());
    }
    writeln!(out)?;
    let header: Vec<_> = used.iter().map(|&column| header[column]).collect();
    table(out, &header, rows.iter().map(|row| used.iter().map(|&column| row[column].clone()).collect()))
}

fn only_if(applies: bool, text: impl ToString) -> String {
    if applies { text.to_string() } else { String::new() }
}

fn runs(out: &mut Vec<u8>, summary: &Summary) -> io::Result<()> {
    let rows = summary.runs.iter().map(|run| {
        let more =
            only_if(run.files.len() > 1, format_args!(" and {} more", run.files.len().saturating_sub(1)));
        let expected = run.ranks.map(|ranks| format!(" of {ranks}")).unwrap_or_default();
        [
            run.job.clone().unwrap_or_default(),
            run.step.clone().unwrap_or_default(),
            or_dash(run.files.first()) + &more,
            format!("{}{expected}", run.traces),
            digits(run.elapsed_s),
            joules(run.energy),
            verdict(run.energy) + &only_if(!run.complete, "; INCOMPLETE"),
        ]
    });
    section(out, ["JOB", "STEP", "RUN", "TRACES", "SECONDS", "JOULES", "VERDICT"], rows)
}

fn nodes(out: &mut Vec<u8>, summary: &Summary) -> io::Result<()> {
    let rows = summary.nodes().map(|node| {
        let gpus: usize = node.packages.iter().map(|package| package.devices.len()).sum();
        let watts = node.packages.iter().filter_map(PackageSummary::mean_watts).reduce(|a, b| a + b);
        let (packages, watts) = (node.packages.len().to_string(), or_dash(watts.map(digits)));
        [node.host.into(), packages, gpus.to_string(), joules(node.energy), watts, verdict(node.energy)]
    });
    section(out, ["NODE", "PACKAGES", "DEVICES", "JOULES", "MEAN W", "VERDICT"], rows)
}

fn packages(out: &mut Vec<u8>, summary: &Summary, sparklines: bool) -> io::Result<()> {
    let row = |package: &PackageSummary| {
        let is_power = |e: &&EventSummary| {
            e.sparkline.is_some() && e.host == package.host && e.column.device == Some(package.owner)
        };
        let power = summary.events.iter().filter(|_| sparklines).find(is_power);
        [
            only_if(summary.traces > 1, &package.host),
            package.pci.clone(),
            ranges(&package.devices),
            ranges(&package.shared_with),
            joules(package.energy),
            or_dash(package.mean_watts().map(digits)),
            verdict(package.energy),
            power.map(sparkline).unwrap_or_default(),
        ]
    };
    let header = ["NODE", "PACKAGE", "DEVICES", "SHARED WITH", "JOULES", "MEAN W", "VERDICT", "POWER"];
    section(out, header, summary.packages.iter().map(row))
}

/// From zero to the peak, so that steady power looks steady.
fn sparkline(power: &EventSummary) -> String {
    let peak = power.values.max().unwrap_or(0.0).max(1.0);
    let bar = |mean: f64| BARS[((mean / peak * 7.0).round() as usize).min(7)];
    power.sparkline.iter().flat_map(|sparkline| sparkline.means()).map(|mean| mean.map_or(' ', bar)).collect()
}

fn spread(out: &mut Vec<u8>, summary: &Summary) -> io::Result<()> {
    let Some(spread) = summary.spread() else { return Ok(()) };
    let [min, max] = [spread.watts.min(), spread.watts.max()].map(|watts| or_dash(watts.map(digits)));
    let (count, median) = (spread.watts.count(), digits(spread.median_watts));
    writeln!(out, "\nMean power of {count} packages: {min} to {max} W, median {median} W")?;
    for package in spread.outliers.iter().take(MAX_OUTLIERS) {
        let (host, devices) = (plain(&package.host), ranges(&package.devices));
        let watts = or_dash(package.mean_watts().map(digits));
        writeln!(out, "outlier: {host} device {devices} ({}) at {watts} W", plain(&package.pci))?;
    }
    match spread.outliers.len().saturating_sub(MAX_OUTLIERS) {
        0 => Ok(()),
        more => writeln!(out, "and {more} more outliers, which --json lists"),
    }
}

fn regions(out: &mut Vec<u8>, summary: &Summary) -> io::Result<()> {
    let has_ranks = summary.regions.iter().any(|region| region.rank_seconds.count() > 1);
    let has_work = summary.regions.iter().any(|region| region.work.is_some());
    let rows = summary.regions.iter().map(|region| {
        let of_ranks = |seconds: Option<f64>| only_if(has_ranks, or_dash(seconds.map(digits)));
        let some_short = (1..region.calls).contains(&region.short_calls);
        let short = only_if(some_short, format_args!(" ({} of the calls)", region.short_calls));
        let verdict = verdict(region.energy).replace("resolution", &format!("resolution{short}"));
        [
            region.name.clone(),
            region.calls.to_string(),
            only_if(has_ranks, region.rank_seconds.count()),
            of_ranks(region.rank_seconds.min()),
            of_ranks(region.rank_seconds.mean()),
            of_ranks(region.rank_seconds.max()),
            digits(region.elapsed_s()),
            joules(region.energy),
            only_if(has_work, or_dash(region.work.map(digits))),
            only_if(has_work, or_dash(region.joules_per_work().map(digits))),
            verdict + &only_if(region.unfinished, "; never ended"),
        ]
    });
    section(
        out,
        [
            "REGION", "CALLS", "RANKS", "MIN S", "MEAN S", "MAX S", "SECONDS", "JOULES", "WORK", "J/WORK",
            "VERDICT",
        ],
        rows,
    )
}

fn events(out: &mut Vec<u8>, summary: &Summary, many_nodes: bool) -> io::Result<()> {
    let (mut groups, mut places) = (Vec::<Vec<&EventSummary>>::new(), HashMap::new());
    for event in summary.events.iter().filter(|event| !event.column.detail) {
        let place = *places.entry(&event.column.event).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(event);
    }
    let pooled = groups.iter().flat_map(|group| {
        group.chunks(if many_nodes || group.len() > MAX_DEVICES { group.len() } else { 1 })
    });
    let header = ["EVENT", "DEVICE", "SCOPE", "COUNT", "MEAN", "MIN", "MAX", "STDDEV", "CHANGE", "NOTE"];
    section(out, header, pooled.map(event_row))
}

/// One event on one device or several.
fn event_row(events: &[&EventSummary]) -> [String; 10] {
    let (column, mut values) = (&events[0].column, Running::default());
    events.iter().for_each(|event| values.merge(&event.values));
    let statistic = |value: Option<f64>| {
        only_if(!column.counter, or_dash(value.map(|v| human::statistic(v, &column.unit))))
    };
    let change = events.iter().filter_map(|event| event.change).reduce(i64::saturating_add);
    let missing: u64 = events.iter().map(|event| event.missing).sum();
    let status = events.iter().map(|event| event.status).find(|status| *status != Status::Ok);
    [
        column.event.clone(),
        if events.len() > 1 { format!("all {}", events.len()) } else { or_dash(column.device) },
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
