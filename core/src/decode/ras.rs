//! The files under `ras/`: error counts, enabled blocks and bad pages.

use super::text::{self, lines, words};
use crate::{Gap, Raw};

/// Whether a block's error counts are to be read from this file, given the `names` of all files in its folder. With a
/// recent driver MI300 has `aca_BLOCK`, and a `BLOCK_err_count` beside it counts the same errors.
pub fn holds_counts(name: &str, names: &[impl AsRef<str>]) -> bool {
    let has_aca = |block| names.iter().any(|other| other.as_ref().strip_prefix("aca_") == Some(block));
    name.starts_with("aca_") || name.strip_suffix("_err_count").is_some_and(|block| !has_aca(block))
}

/// A block's correctable (0), uncorrectable (1) or deferred (2) errors.
pub fn error_count(file: &[u8], class: u32) -> Raw {
    if text::trim(file) == b"Query currently inaccessible" {
        return Err(Gap::Busy);
    }
    let correctable = text::named(file, b"ce").unwrap_or(Err(Gap::Malformed))?;
    match class {
        0 => Ok(correctable),
        1 => text::named(file, b"ue").unwrap_or(Err(Gap::Malformed)),
        // The driver leaves the line out for a block in which it defers no error.
        _ => text::named(file, b"de").unwrap_or(Ok(0)),
    }
}

/// Errors of one class in the files of several blocks, with a form feed after each file.
pub fn error_total(files: &[u8], class: u32) -> Raw {
    let files = files.strip_suffix(b"\x0c").ok_or(Gap::Unsupported)?;
    files
        .split(|byte| *byte == b'\x0c')
        .try_fold(0i64, |sum, file| sum.checked_add(error_count(file, class)?).ok_or(Gap::Malformed))
}

/// A block's bit of `ras/features`, as AMD SMI's states: 6 enabled, 1 disabled.
pub fn block_state(file: &[u8], block: u32) -> Raw {
    let mask = text::last_number(file, 0)?;
    Ok(if mask.checked_shr(block).unwrap_or(0) & 1 == 1 { 6 } else { 1 })
}

/// A line such as `0x00000001 : 0x00001000 : R` as its page, size and state.
fn bad_page(line: &[u8]) -> Result<[i64; 3], Gap> {
    let mut words = words(line);
    let mut next = || words.next().ok_or(Gap::Malformed);
    Ok([text::integer(next()?)?, text::integer(next()?)?, text::choice(next()?, &["R", "P", "F"])?])
}

/// How many pages are bad (0), or bad and already reserved (1).
pub fn bad_page_count(file: &[u8], reserved_only: u32) -> Raw {
    lines(file)
        .try_fold(0, |count, line| Ok(count + i64::from(bad_page(line)?[2] == 0 || reserved_only == 0)))
}

/// Part `argument % 4` (page, size, state) of bad page `argument / 4`.
pub fn bad_page_part(file: &[u8], argument: u32) -> Raw {
    let page = bad_page(lines(file).nth(argument as usize / 4).ok_or(Gap::Unsupported)?)?;
    page.get(argument as usize % 4).copied().ok_or(Gap::Unsupported)
}
