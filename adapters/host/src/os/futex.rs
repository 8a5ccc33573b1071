//! Waiting without a lock, so that a thread which is interrupted or killed as it waits holds up no other.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use rustix::thread::futex::{self, Flags};

/// Tells the threads of this process that something has changed. Telling nobody takes no system call.
#[derive(Debug, Default)]
pub(crate) struct Notifier {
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
