//! `pp_od_clk_voltage`. `amdsmi_get_gpu_od_volt_info` cannot be used for it: every release fills the struct
//! with ranges of 16 bytes where its header has 32, and none fills the voltage curve.
//!
//! Each function takes the packed indices of the event's name, and gives MHz or mV.

use smitap_core::decode::text::{self, lines, words};
use smitap_core::{Gap, Raw};

pub(crate) const FILE: &str = "pp_od_clk_voltage";

/// The lines under the first of some titles that is there.
pub(super) fn section<'a>(file: &'a [u8], titles: &[&[u8]]) -> impl Iterator<Item = &'a [u8]> {
    let body = lines(file).skip_while(|line| !titles.contains(line)).skip(1);
    body.take_while(|line| !line.ends_with(b":"))
}

/// A word such as `800Mhz` or `750mV`, counted after the line's label.
fn amount(line: Option<&[u8]>, position: u8) -> Raw {
    let word = words(line.ok_or(Gap::Unsupported)?).nth(1 + usize::from(position)).ok_or(Gap::Malformed)?;
    let digits = word.iter().position(u8::is_ascii_alphabetic).ok_or(Gap::Malformed)?;
    text::integer(&word[..digits])
}

fn labelled<'a>(mut lines: impl Iterator<Item = &'a [u8]>, label: &[u8]) -> Option<&'a [u8]> {
    lines.find(|line| words(line).next() == Some(label))
}

/// Both ends of the range under a title.
pub(super) fn ends(file: &[u8], title: &[u8]) -> Option<[i64; 2]> {
    let end = |label| amount(labelled(section(file, &[title]), label), 0).ok();
    Some([end(b"0")?, end(b"1")?])
}

/// An end of a clock's range as it is set. Some chips list only the upper one.
pub(crate) fn setting(file: &[u8], indices: u32) -> Raw {
    let [clock, upper, ..] = indices.to_le_bytes();
    let titles: [&[u8]; 2] = if clock == 0 { [b"OD_SCLK:", b"GFXCLK:"] } else { [b"OD_MCLK:", b"MCLK:"] };
    let levels = section(file, &titles);
    amount(
        if upper == 1 {
            levels.last().filter(|line| !line.starts_with(b"0:"))
        } else {
            labelled(levels, b"0")
        },
        0,
    )
}

pub(crate) fn limit(file: &[u8], indices: u32) -> Raw {
    let [clock, end, ..] = indices.to_le_bytes();
    amount(labelled(section(file, &[b"OD_RANGE:"]), if clock == 0 { b"SCLK" } else { b"MCLK" }), end)
}

/// A point's clock (0) or voltage (1).
pub(crate) fn point<const PART: u8>(file: &[u8], point: u32) -> Raw {
    amount(labelled(section(file, &[b"OD_VDDC_CURVE:"]), &[b'0' + point as u8]), PART)
}

fn regions<'a>(file: &'a [u8], label: &[u8]) -> impl Iterator<Item = &'a [u8]> {
    section(file, &[b"OD_RANGE:"]).filter(move |line| line.starts_with(label))
}

const REGION_LABELS: [&[u8]; 2] = [b"VDDC_CURVE_SCLK[", b"VDDC_CURVE_VOLT["];

pub(crate) fn region_count(file: &[u8], _: u32) -> Raw {
    Some(regions(file, REGION_LABELS[0]).count() as i64).filter(|count| *count > 0).ok_or(Gap::Unsupported)
}

/// An end of a region's clock (0) or voltage (1).
pub(crate) fn region<const PART: usize>(file: &[u8], indices: u32) -> Raw {
    let [end, region, ..] = indices.to_le_bytes();
    amount(regions(file, REGION_LABELS[PART]).nth(region.into()), end)
}
