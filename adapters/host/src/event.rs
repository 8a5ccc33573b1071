//! An event: a name of the catalog, or of a derived event, on a device.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use smitap_core::{Category, Code, Key, Kind, Scope};

use crate::derived::Definition;

#[derive(Clone, Debug)]
enum Origin {
    Catalog(Key),
    Derived(Arc<Definition>),
}
use Origin::{Catalog, Derived};

/// A name on a device, or on the node. [`Smitap::event`](crate::Smitap::event) makes one.
#[derive(Clone, Debug)]
pub struct Event {
    origin: Origin,
    name: String,
    device: Option<usize>,
}

impl Event {
    pub(crate) fn new(key: Key, device: Option<usize>) -> Self {
        Self { origin: Catalog(key), name: key.to_string(), device }
    }

    pub(crate) fn derived(definition: Arc<Definition>) -> Self {
        Self { name: definition.name.clone(), origin: Derived(definition), device: None }
    }

    /// The same name on another device.
    pub(crate) fn on(&self, device: Option<usize>) -> Self {
        Self { device, ..self.clone() }
    }

    pub(crate) fn definition(&self) -> Option<&Definition> {
        if let Derived(definition) = &self.origin { Some(definition) } else { None }
    }

    /// The name without prefix or qualifier, in the catalog's letter case.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The device's number; none for an event of the node, and in a [`Listing`].
    pub fn device(&self) -> Option<usize> {
        self.device
    }

    /// The unit of its integer value, such as `uW`.
    pub fn unit(&self) -> &str {
        match &self.origin {
            Catalog(key) => key.row().unit.name(),
            Derived(definition) => &definition.unit,
        }
    }

    /// How it behaves in time.
    pub fn kind(&self) -> Kind {
        match &self.origin {
            Catalog(key) => key.row().kind,
            Derived(definition) => definition.kind,
        }
    }

    /// What it describes, and so which values may be added up.
    pub fn scope(&self) -> Scope {
        match &self.origin {
            Catalog(key) => key.row().scope,
            Derived(definition) => definition.scope,
        }
    }

    /// Its family.
    pub fn category(&self) -> Category {
        match &self.origin {
            Catalog(key) => key.row().category,
            Derived(definition) => definition.category,
        }
    }

    /// What it measures, in a sentence or two.
    pub fn description(&self) -> String {
        match &self.origin {
            Catalog(key) => key.description().to_string(),
            Derived(definition) => definition.description.clone(),
        }
    }

    /// Whether it is a control.
    pub fn is_writable(&self) -> bool {
        self.key().is_some_and(|key| key.metric().is_writable())
    }

    /// Its number in this release. [`Smitap::event_of`](crate::Smitap::event_of) is the way back.
    pub fn code(&self) -> Option<Code> {
        let device = self.device.map(|device| device as u8);
        match &self.origin {
            Catalog(key) => key.on(device),
            Derived(definition) => Code::derived(definition.number, device),
        }
    }

    /// Its place in the catalog; none for a derived event.
    pub fn key(&self) -> Option<Key> {
        if let Catalog(key) = self.origin { Some(key) } else { None }
    }

    /// Whether it is worked out from two readings, by `delta` or `rate`, so that a first one has no value.
    pub fn spans_readings(&self) -> bool {
        self.definition().is_some_and(|definition| definition.spans_readings)
    }
}

impl PartialEq for Event {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, self.device) == (&other.name, other.device)
    }
}

impl Eq for Event {}

impl Hash for Event {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.name, self.device).hash(state);
    }
}

/// The full name, such as `power:device=3`.
impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.device.map_or(Ok(()), |device| write!(f, ":device={device}"))
    }
}

/// A name that exists on this node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing {
    /// The name, on no device.
    pub event: Event,
    /// The devices that have it; none for an event of the node.
    pub devices: Vec<usize>,
}

impl Listing {
    /// The event on each of its devices, or on the node.
    pub fn events(&self) -> impl Iterator<Item = Event> {
        let devices = self.devices.iter().copied().map(Some).chain(self.devices.is_empty().then_some(None));
        devices.map(|device| self.event.on(device))
    }
}
