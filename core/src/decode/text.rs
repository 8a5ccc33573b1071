//! Files that hold one number, one line of text, or named numbers.
//!
//! The functions that end in a `u32` have the shape of [`Locator`](crate::Locator)'s.

use crate::{Gap, Raw};

/// Drops the blanks, line ends and zero bytes around a text.
pub fn trim(mut text: &[u8]) -> &[u8] {
    while let [0 | b'\t'..=b'\r' | b' ', rest @ ..] | [rest @ .., 0 | b'\t'..=b'\r' | b' '] = text {
        text = rest;
    }
    text
}

/// The lines that are not blank, trimmed.
pub fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| *byte == b'\n').map(trim).filter(|line| !line.is_empty())
}

/// The words of a text. A colon or a comma ends a word too.
pub fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| matches!(byte, 0 | b'\t'..=b'\r' | b' ' | b':' | b',')).filter(|word| !word.is_empty())
}

/// A number of one or more digits and nothing else.
#[inline]
pub fn digits(text: &[u8], radix: u8) -> Option<u64> {
    text.first()?;
    text.iter().try_fold(0u64, |number, byte| {
        let digit = match byte {
            b'0'..=b'9' => byte - b'0',
            b'a'..=b'f' | b'A'..=b'F' if radix == 16 => (byte | 0x20) - b'a' + 10,
            _ => return None,
        };
        number.checked_mul(radix.into())?.checked_add(digit.into())
    })
}

/// A decimal word, or a hexadecimal one after `0x`. One with the top bit set keeps its bits.
#[inline]
pub fn integer(word: &[u8]) -> Raw {
    let number = match word {
        [b'0', b'x', rest @ ..] => digits(rest, 16).map(|number| number as i64),
        [b'-', rest @ ..] => digits(rest, 10).and_then(|number| 0i64.checked_sub_unsigned(number)),
        _ => digits(word, 10).map(|number| number as i64),
    };
    number.ok_or(Gap::Malformed)
}

/// The first line, which must not be blank.
#[inline]
pub fn first_line(text: &[u8], _: u32) -> Result<&[u8], Gap> {
    let line = text.split(|byte| *byte == b'\n').next().map(trim);
    line.filter(|line| !line.is_empty()).ok_or(Gap::Malformed)
}

/// A label such as a serial number, which boards without one leave blank.
pub fn label(text: &[u8], _: u32) -> Result<&[u8], Gap> {
    first_line(text, 0).map_err(|_| Gap::Unsupported)
}

/// The file's one number.
pub fn number(text: &[u8], _: u32) -> Raw {
    // This is the fast path for the form that the driver writes. Eighteen digits cannot overflow.
    if let [digits @ .., b'\n'] = text
        && (1..=18).contains(&digits.len())
        && let Some(number) = digits
            .iter()
            .try_fold(0, |number, byte| byte.is_ascii_digit().then(|| number * 10 + i64::from(byte - b'0')))
    {
        return Ok(number);
    }
    integer(first_line(text, 0)?)
}

/// The file's one number, from a sensor that gives all ones when it has none.
pub fn sensor(text: &[u8], _: u32) -> Raw {
    number(text, 0).and_then(|value| match value {
        -1 | 0xffff | 0xffff_ffff => Err(Gap::Unsupported),
        _ => Ok(value),
    })
}

/// The file's one number, from a source that gives 0 or all ones when it has none.
pub fn nonzero(text: &[u8], _: u32) -> Raw {
    sensor(text, 0).and_then(|value| if value == 0 { Err(Gap::Unsupported) } else { Ok(value) })
}

/// The word at a position, as a number.
pub fn nth_number(text: &[u8], position: u32) -> Raw {
    integer(words(text).nth(position as usize).ok_or(Gap::Malformed)?)
}

/// The number that ends the first line, as in `feature mask: 0x000000ef`.
pub fn last_number(text: &[u8], _: u32) -> Raw {
    integer(words(first_line(text, 0)?).last().ok_or(Gap::Malformed)?)
}

/// The number on the line that starts with a name, as in `ue: 3` or `location_id 1280`.
pub fn named(text: &[u8], name: &[u8]) -> Option<Raw> {
    lines(text).find_map(|line| {
        let mut words = words(line);
        (words.next()? == name).then(|| words.next().map_or(Err(Gap::Malformed), integer))
    })
}

/// The position of the file's one word in a list.
pub fn choice(text: &[u8], choices: &[&str]) -> Raw {
    let word = first_line(text, 0)?;
    let position = choices.iter().position(|choice| choice.as_bytes().eq_ignore_ascii_case(word));
    position.map(|position| position as i64).ok_or(Gap::Malformed)
}

/// The makers that the driver names, in the order of ROCm 6.4's enum.
const VRAM_VENDORS: [&str; 10] =
    ["SAMSUNG", "INFINEON", "ELPIDA", "ETRON", "NANYA", "HYNIX", "MOSEL", "WINBOND", "ESMT", "MICRON"];

/// The number of the VRAM's maker. The driver writes `unknown` for any other.
pub fn vram_vendor_id(text: &[u8], _: u32) -> Raw {
    choice(text, &VRAM_VENDORS).map_err(|_| Gap::Unsupported)
}

/// The VRAM's maker in capitals, which is the form that PAPI hashes.
pub fn vram_vendor(text: &[u8], _: u32) -> Result<&[u8], Gap> {
    VRAM_VENDORS.get(vram_vendor_id(text, 0)? as usize).map(|name| name.as_bytes()).ok_or(Gap::Unsupported)
}

/// `16.0 GT/s PCIe` or `2.5GT/s`, in MT/s.
pub fn link_speed(text: &[u8], _: u32) -> Raw {
    let line = first_line(text, 0)?;
    if line.starts_with(b"Unknown") {
        return Err(Gap::Unsupported);
    }
    let number = line.split(|byte| *byte == b'G').next().filter(|number| number.len() < line.len());
    let tenths = match trim(number.ok_or(Gap::Malformed)?) {
        [whole @ .., b'.', tenth @ b'0'..=b'9'] => digits(whole, 10).zip(Some(tenth - b'0')),
        whole => digits(whole, 10).zip(Some(0)),
    };
    let (whole, tenth) = tenths.filter(|(whole, _)| *whole < 1 << 20).ok_or(Gap::Malformed)?;
    Ok(whole as i64 * 1000 + i64::from(tenth) * 100)
}

/// The speed of each PCIe generation from the first, in MT/s.
pub const PCIE_SPEEDS: [i64; 6] = [2500, 5000, 8000, 16_000, 32_000, 64_000];

/// The PCIe generation of a speed written as for [`link_speed`].
pub fn link_generation(text: &[u8], _: u32) -> Raw {
    let speed = link_speed(text, 0)?;
    PCIE_SPEEDS.iter().position(|known| *known == speed).map(|at| at as i64 + 1).ok_or(Gap::Unsupported)
}

/// The 64-bit djb2 hash, which is how PAPI turns text into a value.
pub fn hash(text: &[u8]) -> i64 {
    text.iter().fold(5381i64, |hash, byte| hash.wrapping_mul(33).wrapping_add((*byte).into()))
}
