//! `doctor --check`: holds what smitap assumes about the driver and the firmware against a GPU under a steady load.
//!
//! A check fails only on figures that a reader who was held up could not have caused, and passes only if its reads came
//! often enough to have shown a fault. Anything between the two is "cannot tell".

mod caches;
mod counter;
mod freshness;
mod load;
mod outcome;
mod probe;
mod rounds;
mod settings;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use load::Load;
pub(super) use outcome::{Checked, Outcome};
use probe::GpuReader;
use smitap::Gpus;

/// What is to be checked.
pub(super) struct Checklist {
    /// Their packages are checked.
    pub devices: Vec<usize>,
    /// For how long the load is watched.
    pub length: Duration,
    /// Why no setting may be written, unless one may.
    pub no_writes: Option<&'static str>,
}

pub(super) fn check(gpus: &Gpus, request: &Checklist) -> Result<Vec<Checked>> {
    let owners: BTreeSet<_> =
        request.devices.iter().map(|device| gpus.devices()[*device].package_owner).collect();
    let mut probes =
        owners.into_iter().map(|device| GpuReader::new(gpus, device)).collect::<Result<Vec<_>>>()?;
    let loads = Load::watch(&mut probes, request.length);
    let mut results = Vec::new();
    for (probe, load) in probes.iter_mut().zip(&loads) {
        results.push(counter::check(probe, load));
        let rounds = rounds::measure(probe, load);
        results.extend([caches::check(probe.device, &rounds), freshness::check(probe.device, &rounds)]);
    }
    // Settings slow the load down, so they come last, and only one GPU gets them.
    let pairs = probes.iter_mut().zip(&loads);
    if let Some((probe, load)) = pairs.min_by_key(|(_, load)| load.steady().is_err()) {
        results.extend(settings::check(gpus, probe, load, request.length, request.no_writes));
    }
    Ok(results)
}
