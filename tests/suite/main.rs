//! Tests that cross crates, a module per topic, in one binary so that it links once.

mod amdsmi;
mod c_api;
mod c_regions;
mod commands;
mod conformance;
mod derived;
mod energy;
mod measured_command;
mod metrics;
mod papi_readings;
mod ranks;
mod recorded;
mod reference;
mod regions;
mod replay;
mod properties;
mod rig;
mod sampling;
mod serve;
mod sets;
mod soak;
mod standin;
mod tables;
mod traces;
mod values;
