//! Loom models of the ring: `RUSTFLAGS="--cfg loom" cargo test -p smitap-core --lib ring`.

use std::cell::Cell;
use std::sync::Arc;

use super::*;

std::thread_local! {
    /// Loom runs a model's threads on the test's own thread, so each test has its own.
    pub static LEFT_OUT: Cell<Option<Fence>> = const { Cell::new(None) };
}

/// Three frames lap a ring of two slots while a spawned thread reads. Frame n holds 10n and time 100n.
fn model(wanted: Option<u64>) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(2);
    builder.check(move || {
        let shape = Shape::new(1, 2);
        let words: Arc<[Word]> = (0..shape.words()).map(|_| Word::default()).collect();
        let mut writer = Writer::new(words, shape).unwrap();
        let reader = writer.reader();
        let reading = loom::thread::spawn(move || {
            let mut value = [0];
            if let Ok(stamp) = reader.read_flat(wanted, &mut value, None) {
                assert_eq!(
                    (value[0] as u64, stamp.time_ns),
                    (10 * stamp.number, 100 * stamp.number),
                    "torn frame"
                );
                assert!(wanted.is_none_or(|number| number == stamp.number), "torn frame");
            }
        });
        for number in 1..=3 {
            writer.publish(100 * number, &[Reading::ok(10 * number as i64)]).unwrap();
        }
        reading.join().unwrap();
    });
}

#[test]
fn the_latest_frame_is_never_torn() {
    model(None);
}

#[test]
fn a_frame_of_the_history_is_never_torn() {
    model(Some(1));
    model(Some(3));
}

macro_rules! each_ordering_is_needed {
    ($($test:ident: $fence:ident,)*) => {$(
        #[test]
        #[should_panic(expected = "torn frame")]
        fn $test() {
            LEFT_OUT.set(Some(Fence::$fence));
            model(None);
        }
    )*};
}

each_ordering_is_needed! {
    a_frame_tears_without_the_release_after_the_stamp: AfterStamp,
    a_frame_tears_without_the_release_before_the_head: BeforeHead,
    a_frame_tears_without_the_acquire_after_the_head: AfterHead,
    a_frame_tears_without_the_acquire_before_the_check: BeforeCheck,
}
