//! A node's call tree: it takes the marks of single calls, and adds up each path's count, time and share.

use std::sync::Arc;

use smitap_core::energy::{Energy, Interval};
use smitap_node::order::Order;

use super::calls::{CallCharge, CallKey, Calls, TimeSpan, clipped, length_ns};
use super::counter::Counter;
use super::division::{Division, PathPart, PathParts};
use super::inference::Inference;
use super::spans::OPEN;
use super::track::TrackOwner;
use crate::frame::{CallMark, Crowd, Mark, MarkKind, PathDigest};
use crate::ordered::Ordered;
use crate::path_table::PathTable;

/// A share is an allocation if other paths took more than this part of its time.
const CEDED_TOLERANCE: f64 = 0.01;

/// A path's share of some packages.
#[derive(Clone, Copy, Debug, Default)]
pub struct Share {
    pub energy: Energy,
    active_ns: f64,
    ceded_ns: f64,
}

impl Share {
    pub fn of(energy: Energy, part: &PathPart) -> Self {
        Self { energy, active_ns: part.active_ns, ceded_ns: part.ceded_ns }
    }

    pub fn add(&mut self, more: &Self) {
        self.energy.add(more.energy);
        self.active_ns += more.active_ns;
        self.ceded_ns += more.ceded_ns;
    }

    pub fn is_allocated(&self) -> bool {
        self.ceded_ns > CEDED_TOLERANCE * self.active_ns
    }
}

#[derive(Clone, Debug, Default)]
pub struct PathSums {
    pub calls: u64,
    pub active_ns: u64,
    /// Its time has been counted up to here.
    counted_ns: u64,
    /// The devices of its calls, a bit for each.
    pub devices: u128,
    /// Its shares, by the first recording that has each package. A thinned trace's own figure can then replace one.
    pub shares: Vec<(usize, Share)>,
}

/// What the tree knows of one recording.
#[derive(Clone, Debug, Default)]
struct PathSource {
    /// Whether it has marks of single calls, and the account's number for each of its paths.
    has_calls: bool,
    paths: Vec<u32>,
    inference: Inference,
}

#[derive(Clone, Debug, Default)]
pub struct Tree {
    pub calls: Calls,
    pub paths: PathTable,
    pub sums: Vec<PathSums>,
    sources: Ordered<usize, PathSource>,
    /// What thinned traces have stored, by recording and path.
    pub stored: Ordered<(usize, u32), PathDigest>,
    /// The paths that have changed, once a thinner has asked.
    pub changed: Option<Ordered<u32>>,
    /// Whether each call is given its share, and whether also all that its packages used, in place of the paths' shares.
    pub shares_calls: bool,
    pub charges_calls: bool,
    parts: PathParts,
}

impl Tree {
    /// Takes the marks of a recording's frame that covers this time. `track` gives a track's region and its process.
    pub fn mark(
        &mut self,
        recording: usize,
        marks: &[Mark],
        frame: TimeSpan,
        track: impl Fn(u32) -> Option<(usize, Arc<TrackOwner>)>,
    ) {
        if marks.is_empty() {
            return;
        }
        let mut source = self.sources.remove(recording).unwrap_or_default();
        let is_call = |mark: &&Mark| matches!(mark.kind, MarkKind::Call(_));
        source.has_calls |= marks.iter().any(|mark| is_call(&mark));
        let is_inferred = !source.has_calls;
        let ends_a_stretch = |mark: &&Mark| matches!(mark.kind, MarkKind::End | MarkKind::Gone);
        let mut wanted: Vec<_> = marks
            .iter()
            .filter(|mark| is_inferred || is_call(mark) || source.inference.is_open() && ends_a_stretch(mark))
            .collect();
        if is_inferred {
            wanted.order_by(|mark| mark.time_ns);
        }
        let mut crowds = Vec::new();
        for mark in wanted {
            let Some((region, owner)) = track(mark.region) else { continue };
            let row = CallCharge::new(region, 0, owner, (mark.time_ns.clamp(frame.0, frame.1), OPEN), 1);
            let found = match mark.kind {
                MarkKind::Call(mark) => self.take(&mut source.paths, mark, row),
                _ => self.infer(&mut source.inference, mark, row, frame),
            };
            let Some((mut row, crowd)) = found else { continue };
            let end_ns = row.span.0;
            (row.span, row.calls, row.work) =
                ((end_ns.saturating_sub(crowd.span_ns).max(frame.0), end_ns), crowd.calls, crowd.work);
            let sums = self.count(&row);
            sums.active_ns = sums.active_ns.saturating_add(crowd.ns.min(length_ns([row.span])));
            crowds.push((row, crowd));
        }
        let flood = |(row, crowd): &(CallCharge, Crowd)| (crowd.within, row.owner.pid);
        crowds.order_by(flood);
        for crowds in crowds.chunk_by(|a, b| flood(a) == flood(b)) {
            self.calls.add_flood(crowds[0].1.within.map(|call| (recording, call)), crowds, &self.paths);
        }
        self.sources.insert(recording, source);
    }

    /// Takes one mark, whose `row` begins at its time. It gives a crowd back.
    fn take(
        &mut self,
        own_paths: &mut Vec<u32>,
        mark: CallMark,
        row: CallCharge,
    ) -> Option<(CallCharge, Crowd)> {
        let (recording, own) = (row.owner.recording, |path: u32| own_paths.get(path as usize).copied());
        match mark {
            CallMark::Announce => {}
            CallMark::Path { parent, is_rest } => {
                let path = self.child(parent.and_then(own), (!is_rest).then_some(row.region));
                own_paths.push(path);
            }
            CallMark::Enter { call, path, parent } => {
                self.enter(call, parent, CallCharge { path: own(path)?, ..row })
            }
            CallMark::Exit { call, work, unfinished } => {
                self.calls.exit((recording, call), row.span.0, work, unfinished)
            }
            CallMark::Crowd(crowd) => return Some((CallCharge { path: own(crowd.path)?, ..row }, crowd)),
        }
        None
    }

