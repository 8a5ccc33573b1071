//! The Kokkos tool that the user has named, which gets every call too.

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::loader::{self, Address};

/// Its handle, or null if there is none. If Kokkos has loaded another tool in place of this preloaded library,
/// that tool's calls of its own functions arrive here, and go on to the next definition.
static SCOPE: AtomicPtr<c_void> = AtomicPtr::new(libc::RTLD_NEXT);

thread_local! {
    static CALLING: Cell<bool> = const { Cell::new(false) };
}

/// Tells whether the tool, if one is named, could be loaded.
pub fn load(file: Option<&CStr>) -> bool {
    let handle = file.and_then(|file| loader::open(file, libc::RTLD_NOW | libc::RTLD_GLOBAL));
    SCOPE.store(handle.map_or(null_mut(), NonNull::as_ptr), Release);
    handle.is_some() == file.is_some()
}

#[inline]
pub fn is_loaded() -> bool {
    ![null_mut(), libc::RTLD_NEXT].contains(&SCOPE.load(Acquire))
}

/// Whether the current call comes from that tool, and not from the program.
#[inline]
pub fn is_calling() -> bool {
    is_loaded() && CALLING.get()
}

/// One of its functions, which is looked up once.
pub struct Callback {
    /// It ends with a zero byte.
    name: &'static str,
    /// Null until it has been looked up, and dangling if the tool lacks it.
    address: AtomicPtr<c_void>,
}

impl Callback {
    pub const fn new(name: &'static str) -> Self {
        Self { name, address: AtomicPtr::new(null_mut()) }
    }

    #[inline]
    pub fn call(&self, call: impl FnOnce(Address)) {
        let Some(scope) = NonNull::new(SCOPE.load(Acquire)) else { return };
        let address = NonNull::new(self.address.load(Acquire)).unwrap_or_else(|| {
            let name = CStr::from_bytes_until_nul(self.name.as_bytes()).unwrap_or_default();
            let address = loader::symbol(scope.as_ptr(), name).unwrap_or(NonNull::dangling());
            self.address.store(address.as_ptr(), Release);
            address
        });
        if address != NonNull::dangling() {
            let before = CALLING.replace(true);
            call(address);
            CALLING.set(before);
        }
    }
}
