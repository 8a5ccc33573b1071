//! Statistics of a stream of values, in constant memory.

/// Count, mean, extremes and variance. There is no sum, because a gauge's sum means nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Running {
    count: u64,
    mean: f64,
    squared_deviations: f64,
    min: f64,
    max: f64,
}

/// The state of a [`Running`], for storing it.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each is described at its method of `Running`")]
pub struct RunningParts {
    pub count: u64,
    pub mean: f64,
    /// The sum of the squared distances from the mean.
    pub squared_deviations: f64,
    pub min: f64,
    pub max: f64,
}

impl From<RunningParts> for Running {
    fn from(RunningParts { count, mean, squared_deviations, min, max }: RunningParts) -> Self {
        Self { count, mean, squared_deviations, min, max }
    }
}

impl Running {
    /// Its state.
    pub fn parts(&self) -> RunningParts {
        let Self { count, mean, squared_deviations, min, max } = *self;
        RunningParts { count, mean, squared_deviations, min, max }
    }

    /// Takes one value.
    pub fn push(&mut self, value: f64) {
        self.push_repeated(value, 1);
    }

    /// Takes one value `count` times.
    pub fn push_repeated(&mut self, value: f64, count: u64) {
        self.merge(&Self { count, mean: value, squared_deviations: 0.0, min: value, max: value });
    }

    /// Takes every value that `other` took.
    pub fn merge(&mut self, other: &Self) {
        if self.count == 0 {
            *self = *other;
        } else if other.count > 0 {
            // Deviations from the mean keep their precision where a sum of squares would cancel.
            let count = self.count.saturating_add(other.count);
            let (distance, weight) = (other.mean - self.mean, other.count as f64 / count as f64);
            self.squared_deviations +=
                other.squared_deviations + distance * distance * weight * self.count as f64;
            self.mean += distance * weight;
            (self.count, self.min, self.max) = (count, self.min.min(other.min), self.max.max(other.max));
        }
    }

    /// How many values there were.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Their mean.
    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then_some(self.mean)
    }

    /// The least.
    pub fn min(&self) -> Option<f64> {
        (self.count > 0).then_some(self.min)
    }

    /// The greatest.
    pub fn max(&self) -> Option<f64> {
        (self.count > 0).then_some(self.max)
    }

    /// Their sample variance, which needs two values.
    pub fn variance(&self) -> Option<f64> {
        (self.count > 1).then(|| self.squared_deviations / (self.count - 1) as f64)
    }
}

const SPARKLINE_BINS: usize = 32;

/// The shape of a stream of any length, as at most 32 means of equally many samples.
#[derive(Clone, Debug, Default)]
pub struct Sparkline {
    bins: [(f64, u64); SPARKLINE_BINS],
    samples: u64,
    /// A bin holds two to this power of samples.
    doublings: u32,
}

/// All that a [`Sparkline`] holds, for storing it.
#[allow(missing_docs, reason = "each is described at its field of `Sparkline`")]
pub struct SparklineParts {
    pub bins: [(f64, u64); SPARKLINE_BINS],
    pub samples: u64,
    pub doublings: u32,
}

impl From<&Sparkline> for SparklineParts {
    fn from(&Sparkline { bins, samples, doublings }: &Sparkline) -> Self {
        Self { bins, samples, doublings }
    }
}

/// It fails if the samples do not fit the bins.
impl TryFrom<SparklineParts> for Sparkline {
    type Error = ();

    fn try_from(SparklineParts { bins, samples, doublings }: SparklineParts) -> Result<Self, ()> {
        let fits = doublings <= 58 && samples <= (SPARKLINE_BINS as u64) << doublings;
        fits.then_some(Self { bins, samples, doublings }).ok_or(())
    }
}

impl Sparkline {
    /// Takes one sample, which may have no value.
    pub fn push(&mut self, value: Option<f64>) {
        self.push_repeated(value, 1);
    }

