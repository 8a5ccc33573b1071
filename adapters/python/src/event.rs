//! Events, and the forms in which Python names them.

use pyo3::prelude::*;
use pyo3::types::PyString;
use smitap::{MAX_EVENTS, Smitap};

use crate::errors::{exception, wrong_type};

/// A name on a device, or on the node. `str()` gives its full name, such as `power:device=3`.
#[pyclass(module = "smitap", frozen, eq, hash)]
#[derive(PartialEq, Hash)]
pub struct Event(pub smitap::Event);

#[pymethods]
impl Event {
    /// The name without a qualifier.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// The device's number, or None for an event of the node.
    #[getter]
    fn device(&self) -> Option<usize> {
        self.0.device()
    }

    /// The unit of its values, such as `uW`.
    #[getter]
    fn unit(&self) -> &str {
        self.0.unit()
    }

    /// How it behaves in time, such as `gauge` or `counter`.
    #[getter]
    fn kind(&self) -> &'static str {
        self.0.kind().name()
    }

    /// What a value is true of: `partition`, `device`, `package` or `node`.
    #[getter]
    fn scope(&self) -> &'static str {
        self.0.scope().name()
    }

    /// Its family, such as `power`.
    #[getter]
    fn category(&self) -> &'static str {
        self.0.category().name()
    }

    /// What it measures.
    #[getter]
    fn description(&self) -> String {
        self.0.description()
    }

    /// Whether it is a control.
    #[getter]
    fn writable(&self) -> bool {
        self.0.is_writable()
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        format!("<Event {} in {}>", self.0, self.0.unit())
    }
}

pub fn wrapped(events: &[smitap::Event]) -> Vec<Event> {
    events.iter().cloned().map(Event).collect()
}

/// The text of a `str` or an `Event`.
pub fn name_of(given: &Bound<'_, PyAny>) -> PyResult<String> {
    if given.is_instance_of::<PyString>() || given.is_instance_of::<Event>() {
        given.str()?.extract()
    } else {
        Err(wrong_type("an event is a str or an Event", given))
    }
}

/// One name, or any iterable of them.
pub fn event_names(given: &Bound<'_, PyAny>) -> PyResult<Vec<String>> {
    let items = match (name_of(given), given.try_iter()) {
        (Err(_), Ok(items)) if !given.is_instance_of::<PyString>() => items,
        (name, _) => return Ok(vec![name?]),
    };
    let names = items.take(MAX_EVENTS + 1).map(|item| name_of(&item?)).collect::<PyResult<Vec<_>>>()?;
    if names.len() > MAX_EVENTS { Err(exception(smitap::Error::TooManyEvents)) } else { Ok(names) }
}

/// A control's value as the library takes it, from an integer or a word.
pub fn setting_of(given: &Bound<'_, PyAny>) -> PyResult<String> {
    if given.is_instance_of::<PyString>() {
        return given.extract();
    }
    match given.extract::<i128>() {
        Ok(number) if !given.is_instance_of::<pyo3::types::PyBool>() => Ok(number.to_string()),
        _ => Err(wrong_type("a control's value is an int or a str", given)),
    }
}

/// Looks names up on a node, within the devices that it was opened for.
#[derive(Clone)]
pub struct Lookup {
    pub node: Smitap,
    pub devices: Option<Vec<usize>>,
}

impl Lookup {
    pub fn includes(&self, device: Option<usize>) -> bool {
        self.devices.as_ref().zip(device).is_none_or(|(devices, device)| devices.contains(&device))
    }

    /// A name without a qualifier means every device.
    pub fn every(&self, name: &str) -> smitap::Result<Vec<smitap::Event>> {
        let mut events = self.node.events(name)?;
        if events.len() > 1 {
            events.retain(|event| self.includes(event.device()));
        }
        Ok(events)
    }

    /// A name without a qualifier means the first device that has it.
    pub fn first(&self, name: &str) -> smitap::Result<smitap::Event> {
        let events = if self.devices.is_some() { self.every(name)? } else { Vec::new() };
        let first = events.iter().find(|event| self.node.has(event)).or(events.first());
        first.cloned().map_or_else(|| self.node.event(name), Ok)
    }

    pub fn each_first(&self, names: &[String]) -> smitap::Result<Vec<smitap::Event>> {
        let events_of = |name: &String| match smitap_core::split_name(name) {
            Ok((_, smitap_core::Selector::AllVisible)) => self.every(name),
            _ => self.first(name).map(|event| vec![event]),
        };
        names.iter().map(events_of).collect::<smitap::Result<Vec<_>>>().map(|events| events.concat())
    }
}
