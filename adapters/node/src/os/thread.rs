//! Threads that take no signals, and locks that outlive a panic.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::signals::BlockedSignals;

/// A panic under one of smitap's locks leaves its data whole, and must not spread to the host's threads.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Gives up after about a second, for a lock whose holder may be gone: left behind by a fork, or interrupted.
pub fn lock_briefly<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    (0..1000).find_map(|_| mutex.try_lock().inspect_err(|_| thread::sleep(Duration::from_millis(1))).ok())
}

/// Starts a thread that has every signal blocked from its first instruction, so that the host's
/// handlers run on the host's threads.
pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    // With one type of work, a program gets one copy of the code that starts a thread.
    let work: Box<dyn FnOnce() -> T + Send> = Box::new(work);
    let _signals = BlockedSignals::new();
    thread::Builder::new().name(name.into()).spawn(work)
}

/// A thread of this process, as the kernel numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadId(pub i32);

impl ThreadId {
    pub fn current() -> Self {
        Self(rustix::thread::gettid().as_raw_nonzero().get())
    }

    /// Asks the kernel, and so also finds out about a thread that was killed.
    pub fn exists(self) -> bool {
        // SAFETY: the call takes only numbers, and with signal 0 it sends nothing.
        let result = unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), self.0, 0) };
        result == 0 || io::Error::last_os_error().raw_os_error() != Some(libc::ESRCH)
    }
}
