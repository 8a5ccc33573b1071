//! Regions, the recorder, traces, and the totals of a job.

pub mod edges;
pub mod feed;
mod handover;
pub mod job;
pub mod output;
pub mod plan;
mod rare;
pub mod recorder;
pub mod region;
mod sink;
mod supply;
pub mod trace;
