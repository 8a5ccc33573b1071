//! An amount of energy, and how far it can be trusted.

use core::ops::{BitOr, BitOrAssign};

use super::{Step, TOLERANCE};
use crate::clock::{CACHE_NS, STALE_NS};

/// However long a run is, this much time without a table is an interruption.
const LONGEST_SILENCE_NS: f64 = 1e9;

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
    /// The counter is updated too seldom to measure so short a time to within 5 %.
    pub const BELOW_RESOLUTION: Self = Self(4);
    /// Samples are missing, or the counter or its table stopped, restarted or gave what cannot be right.
    pub const INTERRUPTED: Self = Self(8);

    const GRAVEST_FIRST: [(Self, &'static str); 4] = [
        (Self::INTERRUPTED, "interrupted"),
        (Self::BELOW_RESOLUTION, "below_resolution"),
        (Self::SHARED, "shared"),
        (Self::ESTIMATED, "estimated"),
    ];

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

/// An amount of energy, if any is known, and how far it can be trusted.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Energy {
    microjoules: Option<f64>,
    verdict: Verdict,
    /// The time of the steps that were added, and the part of it that no table accounts for.
    ns: f64,
    missing_ns: f64,
}

impl Energy {
    /// Adds `ns` of a step, at the step's mean power.
    #[inline]
    pub fn add_part(&mut self, step: &Step, ns: u64) {
        let part = step.fraction(ns);
        if let Some(whole) = step.microjoules() {
            *self.microjoules.get_or_insert(0.0) += whole as f64 * part;
            self.ns += ns as f64;
            self.missing_ns += step.missing_ns as f64 * part;
        }
        self.verdict |= step.verdict;
    }

    /// Adds another figure, with its doubts.
    pub fn add(&mut self, other: Self) {
        if let Some(more) = other.microjoules {
            *self.microjoules.get_or_insert(0.0) += more;
        }
        self.verdict |= other.verdict();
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
        let tolerated_ns = (TOLERANCE * self.ns).clamp(CACHE_NS as f64 / 25.0, LONGEST_SILENCE_NS);
        match self.missing_ns {
            ns if ns <= tolerated_ns => self.verdict,
            ns if ns < STALE_NS as f64 => self.verdict | Verdict::BELOW_RESOLUTION,
            _ => self.verdict | Verdict::INTERRUPTED,
        }
    }

    /// The verdict in one word, or `unavailable` if there is no amount.
    pub fn quality(&self) -> &'static str {
        if self.microjoules.is_some() { self.verdict().name() } else { "unavailable" }
    }
}
