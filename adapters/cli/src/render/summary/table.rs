//! A summary for people.

use std::io::{self, Write};

use anyhow::Result;
use smitap::job::{PackageSummary, Summary};
use smitap::{Domain, findings};
use smitap_core::energy::Energy;
use smitap_trace::plan::USUAL_GAUGES;

use super::footprint::{Footprint, JOULES_PER_KWH, Site};
use super::layout::{digits, joules, margin, only_if, section, verdict};
use super::regions::{self, RegionView};
use super::{gpus, origin, statistics};
use crate::render::text::{or_dash, plain, ranges};

/// Beyond this many, packages are shown by node.
const MAX_PACKAGES: usize = 16;
/// From here on, the headline has kWh beside the joules.
const KWH_FROM_JOULES: f64 = 1e5;
const MAX_OUTLIERS: usize = 20;
const MAX_FINDINGS_OF_A_KIND: usize = 5;

/// What a table has beyond the usual.
pub struct Extras<'a> {
    pub sparklines: bool,
    pub regions: RegionView,
    /// Whether it has the statistics of every event. It always has those of the events that a user has added.
    pub statistics: bool,
    /// The names after `-e`, with their qualifiers.
    pub named: &'a [String],
    pub site: Site,
}

pub fn render(summary: &Summary, extras: &Extras<'_>) -> Result<String> {
    let mut out = Vec::new();
    writeln!(out, "{}", headline(summary))?;
    Footprint::new(summary, extras.site).iter().try_for_each(|own| writeln!(out, "{}", own.sentence()))?;
    summary.warnings.iter().try_for_each(|warning| writeln!(out, "warning: {}", plain(warning)))?;
    findings(&mut out, summary)?;
    if summary.runs.len() > 1 {
        runs(&mut out, summary)?;
    }
    regions::render(&mut out, summary, extras.regions)?;
    if summary.traces > 1 {
        nodes(&mut out, summary)?;
    }
    if summary.nodes().count() == 1 || summary.packages.len() <= MAX_PACKAGES {
        gpus::render(&mut out, summary, extras.sparklines, extras.statistics)?;
    }
    domains(&mut out, summary)?;
    // On one node the lines above show the spread already.
    if extras.statistics || summary.nodes().count() > 1 {
        spread(&mut out, summary)?;
    }
    let is_named = |event: &str| {
        extras.named.iter().flat_map(|name| name.split(':')).any(|part| part.eq_ignore_ascii_case(event))
    };
    statistics::render(&mut out, summary, |event| {
        extras.statistics || is_named(event) || !USUAL_GAUGES.contains(&event)
    })?;
    let traces = if summary.traces > 1 { format!(" in {} traces", summary.traces) } else { String::new() };
    let thinned = only_if(
        summary.thinned,
        format_args!("; thinned to {} stored samples, which changes no figure here", summary.stored_samples),
    );
    writeln!(out)?;
    origin::sentence(summary).iter().try_for_each(|line| writeln!(out, "{line}"))?;
    writeln!(out, "{} samples{traces}, {} missed{thinned}", summary.samples, summary.missed_samples)?;
    Ok(String::from_utf8(out)?)
}

/// The energy, the time and the verdict.
pub fn headline(summary: &Summary) -> String {
    let notes = [(!summary.complete, "; INCOMPLETE"), (summary.simulated, "; simulated GPUs")];
    let notes: String = notes.iter().filter(|(applies, _)| *applies).map(|(_, note)| *note).collect();
    let within = only_if(summary.energy.bounds().is_some(), format_args!(" ± {} %", margin(summary.energy)));
    let amount = summary.energy.joules().map_or("Energy".into(), |joules| {
        let kwh =
            only_if(joules >= KWH_FROM_JOULES, format_args!(" ({} kWh)", digits(joules / JOULES_PER_KWH)));
        format!("{} J{within}{kwh}", digits(joules))
    });
    let notes = failure(summary.exit_status()) + &notes;
    let runs = only_if(summary.runs.len() > 1, format_args!(", the sum of {} runs", summary.runs.len()));
    format!("{amount} in {} s{runs}: {}{notes}", digits(summary.elapsed_s), verdict(summary.energy))
}

fn failure(exit_status: Option<u8>) -> String {
    let failure = exit_status.filter(|status| *status != 0);
    failure.map(|status| format!("; FAILED with exit status {status}")).unwrap_or_default()
}

fn findings(out: &mut Vec<u8>, summary: &Summary) -> io::Result<()> {
    let found = findings::of_summary(summary);
    if !found.is_empty() {
        writeln!(out)?;
    }
    for of_kind in found.chunk_by(|a, b| a.kind == b.kind) {
        let (shown, rest) = of_kind.split_at(of_kind.len().min(MAX_FINDINGS_OF_A_KIND));
        shown.iter().try_for_each(|finding| writeln!(out, "{}", plain(&finding.text)))?;
        if !rest.is_empty() {
            writeln!(out, "And {} more of this kind, which --json lists.", rest.len())?;
        }
    }
    Ok(())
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
            margin(run.energy),
            verdict(run.energy) + &only_if(!run.complete, "; INCOMPLETE") + &failure(run.exit_status),
        ]
    });
    section(out, ["JOB", "STEP", "RUN", "TRACES", "SECONDS", "JOULES", "± %", "VERDICT"], rows)
}

fn nodes(out: &mut Vec<u8>, summary: &Summary) -> io::Result<()> {
    let rows = summary.nodes().map(|node| {
        let gpus: usize = node.packages.iter().map(|package| package.devices.len()).sum();
        let watts = node.packages.iter().filter_map(PackageSummary::mean_watts).reduce(|a, b| a + b);
        let (packages, watts) = (node.packages.len().to_string(), or_dash(watts.map(digits)));
        [
            node.host.into(),
            packages,
            gpus.to_string(),
            joules(node.energy),
            margin(node.energy),
            watts,
            verdict(node.energy),
        ]
    });
    section(out, ["NODE", "PACKAGES", "DEVICES", "JOULES", "± %", "MEAN W", "VERDICT"], rows)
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

/// Each domain, summed over the nodes.
fn domains(out: &mut Vec<u8>, summary: &Summary) -> io::Result<()> {
    let row = |domain: Domain| {
        let parts = summary.domains.iter().filter(|part| part.domain == domain);
        let energy: Energy = parts.clone().map(|part| part.energy).sum();
        let note = match (domain, parts.clone().next()?.in_packages) {
            // Only a baseboard's figure comes from a power sensor, and so has no bounds.
            (Domain::Node, _) if energy.bounds().is_none() => "includes the GPUs and their baseboard",
            (Domain::Node, _) => "includes the GPUs and all else",
            (_, true) => "a part of the GPUs' joules",
            (_, false) => "beside the GPUs' joules",
        };
        let nodes = only_if(summary.nodes().count() > 1, parts.count());
        Some([domain.name().into(), nodes, joules(energy), margin(energy), verdict(energy), note.into()])
    };
    section(
        out,
        ["DOMAIN", "NODES", "JOULES", "± %", "VERDICT", "NOTE"],
        Domain::ALL.into_iter().filter_map(row),
    )
}
