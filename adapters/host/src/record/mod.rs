//! Regions, the recorder, traces, and the totals of a job.

pub mod job;
pub mod output;
pub mod plan;
pub mod recorder;
pub mod region;
mod sink;
pub mod trace;
