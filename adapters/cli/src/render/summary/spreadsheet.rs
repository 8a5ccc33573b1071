//! A summary as CSV, with a row for each of its records.

use anyhow::Result;
use serde::Serialize;

use super::events::EventRecord;
use super::figure::{Figure, Statistics};
use super::footprint::Footprint;
use super::record::SummaryRecord;
use crate::render::text::spreadsheet_text;

/// The columns that every summary has. A row leaves empty those that do not concern it.
#[derive(Default, Serialize)]
pub struct Row {
    pub kind: &'static str,
    host: String,
    devices: String,
    name: String,
    pub elapsed_s: Option<f64>,
    pub energy_j: Option<f64>,
    pub quality: &'static str,
    pub count: Option<u64>,
    unit: String,
    scope: String,
    mean: Option<f64>,
    min: Option<f64>,
    max: Option<f64>,
    stddev: Option<f64>,
    change: Option<i64>,
    /// These two are on every row, so that no filter loses them.
    simulated: bool,
    pub complete: bool,
    pub work: Option<f64>,
    pub joules_per_work: Option<f64>,
    /// An experiment has columns of its own before these, so they are written apart.
    #[serde(skip)]
    pub bounds: Bounds,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Bounds {
    pub energy_low_j: Option<f64>,
    pub energy_high_j: Option<f64>,
}

impl From<&Figure> for Bounds {
    fn from(figure: &Figure) -> Self {
        let [energy_low_j, energy_high_j] =
            [0, 1].map(|side| figure.energy_bounds_j.map(|bounds| bounds[side]));
        Self { energy_low_j, energy_high_j }
    }
}

impl Row {
    pub fn new(summary: &SummaryRecord, kind: &'static str, name: &str) -> Self {
        Self {
            kind,
            name: spreadsheet_text(name).into(),
            simulated: summary.simulated,
            complete: summary.complete,
            ..Self::default()
        }
    }

    pub fn with(self, elapsed_s: Option<f64>, figure: &Figure) -> Self {
        Self { elapsed_s, energy_j: figure.energy_j, quality: figure.quality, bounds: figure.into(), ..self }
    }

    fn on(self, host: &str, devices: &[usize]) -> Self {
        let devices: Vec<_> = devices.iter().map(usize::to_string).collect();
        Self { host: spreadsheet_text(host).into(), devices: devices.join(" "), ..self }
    }

    fn of_event<Values>(summary: &SummaryRecord, kind: &'static str, event: &EventRecord<Values>) -> Self {
        let (unit, scope) = (spreadsheet_text(event.unit).into(), spreadsheet_text(event.scope).into());
        Self {
            quality: event.status,
            unit,
            scope,
            ..Self::new(summary, kind, event.event).on(event.host, event.device.as_slice())
        }
    }
}

pub fn rows(summary: &SummaryRecord) -> Vec<Row> {
    let row = |kind, name: &str| Row::new(summary, kind, name);
    let mut rows = vec![row("total", "").with(Some(summary.elapsed_s), &summary.figure)];
    // A lone run would only repeat the total.
    rows.extend(summary.runs.iter().filter(|_| summary.runs.len() > 1).map(|run| {
        let name: Vec<_> = run.job.into_iter().chain(run.step).collect();
        Row { complete: run.complete, ..row("run", &name.join(" ")).with(Some(run.elapsed_s), &run.figure) }
    }));
    rows.extend(summary.nodes.iter().map(|node| row("node", "").on(node.host, &[]).with(None, &node.figure)));
    rows.extend(summary.packages.iter().map(|package| {
        row("package", package.name)
            .on(package.host, package.devices)
            .with(Some(package.elapsed_s), &package.figure)
    }));
    rows.extend(
        summary
            .domains
            .iter()
            .map(|part| row("domain", part.domain).on(part.host.unwrap_or(""), &[]).with(None, &part.figure)),
    );
    rows.extend(summary.regions.iter().map(|region| {
        let (count, work, joules_per_work) = (Some(region.count), region.work, region.joules_per_work);
        Row {
            count,
            work,
            joules_per_work,
            ..row("region", region.name).with(Some(region.elapsed_s), &region.figure)
        }
    }));
    rows.extend(summary.kernels.iter().flatten().map(|kernel| Row {
        count: Some(kernel.count),
        ..row("kernel", kernel.name).with(Some(kernel.elapsed_s), &kernel.figure)
    }));
    rows.extend(summary.gauges.iter().map(|gauge| {
        let Statistics { count, mean, min, max, stddev } = gauge.values;
        Row { count: Some(count), mean, min, max, stddev, ..Row::of_event(summary, "gauge", &gauge) }
    }));
    rows.extend(summary.counters.iter().map(|counter| Row {
        count: Some(counter.values.count),
        change: counter.values.change,
        ..Row::of_event(summary, "counter", &counter)
    }));
    if let Some(Footprint { facility_kwh, co2_g, basis }) = &summary.footprint {
        let amounts = [("facility_kwh", "kWh", *facility_kwh), ("co2_g", "g", *co2_g)];
        rows.extend(amounts.into_iter().filter(|(.., mean)| mean.is_some()).map(|(name, unit, mean)| {
            let (unit, scope) = (unit.into(), basis.covers.join(" "));
            Row { mean, unit, scope, quality: basis.quality, ..row("footprint", name) }
        }));
    }
    let failure = summary.exit_status.filter(|status| *status != 0);
    rows.extend(failure.map(|status| row("exit_status", &status.to_string())));
    rows
}

pub fn render(summary: &SummaryRecord) -> Result<String> {
    csv_text(rows(summary).iter().map(|row| (row, row.bounds)))
}

/// The rows, under a header with the names of their fields.
pub fn csv_text(rows: impl Iterator<Item = impl Serialize>) -> Result<String> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    for row in rows {
        csv.serialize(row)?;
    }
    Ok(String::from_utf8(csv.into_inner()?)?)
}
