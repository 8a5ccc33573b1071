//! One frame's words, and the forms that a reader copies them into.

use super::Word;
use crate::{Reading, Status};

/// A slot's words before its values: stamp, number, time, and the highest of its statuses.
pub const SLOT_HEADER: usize = 4;
const ALL_OK: u64 = Status::Ok as u64;

pub struct FrameSlot<'a> {
    pub header: &'a [Word; SLOT_HEADER],
    pub values: &'a [Word],
    /// The statuses, eight to a word.
    pub statuses: &'a [Word],
}

/// A reader's buffers, which are as long as the frame.
pub trait FrameBuffers {
    fn fill(&mut self, slot: &FrameSlot<'_>);
}

/// For a reader that wants only the stamp.
impl FrameBuffers for () {
    fn fill(&mut self, _: &FrameSlot<'_>) {}
}

/// Places in the frame, and room for the value at each.
impl FrameBuffers for (&[usize], &mut [u64]) {
    fn fill(&mut self, slot: &FrameSlot<'_>) {
        for (place, value) in self.0.iter().zip(&mut *self.1) {
            *value = slot.values.get(*place).map_or(0, Word::get);
        }
    }
}

/// Flat arrays, as C has them.
impl FrameBuffers for (&mut [i64], Option<&mut [u8]>) {
    /// Copies sixteen events in each round of the loop, because the compiler does not unroll a loop of atomic loads. It
    /// also lets sixteen statuses that are all `ok` take one store.
    #[inline(always)]
    fn fill(&mut self, slot: &FrameSlot<'_>) {
        let (values, statuses) = (&mut *self.0, self.1.as_deref_mut().unwrap_or_default());
        let (runs, oks) = (values.as_chunks_mut::<16>().0, statuses.as_chunks_mut::<16>().0);
        let copied = 16 * runs.len();
        for (turn, (run, words)) in runs.iter_mut().zip(slot.values.as_chunks::<16>().0).enumerate() {
            run.iter_mut().zip(words).for_each(|(value, word)| *value = word.get() as i64);
            if let Some(ok) = oks.get_mut(turn) {
                *ok = [Status::Ok as u8; 16];
            }
        }
        if copied < values.len() || slot.header[3].get() != ALL_OK {
            fill_the_rest(slot.values, slot.statuses, values, statuses);
        }
    }
}

#[inline(never)]
fn fill_the_rest(value_words: &[Word], status_words: &[Word], values: &mut [i64], statuses: &mut [u8]) {
    let rest = values.as_chunks_mut::<16>().1.iter_mut().zip(value_words.as_chunks::<16>().1);
    rest.for_each(|(value, word)| *value = word.get() as i64);
    let (eights, rest) = statuses.as_chunks_mut::<8>();
    eights.iter_mut().zip(status_words).for_each(|(eight, word)| *eight = word.get().to_le_bytes());
    if let Some(last) = status_words.get(eights.len()) {
        rest.iter_mut().zip(last.get().to_le_bytes()).for_each(|(status, byte)| *status = byte);
    }
}

impl FrameBuffers for &mut [Reading] {
    #[inline]
    fn fill(&mut self, slot: &FrameSlot<'_>) {
        for ((readings, values), statuses) in self.chunks_mut(8).zip(slot.values.chunks(8)).zip(slot.statuses)
        {
            for ((reading, value), status) in
                readings.iter_mut().zip(values).zip(statuses.get().to_le_bytes())
            {
                let status = Status::from_number(status).unwrap_or(Status::Malformed);
                *reading = Reading::from_parts(value.get() as i64, status);
            }
        }
    }
}
