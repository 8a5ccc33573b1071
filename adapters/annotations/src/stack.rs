//! Each thread's open ranges. One that was not recorded has an entry too, so that its pop ends no other.

use std::cell::RefCell;
use std::mem::ManuallyDrop;

use smitap::RegionId;

/// What a pop must match. Each kind nests by itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Key {
    Roctx,
    KokkosRegion,
    KokkosKernel(u64),
}

type Entry = (Key, Option<RegionId>);

thread_local! {
    /// It has no destructor, so it still works in the program's static destructors.
    static STACK: RefCell<ManuallyDrop<Vec<Entry>>> = const { RefCell::new(ManuallyDrop::new(Vec::new())) };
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
pub fn push(key: Key, region: Option<RegionId>) {
    STACK.with_borrow_mut(|stack| {
        if stack.capacity() == 0 {
            CLEANER.try_with(|_| ()).ok();
        }
        stack.push((key, region));
    });
}

/// Removes the latest entry with this key, if there is one.
#[inline]
pub fn pop(key: Key) -> Option<Option<RegionId>> {
    STACK.with_borrow_mut(|stack| match stack.last() {
        Some(last) if last.0 == key => stack.pop().map(|entry| entry.1),
        _ => stack.iter().rposition(|entry| entry.0 == key).map(|at| stack.remove(at).1),
    })
}
