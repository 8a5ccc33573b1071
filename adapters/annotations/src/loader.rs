//! Finds libraries and functions that the program has loaded.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use libc::{RTLD_LAZY, RTLD_NOLOAD, dl_phdr_info};

pub type Address = NonNull<c_void>;

/// Visits each loaded object with its file's name, which is empty for the program, until `visit` gives `true`.
pub fn any_object<F: FnMut(&dl_phdr_info, &CStr) -> bool>(mut visit: F) -> bool {
    unsafe extern "C" fn each<F: FnMut(&dl_phdr_info, &CStr) -> bool>(
        object: *mut dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, whose name is a string, and the closure from below.
        unsafe { (*visit.cast::<F>())(&*object, CStr::from_ptr((*object).dlpi_name)).into() }
    }
    // SAFETY: the closure outlives the call, and `each` takes it as its own type.
    unsafe { libc::dl_iterate_phdr(Some(each::<F>), (&raw mut visit).cast()) != 0 }
}

/// Whether the last part of a path holds this word.
pub fn is_named(path: &[u8], word: &str) -> bool {
    path.rsplit(|byte| *byte == b'/').next().is_some_and(|name| String::from_utf8_lossy(name).contains(word))
}

/// A failure is cleared, so that the program's own `dlerror` does not find it.
fn checked(result: *mut c_void) -> Option<Address> {
    if result.is_null() {
        // SAFETY: it takes no argument, and its result is not used.
        unsafe { libc::dlerror() };
    }
    NonNull::new(result)
}

/// A handle that is never closed.
pub fn open(file: &CStr, flags: c_int) -> Option<Address> {
    // SAFETY: the name is a string. The library is loaded already, or is one that the user has asked Kokkos to load.
    checked(unsafe { libc::dlopen(file.as_ptr(), flags) })
}

/// `scope` is a handle from [`open`], `RTLD_NEXT` or `RTLD_DEFAULT`.
pub fn symbol(scope: *mut c_void, name: &CStr) -> Option<Address> {
    // SAFETY: the name is a string, and no handle of this library's is ever closed.
    checked(unsafe { libc::dlsym(scope, name.as_ptr()) })
}

/// A function of a library that the program may load at any time, also for a module's private use.
pub struct Function {
    name: &'static CStr,
    /// A part of the name of that library's file.
    library: &'static str,
    address: AtomicPtr<c_void>,
    /// How many objects had been loaded when it was last looked for in vain.
    missed_at: AtomicU64,
}

impl Function {
    pub const fn new(name: &'static CStr, library: &'static str) -> Self {
        Self { name, library, address: AtomicPtr::new(null_mut()), missed_at: AtomicU64::new(0) }
    }

    #[inline]
    pub fn find(&self, scope: *mut c_void) -> Option<Address> {
        NonNull::new(self.address.load(Acquire)).or_else(|| self.search(scope))
    }

    #[cold]
    fn search(&self, scope: *mut c_void) -> Option<Address> {
        let mut loads = 0;
        any_object(|object, _| {
            loads = object.dlpi_adds;
            true
        });
        if self.missed_at.load(Acquire) == loads {
            return None;
        }
        let mut files = Vec::<CString>::new();
        any_object(|_, file| {
            files.extend(is_named(file.to_bytes(), self.library).then(|| file.into()));
            false
        });
        // The handles also keep these libraries from being unloaded while their addresses are in use.
        let handles: Vec<_> = files.iter().filter_map(|file| open(file, RTLD_LAZY | RTLD_NOLOAD)).collect();
        let mut scopes = [scope].into_iter().chain(handles.into_iter().map(NonNull::as_ptr));
        let found = scopes.find_map(|scope| symbol(scope, self.name));
        match found {
            Some(address) => self.address.store(address.as_ptr(), Release),
            None => self.missed_at.store(loads, Release),
        }
        found
    }
}
