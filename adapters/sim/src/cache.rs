//! The driver's two caches of `gpu_metrics`, which count their age in scheduler ticks.

use std::sync::{Mutex, PoisonError};

use super::models::Linux;
use super::spec::Spec;

/// The two moments that a table shows.
#[derive(Clone, Copy)]
pub(super) struct Times {
    /// When the firmware was asked. The readings and `firmware_timestamp` are of this moment.
    pub sampled_ns: u64,
    /// When the driver converted the response, which is its `system_clock_counter`.
    pub built_ns: u64,
}

/// The caches of one GPU. As in the driver, only a read refreshes a cache, so a table's age depends on who has read
/// before.
#[derive(Default)]
pub(super) struct Caches(Mutex<CachedTimes>);

#[derive(Default)]
struct CachedTimes {
    firmware_ns: Option<u64>,
    finished: Option<Times>,
}

/// Whether a cache's entry is still used. The driver rounds a life up to whole ticks, and an entry expires in the tick
/// after those.
fn is_fresh(since_ns: u64, now_ns: u64, life_ms: u64, hz: u64) -> bool {
    let tick = |ns: u64| ns / (1_000_000_000 / hz);
    since_ns <= now_ns && tick(now_ns) <= tick(since_ns) + (life_ms * hz).div_ceil(1000)
}

impl CachedTimes {
    fn sample(&mut self, now_ns: u64, hz: u64) -> u64 {
        let kept = self.firmware_ns.filter(|&since_ns| is_fresh(since_ns, now_ns, 1, hz));
        *self.firmware_ns.insert(kept.unwrap_or(now_ns))
    }
}

impl Caches {
    /// The moment that a sensor's own file shows.
    pub fn sensor(&self, spec: &Spec, now_ns: u64) -> u64 {
        spec.hz.map_or(now_ns, |hz| self.0.lock().unwrap_or_else(PoisonError::into_inner).sample(now_ns, hz))
    }

    /// The moments that `gpu_metrics` shows.
    pub fn table(&self, spec: &Spec, now_ns: u64) -> Times {
        let fresh = Times { sampled_ns: now_ns, built_ns: now_ns };
        let Some(hz) = spec.hz else { return fresh };
        let mut held = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match spec.linux {
            Some(Linux::V6_12) if spec.model.is_partitionable() => {
                held.firmware_ns = Some(now_ns);
                fresh
            }
            Some(Linux::V6_1 | Linux::V6_12) => Times { sampled_ns: held.sample(now_ns, hz), ..fresh },
            Some(Linux::V7_2) | None => {
                let kept = held.finished.filter(|times| is_fresh(times.built_ns, now_ns, 5, hz));
                let times = kept.unwrap_or_else(|| Times { sampled_ns: held.sample(now_ns, hz), ..fresh });
                *held.finished.insert(times)
            }
        }
    }
}
