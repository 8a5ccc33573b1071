//! Loom models of the queue, the totals and the log: `RUSTFLAGS="--cfg loom" cargo test -p smitap-core --lib region`.

use std::cell::Cell;
use std::sync::Arc;

use super::atomic::AtomicU64;
use super::atomic::Ordering::{Acquire, Relaxed, Release};
use super::*;

std::thread_local! {
    /// Loom runs a model's threads on the test's own thread, so each test has its own.
    pub static LEFT_OUT: Cell<Option<Fence>> = const { Cell::new(None) };
}

#[derive(Default)]
struct Words {
    head: AtomicU64,
    entries: [AtomicU64; 4],
    totals: [[AtomicU64; Totals::WORDS]; 2],
}

impl Words {
    fn queue(&self) -> Queue<'_, 4> {
        Queue { head: &self.head, entries: &self.entries }
    }

    fn end_any(&self) -> bool {
        Totals::end_any(self.totals.iter().map(Totals).enumerate(), || 0).is_some()
    }
}

fn check(model: impl Fn(Arc<Words>) + Send + Sync + 'static) {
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
        assert!(Totals(&memory.totals[1]).end_own(3).is_some() || memory.end_any());
        assert!(other.join().unwrap() && !memory.end_any());
    });
}

/// The owner makes the calls 10 to 20, 100 to 300 and 1000 to 5000, and another thread competes for one of their ends.
#[test]
fn no_time_is_lost_or_invented_when_another_thread_ends_a_call() {
    check(|memory| {
        let (totals, shared) = (Totals(&memory.totals[0]), memory.clone());
        // This is not one of loom's atomics, so it orders nothing.
        let clock = Arc::new(std::sync::atomic::AtomicU64::new(20));
        let others_clock = clock.clone();
        totals.begin(10);
        let other = loom::thread::spawn(move || {
            Totals::end_any([(0, Totals(&shared.totals[0]))].into_iter(), || others_clock.load(Relaxed))
                .is_some()
        });
        let mut own_ends = u64::from(totals.end_own(20).is_some());
        for (begin_ns, end_ns) in [(100, 300), (1000, 5000)] {
            clock.store(end_ns, Relaxed);
            totals.begin(begin_ns);
            own_ends += u64::from(totals.end_own(end_ns).is_some());
        }
        assert_eq!(own_ends + u64::from(other.join().unwrap()), 3);
        assert_eq!(totals.snapshot().busy_ns, 10 + 200 + 4000);
    });
}

#[test]
fn a_reader_never_finds_more_time_than_the_calls_took() {
    check(|memory| {
        let (totals, shared) = (Totals(&memory.totals[0]), memory.clone());
        totals.begin(10);
        totals.end_own(20);
        let reader = loom::thread::spawn(move || Totals(&shared.totals[0]).snapshot().busy_ns);
        totals.begin(100);
        totals.end_own(105);
        assert!([0, 5, 10, 15].contains(&reader.join().unwrap()));
    });
}

/// Memory whose chunks appear without any ordering of their own, so that the log has to bring it.
struct Chunks {
    words: Vec<AtomicU64>,
    mapped: [AtomicU64; MAX_CHUNKS],
}

impl Memory for Chunks {
    fn words(&self, place: usize, count: usize) -> Option<&[AtomicU64]> {
        let chunk = place / CHUNK_WORDS;
        let is_there = chunk == 0 || self.mapped.get(chunk)?.load(Relaxed) == 1;
        self.words[..(chunk + 1) * CHUNK_WORDS].get(place..place + count).filter(|_| is_there)
    }

    fn reserve(&self, place: usize, _: usize) -> bool {
        self.mapped.get(place / CHUNK_WORDS).map(|mapped| mapped.store(1, Relaxed)).is_some()
    }
}

/// A log with the name `old`. Under loom, each further name needs new totals in every queue, and a new chunk.
struct Process {
    writer: Writer<Chunks>,
    growth: loom::sync::Mutex<Growth>,
}

impl Process {
    fn check(model: impl Fn(Arc<Self>) + Send + Sync + 'static) {
        let mut builder = loom::model::Builder::new();
        (builder.preemption_bound, builder.max_branches) = (Some(2), 10_000);
        builder.check(move || {
            let words = (0..MAX_CHUNKS * CHUNK_WORDS).map(|_| AtomicU64::new(0)).collect();
            let memory = Chunks { words, mapped: Default::default() };
            let (writer, growth) = Writer::new(memory, None, [], 0).unwrap();
            let process = Self { writer, growth: growth.into() };
            process.add_name("old");
            model(Arc::new(process));
        });
    }

    fn add_name(&self, name: &str) -> u32 {
        self.writer.add_name(&mut self.growth.lock().unwrap(), name.as_bytes()).unwrap()
    }

