//! Sleeping until another thread or process says that something has changed.

use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use rustix::thread::futex::{self, Flags};
use smitap_core::wake::{Futex, Wakeups};

/// Tells the threads of this process that something has changed. It has no lock, and telling nobody takes no system call.
#[derive(Debug, Default)]
pub struct Notifier(Wakeups);

/// The futexes of this process, with the start and the length of the time for which a thread may wait.
struct Private(Option<(Instant, Duration)>);

impl Futex for Private {
    fn wait(&self, word: &AtomicU32, value: u32) -> bool {
        let Some(left) = self.0.and_then(|(start, timeout)| timeout.checked_sub(start.elapsed())) else {
            return false;
        };
        // Every failure, such as a signal or a change in between, is a reason to look again.
        let _ = futex::wait(word, Flags::PRIVATE, value, left.try_into().ok().as_ref());
        true
    }

    fn wake(&self, word: &AtomicU32) {
        let _ = futex::wake(word, Flags::PRIVATE, i32::MAX as u32);
    }
}

impl Notifier {
    /// Wakes the threads that wait. Call it after the change.
    #[inline]
    pub fn notify(&self) {
        self.0.notify(&Private(None));
    }

    /// Returns once `done` holds or the time has passed.
    pub fn wait_until(&self, timeout: Duration, done: impl Fn() -> bool) {
        self.0.wait_until(&Private(Some((Instant::now(), timeout))), done);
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
