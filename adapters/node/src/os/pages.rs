//! Memory straight from the kernel, for code that may run in a signal handler and so cannot use the allocator.

use std::ffi::c_void;
use std::ops::Deref;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

use rustix::io::Errno;
use rustix::mm::{self, MapFlags, ProtFlags};

/// Maps new private pages of zeros.
pub(super) fn map_private(bytes: usize) -> Result<*mut c_void, Errno> {
    // SAFETY: the kernel chooses the address, so nothing is replaced.
    unsafe { mm::mmap_anonymous(null_mut(), bytes, ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE) }
}

/// The value comes first, so that a pointer to it is also one to the whole.
#[repr(C)]
struct Counted<T> {
    value: T,
    owners: AtomicUsize,
}

/// An `Arc` whose value lies in pages of its own.
pub struct PageArc<T>(NonNull<Counted<T>>);

// SAFETY: the terms are those of `Arc`, whose protocol this follows.
unsafe impl<T: Send + Sync> Send for PageArc<T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync> Sync for PageArc<T> {}

impl<T> PageArc<T> {
    pub fn new(value: T) -> Result<Self, Errno> {
        let start = map_private(size_of::<Counted<T>>())?.cast::<Counted<T>>();
        // SAFETY: the pages are new, large enough, aligned beyond any type's needs, and not at address 0.
        unsafe {
            start.write(Counted { value, owners: AtomicUsize::new(1) });
            Ok(Self(NonNull::new_unchecked(start)))
        }
    }

    /// A pointer that keeps this share of the value.
    pub fn into_raw(self) -> *mut T {
        std::mem::ManuallyDrop::new(self).0.as_ptr().cast()
    }

    /// Takes a share back.
    ///
    /// # Safety
    /// The pointer came from [`into_raw`](Self::into_raw), and its share is dropped at most once.
    pub unsafe fn from_raw(value: *mut T) -> Self {
        // SAFETY: the caller's terms.
        Self(unsafe { NonNull::new_unchecked(value.cast()) })
    }

    fn counted(&self) -> &Counted<T> {
        // SAFETY: the pages stay until the last owner is dropped.
        unsafe { self.0.as_ref() }
    }
}

impl<T> Deref for PageArc<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.counted().value
    }
}

impl<T> Clone for PageArc<T> {
    fn clone(&self) -> Self {
        self.counted().owners.fetch_add(1, Relaxed);
        Self(self.0)
    }
}

impl<T> Drop for PageArc<T> {
    fn drop(&mut self) {
        if self.counted().owners.fetch_sub(1, AcqRel) == 1 {
            // SAFETY: this was the last owner, and the subtraction has ordered the others' uses before it.
            unsafe {
                self.0.drop_in_place();
                mm::munmap(self.0.as_ptr().cast(), size_of::<Counted<T>>()).ok();
            }
        }
    }
}
