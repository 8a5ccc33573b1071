//! A decoded `gpu_metrics`, whose fields are read by name.

use super::{Field, Layout, Slot};
use crate::{Gap, Raw};

/// The file that a table came from. The two use the same version numbers for different layouts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TableFile {
    /// `gpu_metrics`
    Device,
    /// `xcp/xcp_metrics`
    Partition,
}

/// The part of a partitioned GPU that a reading is about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// The partition's number.
    pub partition: u8,
    /// The number, on the whole GPU, of the partition's first compute die.
    pub first_xcd: u8,
}

/// Loads eight bytes, from which the caller masks an element of any width. A branch on the width would be mispredicted
/// after each system call.
#[inline(always)]
pub(super) fn word_at(bytes: &[u8], offset: usize) -> Option<u64> {
    Some(u64::from_ne_bytes(*bytes.get(offset..offset.wrapping_add(8))?.first_chunk()?))
}

/// One snapshot of the firmware's readings.
#[derive(Clone, Copy, Debug)]
pub struct Table<'a> {
    bytes: &'a [u8],
    layout: &'a Layout,
}

impl<'a> Table<'a> {
    /// A table whose layout the caller knows, so that its header is not looked at.
    pub const fn with_layout(bytes: &'a [u8], layout: &'a Layout) -> Self {
        Self { bytes, layout }
    }

    /// The bytes, header included.
    pub const fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// Where its fields are.
    pub const fn layout(&self) -> &'a Layout {
        self.layout
    }

    /// A field, or the first element of an array.
    #[inline]
    pub fn get(&self, field: Field) -> Raw {
        self.element(field, 0, Place::default())
    }

    /// An element of an array, counted within a partition where the field is per partition or per die.
    #[inline]
    pub fn element(&self, field: Field, element: u8, place: Place) -> Raw {
        let (slot, offset) = (self.layout.slot(field), self.offset(field, element, place)?);
        let value = match word_at(self.bytes, offset) {
            Some(word) => slot.first_of(word),
            None => self.last_element(offset, slot).ok_or(Gap::Malformed)?,
        };
        let ones = slot.first_of(u64::MAX);
        if value == ones || value == field.narrow_sentinel() || value == 0 && field.is_never_zero() {
            return Err(Gap::Unsupported);
        }
        let negative = slot.is_signed() && value > ones >> 1;
        Ok(if negative { value | !ones } else { value } as i64)
    }

    #[inline(always)]
    fn offset(&self, field: Field, mut element: u8, place: Place) -> Result<usize, Gap> {
        let slot = self.layout.slot(field);
        let mut offset = usize::from(slot.offset);
        if place.partition > 0 {
            if field.is_per_partition() && self.layout.partition_stride > 0 {
                offset += usize::from(place.partition) * usize::from(self.layout.partition_stride);
            } else if field.is_per_xcd() {
                element = element.saturating_add(place.first_xcd);
            } else if field.is_per_partition() {
                return Err(Gap::Unsupported);
            }
        }
        let offset = offset + usize::from(element) * usize::from(slot.bytes());
        if element < slot.count { Ok(offset) } else { Err(Gap::Unsupported) }
    }

    /// Reads an element so near the table's end that eight bytes cannot be loaded there.
    #[cold]
    fn last_element(&self, offset: usize, slot: Slot) -> Option<u64> {
        let element = self.bytes.get(offset..)?.get(..slot.bytes().into())?;
        Some(
            slot.first_of(u64::from_ne_bytes(core::array::from_fn(|at| {
                element.get(at).copied().unwrap_or(0)
            }))),
        )
    }

    /// Remembers where an element is, so that [`follow`](Self::follow) can read it from later tables with few checks.
    /// The shortcut serves only values from 0 to `highest`.
    pub(crate) fn shortcut(&self, field: Field, element: u8, place: Place, highest: i64) -> Shortcut {
        let slot = self.layout.slot(field);
        let Ok(offset) = self.offset(field, element, place) else { return Shortcut::NONE };
        let special = slot.first_of(u64::MAX) >> u8::from(slot.is_signed());
        let below = special.min(field.narrow_sentinel()).min((highest as u64).saturating_add(1));
        let lowest = u8::from(field.is_never_zero());
        let span = below.saturating_sub(lowest.into());
        Shortcut { field, slot, stride: self.layout.partition_stride, offset, lowest, span }
    }

    /// What [`element`](Self::element) would give, if this table has it in the same place and it is a plain number.
    #[inline(always)]
    pub(crate) fn follow(&self, shortcut: &Shortcut) -> Option<i64> {
        let same = self.layout.slot(shortcut.field).bits() == shortcut.slot.bits()
            && self.layout.partition_stride == shortcut.stride;
        let value = shortcut.slot.first_of(word_at(self.bytes, shortcut.offset)?);
        (same && value.wrapping_sub(shortcut.lowest.into()) < shortcut.span).then_some(value as i64)
    }

    /// Every element of an array that has a value.
    pub fn values(self, field: Field, place: Place) -> impl Iterator<Item = i64> {
        (0..self.layout.slot(field).count).filter_map(move |element| self.element(field, element, place).ok())
    }
}

/// Where an element was in one table, and the range of its valid values. A value outside that range may be a sentinel,
/// negative or impossible, and takes the full path.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shortcut {
    field: Field,
    slot: Slot,
    stride: u16,
    offset: usize,
    lowest: u8,
    span: u64,
}

impl Shortcut {
    /// A shortcut that no table matches.
    pub const NONE: Self = Self {
        field: Field::temperature_hotspot,
        slot: Slot::ABSENT,
        stride: 0,
        offset: 0,
        lowest: 0,
        span: 0,
    };
}
