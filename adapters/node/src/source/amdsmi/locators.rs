//! Taking one value out of a struct that the library filled.
//!
//! The functions that end in a `u32` have the shape of a [`Locator`](smitap_core::Locator)'s. That number is a
//! member's [`place`], or the [`pack`]ed indices of the event's name.

use smitap_core::decode::text;
use smitap_core::{Gap, Raw};

use super::functions::status;
use super::structs::*;

/// An offset and a width in one number.
pub(super) fn place(offset: usize, width: u16) -> u32 {
    (offset as u32) << 10 | u32::from(width)
}

/// The place of a member that has never moved, this many bytes on.
pub(super) fn spot(member: Member, beyond: usize) -> u32 {
    let (offset, width) = member[0].1;
    place(usize::from(offset) + beyond, width)
}

fn stride(array: Member) -> usize {
    array[0].1.1.into()
}

pub(super) fn pack([first, second, third]: [u16; 3]) -> u32 {
    u32::from_le_bytes([first as u8, second as u8, third as u8, 0])
}

pub(super) fn unpack(indices: u32) -> [usize; 3] {
    let [first, second, third, _] = indices.to_le_bytes();
    [first, second, third].map(usize::from)
}

/// The bytes at a place. A list's answer ends with its last record, so a place beyond that has no value.
fn slice(bytes: &[u8], place: u32) -> Result<&[u8], Gap> {
    let (offset, width) = (place as usize >> 10, place as usize & 0x3ff);
    bytes.get(offset..offset + width).ok_or(Gap::Unsupported)
}

/// A number whose every value has a meaning.
pub(super) fn bits(bytes: &[u8], place: u32) -> Raw {
    Ok(slice(bytes, place)?.iter().rfold(0, |number, byte| number << 8 | i64::from(*byte)))
}

/// An element of an array, or with 0 a plain member, that has never moved.
pub(super) fn member(bytes: &[u8], member: Member, element: usize) -> Raw {
    bits(bytes, spot(member, element * stride(member)))
}

/// A number that is all ones when there is none.
pub(super) fn number(bytes: &[u8], place: u32) -> Raw {
    if slice(bytes, place)?.iter().all(|byte| *byte == 0xff) {
        Err(Gap::Unsupported)
    } else {
        bits(bytes, place)
    }
}

/// A number that may also be all ones at the width of a narrower field that it was copied from.
pub(super) fn sensor(bytes: &[u8], place: u32) -> Raw {
    unless(number(bytes, place), |value| matches!(value, 0xffff | 0xffff_ffff))
}

/// A number that the library leaves at 0 when it cannot read it.
pub(super) fn nonzero(bytes: &[u8], place: u32) -> Raw {
    unless(sensor(bytes, place), |value| value == 0)
}

fn unless(raw: Raw, missing: impl Fn(i64) -> bool) -> Raw {
    raw.and_then(|value| if missing(value) { Err(Gap::Unsupported) } else { Ok(value) })
}

pub(super) fn string(bytes: &[u8], place: u32) -> Result<&[u8], Gap> {
    let letters = text::trim(slice(bytes, place)?.split(|byte| *byte == 0).next().unwrap_or_default());
    let stands_in = [&b""[..], b"N/A", b"unknown"].iter().any(|word| word.eq_ignore_ascii_case(letters));
    if stands_in { Err(Gap::Unsupported) } else { Ok(letters) }
}

pub(super) fn string_length(bytes: &[u8], place: u32) -> Raw {
    string(bytes, place).map(|letters| letters.len() as i64)
}

pub(super) fn vram_vendor(bytes: &[u8], place: u32) -> Result<&[u8], Gap> {
    text::vram_vendor(string(bytes, place)?, 0)
}

pub(super) fn vram_vendor_id(bytes: &[u8], place: u32) -> Raw {
    text::vram_vendor_id(string(bytes, place)?, 0)
}

/// `pcie_bw` holds the messages received, those sent, and the largest payload.
pub(super) fn traffic<const POSITION: u32>(file: &[u8], _: u32) -> Raw {
    text::nth_number(text::label(file, 0)?, POSITION)
}

