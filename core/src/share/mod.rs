//! Tables that the samplers of many processes share through common memory.
//!
//! The first sampler to want a table in a tick claims it, reads it and leaves the bytes for the others. There is no
//! leader and no lock: a claim only tells the others that waiting may pay, and they take it over when it does not.
//!
//! The memory is a header, then the control words of every slot, then the data of every slot. Nothing read from it is
//! trusted. A table is used only if its checksum fits and its times are possible, and any other word can at worst
//! cause a short wait or one more read of the driver.
#![cfg(target_has_atomic = "64")]

mod slot;

#[cfg(not(loom))]
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

#[cfg(loom)]
use loom::sync::atomic::AtomicU64;
use slot::{CONTROL_WORDS, DATA_HEADER_WORDS, SharedSlot};
pub use slot::{Platform, ReadSpan};

pub use crate::schedule::Want;

const MAGIC: u64 = u64::from_le_bytes(*b"smitap:T");
/// The version of the shared memory. Raise it with any change to the layout or to the meaning of a word.
const VERSION: u64 = 1;
/// The magic, the version, the number of slots and the words of a table, padded to a cache line.
const HEADER_WORDS: usize = 8;
/// How many slots a key may be in.
const PROBES: usize = 32;

/// How the common memory is divided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SharedLayout {
    /// How many tables it can hold.
    pub slots: usize,
    /// The length of the longest table, in words.
    pub table_words: usize,
}

impl SharedLayout {
    /// The length of the whole memory.
    pub const fn words(self) -> usize {
        HEADER_WORDS + self.slots * (CONTROL_WORDS + DATA_HEADER_WORDS + self.table_words)
    }

    /// Whether the memory holds tables of this version and this layout. Memory that is all zeros is given the header,
    /// and so does.
    pub fn adopt(self, words: &[AtomicU64]) -> bool {
        let header = [MAGIC, VERSION, self.slots as u64, self.table_words as u64];
        let agrees = |(word, value): (&AtomicU64, u64)| {
            word.compare_exchange(0, value, Relaxed, Relaxed).err().is_none_or(|found| found == value)
        };
        words.len() >= self.words() && words.iter().zip(header).all(agrees)
    }

    fn slot(self, words: &[AtomicU64], index: usize) -> Option<SharedSlot<'_>> {
        let (controls, data) = words.get(HEADER_WORDS..)?.split_at_checked(self.slots * CONTROL_WORDS)?;
        let size = DATA_HEADER_WORDS + self.table_words;
        SharedSlot::new(controls.get(index * CONTROL_WORDS..)?, data.get(index * size..)?.get(..size)?)
    }
}

/// One sampler's view of one shared table.
#[derive(Clone, Copy, Debug)]
pub struct SharedTable {
    layout: SharedLayout,
    key: u64,
    /// The slot in which it was last found.
    index: usize,
    /// When the read of the last table that this view returned ended. An older table would make counters fall.
    ended_ns: u64,
}

impl SharedTable {
    /// The table of the file that these numbers identify.
    pub fn new(layout: SharedLayout, identity: &[u64]) -> Self {
        let key = identity.iter().copied().fold(MAGIC, slot::mix).max(1);
        Self { layout, key, index: (key >> 32) as usize % layout.slots.max(1), ended_ns: 0 }
    }

    /// Fills `buffer` with a table that another sampler has read, or else by `read`, which asks the driver and gives
    /// the length. Without a [`Want`] it always asks the driver.
    #[inline]
    pub fn fetch<E>(
        &mut self,
        words: &[AtomicU64],
        host: &impl Platform,
        want: Option<Want>,
        buffer: &mut [u8],
        read: impl FnOnce(&mut [u8]) -> Result<usize, E>,
    ) -> Result<(usize, ReadSpan), E> {
        let shared = want.and_then(|want| Some((self.find(words, host)?, want)));
        let (length, span) = match shared {
            Some((slot, want)) => {
                let want = Want { since_ns: want.since_ns.max(self.ended_ns), ..want };
                slot.fetch(self.key, host, want, buffer, read)?
            }
            None => slot::read_alone(host, buffer, read)?,
        };
        self.ended_ns = span.ended_ns;
        Ok((length, span))
    }

    /// Finds the table's slot, or takes an unused one. It is `None` if other tables hold every slot that this one may
    /// have.
    #[inline]
    fn find<'a>(&mut self, words: &'a [AtomicU64], host: &impl Platform) -> Option<SharedSlot<'a>> {
        let known = self.layout.slot(words, self.index).filter(|slot| slot.key() == self.key);
        known.or_else(|| self.search(words, host))
    }

    #[cold]
    fn search<'a>(&mut self, words: &'a [AtomicU64], host: &impl Platform) -> Option<SharedSlot<'a>> {
        let (layout, key) = (self.layout, self.key);
        let mut slots = (0..PROBES.min(layout.slots))
            .map(|probe| ((key >> 32) as usize).wrapping_add(probe) % layout.slots)
            .filter_map(|index| Some((index, layout.slot(words, index)?)));
        let own = slots.clone().find(|(_, slot)| slot.key() == key);
        let (index, slot) = own.or_else(|| slots.find(|(_, slot)| slot.take_if_unused(key, host)))?;
        self.index = index;
        Some(slot)
    }
}

#[cfg(all(test, loom))]
mod models;
#[cfg(all(test, not(loom)))]
mod tests;
