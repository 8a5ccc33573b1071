//! Whether a run or a call was long enough for the counter to measure it.

use super::TOLERANCE;
use super::step::{Edge, Step};
use crate::clock::CACHE_NS;

/// In a window this long, an edge that is as sharp as the driver allows is sharp enough.
const LONG_NS: u64 = 1_000_000_000;

/// One unbroken stretch of time on one package, from its begin up to the last part that was added.
#[derive(Clone, Copy, Debug, Default)]
pub struct Window {
    ns: u64,
    microjoules: f32,
    begin: Option<Edge>,
    end: Edge,
    first_update_ns: Option<u64>,
    /// Whether it holds two updates, and so a whole interval that the counter measured.
    holds_an_interval: bool,
}

impl Window {
    /// Extends it over the part of a step from `from_ns` to `to_ns`.
    #[inline]
    pub fn extend(&mut self, step: &Step, from_ns: u64, to_ns: u64) {
        let Some(microjoules) = step.microjoules() else { return };
        let [at_start, inside, at_end] = step.edges;
        let edge = |ns| match ns {
            _ if ns >= step.to_ns => at_end,
            _ if ns <= step.from_ns => at_start,
            _ => inside,
        };
        let ns = to_ns.saturating_sub(from_ns);
        self.ns = self.ns.saturating_add(ns);
        self.microjoules += (microjoules as f64 * step.fraction(ns)) as f32;
        self.begin.get_or_insert(edge(from_ns));
        self.end = edge(to_ns);
        let updates = step.updates.into_iter().flat_map(|(first, last)| [first, last]);
        for update_ns in updates.filter(|ns| (from_ns..=to_ns).contains(ns)) {
            self.holds_an_interval |= *self.first_update_ns.get_or_insert(update_ns) < update_ns;
        }
    }

    /// Whether its energy is too uncertain to be called measured. One for which no energy is known is not short.
    #[inline]
    pub fn is_short(&self) -> bool {
        let Some(begin) = self.begin else { return false };
        let error = |edge: Edge| if edge.at_limit && self.ns >= LONG_NS { 0.0 } else { edge.error_uj };
        let mismatch_uj =
            if self.ns < LONG_NS { (begin.mismatch_uj - self.end.mismatch_uj).abs() } else { 0.0 };
        // Slow sampling may see no update but those next to the two edges.
        let spans_an_interval = begin.at_limit && self.end.at_limit && self.ns >= 4 * CACHE_NS;
        !(self.holds_an_interval || spans_an_interval)
            || error(begin) + error(self.end) + mismatch_uj > TOLERANCE as f32 * self.microjoules
    }
}
