//! One region of one process: its calls that are still being charged, and the sums of the rest.

use std::collections::VecDeque;

use smitap_core::energy::{Energy, Interval, Verdict};

use super::figures::{RankSummary, RegionSummary};
use super::spans::{OPEN, Span, part_of};
use crate::frame::{MarkKind, TrackSums};

/// A time in which at least one call was open, or the folded calls of one frame.
#[derive(Clone, Debug)]
struct TrackStretch {
    span: Span,
    energy: Energy,
}

/// Whose a track is.
#[derive(Clone, Debug, Default)]
pub struct TrackOwner {
    /// Its recording's number in the account.
    pub recording: usize,
    pub pid: u32,
    pub rank: Option<(u32, RankSummary)>,
    /// Its devices, a bit for each.
    pub devices: u128,
    /// Whether its packages have other users, so that each of its calls is shared.
    pub is_sharing: bool,
}

#[derive(Clone, Debug, Default)]
pub struct TrackAccount {
    /// Its number in its recording.
    pub number: u32,
    pub owner: std::sync::Arc<TrackOwner>,
    /// Each list is in order, and no two calls of one list overlap.
    listed: VecDeque<TrackStretch>,
    folded: VecDeque<TrackStretch>,
    /// The calls that have left those lists, or all calls as far as counts and work go.
    pub sums: TrackSums,
    /// The sums that a thinned trace has stored, which come from every sample and so replace those above.
    pub stored: Option<TrackSums>,
    unfinished: bool,
    pub is_gone: bool,
    /// The length of the calls that the current frame has folded.
    folded_ns: Option<u64>,
    pub is_marked: bool,
}

impl TrackAccount {
    pub fn new(number: u32, owner: std::sync::Arc<TrackOwner>) -> Self {
        Self { number, owner, ..Self::default() }
    }

    pub fn mark(&mut self, kind: MarkKind, time_ns: u64) {
        let last_ns = self.listed.back().map_or(0, |last| last.span.to_ns);
        let begun = match kind {
            MarkKind::Begin if last_ns != OPEN => {
                let span = Span::new(time_ns.max(last_ns), OPEN);
                push(&mut self.listed, span);
                1
            }
            MarkKind::Begin | MarkKind::Call(_) => 0,
            MarkKind::End => return self.close(time_ns, false),
            MarkKind::Gone => return self.leave(time_ns),
            MarkKind::Work(amount) => return *self.sums.work.get_or_insert(0.0) += amount,
            MarkKind::Joined(calls) => calls,
            MarkKind::Folded { stretches, ns } => {
                self.folded_ns = Some(self.folded_ns.unwrap_or(0).saturating_add(ns));
                self.sums.short = self.sums.short.saturating_add(stretches.into());
                stretches.into()
            }
        };
        self.sums.calls = self.sums.calls.saturating_add(begun);
    }

    fn close(&mut self, time_ns: u64, unfinished: bool) {
        if let Some(call) = self.listed.back_mut().filter(|call| call.span.to_ns == OPEN) {
            call.span.to_ns = time_ns.clamp(call.span.from_ns.min(OPEN - 1), OPEN - 1);
            self.unfinished |= unfinished;
        }
    }

    /// Ends the track. A call that is still open counts up to here.
    pub fn leave(&mut self, time_ns: u64) {
        self.close(time_ns, true);
        self.is_gone = true;
    }

    /// Spreads the frame's folded calls evenly over the time that its listed ones leave free.
    pub fn end_frame(&mut self, frame: (u64, u64)) {
        if let Some(ns) = self.folded_ns.take() {
            let free_ns = within(&self.listed, frame)
                .fold(frame.1 - frame.0, |free, span| free - (span.to_ns - span.from_ns));
            let ns = ns.min(free_ns);
            let span =
                Span { folded: Some((ns as f64 / free_ns.max(1) as f64, ns)), ..Span::new(frame.0, frame.1) };
            push(&mut self.folded, span);
        }
        self.is_marked = false;
    }

    /// Adds its activity within a window to a list.
    pub fn add_spans(&self, window: (u64, u64), spans: &mut Vec<Span>) {
        for calls in [&self.listed, &self.folded] {
            within(calls, window).for_each(|span| spans.push(span));
        }
    }

