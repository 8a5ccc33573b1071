//! A job's energy and statistics, added up from one recording or from the traces of many ranks.
//!
//! Whatever several ranks watched at the same time counts once: each package, gauge and region remembers
//! the times that earlier traces covered, and takes only the rest from the next. So traces are read one
//! after another, in any order.

mod annotations;
mod charge;
mod coverage;
mod domains;
mod history;
mod metering;
mod readings;
mod regions;
mod rows;
mod runs;
mod stretch;
mod summary;
#[cfg(test)]
mod tests;
mod thinner;
mod totals;
mod trace_index;
mod track;
mod usage;
mod watched;

pub use annotations::AnnotationCounter;
pub use rows::{CallRow, Rows, SampleRow};
pub use summary::{
    CallPackage, CallSummary, DomainSummary, EventSummary, NodeSummary, PackageSummary, RankSummary,
    RegionSummary, RunSummary, Spread, Summary,
};
pub use thinner::{Budget, Thinner};
pub use totals::Job;
pub use trace_index::{Placement, TraceIndex};

pub use smitap_node::os::launch::Launch;
