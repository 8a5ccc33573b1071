//! The load of the simulated node that the process's regions measure.

use pyo3::prelude::*;
use smitap::{Error, Simulation};

use crate::errors::detached;
use crate::session;

/// Runs `call` on the regions' simulation, for a device or else for the job's first GPU.
fn on_simulation<T: Send>(
    py: Python<'_>,
    device: Option<usize>,
    call: impl FnOnce(&Simulation, usize) -> smitap::Result<T> + Send,
) -> PyResult<T> {
    let session = session::current(py)?;
    detached(py, || {
        let real = || Error::Option("only a simulated node has a load to set; see SMITAP_SIM".into());
        let node = session.node().ok_or_else(real)?;
        let simulation = node.simulation().ok_or_else(real)?;
        let device =
            device.map_or_else(|| node.event("power").map(|event| event.device().unwrap_or(0)), Ok)?;
        call(simulation, device)
    })
}

/// Makes a simulated GPU draw a steady power from now on. The default device is the job's first.
#[pyfunction]
#[pyo3(signature = (watts, device=None))]
pub fn simulate_load(py: Python<'_>, watts: f64, device: Option<usize>) -> PyResult<()> {
    on_simulation(py, device, |simulation, device| simulation.set_load(device, watts))
}

/// The joules that a simulated GPU has truly used since boot.
#[pyfunction]
#[pyo3(signature = (device=None))]
pub fn true_joules(py: Python<'_>, device: Option<usize>) -> PyResult<f64> {
    on_simulation(py, device, Simulation::true_joules)
}
