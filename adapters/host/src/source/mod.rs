//! Where values come from, and the only place that chooses between the sources.

pub mod amdsmi;
pub mod kfd;
pub mod node;
pub mod route;
pub mod sim;
pub mod sysfs;
