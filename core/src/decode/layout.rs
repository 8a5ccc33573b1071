//! Where the fields of a table are.

use super::Field;

/// Where a field is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C, align(4))]
pub struct Slot {
    /// The offset of the first element, in bytes from the start of the table.
    pub offset: u16,
    /// The width of an element in bytes: 1, 2, 4 or 8, plus [`Slot::SIGNED`].
    pub width: u8,
    /// How many elements there are; 0 when the version lacks the field.
    pub count: u8,
}

impl Slot {
    /// Marks the width of a signed field.
    pub const SIGNED: u8 = 0x10;
    pub(super) const ABSENT: Self = Self { offset: 0, width: 0, count: 0 };

    #[inline(always)]
    pub(super) const fn bytes(self) -> u8 {
        self.width & !Self::SIGNED
    }

    #[inline(always)]
    pub(super) const fn is_signed(self) -> bool {
        self.width & Self::SIGNED != 0
    }

    /// The whole slot as one number, so that two slots compare in one instruction.
    #[inline(always)]
    pub(super) const fn bits(self) -> u32 {
        self.offset as u32 | (self.width as u32) << 16 | (self.count as u32) << 24
    }

    /// Cuts a word that was loaded at an element's offset down to that element.
    #[inline(always)]
    pub(super) const fn first_of(self, word: u64) -> u64 {
        let unused_bits = 64u32.wrapping_sub(8 * self.bytes() as u32);
        if cfg!(target_endian = "little") { word.wrapping_shl(unused_bits) } else { word }
            .wrapping_shr(unused_bits)
    }
}

/// Where each field is in one version of the table, or in AMD SMI's copy of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    slots: [Slot; Field::ALL.len()],
    /// The table's length in bytes.
    pub size: u16,
    /// The bytes from one partition's block to the next, or 0 if the table has no such blocks.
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
}
