//! Waits for the GPU through the HIP that the program has loaded.

use std::ffi::c_int;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::loader::{Address, Function};

static SYNCHRONIZE: Function = Function::new(c"hipDeviceSynchronize", "amdhip64");
static LOADED_BY: AtomicU32 = AtomicU32::new(0);

pub fn remember_process() {
    LOADED_BY.store(std::process::id(), Relaxed);
}

/// Tells whether it has waited. A forked child does not try, as HIP's threads have stayed in its parent.
#[cold]
pub fn synchronize() -> bool {
    let call = |address| {
        // SAFETY: this is the function's type in hip_runtime_api.h.
        unsafe { std::mem::transmute::<Address, unsafe extern "C" fn() -> c_int>(address)() == 0 }
    };
    LOADED_BY.load(Relaxed) == std::process::id() && SYNCHRONIZE.find(libc::RTLD_DEFAULT).is_some_and(call)
}
