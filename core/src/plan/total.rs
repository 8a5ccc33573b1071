//! Running totals that only rise, through wraps, restarts and frozen counters.

use crate::{Gap, Raw, Status, Unit};

/// A 32-bit counter may have wrapped by this much more than the time since its last reading allows.
const WRAP_SLACK: u64 = 1 << 24;
/// The firmware adds to the energy counter every millisecond, so after this long it has stopped.
const FROZEN_AFTER_NS: u64 = 500_000_000;
/// The driver rebuilds its table after at most 10 ms. One that stands longer is a recording.
const STILL_AFTER_NS: u64 = 100_000_000;

/// A table's clock that gains this much on the caller's has jumped.
const JUMP_NS: u64 = 3600 * 1_000_000_000;

/// When an answer was taken.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Moment {
    pub ns: u64,
    /// Whether the source gave the same snapshot as last time.
    pub repeat: bool,
    /// Whether the time since the last answer is not time in which the GPU ran.
    pub jumped: bool,
}

/// A query's time: the table's own stamp where there is one, since the driver may hand out a cached table.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct SourceClock {
    stamp: u64,
    /// The caller's time when that stamp was first seen.
    seen: u64,
    /// Set by a caller who knows that the machine has been suspended.
    pub interrupted: bool,
}

impl SourceClock {
    #[inline]
    pub fn moment(&mut self, stamp: Option<u64>, now: u64) -> Moment {
        let interrupted = core::mem::take(&mut self.interrupted);
        let Some(stamp) = stamp else { return Moment { ns: now, repeat: false, jumped: interrupted } };
        let (repeat, waited) = (stamp == self.stamp, now.saturating_sub(self.seen));
        let jumped = interrupted || stamp.saturating_sub(self.stamp) > waited.saturating_add(JUMP_NS);
        if !repeat {
            (self.stamp, self.seen) = (stamp, now);
        }
        let still = if repeat && waited > STILL_AFTER_NS { waited } else { 0 };
        Moment { ns: stamp.saturating_add(still), repeat, jumped }
    }
}

/// The total of a hardware counter. It starts at the counter's first value.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    total: u64,
    last: u64,
    last_ns: u64,
    /// Just after a fall, the value before it; else 0.
    fell_from: u64,
}

impl Tally {
    /// The reading that sees a restart is estimated, as the counts between the last reading and the
    /// restart are lost.
    #[inline]
    pub fn add(&mut self, raw: i64, ns: u64, rise_per_ms: u32) -> Result<(i64, Status), Gap> {
        let raw = u64::try_from(raw).map_err(|_| Gap::Malformed)?;
        let fell_from = core::mem::take(&mut self.fell_from);
        let (rise, status) = if fell_from > 0 && raw >= fell_from {
            // The fall was one bad reading, not a restart.
            (raw - fell_from, Status::Ok)
        } else if raw >= self.last {
            (raw - self.last, Status::Ok)
        } else {
            self.fall(raw, (ns.saturating_sub(self.last_ns) / 1_000_000).saturating_mul(rise_per_ms.into()))
        };
        (self.total, self.last, self.last_ns) = (self.total.saturating_add(rise), raw, ns);
        Ok((i64::try_from(self.total).map_err(|_| Gap::Malformed)?, status))
    }

    #[cold]
    fn fall(&mut self, raw: u64, possible: u64) -> (u64, Status) {
        let wrapped = u32::try_from(self.last).map(|last| u64::from((raw as u32).wrapping_sub(last)));
        match wrapped {
            Ok(rise) if rise <= possible.saturating_add(WRAP_SLACK) && rise < 1 << 31 => (rise, Status::Ok),
            _ => {
                // A restarted counter holds what was counted since, if that much was possible.
                let rise = if raw <= possible && raw < self.last / 2 { raw } else { 0 };
                self.fell_from = self.last + rise;
                (rise, Status::Estimated)
            }
        }
    }
}

/// Where energy comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EnergyMode {
    /// The table's counter of 2^-16 J, and no value when it fails.
    Counter,
    /// That counter, and the integral of power while it is missing or frozen.
    CounterOrIntegral,
    /// The integral of power: the counter's unit is not known.
    Integral,
}

