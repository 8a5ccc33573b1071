//! Keeps the host's signal handlers out of the code that holds a lock.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::cancel::DeferredCancel;
use super::fork::fork_generation;
use super::futex::Notifier;

/// Blocks every signal on this thread until it is dropped. A handler that calls `exit` runs our exit handler, which
/// would wait for ever for a lock that the interrupted code holds. It holds back `pthread_cancel` too.
pub struct BlockedSignals {
    before: libc::sigset_t,
    _cancel: DeferredCancel,
}

impl BlockedSignals {
    #[expect(clippy::new_without_default, reason = "it changes the thread's signal mask")]
    pub fn new() -> Self {
        // SAFETY: a signal set is plain data, for which zero is valid, and the pointers are to live locals.
        unsafe {
            let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
            Self { before, _cancel: DeferredCancel::new() }
        }
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        // SAFETY: this is the mask that `new` stored.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.before, std::ptr::null_mut()) };
    }
}

/// A lock for rare work, which a forked child finds free even if one of its parent's threads had it. What it guards
/// must be whole at every step.
#[derive(Debug, Default)]
pub struct ForkSafeLock {
    /// The holder's fork generation plus 1, or 0.
    holder: AtomicU32,
    released: Notifier,
}

pub struct ForkSafeGuard<'a> {
    lock: &'a ForkSafeLock,
    _signals: BlockedSignals,
}

impl ForkSafeLock {
    /// Signals are blocked for as long as it is held.
    pub fn lock(&self) -> ForkSafeGuard<'_> {
        let (_signals, own) = (BlockedSignals::new(), fork_generation().wrapping_add(1));
        while self.holder.swap(own, SeqCst) == own {
            self.released.wait_until(Duration::MAX, || self.holder.load(SeqCst) != own);
        }
        ForkSafeGuard { lock: self, _signals }
    }
}

impl Drop for ForkSafeGuard<'_> {
    fn drop(&mut self) {
        self.lock.holder.store(0, SeqCst);
        self.lock.released.notify();
    }
}
