//! The time between two tables, and the one formula that gives every figure its bounds.
//!
//! The counter is known exactly at each table. Between two tables it rose by `E`, and the power lay between 0 and the
//! most that the part can draw, `M`. So whatever was active during a part of that time, and idle for the rest, used
//!
//! ```text
//! at least  max(0, E − M × idle time)        at most  min(E, M × active time)
//! ```
//!
//! This holds for any load. An interval that is wholly covered adds no doubt, however long it is.

use super::{Energy, EnergyParts};

/// What the energy of an interval rests on. A later variant is a graver one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    /// The counter was read at both ends.
    #[default]
    Counted,
    /// It is the short time before the first table or after the latest.
    Unseen,
    /// The counter was read at both ends, but samples between them were missed or had no value.
    Late,
    /// No new table came for a long time.
    Lost,
    /// The counter failed a check, and the power sensor stood in for it.
    Failed,
}

/// What a counter says about the time between two of its readings.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Interval {
    /// The time of the first table.
    pub from_ns: u64,
    /// The time of the second table, which is later.
    pub to_ns: u64,
    /// The first table may truly have been made this much earlier.
    pub early_ns: u64,
    /// The second table may truly have been made this much later.
    pub late_ns: u64,
    /// The counter's rise, or the best estimate of it.
    pub microjoules: Option<f64>,
    /// The most that can have been drawn at any moment.
    pub most_watts: f64,
    /// For how much of its time the counter is not known.
    pub unknown_ns: u64,
    /// Why the counter is not known for that time.
    pub basis: Basis,
    /// Whether the part has no counter, and this is the integral of its power sensor.
    pub is_from_sensor: bool,
    /// The mean power of the intervals before and after it, where that is known.
    pub neighbour_watts: [Option<f32>; 2],
    /// Two moments at which the power is taken to change, each with the microjoules up to it. See [`divide`](Self::divide).
    pub bends: Option<[(u64, f64); 2]>,
}

/// How much of an interval a region, a call or a run was active for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Activity {
    /// The best estimate of what was used meanwhile, from [`Interval::between`].
    pub microjoules: f64,
    /// The least time for which it was active within the interval's [window](Interval::window).
    pub least_ns: u64,
    /// The most time for which it was active there.
    pub most_ns: u64,
}

/// The energy of a constant power. A watt is a thousandth of a microjoule in each nanosecond.
pub(super) fn microjoules(watts: f64, ns: u64) -> f64 {
    watts * ns as f64 / 1e3
}

impl Interval {
    /// The span of time that surely holds the interval. The windows of neighbours overlap a little.
    #[inline]
    pub fn window(&self) -> (u64, u64) {
        (self.from_ns.saturating_sub(self.early_ns), self.to_ns.saturating_add(self.late_ns))
    }

    /// Its length.
    pub fn duration_ns(&self) -> u64 {
        self.to_ns.saturating_sub(self.from_ns)
    }

    /// The energy, with its bounds, of a region or a call that was active for a part of the interval.
    #[inline]
    pub fn part(&self, activity: Activity) -> Energy {
        let ((start_ns, end_ns), whole) = (self.window(), self.microjoules.unwrap_or(0.0));
        let at_most = |ns| microjoules(self.most_watts, ns);
        let idle_ns = end_ns.saturating_sub(start_ns).saturating_sub(activity.least_ns);
        let low =
            (whole - at_most(idle_ns.saturating_add(self.unknown_ns))).max(0.0).min(activity.microjoules);
        let high =
            (whole + at_most(self.unknown_ns)).min(at_most(activity.most_ns)).max(activity.microjoules);
        Energy::from(EnergyParts {
            estimate: self.microjoules.map(|_| activity.microjoules),
            low,
            high,
            by_faults: if self.basis > Basis::Unseen { high - low } else { 0.0 },
            was_filled_in: self.basis == Basis::Failed,
            is_unbounded: self.is_from_sensor,
            ..EnergyParts::default()
        })
    }

