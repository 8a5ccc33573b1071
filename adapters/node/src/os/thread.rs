//! Threads that take no signals, and locks that outlive a panic.

use std::cell::Cell;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::io::Errno;
use rustix::thread::sched_setaffinity;

use super::cpus;
use super::signals::BlockedSignals;

/// Locks a mutex, even a poisoned one. A panic under one of smitap's locks leaves its data whole, and must not spread
/// to the host's threads.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Gives up after about a second, for a lock whose holder may be gone: left behind by a fork, or interrupted.
pub fn lock_briefly<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    (0..1000).find_map(|_| mutex.try_lock().inspect_err(|_| thread::sleep(Duration::from_millis(1))).ok())
}

/// One of smitap's threads. Dropping this leaves it running.
#[derive(Debug)]
pub struct Thread<T = ()> {
    handle: JoinHandle<T>,
    id: ThreadId,
}

impl<T> Thread<T> {
    /// Returns once the kernel no longer counts the thread, which is a moment after `pthread_join` returns. A program
    /// that has closed smitap may at once make a call such as `unshare`, which needs it to have only one thread.
    pub fn join(self) -> thread::Result<T> {
        let result = self.handle.join();
        // A debugger may keep an ended thread for longer, so the wait is limited.
        for _ in (0..1000).take_while(|_| self.id.exists()) {
            thread::sleep(Duration::from_micros(50));
        }
        result
    }

    pub fn is_finished(&self) -> bool {
        self.handle.is_finished()
    }

    pub fn unpark(&self) {
        self.handle.thread().unpark();
    }
}

/// Starts a thread that has every signal blocked from its first instruction, so that the host's handlers run on the
/// host's threads. It runs on the CPUs of `SMITAP_CPUS`, or else on any that the process's cgroup has.
pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<Thread<T>> {
    // The work is boxed, so that a program gets only one copy of the code that starts a thread.
    spawn_boxed(name, Box::new(work))
}

fn spawn_boxed<T: Send + 'static>(name: &str, work: Box<dyn FnOnce() -> T + Send>) -> io::Result<Thread<T>> {
    thread_local! {
        static IS_SMITAPS: Cell<bool> = const { Cell::new(false) };
    }
    // Our own threads pass their CPUs on, and must not read the environment while the host may be changing it.
    let inherits_cpus = IS_SMITAPS.get();
    let chosen = if inherits_cpus { None } else { cpus::chosen()? };
    let (started, _signals) = (Arc::new(OnceLock::new()), BlockedSignals::new());
    let announced = started.clone();
    let handle = thread::Builder::new().name(name.into()).spawn(move || {
        IS_SMITAPS.set(true);
        announced.get_or_init(ThreadId::current);
        // The creator sets this thread's CPUs by its id, which must stay this thread's until then.
        while Arc::strong_count(&announced) > 1 {
            thread::park();
        }
        work()
    })?;
    let thread = Thread { handle, id: *started.wait() };
    if !inherits_cpus {
        let id = rustix::process::Pid::from_raw(thread.id.0);
        // A list that has no CPU of this cgroup may be meant for another step of the job.
        if chosen.is_none_or(|cpus| sched_setaffinity(id, &cpus) == Err(Errno::INVAL)) {
            sched_setaffinity(id, &cpus::all()).ok();
        }
    }
    drop(started);
    thread.unpark();
    Ok(thread)
}

/// A thread of this process, as the kernel numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadId(pub i32);

impl ThreadId {
    pub fn current() -> Self {
        Self(rustix::thread::gettid().as_raw_nonzero().get())
    }

    /// Asks the kernel, and so also finds out about a thread that was killed. It leaves `errno` as it was.
    pub fn exists(self) -> bool {
        // SAFETY: the call takes only numbers, and with signal 0 it sends nothing. `errno` is this thread's own.
        unsafe {
            let before = *libc::__errno_location();
            let result = libc::syscall(libc::SYS_tgkill, libc::getpid(), self.0, 0);
            libc::__errno_location().replace(before) != libc::ESRCH || result == 0
        }
    }
}
