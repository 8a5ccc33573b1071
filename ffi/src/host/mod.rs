//! The calls that need Linux.

// The header has the functions in the order of these modules, so the everyday calls come first.
mod node;

mod set;

#[cfg(feature = "record")]
mod region;

mod sampler;

#[cfg(feature = "record")]
mod totals;

#[cfg(feature = "record")]
mod tree;

#[cfg(feature = "record")]
mod bench;

mod device;
mod event;
mod load;
mod process;
mod unit;

pub(crate) mod error;
/// cbindgen:ignore
#[cfg(not(feature = "record"))]
mod no_regions;

use std::ffi::{CString, c_char};

use crate::boundary::{self, Fallible, fail};
use crate::result::SMITAP_ERROR_COUNT;

/// Owns the strings that a struct for C points to.
#[derive(Default)]
struct Strings(Vec<CString>);

impl Strings {
    fn keep(&mut self, text: impl ToString) -> *const c_char {
        self.0.push(CString::new(text.to_string().replace('\0', " ")).unwrap_or_default());
        self.0[self.0.len() - 1].as_ptr()
    }

    fn keep_or_null(&mut self, text: Option<impl ToString>) -> *const c_char {
        text.map_or(std::ptr::null(), |text| self.keep(text))
    }
}

fn entry<T>(entries: &[T], index: usize) -> Fallible<&T> {
    let count = entries.len();
    entries
        .get(index)
        .ok_or_else(|| fail(SMITAP_ERROR_COUNT, format_args!("index {index} is not below {count}")))
}

/// The events that an array of names stands for.
unsafe fn events(
    node: &smitap::Smitap,
    names: *const *const c_char,
    count: usize,
) -> Fallible<Vec<smitap::Event>> {
    if count > smitap::MAX_EVENTS {
        return Err(smitap::Error::TooManyEvents.into());
    }
    // SAFETY: the caller's terms.
    let names: Fallible<Vec<_>> =
        unsafe { boundary::array(names, count, "names")?.iter().map(|name| boundary::name(*name)).collect() };
    Ok(smitap_node::gpus::names_of(node).resolve_all(&names?)?)
}

/// Fills a text buffer.
unsafe fn give_string(
    buffer: *mut c_char,
    size: usize,
    needed: *mut usize,
    make: impl FnOnce() -> Fallible<String>,
) -> Fallible {
    // SAFETY: the caller's terms.
    unsafe { boundary::give_text(buffer, size, needed, |put| make().map(|text| text.bytes().for_each(put))) }
}
