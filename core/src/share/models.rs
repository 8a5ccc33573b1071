//! Loom models of shared tables: `RUSTFLAGS="--cfg loom" cargo test -p smitap-core --lib share::models`.

use std::sync::Arc;
use std::sync::atomic::AtomicU64 as Counter;

use loom::sync::{Condvar, Mutex};

use super::*;

const LAYOUT: Layout = Layout { slots: 1, table_words: 2 };
const TICK_NS: u64 = 1 << 40;

/// The clock and the count of reads are not loom's atomics, so they order nothing.
struct Node {
    words: Vec<AtomicU64>,
    now: Counter,
    reads: Counter,
    /// With a futex, a wait ends only by a wake, so loom reports a lost one as a deadlock. Without, it times out.
    futex: Option<(Mutex<()>, Condvar)>,
}

impl Host for Node {
    fn now_ns(&self) -> u64 {
        self.now.fetch_add(8, Relaxed)
    }

    fn wait(&self, word: &AtomicU64, value: u64, timeout_ns: u64) {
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
    /// The driver's table is the time of its read, twice.
    fn sample(&self, since_ns: u64) {
        let (mut buffer, want) = ([0; 16], Some(Want { since_ns, period_ns: TICK_NS }));
        let read = |buffer: &mut [u8]| {
            self.reads.fetch_add(1, Relaxed);
            buffer.copy_from_slice([self.now_ns().to_ne_bytes(); 2].as_flattened());
            Ok::<_, ()>(16)
        };
        let (_, span) =
            SharedTable::new(LAYOUT, &[1]).fetch(&self.words, self, want, &mut buffer, read).unwrap();
        let [first, second] = [0, 1].map(|word| u64::from_ne_bytes(buffer.as_chunks().0[word]));
        assert_eq!(first, second, "torn table");
        assert!([since_ns, span.began_ns, first, span.ended_ns].is_sorted(), "a table of another time");
    }
}

/// Two samplers that have met in one tick race in the next. `check` gets the number of reads in that.
fn model(wakes: bool, check: fn(u64)) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(2);
    builder.check(move || {
        let node = Arc::new(Node {
            words: (0..LAYOUT.words()).map(|_| AtomicU64::new(0)).collect(),
            now: Counter::new(TICK_NS),
            reads: Counter::new(0),
            futex: wakes.then(Default::default),
        });
        (0..2).for_each(|_| node.sample(TICK_NS));
        node.now.store(2 * TICK_NS, Relaxed);
        node.reads.store(0, Relaxed);
        let other = node.clone();
        let other = loom::thread::spawn(move || other.sample(2 * TICK_NS));
        node.sample(2 * TICK_NS);
        other.join().unwrap();
        check(node.reads.load(Relaxed));
        node.sample(2 * TICK_NS);
    });
}

#[test]
fn two_samplers_make_one_read_and_no_wake_is_lost() {
    model(true, |reads| assert_eq!(reads, 1));
}

#[test]
fn a_claim_that_is_taken_over_gives_no_torn_table() {
    model(false, |reads| assert!(reads <= 2));
}

#[test]
#[should_panic(expected = "taken over")]
fn that_model_does_take_claims_over() {
    model(false, |reads| assert_eq!(reads, 1, "taken over"));
}
