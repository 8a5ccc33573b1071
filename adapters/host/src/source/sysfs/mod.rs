//! The sysfs backend: the driver's files, held open and read with one `pread` each.

mod bind;
mod controls;
mod file;
pub(crate) mod levels;
mod rows;
pub mod shared;

pub(crate) use bind::{Binder, is_in_tables, is_per_engine};
pub(crate) use controls::write;
pub(crate) use file::{FileBuffers, FileRequest, Form, OpenFile};
pub(crate) use rows::PERF_LEVELS;
