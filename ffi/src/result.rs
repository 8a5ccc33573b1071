//! Result codes. A number is never changed or reused.

use core::ffi::c_char;

/// `SMITAP_OK`, `SMITAP_PARTIAL` or one of `SMITAP_ERROR_*`.
pub type Outcome = i32;

/// The call did all that was asked.
pub const SMITAP_OK: Outcome = 0;
/// A read worked, but at least one value is `SMITAP_NO_VALUE`. The others are good.
pub const SMITAP_PARTIAL: Outcome = 1;
/// A pointer is NULL, or not aligned for its type.
pub const SMITAP_ERROR_NULL: Outcome = 2;
/// A buffer is too short for the text.
pub const SMITAP_ERROR_BUFFER: Outcome = 3;
/// A text is not UTF-8.
pub const SMITAP_ERROR_UTF8: Outcome = 4;
/// A count is not the number of events, or an index is past the last.
pub const SMITAP_ERROR_COUNT: Outcome = 5;
/// An option, or the variable that sets it, has a value that cannot be used.
pub const SMITAP_ERROR_OPTION: Outcome = 6;
/// No AMD GPU was found.
pub const SMITAP_ERROR_NO_DEVICE: Outcome = 7;
/// AMD SMI is needed and cannot be used.
pub const SMITAP_ERROR_NO_LIBRARY: Outcome = 8;
/// A name is malformed.
pub const SMITAP_ERROR_MALFORMED_NAME: Outcome = 9;
/// No event has this name or code.
pub const SMITAP_ERROR_UNKNOWN_EVENT: Outcome = 10;
/// The node has no such device.
pub const SMITAP_ERROR_UNKNOWN_DEVICE: Outcome = 11;
/// There are more events or devices than smitap has room for.
pub const SMITAP_ERROR_TOO_MANY: Outcome = 12;
/// The call needs a set that is running.
pub const SMITAP_ERROR_NOT_RUNNING: Outcome = 13;
/// The call needs a set that is not running.
pub const SMITAP_ERROR_RUNNING: Outcome = 14;
/// Another set of this process has claimed the device.
pub const SMITAP_ERROR_CONFLICT: Outcome = 15;
/// Another call is using the set, or was when the process forked.
pub const SMITAP_ERROR_IN_USE: Outcome = 16;
/// The event is no control.
pub const SMITAP_ERROR_READ_ONLY: Outcome = 17;
/// The value is not one that the control takes.
pub const SMITAP_ERROR_RANGE: Outcome = 18;
/// The call needs a permission.
pub const SMITAP_ERROR_DENIED: Outcome = 19;
/// The device does not give the value or the control now.
pub const SMITAP_ERROR_UNAVAILABLE: Outcome = 20;
/// The frame has not been sampled yet.
pub const SMITAP_ERROR_NOT_YET: Outcome = 21;
/// The frame has left the history.
pub const SMITAP_ERROR_OVERWRITTEN: Outcome = 22;
/// The sampler was started before a fork, and does not run in the child.
pub const SMITAP_ERROR_FORKED: Outcome = 23;
/// The system refused a file or a thread.
pub const SMITAP_ERROR_SYSTEM: Outcome = 24;
/// A fault in smitap itself. Please report it, with the text of `smitap_last_error`.
pub const SMITAP_ERROR_INTERNAL: Outcome = 25;
/// No region of this name is open, or has been begun.
pub const SMITAP_ERROR_NO_REGION: Outcome = 26;
/// The sampler's thread has died, so no frame tells about the present.
pub const SMITAP_ERROR_DIED: Outcome = 27;
/// This build of the library lacks the feature that the call or a variable asks for.
pub const SMITAP_ERROR_FEATURE: Outcome = 28;

/// What a result means, as a constant string. Async-signal-safe.
#[unsafe(no_mangle)]
pub extern "C" fn smitap_result_message(result: Outcome) -> *const c_char {
    match result {
        SMITAP_OK => c"success",
        SMITAP_PARTIAL => c"at least one value is missing",
        SMITAP_ERROR_NULL => c"a pointer is null or misaligned",
        SMITAP_ERROR_BUFFER => c"the buffer is too short",
        SMITAP_ERROR_UTF8 => c"a text is not UTF-8",
        SMITAP_ERROR_COUNT => c"a count or an index does not fit the number of entries",
        SMITAP_ERROR_OPTION => c"an option has a value that cannot be used",
        SMITAP_ERROR_NO_DEVICE => c"no AMD GPU was found",
        SMITAP_ERROR_NO_LIBRARY => c"the AMD SMI library cannot be used",
        SMITAP_ERROR_MALFORMED_NAME => c"the name is malformed",
        SMITAP_ERROR_UNKNOWN_EVENT => c"there is no such event",
        SMITAP_ERROR_UNKNOWN_DEVICE => c"there is no such device",
        SMITAP_ERROR_TOO_MANY => c"there are too many events or devices",
        SMITAP_ERROR_NOT_RUNNING => c"the set is not running",
        SMITAP_ERROR_RUNNING => c"the set is already running",
        SMITAP_ERROR_CONFLICT => c"another set has claimed the device",
        SMITAP_ERROR_IN_USE => c"another call is using the set",
        SMITAP_ERROR_READ_ONLY => c"the event is read-only",
        SMITAP_ERROR_RANGE => c"the value is out of range",
        SMITAP_ERROR_DENIED => c"permission is denied",
        SMITAP_ERROR_UNAVAILABLE => c"the device does not give that now",
        SMITAP_ERROR_NOT_YET => c"the frame has not been sampled yet",
        SMITAP_ERROR_OVERWRITTEN => c"the frame has left the history",
        SMITAP_ERROR_FORKED => c"the sampler does not run in a forked child",
        SMITAP_ERROR_SYSTEM => c"the system refused a file or a thread",
        SMITAP_ERROR_INTERNAL => c"a fault in smitap itself",
        SMITAP_ERROR_NO_REGION => c"there is no such region",
        SMITAP_ERROR_DIED => c"the sampler's thread has died",
        SMITAP_ERROR_FEATURE => c"this build lacks a feature",
        _ => c"not a result of smitap",
    }
    .as_ptr()
}
