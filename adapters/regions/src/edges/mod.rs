//! How the edges of regions get from a program's threads to a recorder, in this process or in another.
//!
//! ```text
//! threads ─→ ProcessLog (a queue for each) ─→ LogReader ─→ Merger and Nester ─→ the marks of a frame
//! ```
//!
//! The log's layout and its lock-free protocols are in `smitap_core::region`, where loom checks them.

mod bells;
mod log;
mod merge;
mod nester;
mod own;
mod reader;
mod steps;

pub use log::{Identity, ProcessLog};
pub use merge::Merger;
pub use reader::LogReader;
pub use smitap_core::region::{Action, Parent};
