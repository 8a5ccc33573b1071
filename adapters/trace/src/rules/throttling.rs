//! The rule about throttling: the firmware's word counts only if a second sensor agrees.
//!
//! An idle MI300X may count every cycle as throttled by its power, its socket and its memory, and a Radeon may flag its
//! junction at any temperature.

use super::figures::{CAUSES, Cause, GpuFigures, Witness};
use super::grade::Grade::{Pass, Unknown, Warn};
use super::grade::Judgement;
use super::heat::{JUNCTION, MEMORY, is_hot};

/// The mean activity in percent from which a GPU does enough to be held back.
const WORKING_PERCENT: f64 = 5.0;
/// The sampled power misses the short peaks that the firmware reacts to, so this share of the cap counts as reaching it.
const NEAR_CAP: f64 = 0.75;
/// A clock is held down if it falls below this share of what is allowed.
const HELD_DOWN: f64 = 0.75;

/// Whether the power has reached this share of the cap. None if either is unknown.
pub(super) fn reaches_cap(gpu: &GpuFigures, share: f64) -> Option<bool> {
    Some(gpu.peak_watts? >= share * f64::from(gpu.states.cap_watts?))
}

/// Whether no sensor was sampled, as for a job that was read only at its begin and its end.
fn has_only_sums(gpu: &GpuFigures) -> bool {
    let has_temperature = (0..3).any(|sensor| is_hot(gpu, sensor).is_some());
    !has_temperature && gpu.peak_watts.is_none() && gpu.clock.count() == 0
}

/// Whether the cause matters even if all of the GPU's idle time was wrongly counted as throttled.
fn is_throttled_while_busy(gpu: &GpuFigures, cause: Cause) -> bool {
    let reported =
        CAUSES.iter().position(|known| *known == cause).and_then(|place| gpu.reported_share(place));
    let percent = gpu.activity.mean().into_iter().chain(gpu.whole_activity.mean()).reduce(f64::max);
    reported.zip(percent).is_some_and(|(share, percent)| cause.matters_at(share - (1.0 - percent / 100.0)))
}

/// Whether a sensor other than the firmware's own report shows that this cause can have been at work.
pub fn is_confirmed(gpu: &GpuFigures, cause: Cause) -> bool {
    let works =
        gpu.activity.mean().into_iter().chain(gpu.whole_activity.mean()).any(|mean| mean >= WORKING_PERCENT);
    let is_held_down = || {
        let fell = gpu
            .clock
            .min()
            .zip(gpu.allowed_mhz())
            .is_some_and(|(least, allowed)| least < HELD_DOWN * allowed);
        works && fell && reaches_cap(gpu, 0.9) != Some(true)
    };
    match cause.witness {
        _ if has_only_sums(gpu) => is_throttled_while_busy(gpu, cause),
        Witness::Power => works && reaches_cap(gpu, NEAR_CAP) != Some(false),
        Witness::Work => works,
        Witness::Junction => is_hot(gpu, JUNCTION).unwrap_or_else(is_held_down),
        Witness::Memory => is_hot(gpu, MEMORY).unwrap_or_else(is_held_down),
        Witness::HeatOrClock => (0..3).any(|sensor| is_hot(gpu, sensor) == Some(true)) || is_held_down(),
    }
}

impl GpuFigures {
    /// Each cause that the GPU reports with its share of the time, from 0 to 1, the greatest first. The share is 0 unless
    /// a second sensor agrees: the power is near its cap, a temperature near its critical mark, or the clock held down.
    pub fn throttling(&self) -> Vec<(Cause, f64)> {
        let share = |(n, cause): (usize, Cause)| {
            let reported = self.reported_share(n)?;
            Some((cause, if reported > 0.0 && is_confirmed(self, cause) { reported } else { 0.0 }))
        };
        let mut shares: Vec<_> = CAUSES.into_iter().enumerate().filter_map(share).collect();
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        shares
    }
}

/// Whether any cause has throttled the GPU for long enough to be a finding.
pub(super) fn is_throttled(gpu: &GpuFigures) -> bool {
    gpu.throttling().into_iter().any(|(cause, share)| cause.matters_at(share))
}

/// Only heat is a warning, because a sound GPU under full load meets its limits of power and current too.
pub(super) fn by_heat(gpu: &GpuFigures) -> Judgement {
    let shares = gpu.throttling();
    match shares.iter().find(|(cause, share)| cause.is_heat && cause.matters_at(*share)) {
        Some((cause, share)) => {
            Ok((Warn, format!("throttled by {} {:.0} % of the time", cause.phrase, 100.0 * share)))
        }
        None if !shares.is_empty() => Ok((Pass, "not throttled by heat".into())),
        None if gpu.cycles.is_some() => Ok((Unknown, "the firmware gave no new sample".into())),
        None => Err(smitap_node::event::evidence::CYCLES),
    }
}
