//! A module for each command.

pub mod devices;
pub mod doctor;
pub mod job;
pub mod list;
pub mod manual;
pub mod metrics;
pub mod read;
pub mod record;
pub mod report;
pub mod serve;
pub mod stat;
pub mod watch;
pub mod write;
