//! AMD GPU telemetry as named events, read inside your own process.

pub use smitap_core::{NO_VALUE, Reading, Status};
