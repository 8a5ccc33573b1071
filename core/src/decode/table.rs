//! `gpu_metrics`: the version and length are settled once, and fields are then read by name.

use super::{Field, layouts};
use crate::{Gap, Raw};

/// The file that a table came from. The two use the same version numbers for different layouts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TableFile {
    /// `gpu_metrics`
    Device,
    /// `xcp/xcp_metrics`
    Partition,
}

/// Where a field is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    /// Of the first element, in bytes from the start of the table.
    pub offset: u16,
    /// Of an element, in bytes: 1, 2, 4 or 8, plus [`Slot::SIGNED`].
    pub width: u8,
    /// How many elements there are; 0 when the version lacks the field.
    pub count: u8,
}

impl Slot {
    /// Marks the width of a signed field.
    pub const SIGNED: u8 = 0x10;
    const ABSENT: Self = Self { offset: 0, width: 0, count: 0 };
}

/// Where each field is in one version of the table, or in AMD SMI's copy of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    slots: [Slot; Field::ALL.len()],
    /// The table's length in bytes.
    pub size: u16,
    /// From one partition's block to the next; 0 when the table has no such blocks.
    pub partition_stride: u16,
}

impl Layout {
    /// A layout with no field.
    pub const EMPTY: Self = Self { slots: [Slot::ABSENT; Field::ALL.len()], size: 0, partition_stride: 0 };

    /// Adds a field.
    pub const fn put(&mut self, field: Field, slot: Slot) {
        self.slots[field as usize] = slot;
    }

    /// Where a field is.
    #[inline]
    pub const fn slot(&self, field: Field) -> Slot {
        self.slots[field as usize]
    }

    /// The layout of a version that has a fixed one.
    pub fn of(file: TableFile, version: [u8; 2]) -> Option<&'static Self> {
        layouts::fixed(file, version)
    }
}

/// The part of a partitioned GPU that a reading is about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// The partition's number.
    pub partition: u8,
    /// The number, on the whole GPU, of the partition's first compute die.
    pub first_xcd: u8,
}

/// Decodes tables. It holds the layout of the last tagged one.
#[derive(Clone, Debug)]
pub struct Decoder {
    tagged: Layout,
}

impl Default for Decoder {
    fn default() -> Self {
        Self::NEW
    }
}

impl Decoder {
    /// A decoder that has seen no table.
    pub const NEW: Self = Self { tagged: Layout::EMPTY };

    /// Checks the header against the bytes. A cut table or an unknown version is malformed.
    #[inline]
    pub fn decode<'a>(&'a mut self, file: TableFile, bytes: &'a [u8]) -> Result<Table<'a>, Gap> {
        let &[size @ .., format, content] = bytes.first_chunk::<4>().ok_or(Gap::Malformed)?;
        let size = u16::from_ne_bytes(size);
        let bytes = bytes.get(..size.into()).ok_or(Gap::Malformed)?;
        let layout = match (file, [format, content]) {
            (TableFile::Device, [1, 9]) | (TableFile::Partition, [1, 1]) => self.walk(bytes),
            (_, version) => layouts::fixed(file, version).filter(|layout| layout.size == size),
        };
        layout.map(|layout| Table { bytes, layout }).ok_or(Gap::Malformed)
    }

    /// A tagged table is an entry count, then for each entry a tag and its values, with no padding.
    fn walk(&mut self, bytes: &[u8]) -> Option<&Layout> {
        self.tagged = Layout::EMPTY;
        let entries = u32::from_ne_bytes(*bytes.get(4..)?.first_chunk()?);
        let mut offset = 8;
        for _ in 0..entries {
            let tag = u64::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?);
            let (count, id, kind) =
                (tag as usize & 0x3ff, tag as usize >> 10 & 0x3ff, (tag >> 20 & 0xf) as u8);
            let width = (kind < 8).then_some(1u8 << (kind >> 1 & 3))?;
            if let Some(field) = Field::tagged(id) {
                let (width, count) = (width + (kind & 1) * Slot::SIGNED, count.min(255) as u8);
                self.tagged.put(field, Slot { offset: (offset + 8) as u16, width, count });
            }
            offset += 8 + usize::from(width) * count;
        }
        (entries > 0 && offset <= bytes.len()).then_some(&self.tagged)
    }
}

/// One snapshot of the firmware's readings.
#[derive(Clone, Copy, Debug)]
pub struct Table<'a> {
    bytes: &'a [u8],
    layout: &'a Layout,
}

impl<'a> Table<'a> {
    /// Bytes whose layout is known some other way than by their header.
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
    pub fn element(&self, field: Field, mut element: u8, place: Place) -> Raw {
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
        if element >= slot.count {
            return Err(Gap::Unsupported);
        }
        let width = slot.width & !Slot::SIGNED;
        let bytes = self.bytes.get(offset + usize::from(element) * usize::from(width)..).unwrap_or(&[]);
        let (value, ones) = match (width, bytes) {
            (2, &[a, b, ..]) => (u16::from_ne_bytes([a, b]).into(), u16::MAX.into()),
            (8, &[a, b, c, d, e, f, g, h, ..]) => (u64::from_ne_bytes([a, b, c, d, e, f, g, h]), u64::MAX),
            (4, &[a, b, c, d, ..]) => (u32::from_ne_bytes([a, b, c, d]).into(), u32::MAX.into()),
            (1, &[a, ..]) => (a.into(), u8::MAX.into()),
            _ => return Err(Gap::Malformed),
        };
        if value == ones || value == field.narrow_sentinel() {
            return Err(Gap::Unsupported);
        }
        let negative = slot.width & Slot::SIGNED != 0 && value > ones >> 1;
        Ok(if negative { value | !ones } else { value } as i64)
    }

    /// Every element of an array that has a value.
    pub fn values(self, field: Field, place: Place) -> impl Iterator<Item = i64> {
        (0..self.layout.slot(field).count).filter_map(move |element| self.element(field, element, place).ok())
    }
}
