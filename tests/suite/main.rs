//! Tests that cross crates, a module per topic, in one binary so that it links once.

mod c_api;
mod c_regions;
mod derived;
mod energy;
mod measured_command;
mod metrics;
mod ranks;
mod regions;
mod replay;
mod rig;
mod traces;
mod commands;
mod conformance;
mod metrics;
mod recorded;
mod rig;
mod sampling;
mod sets;
mod soak;
mod tables;
mod values;