    /// Takes one sample `times` times.
    pub fn push_repeated(&mut self, value: Option<f64>, times: u64) {
        let end = self.samples.saturating_add(times).min(u64::MAX / 2);
        while self.samples < end {
            if self.samples >> self.doublings == SPARKLINE_BINS as u64 {
                let old = core::mem::take(&mut self.bins);
                for (bin, [left, right]) in self.bins.iter_mut().zip(old.as_chunks().0) {
                    *bin = (left.0 + right.0, left.1 + right.1);
                }
                self.doublings += 1;
            }
            let place = self.samples >> self.doublings;
            let part = end.min((place + 1) << self.doublings) - self.samples;
            if let Some(((sum, count), value)) = self.bins.get_mut(place as usize).zip(value) {
                *sum += value * part as f64;
                *count += part;
            }
            self.samples += part;
        }
    }

    /// Adds the samples of a later sparkline.
    pub fn append(&mut self, later: &Self) {
        let width = 1u64 << later.doublings;
        for (mean, start) in later.means().zip((0..).map(|bin| bin * width)) {
            self.push_repeated(mean, width.min(later.samples - start));
        }
    }

    /// The means in order; `None` where no sample had a value.
    pub fn means(&self) -> impl Iterator<Item = Option<f64>> + '_ {
        let used = self.samples.div_ceil(1 << self.doublings) as usize;
        self.bins.iter().take(used).map(|&(sum, count)| (count > 0).then(|| sum / count as f64))
    }
}

/// Where most of a group of values lie, judged so that the odd ones cannot move it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OutlierTest {
    /// The middle value.
    pub median: f64,
    tolerance: f64,
}

impl OutlierTest {
    /// The norm of `values`, which it overwrites. An empty group has none.
    pub fn of(values: &mut [f64]) -> Option<Self> {
        let median = median(values)?;
        values.iter_mut().for_each(|value| *value = (*value - median).abs());
        // A modified z-score of 3.5. Equal GPUs make that tiny, so 5 % is always tolerated.
        let tolerance = (3.5 / 0.6745 * self::median(values)?).max(0.05 * median.abs());
        Some(Self { median, tolerance })
    }

    /// Whether `value` stands apart from the group.
    pub fn is_outlier(&self, value: f64) -> bool {
        (value - self.median).abs() > self.tolerance
    }
}

fn median(values: &mut [f64]) -> Option<f64> {
    values.sort_unstable_by(f64::total_cmp);
    Some((values.get(values.len().checked_sub(1)? / 2)? + values.get(values.len() / 2)?) / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn running(values: &[f64]) -> Running {
        let mut stats = Running::default();
        values.iter().for_each(|value| stats.push(*value));
        stats
    }

    #[test]
    fn merged_halves_far_from_zero_give_the_textbook_answer() {
        let values = [2.0, 4.0, 4.0, 4.0, 5.0, 5.0, 7.0, 9.0].map(|value| value + 1e9);
        let mut stats = running(&values[..3]);
        stats.merge(&Running::default());
        stats.merge(&running(&values[3..]));
        assert_eq!((stats.count(), stats.min(), stats.max()), (8, Some(1e9 + 2.0), Some(1e9 + 9.0)));
        assert!((stats.mean().unwrap() - (1e9 + 5.0)).abs() < 1e-6);
        assert!((stats.variance().unwrap() - 32.0 / 7.0).abs() < 1e-6);
    }

    #[test]
    fn too_few_values_give_no_number() {
        assert_eq!((running(&[]).mean(), running(&[]).min(), running(&[3.0]).variance()), (None, None, None));
    }

    #[test]
    fn a_sparkline_keeps_shape_and_gaps() {
        let mut sparkline = Sparkline::default();
        for n in 0..96 {
            sparkline.push((!(8..12).contains(&n)).then_some(f64::from(n)));
        }
        let means: Vec<_> = sparkline.means().collect();
        assert_eq!((means.len(), &means[..4]), (24, &[Some(1.5), Some(5.5), None, Some(13.5)][..]));
    }

    #[test]
    fn only_a_value_far_from_the_rest_is_an_outlier() {
        let norm = OutlierTest::of(&mut [500.0, 500.0, 500.0, 510.0, 90.0]).unwrap();
        assert_eq!((norm.median, norm.is_outlier(510.0), norm.is_outlier(90.0)), (500.0, false, true));
        assert!(!OutlierTest::of(&mut [100.0, 500.0]).unwrap().is_outlier(100.0));
        assert_eq!(OutlierTest::of(&mut []), None);
    }
}
