//! 95 % intervals for a mean and for the ratio of two means. They assume independent runs with roughly normal noise.

use smitap_core::stats::Running;
use statrs::distribution::{ContinuousCDF, StudentsT};

/// The probability that a 95 % interval leaves out on each side.
pub const TAIL: f64 = 0.025;
/// Beyond this the distribution no longer changes in its fifth digit, and its functions converge slowly.
const MAX_FREEDOM: f64 = 1e5;

fn student(freedom: f64) -> Option<StudentsT> {
    StudentsT::new(0.0, 1.0, freedom.clamp(1.0, MAX_FREEDOM)).ok()
}

/// What some runs tell about a quantity.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub count: u64,
    pub mean: f64,
    /// The sample's standard deviation, which one run does not have.
    pub stddev: Option<f64>,
}

impl Estimate {
    pub fn of(values: &Running) -> Option<Self> {
        let stddev = values.variance().filter(|_| values.count() > 1).map(f64::sqrt);
        Some(Self { count: values.count(), mean: values.mean()?, stddev })
    }

    pub fn of_one_run(value: f64) -> Self {
        Self { count: 1, mean: value, stddev: None }
    }

    fn standard_error(self) -> Option<f64> {
        Some(self.stddev.filter(|_| self.count > 1)? / (self.count as f64).sqrt())
    }

    /// Half the width of Student's interval.
    pub fn margin(self) -> Option<f64> {
        Some(self.standard_error()? * student((self.count - 1) as f64)?.inverse_cdf(1.0 - TAIL))
    }

    pub fn interval(self) -> Option<[f64; 2]> {
        self.margin().map(|margin| [self.mean - margin, self.mean + margin])
    }
}

/// How B stands to A.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Difference {
    Lower,
    Higher,
    WithinNoise,
    /// A side has no spread to judge by.
    OneRun,
    /// A side has no figure, or A's is zero.
    Unknown,
    /// A side's command failed, so its figures are not those of the whole work.
    Failed,
}

impl Difference {
    pub fn name(self) -> &'static str {
        match self {
            Self::Lower => "lower",
            Self::Higher => "higher",
            Self::WithinNoise => "within_noise",
            Self::OneRun => "one_run",
            Self::Unknown => "unknown",
            Self::Failed => "failed",
        }
    }
}

/// The least and the most that the truth can be, as multiples of a measured figure.
#[derive(Clone, Copy, Debug)]
pub struct Slack(pub [f64; 2]);

impl Default for Slack {
    fn default() -> Self {
        Self([1.0; 2])
    }
}

/// B's mean over A's, for a quantity that is never negative.
#[derive(Clone, Copy, Debug)]
pub struct Ratio {
    pub a: Option<Estimate>,
    pub b: Option<Estimate>,
    pub value: Option<f64>,
    /// The upper end is infinite if A cannot be told from zero.
    pub interval: Option<[f64; 2]>,
    slack: [Slack; 2],
    has_failed: bool,
}

impl Ratio {
    pub fn new(a: Option<Estimate>, b: Option<Estimate>) -> Self {
        Self::within(a, b, Default::default())
    }

    /// The ratio of figures with bounds. Repeats do not average a sensor's error away, so the bounds widen the interval.
    pub fn within(a: Option<Estimate>, b: Option<Estimate>, slack: [Slack; 2]) -> Self {
        let value = a.zip(b).map(|(a, b)| b.mean / a.mean).filter(|value| value.is_finite());
        let ratio = Self { a, b, value, interval: None, slack, has_failed: false };
        Self { interval: ratio.interval_with(TAIL), ..ratio }
    }

    /// The two figures of sides that cannot be compared, because one has failed.
    pub fn failed(a: Option<Estimate>, b: Option<Estimate>) -> Self {
        Self { a, b, value: None, interval: None, slack: Default::default(), has_failed: true }
    }

    /// The interval that leaves out this probability on each side.
    pub fn interval_with(&self, tail: f64) -> Option<[f64; 2]> {
        let (a, b) = self.value.and(self.a.zip(self.b))?;
        let [low, high] = match b.mean > 0.0 {
            true => [lowest_ratio(a, b, tail)?, 1.0 / lowest_ratio(b, a, tail)?],
            false => a.standard_error().and(b.margin()).map(|margin| [0.0, margin / a.mean])?,
        };
        let [Slack([a_low, a_high]), Slack([b_low, b_high])] = self.slack;
        Some([low * b_low / a_high, if a_low > 0.0 { high * b_high / a_low } else { f64::INFINITY }])
    }

    pub fn difference(&self) -> Difference {
        match (self.value, self.interval) {
            _ if self.has_failed => Difference::Failed,
            (None, _) => Difference::Unknown,
            (_, None) => Difference::OneRun,
            (_, Some([_, high])) if high < 1.0 => Difference::Lower,
            (_, Some([low, _])) if low > 1.0 => Difference::Higher,
            _ => Difference::WithinNoise,
        }
    }
}

