//! Takes frames into an account, and charges the intervals that they complete.

use std::collections::{HashMap, VecDeque};

use smitap_core::Status;
use smitap_core::energy::Interval;
use smitap_node::order::Order;

use super::counter::{Counter, CounterKind};
use super::figures::ChargedCall;
use super::gauges::Gauges;
use super::history::IntervalHistory;
use super::recording::RecordingAccount;
use super::region::{Charge, RegionAccount};
use super::spans::Span;
use super::track::{TrackAccount, release_room};
use super::tree::Tree;
use crate::frame::{Digest, Frame, Header, MarkKind, RegionTrack};

/// How many calls that have been charged in full can still be asked for their share.
const RECENT_SHARES: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub(super) struct RecentShare {
    pub region: u32,
    pub begin_ns: u64,
    pub joules: f64,
}

/// Adds up the recordings of one node. Its memory does not grow with their length.
#[derive(Clone, Debug, Default)]
pub struct Account {
    pub(super) host: String,
    pub(super) recordings: Vec<RecordingAccount>,
    pub(super) counters: Vec<Counter>,
    pub(super) gauges: Gauges,
    pub(super) regions: Vec<RegionAccount>,
    pub(super) numbers: HashMap<String, usize>,
    pub(super) tree: Tree,
    pub(super) recent_shares: VecDeque<RecentShare>,
    /// The regions with calls that are still being charged.
    live: Vec<usize>,
    /// The recent edges of all regions in order, each with its process's devices.
    edges: VecDeque<(u64, u128)>,
    /// The regions' time has been added up to here.
    timed_ns: u64,
    /// The calls that have been charged in full, if they are wanted.
    calls: Option<Vec<ChargedCall>>,
    /// The regions that have changed, if a thinner wants them.
    pub(super) changed: Option<Vec<usize>>,
    /// The regions whose folded calls, in a thinned trace, may overlap another recording's calls.
    pub(super) blurred: Vec<usize>,
    spans: Vec<Span>,
}

impl Account {
    /// An account of the node with this name.
    pub fn new(host: &str) -> Self {
        Self { host: host.into(), ..Self::default() }
    }

    /// Adds a recording, before its first frame, and gives its number.
    pub fn join(&mut self, header: &Header) -> usize {
        let number = self.recordings.len();
        let mut recording = RecordingAccount::new(number, header, &self.host, &mut self.counters);
        let beside = self
            .recordings
            .iter()
            .find(|other| other.is_active && !other.regions_only && other.run_key == recording.run_key);
        recording.run = beside.map_or(number, |other| other.run);
        for (place, column) in header.columns.iter().enumerate().filter(|_| !header.regions_only) {
            if recording.packages.iter().all(|package| package.columns[0] != Some(place)) {
                recording.gauges.push(self.gauges.follow(&self.host, place, column));
            }
        }
        self.recordings.push(recording);
        number
    }

    /// Keeps the intervals from here on, for [`call`](Self::call), and the latest calls' shares.
    pub fn keep_history(&mut self) {
        self.tree.shares_calls = true;
        let packages =
            self.counters.iter_mut().filter(|counter| matches!(counter.kind, CounterKind::Package { .. }));
        packages.for_each(|package| _ = package.history.get_or_insert_with(IntervalHistory::default));
    }

    /// Keeps each call until [`take_calls`](Self::take_calls). Regions and paths are then charged no energy, which saves
    /// half of the work.
    pub fn keep_calls(&mut self) {
        self.calls.get_or_insert_default();
        (self.tree.shares_calls, self.tree.charges_calls) = (true, true);
    }

    /// The calls that have been charged in full since the last time, in the order of their ends.
    pub fn take_calls(&mut self) -> Vec<ChargedCall> {
        let mut calls = self.calls.as_mut().map(std::mem::take).unwrap_or_default();
        calls.order_by(|call| (call.end_ns, std::cmp::Reverse(call.begin_ns)));
        calls
    }

    /// Keeps track of the regions that change from here on, for [`changes`](Self::changes), and forgets those so far.
    pub fn clear_changes(&mut self) {
        for number in self.changed.replace(self.live.clone()).unwrap_or_default() {
            self.regions[number].has_changed = false;
            self.regions[number].drop_ended_tracks();
        }
        self.live.iter().for_each(|number| self.regions[*number].has_changed = true);
    }

