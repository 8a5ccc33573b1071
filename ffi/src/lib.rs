//! The C interface of smitap. `include/smitap.h` is written from this source by `header.sh`.
//!
//! Every function runs its body in `boundary::guard` and touches C's pointers only through the helpers
//! beside it. The modules outside `host` also make up the bare-metal build, so they must not allocate, format
//! or hold a path to a panic.
#![cfg_attr(not(feature = "host"), no_std)]
#![allow(clippy::missing_safety_doc, reason = "one contract holds for all; it heads the C header")]

// The header has the functions in the order of these modules, so the everyday calls come first.
#[cfg(feature = "host")]
mod host;

#[cfg(feature = "host")]
mod message;
mod result;
mod words;

mod codec;
mod decode;
mod ring;

/// cbindgen:ignore
#[cfg(feature = "sealed")]
mod backtrace;
mod boundary;

/// Nothing defines the function that this calls, so firmware links only if no panic can be reached.
#[cfg(not(feature = "host"))]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    unsafe extern "C" {
        safe fn smitap_panic_is_reachable() -> !;
    }
    smitap_panic_is_reachable()
}
