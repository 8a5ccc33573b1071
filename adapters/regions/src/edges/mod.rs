//! How the edges of regions get from a program's threads to a recorder, in this process or in another.
//!
//! ```text
//! threads ─→ Log (a queue for each) ─→ LogReader ─→ Merger ─→ the marks of a frame
//! ```

pub mod layout;
mod log;
mod merge;
mod own;
mod reader;

pub use layout::MAX_WORDS;
pub use log::{Action, Log};
pub use merge::Merger;
pub use reader::LogReader;
