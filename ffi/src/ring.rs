//! The ring's reader, for words that the core's `Writer` fills: in an interrupt, or on another processor.

use smitap_core::ring::{Miss, Reader, Shape, Word};

use crate::boundary::{frame, is_usable, offer, shield};
use crate::result::*;

/// For `smitap_sampler_frame` and `smitap_ring_read`: the newest frame.
pub const SMITAP_LATEST: u64 = 0;

/// Which frame was read.
#[repr(C)]
pub struct FrameStamp {
    /// Frames are numbered from 1.
    pub number: u64,
    /// When it was sampled, on the writer's clock.
    pub time_ns: u64,
}

/// Copies the frame with this number, or the newest for `SMITAP_LATEST`, from a ring of `word_count` words
/// whose frames hold `count` events. `statuses` and `stamp` may be NULL. The results are those of
/// `smitap_sampler_frame`. Async-signal-safe, and safe in an interrupt.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_ring_read(
    words: *const u64,
    word_count: usize,
    number: u64,
    values: *mut i64,
    statuses: *mut u8,
    count: usize,
    stamp: *mut FrameStamp,
) -> Outcome {
    let words = words.cast::<Word>();
    if !is_usable(words) {
        return SMITAP_ERROR_NULL;
    }
    let slots = word_count.checked_div(Shape::new(count, 2).slot_words()).unwrap_or(0);
    let shape = Shape::new(count, slots);
    if shape.words() != word_count || word_count > isize::MAX as usize / size_of::<Word>() {
        return SMITAP_ERROR_COUNT;
    }
    // SAFETY: the header's terms. A `Word` is 64 bits of atomics, so the writer may change them meanwhile.
    shield(|| unsafe {
        let Some((values, statuses)) = frame(values, statuses, count) else { return SMITAP_ERROR_NULL };
        let ring = Reader::new(core::slice::from_raw_parts(words, word_count), shape).ok_or(Miss::Length);
        let number = Some(number).filter(|number| *number != SMITAP_LATEST);
        match ring.and_then(|ring| ring.read_flat(number, values, statuses)) {
            Ok(found) => {
                offer(stamp, FrameStamp { number: found.number, time_ns: found.time_ns });
                if found.complete { SMITAP_OK } else { SMITAP_PARTIAL }
            }
            Err(Miss::NotYet) => SMITAP_ERROR_NOT_YET,
            Err(Miss::Overwritten) => SMITAP_ERROR_OVERWRITTEN,
            Err(Miss::Length) => SMITAP_ERROR_COUNT,
        }
    })
}
