//! A row for each package and each region of the traces that one node recorded at the same time.

use std::borrow::Cow;
use std::io;

use smitap::findings::{GpuFigures, gpu_figures};
use smitap::job::{Header, Launch, PackageSummary};
use smitap_core::energy::Energy;
use smitap_core::stats::Running;
use smitap_trace::job::Part;

use super::output::{Claimed, Output};
use crate::render::parquet::row;
use crate::render::rows::RowWriter;
use crate::render::summary::figure::Figure;

row! {
    TotalRecord<'a> {
        kind: &'static str,
        host: Cow<'a, str>,
        rank: Option<u32>,
        job: Option<Cow<'a, str>>,
        step: Option<Cow<'a, str>>,
        name: Cow<'a, str>,
        pci: Option<Cow<'a, str>>,
        device: Option<usize>,
        unix_ns: u64,
        elapsed_s: f64,
        energy_j: Option<f64>,
        energy_low_j: Option<f64>,
        energy_high_j: Option<f64>,
        quality: &'static str,
        complete: bool,
        simulated: bool,
        calls: Option<u64>,
        work: Option<f64>,
        activity_percent: Option<f64>,
        clock_mhz: Option<f64>,
        max_temperature_c: Option<f64>,
        throttled_percent: Option<f64>,
    }
}

/// What all these traces agree on.
fn common<'a, T: PartialEq>(headers: &[&'a Header], of: impl Fn(&'a Launch) -> Option<T>) -> Option<T> {
    let first = of(&headers.first()?.launch)?;
    headers.iter().all(|header| of(&header.launch).as_ref() == Some(&first)).then_some(first)
}

/// The fields that packages and regions both have. `headers` are those of the traces that measured this energy.
fn record<'a>(
    writer: &RowWriter<Claimed>,
    part: &'a Part,
    headers: &[&'a Header],
    energy: Energy,
) -> TotalRecord<'a> {
    let (summary, Figure { energy_j, energy_bounds_j, quality, .. }) = (&part.summary, energy.into());
    TotalRecord {
        host: writer
            .text(summary.packages.first().map_or(&part.headers[0].launch.host, |package| &package.host)),
        rank: common(headers, |launch| launch.rank),
        job: common(headers, |launch| launch.job.as_deref()).map(|job| writer.text(job)),
        step: common(headers, |launch| launch.step.as_deref()).map(|step| writer.text(step)),
        unix_ns: summary.span_ns.0,
        energy_j,
        energy_low_j: energy_bounds_j.map(|bounds| bounds[0]),
        energy_high_j: energy_bounds_j.map(|bounds| bounds[1]),
        quality,
        complete: summary.complete,
        simulated: summary.simulated,
        ..TotalRecord::default()
    }
}

fn has_part_of(header: &Header, package: &PackageSummary) -> bool {
    header.gpus.iter().any(|gpu| gpu.in_job && gpu.package_owner == package.owner)
}

pub fn write(output: &mut Output, part: &Part) -> io::Result<()> {
    let (writer, figures) = (output.writer::<TotalRecord>()?, gpu_figures(&part.summary));
    for package in &part.summary.packages {
        let headers: Vec<_> = part.headers.iter().filter(|header| has_part_of(header, package)).collect();
        let gpus = || {
            figures.iter().filter(|gpu| gpu.device == package.owner || package.devices.contains(&gpu.device))
        };
        let pooled = |gauge: fn(&GpuFigures) -> &Running| {
            let mut all = Running::default();
            gpus().for_each(|gpu| all.merge(gauge(gpu)));
            all
        };
        writer.row(&TotalRecord {
            kind: "package",
            name: writer.text(&package.name),
            pci: Some(writer.text(&package.pci)),
            device: Some(package.owner),
            elapsed_s: package.elapsed_s,
            activity_percent: pooled(|gpu| &gpu.activity).mean(),
            clock_mhz: pooled(|gpu| &gpu.clock).mean(),
            max_temperature_c: pooled(|gpu| &gpu.temperature).max().map(|peak| peak / 1e3),
            throttled_percent: gpus()
                .flat_map(GpuFigures::throttling)
                .map(|(_, share)| 100.0 * share)
                .reduce(f64::max),
            ..record(writer, part, &headers, package.energy)
        })?;
    }
    let headers: Vec<_> = part.headers.iter().collect();
    for region in &part.summary.regions {
        writer.row(&TotalRecord {
            kind: "region",
            rank: region.by_rank.keys().next().copied().filter(|_| region.rank_seconds.count() == 1),
            name: writer.text(&region.name),
            elapsed_s: region.elapsed_s(),
            calls: Some(region.calls),
            work: region.work,
            ..record(writer, part, &headers, region.energy)
        })?;
    }
    Ok(())
}
