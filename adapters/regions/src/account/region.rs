//! One name on one node. Its time counts while any of its tracks is active, and a package's energy while a track on
//! that package is. So both cover the same span, and neither can exceed the recording's.

use std::sync::Arc;

use smitap_core::energy::{Energy, EnergyParts, Interval};
use smitap_node::order::Order;

use super::counter::{Counter, CounterKind};
use super::figures::{DomainSummary, RegionSummary, add_domain};
use super::spans::{Span, covered_ns, part_of};
use super::track::{TrackAccount, TrackOwner};

/// An interval, and the number of the counter that it belongs to.
pub type Charge = (usize, Interval);

#[derive(Clone, Debug, Default)]
pub struct RegionAccount {
    /// Its name, its energy so far, and the sums of the tracks that have ended.
    pub sums: RegionSummary,
    active_ns: f64,
    /// The devices of all its tracks so far, a bit for each.
    devices: u128,
    /// In order of their recordings and numbers.
    pub tracks: Vec<TrackAccount>,
    thinned: Vec<Thinned>,
    /// Whether it is among the account's live regions, and among those that have changed.
    pub is_live: bool,
    pub has_changed: bool,
}

/// A region's figures on the packages of one trace, from where that trace is thinned.
#[derive(Clone, Debug, Default)]
struct Thinned {
    recording: usize,
    /// The trace's own calls as its recorder has added them up, from every sample.
    stored: Energy,
    stored_ns: u64,
    has_digest: bool,
    /// What other traces' calls add to those, and all calls, from the few samples that the trace has kept.
    of_others: Energy,
    of_all: Energy,
}

impl Thinned {
    fn energy(&self) -> Energy {
        let sum: Energy = [self.stored, self.of_others].into_iter().sum();
        let (stored, computed) = (EnergyParts::from(sum), EnergyParts::from(self.of_all));
        match stored.estimate {
            _ if !self.has_digest => self.of_all,
            // The first releases stored no bounds.
            Some(_) if stored.is_unbounded => EnergyParts { estimate: stored.estimate, ..computed }.into(),
            _ => sum,
        }
    }
}

impl RegionAccount {
    pub fn new(name: &str) -> Self {
        Self { sums: RegionSummary { name: name.into(), ..RegionSummary::default() }, ..Self::default() }
    }

    fn place(&self, recording: usize, number: u32) -> Result<usize, usize> {
        self.tracks.binary_search_by_key(&(recording, number), |track| (track.owner.recording, track.number))
    }

    pub fn add_track(&mut self, track: TrackAccount) {
        self.devices |= track.owner.devices;
        // Most names have one track, and a program may have very many names.
        self.tracks.reserve_exact(usize::from(self.tracks.is_empty()));
        let (Ok(place) | Err(place)) = self.place(track.owner.recording, track.number);
        self.tracks.insert(place, track);
    }

    pub fn track(&mut self, recording: usize, number: u32) -> Option<&mut TrackAccount> {
        self.place(recording, number).ok().map(|place| &mut self.tracks[place])
    }

    /// The process of a track that has not ended.
    pub fn owner(&self, recording: usize, number: u32) -> Option<&Arc<TrackOwner>> {
        let track = &self.tracks[self.place(recording, number).ok()?];
        (!track.is_gone).then_some(&track.owner)
    }

    fn thinned(&mut self, recording: usize) -> &mut Thinned {
        let place =
            self.thinned.iter().position(|thinned| thinned.recording == recording).unwrap_or_else(|| {
                self.thinned.push(Thinned { recording, ..Thinned::default() });
                self.thinned.len() - 1
            });
        &mut self.thinned[place]
    }

