//! The sysfs backend: the driver's files, held open and read with one `pread` each.

mod bind;
mod controls;
mod discover;
mod models;
mod query;
mod rows;
mod sleep;

pub(crate) use bind::{Binder, Candidate};
pub(crate) use controls::write;
pub(crate) use discover::{DEVICES, DRIVER, KFD, MODULE_VERSION, discover, is_gone};
pub(crate) use query::{FileRequest, Form, OpenFile, Scratch, gap_of, gap_of_read};
pub(crate) use sleep::{SleepGuard, is_asleep, wakes};
