//! One name in one process: its open stretch, its spans in the current frame, and its sums.

use smitap_core::energy::{Step, Window};

use super::coverage::Span;
use super::watched::View;
use super::{RankSummary, RegionSummary};
use smitap_regions::frame::{MarkKind, TrackSums};

#[derive(Default)]
pub struct Track {
    pub name: usize,
    pub view: usize,
    pub pid: u32,
    pub rank: Option<(u32, RankSummary)>,
    pub sums: TrackSums,
    /// When the open stretch began, and for each package that stretch so far.
    pub since: Option<u64>,
    pub windows: Vec<Window>,
    pub is_touched: bool,
    /// In the current frame: the listed spans, the time of folded calls, and when its process ended.
    pub spans: Vec<Span>,
    pub folded_ns: Option<u64>,
    pub gone_ns: Option<u64>,
}

impl Track {
    /// `part` is the frame's interval up to the mark.
    pub fn mark(&mut self, kind: MarkKind, part: Span, steps: &[Step], view: &View) {
        let sums = &mut self.sums;
        match (kind, self.since) {
            (MarkKind::Begin, None) => {
                (self.since, sums.calls) = (Some(part.1), sums.calls.saturating_add(1));
                self.windows.clear();
                self.windows.resize(steps.len(), Window::default());
            }
            (MarkKind::End, Some(_)) => {
                self.extend(part, steps, view);
                self.sums.short += u64::from(self.is_short());
                self.since = None;
            }
            (MarkKind::Joined(calls), _) => sums.calls = sums.calls.saturating_add(calls),
            (MarkKind::Folded { stretches, ns }, _) => {
                sums.calls = sums.calls.saturating_add(stretches.into());
                sums.short = sums.short.saturating_add(stretches.into());
                self.folded_ns = Some(self.folded_ns.unwrap_or(0).saturating_add(ns));
            }
            (MarkKind::Work(amount), _) => *sums.work.get_or_insert(0.0) += amount,
            (MarkKind::Gone, _) => self.gone_ns = Some(part.1),
            (MarkKind::Begin | MarkKind::End, _) => {}
        }
    }

    /// Extends the open stretch, if there is one, over a part of the frame.
    fn extend(&mut self, (from_ns, to_ns): Span, steps: &[Step], view: &View) {
        let Some(since) = self.since else { return };
        let from_ns = since.max(self.spans.last().map_or(from_ns, |last| last.1));
        self.spans.push((from_ns, to_ns.max(from_ns)));
        let own = self.windows.iter_mut().zip(steps).zip(view).filter(|(_, part)| part.is_some());
        own.for_each(|((window, step), _)| window.extend(step, from_ns, to_ns));
    }

    pub fn end_frame(&mut self, (from_ns, to_ns): Span, seed: u64, steps: &[Step], view: &View) {
        self.extend((from_ns, self.gone_ns.unwrap_or(to_ns)), steps, view);
        if let Some(ns) = self.folded_ns.take() {
            self.place_folded(ns, (from_ns, to_ns), seed ^ u64::from(self.pid) << 20);
        }
        let ns = self.spans.iter().map(|(from, to)| to - from).sum();
        self.sums.ns = self.sums.ns.saturating_add(ns);
        let own = steps.iter().zip(view).filter(|(_, part)| part.is_some() && !self.spans.is_empty());
        own.for_each(|(step, _)| self.sums.energy.add_part(step, ns));
    }

    /// Gives folded calls spans between the listed ones. They start at a place that the seed picks, so that over
    /// many frames the calls of several processes overlap as much as independent ones do.
    fn place_folded(&mut self, ns: u64, (from_ns, to_ns): Span, seed: u64) {
        let starts = [from_ns].into_iter().chain(self.spans.iter().map(|span| span.1));
        let ends = self.spans.iter().map(|span| span.0).chain([to_ns]);
        let gaps: Vec<_> = starts.zip(ends).filter(|(from, to)| from < to).collect();
        let mixed = [seed; 3].iter().fold(0u64, |x, seed| {
            let x = (x ^ seed).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            x ^ x >> 32
        });
        let start_ns = from_ns + mixed % to_ns.saturating_sub(from_ns).max(1);
        let later = gaps.iter().map(|&(from, to)| (from.max(start_ns), to));
        let earlier = gaps.iter().map(|&(from, to)| (from, to.min(start_ns)));
        let mut left_ns = ns;
        self.spans.push((start_ns, start_ns));
        for (from, to) in later.chain(earlier) {
            let length = to.saturating_sub(from).min(left_ns);
            left_ns -= length;
            self.spans.extend((length > 0).then_some((from, from + length)));
        }
    }

    /// Whether the open stretch would be below the resolution of a sensor if it ended now.
    pub fn is_short(&self) -> bool {
        self.since.is_some()
            && self.sums.open_is_short.unwrap_or_else(|| self.windows.iter().any(Window::is_short))
    }

    pub fn add_to(&self, sums: &mut RegionSummary) {
        if let Some(work) = self.sums.work {
            *sums.work.get_or_insert(0.0) += work;
        }
        if self.sums.calls == 0 {
            return;
        }
        sums.calls = sums.calls.saturating_add(self.sums.calls);
        sums.short_calls =
            sums.short_calls.saturating_add(self.sums.short.saturating_add(self.is_short().into()));
        sums.unfinished |= self.since.is_some();
        sums.rank_seconds.push(self.sums.ns as f64 / 1e9);
        if let Some((number, rank)) = &self.rank {
            // A rank's processes may be in the region together, so their times are not added.
            let known = sums.by_rank.entry(*number).or_insert_with(|| rank.clone());
            known.seconds = known.seconds.max(self.sums.ns as f64 / 1e9);
        }
        if let Some(joules) = self.sums.energy.joules() {
            sums.rank_joules.push(joules);
        }
    }
}
