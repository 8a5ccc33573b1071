//! The time of a table's data, which is not the time at which it was read.
//!
//! The driver caches the firmware's table for up to two scheduler ticks, and may cache its own copy too. A table
//! therefore carries two stamps: `system_clock_counter`, from when the driver built it, and `firmware_timestamp`,
//! from when the firmware took the sample.

use crate::decode::{Field, Table};

/// The longest that the driver's caches keep a table, with a margin: two ticks of a kernel with HZ=100.
pub const CACHE_NS: u64 = 25_000_000;

/// A table that has not changed for this long has stopped. Its values say nothing about the present.
pub const STALE_NS: u64 = 250_000_000;

/// The firmware takes a sample every millisecond, so its stamps and counters can be this far apart.
pub(crate) const SAMPLE_NS: u64 = 2_000_000;

/// If a table's clock gains this much on the caller's, it has been set. The gain is then no time that has passed.
const JUMP_NS: u64 = 3600 * 1_000_000_000;

/// The time of a response's data, and what is known about its age.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Moment {
    /// The time of its data, on a clock that only rises.
    pub ns: u64,
    /// How far the time since the previous data may be off.
    pub slack_ns: u64,
    /// Whether it holds a new sample, and not the previous one again.
    pub fresh: bool,
    /// Whether it is known to be older than [`STALE_NS`].
    pub stale: bool,
    /// Whether the firmware's clock lost time against the driver's since the previous sample.
    pub paused: bool,
    /// Whether the time since the previous response is not time in which the GPU ran.
    pub jumped: bool,
}

impl Moment {
    /// The moment of a response that has no clock of its own.
    pub const fn at(ns: u64) -> Self {
        Self { ns, slack_ns: CACHE_NS, fresh: true, stale: false, paused: false, jumped: false }
    }
}

/// The values by which a new sample of the firmware is told from a repeated one. A field that the table lacks is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Stamps {
    system_ns: u64,
    firmware_ns: u64,
    energy: u64,
}

/// Follows the stamps of one query's tables, and gives each table its [`Moment`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TableClock {
    /// The stamps of the last fresh table, and the caller's time when it came.
    last: Stamps,
    seen_ns: u64,
    ns: u64,
    /// Whether the driver's stamp is on the caller's own clock, so that it gives the table's age. It is not in a
    /// recording or in a time namespace.
    shares_clock: bool,
    /// Set by a caller who knows that the machine has been suspended.
    pub interrupted: bool,
}

impl TableClock {
    /// The moment of a response that came at `now_ns`.
    #[inline]
    pub fn observe(&mut self, table: Option<&Table<'_>>, now_ns: u64) -> Moment {
        let jumped = core::mem::take(&mut self.interrupted);
        let Some(table) = table else { return Moment { jumped, ..Moment::at(now_ns) } };
        let stamp = |field| table.get(field).unwrap_or(0) as u64;
        let stamps = Stamps {
            system_ns: stamp(Field::system_clock_counter),
            // A stamp that overflows is garbage, and counts as missing. If it were saturated, any two such stamps would
            // look alike.
            firmware_ns: stamp(Field::firmware_timestamp).checked_mul(10).unwrap_or(0),
            energy: stamp(Field::energy_accumulator),
        };
        let last = self.last;
        let undated = stamps.system_ns == 0 && stamps.firmware_ns == 0;
        // The driver stamps a table anew even when the firmware's data in it is old.
        let firmware_stands = stamps.firmware_ns > 0
            && stamps.energy > 0
            && (stamps.firmware_ns, stamps.energy) == (last.firmware_ns, last.energy);
        let mut moment = match undated || stamps != last && !firmware_stands {
            true => self.advance(stamps, now_ns),
            false => Moment { fresh: false, ..Moment::at(self.ns) },
        };
        let stood_ns = stamps.system_ns.saturating_sub(self.last.system_ns);
        moment.stale =
            stood_ns > STALE_NS || self.shares_clock && now_ns.saturating_sub(stamps.system_ns) > STALE_NS;
        moment.jumped |= jumped;
        moment
    }

    /// The moment of a table of which only the stamps were kept.
    pub fn recall(&mut self, system_ns: u64, firmware_ns: u64, now_ns: u64) -> Moment {
        self.advance(Stamps { system_ns, firmware_ns, energy: 0 }, now_ns)
    }

    fn advance(&mut self, stamps: Stamps, now_ns: u64) -> Moment {
        let last = core::mem::replace(&mut self.last, stamps);
        let by_caller = now_ns.saturating_sub(core::mem::replace(&mut self.seen_ns, now_ns));
        let rise = |from: u64, to: u64| to.checked_sub(from).filter(|rise| from > 0 && *rise > 0);
        let by_system = rise(last.system_ns, stamps.system_ns);
        let by_firmware = rise(last.firmware_ns, stamps.firmware_ns);
        let mut moment = Moment::at(0);
        let elapsed_ns = match (by_system, by_firmware) {
            (Some(system), Some(firmware)) if system.abs_diff(firmware) <= CACHE_NS + system / 512 => {
                moment.slack_ns = SAMPLE_NS;
                firmware
            }
            // The driver's and the firmware's clocks disagree. The one that is nearer to the caller's clock is
            // believed.
            (Some(system), Some(firmware)) if firmware.abs_diff(by_caller) < system.abs_diff(by_caller) => {
                self.shares_clock = false;
                firmware
            }
            (Some(system), firmware) => {
                moment.paused = firmware.is_some_and(|firmware| firmware < system);
                system
            }
            (None, firmware) => {
                self.shares_clock = false;
                firmware.unwrap_or(by_caller)
            }
        };
        self.shares_clock |= stamps.system_ns > 0 && now_ns.abs_diff(stamps.system_ns) <= CACHE_NS;
        moment.jumped = elapsed_ns > by_caller.saturating_add(JUMP_NS) && moment.slack_ns != SAMPLE_NS;
        self.ns = self.ns.saturating_add(if moment.jumped { by_caller } else { elapsed_ns });
        Moment { ns: self.ns, ..moment }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decode::{Decoder, TableFile};

    /// Whether the second of two tables of version 1.3 is stale. They are a second apart, and have the same energy.
    fn is_second_stale(firmware_stamps: [u64; 2]) -> bool {
        let (mut clock, mut decoder, mut stale) = (TableClock::default(), Decoder::NEW, false);
        for (now_ns, firmware) in [1_000_000_000, 2_000_000_000].into_iter().zip(firmware_stamps) {
            let mut bytes = [0; 120];
            bytes[..4].copy_from_slice(&[120, 0, 1, 3]);
            for (offset, value) in [(24, 7), (32, now_ns), (96, firmware)] {
                bytes[offset..][..8].copy_from_slice(&u64::to_le_bytes(value));
            }
            stale = clock.observe(Some(&decoder.decode(TableFile::Device, &bytes).unwrap()), now_ns).stale;
        }
        stale
    }

    #[test]
    fn two_impossible_stamps_are_not_taken_for_a_firmware_that_has_stopped() {
        assert!(is_second_stale([500, 500]));
        assert!(!is_second_stale([1 << 61, 1 << 62]));
    }
}
