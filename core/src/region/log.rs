//! Where things are in a process's log. Every place is counted in words, and checked when it is followed.
//!
//! | Part | Words |
//! |---|---|
//! | header | as the constants below say |
//! | name | as `names.rs` says |
//! | queue | the head and the innermost slot on a cache line, the nested slots' totals and keys, the place of each block of totals, the entries |
//! | block | the [`Totals`] of 64 regions |
//!
//! The log grows by chunks, which need not be neighbours in the address space, so no part crosses a chunk's end.
//! Loom gets tiny sizes, with which its models reach every kind of growth.

use core::num::NonZeroU32;

use super::atomic::AtomicU64;
use super::atomic::Ordering::Relaxed;
use super::{Fence, Queue, Totals};
use crate::MAX_DEVICES;

/// The words of a chunk: 2 MiB, which hold the header and three threads.
pub const CHUNK_WORDS: usize = if cfg!(loom) { 64 } else { 1 << 18 };
/// The most chunks in a log.
pub const MAX_CHUNKS: usize = if cfg!(loom) { 3 } else { 128 };
/// The most names in a log: 65,536 of the program's, and one that stands for all further ones.
pub const MAX_NAMES: usize = if cfg!(loom) { 2 } else { 65_537 };
pub(super) const MAX_QUEUES: usize = if cfg!(loom) { 3 } else { 256 };
/// With the most names that there may be, a chain of the table of names has 4 on average.
pub(super) const CHAIN_COUNT: usize = if cfg!(loom) { 1 } else { 16_384 };
const DEVICE_COUNT: usize = if cfg!(loom) { 0 } else { MAX_DEVICES };
const ENTRY_WORDS: usize = if cfg!(loom) { 6 } else { 2 * 16_384 };
pub(super) const BLOCK_REGIONS: usize = if cfg!(loom) { 1 } else { 64 };
pub(super) const BLOCK_WORDS: usize = BLOCK_REGIONS * Totals::WORDS;

/// The first words: a mark, the version of this layout, and its sizes.
pub(super) const SIGNATURE: [u64; 4] =
    [u64::from_le_bytes(*b"smitapED"), 3, ENTRY_WORDS as u64, BLOCK_WORDS as u64];
/// The rank plus 1, or 0.
pub(super) const RANK: usize = 4;
/// When the log was opened, and when it was closed or else 0.
pub(super) const OPENED: usize = 5;
pub(super) const CLOSED: usize = 6;
pub(super) const FIRST_NAME: usize = 7;
/// A bit for each limit that has cost the measurement something.
pub(super) const LIMITS: usize = 8;
/// Not 0 if the process cannot ring the bell of one of its recorders.
pub(super) const SILENT: usize = 9;
/// The key of each of the process's devices, then zeros.
pub(super) const DEVICES: usize = 16;
/// The place of each queue, then zeros.
pub(super) const QUEUES: usize = DEVICES + DEVICE_COUNT;
/// The thread that has each queue, or 0.
pub(super) const OWNERS: usize = QUEUES + MAX_QUEUES;
/// The place of the newest name in each chain of the table of names.
pub(super) const CHAINS: usize = OWNERS + MAX_QUEUES;
pub(super) const HEADER_WORDS: usize = CHAINS + CHAIN_COUNT;

/// How many paths of nested calls a queue can keep totals for.
pub(super) const NESTED_SLOTS: usize = if cfg!(loom) { 0 } else { 1024 };
/// Within a queue: the slot of the thread's innermost call plus 1, or 0; whether any nested slot is in use; whether
/// a call has found none free; the nested slots; the first place of a block.
pub(super) const INNERMOST: usize = 1;
pub(super) const HAS_NESTED: usize = 2;
pub(super) const LACKS_NESTED: usize = 3;
pub(super) const NESTED_TOTALS: usize = 8;
pub(super) const KEYS: usize = NESTED_TOTALS + NESTED_SLOTS * Totals::WORDS;
pub(super) const BLOCKS: usize = KEYS + NESTED_SLOTS;
pub(super) const QUEUE_WORDS: usize = BLOCKS + MAX_NAMES.div_ceil(BLOCK_REGIONS) + ENTRY_WORDS;

/// The words of one queue.
pub type QueueWords = [AtomicU64; QUEUE_WORDS];

/// The storage of a log, which starts as zeros. Words that it has given never move.
pub trait Memory {
    /// The `count` words from `place` on, if they lie within one chunk that is there.
    fn words(&self, place: usize, count: usize) -> Option<&[AtomicU64]>;
    /// Makes words of one chunk ready to be written, and tells whether it could. Places only rise.
    fn reserve(&self, place: usize, count: usize) -> bool;
}

