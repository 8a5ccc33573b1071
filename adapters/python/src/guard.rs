//! Settings for a while.

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smitap::SettingsGuard;

use crate::errors::exception;
use crate::fork::Handle;

/// Settings that are in force until it is restored or collected, or the process ends. `Node.guard` makes one.
#[pyclass(module = "smitap", frozen)]
pub struct Guard(Handle<SettingsGuard>);

impl Guard {
    pub fn new(guard: SettingsGuard) -> Self {
        Self(Handle::new("guard", guard))
    }
}

#[pymethods]
impl Guard {
    /// Puts the old settings back, unless that has been done.
    fn restore(&self, py: Python<'_>) -> PyResult<()> {
        self.0.close_with(py, SettingsGuard::restore).unwrap_or(Ok(())).map_err(exception)
    }

    fn __enter__<'py>(this: Bound<'py, Self>) -> PyResult<Bound<'py, Self>> {
        // A second `with` would otherwise run under the old settings.
        this.get().0.with(this.py(), |_| ())?;
        Ok(this)
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyTuple>) -> PyResult<()> {
        self.restore(_exception.py())
    }
}
