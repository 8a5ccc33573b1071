//! What a simulated GPU has drawn since boot. A table may be some milliseconds old, so the past is kept.

// Not the C library's, with which every program that links smitap would need -lm.
use libm::cos;

use super::limits::OperatingPoint;

/// A time in which neither the load nor the limits changed.
#[derive(Clone, Copy)]
struct SteadyStretch {
    since_ns: u64,
    /// The energy used before it.
    joules: f64,
    pace: OperatingPoint,
}

impl SteadyStretch {
    /// Power swings about its mean as a sine of the time in seconds, and this is its exact integral.
    fn joules_at(&self, ns: u64) -> f64 {
        let [since, now, length] = [self.since_ns, ns, ns - self.since_ns].map(|ns| ns as f64 / 1e9);
        self.joules + self.pace.watts * length + self.pace.swing * (cos(since) - cos(now))
    }
}

pub(super) struct PowerHistory {
    /// The watts that were last set, before any limit. None while the GPU follows its model's own curve.
    pub load: Option<f64>,
    /// When the first load was set.
    pub loaded_ns: Option<u64>,
    /// In order of time. The first begins at boot.
    stretches: Vec<SteadyStretch>,
}

impl PowerHistory {
    pub fn new(pace: OperatingPoint) -> Self {
        Self {
            load: None,
            loaded_ns: None,
            stretches: vec![SteadyStretch { since_ns: 0, joules: 0.0, pace }],
        }
    }

    /// The joules used up to a time, and how the GPU ran then.
    pub fn at(&self, ns: u64) -> (f64, OperatingPoint) {
        let stretch = &self.stretches[self.stretches.partition_point(|stretch| stretch.since_ns <= ns) - 1];
        (stretch.joules_at(ns), stretch.pace)
    }

    /// Runs at this pace from a time on. If the clock was set back, what came after that time is forgotten.
    pub fn change(&mut self, since_ns: u64, pace: OperatingPoint) {
        let (joules, _) = self.at(since_ns);
        self.stretches.truncate(self.stretches.partition_point(|stretch| stretch.since_ns < since_ns));
        self.stretches.push(SteadyStretch { since_ns, joules, pace });
    }
}
