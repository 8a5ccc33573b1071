//! The decisions of smitap, free of files, clocks, threads and allocation.
//!
//! A name becomes a [`Key`] through the codec. A [`Plan`] joins the keys' [`Extractor`]s to the queries of a
//! [`Backend`], whose bytes the [`decode`] functions understand. A read gives one [`Reading`] for each
//! event, either to the caller or, through a [`Sampler`], to the [`ring`].
//!
//! Programs on Linux use the `smitap` crate, which brings the files, the clock and the thread.
#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]

mod catalog;
mod clock;
mod codec;
pub mod decode;
pub mod energy;
pub mod formula;
mod plan;
mod reading;
#[cfg(target_has_atomic = "64")]
pub mod region;
pub mod ring;
mod sampler;
pub mod scale;
pub mod schedule;
mod set;
pub mod share;
pub mod stats;
mod storage;
mod table;
#[cfg(target_has_atomic = "64")]
pub mod wake;

pub use catalog::{Axis, Category, Kind, MAX_AXES, Metric, Row, RowIndex, Scope, Unit};
pub use codec::{
    Code, Expansion, Key, MAX_DEVICES, MAX_NAME_BYTES, NameError, PciAddress, Selector, split_name,
};
pub use energy::EnergyMode;
pub use plan::{
    Backend, Extractor, LEAST_SOCKET_MILLIWATTS, Locator, Plan, Response, Scale, TableTraits, TextFn,
    apu_watts_extractor, table_extractors, violation,
};
pub use reading::{Gap, NO_VALUE, Raw, Reading, Status};
pub use sampler::Sampler;
pub use schedule::Pace;
pub use set::{Claims, LifeCycle, Refusal};
pub use storage::{Fixed, Full, List, Storage};
pub use table::{DeviceMask, EventTable};

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
