//! Waiting without a lock, so that a thread which is interrupted or killed as it waits holds up no other.

mod bell;
#[cfg(all(test, loom))]
mod models;

#[cfg(not(loom))]
use core::sync::atomic;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use atomic::AtomicU32;
pub use bell::Bell;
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

/// A full fence, which the notifier and the waiter each have between their store and their load. So the notifier sees
/// the waiter, or the waiter sees the change.
#[inline]
fn barrier() {
    #[cfg(all(test, loom))]
    if models::HAS_NO_BARRIER.get() {
        return;
    }
    atomic::fence(SeqCst);
}

impl Wakeups {
    /// Wakes the threads that wait. Call it after the change.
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
