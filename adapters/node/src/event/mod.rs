//! Events: a name of the catalog, or of a derived event, on a device.

pub mod derived;
pub mod evidence;
pub mod listing;
pub mod names;
pub mod reason;
mod suggest;
mod synonyms;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use smitap_core::formula::Term;
use smitap_core::{Category, Code, Key, Kind, Scope, Selector};

#[derive(Clone, Debug)]
enum Origin {
    Catalog(Key),
    Derived(Arc<Definition>),
}
use Origin::{Catalog, Derived};

/// A name on a device, or on the node. `Smitap::event` makes one.
#[derive(Clone, Debug)]
pub struct Event {
    origin: Origin,
    name: String,
    device: Option<usize>,
}

impl Event {
    pub(crate) fn new(key: Key, device: Option<usize>) -> Self {
        // A listing makes thousands, so this goes without the cost of formatting.
        let mut name = String::with_capacity(key.metric().pattern().len() + 8);
        key.name().emit(|byte| name.push(byte.into()));
        Self { origin: Catalog(key), name, device }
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

    /// Its number in this release. `Smitap::event_of` is the way back.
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

/// The same name on another device. It is a function, and no method, so that it is no part of the users' interface.
pub fn on_device(event: &Event, device: Option<usize>) -> Event {
    event.on(device)
}

/// A name that exists on this node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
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

/// One way to work out an event.
#[derive(Debug)]
pub(crate) struct Choice {
    pub arch: Option<String>,
    pub code: Vec<Term>,
    /// For each name of the code, in order: the event on no device, and its qualifier.
    pub inputs: Vec<(Event, Selector)>,
}

pub(crate) struct Definition {
    pub name: String,
    /// Its place among the node's definitions.
    pub number: usize,
    pub unit: String,
    pub description: String,
    pub kind: Kind,
    pub scope: Scope,
    pub category: Category,
    /// Whether it has no value until the second reading.
    pub spans_readings: bool,
    /// How long its longest chain of definitions is.
    pub depth: usize,
    pub choices: Vec<Choice>,
}

/// Shows no inputs, because those that several formulas share would be printed again and again.
impl std::fmt::Debug for Definition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl Definition {
    /// The alternatives for an architecture, best first.
    pub(crate) fn choices<'a>(&'a self, arch: Option<&'a str>) -> impl Iterator<Item = &'a Choice> {
        let arch = arch.filter(|_| self.choices.iter().any(|choice| choice.arch.as_deref() == arch));
        self.choices.iter().filter(move |choice| choice.arch.as_deref() == arch)
    }
}
