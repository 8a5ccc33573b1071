//! Leaves the standard library's printer of backtraces out of the installed libraries.
//!
//! Nothing can make it print here, because a panic's report becomes the last error. But the linker cannot know that,
//! and its readers of DWARF and of symbol names would add 0.2 MB to every program.

use std::ffi::{c_int, c_void};

const END_OF_STACK: c_int = 5;

// The program's own calls must still reach the real one. The shared library does not export a hidden symbol, and
// `seal.sh` makes it local in the archive.
std::arch::global_asm!(".hidden _Unwind_Backtrace");

/// Shows the printer an empty stack, so that link-time optimisation finds the rest of it unused.
#[unsafe(no_mangle)]
extern "C" fn _Unwind_Backtrace(_visit: *const c_void, _state: *mut c_void) -> c_int {
    END_OF_STACK
}
