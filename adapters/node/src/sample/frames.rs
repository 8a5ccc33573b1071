//! The way to consume every sample, on a thread of the consumer's own.

use std::time::Duration;

use smitap_core::Reading;
use smitap_core::ring::Stamp;

use super::history::{FrameError, FrameReader};

/// One sample.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Frame<'a> {
    /// Its number and its time.
    pub stamp: Stamp,
    /// One reading for each event.
    pub readings: &'a [Reading],
    /// When each was read, as [`FrameReader::times`] gives it.
    pub times_ns: &'a [u64],
    /// How many frames left the history unread between the one before and this one.
    pub lost: u64,
}

/// Waits until the frame of this number has been published. The error says why it has not.
pub fn wait_for_frame(reader: &FrameReader, number: u64, timeout: Duration) -> Result<(), FrameError> {
    reader.history.published.wait_until(timeout, || !reader.is_live() || reader.newest() >= number);
    match (reader.is_forked(), reader.newest() >= number) {
        (true, _) => Err(FrameError::Forked),
        (_, true) => Ok(()),
        _ if reader.is_live() => Err(FrameError::NotYet),
        _ if reader.history.has_died() => Err(FrameError::Died),
        _ => Err(FrameError::Stopped),
    }
}

/// A cursor that gives each of a sampler's frames once, in order. It has [`FrameReader`]'s methods too.
///
/// It never holds up the sampler. A reader that falls behind by more than the history, which is at least 0.4 s, loses
/// the oldest frames and is told how many.
#[derive(Clone, Debug)]
pub struct Frames {
    reader: FrameReader,
    /// The number of the last frame that it gave.
    taken: u64,
    readings: Vec<Reading>,
    times_ns: Vec<u64>,
}

impl Frames {
    pub(super) fn new(reader: FrameReader) -> Self {
        let events = reader.events().len();
        Self { reader, taken: 0, readings: vec![Reading::PENDING; events], times_ns: vec![0; events] }
    }

    /// Waits for the next frame. After the last it gives [`FrameError::Stopped`] or [`FrameError::Died`].
    pub fn wait(&mut self) -> Result<Frame<'_>, FrameError> {
        self.wait_for(Duration::MAX)
    }

    /// As [`wait`](Self::wait), but gives [`FrameError::NotYet`] once the time has passed.
    pub fn wait_for(&mut self, timeout: Duration) -> Result<Frame<'_>, FrameError> {
        // The result is ignored, because `try_next` gives the same error if the frame has not come.
        let _ = wait_for_frame(&self.reader, self.taken + 1, timeout);
        self.try_next()
    }

    /// As [`wait`](Self::wait), but gives [`FrameError::NotYet`] at once.
    pub fn try_next(&mut self) -> Result<Frame<'_>, FrameError> {
        let mut number = self.taken + 1;
        loop {
            let stamp = self.reader.frame(number, &mut self.readings);
            match stamp.and_then(|stamp| self.reader.times(number, &mut self.times_ns).map(|()| stamp)) {
                Ok(stamp) => {
                    let lost = number - 1 - std::mem::replace(&mut self.taken, number);
                    return Ok(Frame { stamp, readings: &self.readings, times_ns: &self.times_ns, lost });
                }
                Err(FrameError::Overwritten) => {
                    number = number.max(self.reader.newest().saturating_sub(self.history() as u64)) + 1;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Sleeps for this long, or until the sampler ends. Frames do not wake it, so a reader that takes them in batches
    /// costs few wake-ups.
    pub fn pause(&self, time: Duration) {
        self.reader.history.ended.wait_until(time, || !self.reader.is_live());
    }
}

impl std::ops::Deref for Frames {
    type Target = FrameReader;

    fn deref(&self) -> &FrameReader {
        &self.reader
    }
}
