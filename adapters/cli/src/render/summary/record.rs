//! A summary for programs. These records are its JSON, and the rows of its CSV are made from them.

use anyhow::Result;
use indexmap::IndexMap;
use serde::{Serialize, Serializer};
use smitap::findings::{self, Finding};
use smitap::job::{DomainSummary, PackageSummary, PathSummary, RegionSummary, RunSummary, Setting, Summary};

use super::events::{EventRecords, Rise};
use super::figure::{Figure, Statistics, rounded};
use super::footprint::{Footprint, Site};
use super::origin::started;
use crate::kernels::{KernelReport, KernelSummary};

/// A record as indented JSON, with a newline after it.
pub fn json_text(record: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(record)? + "\n")
}

#[derive(Serialize)]
pub struct SummaryRecord<'a> {
    pub elapsed_s: f64,
    #[serde(flatten)]
    pub figure: Figure,
    pub simulated: bool,
    pub complete: bool,
    pub exit_status: Option<u8>,
    #[serde(flatten)]
    pub footprint: Option<Footprint>,
    warnings: &'a [String],
    findings: Option<Vec<FindingRecord>>,
    traces: usize,
    samples: u64,
    stored_samples: u64,
    thinned: bool,
    missed_samples: u64,
    pub runs: Vec<RunRecord<'a>>,
    pub packages: PackageRecords<'a>,
    pub nodes: Vec<NodeRecord<'a>>,
    pub domains: Vec<DomainRecord<'a>>,
    #[serde(serialize_with = "settings_of")]
    settings: &'a Summary,
    spread: Option<SpreadRecord<'a>>,
    pub regions: Vec<RegionRecord<'a>>,
    tree: Vec<PathRecord<'a>>,
    outside_j: Option<f64>,
    pub gauges: EventRecords<'a, Statistics>,
    pub counters: EventRecords<'a, Rise>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernels: Option<Vec<KernelRecord<'a>>>,
}

impl<'a> SummaryRecord<'a> {
    pub fn new(summary: &'a Summary) -> Self {
        let nodes = summary.nodes().map(|node| NodeRecord {
            host: node.host,
            packages: node.packages.len(),
            figure: node.energy.into(),
        });
        let spread = summary.spread().map(|spread| SpreadRecord {
            statistics: (&spread.watts).into(),
            unit: "W",
            median: spread.median_watts,
            outliers: spread.outliers.into_iter().map(PackageRecord::new).collect(),
        });
        Self {
            elapsed_s: summary.elapsed_s,
            figure: summary.energy.into(),
            simulated: summary.simulated,
            complete: summary.complete,
            exit_status: summary.exit_status(),
            footprint: None,
            warnings: &summary.warnings,
            findings: findings::judge(summary)
                .map(|found| found.into_iter().map(FindingRecord::new).collect()),
            traces: summary.traces,
            samples: summary.samples,
            stored_samples: summary.stored_samples,
            thinned: summary.thinned,
            missed_samples: summary.missed_samples,
            runs: summary.runs.iter().map(RunRecord::new).collect(),
            packages: PackageRecords(&summary.packages),
            nodes: nodes.collect(),
            domains: summary.domains.iter().map(DomainRecord::new).collect(),
            settings: summary,
            spread,
            regions: summary.regions.iter().map(RegionRecord::new).collect(),
            tree: summary.tree.iter().map(PathRecord::new).collect(),
            outside_j: summary.outside_joules().map(rounded),
            gauges: EventRecords::gauges(summary),
            counters: EventRecords::counters(summary),
            kernels: None,
        }
    }

    /// The summary with its footprint, if the site has a factor.
    pub fn at_site(summary: &'a Summary, site: Site) -> Self {
        Self { footprint: Footprint::new(summary, site), ..Self::new(summary) }
    }

