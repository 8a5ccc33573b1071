//! What a package used between two moments, and how well that is known.

use super::Verdict;

/// What a package used between two moments.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Step {
    /// The earlier moment.
    pub from_ns: u64,
    /// The later moment.
    pub to_ns: u64,
    /// The running total in microjoules at both, if it is known.
    pub totals: Option<(i64, i64)>,
    /// What was wrong with it.
    pub verdict: Verdict,
    /// The part of its time that no table accounts for. It is negative where a table's clock ran ahead.
    pub missing_ns: i64,
    /// The first and the last update of the total within it.
    pub updates: Option<(u64, u64)>,
    /// How well the total is known at its start, inside it and at its end.
    pub edges: [Edge; 3],
}

/// How well the running total is known at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Edge {
    /// How far off it may be, judged by how the load changed around it.
    pub error_uj: f32,
    /// What is used in the time by which the tables may be dated too late. It cancels between edges at equal power.
    pub mismatch_uj: f32,
    /// Whether the error comes only from the driver's caches, so that no faster sampling would have helped.
    pub at_limit: bool,
}

impl Step {
    /// The microjoules of the whole step.
    pub fn microjoules(&self) -> Option<u64> {
        self.totals.map(|(before, after)| after.abs_diff(before))
    }

    /// The step's length.
    pub fn duration_ns(&self) -> u64 {
        self.to_ns.saturating_sub(self.from_ns)
    }

    /// The same step on a clock that is `shift_ns` ahead, wrapping.
    #[must_use]
    pub fn shifted(self, shift_ns: u64) -> Self {
        let shift = |ns: u64| ns.wrapping_add(shift_ns);
        let updates = self.updates.map(|(first, last)| (shift(first), shift(last)));
        Self { from_ns: shift(self.from_ns), to_ns: shift(self.to_ns), updates, ..self }
    }

    /// The part of the step between two moments inside it, interpolated linearly.
    ///
    /// Each moment may bring the total that another observer of the same counter had then. That
    /// replaces the interpolation if it lies within this step's totals, so that what two observers
    /// count adds up to exactly what the counter did.
    #[must_use]
    pub fn between(&self, from: (u64, Option<i64>), to: (u64, Option<i64>)) -> Self {
        let totals = self.totals.map(|(before, after)| {
            let total_at = |(time_ns, seen): (u64, Option<i64>)| match seen {
                Some(total) if (before..=after).contains(&total) => total,
                _ if time_ns >= self.to_ns => after,
                _ => {
                    let part = self.fraction(time_ns.saturating_sub(self.from_ns));
                    before.saturating_add((after.abs_diff(before) as f64 * part) as i64)
                }
            };
            let first = total_at(from);
            (first, total_at(to).max(first))
        });
        let missing_ns = (self.missing_ns as f64 * self.fraction(to.0.saturating_sub(from.0))) as i64;
        Self { from_ns: from.0, to_ns: to.0, totals, missing_ns, ..*self }
    }

    /// This step and the next as one, inside which the total is known less well.
    #[must_use]
    pub fn join(&self, next: &Self) -> Self {
        let totals = match (self.totals, next.microjoules()) {
            (Some((before, after)), more) => Some((before, after.saturating_add_unsigned(more.unwrap_or(0)))),
            (None, _) => next.totals,
        };
        let first = self.updates.or(next.updates).map(|(first, _)| first);
        let mut joined = Self {
            to_ns: next.to_ns,
            totals,
            verdict: self.verdict | next.verdict,
            missing_ns: self.missing_ns.saturating_add(next.missing_ns),
            updates: first.zip(next.updates.or(self.updates).map(|(_, last)| last)),
            ..*self
        };
        let straight_uj = joined.microjoules().unwrap_or(0) as f64 * joined.fraction(self.duration_ns());
        let bend_uj = (self.microjoules().unwrap_or(0) as f64 - straight_uj).abs() as f32;
        let error_uj = self.edges[1].error_uj.max(next.edges[1].error_uj) + bend_uj;
        joined.edges = [self.edges[0], Edge { error_uj, at_limit: false, ..self.edges[1] }, next.edges[2]];
        joined
    }

    pub(super) fn fraction(&self, ns: u64) -> f64 {
        if ns >= self.duration_ns() { 1.0 } else { ns as f64 / self.duration_ns() as f64 }
    }
}
