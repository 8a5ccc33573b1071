//! Checks the version and the length of a `gpu_metrics` table, and finds its layout.

use super::table::word_at;
use super::{Field, Layout, Slot, Table, TableFile};
use crate::Gap;

/// The most entries of a tagged table whose layout is remembered. The driver's have about 50, and a longer one is
/// parsed anew each time.
const KEPT_TAGS: usize = 56;

/// Decodes tables. It holds the layout of the last tagged one.
#[derive(Clone, Debug)]
pub struct Decoder {
    tagged: Layout,
    /// The offset and the tag of each entry in the table that `tagged` was made from. Only a tag's low half matters.
    tags: ([u16; KEPT_TAGS], [u32; KEPT_TAGS]),
    /// The number of those entries, or 0 if `tagged` is not to be used again.
    entries: usize,
}

impl Default for Decoder {
    fn default() -> Self {
        Self::NEW
    }
}

impl Decoder {
    /// A decoder that has seen no table.
    pub const NEW: Self = Self { tagged: Layout::EMPTY, tags: ([0; KEPT_TAGS], [0; KEPT_TAGS]), entries: 0 };

    /// Checks the header against the bytes. A cut table or an unknown version is malformed.
    #[inline]
    pub fn decode<'a>(&'a mut self, file: TableFile, bytes: &'a [u8]) -> Result<Table<'a>, Gap> {
        let &[size @ .., format, content] = bytes.first_chunk::<4>().ok_or(Gap::Malformed)?;
        let size = u16::from_ne_bytes(size);
        let bytes = bytes.get(..size.into()).ok_or(Gap::Malformed)?;
        let layout = match (file, [format, content]) {
            (TableFile::Device, [1, 9]) | (TableFile::Partition, [1, 1]) => self.walk(bytes),
            (_, version) => Layout::of(file, version).filter(|layout| layout.size == size),
        };
        layout.map(|layout| Table::with_layout(bytes, layout)).ok_or(Gap::Malformed)
    }

    /// Works out the layout of a tagged table (version 1.9). A tagged table is an entry count, then for each entry a
    /// tag and its values, with no padding.
    fn walk(&mut self, bytes: &[u8]) -> Option<&Layout> {
        let entries = u32::from_ne_bytes(*bytes.get(4..)?.first_chunk()?) as usize;
        if self.has_walked(bytes, entries) {
            return Some(&self.tagged);
        }
        (self.tagged, self.entries) = (Layout::EMPTY, 0);
        let mut offset = 8;
        for entry in 0..entries {
            let tag = word_at(bytes, offset)? as u32;
            if let (Some(place), Some(kept)) = (self.tags.0.get_mut(entry), self.tags.1.get_mut(entry)) {
                (*place, *kept) = (offset as u16, tag);
            }
            let (count, id, kind) =
                (tag as usize & 0x3ff, tag as usize >> 10 & 0x3ff, (tag >> 20 & 0xf) as u8);
            let width = (kind < 8).then_some(1u8 << (kind >> 1 & 3))?;
            if let Some(field) = Field::tagged(id) {
                let (width, count) = (width + (kind & 1) * Slot::SIGNED, count.min(255) as u8);
                self.tagged.put(field, Slot { offset: (offset + 8) as u16, width, count });
            }
            offset += 8 + usize::from(width) * count;
        }
        if entries == 0 || offset > bytes.len() {
            return None;
        }
        (self.tagged.size, self.entries) = (offset as u16, if entries <= KEPT_TAGS { entries } else { 0 });
        Some(&self.tagged)
    }

    /// Whether the table has the same tags in the same places as the last one, so that its layout can be used again.
    /// This is faster than `walk`, in which each load depends on the one before.
    #[inline]
    fn has_walked(&self, bytes: &[u8], entries: usize) -> bool {
        let (Some(offsets), Some(tags)) = (self.tags.0.get(..self.entries), self.tags.1.get(..self.entries))
        else {
            return false;
        };
        let same = |(offset, tag): (&u16, &u32)| {
            word_at(bytes, (*offset).into()).is_some_and(|word| word as u32 == *tag)
        };
        entries > 0
            && entries == self.entries
            && usize::from(self.tagged.size) <= bytes.len()
            && offsets.iter().zip(tags).all(same)
    }
}
