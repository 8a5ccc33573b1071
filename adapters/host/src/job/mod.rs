//! A job's energy and statistics, added up from one recording or from the traces of many ranks.
//!
//! Whatever several ranks watched at the same time counts once: each package, gauge and region remembers
//! the times that earlier traces covered, and takes only the rest from the next. So traces are read one
//! after another, in any order.

mod coverage;
mod launch;
mod launchers;
mod metering;
mod regions;
mod roster;
mod runs;
mod summary;
mod tally;
#[cfg(test)]
mod tests;
mod usage;

pub use launch::Launch;
pub(crate) use launch::with_suffix;
pub(crate) use metering::METERED_EVENTS;
pub use roster::{Placement, Roster};
pub use summary::{EventSummary, NodeSummary, PackageSummary, RegionSummary, RunSummary, Spread, Summary};
pub use tally::Job;
