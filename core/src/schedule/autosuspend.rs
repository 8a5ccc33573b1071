//! When to leave an idle GPU alone, so that it can fall asleep.
//!
//! A read of a sensor restarts a GPU's idle timer. So reads are skipped for the length of that timer, once, when
//! nothing but our own polling can be keeping it awake.

/// How often idleness is checked, and how much longer than its timer the GPU is left alone.
const STEP_NS: u64 = 1_000_000_000;

#[derive(Clone, Copy, Debug)]
enum IdlePhase {
    /// It is read as usual.
    Watching { idle_since_ns: u64, checked_ns: u64 },
    /// It is left alone.
    Resting { until_ns: u64 },
    /// It did not fall asleep, so something else, such as a display, keeps it awake.
    KeptAwake,
}

/// The policy for a GPU that has been seen to suspend by itself.
#[derive(Clone, Copy, Debug)]
pub struct Autosuspend {
    delay_ns: u64,
    phase: IdlePhase,
}

impl Autosuspend {
    /// For a GPU whose idle timer runs for `delay_ns`.
    pub const fn new(now_ns: u64, delay_ns: u64) -> Self {
        Self { delay_ns, phase: IdlePhase::Watching { idle_since_ns: now_ns, checked_ns: now_ns } }
    }

    /// Whether to skip this sample's reads although the GPU is awake.
    ///
    /// `in_use` tells whether a program uses the GPU, and must not touch it. `is_idle` asks the GPU itself, and so is
    /// never called while that rests.
    pub fn rests(
        &mut self,
        now_ns: u64,
        suspended: bool,
        in_use: impl FnOnce() -> bool,
        is_idle: impl FnOnce() -> bool,
    ) -> bool {
        let afresh = Self::new(now_ns, self.delay_ns).phase;
        self.phase = match self.phase {
            _ if suspended => afresh,
            IdlePhase::Watching { checked_ns, .. } if now_ns.abs_diff(checked_ns) < STEP_NS => self.phase,
            _ if in_use() => afresh,
            IdlePhase::Watching { .. } if !is_idle() => afresh,
            IdlePhase::Watching { idle_since_ns, .. } if now_ns.abs_diff(idle_since_ns) < self.delay_ns => {
                IdlePhase::Watching { idle_since_ns, checked_ns: now_ns }
            }
            IdlePhase::Watching { .. } => IdlePhase::Resting { until_ns: now_ns + self.delay_ns + STEP_NS },
            IdlePhase::Resting { until_ns } if now_ns < until_ns => self.phase,
            IdlePhase::Resting { .. } | IdlePhase::KeptAwake => IdlePhase::KeptAwake,
        };
        matches!(self.phase, IdlePhase::Resting { .. })
    }
}
