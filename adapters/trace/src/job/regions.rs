//! Shares each step's energy out to the regions that were active during it.
//!
//! A track is one name in one process. A name's time counts while any of its tracks is active, and each package's
//! energy while a track on that package is. So both cover the same span, and neither can exceed the job's.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use smitap_core::energy::{Step, Verdict};

use super::charge::{Charge, Covered};
use super::coverage::{Coverage, Span};
use super::metering::HeldFrame;
use super::track::Track;
use super::watched::{View, Watched};
use super::{RankSummary, RegionSummary};
use smitap_regions::frame::{Mark, RegionDigest, RegionTrack, TrackSums};

/// The regions of a job.
#[derive(Default)]
pub struct Regions {
    numbers: HashMap<String, usize>,
    names: Vec<Name>,
    trace: Trace,
    /// Whether the times of calls are dropped, and whether a later trace has needed them after all.
    pub forgetful: bool,
    pub void: bool,
    /// The rank whose trace is being added.
    pub recorded_by: (Option<u32>, RankSummary),
    /// For a thinner: the name and the sums of each track that has been active since it last stored a frame.
    changes: Option<BTreeMap<u32, (usize, TrackSums)>>,
}

/// The regions of the trace that is being added.
#[derive(Default)]
struct Trace {
    /// Its tracks by their numbers, without those that are gone, and how many it has had.
    tracks: BTreeMap<u32, Track>,
    count: u32,
    views: Vec<View>,
    /// The names that it has used.
    names: Vec<usize>,
    /// The tracks that are active, or that the current frame has marked.
    touched: Vec<u32>,
}

/// One name in the whole job.
#[derive(Default)]
struct Name {
    /// The time and energy so far, and the rest of the tracks that have ended.
    sums: RegionSummary,
    forgotten: bool,
    /// Whether a thinned trace has folded its calls, and whether they may have overlapped with another trace's.
    is_folded: bool,
    is_estimated: bool,
    covered: Covered,
    /// For each package, its devices that no process with this name had.
    outsiders: BTreeMap<usize, BTreeSet<usize>>,
    /// In the current trace: whether it has been used, its tracks, and its spans under each view.
    in_trace: bool,
    tracks: BTreeSet<u32>,
    spans: BTreeMap<usize, Vec<Span>>,
}

impl Regions {
    /// Takes a frame's marks. It ends the interval `from_ns..to_ns`, of which there is a step for each package.
    pub fn push(&mut self, frame: &HeldFrame, (from_ns, to_ns): Span, watched: &[Watched], steps: &[Step]) {
        frame.new_regions.iter().for_each(|track| self.introduce(track, watched));
        let Trace { tracks, views, touched, .. } = &mut self.trace;
        for &Mark { time_ns, region, kind } in &frame.marks {
            let Some(track) = tracks.get_mut(&region) else { continue };
            // Marks are on the recording host's clock, steps on the job's.
            let time_ns = to_ns.saturating_sub(frame.time_ns.saturating_sub(time_ns)).max(from_ns);
            track.mark(kind, (from_ns, time_ns), steps, &views[track.view]);
            if !std::mem::replace(&mut track.is_touched, true) {
                touched.push(region);
            }
        }
        let (mut spans, mut stored) = (Vec::new(), BTreeMap::new());
        let digests = frame.digest.as_ref().map_or(&[][..], |digest| &digest.regions);
        touched.retain(|number| {
            let Some(track) = tracks.get_mut(number) else { return false };
            self.names[track.name].is_folded |= frame.digest.is_some() && track.folded_ns.is_some();
            track.end_frame((from_ns, to_ns), frame.time_ns, steps, &views[track.view]);
            if let Ok(place) = digests.binary_search_by_key(number, |digest| digest.track) {
                track.sums = digests[place].sums;
                stored.extend(digests[place].of_name.map(|sums| (track.name, sums)));
            }
            if let Some(changes) = &mut self.changes {
                let sums = TrackSums { open_is_short: Some(track.is_short()), ..track.sums };
                changes.insert(*number, (track.name, sums));
            }
            spans.extend(track.spans.drain(..).map(|span| (track.name, span, track.view)));
            track.is_touched = track.since.is_some();
            if track.gone_ns.is_none() {
                return track.is_touched;
            }
            let name = &mut self.names[track.name];
            track.add_to(&mut name.sums);
            name.tracks.remove(number);
            tracks.remove(number);
            false
        });
        spans.sort_unstable();
        for spans in spans.chunk_by(|a, b| a.0 == b.0) {
            let name = &mut self.names[spans[0].0];
            let mut fresh = Charge::of(spans, views, watched, steps, Some(&name.covered));
            if name.is_folded || !stored.is_empty() {
                let all = Charge::of(spans, views, watched, steps, None);
                name.is_estimated |= name.is_folded && fresh.ns < all.ns;
                fresh = fresh.corrected(&all, stored.get(&spans[0].0), name.is_folded);
            }
            name.sums.active_ns = name.sums.active_ns.saturating_add(fresh.ns);
            name.sums.energy.add_share(&fresh.energy, 1.0);
            for &(_, span, view) in spans.iter().filter(|_| !self.forgetful) {
                let kept = name.spans.entry(view).or_default();
                match kept.last_mut().filter(|last| (last.0..=last.1).contains(&span.0)) {
                    Some(last) => last.1 = last.1.max(span.1),
                    None => kept.push(span),
                }
            }
        }
    }

