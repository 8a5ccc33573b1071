//! Loom models of wake-ups: `RUSTFLAGS="--cfg loom" cargo test -p smitap-core --lib wake`.

use std::cell::Cell;
use std::sync::Arc;

use loom::sync::{Condvar, Mutex};

use super::*;

std::thread_local! {
    pub static HAS_NO_BARRIER: Cell<bool> = const { Cell::new(false) };
}

/// A sleep ends only by a wake, so loom reports a lost one as a deadlock.
#[derive(Default)]
struct Process {
    wakeups: Wakeups,
    done: [AtomicU32; 2],
    kernel: Mutex<()>,
    woken: Condvar,
}

impl Futex for Process {
    fn wait(&self, word: &AtomicU32, value: u32) -> bool {
        let guard = self.kernel.lock().unwrap();
        if word.load(Relaxed) == value {
            drop(self.woken.wait(guard));
        }
        true
    }

    fn wake(&self, _: &AtomicU32) {
        let _guard = self.kernel.lock().unwrap();
        self.woken.notify_all();
    }
}

/// One thread waits for the changes of two others.
fn waiting() {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(|| {
        let process = Arc::new(Process::default());
        for (change, process) in [process.clone(), process.clone()].into_iter().enumerate() {
            loom::thread::spawn(move || {
                process.done[change].store(1, Relaxed);
                process.wakeups.notify(&*process);
            });
        }
        process.wakeups.wait_until(&*process, || process.done.iter().all(|done| done.load(Relaxed) == 1));
    });
}

#[test]
fn no_wake_up_is_lost() {
    waiting();
}

#[test]
#[should_panic(expected = "deadlock")]
fn a_wake_up_is_lost_without_the_barrier() {
    HAS_NO_BARRIER.set(true);
    waiting();
}

/// The sampler takes the edges of two processes and a request, and sleeps on the bell whenever it has nothing to do.
#[test]
fn a_sampler_that_sleeps_on_its_bell_misses_no_edge_and_no_request() {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(|| {
        let shared = Arc::new((Process::default(), atomic::AtomicU64::new(Bell::ASLEEP)));
        for edge_ns in [Some(100), Some(200), None] {
            let shared = shared.clone();
            loom::thread::spawn(move || {
                let (process, bell) = (&shared.0, Bell(&shared.1));
                let must_wake = edge_ns.map(|ns| bell.ring(ns)).unwrap_or_else(|| {
                    process.done[0].store(1, Relaxed);
                    bell.interrupt();
                    true
                });
                if must_wake {
                    process.wake(&process.done[0]);
                }
            });
        }
        let (process, bell, mut latest_ns, mut is_asked) = (&shared.0, Bell(&shared.1), 0, false);
        loop {
            latest_ns = latest_ns.max(bell.take().unwrap_or(0));
            is_asked |= process.done[0].load(Relaxed) == 1;
            if latest_ns >= 200 && is_asked {
                break;
            }
            if bell.go_to_sleep() && (process.done[0].load(Relaxed) == 1) == is_asked {
                let guard = process.kernel.lock().unwrap();
                // The kernel reads the word's present value.
                if bell.0.fetch_add(0, Relaxed) == Bell::ASLEEP {
                    drop(process.woken.wait(guard));
                }
            }
        }
    });
}
