//! Sorts a job's traces into runs, and judges each run by itself.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use smitap_core::energy::{Energy, Step, Verdict};

use super::coverage::Coverage;
use super::metering::Metering;
use super::usage::{Counted, Usage};
use super::watched::Watched;
use super::{RankSummary, RunSummary};
use smitap_node::order::Order;
use smitap_node::os::launch::Launch;
use smitap_regions::frame::Header;

/// A job, a step and a number of ranks.
type Key = (Option<String>, Option<String>, Option<u32>);

/// The traces so far, grouped by their launch.
#[derive(Default)]
pub struct Runs {
    groups: BTreeMap<Key, Group>,
    /// The trace that is being added, and for each of its packages the times that its group has counted.
    current: Option<(Trace, Vec<Counted>)>,
}

#[derive(Default)]
struct Group {
    traces: Vec<Trace>,
    counted: HashMap<usize, Counted>,
}

struct Trace {
    launch: Launch,
    rank: RankSummary,
    command: Option<String>,
    /// A live recording has no file, and is not expected to come with the other ranks.
    file: Option<String>,
    shares_gpus: bool,
    cut: bool,
    span_ns: (u64, u64),
    packages: Vec<(usize, Share)>,
}

/// What a package used, without what an earlier trace of the group has counted.
#[derive(Clone, Default)]
struct Share {
    usage: Usage,
    outsiders: BTreeSet<usize>,
}

impl Runs {
    fn group(&mut self, launch: &Launch) -> &mut Group {
        self.groups.entry((launch.job.clone(), launch.step.clone(), launch.ranks)).or_default()
    }

    pub fn begin(&mut self, header: &Header, host: &str, shift_ns: u64, watched: &[Watched]) {
        let group = self.group(&header.launch);
        let counted = watched.iter().map(|w| group.counted.remove(&w.package).unwrap_or_default()).collect();
        let usage =
            |w: &Watched| (w.package, Share { outsiders: w.outsiders.clone(), usage: Usage::default() });
        let start_ns = header.start_ns.wrapping_add(shift_ns);
        let trace = Trace {
            launch: header.launch.clone(),
            rank: RankSummary::of(header, host),
            command: header.command.clone(),
            file: None,
            shares_gpus: header.shares_gpus,
            cut: false,
            span_ns: (start_ns, start_ns),
            packages: watched.iter().map(usage).collect(),
        };
        self.current = Some((trace, counted));
    }

    /// Takes a step for each package of the current trace.
    pub fn push(&mut self, steps: &[Step]) {
        let Some((trace, counted)) = &mut self.current else { return };
        for (((_, share), counted), step) in trace.packages.iter_mut().zip(counted).zip(steps) {
            share.usage.add_step(step, counted);
        }
    }

    /// Notes that the current trace was read from a file.
    pub fn stored_in(&mut self, file: &str, cut: bool) {
        if let Some((trace, _)) = &mut self.current {
            (trace.file, trace.cut) = (Some(file.into()), cut);
        }
    }

    /// Finishes the current trace.
    pub fn end(&mut self, metering: &Metering) {
        let Some((mut trace, counted)) = self.current.take() else { return };
        trace.span_ns = metering.span.unwrap_or(trace.span_ns);
        let group = self.group(&trace.launch);
        for (((package, share), mut counted), metered) in
            trace.packages.iter_mut().zip(counted).zip(&metering.packages)
        {
            let [first, last] = metered.totals;
            counted.add(metering.span.map(|(from, to)| ((from, first), (to, last))));
            share.usage.end_trace(metered.window.is_short());
            group.counted.insert(*package, counted);
        }
        group.traces.push(trace);
    }

    /// Whether all that is here comes from one rank, whose GPUs other ranks use too.
    pub fn is_one_sharing_rank(&self) -> bool {
        let finished = self.groups.values().flat_map(|group| &group.traces);
        is_one_sharing_rank(finished.chain(self.current.iter().map(|(trace, _)| trace)))
    }

    /// The finished runs, the earliest first.
    pub fn summaries(&self) -> Vec<RunSummary> {
        let mut runs: Vec<_> = self.groups.values().flat_map(Group::runs).map(|run| summary(&run)).collect();
        runs.order_by(|run| run.start_ns);
        runs
    }
}

fn is_one_sharing_rank<'a>(mut traces: impl Iterator<Item = &'a Trace>) -> bool {
    traces.next().is_some_and(|first| {
        first.shares_gpus && traces.all(|trace| trace.shares_gpus && trace.launch.rank == first.launch.rank)
    })
}

impl Group {
    /// A parallel launch with a name is one run. Otherwise a run ends where, after all its traces have ended,
    /// another process comes with a rank that it has already.
    fn runs(&self) -> Vec<Vec<&Trace>> {
        let is_named =
            self.traces.iter().any(|trace| trace.launch.job.is_some() && trace.launch.is_parallel());
        let mut traces: Vec<_> = self.traces.iter().collect();
        traces.order_by(|trace| trace.span_ns);
        let (mut runs, mut end_ns) = (Vec::<Vec<_>>::new(), 0);
        let (mut ranks, mut processes) = (HashSet::new(), HashSet::new());
        for trace in traces {
            let (rank, process) = (trace.launch.rank, (&trace.launch.host, trace.launch.pid));
            let is_rerun =
                trace.span_ns.0 >= end_ns && ranks.contains(&rank) && !processes.contains(&process);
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
}

/// `traces` has at least one, and the earliest first.
fn summary(traces: &[&Trace]) -> RunSummary {
    let Trace { launch, command, span_ns, .. } = traces[0];
    let mut packages = BTreeMap::<usize, Share>::new();
    for (package, share) in traces.iter().flat_map(|trace| &trace.packages) {
        let add = |total: &mut Share| {
            total.usage.add(&share.usage);
            total.outsiders.retain(|device| share.outsiders.contains(device));
        };
        packages.entry(*package).and_modify(add).or_insert_with(|| share.clone());
    }
    let mut energy = Energy::default();
    for share in packages.values() {
        energy.add(share.usage.energy().doubted(Verdict::SHARED, !share.outsiders.is_empty()));
    }
    let mut recorded = Coverage::default();
    recorded.add(traces.iter().map(|trace| ((trace.span_ns.0, ()), (trace.span_ns.1, ()))));
    let seen: BTreeSet<_> = traces.iter().filter_map(|trace| trace.launch.rank).collect();
    let expected = launch.ranks.filter(|_| traces.iter().any(|trace| trace.file.is_some()));
    let absence = expected.and_then(|ranks| absence(ranks, &seen));
    let complete = absence.is_none() && !traces.iter().any(|trace| trace.cut);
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
        ranks: launch.ranks,
        traces: traces.len(),
        files: files.into_iter().collect(),
        start_ns: span_ns.0,
        elapsed_s: recorded.total_ns() as f64 / 1e9,
        energy: energy
            .doubted(Verdict::SHARED, is_one_sharing_rank(traces.iter().copied()))
            .doubted(Verdict::INTERRUPTED, !complete),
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
