//! Recordings: the recorder, its traces and other outputs, a job's summary, and findings.
//!
//! Programs use it through the crate `smitap`. Only what that crate exports is a stable interface.

pub mod command_line;
pub mod findings;
pub mod format;
pub mod job;
pub mod output;
pub mod plan;
mod rare;
pub mod recorder;
mod recording;
pub mod region;
pub mod rules;
mod search;
mod sinks;
mod strangers;
mod supply;
mod trace_sink;
