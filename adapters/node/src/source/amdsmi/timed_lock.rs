//! One caller at a time, and no caller waits without end behind one that is stuck.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use smitap_core::Gap;

use crate::os::thread::lock;

struct Waiters {
    /// While the lock is held: since when, and after how long its holder counts as stuck.
    held: Option<(Instant, Duration)>,
    waiting: usize,
}

pub(super) struct TimedLock<T> {
    queue: Mutex<Waiters>,
    freed: Condvar,
    /// Only the thread whose turn it is locks this mutex, so that never waits.
    inner: Mutex<T>,
}

/// One thread's hold on the lock.
pub(super) struct Turn<'a, T> {
    // Dropped in this order, so that the next holder finds `inner` free.
    pub inner: MutexGuard<'a, T>,
    _release: EndOfTurn<'a, T>,
}

struct EndOfTurn<'a, T>(&'a TimedLock<T>);

impl<T> TimedLock<T> {
    pub const fn new(inner: T) -> Self {
        let queue = Mutex::new(Waiters { held: None, waiting: 0 });
        Self { queue, freed: Condvar::new(), inner: Mutex::new(inner) }
    }

    /// Takes the lock for work that counts as stuck after `limit`. It gives up if the present holder is stuck or has
    /// held the lock for longer than `wait`. Both times run from the start of the holder's work, so that a read of many
    /// events waits for a stuck call once and not for each.
    pub fn enter(&self, limit: Duration, wait: Duration) -> Result<Turn<'_, T>, Gap> {
        let mut queue = lock(&self.queue);
        // A caller queues behind other waiters even when the lock is free. Otherwise a sampler that calls without pause
        // would starve them.
        let mut behind = queue.held.is_some() || queue.waiting > 0;
        while behind {
            let wait = match queue.held {
                Some((since, limit)) => limit.min(wait).checked_sub(since.elapsed()).ok_or(Gap::Busy)?,
                None => Duration::from_millis(10),
            };
            queue.waiting += 1;
            queue = self.freed.wait_timeout(queue, wait).unwrap_or_else(PoisonError::into_inner).0;
            queue.waiting -= 1;
            behind = queue.held.is_some();
        }
        queue.held = Some((Instant::now(), limit));
        drop(queue);
        Ok(Turn { inner: lock(&self.inner), _release: EndOfTurn(self) })
    }
}

impl<T> Drop for EndOfTurn<'_, T> {
    fn drop(&mut self) {
        let mut queue = lock(&self.0.queue);
        queue.held = None;
        if queue.waiting > 0 {
            self.0.freed.notify_one();
        }
    }
}
