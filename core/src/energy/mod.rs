//! Energy, from the hardware's counter to joules with bounds and a verdict.
//!
//! ```text
//! table ─Accumulator→ a checked running total ─Meter→ intervals ─Interval::part→ an Energy with its bounds
//! ```
//!
//! The accumulator sits behind the `energy` events, so every set, sampler and formula gets its checks. A [`Meter`]
//! places those totals in time and gives an [`Interval`] between each two tables. Every figure is a sum of parts of
//! intervals, and [`Energy::verdict`] judges it by its bounds.

mod accumulator;
mod amount;
mod checkpoint;
mod dating;
mod interval;
mod meter;
mod sensor_check;
#[cfg(test)]
mod tests;
mod verdict;

pub(crate) use accumulator::Accumulator;
pub use accumulator::EnergyMode;
pub use amount::{Energy, EnergyParts};
pub use checkpoint::Checkpoint;
pub(crate) use checkpoint::MOST_NODE_WATTS;
pub use dating::{DRIFT, FRESH_NS, LEAST_DOUBT_NS, MeterInput};
pub use interval::{Activity, Basis, Interval};
pub use meter::{Meter, MeterSpec};
pub(crate) use sensor_check::Power;
pub use verdict::Verdict;

pub use crate::clock::CACHE_NS;

/// What a part is taken to be rated for when the driver does not say. The largest today is rated for 1,400 W.
const UNKNOWN_RATING_WATTS: u16 = 2500;

/// The most that a GPU can draw, from its highest power cap or from 0 if that is not known. The cap holds on average,
/// and a part passes it for milliseconds at a time.
pub const fn most_watts(rated_watts: u16) -> u32 {
    (if rated_watts == 0 { UNKNOWN_RATING_WATTS } else { rated_watts }) as u32 * 3 / 2
}

/// The nanojoules that `microwatts` give in `ns`, in two parts so that no product needs 128 bits.
fn nanojoules(microwatts: u64, ns: u64) -> u64 {
    microwatts
        .saturating_mul(ns / 1_000_000)
        .saturating_add(microwatts.saturating_mul(ns % 1_000_000) / 1_000_000)
}
