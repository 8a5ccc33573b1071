//! The frames of one stored trace, decoded on the caller's thread or ahead of it on another.

use std::io::{self, Read};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::Scope;

use smitap_core::Reading;
use smitap_regions::frame::{Digest, Ending, Frame, Header, Mark, RegionTrack};

use super::survey::Entry;
use super::trace_file::TraceFile;
use crate::format::{ReadError, Reader};

/// A thread hands frames on once they hold this many readings and marks, which still fit a core's cache.
const BATCH_ITEMS: usize = 1 << 14;
/// A frame itself takes as much room as this many readings.
const FRAME_ITEMS: usize = size_of::<OwnedFrame>() / size_of::<Reading>();
/// A smaller trace is decoded before a thread for it would have started.
const WORTH_A_THREAD_BYTES: u64 = 1 << 16;

/// The frames of one trace.
pub trait DecodedFrames {
    /// Moves to the next frame, and gives its time.
    fn advance(&mut self) -> Option<u64>;
    /// The frame that it has moved to.
    fn current(&self) -> Option<Frame<'_>>;
    /// How the trace ended, once it has no more frames.
    fn ending(&mut self) -> Result<Ending, ReadError>;
}

/// A trace at its start.
pub type Opened<'a> = (Header, Box<dyn DecodedFrames + 'a>);

pub fn open<'a>(file: &'a dyn TraceFile, entry: &Entry) -> Result<Opened<'a>, ReadError> {
    let mut reader = Reader::new(file.decode(entry.offset)?.take(entry.end - entry.offset));
    Ok((reader.next_trace()?.ok_or(ReadError::Foreign)?, Box::new(reader)))
}

pub fn header(file: &dyn TraceFile, entry: &Entry) -> Result<Header, ReadError> {
    Reader::new(file.open(entry.offset)?).next_trace()?.ok_or(ReadError::Foreign)
}

impl<R: Read> DecodedFrames for Reader<R> {
    fn advance(&mut self) -> Option<u64> {
        self.next_frame().map(|frame| frame.time_ns)
    }

    fn current(&self) -> Option<Frame<'_>> {
        self.frame()
    }

    fn ending(&mut self) -> Result<Ending, ReadError> {
        // Whatever follows a trace's ending, and does not begin another trace, is damage.
        self.outcome().and_then(|ending| self.next_trace().map(|_| ending))
    }
}

struct OwnedFrame {
    time_ns: u64,
    new_regions: Vec<RegionTrack>,
    marks: Vec<Mark>,
    trailing: bool,
    digest: Option<Digest>,
}

/// Some frames, whose readings follow one another in one list. The last batch has the trace's ending too.
#[derive(Default)]
struct FrameBatch {
    frames: Vec<OwnedFrame>,
    readings: Vec<Reading>,
    ending: Option<Result<Ending, ReadError>>,
}

impl FrameBatch {
    fn next_of(frames: &mut dyn DecodedFrames) -> Self {
        let (mut batch, mut items) =
            (Self { readings: Vec::with_capacity(2 * BATCH_ITEMS), ..Self::default() }, 0);
        while items < BATCH_ITEMS {
            let Some(Frame { time_ns, readings, new_regions, marks, trailing, digest }) =
                frames.advance().and_then(|_| frames.current())
            else {
                return Self { ending: Some(frames.ending()), ..batch };
            };
            items += FRAME_ITEMS + readings.len() + marks.len();
            batch.readings.extend_from_slice(readings);
            let (new_regions, marks, digest) = (new_regions.into(), marks.into(), digest.cloned());
            batch.frames.push(OwnedFrame { time_ns, new_regions, marks, trailing, digest });
        }
        batch
    }
}

/// The frames that another thread decodes.
struct Ahead {
    batches: Receiver<FrameBatch>,
    batch: FrameBatch,
    /// How many frames of the batch it has moved to.
    taken: usize,
}

/// Counts the threads that may still be started to decode a trace.
pub struct Decoders(AtomicUsize);

impl Decoders {
    /// There are some only if the tasks are too few to keep all threads busy.
    pub fn beside(tasks: usize, threads: usize) -> Self {
        Self(AtomicUsize::new(if tasks < threads { 2 * threads } else { 0 }))
    }

    /// Opens a trace, on a thread of its own if one is to be had.
    pub fn open<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        file: &'scope (impl TraceFile + Sync),
        entry: Entry,
    ) -> Result<Opened<'scope>, ReadError> {
        let claim =
            || self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |count| count.checked_sub(1));
        if entry.end - entry.offset >= WORTH_A_THREAD_BYTES && claim().is_ok() {
            open_ahead(scope, file, entry, || _ = self.0.fetch_add(1, Ordering::Relaxed))
        } else {
            open(file, &entry)
        }
    }
}

/// Opens a trace whose frames a new thread decodes. That thread calls `done` when it ends.
fn open_ahead<'scope>(
    scope: &'scope Scope<'scope, '_>,
    file: &'scope (impl TraceFile + Sync),
    entry: Entry,
    done: impl FnOnce() + Send + 'scope,
) -> Result<Opened<'scope>, ReadError> {
    let (header, (sender, batches)) = (header(file, &entry)?, sync_channel(2));
    let decode = move || {
        match open(file, &entry) {
            Ok((_, mut frames)) => loop {
                let batch = FrameBatch::next_of(&mut *frames);
                if batch.ending.is_some() | sender.send(batch).is_err() {
                    break;
                }
            },
            Err(error) => drop(sender.send(FrameBatch { ending: Some(Err(error)), ..FrameBatch::default() })),
        }
        done();
    };
    match std::thread::Builder::new().spawn_scoped(scope, decode) {
        Ok(_) => Ok((header, Box::new(Ahead { batches, batch: FrameBatch::default(), taken: 0 }))),
        Err(_) => open(file, &entry),
    }
}

impl DecodedFrames for Ahead {
    fn advance(&mut self) -> Option<u64> {
        while self.taken >= self.batch.frames.len() && self.batch.ending.is_none() {
            (self.batch, self.taken) = (self.batches.recv().ok()?, 0);
        }
        self.taken += 1;
        self.batch.frames.get(self.taken - 1).map(|frame| frame.time_ns)
    }

    fn current(&self) -> Option<Frame<'_>> {
        let place = self.taken.checked_sub(1)?;
        let &OwnedFrame { time_ns, ref new_regions, ref marks, trailing, ref digest } =
            self.batch.frames.get(place)?;
        let width = self.batch.readings.len() / self.batch.frames.len();
        let readings = &self.batch.readings[place * width..][..width];
        Some(Frame { time_ns, readings, new_regions, marks, trailing, digest: digest.as_ref() })
    }

    fn ending(&mut self) -> Result<Ending, ReadError> {
        self.batch.ending.take().unwrap_or_else(|| Err(io::Error::other("its reader has failed").into()))
    }
}
