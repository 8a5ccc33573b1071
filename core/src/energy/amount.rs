//! An amount of energy, and how far it can be trusted.

use super::{Step, TOLERANCE, Verdict};
use crate::clock::{CACHE_NS, STALE_NS};

/// However long a run is, this much time without a table is an interruption.
const LONGEST_SILENCE_NS: f64 = 1e9;

/// An amount of energy, if any is known, and how far it can be trusted.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Energy {
    microjoules: Option<f64>,
    verdict: Verdict,
    /// The time of the steps that were added, and the part of it that no table accounts for.
    ns: f64,
    missing_ns: f64,
}

/// The state of an [`Energy`], for storing it.
#[derive(Clone, Copy, Debug)]
pub struct EnergyParts {
    /// The amount.
    pub microjoules: Option<f64>,
    /// The doubts of its steps.
    pub verdict: Verdict,
    /// The time of its steps.
    pub ns: f64,
    /// The part of that time that no table accounts for.
    pub missing_ns: f64,
}

impl From<EnergyParts> for Energy {
    fn from(EnergyParts { microjoules, verdict, ns, missing_ns }: EnergyParts) -> Self {
        Self { microjoules, verdict, ns, missing_ns }
    }
}

impl Energy {
    /// Its state.
    pub fn parts(&self) -> EnergyParts {
        let Self { microjoules, verdict, ns, missing_ns } = *self;
        EnergyParts { microjoules, verdict, ns, missing_ns }
    }

    /// Adds a share of each step that `other` was made of.
    pub fn add_share(&mut self, other: &Self, share: f64) {
        if let Some(more) = other.microjoules {
            *self.microjoules.get_or_insert(0.0) += more * share;
        }
        self.ns += other.ns * share;
        self.missing_ns += other.missing_ns * share;
        self.verdict |= other.verdict;
    }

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
