//! Waiting without a lock, so that a thread which is interrupted or killed as it waits holds up no other.

#[cfg(not(loom))]
use core::sync::atomic;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use atomic::AtomicU32;
#[cfg(loom)]
use loom::sync::atomic;

/// The sleeping and waking that the operating system brings.
pub trait Futex {
    /// Sleeps while the word holds `value`, and may return early. It gives false once the caller's time is up.
    fn wait(&self, word: &AtomicU32, value: u32) -> bool;
    /// Wakes all who sleep on the word.
    fn wake(&self, word: &AtomicU32);
}

/// Tells other threads that something has changed. Telling nobody takes no system call.
#[derive(Debug, Default)]
pub struct Wakeups {
    changes: AtomicU32,
    waiters: AtomicU32,
}

/// Each side has this between its store and its load. So the notifier sees the waiter, or the waiter sees the change.
#[inline]
fn barrier() {
    #[cfg(all(test, loom))]
    if models::HAS_NO_BARRIER.get() {
        return;
    }
    atomic::fence(SeqCst);
}

impl Wakeups {
    /// Call it after the change.
    #[inline]
    pub fn notify(&self, futex: &impl Futex) {
        // Pairs with the load in `wait_until`: whoever sees the new count also sees the change.
        self.changes.fetch_add(1, Release);
        barrier();
        if self.waiters.load(Relaxed) > 0 {
            futex.wake(&self.changes);
        }
    }

    /// Returns once `done` holds or the futex says that the time is up.
    pub fn wait_until(&self, futex: &impl Futex, done: impl Fn() -> bool) {
        self.waiters.fetch_add(1, Relaxed);
        barrier();
        loop {
            let seen = self.changes.load(Acquire);
            if done() || !futex.wait(&self.changes, seen) {
                break;
            }
        }
        self.waiters.fetch_sub(1, Relaxed);
    }
}

#[cfg(all(test, loom))]
mod models {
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
}
