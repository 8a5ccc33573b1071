//! Works out when the firmware made each table, and how uncertain that time is.
//!
//! The driver may answer a read from its caches, so a table can be 20 ms older than the read. The firmware's stamp gives
//! the exact time between two tables, but on a clock of its own. A table is never younger than its read, so the youngest
//! table so far shows best how that clock relates to the host's.

use crate::clock::CACHE_NS;
use crate::{Reading, Status};

/// The firmware takes a sample this often, so even a table that no cache has held can be this old.
pub const FRESH_NS: u64 = 1_000_000;
/// No table's time is known better than this, because a read itself takes time.
pub const LEAST_DOUBT_NS: u64 = 250_000;
/// Without a stamp on the host's clock, a table may have been read this long after its frame was begun.
const READ_NS: u64 = 500_000;
/// The rates of the firmware's clock and the host's differ by less than one part in this many.
pub const DRIFT: u64 = 512;
/// A table's clock that moves this much against the host's has been set, or has stood still.
const RESET_NS: u64 = 2 * CACHE_NS;
/// A sampler may be stopped for this long between beginning a frame and reading a table.
const HELD_UP_NS: u64 = 2_000_000_000;

/// What one frame says about a counter.
#[derive(Clone, Copy, Debug)]
pub struct MeterInput {
    /// When the frame was begun, by `CLOCK_BOOTTIME`.
    pub time_ns: u64,
    /// The event `energy`.
    pub energy: Reading,
    /// The event `power`.
    pub power: Reading,
    /// The event `energy_timestamp`.
    pub system_clock: Reading,
    /// The event `firmware_timestamp`.
    pub firmware_clock: Reading,
}

/// When a table was made, by `CLOCK_BOOTTIME`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Date {
    pub ns: u64,
    /// How much earlier, and how much later, the true time may be.
    pub early_ns: u64,
    pub late_ns: u64,
    /// The table's time by the firmware's or the driver's stamps. It is `None` once that clock has left the host's.
    pub own_ns: Option<u64>,
}

impl Date {
    pub fn exactly(ns: u64) -> Self {
        Self { ns, ..Self::default() }
    }

    /// This date, improved by that of a later table. The stamps give the exact time between the two, so a later table
    /// that was fresher shows that this one was older.
    pub fn corrected(self, later: &Self) -> Self {
        let Some(since_ns) = later.own_ns.zip(self.own_ns).map(|(later, own)| later.saturating_sub(own))
        else {
            return self;
        };
        let ns = self.ns.min(later.ns.saturating_sub(since_ns - since_ns / DRIFT));
        let earliest_ns =
            later.ns.saturating_sub(later.early_ns.saturating_add(since_ns).saturating_add(since_ns / DRIFT));
        // If the correction goes beyond this date's own uncertainty, that was wrong, and only the later table's counts.
        let own_early_ns = self.early_ns.checked_sub(self.ns - ns).unwrap_or(u64::MAX);
        Self { ns, early_ns: own_early_ns.min(ns.saturating_sub(earliest_ns)).max(LEAST_DOUBT_NS), ..self }
    }
}

/// How a new table relates to the one before.
pub(super) enum Dated {
    /// Its clock has kept pace with the host's, so it tells more about the earlier tables too.
    InPace(Date),
    /// It has no stamps, or is the first.
    Alone(Date),
    /// Its clock has been set or has stood still, and shows that this much time has passed.
    OutOfPace { elapsed_ns: u64 },
}

/// Dates the tables of one counter, one after another.
#[derive(Clone, Debug, Default)]
pub(super) struct Dating {
    /// The last table: its stamps by the firmware and by the driver, its date, and whether it seemed fresh.
    stamps: [Option<i64>; 2],
    last: Option<Date>,
    was_fresh: bool,
    /// Whether the driver stamps tables by the host's clock. It does not in a recording or in a time namespace.
    shares_clock: bool,
    /// Whether a sample has repeated the last table, and whether the driver's stamp made such a repeat look like a new
    /// table.
    pub was_repeated: bool,
    hides_repeats: bool,
}