    /// Takes a recording's next frame.
    ///
    /// # Panics
    /// If it has fewer readings than the recording's header has columns.
    pub fn push(&mut self, number: usize, frame: &Frame) {
        if frame.digest.is_some() {
            self.recordings[number].totals.is_thinned = true;
            self.begin_thinning(number);
        }
        self.meter(number, frame);
        let recording = &mut self.recordings[number];
        if frame.trailing && frame.marks.is_empty() && frame.new_regions.is_empty() {
            return self.settle();
        }
        let (first_ns, previous_ns) = recording.totals.span_ns.unwrap_or((frame.time_ns, frame.time_ns));
        let time_ns = frame.time_ns.max(previous_ns);
        if recording.totals.span_ns.replace((first_ns, time_ns)).is_none() && !recording.regions_only {
            recording.counters().for_each(|metered| {
                self.counters[metered.counter].begin_watch(number, recording.run, first_ns)
            });
        }
        if !frame.trailing {
            recording.totals.samples += frame.digest.map_or(1, |digest| digest.samples);
            recording.totals.stored_samples += 1;
            self.gauges.push(number, &mut recording.gauges, frame);
        }
        frame.new_regions.iter().for_each(|track| self.introduce(number, track));
        self.tree.mark(number, frame.marks, (previous_ns, time_ns), |track| {
            let region = *self.recordings[number].regions.get(track as usize)? as usize;
            Some((region, self.regions[region].owner(number, track)?.clone()))
        });
        frame.digest.into_iter().for_each(|digest| self.take_digest(number, digest));
        self.mark(number, frame, (previous_ns, time_ns));
        self.settle();
    }

    /// Notes that these devices have a process outside the job.
    pub fn note_strangers(&mut self, devices: u128) {
        self.counters.iter_mut().for_each(|counter| counter.note_strangers(devices));
    }

    /// Ends a recording at its last sample. A call that is still open counts up to there.
    pub fn leave(&mut self, number: usize) {
        let end_ns = self.recordings[number].reached_ns();
        self.recordings[number].is_active = false;
        self.tree.leave(number, end_ns);
        // A process may still ask about its calls by their tracks.
        let own = &mut self.recordings[number].regions;
        let regions = if number == 0 { own.clone() } else { std::mem::take(own) };
        for (track, region) in (0..).zip(regions) {
            self.regions[region as usize]
                .track(number, track)
                .into_iter()
                .for_each(|track| track.leave(end_ns));
        }
        for metered in self.recordings[number].counters() {
            let counter = &mut self.counters[metered.counter];
            let was_last = counter.recordings.iter().all(|other| !self.recordings[*other].is_active);
            counter.end_watch(number, end_ns, was_last);
        }
        self.gauges.release(number);
        self.settle();
    }

    /// Whether any recording has joined and not left.
    pub fn is_active(&self) -> bool {
        self.recordings.iter().any(|recording| recording.is_active)
    }

    fn meter(&mut self, number: usize, frame: &Frame) {
        let recording = &mut self.recordings[number];
        let previous_ns = std::mem::replace(&mut recording.latest_ns, frame.time_ns);
        let gap_ns =
            if recording.totals.span_ns.is_some() { frame.time_ns.saturating_sub(previous_ns) } else { 0 };
        if frame.digest.is_none()
            && recording.packages.first().is_some_and(|package| package.spec.is_stall(gap_ns))
        {
            recording.stalls.note("stopped", previous_ns, frame.time_ns);
        }
        for (place, metered) in recording.counters().enumerate() {
            // A digest tells for how long each package was not known. Of the host's counters it has only the statuses.
            let by_status = |digest: &Digest| {
                let column = metered.columns[0].map(|column| digest.column(column, frame.readings[column]));
                if column.is_some_and(|column| column.status == Status::Ok) { 0 } else { gap_ns }
            };
            let unknown_ns = frame
                .digest
                .map(|digest| digest.faulty_ns.get(place).copied().unwrap_or_else(|| by_status(digest)));
            self.counters[metered.counter].push(number, metered.spec, &metered.sample(frame), unknown_ns);
        }
    }

    fn introduce(&mut self, number: usize, track: &RegionTrack) {
        let region = self.numbers.get(&track.name).copied().unwrap_or_else(|| {
            self.numbers.insert(track.name.clone(), self.regions.len());
            self.regions.push(RegionAccount::new(&track.name));
            self.regions.len() - 1
        });
        let recording = &mut self.recordings[number];
        let owner = recording.owner(track.process.as_ref(), &self.host, &self.counters);
        self.regions[region].add_track(TrackAccount::new(recording.regions.len() as u32, owner));
        recording.regions.push(region as u32);
    }

