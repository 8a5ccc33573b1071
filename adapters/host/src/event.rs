//! An event: a name of the catalog on a device.

use std::fmt;

use smitap_core::{Category, Code, Key, Kind, Scope};

/// A name on a device, or on the node. [`Smitap::event`](crate::Smitap::event) makes one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    key: Key,
    name: String,
    device: Option<usize>,
}

impl Event {
    pub(crate) fn new(key: Key, device: Option<usize>) -> Self {
        Self { key, name: key.to_string(), device }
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
        self.key.row().unit.name()
    }

    /// How it behaves in time.
    pub fn kind(&self) -> Kind {
        self.key.row().kind
    }

    /// What it describes, and so which values may be added up.
    pub fn scope(&self) -> Scope {
        self.key.row().scope
    }

    /// Its family.
    pub fn category(&self) -> Category {
        self.key.row().category
    }

    /// What it measures, in a sentence or two.
    pub fn description(&self) -> String {
        self.key.description().to_string()
    }

    /// Whether it is a control.
    pub fn is_writable(&self) -> bool {
        self.key.metric().is_writable()
    }

    /// Its number in this release. [`Smitap::event_of`](crate::Smitap::event_of) is the way back.
    pub fn code(&self) -> Option<Code> {
        self.key.on(self.device.map(|device| device as u8))
    }

    /// Its place in the catalog.
    pub fn key(&self) -> Key {
        self.key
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
        devices.map(|device| Event { device, ..self.event.clone() })
    }
}
