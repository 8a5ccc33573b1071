//! The panic guard, and every use of a pointer that came from C.
//!
//! Each helper is unsafe on the terms that head the C header: a pointer that is not null is valid for what
//! its type and count say, until the call returns.

use core::ffi::c_char;
use core::fmt::Display;

use crate::result::*;

/// A result other than `SMITAP_OK`, whose message has been left for `smitap_last_error`.
pub(crate) struct Failure(Outcome);

pub(crate) type Fallible<T = ()> = Result<T, Failure>;

/// On bare metal the message is dropped, and with it the code that would format it.
#[inline(always)]
pub(crate) fn fail(result: Outcome, _message: impl Display) -> Failure {
    #[cfg(feature = "host")]
    crate::message::remember(&_message);
    Failure(result)
}

/// Runs the body of a C function. Unless that panics, this touches no thread-local.
#[inline(always)]
pub(crate) fn shield(body: impl FnOnce() -> Outcome) -> Outcome {
    #[cfg(feature = "host")]
    return std::panic::catch_unwind(core::panic::AssertUnwindSafe(body)).unwrap_or(SMITAP_ERROR_INTERNAL);
    #[cfg(not(feature = "host"))]
    body()
}

/// Runs the body of a C function that leaves a message when it fails. The thread cannot be cancelled meanwhile.
#[inline(always)]
pub(crate) fn guard(body: impl FnOnce() -> Fallible) -> Outcome {
    #[cfg(feature = "host")]
    let _cancel = smitap_node::os::cancel::DeferredCancel::new();
    edge_guard(body)
}

/// As [`guard`], for the edges of regions, which have no time to spare for holding back a cancellation. They reach a
/// cancellation point only on their slow paths, where `BlockedSignals` does that.
#[inline(always)]
pub(crate) fn edge_guard(body: impl FnOnce() -> Fallible) -> Outcome {
    shield(|| {
        #[cfg(feature = "host")]
        crate::message::silence_panics();
        body().map_or_else(|Failure(result)| result, |()| SMITAP_OK)
    })
}

#[inline]
pub(crate) fn is_usable<T>(pointer: *const T) -> bool {
    !pointer.is_null() && pointer.is_aligned()
}

#[inline]
fn require<T>(pointer: *const T, what: &str) -> Fallible {
    #[cold]
    fn refuse(what: &str) -> Failure {
        fail(SMITAP_ERROR_NULL, format_args!("`{what}` is null or misaligned"))
    }
    if is_usable(pointer) { Ok(()) } else { Err(refuse(what)) }
}

#[cfg(feature = "host")]
#[inline]
pub(crate) unsafe fn borrow<'a, T>(pointer: *const T, what: &str) -> Fallible<&'a T> {
    // SAFETY: it is aligned and not null, and the caller vouches for the rest.
    require(pointer, what).map(|()| unsafe { &*pointer })
}

/// An array of no entries may be null.
#[inline]
pub(crate) unsafe fn array<'a, T>(pointer: *const T, count: usize, what: &str) -> Fallible<&'a [T]> {
    #[cold]
    fn refuse(count: usize, what: &str) -> Failure {
        fail(SMITAP_ERROR_COUNT, format_args!("`{what}` cannot have {count} entries"))
    }
    if count == 0 {
        return Ok(&[]);
    }
    if count > isize::MAX as usize / size_of::<T>().max(1) {
        return Err(refuse(count, what));
    }
    // SAFETY: it is aligned and not null, and the caller vouches for the rest.
    require(pointer, what).map(|()| unsafe { core::slice::from_raw_parts(pointer, count) })
}

/// Stores what `make` gives. That runs only if there is a place for it.
#[inline]
pub(crate) unsafe fn store<T>(out: *mut T, what: &str, make: impl FnOnce() -> Fallible<T>) -> Fallible {
    require(out, what)?;
    // SAFETY: it is aligned and not null, and the caller vouches for the rest.
    make().map(|value| unsafe { out.write(value) })
}

/// Stores a value that the caller may have no use for.
#[inline]
pub(crate) unsafe fn offer<T>(out: *mut T, value: T) {
    if !out.is_null() {
        // SAFETY: it is not null, and the caller vouches for the rest.
        unsafe { out.write_unaligned(value) };
    }
}

