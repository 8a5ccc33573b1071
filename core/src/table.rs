//! Which events exist on which devices, as found by trying the source.

use crate::{Full, Key, List, MAX_DEVICES, Scope, Storage};

/// A set of device numbers below [`MAX_DEVICES`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct DeviceMask(pub u128);

impl DeviceMask {
    /// Whether it holds no device.
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether it holds this device.
    pub const fn contains(self, device: usize) -> bool {
        device < MAX_DEVICES && self.0 >> device & 1 == 1
    }

    /// Its devices, lowest first.
    pub fn iter(self) -> impl Iterator<Item = usize> {
        (0..MAX_DEVICES).filter(move |device| self.contains(*device))
    }
}

impl FromIterator<usize> for DeviceMask {
    fn from_iter<I: IntoIterator<Item = usize>>(devices: I) -> Self {
        let valid = devices.into_iter().filter(|device| *device < MAX_DEVICES);
        Self(valid.fold(0, |mask, device| mask | 1 << device))
    }
}

/// The names that exist, in catalog order, each with its devices. An event of the node has none.
pub struct EventTable<S: Storage> {
    rows: S::List<(Key, DeviceMask)>,
}

impl<S: Storage> EventTable<S> {
    /// Asks `exists` about every name that `wanted` accepts, and about no other.
    pub fn fill(
        devices: usize,
        mut wanted: impl FnMut(Key) -> bool,
        mut exists: impl FnMut(Key, Option<usize>) -> bool,
    ) -> Result<Self, Full> {
        if devices > MAX_DEVICES {
            return Err(Full);
        }
        let (mut rows, mut next) = (S::List::default(), Some(Key::FIRST));
        while let Some(key) = next {
            next = key.next();
            if !wanted(key) {
                continue;
            }
            let found = match key.row().scope {
                Scope::Node => exists(key, None).then_some(DeviceMask::default()),
                _ => Some((0..devices).filter(|device| exists(key, Some(*device))).collect::<DeviceMask>())
                    .filter(|mask| !mask.is_empty()),
            };
            match found {
                Some(mask) => rows.append((key, mask))?,
                None => next = key.next_after_missing(),
            }
        }
        Ok(Self { rows })
    }

    /// The rows, in catalog order.
    pub fn rows(&self) -> &[(Key, DeviceMask)] {
        &self.rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Fixed, Metric};

    #[test]
    fn only_wanted_names_are_tried_and_only_found_ones_kept() {
        let mut tried = 0;
        let table = EventTable::<Fixed<4>>::fill(
            128,
            |key| key.metric() == Metric::Temp,
            |key, device| {
                tried += 1;
                key.indices()[0] == 1 && matches!(device, Some(2 | 127))
            },
        );
        let junction = Key::parse("temp_current_sensor=1").unwrap();
        assert_eq!(table.unwrap().rows(), [(junction, DeviceMask(1 << 2 | 1 << 127))]);
        assert_eq!(tried, 8 * 128);
    }

    #[test]
    fn running_out_is_an_error() {
        assert!(EventTable::<Fixed<4>>::fill(1, |_| true, |_, _| true).is_err());
        assert!(EventTable::<Fixed<4>>::fill(129, |_| false, |_, _| true).is_err());
    }
}
