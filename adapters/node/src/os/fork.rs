//! Notice of a fork. This is the one way in which smitap asks whether it is in a forked child.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// Makes [`fork_generation`] work from now on.
pub(crate) fn watch_forks() {
    static WATCHING: AtomicBool = AtomicBool::new(false);
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
    }
    if !WATCHING.swap(true, Relaxed) {
        // SAFETY: the handler only adds to an atomic, which is allowed in a forked child.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
}

/// A number that differs in a forked child, where the parent's threads and their locks are no more.
/// Unlike `getpid` it takes no system call.
#[inline]
pub fn fork_generation() -> u32 {
    FORKS.load(Relaxed)
}
