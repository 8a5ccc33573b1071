//! The range that the graphics clock is held to, in `pp_od_clk_voltage`.

use std::ops::RangeInclusive;

use smitap_core::decode::text::words;
use smitap_core::{Gap, Raw};

use super::overdrive;

/// The driver passes a limit to the firmware in 16 bits.
const HIGHEST_MHZ: i64 = u16::MAX as i64;
const UPPER: u32 = 1 << 8;

/// The lower and the upper end in MHz. Cards before Vega 20 list states with a voltage for each, and RDNA 4 has only
/// an offset, so neither has such a range.
pub(super) fn ends(file: &[u8]) -> Result<[i64; 2], Gap> {
    if overdrive::section(file, &[b"OD_SCLK:"]).any(|line| words(line).count() > 2) {
        return Err(Gap::Unsupported);
    }
    Ok([overdrive::setting(file, 0)?, overdrive::setting(file, UPPER)?])
}

pub(crate) fn upper_end(file: &[u8], _: u32) -> Raw {
    ends(file).map(|[_, upper]| upper)
}

/// What the upper end may be set to. An Instinct does not state its highest clock, which shows only while the
/// driver controls the clocks. At other times the driver has to judge.
pub(super) fn range(file: &[u8], is_automatic: bool) -> Result<RangeInclusive<i64>, Gap> {
    let [lower, upper] = ends(file)?;
    let lowest = overdrive::limit(file, 0).unwrap_or(0).max(lower + 1);
    Ok(lowest..=overdrive::limit(file, UPPER).unwrap_or(if is_automatic { upper } else { HIGHEST_MHZ }))
}
