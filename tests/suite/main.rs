//! Tests that cross crates, a module per topic, in one binary so that it links once.

mod c_api;
mod metrics;
mod rig;
