//! The running total behind the `energy` events.
//!
//! Each step of the counter is checked against the table's time, against what the part can draw and against the
//! power sensor. A step that cannot be right is replaced by the integral of power, and its reading is estimated.

use super::sensor_check::{Power, SensorCheck};
use super::{UNKNOWN_RATING_WATTS, nanojoules};
use crate::clock::{CACHE_NS, Moment};
use crate::{Gap, Raw, Status};

/// A counter that has stood still for this long, while the table went on, has stopped.
const STOPPED_NS: u64 = CACHE_NS + 5_000_000;

/// Where energy comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EnergyMode {
    /// The table's counter of 2^-16 J, and no value while that is missing or has stopped.
    Counter,
    /// That counter, and the integral of power while it is missing or has stopped.
    CounterOrIntegral,
    /// The integral of power: the counter's unit is not known.
    Integral,
}

/// Energy in µJ from a counter, from power, or from each in turn.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Accumulator {
    mode: EnergyMode,
    rated_watts: u16,
    /// The counter's last value, and the time at which it took that.
    last: Option<u64>,
    moved_ns: u64,
    /// Just after a fall, the value that the counter would have had without it.
    fell_from: Option<u64>,
    /// The total is these accepted counts plus the µJ that were estimated.
    counts: u64,
    estimated_uj: u64,
    /// The mean power of the last accepted step in µW.
    counted_uw: u64,
    /// The integral of power since the counter last moved.
    integral_nj: u64,
    /// The sensor's last value in µW and its time. None after a gap, in which the GPU may have been off.
    power: Option<(u64, u64)>,
    /// Whether the counter has stood still although the firmware took a new sample.
    stood: bool,
    /// Whether the readings since the counter last moved have been estimates.
    estimating: bool,
    check: SensorCheck,
    /// The last total that was returned. No later one may be lower.
    given_uj: u64,
    status: Result<Status, Gap>,
}

/// Converts counts of 2^-16 J to µJ. 10^6 / 2^16 is 15625 / 1024. It is worked out in two parts so that the product
/// fits.
fn microjoules(counts: u64) -> u64 {
    (counts >> 10).saturating_mul(15625).saturating_add(((counts & 1023) * 15625) >> 10)
}

impl Accumulator {
    /// An accumulator that has seen no table. `rated_watts` is the highest power cap that the part takes, or 0 if that
    /// is not known.
    pub const fn new(mode: EnergyMode, rated_watts: u16) -> Self {
        Self {
            mode,
            rated_watts: if rated_watts == 0 { UNKNOWN_RATING_WATTS } else { rated_watts },
            last: None,
            moved_ns: 0,
            fell_from: None,
            counts: 0,
            estimated_uj: 0,
            counted_uw: 0,
            integral_nj: 0,
            power: None,
            stood: false,
            estimating: false,
            check: SensorCheck::NEW,
            given_uj: 0,
            status: Err(Gap::Pending),
        }
    }

    /// Takes the next table's counter and power, and gives the total.
    #[inline]
    pub fn add(
        &mut self,
        counts: Raw,
        power: impl FnOnce() -> Result<Power, Gap>,
        moment: &Moment,
    ) -> Result<(i64, Status), Gap> {
        // A repeat of a table whose total was measured has nothing to add.
        if moment.fresh || moment.jumped || counts.is_err() || self.status != Ok(Status::Ok) {
            self.status = self.update(counts, power(), moment);
        }
        Ok((i64::try_from(self.given_uj).map_err(|_| Gap::Malformed)?, self.status?))
    }

    fn update(&mut self, counts: Raw, power: Result<Power, Gap>, moment: &Moment) -> Result<Status, Gap> {
        if moment.jumped {
            self.power = None;
        }
        let power_before = self.integrate(power.ok(), moment.ns);
        let counts = match self.mode {
            EnergyMode::Integral => Err(Gap::Unsupported),
            _ => counts.and_then(|counts| u64::try_from(counts).map_err(|_| Gap::Malformed)),
        };
        let no_count = match (counts, self.last) {
            (Err(gap), _) => gap,
            (Ok(counts), None) => return Ok(self.begin(counts, moment.ns)),
            (Ok(counts), Some(last)) if counts != last => {
                return Ok(self.step(last, counts, power.ok(), power_before, moment));
            }
            (Ok(_), Some(_)) => {
                self.stood |= moment.fresh;
                // A GPU that draws nothing is off, and its counter is right to stand still.
                let stopped = moment.ns.saturating_sub(self.moved_ns) >= STOPPED_NS && self.integral_nj > 0;
                if !stopped && !self.estimating {
                    return Ok(self.give(0, self.check.is_trusted()));
                }
                Gap::Busy
            }
        };
        self.estimating |= power.is_ok();
        match (self.mode, power) {
            (EnergyMode::Counter, _) => Err(no_count),
            (_, Err(gap)) => Err(gap),
            (_, Ok(_)) => Ok(self.give(self.integral_nj / 1000, false)),
        }
    }

    /// Adds the energy since the sensor's previous value to the integral, by the trapezoid rule. Returns that previous
    /// value.
    fn integrate(&mut self, power: Option<Power>, ns: u64) -> Option<u64> {
        let now = power.map(|power| (power.microwatts, ns));
        let (before_uw, before_ns) = core::mem::replace(&mut self.power, now)?;
        let mean_uw = before_uw.midpoint(now?.0);
        self.integral_nj = self.integral_nj.saturating_add(nanojoules(mean_uw, ns.saturating_sub(before_ns)));
        Some(before_uw)
    }

