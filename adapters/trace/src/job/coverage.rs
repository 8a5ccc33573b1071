//! Sets of time intervals.

use smitap_node::order::Order;

/// The time from one moment to a later one.
pub type Span = (u64, u64);

/// A moment, with whatever its owner knows about it.
pub type Edge<T> = (u64, T);

/// The times that have been counted already, as sorted intervals that do not touch.
#[derive(Clone, Debug, Default)]
pub struct Coverage<T = ()> {
    spans: Vec<(Edge<T>, Edge<T>)>,
}

impl<T: Copy + Default> Coverage<T> {
    pub fn add(&mut self, spans: impl IntoIterator<Item = (Edge<T>, Edge<T>)>) {
        self.spans.extend(spans);
        // Both parts are sorted already, which this sort turns into one merge.
        self.spans.order_by(|(from, _)| from.0);
        self.spans.dedup_by(|(from, to), (_, kept_to)| {
            let touches = from.0 <= kept_to.0;
            if touches && to.0 > kept_to.0 {
                *kept_to = *to;
            }
            touches
        });
    }

    pub fn contains(&self, time_ns: u64) -> bool {
        let after = self.spans.partition_point(|(_, to)| to.0 < time_ns);
        self.spans.get(after).is_some_and(|(from, _)| from.0 <= time_ns)
    }

    pub fn extent(&self) -> Option<(u64, u64)> {
        Some((self.spans.first()?.0.0, self.spans.last()?.1.0))
    }

    pub fn total_ns(&self) -> u64 {
        self.spans.iter().map(|(from, to)| to.0.saturating_sub(from.0)).sum()
    }

    /// The share of an interval that is not covered. An instant is covered or not.
    pub fn fresh_share(&self, from_ns: u64, to_ns: u64) -> f64 {
        if from_ns >= to_ns {
            return if self.contains(to_ns) { 0.0 } else { 1.0 };
        }
        let mut ns = 0;
        self.gaps(from_ns, to_ns, |from, to| ns += to.0 - from.0);
        ns as f64 / (to_ns - from_ns) as f64
    }

    /// Visits each part of an interval that is not covered.
    pub fn gaps(&self, from_ns: u64, to_ns: u64, mut visit: impl FnMut(Edge<T>, Edge<T>)) {
        let mut start = (from_ns, T::default());
        let first = self.spans.partition_point(|(_, to)| to.0 <= from_ns);
        for &(from, to) in self.spans[first..].iter().take_while(|(from, _)| from.0 < to_ns) {
            if start.0 < from.0 {
                visit(start, from);
            }
            start = to;
        }
        if start.0 < to_ns {
            visit(start, (to_ns, T::default()));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn gaps_are_exactly_the_ticks_that_no_span_covers(
            spans in prop::collection::vec((0..50u64, 0..9u64), 0..8), from in 0..60u64, length in 0..30u64,
        ) {
            let mut coverage = Coverage::<()>::default();
            spans.iter().for_each(|&(start, length)| coverage.add([((start, ()), (start + length, ()))]));
            let covered = |tick: &u64| spans.iter().any(|&(start, length)| (start..start + length).contains(tick));
            let mut found = Vec::new();
            coverage.gaps(from, from + length, |from, to| found.extend(from.0..to.0));
            prop_assert_eq!(found, (from..from + length).filter(|tick| !covered(tick)).collect::<Vec<_>>());
            prop_assert_eq!(coverage.total_ns(), (0..60).filter(covered).count() as u64);
        }
    }
}
