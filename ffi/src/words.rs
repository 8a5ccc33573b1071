//! Statuses, kinds and scopes as C has them, and the core's words as C strings.

use core::ffi::c_char;

use smitap_core::{Category, Kind, Scope, Status, Unit};

/// The value was read from the device.
pub const SMITAP_STATUS_OK: u8 = 0;
/// The value was worked out, not measured. Every later status has no value.
pub const SMITAP_STATUS_ESTIMATED: u8 = 1;
/// This GPU, driver or library does not report it.
pub const SMITAP_STATUS_UNSUPPORTED: u8 = 2;
/// Another device of the package reports it.
pub const SMITAP_STATUS_SHARED: u8 = 3;
/// It needs a permission.
pub const SMITAP_STATUS_DENIED: u8 = 4;
/// The GPU is runtime-suspended and was left so.
pub const SMITAP_STATUS_ASLEEP: u8 = 5;
/// A passing state, such as a reset.
pub const SMITAP_STATUS_BUSY: u8 = 6;
/// The device or its file is gone.
pub const SMITAP_STATUS_LOST: u8 = 7;
/// The source gave something that cannot be decoded.
pub const SMITAP_STATUS_MALFORMED: u8 = 8;
/// Not sampled yet.
pub const SMITAP_STATUS_PENDING: u8 = 9;
/// A formula has no result, as when it divides by zero.
pub const SMITAP_STATUS_UNDEFINED: u8 = 10;
/// The GPU is there, but its firmware has stopped answering or has met a fatal error.
pub const SMITAP_STATUS_FAILED: u8 = 11;

/// The value rises and falls.
pub const SMITAP_KIND_GAUGE: u8 = 0;
/// A running total that only rises.
pub const SMITAP_KIND_COUNTER: u8 = 1;
/// The value does not change.
pub const SMITAP_KIND_CONSTANT: u8 = 2;
/// Constant text, which reads as its hash. `smitap_text` gives the text.
pub const SMITAP_KIND_TEXT: u8 = 3;

/// The value describes one compute partition, or the whole GPU when that is not partitioned.
pub const SMITAP_SCOPE_PARTITION: u8 = 0;
/// The value describes a PCI device, and all its partitions show the same.
pub const SMITAP_SCOPE_DEVICE: u8 = 1;
/// The value describes a package, and only its first device reports it.
pub const SMITAP_SCOPE_PACKAGE: u8 = 2;
/// The value describes the host.
pub const SMITAP_SCOPE_NODE: u8 = 3;

/// cbindgen needs the numbers spelt out, so the build checks them against the core's.
macro_rules! same_numbers {
    ($($number:ident $variant:expr,)*) => { const _: () = { $(assert!($number == $variant as u8);)* }; };
}
same_numbers! {
    SMITAP_STATUS_OK Status::Ok, SMITAP_STATUS_ESTIMATED Status::Estimated,
    SMITAP_STATUS_UNSUPPORTED Status::Unsupported, SMITAP_STATUS_SHARED Status::Shared,
    SMITAP_STATUS_DENIED Status::Denied, SMITAP_STATUS_ASLEEP Status::Asleep, SMITAP_STATUS_BUSY Status::Busy,
    SMITAP_STATUS_LOST Status::Lost, SMITAP_STATUS_MALFORMED Status::Malformed,
    SMITAP_STATUS_PENDING Status::Pending, SMITAP_STATUS_UNDEFINED Status::Undefined,
    SMITAP_STATUS_FAILED Status::Failed,
    SMITAP_KIND_GAUGE Kind::Gauge, SMITAP_KIND_COUNTER Kind::Counter, SMITAP_KIND_CONSTANT Kind::Constant,
    SMITAP_KIND_TEXT Kind::Text,
    SMITAP_SCOPE_PARTITION Scope::Partition, SMITAP_SCOPE_DEVICE Scope::Device,
    SMITAP_SCOPE_PACKAGE Scope::Package, SMITAP_SCOPE_NODE Scope::Node,
}

/// A word with at least one zero byte after it.
type Padded = [u8; 16];

/// A static table of the names of an enum's values, by their numbers.
macro_rules! padded_names {
    ($table:ident: $type:ty) => {
        pub(crate) static $table: [Padded; <$type>::ALL.len()] = {
            let (mut table, mut at) = ([[0; size_of::<Padded>()]; <$type>::ALL.len()], 0);
            while at < <$type>::ALL.len() {
                let word = <$type>::ALL[at].name().as_bytes();
                assert!(word.len() < size_of::<Padded>());
                let padded: &mut Padded = &mut table[at];
                padded.split_at_mut(word.len()).0.copy_from_slice(word);
                at += 1;
            }
            table
        };
    };
}
padded_names!(STATUSES: Status);
padded_names!(UNITS: Unit);
padded_names!(CATEGORIES: Category);

pub(crate) fn word(table: &'static [Padded], number: u8) -> *const c_char {
    table.get(usize::from(number)).map_or(c"unknown".as_ptr(), |word| word.as_ptr().cast())
}

/// The word for a status, such as `ok` or `asleep`, as a constant string. Async-signal-safe.
#[unsafe(no_mangle)]
pub extern "C" fn smitap_status_name(status: u8) -> *const c_char {
    word(&STATUSES, status)
}
