//! The energy of named parts of a program.

mod account;
mod attached;
mod bench;
mod lazy;
mod options;
mod own_trace;
mod regions;

pub use crate::search::sample_gauges;
pub use bench::{BenchOptions, BenchSummary, bench_batches};
pub use lazy::LazyRegions;
pub use options::RegionOptions;
pub use regions::{
    Call, Region, RegionId, Regions, get_ready, known_id, start_for_recorders, summary_so_far,
};