/// The lowest power cap. 0 is a real limit there, provided that the library has read the range at all.
pub(super) fn lowest_cap(bytes: &[u8], place: u32) -> Raw {
    nonzero(bytes, spot(CAP_MAX, 0)).and(sensor(bytes, place))
}

pub(super) fn performance_level(bytes: &[u8], place: u32) -> Raw {
    unless(number(bytes, place), |level| level == 0x100)
}

pub(super) fn form_factor(bytes: &[u8], place: u32) -> Raw {
    nonzero(bytes, spot(PCIE_SPEED, 0)).and(unless(number(bytes, place), |form| form > 2))
}

/// The kernel gives 255 for a width that it does not know.
pub(super) fn lanes(bytes: &[u8], place: u32) -> Raw {
    unless(nonzero(bytes, place), |lanes| lanes > 32)
}

/// `current` is a position in the list, and a policy is its id and then its name.
pub(super) fn policy_in_use(bytes: &[u8], list: u32) -> Raw {
    let count = member(bytes, POLICY_COUNT, 0)?;
    let current = unless(member(bytes, POLICY_CURRENT, 0), |current| current >= count)? as usize;
    // When the names grew, the library went on writing short ones for a while. The second name then
    // begins where the first would have its unused end.
    let (start, short) = (list as usize >> 10, stride(POLICY_LIST));
    let stride = if bits(bytes, place(start + short + 4, 1))? != 0 { short } else { list as usize & 0x3ff };
    number(bytes, place(start + current * stride, 4))
}

pub(super) fn eeprom_state(bytes: &[u8], place: u32) -> Raw {
    Ok((bits(bytes, place)? == i64::from(status::CORRUPTED_EEPROM)).into())
}

pub(super) fn list_length(bytes: &[u8]) -> u32 {
    member(bytes, U32, 0).unwrap_or(0) as u32
}

/// Bad pages that are out of use, whose status is 0.
pub(super) fn reserved_pages(bytes: &[u8], _: u32) -> Raw {
    let pages = bytes[RECORDS..].chunks_exact(PAGE[0].1.into());
    Ok(pages.filter(|page| member(page, PAGE_STATUS, 0) == Ok(0)).count() as i64)
}

/// The version of the firmware that an event's name chooses. The name counts from 0, and the library from 1.
pub(super) fn named_firmware(bytes: &[u8], indices: u32) -> Raw {
    firmware(bytes, indices + 1)
}

/// The driver shows 0 for firmware that is not loaded.
pub(super) fn firmware(bytes: &[u8], id: u32) -> Raw {
    let mut entries =
        (0..member(bytes, FIRMWARE_COUNT, 0)? as usize).map(|entry| entry * stride(FIRMWARE_LIST));
    let found = entries.find(|entry| bits(bytes, spot(FIRMWARE_ID, *entry)) == Ok(id.into()));
    nonzero(bytes, spot(FIRMWARE_VERSION, found.ok_or(Gap::Unsupported)?))
}

/// A member of the cache whose level, type and position are the name's.
fn cache(bytes: &[u8], indices: u32, wanted: Member) -> Raw {
    const DATA: i64 = 2;
    const INSTRUCTIONS: i64 = 4;
    let [level, kind, position] = unpack(indices);
    let part = |part| number(bytes, spot(part, position * stride(CACHE_LIST)));
    let holds = part(CACHE_PROPERTIES)? & (DATA | INSTRUCTIONS);
    let its_kind = [INSTRUCTIONS, DATA].iter().position(|only| *only == holds).unwrap_or(2);
    let listed = position < member(bytes, CACHE_COUNT, 0)? as usize;
    if listed && its_kind == kind && part(CACHE_LEVEL)? == level as i64 {
        part(wanted)
    } else {
        Err(Gap::Unsupported)
    }
}

pub(super) fn cache_size(bytes: &[u8], indices: u32) -> Raw {
    cache(bytes, indices, CACHE_SIZE)
}

pub(super) fn cache_sharers(bytes: &[u8], indices: u32) -> Raw {
    cache(bytes, indices, CACHE_SHARERS)
}

