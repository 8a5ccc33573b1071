//! The sysfs backend: the driver's files, held open and read with one `pread` each.

mod apu;
mod bind;
mod controls;
mod discover;
pub(crate) mod levels;
mod models;
mod partitions;
mod query;
mod rows;
mod sleep;
mod topology;

pub(crate) use bind::{Binder, Candidate, is_per_engine};
pub(crate) use controls::write;
pub(crate) use discover::{DEVICES, DRIVER, MODULE_VERSION, discover, is_gone};
pub(crate) use query::{FileRequest, Form, OpenFile, Scratch, gap_of, gap_of_read};
pub(crate) use rows::{LEVEL_FILES, PERF_LEVELS};
pub(crate) use sleep::{SleepGuard, is_asleep, wakes};
pub(crate) use topology::{KFD, xgmi_hops};