    /// The same for a mark of a stretch.
    fn infer(
        &mut self,
        inference: &mut Inference,
        mark: &Mark,
        mut row: CallCharge,
        frame: TimeSpan,
    ) -> Option<(CallCharge, Crowd)> {
        let (recording, pid) = (row.owner.recording, row.owner.pid);
        let (calls, ns) = match mark.kind {
            MarkKind::End | MarkKind::Gone => {
                let call = inference.end(pid, mark.region)?;
                self.calls.exit((recording, call), row.span.0, None, mark.kind == MarkKind::Gone);
                return None;
            }
            MarkKind::Begin => (1, 0),
            MarkKind::Folded { stretches, ns } => (stretches.into(), ns),
            MarkKind::Joined(calls) => (calls, 0),
            MarkKind::Work(_) | MarkKind::Call(_) => return None,
        };
        let latest =
            inference.latest(mark.region).and_then(|call| self.calls.live.get_mut((recording, call)));
        if let Some(call) =
            latest.filter(|call| matches!(mark.kind, MarkKind::Joined(_)) && call.row.span.1 >= frame.0)
        {
            (call.row.calls, row.path, row.calls) =
                (call.row.calls.saturating_add(calls), call.row.path, calls);
            self.count(&row);
            return None;
        }
        let within = inference.parent(pid, mark.region);
        let around = within.and_then(|call| self.calls.live.get((recording, call))).map(|call| call.row.path);
        row.path = self.child(around, Some(row.region));
        if mark.kind == MarkKind::Begin {
            self.enter(inference.begin(pid, mark.region)?, within, row);
            return None;
        }
        Some((row, Crowd { within, calls, ns, slack_ns: ns, span_ns: u64::MAX, ..Crowd::default() }))
    }

    fn child(&mut self, parent: Option<u32>, region: Option<usize>) -> u32 {
        let path = self.paths.child(parent, region.map(|region| region as u32));
        self.sums.resize_with(self.paths.paths.len(), PathSums::default);
        path
    }

    fn enter(&mut self, call: u64, parent: Option<u64>, row: CallCharge) {
        let key = |call| -> CallKey { (row.owner.recording, call) };
        self.count(&row);
        self.calls.enter(key(call), parent.map(key), row);
    }

    fn count(&mut self, row: &CallCharge) -> &mut PathSums {
        self.changed.iter_mut().for_each(|changed| changed.insert(row.path, ()));
        let sums = &mut self.sums[row.path as usize];
        (sums.calls, sums.devices) = (sums.calls.saturating_add(row.calls), sums.devices | row.owner.devices);
        sums
    }

    /// The account's number for each path of a recording.
    pub fn paths_of(&self, recording: usize) -> &[u32] {
        self.sources.get(recording).map_or(&[], |source| &source.paths)
    }

    pub fn leave(&mut self, recording: usize, time_ns: u64) {
        self.calls.leave(recording, time_ns);
        self.sources
            .get_mut(recording)
            .into_iter()
            .for_each(|source| source.inference = Inference::default());
    }

    /// Adds up the paths' time within a window.
    pub fn time(&mut self, window: TimeSpan) {
        let rows = self.calls.live.iter().map(|(_, call)| &call.row);
        let mut spans: Vec<_> = rows.filter_map(|row| Some((clipped(row.span, window)?, row.path))).collect();
        spans.order_by(|(span, _)| span.0);
        for ((from_ns, to_ns), path) in spans {
            let sums = &mut self.sums[path as usize];
            sums.active_ns =
                sums.active_ns.saturating_add(to_ns.saturating_sub(from_ns.max(sums.counted_ns)));
            sums.counted_ns = sums.counted_ns.max(to_ns);
        }
    }

    /// Divides one of a package's intervals among the calls and their paths.
    pub fn charge(&mut self, package: &Counter, interval: &Interval) {
        if self.charges_calls {
            self.calls.live.change_each(|_, call| {
                if package.serves(&call.row.owner)
                    && let Some(part) = interval.during(call.row.span.0, call.row.span.1)
                {
                    call.row.energy.add(part);
                    call.row.add_share(interval.microjoules.map(|_| 0.0));
                }
            });
        }
        let Some(division) = Division::new(&self.calls, package, interval) else { return };
        for (key, microjoules) in division.own_parts().take_while(|_| self.shares_calls) {
            self.calls.live.get_mut(key).into_iter().for_each(|call| call.row.add_share(microjoules));
        }
        if self.charges_calls {
            return division
                .floods
                .iter()
                .for_each(|place| division.charge_rows(&mut self.calls.floods[*place]));
        }
        division.visit_paths((&self.calls, &self.paths), &mut self.parts, |path, energy, part| {
            let (shares, first) = (&mut self.sums[path as usize].shares, package.recordings[0]);
            match shares.iter_mut().find(|(recording, _)| *recording == first) {
                Some((_, share)) => share.add(&Share::of(energy, part)),
                None => {
                    shares.reserve_exact(1);
                    shares.push((first, Share::of(energy, part)));
                }
            }
            self.changed.iter_mut().for_each(|changed| changed.insert(path, ()));
        });
    }
}
