//! The levels of a clock that a write can select.
//!
//! A fine-grained clock has two, its ends. The driver lists the present value between them, under a number that
//! a write takes for the upper end. Each function takes an [`argument`].

use smitap_core::decode::levels;
use smitap_core::{Gap, Key, Metric, Raw};

use crate::device::Device;

const FINE_GRAINED: u32 = 1 << 16;

/// By the `clk` index. The PCIe levels are no clock, and have events of their own.
pub(crate) const LEVEL_FILES: [&str; 11] = [
    "pp_dpm_sclk",
    "pp_dpm_sclk",
    "pp_dpm_fclk",
    "pp_dpm_dcefclk",
    "pp_dpm_socclk",
    "pp_dpm_mclk",
    "",
    "pp_dpm_vclk",
    "pp_dpm_vclk1",
    "pp_dpm_dclk",
    "pp_dpm_dclk1",
];

/// The number of the level that the name asks for, if any, and whether the device's clock is fine-grained.
pub(crate) fn argument(key: Key, device: &Device) -> u32 {
    let [clock, level, _] = key.indices();
    let file = LEVEL_FILES[if key.metric() == Metric::PowerCapDpm { 0 } else { clock.into() }];
    let arch = device.arch.as_deref().unwrap_or_default();
    let is_apu = ["gfx1033", "gfx1035", "gfx1036", "gfx1037", "gfx1103", "gfx115"]
        .iter()
        .any(|apu| arch.starts_with(apu));
    let fine_grained = match file {
        // On Raven and Renoir a write can select the middle line.
        _ if matches!(arch, "gfx902" | "gfx909" | "gfx90c") => false,
        "pp_dpm_sclk" => true,
        "pp_dpm_mclk" => false,
        _ => !device.instinct && !is_apu,
    };
    u32::from(level) | if fine_grained { FINE_GRAINED } else { 0 }
}

/// Whether the second line is no level.
fn has_middle(file: &[u8], argument: u32) -> bool {
    argument & FINE_GRAINED != 0 && levels::count(file, 0) == Ok(3)
}

pub(crate) fn count(file: &[u8], argument: u32) -> Raw {
    if has_middle(file, argument) { Ok(2) } else { levels::count(file, 0) }
}

pub(crate) fn last_number(file: &[u8], argument: u32) -> Raw {
    if has_middle(file, argument) { Ok(1) } else { levels::last_number(file, 0) }
}

/// A level in MHz.
pub(crate) fn level(file: &[u8], argument: u32) -> Raw {
    let number = argument & !FINE_GRAINED;
    levels::level(file, if has_middle(file, argument) { 2 * number } else { number })
}

/// The number of the level in use. A clock between its ends is at none.
pub(crate) fn current_number(file: &[u8], argument: u32) -> Raw {
    match (levels::current_number(file, 0)?, has_middle(file, argument)) {
        (1, true) => Err(Gap::Unsupported),
        (line, true) => Ok(line / 2),
        (line, false) => Ok(line),
    }
}
