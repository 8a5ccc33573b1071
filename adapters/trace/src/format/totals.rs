//! The totals that a finished trace carries in its last bytes, where a reader finds them without passing the samples.
//!
//! They are the last field of the trace's last block: the deflated totals, and then a [`Footer`].

use std::io;

use smitap_regions::account::Totals;
use smitap_regions::account::packing::{LAYOUT, Packed, unpacked};
use smitap_regions::frame::Ending;
use zlib_rs::crc32::crc32;

use super::deflation::{deflated, inflate};

const MAGIC: u64 = u64::from_le_bytes(*b"smitotal");
const FOOTER_BYTES: usize = 7 * 8;
/// Larger totals are left out, so that the last block stays below the limit of a packet.
const MAX_DEFLATED_BYTES: usize = 8 << 20;
const MAX_BYTES: usize = 64 << 20;
/// A trace of up to this size is checked whole, which takes less time than reading its header.
const CHECKED_BYTES: u64 = 1 << 20;
const LEVEL: i32 = 2;

/// Reads so many bytes at a place in a file.
pub type ReadAt<'a> = &'a dyn Fn(u64, usize) -> io::Result<Vec<u8>>;

/// In the file each field has 8 bytes, the lowest first. The checksum of these and of the totals follows, and [`MAGIC`].
struct Footer {
    layout: u64,
    deflated_bytes: u64,
    inflated_bytes: u64,
    /// The size of the whole trace, and the checksum of all of it before the footer.
    trace_bytes: u64,
    trace_checksum: u64,
}

/// The field for the last block. [`seal`] completes its footer once the bytes before it are known.
pub(super) fn field(totals: &Totals, ending: &Ending) -> Vec<u8> {
    let mut bytes = Vec::new();
    totals.pack(&mut bytes);
    ending.pack(&mut bytes);
    let mut field = deflated(&bytes, LEVEL);
    if field.len() > MAX_DEFLATED_BYTES || bytes.len() > MAX_BYTES {
        return Vec::new();
    }
    for word in [LAYOUT, field.len() as u64, bytes.len() as u64, 0, 0, 0, MAGIC] {
        field.extend_from_slice(&word.to_le_bytes());
    }
    field
}

/// `block` ends with a field of this length. It follows so many bytes of its trace, which have this checksum.
pub(super) fn seal(block: &mut [u8], field_bytes: usize, (before_bytes, checksum): (u64, u32)) {
    let (length, footer) = (block.len(), block.len() - FOOTER_BYTES);
    let set = |block: &mut [u8], word: usize, value: u64| {
        block[footer + 8 * word..][..8].copy_from_slice(&value.to_le_bytes());
    };
    set(block, 3, before_bytes + length as u64);
    set(block, 4, crc32(checksum, &block[..footer]).into());
    set(block, 5, crc32(0, &block[length - field_bytes..length - 16]).into());
}

/// What a trace has at its end.
pub enum Stored {
    /// No totals that this release can use. It is cut, a merge, or of another release.
    Nothing,
    /// Totals whose checksum is wrong.
    Damaged,
    /// The totals of an account that had only this trace, and how the trace ended.
    Whole(Box<(Totals, Ending)>),
}

/// The footer that ends here, and its checksum.
fn footer(read: ReadAt, end: u64) -> Option<(Footer, u64)> {
    let bytes = read(end.checked_sub(FOOTER_BYTES as u64)?, FOOTER_BYTES).ok()?;
    let words: Vec<_> = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
    let [layout, deflated_bytes, inflated_bytes, trace_bytes, trace_checksum, checksum, MAGIC] = words[..]
    else {
        return None;
    };
    Some((Footer { layout, deflated_bytes, inflated_bytes, trace_bytes, trace_checksum }, checksum))
}

/// Where each trace of a file begins, if the footers lead from its end back to its start.
pub fn trace_starts(read: ReadAt, mut end: u64) -> Option<Vec<u64>> {
    let mut starts = Vec::new();
    while end > 0 {
        let length = footer(read, end)?.0.trace_bytes;
        end = end.checked_sub(length).filter(|_| length > FOOTER_BYTES as u64)?;
        starts.push(end);
    }
    starts.reverse();
    Some(starts).filter(|starts| !starts.is_empty())
}

/// The totals of the trace that lies between two places of a file.
pub fn load(read: ReadAt, start: u64, end: u64) -> Stored {
    let Some((footer, checksum)) = footer(read, end) else { return Stored::Nothing };
    let field = || {
        let length = Some(footer.deflated_bytes as usize).filter(|length| *length <= MAX_DEFLATED_BYTES)?;
        let mut bytes =
            read(end.checked_sub((length + FOOTER_BYTES) as u64)?, length + FOOTER_BYTES - 16).ok()?;
        let is_sound = u64::from(crc32(0, &bytes)) == checksum;
        bytes.truncate(length);
        is_sound.then_some(bytes)
    };
    let Some(field) = field() else { return Stored::Damaged };
    // Damage elsewhere in the trace is left to the reader of the samples, which can tell where it is.
    let has_sound_samples = || {
        let bytes = read(start, (footer.trace_bytes as usize).saturating_sub(FOOTER_BYTES));
        bytes.is_ok_and(|bytes| u64::from(crc32(0, &bytes)) == footer.trace_checksum)
    };
    let fits = footer.layout == LAYOUT && end.checked_sub(start) == Some(footer.trace_bytes);
    if !fits || footer.trace_bytes <= CHECKED_BYTES && !has_sound_samples() {
        return Stored::Nothing;
    }
    let mut bytes = vec![0; (footer.inflated_bytes as usize).min(MAX_BYTES)];
    let stored = inflate(&field, &mut bytes).then(|| unpacked::<(Totals, Ending)>(&bytes)).flatten();
    let is_of_one_trace = |(totals, _): &(Totals, Ending)| matches!(&totals.recordings[..], [own] if own.span_ns.is_none_or(|(first_ns, last_ns)| first_ns <= last_ns));
    stored.filter(is_of_one_trace).map_or(Stored::Damaged, |stored| Stored::Whole(stored.into()))
}