/// A view of a log that only loads, and trusts no word that it finds.
#[derive(Debug)]
pub struct Log<M>(pub(super) M);

impl<M: Memory> Log<M> {
    /// Gives nothing if the memory does not hold a log of this release.
    pub fn new(memory: M) -> Option<Self> {
        Some(Self(memory)).filter(Self::is_signed)
    }

    /// Its storage.
    pub fn memory(&self) -> &M {
        &self.0
    }

    /// Whether its first words are those of this release's layout.
    pub fn is_signed(&self) -> bool {
        let header = self.0.words(0, HEADER_WORDS);
        header
            .is_some_and(|words| words.iter().zip(SIGNATURE).all(|(word, value)| word.load(Relaxed) == value))
    }

    #[inline(always)]
    pub(super) fn word(&self, place: usize) -> Option<&AtomicU64> {
        self.0.words(place, 1)?.first()
    }

    /// A load that also shows what was written before the word. A word that is not there counts as 0.
    pub(super) fn load(&self, place: usize) -> u64 {
        let value = self.word(place).map_or(0, |word| word.load(Relaxed));
        Fence::AfterLink.apply();
        value
    }

    /// The rank of its process.
    pub fn rank(&self) -> Option<u32> {
        self.load(RANK).checked_sub(1)?.try_into().ok()
    }

    /// The keys of its process's devices.
    pub fn devices(&self) -> impl Iterator<Item = u64> {
        (DEVICES..).take(DEVICE_COUNT).map(|place| self.load(place)).take_while(|key| *key != 0)
    }

    /// When it was opened.
    pub fn opened_ns(&self) -> u64 {
        self.load(OPENED)
    }

    /// When it was closed, if it has been.
    pub fn closed_ns(&self) -> Option<u64> {
        Some(self.load(CLOSED)).filter(|ns| *ns != 0)
    }

    /// The bits that [`Writer::note_limits`](super::Writer::note_limits) has set.
    pub fn limits(&self) -> u64 {
        self.load(LIMITS)
    }

    /// Whether its edges fail to wake some recorder's sampler.
    pub fn is_silent(&self) -> bool {
        self.load(SILENT) != 0
    }

    /// How many queues it has.
    pub fn queues(&self) -> usize {
        (0..MAX_QUEUES).take_while(|number| self.load(QUEUES + number) != 0).count()
    }

    /// The thread that has a queue of its own now.
    pub fn thread_of(&self, queue: u8) -> u32 {
        self.load(OWNERS + usize::from(queue)) as u32
    }

    /// Whether a log can hold this many queues and names. A reader asks before it makes room for their totals.
    pub fn could_hold(queues: usize, names: usize) -> bool {
        names <= MAX_NAMES
            && queues * (QUEUE_WORDS + names / BLOCK_REGIONS * BLOCK_WORDS) <= MAX_CHUNKS * CHUNK_WORDS
    }

    /// The part with this number, if there is one. The caller must have seen it in [`queues`](Self::queues).
    pub fn part(&self, number: u8) -> Option<Part<'_, M>> {
        let own = follow(&self.0, self.word(QUEUES + usize::from(number))?, 0)?;
        Some(Part { memory: &self.0, own })
    }
}

/// One thread's part of a log: its queue, and its totals of each region.
#[derive(Debug)]
pub struct Part<'a, M> {
    /// The whole log's storage.
    pub memory: &'a M,
    /// The queue's words.
    pub own: &'a QueueWords,
}

impl<M> Clone for Part<'_, M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<M> Copy for Part<'_, M> {}

impl<'a, M: Memory> Part<'a, M> {
    /// Its recent edges.
    #[inline]
    pub fn queue(&self) -> Queue<'a, ENTRY_WORDS> {
        Queue { head: &self.own[0], entries: self.own.last_chunk().expect("a queue ends with its entries") }
    }

    /// Its totals of the region with this id.
    #[inline(always)]
    pub fn totals(&self, id: u32) -> Option<Totals<'a>> {
        let id = id as usize;
        let block = self.own[BLOCKS..QUEUE_WORDS - ENTRY_WORDS].get(id / BLOCK_REGIONS)?;
        follow(self.memory, block, id % BLOCK_REGIONS * Totals::WORDS).map(Totals)
    }
}

/// The words at an offset from the place that `link` holds.
#[inline(always)]
fn follow<'a, const N: usize>(
    memory: &'a impl Memory,
    link: &AtomicU64,
    offset: usize,
) -> Option<&'a [AtomicU64; N]> {
    // Every place fits 32 bits, and then no sum needs a check for overflow.
    let place = NonZeroU32::new(link.load(Relaxed) as u32)?.get() as usize + offset;
    memory.words(place, N)?.first_chunk()
}