    fn take_queue(&self, thread: u32, exists: impl Fn(u32) -> bool) -> u8 {
        self.writer.take_queue(&mut self.growth.lock().unwrap(), thread, exists).unwrap()
    }

    fn begin(&self, queue: u8, id: u32, time_ns: u64) {
        assert!(self.writer.is_usable(id), "half a log");
        self.writer.edge(queue, id, Action::Begin, &|| time_ns).expect("half a log");
    }

    /// The time and the count of each edge in a queue.
    fn edges(&self, queue: u8) -> Vec<(u64, u64)> {
        let (part, mut edges) = (self.writer.log().part(queue).unwrap(), Vec::new());
        part.queue().read(&mut 0, |edge| edges.push((edge.time_ns, edge.count))).unwrap();
        edges
    }
}

fn growing() {
    Process::check(|process| {
        let shared = process.clone();
        let reader = loom::thread::spawn(move || {
            let log = shared.writer.log();
            let old = log.name_after(None).unwrap().unwrap();
            let new = log.name_after(Some(old.place())).expect("half a log");
            assert!(new.is_none_or(|name| name.bytes().eq(*b"new")), "half a log");
            for queue in 0..log.queues() {
                let part = log.part(queue as u8).expect("half a log");
                part.totals(new.is_some().into()).expect("half a log");
            }
        });
        process.take_queue(1, |_| true);
        process.add_name("new");
        reader.join().unwrap();
    });
}

#[test]
fn a_reader_of_a_growing_log_finds_whole_names_and_their_totals_in_every_queue() {
    growing();
}

#[test]
fn a_thread_that_finds_a_new_name_can_use_it_in_a_queue_of_any_age() {
    Process::check(|process| {
        let shared = process.clone();
        let user = loom::thread::spawn(move || {
            let queue = shared.take_queue(1, |_| true);
            // All names share one chain under loom, so the search for `old` passes the new record.
            assert_eq!(shared.writer.find_name(b"old"), Some(0));
            if let Some(id) = shared.writer.find_name(b"a name of more than sixteen bytes") {
                assert_eq!(id, 1);
                shared.begin(queue, id, 7);
            }
        });
        process.add_name("a name of more than sixteen bytes");
        user.join().unwrap();
    });
}

#[test]
fn a_queue_is_taken_over_only_from_a_thread_that_has_ended_and_goes_on_where_that_left_it() {
    static TAKEOVERS: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
    Process::check(|process| {
        // The kernel orders a thread's last store before the answer that the thread is gone.
        let has_ended = Arc::new(AtomicU64::new(0));
        let (shared, ends) = (process.clone(), has_ended.clone());
        let other = loom::thread::spawn(move || {
            let queue = shared.take_queue(1, |_| true);
            shared.begin(queue, 0, 10);
            ends.store(1, Release);
            queue
        });
        let own = process.take_queue(2, |_| has_ended.load(Acquire) == 0);
        process.begin(own, 0, 20);
        match other.join().unwrap() {
            others if others != own => {
                assert_eq!([others, own].map(|n| process.edges(n)), [[(10, 1)], [(20, 1)]])
            }
            _ => {
                assert_eq!(process.edges(own), [(10, 1), (20, 2)]);
                TAKEOVERS.fetch_add(1, Relaxed);
            }
        }
    });
    assert!(TAKEOVERS.load(Relaxed) > 0);
}

#[test]
fn threads_that_borrow_the_spare_queue_in_turn_lose_no_edge() {
    Process::check(|process| {
        let begin =
            |process: &Process| process.writer.with_a_spare(|queue| process.begin(queue, 0, 10)).is_some();
        let shared = process.clone();
        let other = loom::thread::spawn(move || begin(&shared));
        let made = u64::from(begin(&process)) + u64::from(other.join().unwrap());
        assert_eq!(process.edges(0), Vec::from_iter((1..=made.max(1)).map(|count| (10, count))));
    });
}

macro_rules! each_ordering_is_needed {
    ($($test:ident: $fence:ident in $model:ident gives $message:literal,)*) => {$(
        #[test]
        #[should_panic(expected = $message)]
        fn $test() {
            LEFT_OUT.set(Some(Fence::$fence));
            $model();
        }
    )*};
}

each_ordering_is_needed! {
    an_edge_tears_without_the_release_before_the_entry: BeforeEntry in lapping gives "wrong edges",
    an_edge_tears_without_the_release_before_the_head: BeforeHead in lapping gives "wrong edges",
    an_edge_tears_without_the_acquire_after_the_head: AfterHead in lapping gives "wrong edges",
    an_edge_tears_without_the_acquire_before_the_check: BeforeCheck in lapping gives "wrong edges",
    a_log_tears_without_the_release_before_a_link: BeforeLink in growing gives "half a log",
    a_log_tears_without_the_acquire_after_a_link: AfterLink in growing gives "half a log",
}
