//! What a thread remembers of its queue, so that an edge need not look for it.

use std::cell::Cell;
use std::ops::Deref;
use std::ptr::{from_ref, null};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, compiler_fence};

use smitap_core::region::QueueWords;

/// Beside a key in [`Own::log`]: there was no room for a queue of the thread's own.
pub const NO_QUEUE: u64 = 1;

/// A number that no other log of this process has had. It leaves room for [`NO_QUEUE`].
pub fn new_log_key() -> u64 {
    static LOGS: AtomicU64 = AtomicU64::new(1);
    LOGS.fetch_add(1, SeqCst) << 1
}

/// A thread's queue in the log that it used last.
pub struct Own {
    is_entered: Cell<bool>,
    /// That log's key.
    pub log: Cell<u64>,
    pub number: Cell<u8>,
    pub words: Cell<*const QueueWords>,
}

thread_local! {
    static OWN: Own = const {
        Own { is_entered: Cell::new(false), log: Cell::new(0), number: Cell::new(0), words: Cell::new(null()) }
    };
}

/// Keeps this thread's signal handlers from its queue. The pointer also keeps it from going to another thread.
pub struct Entered(*const Own);

impl Own {
    /// It fails in a signal handler that has interrupted an edge.
    #[inline(always)]
    pub fn enter() -> Option<Entered> {
        let own = OWN.with(|own| (!own.is_entered.replace(true)).then_some(from_ref(own)))?;
        compiler_fence(SeqCst);
        Some(Entered(own))
    }
}

impl Deref for Entered {
    type Target = Own;

    #[inline(always)]
    fn deref(&self) -> &Own {
        // SAFETY: it is this thread's, and has no destructor, so it lasts as long as the thread.
        unsafe { &*self.0 }
    }
}

impl Drop for Entered {
    #[inline(always)]
    fn drop(&mut self) {
        compiler_fence(SeqCst);
        self.is_entered.set(false);
    }
}
