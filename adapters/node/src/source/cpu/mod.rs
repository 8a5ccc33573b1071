//! The energy of the rest of the node: the kernel's powercap zones, HSMP's table, Cray's `pm_counters` and the
//! GPUs' baseboard.

mod baseboard;
pub mod domains;
mod files;
mod query;
mod wraps;

pub use files::{HSMP_TABLE_BYTES, HSMP_TOTALS_AT};
pub(crate) use files::{HostFiles, gives};
pub(crate) use query::{HostQuery, OpenQuery};
