//! The base units, as numbers.

use std::ffi::{CStr, c_char};

/// The unit is no physical quantity, such as a count, a mask or an id. Its scale is 1.
pub const SMITAP_UNIT_NONE: u8 = 0;
/// Watts.
pub const SMITAP_UNIT_WATTS: u8 = 1;
/// Joules.
pub const SMITAP_UNIT_JOULES: u8 = 2;
/// Degrees Celsius.
pub const SMITAP_UNIT_CELSIUS: u8 = 3;
/// Volts.
pub const SMITAP_UNIT_VOLTS: u8 = 4;
/// Amperes.
pub const SMITAP_UNIT_AMPERES: u8 = 5;
/// A share, of which 1 is the whole.
pub const SMITAP_UNIT_RATIO: u8 = 6;
/// Seconds at full activity.
pub const SMITAP_UNIT_BUSY_SECONDS: u8 = 7;
/// Hertz.
pub const SMITAP_UNIT_HERTZ: u8 = 8;
/// Revolutions per minute.
pub const SMITAP_UNIT_RPM: u8 = 9;
/// Seconds.
pub const SMITAP_UNIT_SECONDS: u8 = 10;
/// Bytes.
pub const SMITAP_UNIT_BYTES: u8 = 11;
/// Bytes per second.
pub const SMITAP_UNIT_BYTES_PER_SECOND: u8 = 12;
/// Transfers per second.
pub const SMITAP_UNIT_TRANSFERS_PER_SECOND: u8 = 13;
/// Messages per second.
pub const SMITAP_UNIT_MESSAGES_PER_SECOND: u8 = 14;
/// Lanes of a link.
pub const SMITAP_UNIT_LANES: u8 = 15;
/// Cycles of the firmware.
pub const SMITAP_UNIT_CYCLES: u8 = 16;

/// Each number with the word that `smitap_core::scale` has for its unit.
const WORDS: [(u8, &CStr); 16] = [
    (SMITAP_UNIT_WATTS, c"watts"),
    (SMITAP_UNIT_JOULES, c"joules"),
    (SMITAP_UNIT_CELSIUS, c"celsius"),
    (SMITAP_UNIT_VOLTS, c"volts"),
    (SMITAP_UNIT_AMPERES, c"amperes"),
    (SMITAP_UNIT_RATIO, c"ratio"),
    (SMITAP_UNIT_BUSY_SECONDS, c"busy_seconds"),
    (SMITAP_UNIT_HERTZ, c"hertz"),
    (SMITAP_UNIT_RPM, c"rpm"),
    (SMITAP_UNIT_SECONDS, c"seconds"),
    (SMITAP_UNIT_BYTES, c"bytes"),
    (SMITAP_UNIT_BYTES_PER_SECOND, c"bytes_per_second"),
    (SMITAP_UNIT_TRANSFERS_PER_SECOND, c"transfers_per_second"),
    (SMITAP_UNIT_MESSAGES_PER_SECOND, c"messages_per_second"),
    (SMITAP_UNIT_LANES, c"lanes"),
    (SMITAP_UNIT_CYCLES, c"cycles"),
];

/// The base unit of a unit such as `uW`, and how many of that it is.
pub(super) fn base_of(unit: &str) -> (u8, f64) {
    let base = smitap_core::scale::of(unit).and_then(|scale| {
        let (number, _) = WORDS.iter().find(|(_, word)| word.to_bytes() == scale.base.as_bytes())?;
        Some((*number, scale.times / scale.over))
    });
    base.unwrap_or((SMITAP_UNIT_NONE, 1.0))
}

/// The word for one of `SMITAP_UNIT_*`, such as `watts`, as a constant string. It is empty for `SMITAP_UNIT_NONE`.
#[unsafe(no_mangle)]
pub extern "C" fn smitap_unit_name(base_unit: u8) -> *const c_char {
    WORDS.iter().find(|(number, _)| *number == base_unit).map_or(c"", |(_, word)| word).as_ptr()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_unit_that_has_a_scale_has_a_number() {
        for unit in smitap_core::Unit::ALL.iter().map(|unit| unit.name()) {
            assert_eq!(base_of(unit).0 != SMITAP_UNIT_NONE, smitap_core::scale::of(unit).is_some(), "{unit}");
        }
    }
}