pub(super) fn cache_instances(bytes: &[u8], indices: u32) -> Raw {
    cache(bytes, indices, CACHE_INSTANCES)
}

/// `amdsmi_frequencies_t`, whose list starts with the deep sleep level when there is one.
pub(super) mod level {
    use super::*;

    /// The positions of the numbered levels.
    fn numbered(bytes: &[u8]) -> Result<std::ops::Range<usize>, Gap> {
        let end = unless(member(bytes, LEVELS_COUNT, 0), |count| !(1..=33).contains(&count))? as usize;
        Ok((member(bytes, LEVELS_SLEEP, 0)? != 0).into()..end)
    }

    fn in_use(bytes: &[u8]) -> Result<usize, Gap> {
        let end = numbered(bytes)?.end as i64;
        Ok(unless(member(bytes, LEVELS_CURRENT, 0), |position| position >= end)? as usize)
    }

    pub fn count(bytes: &[u8], _: u32) -> Raw {
        Ok(numbered(bytes)?.len() as i64)
    }

    /// The element for the level in use, of the array at this place.
    pub fn current(bytes: &[u8], array: u32) -> Raw {
        number(bytes, array + place(in_use(bytes)? * (array as usize & 0x3ff), 0))
    }

    pub fn sleep(bytes: &[u8], _: u32) -> Raw {
        if numbered(bytes)?.start == 1 { member(bytes, LEVELS_LIST, 0) } else { Err(Gap::Unsupported) }
    }

    /// Only the ends count: a fine-grained clock lists its present value between them.
    fn ends(bytes: &[u8]) -> Result<(i64, i64), Gap> {
        let levels = Some(numbered(bytes)?).filter(|levels| !levels.is_empty()).ok_or(Gap::Unsupported)?;
        Ok((member(bytes, LEVELS_LIST, levels.start)?, member(bytes, LEVELS_LIST, levels.end - 1)?))
    }

    pub fn lowest(bytes: &[u8], _: u32) -> Raw {
        ends(bytes).map(|(first, last)| first.min(last))
    }

    pub fn highest(bytes: &[u8], _: u32) -> Raw {
        ends(bytes).map(|(first, last)| first.max(last))
    }
}

/// A CPU's power. Between ROCm 7.0 and 7.13 the library gave it in watts for a while, also as a `double`.
/// No socket draws under 2 W or over 2 kW, so the size tells the unit.
pub(super) fn milliwatts(bytes: &[u8], place: u32) -> Raw {
    let value = match number(bytes, place)? {
        // A call that fills 32 bits leaves all ones above them.
        whole if whole >> 32 == -1 => f64::from(whole as u32),
        double => f64::from_bits(double as u64),
    };
    rounded(if value < 2000.0 { value * 1000.0 } else { value })
}

/// The firmware answers 0 for an empty slot.
pub(super) fn dimm_degrees(bytes: &[u8], place: u32) -> Raw {
    rounded(f32::from_bits(nonzero(bytes, place)? as u32).into())
}

pub(super) fn dimm_milliwatts(bytes: &[u8], place: u32) -> Raw {
    unless(bit_field::<0, 15>(bytes, place), |milliwatts| milliwatts == 0)
}

fn rounded(value: f64) -> Raw {
    if value.abs() < 1e9 { Ok(value.round() as i64) } else { Err(Gap::Malformed) }
}

/// A bit field of this many bits, from this one.
pub(super) fn bit_field<const FIRST: u32, const BITS: u32>(bytes: &[u8], place: u32) -> Raw {
    Ok(bits(bytes, place)? >> FIRST & ((1 << BITS) - 1))
}

pub(super) fn smu_version(bytes: &[u8], _: u32) -> Raw {
    [SMU_MAJOR, SMU_MINOR, SMU_DEBUG]
        .iter()
        .try_fold(0, |version, part| Ok(version << 8 | member(bytes, part, 0)?))
}

/// The element of an array of u32 that the name's first index chooses.
pub(super) fn nth_word(bytes: &[u8], indices: u32) -> Raw {
    member(bytes, U32, unpack(indices)[0])
}