/// The lower end of Fieller's interval: the least r for which Welch's test cannot tell B from r times A.
fn lowest_ratio(a: Estimate, b: Estimate, tail: f64) -> Option<f64> {
    let errors = [a.standard_error()?, b.standard_error()?];
    let is_rejected = |ratio: f64| {
        let error = (ratio * errors[0]).hypot(errors[1]);
        let weight = |own: f64, of: Estimate| (own / error).powi(4) / (of.count - 1) as f64;
        let freedom = 1.0 / (weight(ratio * errors[0], a) + weight(errors[1], b));
        let score = (b.mean - ratio * a.mean) / error;
        // Without any noise, only the ratio of the means remains.
        !score.is_finite() || student(freedom).is_none_or(|student| student.sf(score) < tail)
    };
    let (mut rejected, mut accepted) = (0.0f64, b.mean / a.mean);
    if errors[1] > 0.0 && !is_rejected(0.0) {
        return Some(0.0);
    }
    for _ in 0..44 {
        let middle = rejected.midpoint(accepted);
        if is_rejected(middle) { rejected = middle } else { accepted = middle }
    }
    Some(accepted)
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: [f64; 6] = [1012.4, 998.7, 1005.1, 1021.9, 990.3, 1008.8];
    const B: [f64; 4] = [951.2, 987.5, 930.8, 966.0];
    const C: [f64; 2] = [1003.0, 1019.5];

    fn estimate(values: impl IntoIterator<Item = f64>) -> Option<Estimate> {
        let mut running = Running::default();
        values.into_iter().for_each(|value| running.push(value));
        Estimate::of(&running)
    }

    #[track_caller]
    fn assert_close<const N: usize>(found: [f64; N], expected: [f64; N]) {
        let is_close =
            found.iter().zip(expected).all(|(found, expected)| (found / expected - 1.0).abs() < 1e-8);
        assert!(is_close, "{found:?} is not {expected:?}");
    }

    /// The figures are from SciPy 1.17.1: `stats.t.interval(0.95, n - 1, mean, stats.sem(x))` and `stats.t.ppf`.
    #[test]
    fn the_interval_of_a_mean_is_that_of_scipy() {
        for (values, expected) in [
            (&A[..], [1006.2, 10.972328832112165, 994.6852470709232, 1017.7147529290767]),
            (&B[..], [958.875, 23.92535266197764, 920.8044249091398, 996.9455750908602]),
            (&C[..], [1011.25, 11.667261889578034, 906.4238109265588, 1116.0761890734411]),
        ] {
            let found = estimate(values.iter().copied()).unwrap();
            let [low, high] = found.interval().unwrap();
            assert_close([found.mean, found.stddev.unwrap(), low, high], expected);
        }
        for (count, quantile) in [
            (10, 2.2621572),
            (30, 2.0452296),
            (100, 1.9842170),
            (1_000, 1.9623415),
            (10_000, 1.9602013),
            (100_000, 1.9599877),
            (1_000_000_000, 1.9599640),
        ] {
            let margin = Estimate { count, mean: 0.0, stddev: Some((count as f64).sqrt()) }.margin().unwrap();
            assert!((margin - quantile).abs() < 5e-5, "{count} runs: {margin}");
        }
    }

    /// The ends are the r at which SciPy 1.17.1's `stats.ttest_ind(b, r * a, equal_var=False)` gives p = 0.05.
    #[test]
    fn the_interval_of_a_ratio_is_that_of_scipys_welch_test() {
        for (a, b, expected, difference) in [
            (&A[..], &B[..], [0.9529666070363746, 0.9169971052421643, 0.9887684794235198], Difference::Lower),
            (
                &A[..],
                &C[..],
                [1.0050188829258597, 0.953457511150546, 1.052595287808915],
                Difference::WithinNoise,
            ),
            (&C[..], &B[..], [0.9482076637824475, 0.909353953363094, 0.9883362062008696], Difference::Lower),
        ] {
            let ratio = Ratio::new(estimate(a.iter().copied()), estimate(b.iter().copied()));
            let [low, high] = ratio.interval.unwrap();
            assert_close([ratio.value.unwrap(), low, high], expected);
            assert_eq!(ratio.difference(), difference);
        }
    }

    #[test]
    fn one_run_no_noise_and_zero_give_no_false_interval() {
        let of = |a: &[f64], b: &[f64]| Ratio::new(estimate(a.iter().copied()), estimate(b.iter().copied()));
        assert_eq!(of(&A, &[5.0]).difference(), Difference::OneRun);
        assert_eq!(of(&[0.0, 0.0], &A).difference(), Difference::Unknown);
        assert_eq!(of(&[], &A).difference(), Difference::Unknown);
        assert_eq!(of(&[2.0, 2.0], &[3.0, 3.0]).interval, Some([1.5, 1.5]));
        assert_eq!(of(&[2.0, 2.0], &[2.0, 2.0]).difference(), Difference::WithinNoise);
        assert_eq!(of(&A, &[0.0, 0.0]).interval, Some([0.0, 0.0]));
        assert_eq!(of(&[1.0, 9.0], &A).interval.unwrap()[1], f64::INFINITY);
    }
}
