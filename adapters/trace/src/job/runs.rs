//! Sorts a job's traces into runs, and judges each run by itself.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use smitap_core::energy::Energy;
use smitap_node::literal;
use smitap_node::order::Order;
use smitap_node::os::launch::Launch;
use smitap_regions::account::{RankSummary, RecordingTotals, Span, covered_ns};
use smitap_regions::frame::{Gpu, Header};

use super::summary::{RunSummary, worst_status};
use super::trace_index::Placement;

/// What a job keeps of each of its traces.
#[derive(Clone)]
pub struct TraceTotals {
    launch: Launch,
    pub rank: RankSummary,
    command: Option<String>,
    argv: Vec<String>,
    version: Option<String>,
    driver: Option<String>,
    pub exit_status: Option<u8>,
    /// A live recording has no file, and is not expected to come with the other ranks.
    pub file: Option<String>,
    pub simulated: bool,
    pub regions_only: bool,
    shares_gpus: bool,
    pub is_cut: bool,
    /// The address of each of its packages, with the devices of that package which are not its own.
    outsiders: Vec<(String, Vec<usize>)>,
    /// Its first and its last sample in nanoseconds since 1970, and what leads there from its host's clock.
    span_ns: (u64, u64),
    shift_ns: u64,
    energy: Energy,
}

impl TraceTotals {
    pub fn new(header: &Header, placement: &Placement, file: Option<&str>) -> Self {
        let outsiders = |owner: &Gpu| {
            let others = header.gpus.iter().filter(|gpu| gpu.package_owner == owner.device && !gpu.in_job);
            (owner.pci.clone(), others.map(|gpu| gpu.device).collect())
        };
        let devices = header.gpus.iter().filter(|gpu| gpu.in_job).map(|gpu| gpu.device).collect();
        let rank = literal!(RankSummary { host: placement.host.clone(), devices, seconds: 0.0 });
        let start_ns = header.start_ns.wrapping_add(placement.shift_ns);
        Self {
            launch: header.launch.clone(),
            rank,
            command: header.command.clone(),
            argv: header.argv.clone(),
            version: header.version.clone(),
            driver: header.driver.clone(),
            exit_status: None,
            file: file.map(String::from),
            simulated: header.simulated,
            regions_only: header.regions_only,
            shares_gpus: header.shares_gpus,
            is_cut: false,
            outsiders: header.owners().map(outsiders).collect(),
            span_ns: (start_ns, start_ns),
            shift_ns: placement.shift_ns,
            energy: Energy::default(),
        }
    }

    /// Takes what its account has made of it.
    pub fn take(&mut self, totals: &RecordingTotals) {
        let shifted = |(first_ns, last_ns): (u64, u64)| {
            let start_ns = first_ns.wrapping_add(self.shift_ns);
            (start_ns, start_ns.saturating_add(last_ns - first_ns))
        };
        (self.span_ns, self.energy) = (totals.span_ns.map_or(self.span_ns, shifted), totals.energy);
    }
}

/// The first and the last sample of some traces, and the seconds in which at least one of them was recording.
/// Those are of the node where they were most, so that they do not depend on the nodes' clocks agreeing.
pub fn extent<'a>(traces: impl Iterator<Item = &'a TraceTotals>) -> ((u64, u64), f64) {
    let mut traces: Vec<_> = traces.collect();
    traces.order_by(|trace| &trace.rank.host);
    let spans = || traces.iter().map(|trace| trace.span_ns);
    let ends = spans().map(|span| span.0).min().zip(spans().map(|span| span.1).max());
    let covered = |own: &[&TraceTotals]| {
        covered_ns(&own.iter().map(|trace| Span::new(trace.span_ns.0, trace.span_ns.1)).collect::<Vec<_>>())
    };
    let longest_ns = traces.chunk_by(|a, b| a.rank.host == b.rank.host).map(covered).fold(0.0, f64::max);
    (ends.unwrap_or_default(), longest_ns / 1e9)
}

/// Whether all these traces come from one rank, whose GPUs other ranks use too.
pub fn is_one_sharing_rank<'a>(mut traces: impl Iterator<Item = &'a TraceTotals>) -> bool {
    traces.next().is_some_and(|first| {
        first.shares_gpus && traces.all(|trace| trace.shares_gpus && trace.launch.rank == first.launch.rank)
    })
}

