//! The energy of named parts of a program.

mod attached;
mod lazy;
mod names;
mod options;
mod own_trace;
mod regions;

pub use lazy::LazyRegions;
pub use options::RegionOptions;
pub use regions::{Call, Region, RegionId, Regions};
