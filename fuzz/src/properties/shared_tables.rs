//! Shared tables: whatever is done to the memory, a sampler soon gets a true table of its own file and its own tick.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use smitap_core::share::{Platform, SharedLayout, SharedTable, Want};

const LAYOUT: SharedLayout = SharedLayout { slots: 2, table_words: 3 };
const PERIOD_NS: u64 = 10_000_000;

struct Clock(Cell<u64>);

impl Platform for Clock {
    fn now_ns(&self) -> u64 {
        self.0.replace(self.0.get() + 5)
    }

    fn wait(&self, _: &AtomicU64, _: u64, timeout_ns: u64) {
        self.0.set(self.0.get() + timeout_ns);
    }

    fn wake(&self, _: &AtomicU64) {}
}

/// Each ten bytes are a step: what to do, the place of a word, and the bits to flip in it.
pub fn seeds() -> Vec<Vec<u8>> {
    let step = |action: u8, place: u8, bits: u64| [&[action, place][..], &bits.to_le_bytes()].concat();
    let steps = |bits: u64| (0..64u8).flat_map(|place| step(place.wrapping_mul(37), place, bits)).collect();
    [0, 1, 1 << 22, u64::MAX].map(steps).into()
}

pub fn check(bytes: &[u8]) {
    let words: Vec<_> = (0..LAYOUT.words()).map(|_| AtomicU64::new(0)).collect();
    assert!(LAYOUT.adopt(&words));
    let clock = Clock(Cell::new(1000 * PERIOD_NS));
    // Three files compete for the two slots.
    let mut samplers = [0, 0, 0, 1, 1, 1, 2, 2].map(|file| (file, SharedTable::new(LAYOUT, &[file])));
    for [action, place, bits @ ..] in bytes.as_chunks::<10>().0 {
        words[usize::from(*place) % words.len()].fetch_xor(u64::from_le_bytes(*bits), Relaxed);
        LAYOUT.adopt(&words);
        let began_ns = clock.now_ns() + if *action >= 224 { PERIOD_NS } else { 0 };
        clock.0.set(began_ns);
        let (file, table) = &mut samplers[usize::from(action % 8)];
        let table_of = |time_ns: u64| [*file, time_ns, !time_ns].map(u64::to_le_bytes).concat();
        let read = |buffer: &mut [u8]| {
            buffer[..24].copy_from_slice(&table_of(clock.now_ns()));
            Ok::<_, ()>(21)
        };
        let (mut buffer, since_ns) = ([0; 32], began_ns - began_ns % PERIOD_NS);
        let want = Some(Want { since_ns, period_ns: PERIOD_NS });
        let (length, _) = table.fetch(&words, &clock, want, &mut buffer, read).unwrap();
        let time_ns = u64::from_le_bytes(buffer.as_chunks().0[1]);
        assert_eq!(buffer[..length], table_of(time_ns)[..21]);
        assert!([since_ns, time_ns, clock.now_ns(), began_ns + PERIOD_NS].is_sorted());
    }
}
