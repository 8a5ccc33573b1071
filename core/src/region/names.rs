//! The names of a log's regions. Each has one record, which is in two lists.
//!
//! Readers follow the list of all names, in the order of their ids. The process's threads look a name up in a hash
//! table whose chains run through the same records. A record is whole before either list has it, so neither needs a lock.

use super::Fence;
use super::atomic::AtomicU64;
use super::atomic::Ordering::{Acquire, Relaxed};
use super::log::{CHAIN_COUNT, CHAINS, FIRST_NAME, Log, Memory};

/// The longest name of a region, in bytes.
pub const MAX_NAME_BYTES: usize = 1024;

/// A record's words: the place of the name with the next id, and that of the next older name in its chain.
pub(super) const NEXT: usize = 0;
const OLDER: usize = 1;
const ID: usize = 2;
/// The three words of the name's [`NameKey`].
const KEY: usize = 3;
/// The name's bytes, eight to a word.
const TEXT: usize = 6;

/// A name's length and the bytes at its two ends. For most names that is all of it.
#[derive(Clone, Copy)]
struct NameKey([u64; 3]);

impl NameKey {
    const WHOLE_UP_TO: usize = 16;

    #[inline(always)]
    fn of(name: &[u8]) -> Self {
        let (first, last) = if let (Some(first), Some(last)) = (name.first_chunk(), name.last_chunk()) {
            (u64::from_le_bytes(*first), u64::from_le_bytes(*last))
        } else if let (Some(first), Some(last)) = (name.first_chunk(), name.last_chunk()) {
            (u32::from_le_bytes(*first).into(), u32::from_le_bytes(*last).into())
        } else {
            let byte = |at: usize| name.get(at).map_or(0, |byte| u64::from(*byte));
            (byte(0) << 8 | byte(1), byte(2))
        };
        Self([name.len() as u64, first, last])
    }

    /// The place of the head of the name's chain. The hash takes a multiply for every eight bytes: the names are the
    /// program's own, so nobody picks them to collide, and a stronger one would cost as much as reading the clock.
    #[inline(always)]
    fn chain(self, name: &[u8]) -> usize {
        let mix = |hash: u64, word: u64| {
            let product = u128::from(hash ^ word) * 0x9e37_79b9_7f4a_7c15;
            product as u64 ^ (product >> 64) as u64
        };
        let Self([length, first, last]) = self;
        let mut hash = mix(length, first);
        if name.len() > Self::WHOLE_UP_TO {
            for word in name[8..].as_chunks().0 {
                hash = mix(hash, u64::from_le_bytes(*word));
            }
        }
        CHAINS + (mix(hash, last) as usize & (CHAIN_COUNT - 1))
    }
}

/// A name in a log.
#[derive(Clone, Copy, Debug)]
pub struct Name<'a> {
    place: usize,
    length: usize,
    text: &'a [AtomicU64],
}

impl Name<'_> {
    /// What [`Log::name_after`] takes to go on from this name.
    pub fn place(&self) -> usize {
        self.place
    }

    /// Its bytes.
    pub fn bytes(&self) -> impl Iterator<Item = u8> {
        self.text.iter().flat_map(|word| word.load(Relaxed).to_le_bytes()).take(self.length)
    }
}

/// The length of a name's record.
pub(super) fn record_words(name: &[u8]) -> usize {
    TEXT + name.len().div_ceil(8)
}

impl<M: Memory> Log<M> {
    /// The name that follows the one at `previous`, or the first. It is `Some(None)` if there is none yet, and `None`
    /// if the log is damaged.
    pub fn name_after(&self, previous: Option<usize>) -> Option<Option<Name<'_>>> {
        let link = previous.map_or(FIRST_NAME, |place| place + NEXT);
        let place = self.load(link) as u32 as usize;
        if place == 0 {
            return Some(None);
        }
        // Places only rise, so a damaged list cannot go round in a circle.
        let length = self.word(place + KEY).filter(|_| place > link)?.load(Relaxed);
        let length = usize::try_from(length).ok().filter(|length| (1..=MAX_NAME_BYTES).contains(length))?;
        Some(Some(Name { place, length, text: self.0.words(place + TEXT, length.div_ceil(8))? }))
    }

    /// The id of a name. Only the log's own process may ask, because readers' memory allows only relaxed loads.
    #[inline(always)]
    pub(super) fn find_name(&self, name: &[u8]) -> Option<u32> {
        let key = NameKey::of(name);
        // Pairs with the fence in `list_in_chain`: whoever sees a record in a chain also sees its words, and may use its id.
        let mut place = self.word(key.chain(name))?.load(Acquire) as u32 as usize;
        while place != 0 {
            let record: &[AtomicU64; TEXT] = self.0.words(place, TEXT)?.first_chunk()?;
            if (0..3).all(|n| record[KEY + n].load(Relaxed) == key.0[n])
                && (name.len() <= NameKey::WHOLE_UP_TO || self.has_words_of(place, name))
            {
                return Some(record[ID].load(Relaxed) as u32);
            }
            place = Some(record[OLDER].load(Relaxed) as u32 as usize).filter(|older| *older < place)?;
        }
        None
    }

    /// Compares a name's whole words. The bytes after them are in its key.
    #[inline]
    fn has_words_of(&self, place: usize, name: &[u8]) -> bool {
        let words = name.as_chunks().0;
        let is_same = |(own, word): (&AtomicU64, &[u8; 8])| own.load(Relaxed) == u64::from_le_bytes(*word);
        self.0.words(place + TEXT, words.len()).is_some_and(|text| text.iter().zip(words).all(is_same))
    }

    /// Fills in a record that no list has yet.
    pub(super) fn write_record(&self, place: usize, name: &[u8], id: u32) -> Option<()> {
        let (record, key) = (self.0.words(place, record_words(name))?, NameKey::of(name));
        let text =
            name.chunks(8).map(|bytes| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
        let values =
            [self.word(key.chain(name))?.load(Relaxed), id.into()].into_iter().chain(key.0).chain(text);
        record[OLDER..].iter().zip(values).for_each(|(word, value)| word.store(value, Relaxed));
        Some(())
    }

    /// Lets [`find_name`](Self::find_name) find the record that was written last.
    pub(super) fn list_in_chain(&self, place: usize, name: &[u8]) {
        self.link(NameKey::of(name).chain(name), place);
    }

    /// Stores the place of something that is whole.
    pub(super) fn link(&self, link: usize, place: usize) {
        Fence::BeforeLink.apply();
        self.word(link).into_iter().for_each(|word| word.store(place as u64, Relaxed));
    }
}
