//! From readings of a package's running total to joules with a verdict.
//!
//! A [`Meter`] turns readings into [`Step`]s, and a [`Figure`] adds up whole steps and parts of steps.

use core::ops::{BitOr, BitOrAssign};

use crate::{Reading, Status};

/// The driver serves one table for up to this long, so nothing shorter can be measured.
pub const RESOLUTION_NS: u64 = 5_000_000;

/// A working sensor is never silent for this long, and a running sampler never late by as much.
pub const SILENCE_NS: u64 = 1_000_000_000;

/// Every reason to doubt an energy figure. With none, the figure is measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Verdict(u8);

impl Verdict {
    /// The hardware counted all of it, and only the job's devices drew it.
    pub const MEASURED: Self = Self(0);
    /// Some of it was integrated from the power sensor.
    pub const ESTIMATED: Self = Self(1);
    /// It includes a die or partition outside the job.
    pub const SHARED: Self = Self(2);
    /// No whole update of the sensor lies inside the time that it covers.
    pub const BELOW_RESOLUTION: Self = Self(4);
    /// Samples are missing, or the counter froze or restarted.
    pub const INTERRUPTED: Self = Self(8);

    const GRAVEST_FIRST: [(Self, &'static str); 4] = [
        (Self::INTERRUPTED, "interrupted"),
        (Self::BELOW_RESOLUTION, "below_resolution"),
        (Self::SHARED, "shared"),
        (Self::ESTIMATED, "estimated"),
    ];

    /// What follows from a run's length, and from whether the counter moved at all during it.
    pub const fn of_run(ns: u64, moved: bool) -> Self {
        match moved {
            false if ns >= SILENCE_NS => Self::INTERRUPTED,
            true if ns >= RESOLUTION_NS => Self::MEASURED,
            _ => Self::BELOW_RESOLUTION,
        }
    }

    /// Whether this verdict has any doubt that `other` has.
    pub const fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// The word for each doubt, the gravest first.
    pub fn doubts(self) -> impl Iterator<Item = &'static str> {
        Self::GRAVEST_FIRST.into_iter().filter(move |(doubt, _)| self.has(*doubt)).map(|(_, name)| name)
    }

    /// The gravest doubt, or `measured`.
    pub fn name(self) -> &'static str {
        self.doubts().next().unwrap_or("measured")
    }
}

impl BitOr for Verdict {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Verdict {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// What a package used between two consecutive samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Step {
    /// When the earlier sample was taken.
    pub from_ns: u64,
    /// When the later sample was taken.
    pub to_ns: u64,
    /// The running total in microjoules at both ends, if it is known.
    pub totals: Option<(i64, i64)>,
    /// What was wrong with it.
    pub verdict: Verdict,
}

impl Step {
    /// The microjoules of the whole step.
    pub fn microjoules(&self) -> Option<u64> {
        self.totals.map(|(before, after)| after.abs_diff(before))
    }

    /// Whether the sensor is known to have been updated during the step.
    pub fn moved(&self) -> bool {
        self.microjoules().is_some_and(|microjoules| microjoules > 0)
    }

    /// The step's length.
    pub fn duration_ns(&self) -> u64 {
        self.to_ns.saturating_sub(self.from_ns)
    }

    /// The part of the step between two moments inside it, interpolated linearly.
    ///
    /// Each moment may bring the total that another observer of the same counter read then. That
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
        Self { from_ns: from.0, to_ns: to.0, totals, verdict: self.verdict }
    }

    fn fraction(&self, ns: u64) -> f64 {
        if ns >= self.duration_ns() { 1.0 } else { ns as f64 / self.duration_ns() as f64 }
    }
}

/// Follows the `energy` readings of one package.
#[derive(Clone, Copy, Debug)]
pub struct Meter {
    longest_step_ns: u64,
    previous: Option<(u64, Status)>,
    total: Option<i64>,
    has_counted: bool,
}

impl Meter {
    /// A meter for samples that are meant to come every `period_ns`.
    pub fn new(period_ns: u64) -> Self {
        // A busy node delays the sampler by milliseconds, which costs a counter nothing.
        let longest_step_ns = period_ns.saturating_mul(10).max(SILENCE_NS);
        Self { longest_step_ns, previous: None, total: None, has_counted: false }
    }

    /// Takes the next sample. Every sample but the first ends a step.
    pub fn push(&mut self, time_ns: u64, reading: Reading) -> Option<Step> {
        let status = reading.status();
        // After a gap the total is compared with the last one known, so what the counter saw is kept.
        let totals = self.total.zip(reading.value()).filter(|(before, after)| before <= after);
        self.total = reading.value().or(self.total);
        self.has_counted |= status == Status::Ok;
        let (from_ns, earlier) = self.previous.replace((time_ns, status))?;

        let estimated = status == Status::Estimated || earlier == Status::Estimated;
        let gap = totals.is_none() || !earlier.has_value();
        let stalled = time_ns.saturating_sub(from_ns) > self.longest_step_ns;
        let mut verdict = if estimated { Verdict::ESTIMATED } else { Verdict::MEASURED };
        // A counter that works at other times is estimated only when it has frozen or restarted.
        if gap || stalled || (estimated && self.has_counted) {
            verdict |= Verdict::INTERRUPTED;
        }
        Some(Step { from_ns, to_ns: time_ns, totals, verdict })
    }
}

