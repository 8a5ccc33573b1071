//! From a region's name to its id, without a lock. A forked child keeps the table, and so its ids.

use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use smitap_node::order::Order;

/// With the most names that there may be, a chain has 4 on average.
const CHAINS: usize = 16_384;

struct Entry {
    key: Key,
    id: u32,
    name: Box<str>,
    next: *mut Entry,
}

/// A hash table that only grows.
pub struct NameTable {
    chains: Box<[AtomicPtr<Entry>]>,
}

/// A name's length and the bytes at its two ends. For most names that is all of it, and saves a call of `memcmp`.
#[derive(Clone, Copy, PartialEq)]
struct Key {
    length: usize,
    first: u64,
    last: u64,
}

impl Key {
    const WHOLE_UP_TO: usize = 16;

    #[inline(always)]
    fn of(name: &[u8]) -> Self {
        let length = name.len();
        let (first, last) = if let (Some(first), Some(last)) = (name.first_chunk(), name.last_chunk()) {
            (u64::from_le_bytes(*first), u64::from_le_bytes(*last))
        } else if let (Some(first), Some(last)) = (name.first_chunk(), name.last_chunk()) {
            (u32::from_le_bytes(*first).into(), u32::from_le_bytes(*last).into())
        } else {
            let byte = |at: usize| name.get(at).map_or(0, |byte| u64::from(*byte));
            (byte(0) << 8 | byte(1), byte(2))
        };
        Self { length, first, last }
    }

    /// A multiply for every eight bytes. The names are the program's own, so nobody picks them to collide,
    /// and the standard hasher would cost as much as reading the clock.
    #[inline(always)]
    fn chain(self, name: &[u8]) -> usize {
        let mix = |hash: u64, word: u64| {
            let product = u128::from(hash ^ word) * 0x9e37_79b9_7f4a_7c15;
            product as u64 ^ (product >> 64) as u64
        };
        let mut hash = mix(self.length as u64, self.first);
        if self.length > Self::WHOLE_UP_TO {
            for word in name[8..].as_chunks().0 {
                hash = mix(hash, u64::from_le_bytes(*word));
            }
        }
        mix(hash, self.last) as usize % CHAINS
    }
}

impl NameTable {
    pub fn new() -> Self {
        Self { chains: (0..CHAINS).map(|_| AtomicPtr::new(null_mut())).collect() }
    }

    #[inline(always)]
    fn chain(&self, number: usize) -> impl Iterator<Item = &Entry> {
        // SAFETY: each pointer is null or to an entry that was whole when it was stored, and lives as long as the table.
        let entry = |pointer: *mut Entry| unsafe { pointer.as_ref() };
        let mut next = self.chains[number].load(Acquire);
        std::iter::from_fn(move || entry(next).inspect(|entry| next = entry.next))
    }

    #[inline(always)]
    pub fn get(&self, name: &[u8]) -> Option<u32> {
        let key = Key::of(name);
        for entry in self.chain(key.chain(name)) {
            if entry.key == key && (key.length <= Key::WHOLE_UP_TO || entry.name.as_bytes() == name) {
                return Some(entry.id);
            }
        }
        None
    }

    /// Only one thread may insert at a time.
    pub fn insert(&self, name: &str, id: u32) {
        let key = Key::of(name.as_bytes());
        let chain = &self.chains[key.chain(name.as_bytes())];
        let entry = Entry { key, id, name: name.into(), next: chain.load(Acquire) };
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

#[cfg(test)]
mod tests {
    use super::NameTable;

    #[test]
    fn names_that_differ_in_any_one_byte_or_only_in_length_are_told_apart() {
        let mut names = Vec::new();
        for length in 1..=40 {
            names.push("a".repeat(length));
            names.extend((0..length).map(|at| format!("{}b{}", "a".repeat(at), "a".repeat(length - at - 1))));
        }
        let table = NameTable::new();
        for (id, name) in (0..).zip(&names) {
            assert_eq!(table.get(name.as_bytes()), None, "{name}");
            table.insert(name, id);
        }
        assert!((0..).zip(&names).all(|(id, name)| table.get(name.as_bytes()) == Some(id)));
    }
}
