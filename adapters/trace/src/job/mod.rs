//! A job's energy and statistics, added up from one recording or from the traces of many ranks.
//!
//! The traces of one node go into one account together, in the order of their frames, so that whatever several ranks
//! watched at the same time counts once. The job is the sum of those accounts.

mod annotations;
mod files;
mod frames;
mod node;
mod packed_events;
mod rows;
mod runs;
mod step;
mod stretch;
mod summary;
mod survey;
#[cfg(test)]
mod tests;
mod thinner;
mod totals;
mod trace_file;
mod trace_index;
mod workers;

pub use annotations::AnnotationCounter;
pub use files::{Part, each_trace};
pub use frames::DecodedFrames;
pub use node::FrameFilter;
pub use rows::{CallRow, Rows, SampleRow};
pub use smitap_node::os::launch::Launch;
pub use smitap_regions::account::{
    CallPackage, CallSummary, DomainSummary, EventSummary, PackageSummary, PathSummary, RankSummary,
    RegionSummary,
};
pub use summary::{NodeSummary, RunSummary, Spread, Summary, events_by_host};
pub use thinner::{Budget, Thinner};
pub use totals::Job;
pub use trace_file::TraceFile;
pub use trace_index::{Placement, TraceIndex};
