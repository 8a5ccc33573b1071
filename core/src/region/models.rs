//! Loom models of the queue and the totals: `RUSTFLAGS="--cfg loom" cargo test -p smitap-core --lib region`.

use std::cell::Cell;
use std::sync::Arc;

use super::atomic::AtomicU64;
use super::*;

std::thread_local! {
    /// Loom runs a model's threads on the test's own thread, so each test has its own.
    pub static LEFT_OUT: Cell<Option<Fence>> = const { Cell::new(None) };
}

#[derive(Default)]
struct Memory {
    head: AtomicU64,
    entries: [AtomicU64; 4],
    totals: [[AtomicU64; Totals::WORDS]; 2],
}

impl Memory {
    fn queue(&self) -> Queue<'_, 4> {
        Queue { head: &self.head, entries: &self.entries }
    }

    fn end_any(&self) -> bool {
        Totals::end_any(self.totals.iter().map(Totals), || 0).is_some()
    }
}

fn check(model: impl Fn(Arc<Memory>) + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(2);
    builder.check(move || model(Arc::default()));
}

/// Three begins lap a queue of two entries while another thread reads. Begin n is at time 100n.
fn lapping() {
    check(|memory| {
        let shared = memory.clone();
        let reader = loom::thread::spawn(move || {
            let (mut cursor, mut edges, mut calls) = (0, Vec::new(), 0);
            if shared.queue().read(&mut cursor, |edge| edges.push((edge.time_ns, edge.count))).is_ok() {
                assert_eq!(edges, Vec::from_iter((1..=cursor).map(|n| (100 * n, n))), "wrong edges");
                return;
            }
            Seen::default().catch_up(Totals(&shared.totals[0]), 0, |change| {
                if let Change::Calls { begun, .. } | Change::Unlisted { begun, .. } = change {
                    calls += begun;
                }
            });
            assert!(calls >= cursor, "wrong edges");
        });
        for time_ns in [100, 200, 300] {
            let count = Totals(&memory.totals[0]).begin(time_ns);
            memory.queue().push(Edge { time_ns, kind: EdgeKind::Begin, region: 0, owner: 0, count });
        }
        reader.join().unwrap();
    });
}

#[test]
fn a_reader_gets_whole_edges_or_finds_them_in_the_totals() {
    lapping();
}

#[test]
fn of_two_threads_that_end_one_call_exactly_one_succeeds() {
    check(|memory| {
        Totals(&memory.totals[0]).begin(1);
        let shared = memory.clone();
        let other = loom::thread::spawn(move || shared.end_any());
        assert_ne!(memory.end_any(), other.join().unwrap());
    });
}

#[test]
fn an_end_finds_a_call_while_others_come_and_go() {
    check(|memory| {
        Totals(&memory.totals[1]).begin(1);
        let shared = memory.clone();
        let other = loom::thread::spawn(move || shared.end_any());
        // This takes the call that the other thread is looking for, and leaves one where it has looked already.
        Totals(&memory.totals[0]).begin(2);
        assert!(Totals(&memory.totals[1]).end(|| 3).is_some() || memory.end_any());
        assert!(other.join().unwrap() && !memory.end_any());
    });
}

macro_rules! each_ordering_is_needed {
    ($($test:ident: $fence:ident,)*) => {$(
        #[test]
        #[should_panic(expected = "wrong edges")]
        fn $test() {
            LEFT_OUT.set(Some(Fence::$fence));
            lapping();
        }
    )*};
}

each_ordering_is_needed! {
    an_edge_tears_without_the_release_before_the_entry: BeforeEntry,
    an_edge_tears_without_the_release_before_the_head: BeforeHead,
    an_edge_tears_without_the_acquire_after_the_head: AfterHead,
    an_edge_tears_without_the_acquire_before_the_check: BeforeCheck,
}
