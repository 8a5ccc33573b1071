//! The results of a job.

use std::collections::BTreeMap;

use std::collections::BTreeSet;

use smitap_core::Status;
use smitap_core::energy::Energy;
use smitap_core::stats::{OutlierTest, Running, Sparkline};

use smitap_node::source::cpu::domains::Domain;
use smitap_regions::frame::{Column, Header, Setting};

/// What `smitap stat` and `smitap report` print.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// How long at least one trace was recording.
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
    /// In order of first appearance.
    pub regions: Vec<RegionSummary>,
}

/// The CPUs, the memory or the whole of a node.
#[derive(Clone, Debug)]
pub struct DomainSummary {
    /// Its node. In a region it is none, and the figure is the sum over all nodes.
    pub host: Option<String>,
    /// Which of them it is.
    pub domain: Domain,
    /// What it used.
    pub energy: Energy,
    /// Whether the energy of the GPUs' packages includes it, as on MI300A.
    pub in_packages: bool,
}

/// The traces of one launch of a program.
#[derive(Clone, Debug, Default)]
pub struct RunSummary {
    /// The job, if a scheduler or launcher named it.
    pub job: Option<String>,
    /// The step within the job.
    pub step: Option<String>,
    /// The program of its first trace.
    pub command: Option<String>,
    /// How many ranks the launcher started.
    pub ranks: Option<u32>,
    /// How many recordings it is made of.
    pub traces: usize,
    /// The names of their files, sorted.
    pub files: Vec<String>,
    /// Its first sample, in nanoseconds since 1970.
    pub start_ns: u64,
    /// How long at least one of its traces was recording.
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

/// One rank's part in a run or a region.
#[derive(Clone, Debug, Default)]
pub struct RankSummary {
    /// Its node.
    pub host: String,
    /// Its devices.
    pub devices: Vec<usize>,
    /// How long its trace is, or how long it was in the region.
    pub seconds: f64,
}

impl RankSummary {
    /// The rank that has recorded a trace, before any of its time is counted.
    pub(super) fn of(header: &Header, host: &str) -> Self {
        let devices = header.gpus.iter().filter(|gpu| gpu.in_job).map(|gpu| gpu.device).collect();
        Self { host: host.into(), devices, seconds: 0.0 }
    }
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

/// One physical package.
#[derive(Clone, Debug, Default)]
pub struct PackageSummary {
    /// Its node.
    pub host: String,
    /// The address of the device that reports its energy.
    pub pci: String,
    /// That device's number.
    pub owner: usize,
    /// Its model.
    pub name: String,
    /// Its devices that are the job's.
    pub devices: Vec<usize>,
    /// Its other devices, whose energy cannot be told apart from the job's.
    pub shared_with: Vec<usize>,
    /// How long it was watched.
    pub elapsed_s: f64,
    /// What it used in that time.
    pub energy: Energy,
}

impl PackageSummary {
    /// Its energy divided by its time.
    pub fn mean_watts(&self) -> Option<f64> {
        self.energy.joules().filter(|_| self.elapsed_s > 0.0).map(|joules| joules / self.elapsed_s)
    }
}

/// One event on one device, in the event's own unit.
#[derive(Clone, Debug)]
pub struct EventSummary {
    /// Its node.
    pub host: String,
    /// The event.
    pub column: Column,
    /// The samples that had a value.
    pub values: Running,
    /// For a counter, how far it rose.
    pub change: Option<i64>,
    /// The samples that had none.
    pub missing: u64,
    /// `ok`, or the latest other status.
    pub status: Status,
    /// For `power`, its course over time.
    pub sparkline: Option<Box<Sparkline>>,
}

/// All calls of one region.
#[derive(Clone, Debug, Default)]
pub struct RegionSummary {
    /// Its name.
    pub name: String,
    /// How often it was begun.
    pub calls: u64,
    /// How many of the calls were below the sensor's resolution.
    pub short_calls: u64,
    /// Whether a call was still open at the last sample. It counts up to there.
    pub unfinished: bool,
    /// The time during which at least one call was open, in any process.
    pub active_ns: u64,
    /// The work that the program has declared, if any.
    pub work: Option<f64>,
    /// What the packages used while at least one call was open on them.
    pub energy: Energy,
    /// What the rest of the nodes used meanwhile.
    pub domains: Vec<DomainSummary>,
    /// For each rank, the time during which at least one of its calls was open.
    pub rank_seconds: Running,
    /// For each rank, what its packages used in that time. Ranks on one package each see all of it.
    pub rank_joules: Running,
    /// The ranks whose numbers are known.
    pub by_rank: BTreeMap<u32, RankSummary>,
}

impl RegionSummary {
    /// The time during which at least one call was open, in any process. The energy covers the same span.
    pub fn elapsed_s(&self) -> f64 {
        self.active_ns as f64 / 1e9
    }

    /// Its energy divided by its work, if it has both.
    pub fn joules_per_work(&self) -> Option<f64> {
        Some(self.energy.joules()? / self.work.filter(|work| *work > 0.0)?)
    }
}

/// One call of a region, by itself.
#[derive(Clone, Debug, Default)]
pub struct CallSummary {
    /// Its length.
    pub seconds: f64,
    /// What the process's packages used in that time.
    pub energy: Energy,
    /// The same for each of them.
    pub packages: Vec<CallPackage>,
    /// Whether the tables after its end have come. Until then the last few milliseconds are extrapolated, and
    /// the verdict allows for that.
    pub settled: bool,
}

/// What one package used during a call.
#[derive(Clone, Debug, Default)]
pub struct CallPackage {
    /// Its devices that are the process's.
    pub devices: Vec<usize>,
    /// What it used.
    pub energy: Energy,
}

/// The packages of one host.
#[derive(Clone, Debug)]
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
pub struct Spread<'a> {
    /// Mean watts, one value for each package.
    pub watts: Running,
    /// The middle one.
    pub median_watts: f64,
    /// The packages that stand apart from the rest, the farthest first.
    pub outliers: Vec<&'a PackageSummary>,
}

impl Summary {
    /// The packages, host by host.
    pub fn nodes(&self) -> impl Iterator<Item = NodeSummary<'_>> {
        self.packages.chunk_by(|a, b| a.host == b.host).map(|packages| {
            let mut energy = Energy::default();
            packages.iter().for_each(|package| energy.add(package.energy));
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
