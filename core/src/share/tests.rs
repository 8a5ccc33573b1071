//! Shared tables on a made-up clock.

use std::cell::Cell;

use super::*;

const MS: u64 = 1_000_000;
const LAYOUT: SharedLayout = SharedLayout { slots: 2, table_words: 2 };

/// The memory, the clock, and a driver whose table is the number of reads so far.
struct Node {
    words: Vec<AtomicU64>,
    now: Cell<u64>,
    reads: Cell<u8>,
}

impl Platform for Node {
    fn now_ns(&self) -> u64 {
        self.now.replace(self.now.get() + 10)
    }

    fn wait(&self, _: &AtomicU64, _: u64, timeout_ns: u64) {
        self.now.set(self.now.get() + timeout_ns);
    }

    fn wake(&self, _: &AtomicU64) {}
}

fn table(file: u64) -> SharedTable {
    SharedTable::new(LAYOUT, &[file])
}

impl Node {
    /// A node on which two samplers of file 1 have met.
    fn new() -> Self {
        let words = (0..LAYOUT.words()).map(|_| AtomicU64::new(0)).collect();
        let node = Self { words, now: Cell::new(60_000 * MS), reads: Cell::new(0) };
        assert!(LAYOUT.adopt(&node.words));
        assert_eq!([(); 2].map(|()| node.sample(&mut table(1))), [1, 2]);
        node.next_tick();
        node
    }

    fn want(&self) -> Option<Want> {
        Some(Want { since_ns: self.now.get() / (10 * MS) * 10 * MS, period_ns: 10 * MS })
    }

    fn next_tick(&self) {
        self.now.set(self.want().unwrap().since_ns + 10 * MS);
    }

    /// Gives the number of the read that the table came from. `during` runs inside a read of the driver.
    fn fetch(&self, table: &mut SharedTable, want: Option<Want>, during: impl FnOnce()) -> u8 {
        let mut buffer = [0; 16];
        let read = |buffer: &mut [u8]| {
            self.reads.set(self.reads.get() + 1);
            buffer.fill(self.reads.get());
            during();
            Ok::<_, ()>(13)
        };
        let (length, _) = table.fetch(&self.words, self, want, &mut buffer, read).unwrap();
        assert_eq!(buffer[..length], [buffer[0]; 13]);
        buffer[0]
    }

    fn sample(&self, table: &mut SharedTable) -> u8 {
        self.fetch(table, self.want(), || {})
    }
}

#[test]
fn all_samplers_of_a_file_share_one_read_in_each_tick() {
    let (node, mut tables) = (Node::new(), [table(1); 64]);
    for read in 3..250 {
        assert!(tables.iter_mut().all(|table| node.sample(table) == read));
        node.next_tick();
    }
}

#[test]
fn another_file_has_another_table_and_reads_alone_when_no_slot_is_free() {
    let node = Node::new();
    assert_eq!([1, 2, 3, 3, 3, 1].map(|file| node.sample(&mut table(file))), [3, 4, 5, 6, 7, 3]);
    node.now.set(node.now.get() + 11_000 * MS);
    assert_eq!([3, 3, 3].map(|file| node.sample(&mut table(file))), [8, 9, 9]);
}

#[test]
fn an_extra_sample_asks_the_driver_and_no_older_table_follows_it() {
    let (node, mut own) = (Node::new(), table(1));
    assert_eq!(node.sample(&mut table(1)), 3);
    assert_eq!(node.fetch(&mut own, None, || {}), 4);
    assert_eq!(node.sample(&mut own), 5);
}

#[test]
fn a_sampler_that_is_stopped_in_its_read_costs_one_other_half_a_period() {
    let node = Node::new();
    let began = node.now.get();
    node.fetch(&mut table(1), node.want(), || {
        assert_eq!([(); 3].map(|()| node.sample(&mut table(1))), [4; 3]);
        assert_eq!((node.now.get() - began) / MS, 5);
        node.next_tick();
        assert_eq!(node.sample(&mut table(1)), 5);
    });
    assert_eq!(node.sample(&mut table(1)), 5, "its old table replaced the new one");
}

#[test]
fn a_failed_read_is_not_passed_on() {
    let node = Node::new();
    assert!(table(1).fetch(&node.words, &node, node.want(), &mut [0; 16], |_| Err(())).is_err());
    assert_eq!([(); 2].map(|()| node.sample(&mut table(1))), [3; 2]);
}

#[test]
fn any_one_damaged_word_gives_a_true_table_and_heals() {
    for place in 0..LAYOUT.words() {
        for damage in [1, 1 << 20, 1 << 63, u64::MAX] {
            let node = Node::new();
            node.sample(&mut table(1));
            node.words[place].fetch_xor(damage, Relaxed);
            assert!(node.sample(&mut table(1)) >= 3);
            node.next_tick();
            let [.., third, fourth] = [(); 4].map(|()| node.sample(&mut table(1)));
            assert_eq!(third, fourth, "word {place}");
        }
    }
}

#[test]
fn memory_that_is_short_or_of_another_release_or_layout_is_refused() {
    let node = Node::new();
    assert!(!LAYOUT.adopt(&node.words[..LAYOUT.words() - 1]));
    assert!(!SharedLayout { slots: 1, ..LAYOUT }.adopt(&node.words));
    node.words[1].store(VERSION + 1, Relaxed);
    assert!(!LAYOUT.adopt(&node.words));
}
