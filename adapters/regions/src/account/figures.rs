//! The figures that an account gives.

use std::collections::BTreeMap;

use smitap_core::Status;
use smitap_core::energy::Energy;
use smitap_core::stats::{Running, Sparkline};
use smitap_node::source::cpu::domains::Domain;

use super::paths::PathSummary;
use crate::frame::Column;

/// The CPUs, the memory or the whole of a node.
#[derive(Clone, Debug)]
#[non_exhaustive]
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

/// A domain of one host with no energy yet. It is a function, so that it is no part of the users' interface.
pub fn empty_domain(host: String, domain: Domain, in_packages: bool) -> DomainSummary {
    DomainSummary { host: Some(host), domain, energy: Energy::default(), in_packages }
}

/// Adds a figure to the entry of a list that has the same host and domain, or else to the list's end.
pub fn add_domain(all: &mut Vec<DomainSummary>, more: DomainSummary) {
    match all.iter_mut().rfind(|known| (&known.host, known.domain) == (&more.host, more.domain)) {
        Some(known) => known.energy.add(more.energy),
        None => all.push(more),
    }
}

/// One rank's part in a run or a region.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RankSummary {
    /// Its node.
    pub host: String,
    /// Its devices.
    pub devices: Vec<usize>,
    /// How long its trace is, or how long it was in the region.
    pub seconds: f64,
}

/// One physical package.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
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
#[non_exhaustive]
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
#[non_exhaustive]
pub struct RegionSummary {
    /// Its name.
    pub name: String,
    /// How often it was begun.
    pub calls: u64,
    /// How many of the calls are below resolution when each is taken alone.
    pub short_calls: u64,
    /// Whether a call was still open at the last sample. It counts up to there.
    pub unfinished: bool,
    /// The time during which at least one call was open, on the node where that was longest.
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
    /// [`active_ns`](Self::active_ns) in seconds.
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
#[non_exhaustive]
pub struct CallSummary {
    /// Its length.
    pub seconds: f64,
    /// What the process's packages used in that time.
    pub energy: Energy,
    /// The same for each of them.
    pub packages: Vec<CallPackage>,
    /// Whether the tables at its end have come. Until then its last part is extrapolated, and the bounds allow for that.
    pub settled: bool,
}

/// What one package used during a call.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CallPackage {
    /// Its devices that are the process's.
    pub devices: Vec<usize>,
    /// What it used.
    pub energy: Energy,
}

/// One call of a region that has been charged in full, or several calls that cannot be told apart.
#[derive(Clone, Debug)]
pub struct ChargedCall {
    /// Its region's number, for [`Account::name`](super::Account::name).
    pub region: usize,
    /// Its path's number, for [`Account::path`](super::Account::path).
    pub path: u32,
    /// Its recording's number in the account.
    pub recording: usize,
    pub pid: u32,
    pub rank: Option<u32>,
    pub begin_ns: u64,
    pub end_ns: u64,
    pub calls: u64,
    pub work: Option<f64>,
    pub unfinished: bool,
    pub energy: Energy,
    /// The joules of its own parts and its descendants'.
    pub share: Option<f64>,
}

/// What one of an account's recordings amounts to.
#[derive(Clone, Debug, Default)]
pub struct RecordingTotals {
    /// Its first and its last sample, by `CLOCK_BOOTTIME`.
    pub span_ns: Option<(u64, u64)>,
    pub samples: u64,
    pub stored_samples: u64,
    pub is_thinned: bool,
    /// What its run's packages used. Of the recordings of one run that overlap in time, the first has all of that.
    pub energy: Energy,
}

/// All that an account has added up. The totals of several accounts add up in turn.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    /// In the order in which they joined.
    pub recordings: Vec<RecordingTotals>,
    pub packages: Vec<PackageSummary>,
    pub domains: Vec<DomainSummary>,
    pub events: Vec<EventSummary>,
    /// In order of first appearance. A name that has only work and no call is here too.
    pub regions: Vec<RegionSummary>,
    /// The roots of the call tree.
    pub tree: Vec<PathSummary>,
    /// What went wrong, and when.
    pub warnings: Vec<String>,
}

impl Totals {
    /// Gives its node the name by which a job knows it.
    pub fn name_host(&mut self, host: &str) {
        let ranks = self.regions.iter_mut().flat_map(|region| region.by_rank.values_mut());
        let names = (self.packages.iter_mut().map(|package| &mut package.host))
            .chain(self.domains.iter_mut().filter_map(|part| part.host.as_mut()))
            .chain(self.events.iter_mut().map(|event| &mut event.host))
            .chain(ranks.map(|rank| &mut rank.host));
        names.for_each(|name| host.clone_into(name));
    }
}