    /// Takes the counter's first value. The total starts at the hardware's own, unless it has already started from
    /// estimates.
    fn begin(&mut self, counts: u64, ns: u64) -> Status {
        let estimated = self.estimating && self.mode != EnergyMode::Counter;
        (self.counts, self.estimated_uj) = if estimated { (0, self.integral_nj / 1000) } else { (counts, 0) };
        self.mark(counts, ns);
        self.give(0, !estimated)
    }

    /// Adds the counter's step from `last` to `counts` to the total if it is plausible, and the integral of power if it
    /// is not.
    fn step(
        &mut self,
        last: u64,
        counts: u64,
        power: Option<Power>,
        before_uw: Option<u64>,
        moment: &Moment,
    ) -> Status {
        let (ns, by_sensor_uj) = (moment.ns.saturating_sub(self.moved_ns), self.integral_nj / 1000);
        let (now_uw, before_uw) = (power.map_or(0, |power| power.microwatts), before_uw.unwrap_or(0));
        let at_least_ns = ns.saturating_sub(moment.slack_ns);

        // A part may exceed its cap for milliseconds at a time, so half as much again is allowed.
        let peak_uw = (u64::from(self.rated_watts) * 1_000_000).max(now_uw).max(before_uw) / 2 * 3;
        let most_uj = nanojoules(peak_uw, ns.saturating_add(moment.slack_ns)) / 1000;
        // After standing still, a counter must rise by most of what the sensor saw meanwhile. Otherwise a small rise is
        // plausible, because the sensor lags when a load ends.
        let least_uw = match self.stood || moment.paused {
            true if self.counted_uw > 0 => now_uw.min(before_uw).min(self.counted_uw) / 4 * 3,
            true => now_uw.min(before_uw) / 4 * 3,
            false => now_uw.min(before_uw) / 16,
        };
        let least_uj = (nanojoules(least_uw, at_least_ns) / 1000).min(by_sensor_uj);

        let rise = match self.fell_from.take() {
            // The counter is back near its old value, so its fall was one bad reading and no restart.
            Some(expected) if counts >= expected / 2 => Some(counts.saturating_sub(expected)),
            _ => counts.checked_sub(last).or_else(|| wrapped(last, counts, by_sensor_uj)),
        };
        let sound = rise.filter(|rise| (least_uj..=most_uj).contains(&microjoules(*rise)));
        let measured = match sound {
            Some(rise) => self.accept(rise, by_sensor_uj, power, ns),
            None => {
                // A counter that has restarted shows the energy since the restart. That may be more than the integral,
                // which leaves out the time without readings.
                let restarted = Some(microjoules(counts)).filter(|uj| counts < last / 2 && *uj <= most_uj);
                let estimate_uj = by_sensor_uj.max(restarted.unwrap_or(0));
                self.estimated_uj = self.estimated_uj.saturating_add(estimate_uj);
                if counts < last / 2 {
                    self.fell_from = Some(last.saturating_add((estimate_uj / 15625).saturating_mul(1024)));
                }
                false
            }
        };
        self.mark(counts, moment.ns);
        self.give(0, measured)
    }

    /// Adds a step that is plausible by itself, and tells whether the counter still agrees with the sensor over many
    /// steps.
    fn accept(&mut self, rise: u64, by_sensor_uj: u64, power: Option<Power>, ns: u64) -> bool {
        let counted_uj = microjoules(rise);
        self.counted_uw = counted_uj.saturating_mul(1_000_000).checked_div(ns / 1000).unwrap_or(0);
        let was_trusted = self.check.is_trusted();
        let excess_uj = power.and_then(|power| self.check.add(counted_uj, by_sensor_uj, power, ns));
        if was_trusted {
            self.counts = self.counts.saturating_add(rise);
        } else {
            self.estimated_uj = self.estimated_uj.saturating_add(by_sensor_uj);
        }
        if let Some(excess_uj) = excess_uj {
            // The counter has just lost its trust. Its steps since the last agreement are replaced by the sensor's too.
            let total_uj = microjoules(self.counts).saturating_add(self.estimated_uj);
            (self.counts, self.estimated_uj) =
                (0, total_uj.saturating_add_signed(excess_uj.saturating_neg()));
        }
        was_trusted && excess_uj.is_none()
    }

    fn mark(&mut self, counts: u64, ns: u64) {
        (self.last, self.moved_ns, self.integral_nj) = (Some(counts), ns, 0);
        (self.stood, self.estimating) = (false, false);
    }

    /// Sets the total to return, with `more_uj` added, and gives its status. The total never falls: after an estimate
    /// that proved too high it stands still, as an estimate, until the true total has caught up.
    fn give(&mut self, more_uj: u64, measured: bool) -> Status {
        let total_uj = microjoules(self.counts).saturating_add(self.estimated_uj).saturating_add(more_uj);
        self.given_uj = self.given_uj.max(total_uj);
        if measured && total_uj == self.given_uj { Status::Ok } else { Status::Estimated }
    }
}

/// The rise of a 32-bit counter that has wrapped, if the sensor bears that out. Otherwise it has restarted.
fn wrapped(last: u64, counts: u64, by_sensor_uj: u64) -> Option<u64> {
    let rise = u64::from((counts as u32).wrapping_sub(u32::try_from(last).ok()?));
    (microjoules(rise).abs_diff(by_sensor_uj) <= by_sensor_uj / 2).then_some(rise)
}
