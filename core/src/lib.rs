//! The decisions of smitap, free of files, clocks, threads and allocation.
#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]

pub mod formula;
mod reading;

pub use reading::{Gap, NO_VALUE, Raw, Reading, Status};
