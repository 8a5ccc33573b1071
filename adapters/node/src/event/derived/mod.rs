//! Derived events: formulas over other events.
//!
//! A `Draft` is a definition as it was written. `Definitions` checks the drafts and resolves their names.
//! For a set or a sampler, `link` finds the inputs and joins all its formulas into one `Program`.

mod definitions;
mod draft;
#[cfg(feature = "toml")]
mod file;
pub mod graph;
mod link;
mod prober;
mod program;
mod shipped;

pub(crate) use definitions::Definitions;
pub(crate) use link::{Linked, Linker};
pub(crate) use prober::Prober;
pub(crate) use program::Program;
