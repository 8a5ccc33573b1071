//! Shares each step's energy out to the regions that were active during it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use smitap_core::energy::{Energy, Step, Verdict, Window};

use super::RegionSummary;
use super::coverage::Coverage;
use super::metering::HeldFrame;
use crate::record::trace::{Mark, MarkKind};

/// A package that a trace watches: its number in the job, and those of its devices that are not the rank's.
pub struct Watched {
    pub package: usize,
    pub outsiders: BTreeSet<usize>,
}

/// The regions of a job.
#[derive(Default)]
pub struct Regions {
    numbers: HashMap<String, usize>,
    totals: Vec<Total>,
    /// The current trace's regions, by its own numbers.
    current: Vec<Tally>,
    active: Vec<usize>,
    /// Whether the times of calls are dropped, and whether a later trace has needed them after all.
    pub forgetful: bool,
    pub void: bool,
}

/// One region in all finished traces.
#[derive(Default)]
struct Total {
    sums: RegionSummary,
    forgotten: bool,
    /// For each package: when the region was active on it, and its devices that no such rank had.
    packages: HashMap<usize, (Arc<Coverage>, BTreeSet<usize>)>,
}

/// One region in one trace.
#[derive(Default)]
struct Tally {
    total: usize,
    calls: u64,
    short: u64,
    ns: u64,
    /// Everything that this rank's packages used, and the part that no earlier trace has counted.
    own: Energy,
    fresh: Energy,
    counted: Vec<Arc<Coverage>>,
    spans: Vec<(u64, u64)>,
    /// When the open stretch began.
    since: Option<u64>,
    listed_active: bool,
    /// For each package, the open stretch so far.
    windows: Vec<Window>,
}

impl Regions {
    /// Takes a frame's marks. It ends the interval `from_ns..to_ns`, of which there is a step for each package.
    pub fn push(
        &mut self,
        frame: &HeldFrame,
        (from_ns, to_ns): (u64, u64),
        watched: &[Watched],
        steps: &[Step],
    ) {
        frame.new_regions.iter().for_each(|track| self.introduce(&track.name, watched));
        for &Mark { time_ns, region, kind } in &frame.marks {
            let Some(tally) = self.current.get_mut(region as usize) else { continue };
            // Marks are on the recording host's clock, steps on the job's.
            let time_ns = to_ns.saturating_sub(frame.time_ns.saturating_sub(time_ns)).max(from_ns);
            match (kind, tally.since) {
                (MarkKind::Begin, None) => {
                    (tally.since, tally.calls) = (Some(time_ns), tally.calls.saturating_add(1));
                    tally.windows.fill(Window::default());
                    if !std::mem::replace(&mut tally.listed_active, true) {
                        self.active.push(region as usize);
                    }
                }
                (MarkKind::End, Some(since)) => {
                    tally.charge(since.max(from_ns), time_ns, steps);
                    tally.short += u64::from(tally.is_short());
                    tally.since = None;
                    if !self.forgetful {
                        tally.spans.push((since, time_ns));
                    }
                }
                (MarkKind::Joined(calls), _) => tally.calls = tally.calls.saturating_add(calls),
                (MarkKind::Folded { stretches, ns }, _) => tally.charge_folded(stretches, ns, steps),
                _ => {}
            }
        }
        self.active.retain(|&region| {
            let tally = &mut self.current[region];
            if let Some(since) = tally.since {
                tally.charge(since.max(from_ns), to_ns, steps);
            }
            tally.listed_active = tally.since.is_some();
            tally.listed_active
        });
    }

    fn introduce(&mut self, name: &str, watched: &[Watched]) {
        let total = *self.numbers.entry(name.into()).or_insert_with(|| {
            let sums = RegionSummary { name: name.into(), ..Default::default() };
            self.totals.push(Total { sums, ..Default::default() });
            self.totals.len() - 1
        });
        self.void |= std::mem::replace(&mut self.totals[total].forgotten, self.forgetful);
        let (earlier, nothing) = (&self.totals[total].packages, Arc::default());
        let counted =
            watched.iter().map(|w| earlier.get(&w.package).map_or(&nothing, |known| &known.0).clone());
        let windows = vec![Window::default(); watched.len()];
        self.current.push(Tally { total, counted: counted.collect(), windows, ..Default::default() });
    }

