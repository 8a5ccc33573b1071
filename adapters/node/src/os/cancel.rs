//! Keeps `pthread_cancel` from acting inside smitap.

use std::ffi::c_int;

/// The value of `PTHREAD_CANCEL_DISABLE` in glibc and musl.
const DISABLE: c_int = 1;

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, before: *mut c_int) -> c_int;
}

/// Holds back a request to cancel this thread until it is dropped. The C library cancels a thread that sleeps, opens
/// or reads by unwinding its stack, and Rust aborts the process when that reaches a panic guard.
pub struct DeferredCancel(c_int);

impl DeferredCancel {
    #[inline]
    #[expect(clippy::new_without_default, reason = "it changes the thread's state")]
    pub fn new() -> Self {
        let mut before = 0;
        // SAFETY: the pointer is to a live local.
        unsafe { pthread_setcancelstate(DISABLE, &mut before) };
        Self(before)
    }
}

impl Drop for DeferredCancel {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this is the state that `new` stored, and the pointer is to a live local.
        unsafe { pthread_setcancelstate(self.0, &mut 0) };
    }
}
