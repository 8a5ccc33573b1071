//! The properties. The normal test run includes this module too, so it uses nothing of libFuzzer.

pub mod decoders;
pub mod dumps;
pub mod edges;
pub mod event_sets;
pub mod formulas;
pub mod kernels;
pub mod names;
pub mod shared_tables;
pub mod traces;

use std::time::Duration;

use smitap::{Options, Simulation, Smitap, Source};

fn open(simulation: &Simulation) -> smitap::Result<Smitap> {
    Smitap::open_with(&Options::default().source(Source::Sysfs).simulation(simulation.clone()))
}

/// A node whose clock stands still, so that an input does the same on every run.
fn simulated(model: &str) -> (Simulation, Smitap) {
    let simulation: Simulation = model.parse().unwrap();
    simulation.set_clock(Duration::from_secs(1000));
    let node = open(&simulation).unwrap();
    (simulation, node)
}

fn texts(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|text| text.as_bytes().into()).collect()
}
