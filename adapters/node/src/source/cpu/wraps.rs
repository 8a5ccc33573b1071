//! Follows a powercap counter through its wraps, however seldom its event is read.
//!
//! The counter wraps every few minutes, and nothing tells how often it has. So a thread looks at it in between.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::Duration;

use smitap_core::{Gap, Raw};

use crate::os::fork::fork_generation;
use crate::os::thread::{Thread, spawn};

/// More than a socket or its memory draws.
const MOST_WATTS: u64 = 1000;
const UNREAD: u64 = u64::MAX;

/// The time in which a counter cannot come round to the same value.
pub(super) fn shortest_lap_ns(wraps_at_uj: u64) -> u64 {
    wraps_at_uj.saturating_mul(1000) / MOST_WATTS
}

/// A counter's total with its wraps. It has no lock, which a fork could leave held.
pub(super) struct Unwrapped {
    wraps_at_uj: u64,
    total_uj: AtomicU64,
    seen_ns: AtomicU64,
    /// Whether it has gone unseen for so long that a wrap may be missing.
    lapsed: AtomicBool,
}

impl Unwrapped {
    pub fn new(wraps_at_uj: u64) -> Self {
        Self { wraps_at_uj, total_uj: UNREAD.into(), seen_ns: 0.into(), lapsed: false.into() }
    }

    /// Reads the counter, and returns the total.
    pub fn follow(&self, now_ns: u64, read: impl FnOnce() -> Raw) -> Raw {
        // The total is loaded first, so that another thread's later reading cannot pass for a wrap.
        let before = self.total_uj.load(SeqCst);
        let value = read()? as u64;
        let seen_ns = self.seen_ns.fetch_max(now_ns, SeqCst);
        if before == UNREAD {
            return Ok(
                self.total_uj.compare_exchange(UNREAD, value, SeqCst, SeqCst).err().unwrap_or(value) as i64
            );
        }
        self.lapsed.fetch_or(now_ns.saturating_sub(seen_ns) > shortest_lap_ns(self.wraps_at_uj), SeqCst);
        let total =
            before.saturating_add((value + self.wraps_at_uj - before % self.wraps_at_uj) % self.wraps_at_uj);
        self.total_uj.fetch_max(total, SeqCst).max(total).try_into().map_err(|_| Gap::Malformed)
    }

    /// Whether a wrap may have been missed since this was last asked.
    pub fn take_lapse(&self) -> bool {
        self.lapsed.swap(false, SeqCst)
    }
}

/// A thread that looks at counters four times in a lap, until this is dropped.
pub(super) struct WrapWatcher {
    thread: Option<Thread>,
    stopped: Arc<AtomicBool>,
    generation: u32,
}

impl WrapWatcher {
    /// Without a thread, a reading that comes too late is estimated.
    pub fn start(wraps_at_uj: u64, look: impl Fn() + Send + 'static) -> Self {
        let period = Duration::from_nanos(shortest_lap_ns(wraps_at_uj) / 4).max(Duration::from_millis(1));
        let stopped = Arc::new(AtomicBool::new(false));
        let told = stopped.clone();
        let watch = move || {
            while !told.load(SeqCst) {
                look();
                thread::park_timeout(period);
            }
        };
        Self { thread: spawn("smitap-wraps", watch).ok(), stopped, generation: fork_generation() }
    }
}

impl Drop for WrapWatcher {
    fn drop(&mut self) {
        let Some(thread) = self.thread.take() else { return };
        if self.generation != fork_generation() {
            // The thread stayed in the parent.
            return std::mem::forget(thread);
        }
        self.stopped.store(true, SeqCst);
        thread.unpark();
        let _ = thread.join();
    }
}
