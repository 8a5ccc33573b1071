//! Turns the names of ranges into names that regions can have.

use std::fmt::Write;
use std::hash::{DefaultHasher, Hasher};

use smitap::MAX_REGION_NAME_BYTES;

/// What PyTorch's `emit_nvtx` puts before the numbers that differ at each call of an operator. The last two are
/// those of its early releases.
const SERIAL_NUMBERS: [&[u8]; 4] = [b", seq = ", b", op_id = ", b", seq=", b", stashed seq="];
/// It comes last, and is followed by a list of earlier operators' numbers.
const INPUT_NUMBERS: &[u8] = b", input_op_ids = [";

/// The name without PyTorch's serial numbers, if it has any. The sizes of an operator's tensors stay.
pub fn without_serial_numbers(name: &[u8]) -> Option<Vec<u8>> {
    let (mut kept, mut rest) = (Vec::new(), name);
    while let Some(comma) = rest.iter().position(|byte| *byte == b',') {
        let (before, field) = rest.split_at(comma);
        kept.extend(before);
        rest = after_serial_number(field).unwrap_or_else(|| {
            kept.push(b',');
            &field[1..]
        });
    }
    (kept.len() + rest.len() < name.len()).then(|| [&kept, rest].concat())
}

/// What follows the field that `text` starts with, if that field is a serial number.
fn after_serial_number(text: &[u8]) -> Option<&[u8]> {
    if text.starts_with(INPUT_NUMBERS) && text.ends_with(b"]") {
        return Some(&[]);
    }
    let number = SERIAL_NUMBERS.iter().find_map(|label| text.strip_prefix(*label))?;
    let (digits, rest) = number.split_at(number.iter().take_while(|byte| byte.is_ascii_digit()).count());
    (!digits.is_empty() && matches!(rest, [] | [b',', ..])).then_some(rest)
}

/// A name with `\xNN` for each byte that is not UTF-8. If it is too long, a hash of all of it replaces its end.
pub fn usable_name(name: &[u8]) -> String {
    let mut text = String::new();
    for chunk in name[..name.len().min(MAX_REGION_NAME_BYTES + 1)].utf8_chunks() {
        text.push_str(chunk.valid());
        chunk.invalid().iter().for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
    }
    if text.len() > MAX_REGION_NAME_BYTES {
        // Its keys are fixed, so all ranks and runs get the same name.
        let mut hasher = DefaultHasher::new();
        hasher.write(name);
        let ending = format!("...{:016x}", hasher.finish());
        let fits = (0..=MAX_REGION_NAME_BYTES - ending.len()).rfind(|at| text.is_char_boundary(*at));
        text.replace_range(fits.unwrap_or(0).., &ending);
    }
    text
}
