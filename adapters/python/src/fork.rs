//! Locks that a forked child can live with. Python forks only while it holds the GIL, so a lock is safe if it is taken
//! and given back under the GIL. The others are here.

use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError, TryLockError};

use pyo3::prelude::*;

use crate::errors::{StateError, closed};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// The package's hook for `os.register_at_fork`.
#[pyfunction]
pub fn after_fork() {
    FORKS.fetch_add(1, Relaxed);
}

/// A number that differs in a forked child.
pub fn generation() -> u32 {
    FORKS.load(Relaxed)
}

/// A panic has become an exception by now, and need not fail every later call too.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A static of which a forked child gets a new one. It is a list with a value for each generation that has asked.
pub struct PerProcess<T>(OnceLock<Box<(u32, T, Self)>>);

impl<T: Default> PerProcess<T> {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    pub fn get(&self, _gil: Python<'_>) -> &T {
        let mut link = self;
        loop {
            match &**link.0.get_or_init(|| Box::new((generation(), T::default(), Self::new()))) {
                (made_in, value, _) if *made_in == generation() => return value,
                (.., next) => link = next,
            }
        }
    }
}

/// What a Python object owns until it is closed. It is used and dropped with the GIL released.
pub struct Handle<T: Send> {
    what: &'static str,
    value: ManuallyDrop<Mutex<Option<T>>>,
    /// The last generation in which the lock was found free.
    checked: AtomicU32,
}

impl<T: Send> Handle<T> {
    pub fn new(what: &'static str, value: T) -> Self {
        Self { what, value: ManuallyDrop::new(Mutex::new(Some(value))), checked: generation().into() }
    }

    /// Whether a thread of the parent had the lock at the fork, and so has it for ever.
    fn is_abandoned(&self) -> bool {
        let is_abandoned = self.checked.load(Relaxed) != generation()
            && matches!(self.value.try_lock(), Err(TryLockError::WouldBlock));
        if !is_abandoned {
            self.checked.store(generation(), Relaxed);
        }
        is_abandoned
    }

    pub fn with<R: Send>(&self, py: Python<'_>, call: impl FnOnce(&mut T) -> R + Send) -> PyResult<R> {
        if self.is_abandoned() {
            let what = self.what;
            return Err(StateError::new_err(format!(
                "another thread was using the {what} at the fork; make a new one in the child"
            )));
        }
        py.detach(|| lock(&self.value).as_mut().map(call)).ok_or_else(|| closed(self.what))
    }

    /// Gives the value to `last`, unless it is closed already.
    pub fn close_with<R: Send>(&self, py: Python<'_>, last: impl FnOnce(T) -> R + Send) -> Option<R> {
        if self.is_abandoned() { None } else { py.detach(|| lock(&self.value).take().map(last)) }
    }

    pub fn close(&self, py: Python<'_>) {
        self.close_with(py, drop);
    }
}

impl<T: Send> Drop for Handle<T> {
    fn drop(&mut self) {
        if Python::try_attach(|py| self.close(py)).is_none() && !self.is_abandoned() {
            lock(&self.value).take();
        }
    }
}
