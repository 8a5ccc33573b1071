//! AMD GPU telemetry as named events, read inside your own process.

pub mod job;
pub mod trace;
pub mod visible;

pub use smitap_core::{NO_VALUE, Reading, Status};