impl Dating {
    /// Notes a sample that shows the last table again.
    pub fn repeat(&mut self, sample: &MeterInput) {
        self.was_repeated = true;
        self.hides_repeats |= !self.shares_clock || sample.system_clock.value() != self.stamps[1];
    }

    /// The time from the last table to this sample's, by the first of the table's clocks that is sound.
    pub fn elapsed_ns(&self, sample: &MeterInput) -> Option<u64> {
        let since = |(clock, before): (Reading, Option<i64>)| {
            let ns = u64::try_from(clock.value()?.checked_sub(before?)?).ok()?;
            (ns > 0 && clock.status() == Status::Ok).then_some(ns)
        };
        [sample.firmware_clock, sample.system_clock].into_iter().zip(self.stamps).find_map(since)
    }

    /// Dates a new table. The sample before came at `previous_ns`, and no cache keeps a table for longer than `cache_ns`.
    pub fn date(&mut self, sample: &MeterInput, previous_ns: u64, cache_ns: u64) -> Dated {
        let (now_ns, elapsed_ns) = (sample.time_ns, self.elapsed_ns(sample));
        let reach_ns = if self.shares_clock { HELD_UP_NS } else { RESET_NS };
        let built_ns =
            sample.system_clock.value().map(|ns| ns as u64).filter(|ns| ns.abs_diff(now_ns) <= reach_ns);
        let latest_ns = built_ns.unwrap_or(now_ns);
        let (was_repeated, hides_repeats, was_fresh) =
            (self.was_repeated, self.hides_repeats, self.was_fresh);
        let (last, stamps) = (self.last, [sample.firmware_clock, sample.system_clock].map(Reading::value));
        *self = Self { stamps, shares_clock: built_ns.is_some(), was_fresh: true, ..Self::default() };

        // If the previous sample repeated an old table, this one was made after it. Otherwise it is at most as old as a
        // cache keeps one.
        let unseen_ns = previous_ns.saturating_sub(FRESH_NS);
        let earliest_ns = if was_repeated { unseen_ns } else { latest_ns.saturating_sub(cache_ns) };
        let date = |ns: u64, early_ns: u64| {
            let since_unseen_ns = ns.checked_sub(unseen_ns).filter(|_| last.is_some()).unwrap_or(u64::MAX);
            let early_ns = early_ns.min(since_unseen_ns).min(ns.checked_sub(earliest_ns).unwrap_or(cache_ns));
            let late_ns = if built_ns.is_some() { 0 } else { (now_ns - ns).max(READ_NS) };
            Date { ns, early_ns: early_ns.max(LEAST_DOUBT_NS), late_ns, own_ns: Some(0) }
        };
        let Some((last, elapsed_ns)) = last.zip(elapsed_ns) else {
            return Dated::Alone(*self.last.insert(date(latest_ns, u64::MAX)));
        };
        let (expected_ns, drift_ns) = (last.ns.saturating_add(elapsed_ns), elapsed_ns / DRIFT);
        if expected_ns > latest_ns.saturating_add(RESET_NS + drift_ns)
            || expected_ns.saturating_add(RESET_NS + drift_ns) < previous_ns.min(latest_ns)
        {
            self.last = Some(date(latest_ns, u64::MAX));
            return Dated::OutOfPace { elapsed_ns };
        }
        let ns = latest_ns.min(expected_ns.saturating_add(drift_ns));
        let (age_ns, shift_ns) = (latest_ns - ns, expected_ns.saturating_sub(ns));
        self.was_fresh = age_ns <= FRESH_NS;
        // Two tables in a row that are as young as any so far have come from the firmware, and not from a cache.
        let is_fresh = self.was_fresh && was_fresh && shift_ns <= FRESH_NS && !hides_repeats;
        let carried_ns = last.early_ns.saturating_add(2 * drift_ns);
        let date = date(ns, if is_fresh { carried_ns.min(FRESH_NS - age_ns) } else { carried_ns });
        Dated::InPace(
            *self.last.insert(Date { own_ns: last.own_ns.map(|ns| ns.saturating_add(elapsed_ns)), ..date }),
        )
    }
}
