//! Direct reads and writes, on the caller's thread.

pub mod control;
mod deferred;
pub mod guard;
pub mod in_force;
pub mod plan;
pub mod set;
