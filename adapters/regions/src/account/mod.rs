//! The account of one node: the one piece of code that turns frames and edges into joules.
//!
//! Live totals, single calls, summaries and rows all come from an [`Account`]. It takes the frames of any number of
//! recordings of one node, in the order of their times. Each counter's meter gives the intervals between its tables,
//! and each interval is charged to whatever was active during it: the counter itself, its runs, regions and calls.

mod calls;
mod counter;
mod division;
mod figures;
mod gauges;
mod history;
mod incidents;
mod inference;
mod intake;
pub mod packing;
mod paths;
mod queries;
pub mod ratings;
mod recording;
mod region;
mod spans;
mod track;
mod tree;
mod tree_queries;

pub use figures::{
    CallPackage, CallSummary, ChargedCall, DomainSummary, EventSummary, PackageSummary, RankSummary,
    RecordingTotals, RegionSummary, Totals, add_domain, empty_domain,
};
pub use gauges::event_summary;
pub use intake::Account;
pub use paths::{PathSummary, add_tree, finish_tree, remainder};
pub use spans::{Span, covered_ns};
