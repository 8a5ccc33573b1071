//! The rule about a GPU that is busy at a fraction of its clock, with no cause that it reports.

use super::figures::{GpuFigures, MIN_SAMPLES};
use super::grade::Grade::{Pass, Unknown, Warn};
use super::grade::Judgement;
use super::throttling::{is_throttled, reaches_cap};

/// The mean activity in percent from which a GPU should have raised its clock.
const BUSY_PERCENT: f64 = 50.0;
/// A clock is slow below this share of what is allowed, or below the second share of the fastest busy GPU's pace.
const SLOW_ALONE: f64 = 1.0 / 3.0;
const SLOW_AMONG_PEERS: f64 = 0.5;
/// What is taken as allowed where a GPU does not say. No GPU that runs ROCm has a much lower top clock.
const ASSUMED_MHZ: f64 = 1500.0;

/// A busy GPU's clock as a share of what is allowed. The clock drops while a GPU idles, so this is the most that it
/// can have been, on average, in the busy part of the time.
fn pace(gpu: &GpuFigures) -> Option<f64> {
    let percent =
        gpu.activity.mean().filter(|mean| *mean >= BUSY_PERCENT && gpu.clock.count() >= MIN_SAMPLES)?;
    let mhz = (gpu.clock.mean()? * 100.0 / percent.min(100.0)).min(gpu.clock.max()?);
    // A clock of 0 is a sensor that is missing.
    (mhz > 0.0).then(|| mhz / gpu.allowed_mhz().unwrap_or(ASSUMED_MHZ))
}

/// The highest pace among some GPUs, against which each of them is judged.
pub fn best_pace(gpus: &[GpuFigures]) -> f64 {
    gpus.iter().filter_map(pace).fold(0.0, f64::max).min(1.0)
}

pub fn slow_clock(gpu: &GpuFigures, best_pace: f64) -> Judgement {
    let (percent, mhz) = (gpu.activity.mean().ok_or("activity")?, gpu.clock.mean().ok_or("clk_sys_current")?);
    let Some(pace) = pace(gpu) else { return Ok((Unknown, "only a busy GPU shows its clock".into())) };
    if pace >= SLOW_ALONE.max(SLOW_AMONG_PEERS * best_pace) {
        return Ok((Pass, "it is busy at a fit clock".into()));
    }
    if gpu.is_part_of_throttled || is_throttled(gpu) || reaches_cap(gpu, 0.9) == Some(true) {
        return Ok((Pass, "throttling or the power cap explains its clock".into()));
    }
    let allowed = gpu.allowed_mhz().map(|allowed| format!(" of {allowed:.0}")).unwrap_or_default();
    Ok((Warn, format!("{percent:.0} % busy at only {mhz:.0}{allowed} MHz")))
}