/// The runs, the earliest first.
pub fn summaries(traces: &[TraceTotals]) -> Vec<RunSummary> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for trace in traces {
        groups.entry((&trace.launch.job, &trace.launch.step, trace.launch.ranks)).or_default().push(trace);
    }
    let mut runs: Vec<_> = groups.into_values().flat_map(runs_of).map(|run| summary(&run)).collect();
    runs.order_by(|run| run.start_ns);
    runs
}

/// Divides the traces of one job, step and size. A parallel launch with a name is one run. Otherwise a run ends where, after all its traces have ended,
/// another process comes with a rank that it has already.
fn runs_of(mut traces: Vec<&TraceTotals>) -> Vec<Vec<&TraceTotals>> {
    let is_named = traces.iter().any(|trace| trace.launch.job.is_some() && trace.launch.is_parallel());
    traces.order_by(|trace| trace.span_ns);
    let (mut runs, mut end_ns) = (Vec::<Vec<_>>::new(), 0);
    let (mut ranks, mut processes) = (HashSet::new(), HashSet::new());
    for trace in traces {
        let (rank, process) = (trace.launch.rank, (&trace.launch.host, trace.launch.pid));
        let is_rerun = trace.span_ns.0 >= end_ns && ranks.contains(&rank) && !processes.contains(&process);
        match runs.last_mut().filter(|_| is_named || !is_rerun) {
            Some(run) => run.push(trace),
            None => {
                runs.push(vec![trace]);
                (ranks, processes) = Default::default();
            }
        }
        ranks.insert(rank);
        processes.insert(process);
        end_ns = end_ns.max(trace.span_ns.1);
    }
    runs
}

/// `traces` has at least one, and the earliest first.
fn summary(traces: &[&TraceTotals]) -> RunSummary {
    let TraceTotals { launch, command, argv, version, driver, span_ns, .. } = traces[0];
    let mut outsiders = HashMap::<_, Vec<usize>>::new();
    for (trace, (pci, own)) in
        traces.iter().flat_map(|trace| trace.outsiders.iter().map(move |package| (trace, package)))
    {
        outsiders
            .entry((&trace.rank.host, pci))
            .or_insert_with(|| own.clone())
            .retain(|device| own.contains(device));
    }
    let is_shared =
        is_one_sharing_rank(traces.iter().copied()) || outsiders.values().any(|devices| !devices.is_empty());
    let seen: BTreeSet<_> = traces.iter().filter_map(|trace| trace.launch.rank).collect();
    // Lightning's launcher does not tell a process on a later node its rank, so nothing can be called absent then.
    let are_numbered = traces.iter().all(|trace| trace.launch.rank.is_some());
    let expected = launch.ranks.filter(|_| are_numbered && traces.iter().any(|trace| trace.file.is_some()));
    let absence = expected.and_then(|ranks| absence(ranks, &seen));
    let complete = absence.is_none() && !traces.iter().any(|trace| trace.is_cut);
    let files: BTreeSet<_> = traces.iter().filter_map(|trace| trace.file.clone()).collect();
    let mut by_rank = BTreeMap::new();
    for (number, trace) in traces.iter().filter_map(|trace| Some((trace.launch.rank?, trace))) {
        let rank = by_rank.entry(number).or_insert_with(|| trace.rank.clone());
        rank.seconds = rank.seconds.max(trace.span_ns.1.saturating_sub(trace.span_ns.0) as f64 / 1e9);
    }
    RunSummary {
        by_rank,
        job: launch.job.clone(),
        step: launch.step.clone(),
        command: command.clone(),
        argv: argv.clone(),
        version: version.clone(),
        driver: driver.clone(),
        exit_status: worst_status(traces.iter().map(|trace| trace.exit_status)),
        ranks: launch.ranks,
        traces: traces.len(),
        files: files.into_iter().collect(),
        start_ns: span_ns.0,
        elapsed_s: extent(traces.iter().copied()).1,
        energy: traces.iter().map(|trace| trace.energy).sum::<Energy>().shared(is_shared).partial(!complete),
        complete,
        absence,
    }
}

fn absence(ranks: u32, seen: &BTreeSet<u32>) -> Option<String> {
    const NAMED: usize = 16;
    let absent = (0..ranks).filter(|rank| !seen.contains(rank));
    let named: Vec<_> = absent.take(NAMED).map(|rank| rank.to_string()).collect();
    let count = ranks as usize - seen.range(..ranks).count();
    let more = if count > NAMED { ", ..." } else { "" };
    (count > 0).then(|| format!("no trace of {count} of {ranks} ranks: {}{more}", named.join(", ")))
}
