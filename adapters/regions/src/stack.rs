//! Each thread's stack of the regions that it has pushed. Entries with different keys nest by themselves.

use std::cell::RefCell;
use std::mem::ManuallyDrop;

/// What a pop must match: a number for the owner or the kind of an entry, and one that the owner chooses.
pub type StackKey = (u32, u64);

thread_local! {
    /// Each entry has a key and a region's id. It has no destructor, so it still works in the host's static destructors.
    static STACK: RefCell<ManuallyDrop<Vec<(StackKey, u32)>>> = const { RefCell::new(ManuallyDrop::new(Vec::new())) };
    static CLEANER: Cleaner = const { Cleaner };
}

/// Frees the stack when its thread ends, unless something on it may still be popped.
struct Cleaner;

impl Drop for Cleaner {
    fn drop(&mut self) {
        STACK.with_borrow_mut(|stack| stack.shrink_to_fit());
    }
}

/// Adds an entry.
#[inline]
pub fn push(key: StackKey, id: u32) {
    STACK.with_borrow_mut(|stack| {
        if stack.capacity() == 0 {
            CLEANER.try_with(|_| ()).ok();
        }
        stack.push((key, id));
    });
}

/// Removes the latest entry with this key, and gives its id.
#[inline]
pub fn pop(key: StackKey) -> Option<u32> {
    STACK.with_borrow_mut(|stack| match stack.last() {
        Some(last) if last.0 == key => stack.pop().map(|entry| entry.1),
        _ => stack.iter().rposition(|entry| entry.0 == key).map(|at| stack.remove(at).1),
    })
}