/// Energy in µJ from a counter, from power, or from each in turn.
#[derive(Clone, Copy, Debug)]
pub(super) struct Meter {
    mode: EnergyMode,
    tally: Tally,
    /// What estimates have added to the counter's own total.
    offset: i64,
    /// The total when the counter last moved, and the time.
    base: i64,
    moved_ns: u64,
    /// The integral of power since then, in nJ.
    integral: u64,
    /// The last power in µW, negative for none, and its time.
    power: i64,
    power_ns: u64,
    counted: bool,
    /// Whether the counter is missing or frozen.
    estimating: bool,
}

impl Meter {
    pub const fn new(mode: EnergyMode) -> Self {
        Self {
            mode,
            tally: Tally { total: 0, last: 0, last_ns: 0, fell_from: 0 },
            offset: 0,
            base: 0,
            moved_ns: 0,
            integral: 0,
            power: -1,
            power_ns: 0,
            counted: false,
            estimating: false,
        }
    }

    #[inline]
    pub fn add(
        &mut self,
        counts: Raw,
        power: impl FnOnce() -> Raw,
        moment: &Moment,
    ) -> Result<(i64, Status), Gap> {
        if moment.jumped {
            (self.power, self.moved_ns) = (-1, moment.ns);
        }
        let counts = if self.mode == EnergyMode::Integral { Err(Gap::Unsupported) } else { counts };
        let moved = counts.ok().filter(|counts| !self.counted || *counts as u64 != self.tally.last);
        let overdue = !moment.repeat && moment.ns.saturating_sub(self.moved_ns) >= FROZEN_AFTER_NS;
        if self.mode == EnergyMode::Counter {
            // With nothing to estimate, power matters only to tell a frozen counter from a GPU that is off.
            if let Some(counts) = counts.and(Ok(moved))? {
                return self.count(counts, moment.ns);
            }
            self.estimating |= overdue && power().is_ok_and(|power| power > 0);
            return if self.estimating { Err(Gap::Busy) } else { Ok((self.base, Status::Ok)) };
        }
        let power = power();
        if let Some(counts) = moved {
            (self.power, self.power_ns) = (power.unwrap_or(-1), moment.ns);
            return self.count(counts, moment.ns);
        }
        self.integrate(power, moment.ns);
        let frozen = self.estimating || overdue && self.integral > 0;
        if counts.is_ok() && !frozen {
            return Ok((self.base, Status::Ok));
        }
        power.map(|_| {
            self.estimating = true;
            (self.estimate(), Status::Estimated)
        })
    }

    fn estimate(&self) -> i64 {
        self.base.saturating_add((self.integral / 1000) as i64)
    }

    #[inline]
    fn count(&mut self, counts: i64, ns: u64) -> Result<(i64, Status), Gap> {
        let (counts, mut status) = self.tally.add(counts, ns, Unit::Microjoule.fastest_rise())?;
        // 10^6 / 2^16 = 15625 / 1024, in two parts so that the product fits.
        let whole = (counts >> 10).checked_mul(15625).ok_or(Gap::Malformed)?;
        let measured = whole.saturating_add(((counts & 1023) * 15625) >> 10);
        if self.estimating && self.mode != EnergyMode::Counter {
            // Go on from the estimate, unless the counter went on counting unseen and knows better.
            let joined = self.estimate().saturating_sub(measured);
            if !self.counted || joined > self.offset {
                (self.offset, status) = (joined, Status::Estimated);
            }
        }
        (self.base, self.moved_ns, self.integral) = (measured.saturating_add(self.offset), ns, 0);
        (self.counted, self.estimating) = (true, false);
        Ok((self.base, status))
    }

    /// The trapezoid rule. It does not reach across a gap, in which the GPU may have been asleep.
    fn integrate(&mut self, power: Raw, ns: u64) {
        let power = power.unwrap_or(-1);
        if power >= 0 && self.power >= 0 {
            let (mean, span) = (self.power.midpoint(power) as u64, ns.saturating_sub(self.power_ns));
            // µW times ms is nJ. In two parts, so that no product needs 128 bits.
            let nanojoules = mean
                .saturating_mul(span / 1_000_000)
                .saturating_add(mean.saturating_mul(span % 1_000_000) / 1_000_000);
            self.integral = self.integral.saturating_add(nanojoules);
        }
        // After a step back, time counts from the new stamp only if it is a new clock, not a late table.
        let late = ns < self.power_ns && self.power_ns - ns < FROZEN_AFTER_NS;
        (self.power, self.power_ns) = (power, if late { self.power_ns } else { ns });
    }
}
