//! The sysfs backend: the driver's files, held open and read with one `pread` each.

mod bind;
mod clock_controls;
pub(crate) mod clock_limit;
mod controls;
mod file;
pub(crate) mod levels;
pub(crate) mod overdrive;
mod rows;
pub(crate) mod settings;
pub mod shared;
mod topology;

pub(crate) use bind::{Binder, is_in_tables, is_per_engine};
pub(crate) use clock_controls::{WriteStep, takes_levels};
pub(crate) use controls::{ControlFiles, ControlGroup, ControlState, gap_of_write};
pub(crate) use file::{FileBuffers, FileRequest, Form, OpenFile};
pub use rows::LINK_ERRORS;
pub(crate) use rows::PERF_LEVELS;
pub(crate) use topology::TopologyReader;