    /// The energy, with its bounds, from one moment to another. It is `None` if that time lies outside the
    /// [window](Self::window).
    #[inline]
    pub fn during(&self, from_ns: u64, to_ns: u64) -> Option<Energy> {
        let (start_ns, end_ns) = self.window();
        let ns = to_ns.min(end_ns).saturating_sub(from_ns.max(start_ns));
        let activity = || Activity { microjoules: self.between(from_ns, to_ns), least_ns: ns, most_ns: ns };
        (from_ns < end_ns && to_ns > start_ns).then(|| self.part(activity()))
    }

    /// The best estimate of the microjoules that it holds between two moments. Estimates for adjoining times add up.
    #[inline]
    pub fn between(&self, from_ns: u64, to_ns: u64) -> f64 {
        self.until(to_ns) - self.until(from_ns)
    }

    #[inline]
    fn until(&self, ns: u64) -> f64 {
        let (start, end) = ((self.from_ns, 0.0), (self.to_ns, self.microjoules.unwrap_or(0.0)));
        let ((from_ns, before), (to_ns, after)) = match self.bends {
            _ if ns >= self.to_ns => return end.1,
            _ if ns <= self.from_ns => return 0.0,
            None => (start, end),
            Some([first, _]) if ns <= first.0 => (start, first),
            Some([first, last]) if ns <= last.0 => (first, last),
            Some([_, last]) => (last, end),
        };
        before + (after - before) * ((ns - from_ns) as f64 / (to_ns - from_ns) as f64)
    }

    /// Improves the estimates, given the first and the last edge of a region within the interval.
    ///
    /// Power tends to change at an edge. So the time before the first edge is expected to draw what the previous
    /// interval drew, and the time after the last edge what the next one drew. What the counter shows beyond that goes
    /// mostly to the longest piece, where it changes the power least, and rather between the edges than outside them.
    pub fn divide(&mut self, first_ns: u64, last_ns: u64) {
        let is_inside = self.from_ns < first_ns && first_ns <= last_ns && last_ns < self.to_ns;
        let Some(whole) = self.microjoules.filter(|_| is_inside && self.unknown_ns == 0) else { return };
        let lengths = [first_ns - self.from_ns, last_ns - first_ns, self.to_ns - last_ns].map(|ns| ns as f64);
        let mean = whole / self.duration_ns() as f64;
        let most = (self.most_watts / 1e3).max(mean);
        let [before, after] =
            self.neighbour_watts.map(|watts| watts.map_or(mean, |w| (f64::from(w) / 1e3).min(most)));
        let (expected, weights) = ([before, mean, after], [lengths[0], 16.0 * lengths[1], lengths[2]]);
        let sum = |values: [f64; 3]| (0..3).map(|n| values[n] * lengths[n]).sum::<f64>();
        let excess = (whole - sum(expected)) / sum(weights);
        let departures = [0, 1, 2].map(|n| expected[n] + excess * weights[n] - mean);
        // No piece may draw less than 0 or more than `most_watts`, so the departures from the mean are scaled down
        // until all fit.
        let room =
            |departure: f64| if departure < 0.0 { mean / -departure } else { (most - mean) / departure };
        let share =
            departures.into_iter().filter(|departure| *departure != 0.0).map(room).fold(1.0, f64::min);
        let [head, middle, _] = [0, 1, 2].map(|n| (mean + share * departures[n]) * lengths[n]);
        self.bends = Some([(first_ns, head), (last_ns, head + middle)]);
    }

    /// Joins this interval and a later one. The counter's value where they met is forgotten.
    #[must_use]
    pub fn join(&self, next: &Self) -> Self {
        Self {
            to_ns: next.to_ns,
            late_ns: next.late_ns,
            microjoules: self.microjoules.into_iter().chain(next.microjoules).reduce(|a, b| a + b),
            most_watts: self.most_watts.max(next.most_watts),
            unknown_ns: self.unknown_ns.saturating_add(next.unknown_ns),
            basis: self.basis.max(next.basis),
            is_from_sensor: self.is_from_sensor || next.is_from_sensor,
            neighbour_watts: [self.neighbour_watts[0], next.neighbour_watts[1]],
            bends: None,
            ..*self
        }
    }
}
