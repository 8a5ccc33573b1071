//! Loom models of shared tables: `RUSTFLAGS="--cfg loom" cargo test -p smitap-core --lib share::models`.

use std::sync::Arc;
use std::sync::atomic::AtomicU64 as Counter;

use loom::sync::{Condvar, Mutex};

use super::*;

const LAYOUT: SharedLayout = SharedLayout { slots: 1, table_words: 2 };
const TICK_NS: u64 = 1 << 40;

/// The clock and the count of reads are not loom's atomics, so they order nothing.
struct Node {
    words: Vec<AtomicU64>,
    now: Counter,
    reads: Counter,
    waits: Counter,
    /// With a futex, a wait ends only by a wake, so loom reports a lost one as a deadlock. Without, it times out.
    futex: Option<(Mutex<()>, Condvar)>,
}

impl Platform for Node {
    fn now_ns(&self) -> u64 {
        self.now.fetch_add(8, Relaxed)
    }

    fn wait(&self, word: &AtomicU64, value: u64, timeout_ns: u64) {
        self.waits.fetch_add(1, Relaxed);
        let Some((lock, woken)) = &self.futex else {
            self.now.fetch_add(timeout_ns, Relaxed);
            return;
        };
        let guard = lock.lock().unwrap();
        if word.load(Relaxed) == value {
            drop(woken.wait(guard));
        }
    }

    fn wake(&self, _: &AtomicU64) {
        if let Some((lock, woken)) = &self.futex {
            let _guard = lock.lock().unwrap();
            woken.notify_all();
        }
    }
}

impl Node {
    /// Runs a model on a node where two samplers of file 1 have met in one tick, so that its tables are stored.
    fn check(wakes: bool, model: impl Fn(Arc<Self>) + Send + Sync + 'static) {
        let mut builder = loom::model::Builder::new();
        builder.preemption_bound = Some(2);
        builder.check(move || {
            let node = Arc::new(Node {
                words: (0..LAYOUT.words()).map(|_| AtomicU64::new(0)).collect(),
                now: Counter::new(TICK_NS),
                reads: Counter::new(0),
                waits: Counter::new(0),
                futex: wakes.then(Default::default),
            });
            (0..2).for_each(|_| node.sample(1, TICK_NS));
            node.now.store(2 * TICK_NS, Relaxed);
            node.reads.store(0, Relaxed);
            model(node);
        });
    }

    /// Two samplers, of these files, race in the second tick.
    fn race(self: &Arc<Self>, files: [u64; 2]) {
        let node = self.clone();
        let other = loom::thread::spawn(move || node.sample(files[1], 2 * TICK_NS));
        self.sample(files[0], 2 * TICK_NS);
        other.join().unwrap();
    }

    /// The driver's table is the time of its read, and that time plus the number of the file.
    fn sample(&self, file: u64, since_ns: u64) {
        let (mut buffer, want) = ([0; 16], Some(Want { since_ns, period_ns: TICK_NS }));
        let read = |buffer: &mut [u8]| {
            self.reads.fetch_add(1, Relaxed);
            let now_ns = self.now_ns();
            buffer.copy_from_slice([now_ns, now_ns + file].map(u64::to_ne_bytes).as_flattened());
            Ok::<_, ()>(16)
        };
        let (_, span) =
            SharedTable::new(LAYOUT, &[file]).fetch(&self.words, self, want, &mut buffer, read).unwrap();
        let [first, second] = [0, 1].map(|word| u64::from_ne_bytes(buffer.as_chunks().0[word]));
        assert_eq!(first + file, second, "a torn table, or another file's");
        assert!([since_ns, span.began_ns, first, span.ended_ns].is_sorted(), "a table of another time");
    }
}

#[test]
fn two_samplers_make_one_read_and_no_wake_is_lost() {
    Node::check(true, |node| {
        node.race([1, 1]);
        node.sample(1, 2 * TICK_NS);
        assert_eq!(node.reads.load(Relaxed), 1);
    });
}

#[test]
fn a_claim_that_is_taken_over_gives_no_torn_table_and_keeps_no_later_sampler_waiting() {
    static TAKEOVERS: Counter = Counter::new(0);
    Node::check(false, |node| {
        node.race([1, 1]);
        TAKEOVERS.fetch_add((node.reads.load(Relaxed) == 2).into(), Relaxed);
        node.waits.store(0, Relaxed);
        node.sample(1, 2 * TICK_NS);
        assert_eq!(node.waits.load(Relaxed), 0, "the claim was never finished");
    });
    assert!(TAKEOVERS.load(Relaxed) > 0);
}

/// A tick is so long here that the only slot counts as unused, just as its former user comes back.
#[test]
fn a_slot_that_goes_to_another_file_gives_each_sampler_its_own_files_table() {
    static REUSES: Counter = Counter::new(0);
    Node::check(true, |node| {
        let key = || LAYOUT.slot(&node.words, 0).unwrap().key();
        let before = key();
        node.race([1, 2]);
        REUSES.fetch_add((key() != before).into(), Relaxed);
        [1, 2].into_iter().for_each(|file| node.sample(file, 2 * TICK_NS));
    });
    assert!(REUSES.load(Relaxed) > 0);
}