    /// Adds the kernels, and marks the regions that are in GPU time.
    pub fn with_kernels(mut self, report: &'a KernelReport) -> Self {
        self.regions
            .iter_mut()
            .rev()
            .enumerate()
            .for_each(|(place, region)| region.gpu_time = Some(place < report.ranges));
        Self { kernels: Some(report.kernels.iter().map(KernelRecord::new).collect()), ..self }
    }
}

#[derive(Serialize)]
struct FindingRecord {
    kind: &'static str,
    host: Option<String>,
    device: Option<usize>,
    rank: Option<u32>,
    text: String,
}

impl FindingRecord {
    fn new(Finding { kind, host, device, rank, text, .. }: Finding) -> Self {
        Self { kind: kind.name(), host: host.into(), device, rank, text }
    }
}

#[derive(Serialize)]
pub struct RunRecord<'a> {
    pub job: Option<&'a str>,
    pub step: Option<&'a str>,
    command: Option<&'a str>,
    argv: Option<&'a [String]>,
    started: Option<String>,
    version: Option<&'a str>,
    driver: Option<&'a str>,
    pub exit_status: Option<u8>,
    ranks: Option<u32>,
    traces: usize,
    pub elapsed_s: f64,
    pub complete: bool,
    #[serde(flatten)]
    pub figure: Figure,
}

impl<'a> RunRecord<'a> {
    fn new(run: &'a RunSummary) -> Self {
        let &RunSummary { ranks, traces, elapsed_s, complete, energy, exit_status, .. } = run;
        let [job, step, command, version, driver] =
            [&run.job, &run.step, &run.command, &run.version, &run.driver].map(Option::as_deref);
        let (argv, started) = (Some(&run.argv[..]).filter(|argv| !argv.is_empty()), started(run));
        let figure = energy.into();
        Self {
            job,
            step,
            command,
            argv,
            started,
            version,
            driver,
            exit_status,
            ranks,
            traces,
            elapsed_s,
            complete,
            figure,
        }
    }
}

#[derive(Serialize)]
pub struct PackageRecord<'a> {
    pub host: &'a str,
    pub devices: &'a [usize],
    shared_with: &'a [usize],
    pci: &'a str,
    pub name: &'a str,
    pub elapsed_s: f64,
    mean_power_w: Option<f64>,
    #[serde(flatten)]
    pub figure: Figure,
}

impl<'a> PackageRecord<'a> {
    fn new(package: &'a PackageSummary) -> Self {
        let PackageSummary { host, devices, shared_with, pci, name, .. } = package;
        let (elapsed_s, mean_power_w) = (package.elapsed_s, package.mean_watts());
        Self { host, devices, shared_with, pci, name, elapsed_s, mean_power_w, figure: package.energy.into() }
    }
}

/// Each record is made as it is written, because a large site has a hundred thousand.
pub struct PackageRecords<'a>(&'a [PackageSummary]);

impl<'a> PackageRecords<'a> {
    pub fn iter(&self) -> impl Iterator<Item = PackageRecord<'a>> {
        self.0.iter().map(PackageRecord::new)
    }
}

impl Serialize for PackageRecords<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.iter())
    }
}

#[derive(Serialize)]
pub struct NodeRecord<'a> {
    pub host: &'a str,
    packages: usize,
    #[serde(flatten)]
    pub figure: Figure,
}

#[derive(Serialize)]
pub struct DomainRecord<'a> {
    pub host: Option<&'a str>,
    pub domain: &'static str,
    in_packages: bool,
    #[serde(flatten)]
    pub figure: Figure,
}

impl<'a> DomainRecord<'a> {
    fn new(part: &'a DomainSummary) -> Self {
        Self {
            host: part.host.as_deref(),
            domain: part.domain.name(),
            in_packages: part.in_packages,
            figure: part.energy.into(),
        }
    }
}

/// The controls and limits of one device.
#[derive(Serialize)]
struct SettingsRecord<'a> {
    host: &'a str,
    device: usize,
    #[serde(flatten)]
    values: IndexMap<&'a str, u64>,
}

