//! Energy, from the hardware's counter to joules with a verdict.
//!
//! ```text
//! table ─Accumulator→ a checked running total ─Meter→ steps ─Window→ an Energy with its Verdict
//! ```
//!
//! The accumulator sits behind the `energy` events, so every set, sampler and formula gets its checks. A [`Meter`]
//! places those totals in time and gives a [`Step`] for each interval between two samples. An [`Energy`] adds up
//! steps, and a [`Window`] tells whether a run or a call was long enough to be measured.

mod accumulator;
mod amount;
mod checkpoint;
mod meter;
mod sensor_check;
mod step;
#[cfg(test)]
mod tests;
mod verdict;
mod window;

pub(crate) use accumulator::Accumulator;
pub use accumulator::EnergyMode;
pub use amount::{Energy, EnergyParts};
pub use checkpoint::Checkpoint;
pub(crate) use checkpoint::MOST_NODE_WATTS;
pub use meter::{Meter, MeterInput};
pub(crate) use sensor_check::Power;
pub use step::{Edge, Step};
pub use verdict::Verdict;
pub use window::Window;

/// The share of a measured figure that may be in doubt. It leaves a margin below the 5 % that `measured` promises.
const TOLERANCE: f64 = 0.04;

/// The nanojoules that `microwatts` give in `ns`, in two parts so that no product needs 128 bits.
fn nanojoules(microwatts: u64, ns: u64) -> u64 {
    microwatts
        .saturating_mul(ns / 1_000_000)
        .saturating_add(microwatts.saturating_mul(ns % 1_000_000) / 1_000_000)
}
