//! The energy of named parts of a program.

mod attached;
mod names;
mod options;
mod own_trace;
mod regions;
mod session;
mod stack;

pub use options::RegionOptions;
pub use regions::{Call, Region, RegionId, Regions};
pub(crate) use session::SessionRegions;
