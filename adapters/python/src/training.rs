//! What `_training.py` needs to add up the joules of all ranks, with each GPU counted once.

use std::collections::HashMap;

use pyo3::prelude::*;
use smitap::{Call, RegionId, Smitap};

use crate::errors::detached;
use crate::session;

/// The devices that the GPU runtime numbers so. None if there is no number, or one is past the job's GPUs.
fn devices_of(node: &Smitap, ordinals: &[usize]) -> Option<Vec<usize>> {
    let visible = node.visible().ok().filter(|_| !ordinals.is_empty())?;
    ordinals.iter().map(|ordinal| visible.get(*ordinal).copied()).collect()
}

/// Starts the regions on the GPUs that the runtime numbers so, unless they have started or the user has chosen others.
/// Gives those GPUs' devices, or None if all that the regions measure are to count.
#[pyfunction]
pub fn start_on_gpus(py: Python<'_>, ordinals: Vec<usize>) -> PyResult<Option<Vec<usize>>> {
    let ordinals = if session::has_chosen_gpus() { Vec::new() } else { ordinals };
    if !ordinals.is_empty() {
        session::narrow(py, |node| devices_of(node, &ordinals));
    }
    let session = session::current(py)?;
    let node = session.node().ok_or_else(|| session::failure(py))?;
    Ok(py.detach(|| devices_of(node, &ordinals)))
}

/// The joules between two moments by `CLOCK_BOOTTIME` of each package that has one of these devices, by a name that
/// is the same in all of the node's processes. They are None if a part of them is not known. Unless it is to `settle`,
/// the end is taken to be now.
#[pyfunction]
pub fn packages_used(
    py: Python<'_>,
    begin_ns: u64,
    end_ns: u64,
    devices: Option<Vec<usize>>,
    settle: bool,
) -> PyResult<HashMap<String, Option<f64>>> {
    let session = session::current(py)?;
    let (node, regions) = session.node().zip(session.regions()).ok_or_else(|| session::failure(py))?;
    // The library never waits for the figures of a call that is still open.
    let call = Call { id: RegionId::from(0), begin_ns, end_ns: settle.then_some(end_ns) };
    let packages =
        detached(py, || if settle { regions.measure_settled(&call) } else { regions.measure(&call) })?
            .packages;
    let is_counted = |device: &usize| devices.as_ref().is_none_or(|own| own.contains(device));
    let joules = packages.iter().filter_map(|package| {
        let device = package.devices.iter().copied().find(is_counted)?;
        let joules = package.energy.joules().filter(|_| package.energy.quality() != "interrupted");
        Some((node.devices()[node.devices()[device].package_owner].pci.to_string(), joules))
    });
    Ok(joules.collect())
}
