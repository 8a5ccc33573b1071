//! Each thread's stack of the regions that it has pushed.

use std::cell::RefCell;
use std::mem::ManuallyDrop;

thread_local! {
    /// The number of each one's `Regions`, and its id. It has no destructor, so it still works in the host's static destructors.
    static STACK: RefCell<ManuallyDrop<Vec<(u32, u32)>>> = const { RefCell::new(ManuallyDrop::new(Vec::new())) };
    static CLEANER: Cleaner = const { Cleaner };
}

/// Frees the stack when its thread ends, unless something on it may still be popped.
struct Cleaner;

impl Drop for Cleaner {
    fn drop(&mut self) {
        STACK.with_borrow_mut(|stack| stack.shrink_to_fit());
    }
}

#[inline]
pub fn push(owner: u32, id: u32) {
    STACK.with_borrow_mut(|stack| {
        if stack.capacity() == 0 {
            CLEANER.try_with(|_| ()).ok();
        }
        stack.push((owner, id));
    });
}

#[inline]
pub fn pop(owner: u32) -> Option<u32> {
    STACK.with_borrow_mut(|stack| match stack.last() {
        Some(last) if last.0 == owner => stack.pop().map(|entry| entry.1),
        _ => stack.iter().rposition(|entry| entry.0 == owner).map(|at| stack.remove(at).1),
    })
}
