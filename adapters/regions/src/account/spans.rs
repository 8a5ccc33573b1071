//! When something was active, from spans of time that may overlap.

use smitap_core::energy::{Activity, Energy, Interval};
use smitap_node::order::Order;

/// The end of a call or a span that is still open.
pub const OPEN: u64 = u64::MAX;

/// A span of time in which a region was active, wholly or in part.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub from_ns: u64,
    pub to_ns: u64,
    /// For calls whose places are not known: the share of the span that they fill, and their whole length.
    pub folded: Option<(f64, u64)>,
    /// Whether its time is counted elsewhere, and so is taken out of the other spans.
    pub is_excluded: bool,
}

impl Span {
    pub fn new(from_ns: u64, to_ns: u64) -> Self {
        Self { from_ns, to_ns, folded: None, is_excluded: false }
    }

    /// Its part within a window, if it meets that.
    pub fn within(self, (start_ns, end_ns): (u64, u64)) -> Option<Self> {
        let (from_ns, to_ns) = (self.from_ns.max(start_ns), self.to_ns.min(end_ns));
        (from_ns <= to_ns && self.from_ns < end_ns).then_some(Self { from_ns, to_ns, ..self })
    }
}

/// The spans that cover one moment.
#[derive(Default)]
struct Cover {
    whole: usize,
    shares: Vec<f64>,
}

impl Cover {
    fn change(&mut self, span: &Span, begins: bool) {
        match (span.folded, begins) {
            (None, true) => self.whole += 1,
            (None, false) => self.whole -= 1,
            (Some((share, _)), true) => self.shares.push(share),
            (Some((share, _)), false) => {
                self.shares
                    .iter()
                    .position(|other| *other == share)
                    .map(|place| self.shares.swap_remove(place));
            }
        }
    }

    /// The chance that none of them is active, if folded calls lie at random.
    fn idle_share(&self) -> f64 {
        if self.whole > 0 { 0.0 } else { self.shares.iter().map(|share| 1.0 - share).product() }
    }

    fn is_empty(&self) -> bool {
        self.whole == 0 && self.shares.is_empty()
    }
}

/// Adds spans up, with each moment counted once. `worth` gives the estimate for the time between two moments.
fn activity(spans: &[Span], worth: impl Fn(u64, u64) -> f64) -> Activity {
    let (mut sum, mut folded_ns) = (Activity::default(), 0);
    // Most often the spans follow one another, and then they need no sorting and no memory.
    if spans.iter().all(|span| !span.is_excluded) && spans.is_sorted_by(|a, b| a.to_ns <= b.from_ns) {
        for span in spans {
            let (microjoules, ns) = (worth(span.from_ns, span.to_ns), span.to_ns - span.from_ns);
            sum.microjoules += span.folded.map_or(1.0, |(share, _)| 1.0 - (1.0 - share)) * microjoules;
            *if span.folded.is_some() { &mut folded_ns } else { &mut sum.least_ns } += ns;
        }
        sum.most_ns = sum.least_ns;
    } else {
        folded_ns = add_overlapping(&mut sum, spans, &worth);
    }
    // Folded calls may all lie in this window, or all in the rest of their frame.
    let lengths = spans.iter().filter(|span| !span.is_excluded).filter_map(|span| span.folded);
    sum.most_ns += folded_ns.min(lengths.fold(0, |sum: u64, (_, ns)| sum.saturating_add(ns)));
    sum
}

/// Adds up spans in any order, and gives the time that only folded ones cover.
fn add_overlapping(sum: &mut Activity, spans: &[Span], worth: &dyn Fn(u64, u64) -> f64) -> u64 {
    let mut changes = Vec::with_capacity(2 * spans.len());
    for span in spans.iter().filter(|span| span.from_ns < span.to_ns) {
        changes.push((span.from_ns, true, span));
        changes.push((span.to_ns, false, span));
    }
    changes.order_by(|change| change.0);
    let (mut included, mut excluded, mut from_ns, mut folded_ns) = (Cover::default(), Cover::default(), 0, 0);
    for (to_ns, begins, span) in changes {
        if !included.is_empty() && excluded.whole == 0 {
            sum.microjoules += (1.0 - included.idle_share()) * excluded.idle_share() * worth(from_ns, to_ns);
            *if included.whole > 0 { &mut sum.most_ns } else { &mut folded_ns } += to_ns - from_ns;
            sum.least_ns += if included.whole > 0 && excluded.is_empty() { to_ns - from_ns } else { 0 };
        }
        if span.is_excluded { &mut excluded } else { &mut included }.change(span, begins);
        from_ns = to_ns;
    }
    folded_ns
}

/// What spans get of an interval.
pub fn part_of(interval: &Interval, spans: &[Span]) -> Energy {
    interval.part(activity(spans, |from_ns, to_ns| interval.between(from_ns, to_ns)))
}

/// The time that spans cover, with each moment counted once.
pub fn covered_ns(spans: &[Span]) -> f64 {
    activity(spans, |from_ns, to_ns| (to_ns - from_ns) as f64).microjoules
}