    /// Adds the current trace, which ended at `end_ns`, to the totals.
    pub fn end_trace(&mut self, end_ns: u64, watched: &[Watched]) {
        self.active.clear();
        for mut tally in self.current.drain(..) {
            let total = &mut self.totals[tally.total];
            tally.add_to(&mut total.sums);
            tally.spans.extend(tally.since.map(|since| (since, end_ns)));
            // Packages with the same past share one list, so eight GPUs cost no more memory than one.
            let mut unions = HashMap::new();
            for (watched, before) in watched.iter().zip(&tally.counted) {
                let union = unions.entry(Arc::as_ptr(before)).or_insert_with(|| {
                    let mut union = Coverage::clone(before);
                    union.add(tally.spans.iter().map(|&(from, to)| ((from, ()), (to, ()))));
                    Arc::new(union)
                });
                let outsiders = match total.packages.get(&watched.package) {
                    Some((_, earlier)) => earlier & &watched.outsiders,
                    None => watched.outsiders.clone(),
                };
                total.packages.insert(watched.package, (union.clone(), outsiders));
            }
        }
    }

    /// The totals in order of first appearance, the current trace included.
    pub fn summaries(&self, watched: &[Watched]) -> Vec<RegionSummary> {
        let mut summaries: Vec<_> = self.totals.iter().map(|total| total.sums.clone()).collect();
        for tally in &self.current {
            let sums = &mut summaries[tally.total];
            tally.add_to(sums);
            sums.energy =
                sums.energy.doubted(Verdict::SHARED, watched.iter().any(|w| !w.outsiders.is_empty()));
        }
        for (sums, total) in summaries.iter_mut().zip(&self.totals) {
            let shared = total.packages.values().any(|(_, outsiders)| !outsiders.is_empty());
            sums.energy = sums.energy.doubted(Verdict::SHARED, shared);
        }
        summaries.retain(|sums| sums.calls > 0);
        summaries
    }
}

impl Tally {
    fn charge(&mut self, from_ns: u64, to_ns: u64, steps: &[Step]) {
        let ns = to_ns.saturating_sub(from_ns);
        self.ns = self.ns.saturating_add(ns);
        for ((step, counted), window) in steps.iter().zip(&self.counted).zip(&mut self.windows) {
            let mut fresh_ns = 0;
            counted.gaps(from_ns, to_ns, |from, to| fresh_ns += to.0 - from.0);
            self.own.add_part(step, ns);
            self.fresh.add_part(step, fresh_ns);
            window.extend(step, from_ns, to_ns);
        }
    }

    fn charge_folded(&mut self, stretches: u32, ns: u64, steps: &[Step]) {
        self.calls = self.calls.saturating_add(stretches.into());
        self.short = self.short.saturating_add(stretches.into());
        self.ns = self.ns.saturating_add(ns);
        for step in steps {
            self.own.add_part(step, ns);
            self.fresh.add_part(step, ns);
        }
    }

    /// Whether the open stretch would be below the resolution of a sensor if it ended now.
    fn is_short(&self) -> bool {
        self.since.is_some() && self.windows.iter().any(Window::is_short)
    }

    fn add_to(&self, sums: &mut RegionSummary) {
        if self.calls == 0 {
            return;
        }
        let short = self.short.saturating_add(self.is_short().into());
        sums.calls = sums.calls.saturating_add(self.calls);
        sums.short_calls = sums.short_calls.saturating_add(short);
        sums.unfinished |= self.since.is_some();
        sums.energy.add(self.fresh.doubted(Verdict::BELOW_RESOLUTION, short > 0));
        sums.rank_seconds.push(self.ns as f64 / 1e9);
        if let Some(joules) = self.own.joules() {
            sums.rank_joules.push(joules);
        }
    }
}
