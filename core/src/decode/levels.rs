//! `pp_dpm_*` and `pp_power_profile_mode`: lists in which a star marks the entry in use.

use super::text::{self, digits, lines, words};
use crate::{Gap, Raw};

/// A line such as `1: 1850Mhz *`, `S: 19Mhz *` or `0: 2.5GT/s, x8 619Mhz`.
#[derive(Clone, Copy)]
struct Level<'a> {
    label: Label,
    line: &'a [u8],
}

#[derive(Clone, Copy, PartialEq)]
enum Label {
    Number,
    /// The deep sleep line.
    Sleep,
    /// An APU adds a line such as `1066Mhz *` while its clock matches no level.
    None,
}

impl<'a> Level<'a> {
    fn in_use(&self) -> bool {
        self.line.ends_with(b"*")
    }

    fn word(self, position: usize) -> Result<&'a [u8], Gap> {
        let position = position.saturating_sub((self.label == Label::None).into());
        let word = words(self.line).nth(position).ok_or(Gap::Malformed)?;
        Ok(word.strip_suffix(b"*").unwrap_or(word))
    }

    fn megahertz(self) -> Raw {
        match self.word(1)? {
            [number @ .., b'M', b'h' | b'H', b'z'] => text::integer(number),
            _ => Err(Gap::Malformed),
        }
    }
}

/// The file's levels, or an error if any line is no level. A clock that the chip lacks has an empty file.
fn levels(file: &[u8]) -> Result<impl Iterator<Item = Level<'_>>, Gap> {
    fn parse(line: &[u8]) -> Option<Level<'_>> {
        let mut words = words(line);
        let label = match (words.next()?, words.next()) {
            (b"S", Some(_)) => Label::Sleep,
            (first, Some(_)) if digits(first, 10).is_some() => Label::Number,
            _ => Label::None,
        };
        Some(Level { label, line })
            .filter(|level| label != Label::None || level.in_use() && level.megahertz().is_ok())
    }
    lines(file).next().ok_or(Gap::Unsupported)?;
    let sound = lines(file).all(|line| parse(line).is_some());
    sound.then(|| lines(file).filter_map(parse)).ok_or(Gap::Malformed)
}

/// The levels that have a number, which is their place in this list. The printed labels will not do: Linux 7.2 starts
/// them at 1 during deep sleep, while a write still counts from 0.
fn numbered(file: &[u8]) -> Result<impl Iterator<Item = Level<'_>>, Gap> {
    Ok(levels(file)?.filter(|level| level.label == Label::Number))
}

/// The level that has a star. Some drivers star every level that matches the link, and those have equal values.
fn in_use(file: &[u8]) -> Result<Level<'_>, Gap> {
    levels(file)?.find(Level::in_use).ok_or(Gap::Unsupported)
}

/// How many numbered levels there are.
pub fn count(file: &[u8], _: u32) -> Raw {
    Ok(numbered(file)?.count() as i64)
}

/// The number of the last level.
pub fn last_number(file: &[u8], _: u32) -> Raw {
    numbered(file)?.count().checked_sub(1).map(|number| number as i64).ok_or(Gap::Unsupported)
}

/// The level with this number, in MHz.
pub fn level(file: &[u8], number: u32) -> Raw {
    numbered(file)?.nth(number as usize).ok_or(Gap::Unsupported)?.megahertz()
}

/// The level in use, deep sleep included, in MHz.
pub fn current(file: &[u8], _: u32) -> Raw {
    in_use(file)?.megahertz()
}

/// The number of the level in use. Deep sleep has none, nor has a clock between two levels.
pub fn current_number(file: &[u8], _: u32) -> Raw {
    numbered(file)?.position(|level| level.in_use()).map(|number| number as i64).ok_or(Gap::Unsupported)
}

/// The deep sleep level in MHz.
pub fn sleep(file: &[u8], _: u32) -> Raw {
    levels(file)?.find(|level| level.label == Label::Sleep).ok_or(Gap::Unsupported)?.megahertz()
}

/// The lowest (0) or highest (1) level in MHz. Only the ends count: a fine-grained clock lists its
/// present value between them, even when that is below the first.
pub fn bound(file: &[u8], highest: u32) -> Raw {
    let mut levels = numbered(file)?;
    let first = levels.next().ok_or(Gap::Unsupported)?.megahertz()?;
    let last = levels.last().map_or(Ok(first), Level::megahertz)?;
    Ok(if highest == 1 { first.max(last) } else { first.min(last) })
}

/// The speed of the link level in use, in MT/s.
pub fn link_rate(file: &[u8], _: u32) -> Raw {
    text::link_speed(in_use(file)?.word(1)?, 0)
}

/// The width of the link level in use.
pub fn link_lanes(file: &[u8], _: u32) -> Raw {
    text::integer(in_use(file)?.word(2)?.strip_prefix(b"x").ok_or(Gap::Malformed)?)
}

/// The profiles that AMD SMI has a preset bit for, from bit 0.
const PRESETS: [&[u8]; 7] =
    [b"CUSTOM", b"VIDEO", b"POWER_SAVING", b"COMPUTE", b"VR", b"3D_FULL_SCREEN", b"BOOTUP_DEFAULT"];

/// Each profile's name, and whether it is in use. A profile is a number and then a name in capitals,
/// whether the chip lists one on each line or all on the first.
fn profiles(file: &[u8]) -> impl Iterator<Item = (&[u8], bool)> {
    lines(file).flat_map(|line| {
        let following = words(line).skip(2).map(Some).chain([None]);
        words(line).zip(words(line).skip(1)).zip(following).filter_map(|((number, word), next)| {
            let name = word.strip_suffix(b"*").unwrap_or(word);
            let named = name.iter().any(u8::is_ascii_uppercase)
                && name.iter().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
            (named && digits(number, 10).is_some()).then_some((name, name != word || next == Some(b"*")))
        })
    })
}

/// How many power profiles there are.
pub fn profile_count(file: &[u8], _: u32) -> Raw {
    Some(profiles(file).count() as i64).filter(|count| *count > 0).ok_or(Gap::Unsupported)
}

/// AMD SMI's preset bit for the power profile in use.
pub fn profile_in_use(file: &[u8], _: u32) -> Raw {
    let (name, _) = profiles(file).find(|(_, in_use)| *in_use).ok_or(Gap::Unsupported)?;
    PRESETS.iter().position(|preset| *preset == name).map(|bit| 1 << bit).ok_or(Gap::Unsupported)
}
