//! Direct reads and writes, on the caller's thread.

pub mod control;
mod deferred;
pub mod plan;
pub mod set;
