//! The variables that name Kokkos' tools.
//!
//! Kokkos before 3.7 reads only the old one, and later releases print a warning if that is set. So the command sets
//! the new one, and a process that has an old Kokkos copies it for itself.

use std::env;
use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;

use libc::dl_phdr_info;

use crate::loader::{any_object, is_named};

const NEW: &str = "KOKKOS_TOOLS_LIBS";
const OLD: &str = "KOKKOS_PROFILE_LIBRARY";

/// The tools after this library, if the variable has it at this place.
fn tools_after(variable: &str, place: usize) -> Option<Vec<CString>> {
    let list = smitap_node::os::env::variable(variable)?;
    let mut tools = list.as_bytes().split(|byte| *byte == b';').filter(|tool| !tool.is_empty()).skip(place);
    let is_here = is_named(tools.next()?, "libsmitap");
    is_here.then(|| tools.filter_map(|tool| CString::new(tool).ok()).collect())
}

/// Kokkos loads only the first tool of its list, and each tool is to load the next.
pub fn next_tool(place: usize) -> Option<CString> {
    [NEW, OLD].into_iter().find_map(|variable| tools_after(variable, place))?.into_iter().next()
}

/// Whether the object's constants include this text.
fn mentions(object: &dl_phdr_info, text: &str) -> bool {
    // SAFETY: the loader has mapped these headers, and each segment that they describe as loaded and readable.
    unsafe {
        let mut headers = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()).iter();
        headers.any(|header| {
            let start = object.dlpi_addr.wrapping_add(header.p_vaddr) as *const libc::c_void;
            header.p_type == libc::PT_LOAD
                && header.p_flags & (libc::PF_R | libc::PF_W) == libc::PF_R
                && !libc::memmem(start, header.p_filesz as usize, text.as_ptr().cast(), text.len()).is_null()
        })
    }
}

/// A static Kokkos exports no symbol that tells its release, but it holds the names of the variables that it reads.
fn is_old_kokkos(object: &dl_phdr_info, file: &CStr) -> bool {
    (file.is_empty() || is_named(file.to_bytes(), "kokkos"))
        && mentions(object, OLD)
        && !mentions(object, NEW)
}

pub fn serve_old_kokkos() {
    // An old Kokkos stops if its option names other tools than the variable does.
    let has_option = || env::args_os().any(|word| word.as_bytes().starts_with(b"--kokkos-tools-library"));
    if env::var_os(OLD).is_none()
        && tools_after(NEW, 0).is_some()
        && let Some(list) = env::var_os(NEW)
        && !has_option()
        && any_object(is_old_kokkos)
    {
        // SAFETY: an old Kokkos loads no tool without this variable, so the library was preloaded, and the
        // program's own code has not begun.
        unsafe { env::set_var(OLD, list) };
    }
}
