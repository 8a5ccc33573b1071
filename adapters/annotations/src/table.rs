//! A map from ids to values for all threads. It has no lock, which a forked child could find taken.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Twice the number of entries that are promised to fit.
const SLOTS: usize = 1 << 17;
/// Ids count up, so neighbours share cache lines, and a long stride leaves a run of taken slots at once.
const STRIDE: usize = 81_007;
const PROBES: usize = 64;
/// Most ranges end soon, so each first tries one of a few slots, which then stay in the cache.
const FIRST_SLOTS: usize = 64;

struct Slot<const WORDS: usize> {
    /// The id plus 1, or 0.
    key: AtomicU64,
    value: [AtomicU64; WORDS],
}

impl<const WORDS: usize> Slot<WORDS> {
    #[inline]
    fn value(&self) -> [u64; WORDS] {
        self.value.each_ref().map(|word| word.load(Acquire))
    }
}

/// Only the pages that are used take memory. An id may be in it several times.
pub struct IdTable<const WORDS: usize>([Slot<WORDS>; SLOTS]);

impl<const WORDS: usize> IdTable<WORDS> {
    pub const fn new() -> Self {
        Self([const { Slot { key: AtomicU64::new(0), value: [const { AtomicU64::new(0) }; WORDS] } }; SLOTS])
    }

    #[inline]
    fn slots(&self, id: u64) -> impl Iterator<Item = &Slot<WORDS>> {
        let probes = if id == u64::MAX { 0 } else { PROBES };
        let place =
            move |n| (id as usize).wrapping_add(n * STRIDE) % if n == 0 { FIRST_SLOTS } else { SLOTS };
        (0..probes).map(move |n| &self.0[place(n)])
    }

    /// Tells whether there was room, and makes the value only then. Other threads may ask for the id once this has returned.
    #[inline]
    pub fn insert(&self, id: u64, value: impl FnOnce() -> [u64; WORDS]) -> bool {
        let free = self.slots(id).find(|slot| slot.key.compare_exchange(0, id + 1, Acquire, Relaxed).is_ok());
        let Some(slot) = free else { return false };
        slot.value.iter().zip(value()).for_each(|(word, value)| word.store(value, Release));
        true
    }

    pub fn get(&self, id: u64) -> Option<[u64; WORDS]> {
        self.slots(id).find(|slot| slot.key.load(Acquire) == id + 1).map(Slot::value)
    }

    /// As [`remove`](Self::remove) for an id that is in it once, and so is removed by one thread. That saves a locked
    /// instruction.
    #[inline]
    pub fn remove_only(&self, id: u64) -> Option<[u64; WORDS]> {
        let slot = self.slots(id).find(|slot| slot.key.load(Acquire) == id + 1)?;
        let value = slot.value();
        slot.key.store(0, Release);
        Some(value)
    }

    pub fn remove(&self, id: u64) -> Option<[u64; WORDS]> {
        self.slots(id).filter(|slot| slot.key.load(Acquire) == id + 1).find_map(|slot| {
            let value = slot.value();
            slot.key.compare_exchange(id + 1, 0, Release, Relaxed).ok().map(|_| value)
        })
    }
}
