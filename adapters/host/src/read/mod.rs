//! Direct reads and writes, on the caller's thread.

pub mod control;
mod fallback;
pub mod plan;
pub mod set;
