//! Fills in the plain classes of `_records.py`.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};
use smitap::job::{DomainSummary, RegionSummary};
use smitap::{Device, Process, Reading, Stamp};

pub fn build<'py>(class: &str, fields: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyAny>> {
    static MODULE: pyo3::sync::PyOnceLock<Py<PyModule>> = pyo3::sync::PyOnceLock::new();
    let py = fields.py();
    let module = MODULE.get_or_try_init(py, || py.import("smitap._records").map(Bound::unbind))?;
    module.bind(py).getattr(class)?.call((), Some(fields))
}

/// `record!(py, Class { field: value, ... })`
macro_rules! record {
    ($py:expr, $class:ident { $($field:ident: $value:expr),* $(,)? }) => {{
        let fields = pyo3::types::PyDict::new($py);
        $(fields.set_item(pyo3::intern!($py, stringify!($field)), $value)?;)*
        $crate::records::build(stringify!($class), &fields)
    }};
}
pub(crate) use record;

pub fn values<'py>(py: Python<'py>, readings: &[Reading]) -> PyResult<Bound<'py, PyList>> {
    PyList::new(py, readings.iter().map(|reading| reading.value()))
}

pub fn statuses<'py>(py: Python<'py>, readings: &[Reading]) -> PyResult<Bound<'py, PyList>> {
    // Nearly all are `ok`, and a long history should not hold a string for each.
    let ok = pyo3::intern!(py, "ok");
    let name = |reading: &Reading| match reading.status() {
        smitap::Status::Ok => ok.clone(),
        status => PyString::intern(py, status.name()),
    };
    PyList::new(py, readings.iter().map(name))
}

pub fn device<'py>(py: Python<'py>, device: &Device) -> PyResult<Bound<'py, PyAny>> {
    record!(
        py,
        Device {
            index: device.index,
            name: &device.name,
            pci: device.pci.to_string(),
            arch: &device.arch,
            package: device.package,
            partition: device.partition,
            partitions: device.partitions,
            memory_bytes: device.unified_bytes.or(device.vram_bytes),
        }
    )
}

pub fn process<'py>(
    py: Python<'py>,
    process: &Process,
    command: Option<&str>,
) -> PyResult<Bound<'py, PyAny>> {
    record!(
        py,
        Process {
            pid: process.pid,
            command: command,
            device: process.device,
            vram_bytes: process.vram_bytes.ok(),
            cu_occupancy: process.cu_occupancy.ok(),
        }
    )
}

pub fn frame<'py>(py: Python<'py>, stamp: Stamp, readings: &[Reading]) -> PyResult<Bound<'py, PyAny>> {
    record!(
        py,
        Frame {
            number: stamp.number,
            time_ns: stamp.time_ns,
            values: values(py, readings)?,
            statuses: statuses(py, readings)?,
        }
    )
}

pub fn total<'py>(py: Python<'py>, region: &RegionSummary) -> PyResult<Bound<'py, PyAny>> {
    let domains = PyDict::new(py);
    for DomainSummary { domain, energy, in_packages, .. } in &region.domains {
        let (joules, bounds, quality) = (energy.joules(), energy.bounds(), energy.quality());
        let part = record!(
            py,
            Domain { joules: joules, bounds: bounds, quality: quality, in_packages: in_packages }
        );
        domains.set_item(domain.name(), part?)?;
    }
    record!(
        py,
        Total {
            name: &region.name,
            count: region.calls,
            seconds: region.elapsed_s(),
            joules: region.energy.joules(),
            bounds: region.energy.bounds(),
            quality: region.energy.quality(),
            work: region.work,
            joules_per_work: region.joules_per_work(),
            unfinished: region.unfinished,
            domains: domains,
        }
    )
}