    /// Takes its part of some intervals, and its time within a window. `spans` is room to work in.
    pub fn charge(
        &mut self,
        counters: &[Counter],
        charges: &[Charge],
        window: (u64, u64),
        spans: &mut Vec<Span>,
    ) {
        spans.clear();
        self.tracks.iter().for_each(|track| track.add_spans(window, spans));
        self.active_ns += covered_ns(spans);
        for (number, interval) in charges {
            let counter = &counters[*number];
            let part = |spans: &[Span]| part_of(interval, spans);
            spans.clear();
            for track in
                self.tracks.iter_mut().filter(|track| !track.is_idle() && counter.serves(&track.owner))
            {
                let first = spans.len();
                track.add_spans(interval.window(), spans);
                if counter.thinned_by == Some(track.owner.recording) {
                    spans[first..].iter_mut().for_each(|span| span.is_excluded = true);
                }
                if spans.len() > first && matches!(counter.kind, CounterKind::Package { .. }) {
                    track.charge(interval, spans);
                }
            }
            match (&counter.kind, counter.thinned_by) {
                _ if spans.is_empty() => {}
                (CounterKind::Package { .. }, None) => self.sums.energy.add(part(spans)),
                (CounterKind::Package { .. }, Some(recording)) => {
                    let thinned = self.thinned(recording);
                    thinned.of_others.add(part(spans));
                    spans.iter_mut().for_each(|span| span.is_excluded = false);
                    thinned.of_all.add(part(spans));
                }
                (&CounterKind::Host { domain, in_packages, .. }, _) => {
                    add_domain(
                        &mut self.sums.domains,
                        DomainSummary { host: None, domain, energy: part(spans), in_packages },
                    );
                }
            }
        }
    }

    /// Adds up the calls that have ended before a time, and tells whether any are left.
    pub fn retire(&mut self, before_ns: u64) -> bool {
        self.tracks.iter_mut().for_each(|track| track.retire(before_ns));
        !self.tracks.iter().all(TrackAccount::is_idle)
    }

    /// Keeps only the sums of the tracks that have ended.
    pub fn drop_ended_tracks(&mut self) {
        let ended = self.tracks.extract_if(.., |track| track.is_gone && track.is_idle());
        ended.for_each(|track| track.add_to(&mut self.sums));
    }

    /// A copy with only one recording's calls, and nothing charged.
    pub fn of_recording(&self, recording: usize) -> Self {
        let tracks = self.tracks.iter().filter(|track| track.owner.recording == recording).cloned().collect();
        Self { tracks, active_ns: self.active_ns, ..Self::default() }
    }

    /// Adds what a thinned trace has stored, or what its calls had not yet been charged when it began to thin.
    pub fn add_stored(&mut self, recording: usize, (ns, energy): (u64, Energy), is_digest: bool) {
        let thinned = self.thinned(recording);
        thinned.stored.add(energy);
        thinned.stored_ns = thinned.stored_ns.wrapping_add(ns);
        thinned.has_digest |= is_digest;
    }

    /// Its time and its energy so far, from the frames alone.
    pub fn counted(&self) -> (u64, Energy) {
        (self.active_ns.round() as u64, self.sums.energy)
    }

    /// Its figures so far. A thinned trace's own time holds only if that trace `is_alone` in its account.
    pub fn summary(&self, counters: &[Counter], is_alone: bool) -> RegionSummary {
        let mut summary = self.sums.clone();
        self.tracks.iter().for_each(|track| track.add_to(&mut summary));
        let stored = self.thinned.first().filter(|thinned| is_alone && thinned.has_digest);
        summary.active_ns = stored.map_or(self.counted().0, |thinned| thinned.stored_ns);
        self.thinned.iter().for_each(|thinned| summary.energy.add(thinned.energy()));
        summary.energy =
            summary.energy.shared(counters.iter().any(|counter| counter.has_outsiders(self.devices)));
        for part in &mut summary.domains {
            part.energy =
                part.energy.shared(counters.iter().any(|counter| counter.shares_domain(part.domain)));
        }
        summary.domains.order_by(|part| part.domain);
        summary
    }
}