    fn introduce(&mut self, track: &RegionTrack, watched: &[Watched]) {
        let number = *self.numbers.entry(track.name.clone()).or_insert_with(|| {
            let sums = RegionSummary { name: track.name.clone(), ..Default::default() };
            self.names.push(Name { sums, ..Default::default() });
            self.names.len() - 1
        });
        let (name, trace) = (&mut self.names[number], &mut self.trace);
        if !std::mem::replace(&mut name.in_trace, true) {
            self.void |= std::mem::replace(&mut name.forgotten, self.forgetful);
            trace.names.push(number);
        }
        let view: View = watched.iter().map(|watched| watched.outsiders_of(track)).collect();
        for (watched, outsiders) in watched.iter().zip(&view) {
            let Some(outsiders) = outsiders else { continue };
            let known = name.outsiders.entry(watched.package).or_insert_with(|| outsiders.clone());
            known.retain(|device| outsiders.contains(device));
        }
        let view = trace.views.iter().position(|known| *known == view).unwrap_or_else(|| {
            trace.views.push(view);
            trace.views.len() - 1
        });
        let pid = track.process.as_ref().map_or(0, |process| process.pid);
        let (own_number, own) = &self.recorded_by;
        let rank = track.process.as_ref().and_then(|process| process.rank).or(*own_number).map(|number| {
            let devices = track.process.as_ref().map_or(&own.devices, |process| &process.devices).clone();
            (number, RankSummary { devices, ..own.clone() })
        });
        name.tracks.insert(trace.count);
        trace.tracks.insert(trace.count, Track { name: number, view, pid, rank, ..Default::default() });
        trace.count = trace.count.wrapping_add(1);
    }

    /// Adds the current trace to the totals.
    pub fn end_trace(&mut self, watched: &[Watched]) {
        let trace = std::mem::take(&mut self.trace);
        trace.tracks.values().for_each(|track| track.add_to(&mut self.names[track.name].sums));
        for number in trace.names {
            let name = &mut self.names[number];
            (name.in_trace, name.tracks) = Default::default();
            let spans = std::mem::take(&mut name.spans);
            let edges = |view: &usize| spans[view].iter().map(|&(from, to)| ((from, ()), (to, ())));
            name.covered.anywhere.add(spans.keys().flat_map(edges));
            // Packages with the same past share one list, so eight GPUs cost no more memory than one.
            let (mut unions, earlier) = (HashMap::new(), name.covered.on_package.clone());
            for (index, watched) in watched.iter().enumerate().filter(|_| !spans.is_empty()) {
                let views: Vec<_> =
                    spans.keys().filter(|view| trace.views[**view][index].is_some()).collect();
                let before = earlier.get(&watched.package);
                let union = unions.entry((before.map(Arc::as_ptr), views.clone())).or_insert_with(|| {
                    let mut union = before.map(|before| Coverage::clone(before)).unwrap_or_default();
                    union.add(views.into_iter().flat_map(edges));
                    Arc::new(union)
                });
                name.covered.on_package.insert(watched.package, union.clone());
            }
        }
    }

    /// The names whose overlap between traces is not known exactly.
    pub fn estimated(&self) -> impl Iterator<Item = &str> {
        self.names.iter().filter(|name| name.is_estimated).map(|name| &name.sums.name[..])
    }

    /// Makes [`changes`](Self::changes) work from here on, in place of the names' totals.
    pub fn keep_changes(&mut self) {
        if self.changes.is_none() {
            self.changes = Some(BTreeMap::new());
            self.names
                .iter_mut()
                .for_each(|name| (name.sums.active_ns, name.sums.energy) = Default::default());
        }
    }

    /// What has happened since [`clear_changes`](Self::clear_changes).
    pub fn changes(&self) -> Vec<RegionDigest> {
        let mut seen = BTreeSet::new();
        let digest = |(&track, &(name, sums)): (&u32, &(usize, TrackSums))| {
            let RegionSummary { active_ns, energy, .. } = self.names[name].sums;
            RegionDigest { track, sums, of_name: seen.insert(name).then_some((active_ns, energy)) }
        };
        self.changes.iter().flatten().map(digest).collect()
    }

    pub fn clear_changes(&mut self) {
        for (name, _) in self.changes.as_mut().map(std::mem::take).unwrap_or_default().into_values() {
            (self.names[name].sums.active_ns, self.names[name].sums.energy) = Default::default();
        }
    }

    /// The totals in order of first appearance, the current trace included.
    pub fn summaries(&self) -> Vec<RegionSummary> {
        self.names.iter().filter_map(|name| self.sum_up(name)).collect()
    }

    /// The total of one name, in a time that does not depend on the others.
    pub fn summary(&self, name: &str) -> Option<RegionSummary> {
        self.sum_up(&self.names[*self.numbers.get(name)?])
    }

    /// The work of one name in the finished traces, whether or not it has calls.
    pub fn work(&self, name: &str) -> Option<f64> {
        self.names[*self.numbers.get(name)?].sums.work
    }

    fn sum_up(&self, name: &Name) -> Option<RegionSummary> {
        let mut sums = name.sums.clone();
        name.tracks.iter().filter_map(|n| self.trace.tracks.get(n)).for_each(|track| track.add_to(&mut sums));
        sums.energy = sums
            .energy
            .doubted(Verdict::SHARED, name.outsiders.values().any(|outsiders| !outsiders.is_empty()))
            .doubted(Verdict::BELOW_RESOLUTION, sums.short_calls > 0);
        Some(sums).filter(|sums| sums.calls > 0)
    }
}