    /// Takes the marks of a frame that covers this time.
    fn mark(&mut self, number: usize, frame: &Frame, (from_ns, to_ns): (u64, u64)) {
        let (recording, mut marked) = (&self.recordings[number], Vec::new());
        let sorted = self.edges.partition_point(|edge| edge.0 <= from_ns);
        for marks in frame.marks.chunk_by(|a, b| a.region == b.region) {
            if marks.iter().all(|mark| matches!(mark.kind, MarkKind::Call(_))) {
                continue;
            }
            let Some(region) = recording.regions.get(marks[0].region as usize).map(|region| *region as usize)
            else {
                continue;
            };
            // A track that has ended in an earlier frame takes no more marks.
            let track = self.regions[region]
                .track(number, marks[0].region)
                .filter(|track| track.is_marked || !track.is_gone);
            let Some(track) = track else { continue };
            marked.extend((!std::mem::replace(&mut track.is_marked, true)).then_some((region, track.number)));
            for mark in marks {
                let time_ns = mark.time_ns.clamp(from_ns, to_ns);
                track.mark(mark.kind, time_ns);
                if matches!(mark.kind, MarkKind::Begin | MarkKind::End) {
                    self.edges.push_back((time_ns, track.owner.devices));
                }
            }
            if frame.digest.is_some() && marks.iter().any(|mark| matches!(mark.kind, MarkKind::Folded { .. }))
            {
                self.blurred.binary_search(&region).map_err(|place| self.blurred.insert(place, region)).ok();
            }
        }
        if !self.edges.range(sorted..).is_sorted_by_key(|edge| edge.0) {
            self.edges.make_contiguous()[sorted..].order_by(|edge| edge.0);
        }
        for (place, track) in marked {
            let region = &mut self.regions[place];
            self.live.extend((!std::mem::replace(&mut region.is_live, true)).then_some(place));
            if let Some(changed) = &mut self.changed {
                changed.extend((!std::mem::replace(&mut region.has_changed, true)).then_some(place));
            }
            region.track(number, track).into_iter().for_each(|track| track.end_frame((from_ns, to_ns)));
        }
    }

    /// From here on a trace's digests stand for its calls, unless another trace meters one of its packages or still
    /// has calls on one that are not charged.
    fn begin_thinning(&mut self, number: usize) {
        let recording = &self.recordings[number];
        let is_free = |package: &Counter| {
            let is_over = |earlier: &RecordingAccount| {
                !earlier.is_active && earlier.reached_ns() < package.frontier_ns()
            };
            package.source == Some(number)
                && package.thinned_by.is_none_or(|earlier| is_over(&self.recordings[earlier]))
        };
        if recording.packages.is_empty()
            || !recording.packages.iter().all(|package| is_free(&self.counters[package.counter]))
        {
            return;
        }
        let until_ns = recording.latest_ns;
        recording.packages.iter().for_each(|package| self.counters[package.counter].thinned_by = None);
        let rest = self.rest(until_ns);
        for place in 0..self.regions.len() {
            let own = self.completed(self.regions[place].of_recording(number), &rest, until_ns).counted();
            self.regions[place].add_stored(number, own, false);
        }
        self.recordings[number]
            .packages
            .iter()
            .for_each(|package| self.counters[package.counter].thinned_by = Some(number));
    }

    fn take_digest(&mut self, number: usize, digest: &Digest) {
        for stored in &digest.paths {
            if let Some(&path) = self.tree.paths_of(number).get(stored.path as usize) {
                self.tree.stored.insert((number, path), *stored);
            }
        }
        for stored in &digest.regions {
            let Some(&region) = self.recordings[number].regions.get(stored.track as usize) else { continue };
            let region = &mut self.regions[region as usize];
            region.track(number, stored.track).into_iter().for_each(|track| track.stored = Some(stored.sums));
            if let Some(sums) =
                stored.of_name.filter(|_| self.counters.iter().any(|c| c.thinned_by == Some(number)))
            {
                region.add_stored(number, sums, true);
            }
        }
    }

