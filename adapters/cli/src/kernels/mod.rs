//! Puts the kernels and ranges of a profiler's trace beside a recording of the same run.
//!
//! The files are read once, into sorted runs in a temporary file. Everything else goes through those in order of
//! time, so memory does not grow with the number of kernels.

mod edges;
mod input;
mod joined;
mod matching;
mod overlay;
mod profiles;
mod pytorch;
mod rocprof;
mod spool;
mod totals;

pub use input::read_profile;
pub use joined::{KernelReport, Kernels};
pub use matching::{GpuMap, Hints};
pub use profiles::Profiles;
pub use totals::KernelSummary;
