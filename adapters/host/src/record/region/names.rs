//! From a region's name to its id, without a lock. A forked child keeps the table, and so its ids.

use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::order::Order;

/// With the most names that there may be, a chain has 16 on average.
const CHAINS: usize = 4096;

struct Entry {
    hash: u64,
    id: u32,
    name: Box<str>,
    next: *mut Entry,
}

/// A hash table that only grows.
pub struct NameTable {
    chains: Box<[AtomicPtr<Entry>]>,
}

/// A multiply for every eight bytes. The names are the program's own, so nobody picks them to collide,
/// and the standard hasher would cost as much as reading the clock.
#[inline(always)]
fn hash(bytes: &[u8]) -> u64 {
    let mix = |hash: u64, word: u64| {
        let product = u128::from(hash ^ word) * 0x9e37_79b9_7f4a_7c15;
        product as u64 ^ (product >> 64) as u64
    };
    let (words, rest) = bytes.as_chunks();
    let short = || rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
    let last = bytes.last_chunk().map_or_else(short, |word| u64::from_le_bytes(*word));
    mix(words.iter().fold(bytes.len() as u64, |hash, word| mix(hash, u64::from_le_bytes(*word))), last)
}

impl NameTable {
    pub fn new() -> Self {
        Self { chains: (0..CHAINS).map(|_| AtomicPtr::new(null_mut())).collect() }
    }

    #[inline(always)]
    fn chain(&self, number: usize) -> impl Iterator<Item = &Entry> {
        // SAFETY: each pointer is null or to an entry that was whole when it was stored, and lives as long as the table.
        let entry = |pointer: *mut Entry| unsafe { pointer.as_ref() };
        let mut next = self.chains[number % CHAINS].load(Acquire);
        std::iter::from_fn(move || entry(next).inspect(|entry| next = entry.next))
    }

    #[inline(always)]
    pub fn get(&self, name: &[u8]) -> Option<u32> {
        let hash = hash(name);
        self.chain(hash as usize)
            .find(|entry| entry.hash == hash && entry.name.as_bytes() == name)
            .map(|e| e.id)
    }

    /// Only one thread may insert at a time.
    pub fn insert(&self, name: &str, id: u32) {
        let hash = hash(name.as_bytes());
        let chain = &self.chains[hash as usize % CHAINS];
        let entry = Entry { hash, id, name: name.into(), next: chain.load(Acquire) };
        chain.store(Box::into_raw(Box::new(entry)), Release);
    }

    /// Every name, in the order of the ids.
    pub fn names(&self) -> Vec<&str> {
        let mut entries: Vec<_> = (0..CHAINS).flat_map(|number| self.chain(number)).collect();
        entries.order_by(|entry| entry.id);
        entries.into_iter().map(|entry| &*entry.name).collect()
    }
}

impl Drop for NameTable {
    fn drop(&mut self) {
        for mut next in self.chains.iter_mut().map(|chain| *chain.get_mut()) {
            while !next.is_null() {
                // SAFETY: it came from `Box::into_raw`, and only this chain leads to it.
                next = unsafe { Box::from_raw(next) }.next;
            }
        }
    }
}