    /// Gives each of its calls its part of an interval. `spans` is room to work in, whose content stays.
    pub fn charge(&mut self, interval: &Interval, spans: &mut Vec<Span>) {
        let (window, kept) = (interval.window(), spans.len());
        for place in places(&self.listed, window) {
            let call = &mut self.listed[place];
            if let Some(part) = interval.during(call.span.from_ns, call.span.to_ns) {
                call.energy.add(part);
            }
        }
        for place in places(&self.folded, window) {
            let call = &mut self.folded[place];
            let Some(own) = call.span.within(window) else { continue };
            within(&self.listed, (own.from_ns, own.to_ns))
                .for_each(|span| spans.push(Span { is_excluded: true, ..span }));
            spans.push(own);
            call.energy.add(part_of(interval, &spans[kept..]));
            spans.truncate(kept);
        }
    }

    /// Moves the calls that have ended before a time into the sums.
    pub fn retire(&mut self, before_ns: u64) {
        for calls in [&mut self.listed, &mut self.folded] {
            for call in calls.drain(..calls.partition_point(|call| call.span.to_ns < before_ns)) {
                let ns = call.span.folded.map_or(call.span.to_ns - call.span.from_ns, |(_, ns)| ns);
                let is_short =
                    call.span.folded.is_none() && call.energy.verdict().has(Verdict::BELOW_RESOLUTION);
                self.sums.ns = self.sums.ns.saturating_add(ns);
                self.sums.short = self.sums.short.saturating_add(is_short.into());
                self.sums.joules =
                    self.sums.joules.into_iter().chain(call.energy.joules()).reduce(|a, b| a + b);
            }
            release_room(calls);
        }
    }

    /// Whether all of its calls so far have been charged.
    pub fn is_idle(&self) -> bool {
        self.listed.is_empty() && self.folded.is_empty()
    }

    pub fn add_to(&self, region: &mut RegionSummary) {
        let sums = self.stored.unwrap_or(self.sums);
        region.work = region.work.into_iter().chain(sums.work).reduce(|a, b| a + b);
        if sums.calls == 0 {
            return;
        }
        region.calls = region.calls.saturating_add(sums.calls);
        region.short_calls = region.short_calls.saturating_add(sums.short);
        region.unfinished |= self.unfinished;
        let seconds = sums.ns as f64 / 1e9;
        region.rank_seconds.push(seconds);
        sums.joules.into_iter().for_each(|joules| region.rank_joules.push(joules));
        if let Some((number, rank)) = &self.owner.rank {
            // A rank's processes may be in the region together, so their times are not added.
            let known = region.by_rank.entry(*number).or_insert_with(|| rank.clone());
            known.seconds = known.seconds.max(seconds);
        }
    }
}

/// Adds a call. The room grows from one call, as a program may have very many names with one call each.
fn push(calls: &mut VecDeque<TrackStretch>, span: Span) {
    if calls.len() == calls.capacity() {
        calls.reserve_exact(calls.len().max(1));
    }
    calls.push_back(TrackStretch { span, energy: Energy::default() });
}

/// Frees what a burst has left a queue with. Most of a program's names are idle most of the time.
pub fn release_room<T>(queue: &mut VecDeque<T>) {
    if queue.capacity() > 8 * queue.len() {
        queue.shrink_to(2 * queue.len());
    }
}

/// Where a list has the calls that meet a window.
fn places(calls: &VecDeque<TrackStretch>, (start_ns, end_ns): (u64, u64)) -> std::ops::Range<usize> {
    // Most lists are too short to be worth a search, and the caller goes through the calls that are found anyway.
    let is_before = |place: usize| calls.get(place).is_some_and(|call| call.span.to_ns < start_ns);
    let first = if is_before(1) {
        calls.partition_point(|call| call.span.to_ns < start_ns)
    } else {
        is_before(0).into()
    };
    let mut end = first;
    while calls.get(end).is_some_and(|call| call.span.from_ns < end_ns) {
        end += 1;
    }
    first..end
}

fn within(calls: &VecDeque<TrackStretch>, window: (u64, u64)) -> impl Iterator<Item = Span> {
    places(calls, window).filter_map(move |place| calls[place].span.within(window))
}
