//! Measures a call that is too short for the sensor, by repeating it.

use std::fmt;
use std::time::Duration;

use smitap_core::energy::Energy;
use smitap_node::error::{Error, Result};

use super::regions::{Call, Regions};

/// The region that each measured batch is a call of.
const REGION: &str = "bench";
/// The repeating stops once both bounds lie within this part of the estimate.
const TIGHT: f64 = 0.005;
/// The warm-up, and also the first batch, take this part of the time limit.
const FIRST_PART: f64 = 0.25;
/// A batch ran alone if its share is at least this part of its energy.
const ALONE: f64 = 0.98;

/// How long [`Regions::bench`] may take.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct BenchOptions {
    /// The most time to measure for, 2 s by default. It stops earlier once the bounds are within 0.5 %.
    pub limit: Duration,
    /// How long the call is repeated before that. `None` is a quarter of the limit. It is always called at least once.
    pub warmup: Option<Duration>,
}

impl Default for BenchOptions {
    fn default() -> Self {
        Self { limit: Duration::from_secs(2), warmup: None }
    }
}

/// What one call costs when it runs again and again, on a GPU that is warm and has nothing else to do.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct BenchSummary {
    /// What the process's packages used for each call, with their idle power.
    pub energy: Energy,
    /// The time for each call.
    pub seconds: f64,
    /// How many calls those figures come from.
    pub calls: u64,
    /// Whether no other region of this process ran meanwhile. If one did, the energy is `shared`.
    pub was_alone: bool,
}

impl fmt::Display for BenchSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(joules) = self.energy.joules() {
            write!(f, "{joules:.4e} J ")?;
            self.energy
                .uncertainty()
                .iter()
                .try_for_each(|part| write!(f, "± {:.1} % ", (part * 1e3).ceil() / 10.0))?;
            write!(f, "in ")?;
        }
        let (Self { seconds, calls, .. }, quality) = (self, self.energy.quality());
        let company = if self.was_alone { "alone and warm" } else { "warm, beside other regions" };
        write!(f, "{seconds:.4e} s for each of {calls} calls, run {company}: {quality}")
    }
}

impl Regions {
    /// Repeats `call` after a warm-up until the bounds are tight, and gives the joules and seconds of one call. `wait`
    /// must wait for the GPU. It is called only around a batch, so that the calls follow one another without a gap.
    pub fn bench(
        &self,
        options: &BenchOptions,
        mut call: impl FnMut(),
        mut wait: impl FnMut(),
    ) -> Result<BenchSummary> {
        bench_batches(self, options, &mut |calls, _| {
            (0..calls).for_each(|_| call());
            wait();
            Ok(())
        })
    }
}

/// As [`Regions::bench`]. `run` makes so many calls within a call of the region, waits for the GPU, and may fail.
pub fn bench_batches<E: From<Error>>(
    regions: &Regions,
    options: &BenchOptions,
    run: &mut dyn FnMut(u64, &Call) -> Result<(), E>,
) -> Result<BenchSummary, E> {
    let (id, limit_s) = (regions.id(REGION)?, options.limit.as_secs_f64());
    let mut batch = |calls: u64| -> Result<Call, E> {
        let mut call = regions.enter_call(id)?;
        let outcome = run(calls, &call);
        regions.end_call(&mut call)?;
        outcome.map(|()| call)
    };
    // A launch returns at once, so a batch is sized by the pace of the one before it and not by watching the clock.
    let (mut warmup_s, mut calls) =
        (options.warmup.map_or(FIRST_PART * limit_s, |time| time.as_secs_f64()), 1);
    let mut each_s = loop {
        let seconds = batch(calls)?.seconds();
        let each_s = seconds.max(1e-9) / calls as f64;
        warmup_s -= seconds;
        if warmup_s <= 0.0 {
            break each_s;
        }
        calls = ((warmup_s / each_s).ceil() as u64).clamp(1, calls.saturating_mul(4));
    };
    let (mut left_s, mut wanted_s) = (limit_s, FIRST_PART * limit_s);
    let mut sum = BenchSummary { energy: Energy::default(), seconds: 0.0, calls: 0, was_alone: true };
    let mut best: Option<BenchSummary> = None;
    loop {
        // The pace of a few calls may be far off, so the batches grow no faster than they can be trusted.
        calls = ((wanted_s / each_s) as u64).clamp(1, calls.saturating_mul(64));
        let call = batch(calls)?;
        let (used, share) = (regions.measure_settled(&call)?, regions.share(&call)?);
        let was_alone = share.zip(used.energy.joules()).is_none_or(|(share, joules)| share >= ALONE * joules);
        let own =
            BenchSummary { energy: used.energy.shared(!was_alone), seconds: used.seconds, calls, was_alone };
        sum.energy.add(own.energy);
        (sum.seconds, sum.calls, sum.was_alone) =
            (sum.seconds + own.seconds, sum.calls + calls, sum.was_alone && was_alone);
        (left_s, each_s) = (left_s - used.seconds, used.seconds.max(1e-9) / calls as f64);
        // Each batch has two edges, so one long batch can be tighter than all of them together.
        let width = |found: &BenchSummary| found.energy.uncertainty().unwrap_or(f64::INFINITY);
        let found =
            [sum, own].into_iter().chain(best).min_by(|a, b| width(a).total_cmp(&width(b))).unwrap_or(sum);
        let is_long_enough = sum.seconds >= FIRST_PART * limit_s / 2.0;
        if width(&found) <= TIGHT && is_long_enough || left_s < each_s.max(limit_s / 20.0) {
            let calls = found.calls as f64;
            return Ok(BenchSummary {
                energy: found.energy.scaled(1.0 / calls),
                seconds: found.seconds / calls,
                ..found
            });
        }
        best = Some(found);
        wanted_s = (2.0 * used.seconds * width(&own) / TIGHT).max(FIRST_PART * limit_s).min(left_s);
    }
}