fn settings_of<'a, S: Serializer>(summary: &&'a Summary, to: S) -> Result<S::Ok, S::Error> {
    let all: Vec<_> = summary.settings.iter().collect();
    let record = |own: &[&'a (String, Setting)]| {
        let values = own.iter().map(|(_, setting)| (&setting.event[..], setting.value)).collect();
        SettingsRecord { host: &own[0].0, device: own[0].1.device, values }
    };
    to.collect_seq(all.chunk_by(|a, b| (&a.0, a.1.device) == (&b.0, b.1.device)).map(record))
}

#[derive(Serialize)]
struct SpreadRecord<'a> {
    #[serde(flatten)]
    statistics: Statistics,
    unit: &'static str,
    median: f64,
    outliers: Vec<PackageRecord<'a>>,
}

#[derive(Serialize)]
pub struct RegionRecord<'a> {
    pub name: &'a str,
    pub count: u64,
    pub elapsed_s: f64,
    #[serde(flatten)]
    pub figure: Figure,
    pub work: Option<f64>,
    pub joules_per_work: Option<f64>,
    domains: Vec<DomainRecord<'a>>,
    below_resolution: u64,
    unfinished: bool,
    ranks: u64,
    rank_elapsed_s: Statistics,
    rank_energy_j: Statistics,
    #[serde(skip_serializing_if = "Option::is_none")]
    gpu_time: Option<bool>,
}

impl<'a> RegionRecord<'a> {
    fn new(region: &'a RegionSummary) -> Self {
        Self {
            name: &region.name,
            count: region.calls,
            elapsed_s: region.elapsed_s(),
            figure: region.energy.into(),
            work: region.work,
            joules_per_work: region.joules_per_work(),
            domains: region.domains.iter().map(DomainRecord::new).collect(),
            below_resolution: region.short_calls,
            unfinished: region.unfinished,
            ranks: region.rank_seconds.count(),
            rank_elapsed_s: (&region.rank_seconds).into(),
            rank_energy_j: (&region.rank_joules).into(),
            gpu_time: None,
        }
    }
}

/// A row of the call tree. Its bounds and its verdict are those of its share.
#[derive(Serialize)]
struct PathRecord<'a> {
    name: &'a str,
    count: u64,
    elapsed_s: f64,
    share_j: Option<f64>,
    self_j: Option<f64>,
    energy_bounds_j: Option<[f64; 2]>,
    quality: &'static str,
    doubts: Vec<&'static str>,
    allocated: bool,
    children: Vec<PathRecord<'a>>,
}

impl<'a> PathRecord<'a> {
    fn new(path: &'a PathSummary) -> Self {
        let Figure { energy_j, energy_bounds_j, quality, doubts } = path.share.into();
        Self {
            name: &path.name,
            count: path.calls,
            elapsed_s: path.elapsed_s(),
            share_j: energy_j,
            self_j: path.self_joules().map(rounded),
            energy_bounds_j,
            quality,
            doubts,
            allocated: path.is_allocated,
            children: path.children.iter().map(Self::new).collect(),
        }
    }
}

#[derive(Serialize)]
pub struct KernelRecord<'a> {
    pub name: &'a str,
    pub count: u64,
    pub elapsed_s: f64,
    #[serde(flatten)]
    pub figure: Figure,
    overlapped: bool,
}

impl<'a> KernelRecord<'a> {
    fn new(kernel: &'a KernelSummary) -> Self {
        let figure = Figure {
            quality: kernel.quality(),
            doubts: kernel.verdict.doubts().collect(),
            ..kernel.energy.into()
        };
        Self {
            name: &kernel.name,
            count: kernel.calls,
            elapsed_s: kernel.ns as f64 / 1e9,
            figure,
            overlapped: kernel.overlapped,
        }
    }
}
