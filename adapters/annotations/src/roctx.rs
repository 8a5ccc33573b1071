//! The five functions that `libroctx64` and `librocprofiler-sdk-roctx` share. Each gives the real library's result.

use std::cell::Cell;
use std::ffi::{c_char, c_int};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::loader::{Address, Function};
use crate::other_tool;
use crate::session::{self, Annotator, Nesting, Session};

// These serve a program that has found the functions by name, and has no real library.
static LAST_ID: AtomicU64 = AtomicU64::new(0);
thread_local! {
    static DEPTH: Cell<c_int> = const { Cell::new(0) };
}

/// Calls the real library's function, if there is one.
macro_rules! real {
    ($name:literal ($($argument:ident: $type:ty),*) -> $result:ty) => {{
        static REAL: Function = Function::new($name, "roctx");
        // SAFETY: this is the function's type in roctx.h, and the arguments are the program's own.
        REAL.find(libc::RTLD_NEXT).map(|address| unsafe {
            std::mem::transmute::<Address, unsafe extern "C-unwind" fn($($type),*) -> $result>(address)($($argument),*)
        })
    }};
}

/// A Kokkos tool that turns regions into roctx ranges would have them counted twice.
#[inline]
fn session() -> Option<&'static Session> {
    session::of(Annotator::Roctx).filter(|_| !other_tool::is_calling())
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn roctxRangePushA(name: *const c_char) -> c_int {
    let depth = real!(c"roctxRangePushA"(name: *const c_char) -> c_int);
    if let Some(session) = session() {
        // SAFETY: roctx takes a string.
        session.push(Nesting::Roctx, unsafe { session.region(name) });
    }
    depth.unwrap_or_else(|| DEPTH.replace(DEPTH.get().saturating_add(1)))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn roctxRangePop() -> c_int {
    if let Some(session) = session() {
        session.pop(Nesting::Roctx);
    }
    real!(c"roctxRangePop"() -> c_int).unwrap_or_else(|| DEPTH.replace((DEPTH.get() - 1).max(0)) - 1)
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn roctxRangeStartA(name: *const c_char) -> u64 {
    let id = real!(c"roctxRangeStartA"(name: *const c_char) -> u64);
    let id = id.unwrap_or_else(|| LAST_ID.fetch_add(1, Relaxed) + 1);
    if let Some(session) = session() {
        // SAFETY: roctx takes a string.
        session.start_leaf(id, unsafe { session.region(name) });
    }
    id
}

#[unsafe(no_mangle)]
extern "C-unwind" fn roctxRangeStop(id: u64) {
    if let Some(session) = session() {
        session.stop_leaf(id);
    }
    real!(c"roctxRangeStop"(id: u64) -> ());
}

/// A mark has no length and so no energy, but a program that finds the other four expects this one too.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn roctxMarkA(name: *const c_char) {
    real!(c"roctxMarkA"(name: *const c_char) -> ());
}
