//! `libsmitap-annotations.so`: turns roctx ranges and Kokkos' regions, sections and kernels into smitap's regions.
//!
//! It is preloaded into every process of a command, so it starts nothing before a process's first range.
//! It prints only if a trace cannot be written, and a call that it cannot record is counted and passed on all the same.

// The terms of each exported function are those of the roctx or Kokkos function of its name.
#![allow(clippy::missing_safety_doc)]

mod functor;
mod hip;
mod kokkos;
mod kokkos_variable;
mod loader;
mod names;
mod other_tool;
mod roctx;
mod session;
mod start;
mod table;

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;

extern "C" fn at_load() {
    hip::remember_process();
    kokkos_variable::serve_old_kokkos();
}
