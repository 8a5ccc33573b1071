//! Readable names for kernels without a label, which Kokkos names by the mangled type of their functor.

use std::ffi::{CStr, CString, c_char, c_int};
use std::hash::{DefaultHasher, Hasher};
use std::ptr::null_mut;

use smitap::RegionId;

use crate::loader::{Address, Function};
use crate::session::{Session, packed, unpacked};
use crate::table::IdTable;

/// From the hash of a mangled name to its region plus 1, so that an entry which is still being written shows as 0.
static KNOWN: IdTable<1> = IdTable::new();

/// The region of a kernel's name, which is null or a string.
#[inline]
pub unsafe fn region(session: &Session, name: *const c_char) -> Option<RegionId> {
    // SAFETY: the caller's terms. A string has at least its zero byte.
    unsafe {
        match name.as_ref().map(|first| *first as u8) {
            Some(b'1'..=b'9' | b'N' | b'Z') => region_of_type(session, CStr::from_ptr(name)),
            _ => session.region(name),
        }
    }
}

fn region_of_type(session: &Session, name: &CStr) -> Option<RegionId> {
    let mut hasher = DefaultHasher::new();
    hasher.write(name.to_bytes());
    let hash = hasher.finish();
    if let Some(known) = KNOWN.get(hash).and_then(|[value]| value.checked_sub(1)) {
        return unpacked(known);
    }
    // SAFETY: both are strings.
    let region = unsafe { session.region(readable(name).as_deref().unwrap_or(name).as_ptr()) };
    region.inspect(|_| _ = KNOWN.insert(hash, || [packed(region) + 1]))
}

/// A tagged kernel has the types of its functor and its tag, with a slash between them.
fn readable(name: &CStr) -> Option<CString> {
    let types: Option<Vec<_>> = name.to_bytes().split(|byte| *byte == b'/').map(demangled).collect();
    // A label such as `5point` is a mangled name too, so only what gains a scope or arguments is taken for one.
    CString::new(types?.join(&b'/'))
        .ok()
        .filter(|text| text.to_bytes().iter().any(|byte| b":<".contains(byte)))
}

/// Asks the program's own C++ library.
fn demangled(mangled: &[u8]) -> Option<Vec<u8>> {
    static DEMANGLE: Function = Function::new(c"__cxa_demangle", "c++");
    type Demangle = unsafe extern "C" fn(*const c_char, *mut c_char, *mut usize, *mut c_int) -> *mut c_char;
    let (function, mangled) = (DEMANGLE.find(libc::RTLD_DEFAULT)?, CString::new(mangled).ok()?);
    // SAFETY: this is the function's type in the C++ ABI. It gives null, or a string from `malloc`.
    unsafe {
        let text = std::mem::transmute::<Address, Demangle>(function)(
            mangled.as_ptr(),
            null_mut(),
            null_mut(),
            &mut 0,
        );
        let copy = (!text.is_null()).then(|| CStr::from_ptr(text).to_bytes().to_vec());
        libc::free(text.cast());
        copy
    }
}
