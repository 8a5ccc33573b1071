//! Counting what a thread allocates.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

static BY_ALL: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

/// A binary that calls [`allocations`] makes this its `#[global_allocator]`.
pub struct Counting;

// SAFETY: every request goes unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        BY_ALL.fetch_add(1, Relaxed);
        // SAFETY: the caller keeps this method's contract, which is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// How often any thread has allocated so far.
pub fn allocated_by_all() -> u64 {
    BY_ALL.load(Relaxed)
}

fn allocated() -> u64 {
    ALLOCATIONS.get()
}

/// How often `work` allocates on this thread.
pub fn allocations(work: impl FnOnce()) -> u64 {
    let uncounted = allocated();
    drop(std::hint::black_box(Box::new(0)));
    let before = allocated();
    assert!(before > uncounted, "`Counting` is not the global allocator");
    work();
    allocated() - before
}
