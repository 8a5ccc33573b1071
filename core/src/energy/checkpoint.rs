//! Energy between two readings of the hardware's counter, with no sample in between.

use super::{Accumulator, Basis, Energy, EnergyMode, Interval, MeterInput, MeterSpec, Power, most_watts};
use crate::clock::{STALE_NS, TableClock};
use crate::{Gap, Status};

/// The oldest that a table can be: two ticks of a kernel with HZ=100, and one sample of the firmware.
const OLDEST_NS: u64 = 21_000_000;

/// More than any node draws.
pub(crate) const MOST_NODE_WATTS: u64 = 50_000;

/// A package's counter at one moment. It is the hardware's own total, so another process can go on from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    /// When it was read, by `CLOCK_BOOTTIME`.
    pub time_ns: u64,
    /// The counter.
    pub microjoules: u64,
    /// The power sensor.
    pub microwatts: Option<u64>,
    /// The table's stamp by the driver, or 0.
    pub system_ns: u64,
    /// The table's stamp by the firmware, or 0.
    pub firmware_ns: u64,
}

impl MeterSpec {
    /// The figure for the rise in µJ of one of the host's counters between two readings that lie `ns` apart.
    pub fn host_rise(&self, rise_uj: i64, ns: u64) -> Energy {
        let most_uj = (ns.saturating_add(self.cache_ns) / 1000).saturating_mul(MOST_NODE_WATTS);
        if rise_uj <= 0 || rise_uj as u64 > most_uj {
            Energy::lost()
        } else {
            self.rise(rise_uj as u64, ns, 0)
        }
    }

    /// The figure for a rise between two readings that lie `ns` apart, with bounds that allow for the age of cached
    /// readings. For `missing_ns` of that time the counter is not known.
    fn rise(&self, rise_uj: u64, ns: u64, missing_ns: u64) -> Energy {
        let (from_ns, to_ns) = (self.cache_ns, self.cache_ns.saturating_add(ns.max(1)));
        let mean_watts = rise_uj as f64 * 1e3 / to_ns as f64;
        let seen = Interval {
            from_ns,
            to_ns,
            early_ns: self.cache_ns,
            microjoules: Some(rise_uj as f64),
            most_watts: f64::from(self.most_watts).max(1.5 * mean_watts),
            ..Interval::default()
        };
        let unknown_ns = self.cache_ns.saturating_add(missing_ns);
        let basis = if missing_ns > STALE_NS { Basis::Lost } else { Basis::Unseen };
        let unseen = Interval {
            to_ns: unknown_ns,
            unknown_ns,
            basis,
            most_watts: seen.most_watts,
            ..Interval::default()
        };
        seen.during(from_ns, to_ns).into_iter().chain(unseen.during(0, unknown_ns)).sum()
    }
}

impl Checkpoint {
    /// The checkpoint of a sample. The caller must make sure that no step of the sample's set was estimated, because
    /// only then is its total the hardware's own.
    pub fn of(sample: &MeterInput) -> Option<Self> {
        let number = |reading: crate::Reading| reading.value().and_then(|value| u64::try_from(value).ok());
        Some(Self {
            time_ns: sample.time_ns,
            microjoules: number(sample.energy).filter(|_| sample.energy.status() == Status::Ok)?,
            microwatts: number(sample.power),
            system_ns: number(sample.system_clock).unwrap_or(0),
            firmware_ns: number(sample.firmware_clock).unwrap_or(0),
        })
    }

    /// The energy from this checkpoint to a later one of the same boot, and the ns between them by the table's clock.
    ///
    /// The step gets the checks that every step of the counter gets. One that fails them has no joules, because two
    /// readings of power say nothing about the hours between them. `rated_watts` is the highest power cap, or 0.
    pub fn energy_until(&self, end: &Self, rated_watts: u16) -> (Energy, u64) {
        let (mut clock, mut total) =
            (TableClock::default(), Accumulator::new(EnergyMode::Counter, rated_watts));
        let [(first, _), (last, status)] = [self, end].map(|point| {
            let moment = clock.recall(point.system_ns, point.firmware_ns, point.time_ns);
            // This undoes the rounding down from counts of 2^-16 J.
            let counts =
                (point.microjoules / 15625 * 1024) + (point.microjoules % 15625 * 1024).div_ceil(15625);
            let power = point.microwatts.map(|microwatts| Power { microwatts, averaged: false });
            let added = total.add(Ok(counts as i64), || power.ok_or(Gap::Unsupported), &moment);
            (moment, added.map(|(_, status)| status))
        });
        let (ns, own_ns) = (last.ns.saturating_sub(first.ns), end.time_ns.saturating_sub(self.time_ns));
        // After a reset the counter may have risen past its old value, but the firmware's clock has lost time.
        let restarted = last.paused || last.jumped || end.firmware_ns < self.firmware_ns;
        if restarted || status != Ok(Status::Ok) || end.microjoules < self.microjoules {
            return (Energy::lost(), own_ns);
        }
        let spec = MeterSpec { most_watts: most_watts(rated_watts), cache_ns: OLDEST_NS, period_ns: ns };
        (spec.rise(end.microjoules - self.microjoules, ns, own_ns.saturating_sub(ns)), ns)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    /// A GPU whose firmware and counter started at boot, and which has drawn 500 W ever since.
    fn at(seconds: u64) -> Checkpoint {
        let (ns, microjoules) = (seconds * SECOND, seconds * 500_000_000);
        Checkpoint { time_ns: ns, microjoules, microwatts: Some(500_000_000), system_ns: ns, firmware_ns: ns }
    }

    fn judged(begin: Checkpoint, end: Checkpoint) -> (Option<f64>, &'static str) {
        let (energy, _) = begin.energy_until(&end, 750);
        (energy.joules(), energy.verdict().name())
    }

    #[test]
    fn a_sound_counter_is_measured_over_seconds_and_over_months() {
        for seconds in [1, 3600, 90 * 86_400] {
            assert_eq!(judged(at(1000), at(1000 + seconds)), (Some(500.0 * seconds as f64), "measured"));
        }
    }

    #[test]
    fn a_step_that_cannot_be_right_has_no_joules() {
        let restarted_at = |seconds: u64| Checkpoint {
            time_ns: 9000 * SECOND,
            system_ns: 9000 * SECOND,
            ..at(9000 - seconds)
        };
        let counted =
            |joules: u64| Checkpoint { microjoules: at(1000).microjoules + joules * 1_000_000, ..at(9000) };
        let standing = Checkpoint { time_ns: 9000 * SECOND, ..at(1000) };
        // The first reset leaves the counter below its old value, and the second above it.
        for end in [
            restarted_at(8500),
            restarted_at(1100),
            counted(0),
            counted(8000),
            counted(8000 * 1200),
            standing,
        ] {
            assert_eq!(judged(at(1000), end), (None, "interrupted"), "{end:?}");
        }
    }

    #[test]
    fn a_short_time_or_a_table_that_has_stopped_is_doubted() {
        let ns = 1000 * SECOND + SECOND / 10;
        let soon =
            Checkpoint { time_ns: ns, system_ns: ns, firmware_ns: ns, microjoules: 500_050_000_000, ..at(0) };
        assert_eq!(judged(at(1000), soon), (Some(50.0), "below_resolution"));
        assert_eq!(
            judged(at(1000), Checkpoint { time_ns: 3000 * SECOND, ..at(2000) }),
            (Some(5e5), "interrupted")
        );
    }
}
