//! An amount of energy, with the bounds between which the truth lies.

use super::Verdict;

/// A figure is measured if neither of its bounds is farther from it than this share of it.
const TOLERANCE: f64 = 0.05;

/// An amount of energy, if any is known, with bounds on the truth. Figures add, and their bounds with them.
///
/// The bounds allow for when the counter was read, and for faults. They do not allow for the sensor's own calibration.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Energy(EnergyParts);

/// The state of an [`Energy`], for storing it. The amounts are in microjoules.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct EnergyParts {
    /// The best estimate.
    pub estimate: Option<f64>,
    /// The least that the truth can be.
    pub low: f64,
    /// The most that it can be.
    pub high: f64,
    /// How much of the distance between those two is due to faults.
    pub by_faults: f64,
    /// Whether the power sensor stood in for the counter during a fault.
    pub was_filled_in: bool,
    /// Whether some of it comes from a part that has no counter, so that there are no bounds.
    pub is_unbounded: bool,
    /// Whether it includes what somebody else has drawn.
    pub is_shared: bool,
    /// Whether a part of the recording is missing, so that the bounds hold only for the rest.
    pub is_partial: bool,
}

impl From<EnergyParts> for Energy {
    fn from(parts: EnergyParts) -> Self {
        Self(parts)
    }
}

impl From<Energy> for EnergyParts {
    fn from(energy: Energy) -> Self {
        energy.0
    }
}

impl Energy {
    /// No amount, because the counter could not be followed.
    pub fn lost() -> Self {
        Self::default().partial(true)
    }

    /// Adds another figure.
    #[inline]
    pub fn add(&mut self, Self(more): Self) {
        let sum = &mut self.0;
        if let Some(estimate) = more.estimate {
            *sum.estimate.get_or_insert(0.0) += estimate;
        }
        sum.low += more.low;
        sum.high += more.high;
        sum.by_faults += more.by_faults;
        sum.was_filled_in |= more.was_filled_in;
        sum.is_unbounded |= more.is_unbounded;
        sum.is_shared |= more.is_shared;
        sum.is_partial |= more.is_partial;
    }

    /// The same figure, marked as including somebody else's energy if `is_shared`.
    #[must_use]
    pub fn shared(mut self, is_shared: bool) -> Self {
        self.0.is_shared |= is_shared;
        self
    }

    /// The same figure, marked as lacking a part of its recording if `is_partial`.
    #[must_use]
    pub fn partial(mut self, is_partial: bool) -> Self {
        self.0.is_partial |= is_partial;
        self
    }

    /// The figure times a factor, with its bounds.
    #[must_use]
    pub fn scaled(self, factor: f64) -> Self {
        let EnergyParts { estimate, low, high, by_faults, .. } = self.0;
        let estimate = estimate.map(|estimate| estimate * factor);
        Self(EnergyParts {
            estimate,
            low: low * factor,
            high: high * factor,
            by_faults: by_faults * factor,
            ..self.0
        })
    }

    /// The best estimate, unless no sample gave any.
    pub fn joules(&self) -> Option<f64> {
        self.0.estimate.map(|microjoules| microjoules / 1e6)
    }

    /// The least and the most joules that were truly used. A figure from the power sensor alone has no bounds.
    pub fn bounds(&self) -> Option<(f64, f64)> {
        let estimate = self.0.estimate.filter(|_| !self.0.is_unbounded)?;
        Some((self.0.low.min(estimate).max(0.0) / 1e6, self.0.high.max(estimate) / 1e6))
    }

    /// The distance to the farther bound, as a share of the estimate. It is infinite if the estimate is 0.
    pub fn uncertainty(&self) -> Option<f64> {
        let (joules, (low, high)) = self.joules().zip(self.bounds())?;
        let distance = (joules - low).max(high - joules);
        Some(if joules > 0.0 { distance / joules } else { f64::INFINITY })
    }

    /// How far the figure can be trusted. No other function decides that.
    #[inline(never)]
    pub fn verdict(&self) -> Verdict {
        let figure = &self.0;
        let mut verdict = Verdict::MEASURED;
        verdict.set(Verdict::SHARED, figure.is_shared);
        verdict.set(Verdict::INTERRUPTED, figure.is_partial);
        verdict.set(Verdict::ESTIMATED, figure.is_unbounded);
        match self.uncertainty() {
            Some(share) if share <= TOLERANCE => verdict,
            Some(_) if figure.by_faults <= (figure.high - figure.low) / 2.0 => {
                verdict | Verdict::BELOW_RESOLUTION
            }
            None if figure.by_faults <= TOLERANCE * figure.estimate.unwrap_or(0.0) => verdict,
            _ if figure.was_filled_in => verdict | Verdict::INTERRUPTED | Verdict::ESTIMATED,
            _ => verdict | Verdict::INTERRUPTED,
        }
    }

    /// The verdict in one word, or `unavailable` if there is no amount.
    pub fn quality(&self) -> &'static str {
        if self.0.estimate.is_some() { self.verdict().name() } else { "unavailable" }
    }
}

impl core::iter::Sum for Energy {
    fn sum<I: Iterator<Item = Self>>(figures: I) -> Self {
        let mut sum = Self::default();
        figures.for_each(|figure| sum.add(figure));
        sum
    }
}