/// Stores a new handle, or null if `make` fails.
#[cfg(feature = "host")]
pub(crate) unsafe fn hand_out<T>(out: *mut *mut T, make: impl FnOnce() -> Fallible<T>) -> Fallible {
    // SAFETY: the caller's terms.
    unsafe {
        store(out, "out", || Ok(core::ptr::null_mut()))?;
        store(out, "out", || Ok(Box::into_raw(Box::new(make()?))))
    }
}

/// Frees a handle that [`hand_out`] made. Null is ignored, as by `free`.
#[cfg(feature = "host")]
pub(crate) unsafe fn take_back<T>(handle: *mut T) {
    if is_usable(handle) {
        // SAFETY: it came from `Box::into_raw`, and the caller gives it up.
        let handle = unsafe { Box::from_raw(handle) };
        guard(|| {
            drop(handle);
            Ok(())
        });
    }
}

/// The bytes before the zero byte. More than `limit` are refused with `refusal`, unread.
pub(crate) unsafe fn bytes<'a>(
    pointer: *const c_char,
    what: &str,
    limit: usize,
    refusal: Outcome,
) -> Fallible<&'a [u8]> {
    require(pointer, what)?;
    // SAFETY: no byte after the first zero is read.
    let length = (0..=limit).find(|at| unsafe { pointer.add(*at).read() } == 0);
    let length = length.ok_or_else(|| fail(refusal, format_args!("`{what}` has more than {limit} bytes")))?;
    // SAFETY: these bytes have just been read.
    unsafe { array(pointer.cast(), length, what) }
}

/// As [`bytes`], for text.
pub(crate) unsafe fn text<'a>(
    pointer: *const c_char,
    what: &str,
    limit: usize,
    refusal: Outcome,
) -> Fallible<&'a str> {
    // SAFETY: the caller's terms.
    str::from_utf8(unsafe { bytes(pointer, what, limit, refusal) }?)
        .map_err(|error| fail(SMITAP_ERROR_UTF8, format_args!("`{what}` is not UTF-8: {error}")))
}

/// An event's name.
pub(crate) unsafe fn name<'a>(pointer: *const c_char) -> Fallible<&'a str> {
    // SAFETY: the caller's terms.
    unsafe { text(pointer, "name", smitap_core::MAX_NAME_BYTES, SMITAP_ERROR_MALFORMED_NAME) }
}

/// Fills a text buffer with the bytes that `emit` hands over.
pub(crate) unsafe fn give_text(
    buffer: *mut c_char,
    size: usize,
    needed: *mut usize,
    emit: impl FnOnce(&mut dyn FnMut(u8)) -> Fallible,
) -> Fallible {
    if size > 0 {
        require(buffer, "buffer")?;
    }
    let put = |at: usize, byte: u8| {
        if at < size {
            // SAFETY: the buffer holds `size` bytes.
            unsafe { buffer.add(at).write(byte as c_char) };
        }
    };
    put(0, 0);
    let mut length = 0;
    emit(&mut |byte| {
        put(length, byte);
        length += 1;
    })?;
    // SAFETY: the caller's terms.
    unsafe { offer(needed, length + 1) };
    if length >= size {
        put(0, 0);
        let needed = length + 1;
        return Err(fail(SMITAP_ERROR_BUFFER, format_args!("the text needs {needed} bytes, not {size}")));
    }
    put(length, 0);
    Ok(())
}

/// The arrays that a read fills: values, and statuses unless those are null. The caller has checked `count`.
/// This leaves no message, so a signal handler may use it.
#[inline]
pub(crate) unsafe fn frame<'a>(
    values: *mut i64,
    statuses: *mut u8,
    count: usize,
) -> Option<(&'a mut [i64], Option<&'a mut [u8]>)> {
    use core::slice::from_raw_parts_mut as slice;
    // SAFETY: neither is used if null, and the caller vouches for the rest.
    is_usable(values)
        .then(|| unsafe { (slice(values, count), (!statuses.is_null()).then(|| slice(statuses, count))) })
}
