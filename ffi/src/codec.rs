//! The catalog: names, codes and descriptions, with no node.

use core::ffi::c_char;

use smitap_core::{Code, Key, NameError, Scope, Selector, split_name};

use crate::boundary::{self, Failure, Fallible, fail, give_text, guard, store};
use crate::result::*;
use crate::words::{CATEGORIES, UNITS, word};

/// No event has this code. It starts and ends a walk with `smitap_code_next`.
pub const SMITAP_NO_CODE: u32 = 0xffff_ffff;
/// The device of an event that has none.
pub const SMITAP_NO_DEVICE: i32 = -1;
/// A buffer of this size holds any event's name.
pub const SMITAP_NAME_SIZE: usize = 257;
const _: () = assert!(SMITAP_NAME_SIZE == smitap_core::MAX_NAME_BYTES + 1);

/// What the catalog says about a code. The strings are constants.
#[repr(C)]
pub struct CodeInfo {
    /// The unit of the integer value, such as `uW`.
    pub unit: *const c_char,
    /// The family, such as `power`.
    pub category: *const c_char,
    /// The device's number, or `SMITAP_NO_DEVICE`.
    pub device: i32,
    /// One of `SMITAP_KIND_*`.
    pub kind: u8,
    /// One of `SMITAP_SCOPE_*`.
    pub scope: u8,
    /// Whether it is a control.
    pub writable: bool,
}

pub(crate) fn decode(code: u32) -> Fallible<(Key, Option<u8>)> {
    Code(code)
        .decode()
        .ok_or_else(|| fail(SMITAP_ERROR_UNKNOWN_EVENT, format_args!("{code:#x} is no event's code")))
}

fn encode(key: Key, device: Option<u32>) -> Fallible<u32> {
    if device.is_some() && key.row().scope == Scope::Node {
        return Err(fail(SMITAP_ERROR_MALFORMED_NAME, format_args!("{key} takes no device qualifier")));
    }
    let code = key.on(device.map(|device| device.try_into().unwrap_or(u8::MAX)));
    code.map(|code| code.0).ok_or_else(|| fail(SMITAP_ERROR_UNKNOWN_DEVICE, "a code holds devices 0 to 127"))
}

fn refusal(error: NameError<'_>) -> Failure {
    let unknown = matches!(error, NameError::Unknown(_));
    fail(if unknown { SMITAP_ERROR_UNKNOWN_EVENT } else { SMITAP_ERROR_MALFORMED_NAME }, error)
}

/// The code of a name of the catalog, with `:device=N` or with no qualifier. A code has 31 bits, and may
/// change between releases: store names.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_name_to_code(name: *const c_char, code: *mut u32) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe {
        store(code, "code", || {
            let (name, selector) = split_name(boundary::name(name)?).map_err(refusal)?;
            let key = Key::parse(name).map_err(refusal)?;
            match selector {
                Selector::Any => encode(key, None),
                Selector::Device(device) => encode(key, Some(device)),
                _ => {
                    Err(fail(SMITAP_ERROR_UNKNOWN_DEVICE, "only smitap_event_find knows :pci= and :visible="))
                }
            }
        })
    })
}

/// The name that a code stands for, with `:device=N` if it has a device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_code_to_name(
    code: u32,
    buffer: *mut c_char,
    size: usize,
    needed: *mut usize,
) -> Outcome {
    let emit = |put: &mut dyn FnMut(u8)| {
        let (key, device) = decode(code)?;
        key.name().emit(&mut *put);
        if let Some(device) = device {
            let digits = [(100, device / 100), (10, device / 10 % 10), (0, device % 10)];
            let digits = digits.into_iter().filter(|(least, _)| device >= *least);
            ":device=".bytes().chain(digits.map(|(_, digit)| b'0' + digit)).for_each(put);
        }
        Ok(())
    };
    // SAFETY: the header's terms.
    guard(|| unsafe { give_text(buffer, size, needed, emit) })
}

/// What the event with this code measures, in a sentence or two.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_code_to_description(
    code: u32,
    buffer: *mut c_char,
    size: usize,
    needed: *mut usize,
) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe {
        give_text(buffer, size, needed, |put| decode(code).map(|(key, _)| key.description().emit(put)))
    })
}

/// The unit, kind, scope and device of a code.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_code_to_info(code: u32, info: *mut CodeInfo) -> Outcome {
    let describe = |(key, device): (Key, Option<u8>)| CodeInfo {
        unit: word(&UNITS, key.row().unit as u8),
        category: word(&CATEGORIES, key.row().category as u8),
        device: device.map_or(SMITAP_NO_DEVICE, i32::from),
        kind: key.row().kind as u8,
        scope: key.row().scope as u8,
        writable: key.metric().is_writable(),
    };
    // SAFETY: the header's terms.
    guard(|| unsafe { store(info, "info", || decode(code).map(describe)) })
}

/// The code of the catalog's next name, on no device: the first for `SMITAP_NO_CODE`, and `SMITAP_NO_CODE`
/// after the last. `smitap_list_create` gives only the names that exist on a node.
#[unsafe(no_mangle)]
pub extern "C" fn smitap_code_next(code: u32) -> u32 {
    let next = match code {
        SMITAP_NO_CODE => Some(Key::FIRST),
        _ => Code(code).decode().and_then(|(key, _)| key.next()),
    };
    next.and_then(|key| key.on(None)).map_or(SMITAP_NO_CODE, |code| code.0)
}