    /// Charges the intervals for which every recording's edges are known, and adds up the calls that are then complete.
    fn settle(&mut self) {
        let active = self.recordings.iter().filter(|recording| recording.is_active);
        let known_ns = active.map(RecordingAccount::reached_ns).min().unwrap_or(u64::MAX);
        let mut charges = Vec::new();
        for (number, counter) in self.counters.iter_mut().enumerate() {
            while let Some(interval) = counter.next_before(known_ns) {
                let interval = divided(interval, counter, &self.edges, None);
                counter.charge(&interval, &mut self.spans);
                if counter.is_the_jobs_package() {
                    self.tree.charge(counter, &interval);
                }
                charges.push((number, interval));
            }
        }
        let window = (self.timed_ns, known_ns.max(self.timed_ns));
        if charges.is_empty() && window.0 == window.1 {
            return;
        }
        self.timed_ns = window.1;
        let frontier_ns = self.counters.iter().map(Counter::frontier_ns).fold(known_ns, u64::min);
        self.edges.drain(..self.edges.partition_point(|edge| edge.0 < frontier_ns));
        release_room(&mut self.edges);
        self.tree.time(window);
        self.tree.calls.retire(frontier_ns, |row| {
            self.calls
                .iter_mut()
                .filter(|_| row.calls > 0 || row.share > Some(0.0))
                .for_each(|calls| calls.push(row.charged()));
            if let Some(microjoules) = row.share.filter(|_| self.calls.is_none()) {
                self.recent_shares.drain(..usize::from(self.recent_shares.len() == RECENT_SHARES));
                let (region, begin_ns) = (row.region as u32, row.span.0);
                self.recent_shares.push_back(RecentShare { region, begin_ns, joules: microjoules / 1e6 });
            }
        });
        self.live.retain(|&number| {
            let region = &mut self.regions[number];
            if self.calls.is_none() {
                region.charge(&self.counters, &charges, window, &mut self.spans);
            }
            region.is_live = region.retire(frontier_ns);
            if self.changed.is_none() {
                region.drop_ended_tracks();
            }
            region.is_live
        });
    }

    /// The intervals of one counter that have not been charged, up to a time. For a `call`, they are those from its
    /// begin on, and are divided at its edges too.
    pub(super) fn rest_of(
        &self,
        counter: &Counter,
        until_ns: u64,
        call: Option<[u64; 2]>,
    ) -> impl Iterator<Item = Interval> {
        let is_wanted =
            move |interval: &Interval| call.is_none_or(|[begin_ns, _]| begin_ns < interval.window().1);
        counter
            .rest(until_ns)
            .filter(is_wanted)
            .map(move |interval| divided(interval, counter, &self.edges, call))
    }

    /// The same for all counters.
    pub(super) fn rest(&self, until_ns: u64) -> Vec<Charge> {
        let of_counter =
            |(number, counter)| self.rest_of(counter, until_ns, None).map(move |interval| (number, interval));
        self.counters.iter().enumerate().flat_map(of_counter).collect()
    }

    /// A region as it would be if the recording ended at a time, which `rest` reaches.
    pub(super) fn completed(
        &self,
        mut region: RegionAccount,
        rest: &[Charge],
        until_ns: u64,
    ) -> RegionAccount {
        if !region.tracks.iter().all(TrackAccount::is_idle) {
            region.tracks.iter_mut().for_each(|track| track.leave(until_ns));
            region.charge(&self.counters, rest, (self.timed_ns, u64::MAX), &mut Vec::new());
            region.retire(u64::MAX);
        }
        region
    }
}

/// An interval that is divided at the first and the last edge within it, of the regions that its counter serves.
fn divided(
    mut interval: Interval,
    counter: &Counter,
    edges: &VecDeque<(u64, u128)>,
    call: Option<[u64; 2]>,
) -> Interval {
    let served = if let CounterKind::Package { devices, .. } = counter.kind { devices } else { u128::MAX };
    // The intervals that are asked for most often reach beyond the latest edge, and need no search.
    let count_up_to = |ns: u64| match edges.back() {
        Some(latest) if latest.0 > ns => edges.partition_point(|edge| edge.0 <= ns),
        _ => edges.len(),
    };
    let first = count_up_to(interval.from_ns);
    let inside = edges.range(first..count_up_to(interval.to_ns.saturating_sub(1)).max(first));
    let mut inside = inside.filter(|edge| edge.1 & served != 0).map(|edge| edge.0);
    let own = call.into_iter().flatten().filter(|ns| interval.from_ns < *ns && *ns < interval.to_ns);
    let outermost = inside.next().into_iter().chain(inside.next_back()).chain(own);
    if let Some((first_ns, last_ns)) = outermost.clone().min().zip(outermost.max()) {
        interval.divide(first_ns, last_ns);
    }
    interval
}
