//! Direct reads.

use std::sync::Mutex;

use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use smitap::Reading;

use crate::errors::exception;
use crate::event::{Event, wrapped};
use crate::fork::{Handle, lock};
use crate::records;

/// Events that are read together, on the caller's thread. `Node.set` makes one.
#[pyclass(module = "smitap", frozen)]
pub struct EventSet {
    set: Handle<smitap::EventSet>,
    events: Vec<smitap::Event>,
    last: Mutex<Vec<Reading>>,
}

impl EventSet {
    pub fn new(set: smitap::EventSet) -> Self {
        let events = set.events().to_vec();
        Self { last: vec![Reading::PENDING; events.len()].into(), events, set: Handle::new("set", set) }
    }
}

#[pymethods]
impl EventSet {
    /// Reads every event now. A missing value is None, and `statuses` says why.
    fn read<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        let readings = self.set.with(py, |set| set.read().to_vec())?;
        let values = records::values(py, &readings);
        *lock(&self.last) = readings;
        values
    }

    /// The status of each value of the last read, such as `ok` or `unsupported`.
    #[getter]
    fn statuses<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        let last = lock(&self.last).clone();
        records::statuses(py, &last)
    }

    /// Its events, in the order of the values.
    #[getter]
    fn events(&self) -> Vec<Event> {
        wrapped(&self.events)
    }

    /// Makes this set's counters, such as `energy`, count from now.
    fn reset(&self, py: Python<'_>) -> PyResult<()> {
        self.set.with(py, smitap::EventSet::reset)?.map_err(exception)
    }

    /// Gives back its files and hardware counters.
    fn close(&self, py: Python<'_>) {
        self.set.close(py);
    }

    fn __enter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyTuple>) {
        self.close(_exception.py());
    }

    fn __len__(&self) -> usize {
        self.events.len()
    }

    fn __repr__(&self) -> String {
        format!("<EventSet of {} events>", self.events.len())
    }
}
