//! Direct reads and writes, on the caller's thread.

pub(crate) mod abandoned;
pub mod control;
mod deferred;
pub mod guard;
pub mod in_force;
pub mod plan;
mod read_timer;
mod saved;
pub mod set;
