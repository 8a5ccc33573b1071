//! The results of a job.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use smitap_core::energy::Energy;
use smitap_core::stats::{OutlierTest, Running};
use smitap_regions::account::{
    DomainSummary, EventSummary, PackageSummary, PathSummary, RankSummary, RegionSummary, remainder,
};
use smitap_regions::frame::Setting;

use super::packed_events::PackedEvents;

/// What `smitap stat` and `smitap report` print.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// How long at least one trace was recording, on the node where that was longest.
    pub elapsed_s: f64,
    /// The first and the last sample, in nanoseconds since 1970.
    pub span_ns: (u64, u64),
    /// All packages together.
    pub energy: Energy,
    /// Whether any of it comes from simulated GPUs.
    pub simulated: bool,
    /// How many recordings it is made of.
    pub traces: usize,
    /// Frames in all of them.
    pub samples: u64,
    /// Whether a trace was thinned. The figures come from every sample all the same.
    pub thinned: bool,
    /// The samples that the traces hold one by one.
    pub stored_samples: u64,
    /// Samples that were due and not taken.
    pub missed_samples: u64,
    /// Whether nothing is known to be missing.
    pub complete: bool,
    /// What is missing or was ignored.
    pub warnings: Vec<String>,
    /// One for each job and step among the traces, the earliest first.
    pub runs: Vec<RunSummary>,
    /// By host, then by device.
    pub packages: Vec<PackageSummary>,
    /// The rest of each node, by host. `energy` includes only those that are [in the packages](DomainSummary::in_packages).
    pub domains: Vec<DomainSummary>,
    /// The caps and clock limits at the start of each trace, with their hosts. Traces of format 1 have none.
    pub settings: BTreeSet<(String, Setting)>,
    /// Every event but the packages' energy, by host, then by device.
    pub events: Vec<EventSummary>,
    /// In place of `events`, in a summary that the command has asked to be compact.
    pub(crate) packed_events: Vec<PackedEvents>,
    /// In order of first appearance.
    pub regions: Vec<RegionSummary>,
    /// The roots of the call tree, the largest share first.
    pub tree: Vec<PathSummary>,
}

/// A summary's events host by host, whether they are packed or not.
pub fn events_by_host(summary: &Summary) -> impl Iterator<Item = Cow<'_, [EventSummary]>> {
    let plain = summary.events.chunk_by(|a, b| a.host == b.host).map(Cow::from);
    plain.chain(summary.packed_events.iter().map(|packed| packed.events()))
}

/// The traces of one launch of a program.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RunSummary {
    /// The job, if a scheduler or launcher named it.
    pub job: Option<String>,
    /// The step within the job.
    pub step: Option<String>,
    /// The program of its first trace.
    pub command: Option<String>,
    /// That program and its arguments, without what looked like a secret. Older traces have none.
    pub argv: Vec<String>,
    /// The version of smitap that recorded it.
    pub version: Option<String>,
    /// The amdgpu driver's version.
    pub driver: Option<String>,
    /// How the command ended, with 128 added for a signal. Of several ranks, the first that failed counts.
    /// A program that records itself has none.
    pub exit_status: Option<u8>,
    /// How many ranks the launcher started.
    pub ranks: Option<u32>,
    /// How many recordings it is made of.
    pub traces: usize,
    /// The names of their files, sorted.
    pub files: Vec<String>,
    /// Its first sample, in nanoseconds since 1970.
    pub start_ns: u64,
    /// How long at least one of its traces was recording, on the node where that was longest.
    pub elapsed_s: f64,
    /// What its packages used, each counted once.
    pub energy: Energy,
    /// Whether every rank has a trace, and none is cut.
    pub complete: bool,
    /// The message that names the ranks without a trace.
    pub absence: Option<String>,
    /// The ranks that have a trace of their own.
    pub by_rank: BTreeMap<u32, RankSummary>,
}

impl RunSummary {
    /// Its job and step, or else its first file.
    pub fn name(&self) -> String {
        match (&self.job, &self.step) {
            (Some(job), Some(step)) => format!("job {job} step {step}"),
            (Some(job), None) => format!("job {job}"),
            (None, _) => format!("the run of {}", self.files.first().map_or("this process", String::as_str)),
        }
    }
}

/// The packages of one host.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NodeSummary<'a> {
    /// Its name.
    pub host: &'a str,
    /// Its packages.
    pub packages: &'a [PackageSummary],
    /// What they used.
    pub energy: Energy,
}

/// How the mean power of the packages differs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Spread<'a> {
    /// Mean watts, one value for each package.
    pub watts: Running,
    /// The middle one.
    pub median_watts: f64,
    /// The packages that stand apart from the rest, the farthest first.
    pub outliers: Vec<&'a PackageSummary>,
}

/// The first status that tells of a failure, or else 0 if any is known.
pub(super) fn worst_status(statuses: impl Iterator<Item = Option<u8>>) -> Option<u8> {
    statuses.flatten().reduce(|first, next| if first == 0 { next } else { first })
}

impl Summary {
    /// What the packages used while no call was open on them. With the shares of the tree's roots it makes `energy`.
    pub fn outside_joules(&self) -> Option<f64> {
        Some(remainder(self.energy, &self.tree)?.max(0.0))
    }

    /// The [status](RunSummary::exit_status) of the first run that failed, or else 0 if any is known.
    pub fn exit_status(&self) -> Option<u8> {
        worst_status(self.runs.iter().map(|run| run.exit_status))
    }

    /// The packages, host by host.
    pub fn nodes(&self) -> impl Iterator<Item = NodeSummary<'_>> {
        self.packages.chunk_by(|a, b| a.host == b.host).map(|packages| {
            let energy = packages.iter().map(|package| package.energy).sum();
            NodeSummary { host: &packages[0].host, packages, energy }
        })
    }

    /// The spread between packages, if at least two have a figure.
    pub fn spread(&self) -> Option<Spread<'_>> {
        let known = || self.packages.iter().filter_map(|package| Some((package, package.mean_watts()?)));
        let mut watts = Running::default();
        let mut values: Vec<_> =
            known().map(|(_, value)| value).inspect(|&value| watts.push(value)).collect();
        let norm = OutlierTest::of(&mut values).filter(|_| watts.count() > 1)?;
        let mut outliers: Vec<_> = known().filter(|&(_, value)| norm.is_outlier(value)).collect();
        outliers.sort_by(|a, b| (b.1 - norm.median).abs().total_cmp(&(a.1 - norm.median).abs()));
        let outliers = outliers.into_iter().map(|(package, _)| package).collect();
        Some(Spread { watts, median_watts: norm.median, outliers })
    }
}
