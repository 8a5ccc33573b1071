//! Where values come from, and the only place that chooses between the sources.

mod aliases;
pub mod amdsmi;
mod candidates;
pub mod cpu;
pub mod kfd;
pub mod knock;
mod library_faults;
pub mod node;
pub mod plan;
mod probe;
pub mod request;
pub mod route;
pub mod sysfs;
