//! The message of a thread's last failure.

use std::cell::Cell;
use std::ffi::c_char;
use std::fmt::Display;
use std::io::Write;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

const MESSAGE_SIZE: usize = 1024;

thread_local! {
    /// It has no destructor, so it still works in the host's static destructors.
    static MESSAGE: Cell<[u8; MESSAGE_SIZE]> = const { Cell::new([0; MESSAGE_SIZE]) };
}

/// Allocates nothing, because a read with a missing value comes here.
#[cold]
pub(crate) fn remember(message: &dyn Display) {
    let mut bytes = [0; MESSAGE_SIZE];
    // It fails only when the buffer is full, and then the message is cut.
    let _ = write!(&mut bytes[..MESSAGE_SIZE - 1], "{message}");
    if let Err(cut) = str::from_utf8(&bytes) {
        bytes[cut.valid_up_to()] = 0;
    }
    MESSAGE.set(bytes);
}

/// Turns a panic's report into the last error. The hook belongs to this library's own copy of `std`.
#[inline]
pub(crate) fn silence_panics() {
    // Not a `Once`, for which a forked child could wait for ever.
    static SILENT: AtomicBool = AtomicBool::new(false);
    if !SILENT.load(Relaxed) {
        std::panic::set_hook(Box::new(|panic| remember(panic)));
        SILENT.store(true, Relaxed);
    }
}

/// Why this thread's last call that did not return `SMITAP_OK` failed, or "" if none has. The text stays
/// until the thread's next failure. Async-signal-safe calls leave no text: use `smitap_result_message`.
#[unsafe(no_mangle)]
pub extern "C" fn smitap_last_error() -> *const c_char {
    MESSAGE.with(Cell::as_ptr).cast()
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::*;
    use crate::result::SMITAP_ERROR_INTERNAL;

    fn last_error() -> &'static str {
        // SAFETY: the message ends with a zero byte, and this thread outlives the test.
        unsafe { CStr::from_ptr(smitap_last_error()) }.to_str().unwrap()
    }

    #[test]
    fn a_panic_becomes_a_result_and_its_report_the_last_error() {
        let result = crate::boundary::guard(|| panic!("{}", "é".repeat(MESSAGE_SIZE)));
        assert_eq!(result, SMITAP_ERROR_INTERNAL);
        assert!(last_error().starts_with("panicked at") && last_error().ends_with('é'));
    }
}
