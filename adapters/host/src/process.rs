//! What a guest in someone else's process needs: the time, notice of a fork, and threads that take no signals.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// The time in ns on the clock of every stamp: `CLOCK_BOOTTIME`, which the driver and Perfetto use too.
#[inline]
pub fn now_ns() -> u64 {
    clock_ns(ClockId::Boottime)
}

/// About how long the machine has been suspended since it booted.
pub(crate) fn suspended_ns() -> u64 {
    let running = clock_ns(ClockId::Monotonic);
    now_ns().saturating_sub(running)
}

#[inline]
fn clock_ns(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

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
pub(crate) fn fork_generation() -> u32 {
    FORKS.load(Relaxed)
}

/// Only an observer can panic under smitap's locks, and the data is whole at any point.
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Gives up after about a second, for a lock whose holder may be gone: left behind by a fork, or interrupted.
pub(crate) fn lock_briefly<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    (0..1000).find_map(|_| mutex.try_lock().inspect_err(|_| thread::sleep(Duration::from_millis(1))).ok())
}

/// Starts a thread that has every signal blocked from its first instruction, so that the host's
/// handlers run on the host's threads.
pub(crate) fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    // SAFETY: a signal set is plain data, for which zero is valid, and the pointers are to live locals.
    let before = unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        before
    };
    let thread = thread::Builder::new().name(name.into()).spawn(work);
    // SAFETY: `before` is the mask that the call above stored.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut()) };
    thread
}
