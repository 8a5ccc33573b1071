//! Waiting without a lock, so that a thread which is interrupted or killed as it waits holds up no other.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use rustix::thread::futex::{self, Flags};

/// Tells the threads of this process that something has changed. Telling nobody takes no system call.
#[derive(Debug, Default)]
pub struct Notifier {
    changes: AtomicU32,
    waiters: AtomicU32,
}

impl Notifier {
    /// Call it after the change.
    #[inline]
    pub fn notify(&self) {
        self.changes.fetch_add(1, SeqCst);
        if self.waiters.load(SeqCst) > 0 {
            let _ = futex::wake(&self.changes, Flags::PRIVATE, i32::MAX as u32);
        }
    }

    /// Returns once `done` holds or the time has passed.
    pub fn wait_until(&self, timeout: Duration, done: impl Fn() -> bool) {
        let start = Instant::now();
        self.waiters.fetch_add(1, SeqCst);
        loop {
            let seen = self.changes.load(SeqCst);
            let Some(left) = timeout.checked_sub(start.elapsed()).filter(|_| !done()) else { break };
            // Every failure, such as a signal or a change in between, is a reason to look again.
            let _ = futex::wait(&self.changes, Flags::PRIVATE, seen, left.try_into().ok().as_ref());
        }
        self.waiters.fetch_sub(1, SeqCst);
    }
}

/// The low half of a word, since a futex has 32 bits.
fn low_half(word: &AtomicU64) -> &AtomicU32 {
    // SAFETY: the half is aligned and lives as long as the word. Only the kernel reads it through this reference.
    unsafe { AtomicU32::from_ptr(word.as_ptr().cast::<u32>().add(usize::from(cfg!(target_endian = "big")))) }
}

/// Sleeps while the low half of a word that processes share is that of `value`. It may return early.
pub(crate) fn wait_shared(word: &AtomicU64, value: u64, timeout: Duration) {
    let _ = futex::wait(low_half(word), Flags::empty(), value as u32, timeout.try_into().ok().as_ref());
}

/// Wakes all who sleep on the word, in any process.
pub(crate) fn wake_shared(word: &AtomicU64) {
    let _ = futex::wake(low_half(word), Flags::empty(), i32::MAX as u32);
}
