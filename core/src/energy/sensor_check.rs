//! Compares the energy counter with the integral of the power sensor, over many steps.
//!
//! The sensor lags, so the two differ whenever the load changes. But a lag explains only so much: a sensor that is
//! behind by some seconds misses at most those seconds times the distance that it then moves. A difference beyond
//! that, which lasts for longer than the sensor could take to stir, is a fault.

/// The longest lag of any sensor. MI200's average takes about 4 s to follow a step.
const LAG_SECONDS: u64 = 5;
/// How long a difference must last to count as a fault: for a sensor of current power, and for one that gives a moving
/// average.
const CURRENT_PATIENCE_NS: u64 = 200_000_000;
const AVERAGE_PATIENCE_NS: u64 = LAG_SECONDS * 1_000_000_000;
/// Over a longer step the sensor's two readings say little about the time between them.
const LONGEST_STEP_NS: u64 = 30_000_000;
/// The comparison starts afresh once the long steps that it has skipped add up to this much, plus an eighth of the time
/// compared.
const SKIPPED_NS: u64 = 90_000_000;
/// The table gives whole watts.
const ROUNDING_UW: u64 = 1_000_000;

/// A reading of the power sensor.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Power {
    pub microwatts: u64,
    /// Whether it is the firmware's moving average, which takes seconds to follow the load.
    pub averaged: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct SensorCheck {
    /// The energy by the counter and by the sensor since the comparison last started afresh, and the time compared.
    counted_uj: u64,
    by_sensor_uj: u64,
    ns: u64,
    skipped_ns: u64,
    /// The sensor's extremes in that time.
    lowest_uw: u64,
    highest_uw: u64,
    /// For how long they have differed by more than a lag explains.
    doubted_ns: u64,
    trusted: bool,
}

impl SensorCheck {
    pub const NEW: Self = Self {
        counted_uj: 0,
        by_sensor_uj: 0,
        ns: 0,
        skipped_ns: 0,
        lowest_uw: u64::MAX,
        highest_uw: 0,
        doubted_ns: 0,
        trusted: true,
    };

    /// Whether the counter is to be believed.
    pub fn is_trusted(&self) -> bool {
        self.trusted
    }

    /// Compares one step of the counter with the sensor. If that ends the trust in the counter, it returns by how many
    /// µJ the counter has exceeded the sensor.
    pub fn add(&mut self, counted_uj: u64, by_sensor_uj: u64, power: Power, ns: u64) -> Option<i64> {
        self.lowest_uw = self.lowest_uw.min(power.microwatts);
        self.highest_uw = self.highest_uw.max(power.microwatts);
        let afresh = Self { lowest_uw: power.microwatts, highest_uw: power.microwatts, ..Self::NEW };
        if ns > LONGEST_STEP_NS && self.trusted {
            // Short steps among long ones lie between the edges of regions, and are no fair sample of the load.
            self.skipped_ns = self.skipped_ns.saturating_add(ns);
            if self.skipped_ns > SKIPPED_NS + self.ns / 8 {
                *self = afresh;
            }
            return None;
        } else if by_sensor_uj == 0 {
            return None;
        }
        self.counted_uj = self.counted_uj.saturating_add(counted_uj);
        self.by_sensor_uj = self.by_sensor_uj.saturating_add(by_sensor_uj);
        self.ns = self.ns.saturating_add(ns);

        let difference_uj = self.counted_uj.abs_diff(self.by_sensor_uj);
        let moved_uw = self.highest_uw.saturating_sub(self.lowest_uw).saturating_add(ROUNDING_UW);
        let explained_uj = (self.by_sensor_uj / 25).saturating_add(moved_uw.saturating_mul(LAG_SECONDS));
        self.doubted_ns = if difference_uj > explained_uj { self.doubted_ns.saturating_add(ns) } else { 0 };

        let patience_ns = if power.averaged { AVERAGE_PATIENCE_NS } else { CURRENT_PATIENCE_NS };
        if !self.trusted {
            // A counter regains trust only by agreeing, with no allowance for lag.
            if self.ns >= 2 * CURRENT_PATIENCE_NS {
                *self = Self { trusted: difference_uj <= self.by_sensor_uj / 25, ..afresh };
            }
        } else if self.doubted_ns > patience_ns {
            let excess_uj = (self.counted_uj as i64).wrapping_sub(self.by_sensor_uj as i64);
            *self = Self { trusted: false, ..afresh };
            return Some(excess_uj);
        } else if self.doubted_ns == 0 && self.ns >= 2 * AVERAGE_PATIENCE_NS.min(5 * patience_ns) {
            // The tolerance grows with the energy compared, so without a fresh start a long agreement would hide a new
            // fault.
            *self = afresh;
        }
        None
    }
}
