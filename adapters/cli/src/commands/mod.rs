//! A module for each command.

pub mod compare;
pub mod devices;
pub mod doctor;
pub mod export;
pub mod health;
pub mod job;
pub mod list;
pub mod manual;
pub mod metrics;
mod overview;
pub mod ps;
pub mod read;
pub mod record;
pub mod report;
pub mod serve;
pub mod stat;
pub mod top;
pub mod watch;
pub mod write;