/// An amount of energy, if any is known, and how far it can be trusted.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Figure {
    microjoules: Option<f64>,
    verdict: Verdict,
}

impl Figure {
    /// Adds `ns` of a step, at the step's mean power.
    pub fn add_part(&mut self, step: &Step, ns: u64) {
        let microjoules = step.microjoules().map(|whole| whole as f64 * step.fraction(ns));
        self.add(Self { microjoules, verdict: step.verdict });
    }

    /// Adds another figure, with its doubts.
    pub fn add(&mut self, other: Self) {
        if let Some(more) = other.microjoules {
            *self.microjoules.get_or_insert(0.0) += more;
        }
        self.verdict |= other.verdict;
    }

    /// The same amount, with a further doubt if `applies`.
    #[must_use]
    pub fn doubted(mut self, doubt: Verdict, applies: bool) -> Self {
        if applies {
            self.verdict |= doubt;
        }
        self
    }

    /// The amount, unless no sample gave any.
    pub fn joules(&self) -> Option<f64> {
        self.microjoules.map(|microjoules| microjoules / 1e6)
    }

    /// How far the amount can be trusted.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// The verdict in one word, or `unavailable` if there is no amount.
    pub fn quality(&self) -> &'static str {
        if self.microjoules.is_some() { self.verdict.name() } else { "unavailable" }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Gap;

    const MS: u64 = 1_000_000;
    const BUSY: Reading = Reading::missing(Gap::Busy);

    fn joules(n: i64) -> Reading {
        Reading::ok(n * 1_000_000)
    }

    fn guessed(n: i64) -> Reading {
        Reading::estimated(n * 1_000_000)
    }

    fn run(step_ns: u64, readings: &[Reading]) -> (Option<f64>, &'static str) {
        let (mut meter, mut figure) = (Meter::new(10 * MS), Figure::default());
        for (n, reading) in readings.iter().enumerate() {
            if let Some(step) = meter.push(n as u64 * step_ns, *reading) {
                figure.add_part(&step, step_ns);
            }
        }
        (figure.joules(), figure.quality())
    }

    #[test]
    fn each_history_gets_its_amount_and_verdict() {
        let histories: [(&[Reading], _); 9] = [
            (&[joules(100), joules(103), joules(103), joules(109)], (Some(9.0), "measured")),
            (&[guessed(0), guessed(2), guessed(5)], (Some(5.0), "estimated")),
            (&[joules(100), BUSY, BUSY, joules(110)], (Some(10.0), "interrupted")),
            (&[BUSY, joules(100), joules(104)], (Some(4.0), "interrupted")),
            (&[joules(100), joules(104), BUSY], (Some(4.0), "interrupted")),
            (&[joules(100), guessed(103), joules(106)], (Some(6.0), "interrupted")),
            (&[joules(100), joules(104), joules(1), joules(3)], (Some(6.0), "interrupted")),
            (&[BUSY, BUSY], (None, "unavailable")),
            (&[joules(100)], (None, "unavailable")),
        ];
        for (readings, expected) in histories {
            assert_eq!(run(10 * MS, readings), expected, "{readings:?}");
        }
    }

    #[test]
    fn a_stalled_sampler_is_a_gap_and_a_late_one_is_not() {
        assert_eq!(run(300 * MS, &[joules(0), joules(7)]), (Some(7.0), "measured"));
        assert_eq!(run(3000 * MS, &[joules(0), joules(7)]), (Some(7.0), "interrupted"));
    }

    #[test]
    fn a_cut_is_interpolated_unless_another_observer_read_the_counter_there() {
        let step = Step { from_ns: 100, to_ns: 200, totals: Some((1000, 2000)), ..Step::default() };
        assert_eq!(step.between((125, None), (200, None)).microjoules(), Some(750));
        assert_eq!(step.between((125, Some(1900)), (200, None)).microjoules(), Some(100));
        assert_eq!(step.between((100, None), (150, Some(7))).microjoules(), Some(500));
    }

    #[test]
    fn a_still_counter_means_a_short_run_or_else_a_frozen_sensor() {
        let runs = [(2, true), (20, true), (20, false), (2000, false)];
        let verdicts = runs.map(|(ms, moved)| Verdict::of_run(ms * MS, moved).name());
        assert_eq!(verdicts, ["below_resolution", "measured", "below_resolution", "interrupted"]);
    }

    #[test]
    fn doubts_are_listed_gravest_first() {
        let verdict = Verdict::ESTIMATED | Verdict::INTERRUPTED | Verdict::SHARED;
        assert_eq!(verdict.doubts().collect::<Vec<_>>(), ["interrupted", "shared", "estimated"]);
    }
}
