//! Name ↔ code ↔ description, and enumeration.

mod error;
mod name;
mod qualifier;

pub use error::{MAX_NAME_BYTES, NameError};
pub use name::Expansion;
pub use qualifier::{PciAddress, Selector, split_name};

use crate::catalog::{MAX_AXES, Metric, Row};

/// The most devices that a code can name.
pub const MAX_DEVICES: usize = 128;

const INDEX_BITS: u32 = 14;
const DEVICE_BITS: u32 = 8;
const NO_DEVICE: u8 = u8::MAX;

/// One name of the catalog: a metric with its indices filled in, on no device in particular.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Key {
    metric: Metric,
    /// The indices as digits of one number, the last index lowest.
    index: u16,
}

impl Key {
    /// The first name of the catalog.
    pub const FIRST: Self = Self::first_of(Metric::ALL[0]);

    /// A metric with every index 0.
    pub const fn first_of(metric: Metric) -> Self {
        Self { metric, index: 0 }
    }

    /// A metric with these indices, if they are in range. Indices left out are 0.
    pub fn new(metric: Metric, indices: &[u16]) -> Option<Self> {
        let mut index = 0u16;
        for (position, axis) in metric.row().axes.iter().enumerate() {
            let value = Some(indices.get(position).copied().unwrap_or(0)).filter(|v| *v < axis.count)?;
            index = index.checked_mul(axis.count)?.checked_add(value)?;
        }
        Some(Self { metric, index })
    }

    /// Its metric.
    pub const fn metric(self) -> Metric {
        self.metric
    }

    /// Its catalog row.
    pub fn row(self) -> &'static Row {
        self.metric.row()
    }

    /// The indices in the order of the name, padded with 0.
    pub fn indices(self) -> [u16; MAX_AXES] {
        let (mut indices, mut rest) = ([0; MAX_AXES], self.index);
        for (position, axis) in self.row().axes.iter().enumerate().rev() {
            if let Some(index) = indices.get_mut(position) {
                *index = rest.checked_rem(axis.count).unwrap_or(0);
            }
            rest = rest.checked_div(axis.count).unwrap_or(0);
        }
        indices
    }

    /// The word that stands for one of the indices, or "" for a number.
    pub fn word(self, position: usize) -> &'static str {
        let found = self.row().axes.get(position).zip(self.indices().get(position).copied());
        found.and_then(|(axis, value)| axis.word(value)).unwrap_or("")
    }

    /// The next name of the catalog.
    pub fn next(self) -> Option<Self> {
        self.at(self.index.saturating_add(1))
    }

    /// The next name that may exist when this one does not: a list ends at its first missing entry.
    pub fn next_after_missing(self) -> Option<Self> {
        match self.row().axes.last() {
            Some(list) if list.dense => {
                self.at(self.index.checked_div(list.count)?.saturating_add(1).saturating_mul(list.count))
            }
            _ => self.next(),
        }
    }

    fn at(self, index: u16) -> Option<Self> {
        if index < self.row().variants() {
            return Some(Self { index, ..self });
        }
        Metric::ALL.get(self.metric as usize + 1).copied().map(Self::first_of)
    }

    /// Every name of the catalog.
    pub fn all() -> impl Iterator<Item = Self> {
        core::iter::successors(Some(Self::FIRST), |key| key.next())
    }

    /// This name on a device, or on none.
    pub fn on(self, device: Option<u8>) -> Option<Code> {
        if device.is_some_and(|device| usize::from(device) >= MAX_DEVICES) {
            return None;
        }
        let name = (self.metric as u32) << INDEX_BITS | u32::from(self.index);
        Some(Code(name << DEVICE_BITS | u32::from(device.unwrap_or(NO_DEVICE))))
    }
}

/// A name and a device in 31 bits. Codes may change between releases: store names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Code(pub u32);

impl Code {
    /// How many derived events have a code.
    pub const MAX_DERIVED: usize = 1 << INDEX_BITS;
    /// The metric number in the codes of derived events. It is the highest, which the catalog leaves free.
    const DERIVED: u32 = (1 << (31 - INDEX_BITS - DEVICE_BITS)) - 1;

    /// The code of a node's `number`th derived event, on a device or on none.
    pub fn derived(number: usize, device: Option<u8>) -> Option<Self> {
        const { assert!(Metric::ALL.len() <= Self::DERIVED as usize) };
        let on_device = Key::FIRST.on(device).filter(|_| number < Self::MAX_DERIVED)?;
        Some(Self((Self::DERIVED << INDEX_BITS | number as u32) << DEVICE_BITS | on_device.0))
    }

    /// The number and the device, if it is a derived event's code.
    pub fn decode_derived(self) -> Option<(usize, Option<u8>)> {
        let number = (self.0 >> DEVICE_BITS) as usize % Self::MAX_DERIVED;
        let device = Some(self.0 as u8).filter(|device| *device != NO_DEVICE);
        (Self::derived(number, device) == Some(self)).then_some((number, device))
    }

    /// The name and the device, unless the number is no code.
    pub fn decode(self) -> Option<(Key, Option<u8>)> {
        let metric = *Metric::ALL.get((self.0 >> (INDEX_BITS + DEVICE_BITS)) as usize)?;
        let key = Key { metric, index: (self.0 >> DEVICE_BITS & ((1 << INDEX_BITS) - 1)) as u16 };
        let device = Some(self.0 as u8).filter(|device| *device != NO_DEVICE);
        (key.index < metric.row().variants() && key.on(device).is_some()).then_some((key, device))
    }
}

#[cfg(test)]
mod tests;
