//! A sampler's latest frames: the side that writes them, and the side that any thread reads.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::time::Duration;

use smitap_core::Reading;
use smitap_core::ring::{Miss, Reader, Shape, Stamp, Word, Writer};

use crate::event::Event;
use crate::os::fork::fork_generation;
use crate::os::futex::Notifier;

/// The least and the most memory that a history takes. It may exceed the most in order to hold four frames.
const BYTES: (usize, usize) = (128 << 10, 16 << 20);

const RUNNING: u8 = 0;
const STOPPED: u8 = 1;
const DIED: u8 = 2;

/// Why no frame was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FrameError {
    /// The frame is still to come.
    #[error("the frame has not been sampled yet")]
    NotYet,
    /// The frame is older than the history.
    #[error("the frame has left the history")]
    Overwritten,
    /// A buffer has the wrong length.
    #[error("the buffer's length is not the number of events")]
    Length,
    /// This is a forked child, and the sampler's thread stayed in the parent.
    #[error("the sampler was started before a fork, and does not run in the child")]
    Forked,
    /// The sampler has been stopped, and the frame will never come.
    #[error("the sampler has been stopped")]
    Stopped,
    /// A thread of the sampler has ended without being stopped, so no frame tells about the present.
    #[error("the sampler's thread has died")]
    Died,
}

/// What a sampler shares with its readers beside the ring of readings.
#[derive(Debug)]
pub(super) struct History {
    pub events: Vec<Event>,
    pub sources: Vec<&'static str>,
    pub period: Duration,
    pub missed: AtomicU64,
    life: AtomicU8,
    /// A second ring with the same frame numbers. Each of its frames holds the times at which the values were read, and
    /// then a flag for a frame that was read for edges.
    times: Reader<Arc<[Word]>>,
    /// For each event, its place in that ring's frames. Events that are read together share one.
    time_columns: Vec<usize>,
    /// Tells of each frame, and of the end.
    pub published: Notifier,
    /// Tells only of the end.
    pub ended: Notifier,
}

impl History {
    pub fn is_live(&self) -> bool {
        self.life.load(Acquire) == RUNNING
    }

    pub fn has_died(&self) -> bool {
        self.life.load(Relaxed) == DIED
    }

    /// Marks the sampler as stopped or dead. Only the first call counts.
    pub fn end(&self, died: bool) {
        // This pairs with the loads of `life`: whoever sees the end also sees the last frame.
        let _ = self.life.compare_exchange(RUNNING, if died { DIED } else { STOPPED }, Release, Relaxed);
        self.published.notify();
        self.ended.notify();
    }
}

pub(super) struct HistoryWriter {
    readings: Writer<Arc<[Word]>>,
    times: Writer<Arc<[Word]>>,
    time_frame: Vec<Reading>,
}

impl HistoryWriter {
    /// Says whether the frames that it publishes from now on were read for edges.
    #[inline]
    pub fn set_extra(&mut self, is_extra: bool) {
        self.time_frame.last_mut().into_iter().for_each(|place| *place = Reading::ok(is_extra.into()));
    }

    /// Publishes a frame. `times_ns` has one time for each column.
    #[inline]
    pub fn publish(&mut self, time_ns: u64, readings: &[Reading], times_ns: &[u64]) {
        let columns = self.time_frame.len() - 1;
        self.time_frame[..columns]
            .iter_mut()
            .zip(times_ns)
            .for_each(|(place, ns)| *place = Reading::ok(*ns as i64));
        // The times come first, so that a reader who finds the frame finds them too.
        let times = self.times.publish(time_ns, &self.time_frame);
        times.and(self.readings.publish(time_ns, readings)).expect("frames have the shapes of their rings");
    }
}

/// A history that holds the periodic frames of about `length`.
pub(super) fn new(
    events: Vec<Event>,
    sources: Vec<&'static str>,
    time_columns: Vec<usize>,
    period: Duration,
    length: Duration,
) -> (HistoryWriter, FrameReader) {
    let columns = time_columns.iter().max().map_or(0, |last| last + 1) + 1;
    let frame_bytes = 8 * (Shape::new(events.len(), 2).slot_words() + Shape::new(columns, 2).slot_words());
    let wanted = (length.div_duration_f64(period) as usize).max(BYTES.0 / frame_bytes);
    let most = 1 << (BYTES.1 / frame_bytes).max(4).ilog2();
    let ring = |width| {
        let shape = Shape::new(width, wanted.clamp(4, most));
        let words: Arc<[Word]> = (0..shape.words()).map(|_| Word::default()).collect();
        Writer::new(words, shape).expect("there are as many words as the shape takes")
    };
    let (readings, times) = (ring(events.len()), ring(columns));
    let history = Arc::new(History {
        events,
        sources,
        period,
        missed: AtomicU64::new(0),
        life: AtomicU8::new(RUNNING),
        times: times.reader(),
        time_columns,
        published: Notifier::default(),
        ended: Notifier::default(),
    });
    let reader = FrameReader { ring: readings.reader(), generation: fork_generation(), history };
    (HistoryWriter { readings, times, time_frame: vec![Reading::PENDING; columns] }, reader)
}

/// Reads a sampler's frames from any thread. No method locks, allocates or makes a system call, so each is
/// safe in a signal handler.
#[derive(Clone, Debug)]
pub struct FrameReader {
    ring: Reader<Arc<[Word]>>,
    generation: u32,
    pub(super) history: Arc<History>,
}

impl FrameReader {
    #[inline]
    pub(super) fn is_forked(&self) -> bool {
        self.generation != fork_generation()
    }

    /// Runs `copy` on the ring, and turns a miss into its error. A dead sampler's frames can still be had by their
    /// numbers, but none of them is the latest.
    #[inline(always)]
    fn read<T>(
        &self,
        number: Option<u64>,
        copy: impl FnOnce(&Reader<Arc<[Word]>>) -> Result<T, Miss>,
    ) -> Result<T, FrameError> {
        if self.is_forked() {
            return Err(FrameError::Forked);
        }
        let life = self.history.life.load(Acquire);
        if life == DIED && number.is_none() {
            return Err(FrameError::Died);
        }
        copy(&self.ring).map_err(|miss| match (miss, life) {
            (Miss::Length, _) => FrameError::Length,
            (Miss::Overwritten, _) => FrameError::Overwritten,
            (Miss::NotYet, RUNNING) => FrameError::NotYet,
            (Miss::NotYet, STOPPED) => FrameError::Stopped,
            (Miss::NotYet, _) => FrameError::Died,
        })
    }

    /// Copies the newest frame.
    #[inline]
    pub fn latest(&self, readings: &mut [Reading]) -> Result<Stamp, FrameError> {
        self.read(None, |ring| ring.read(None, readings))
    }

    /// Copies a frame of the history. Frames are numbered from 1.
    pub fn frame(&self, number: u64, readings: &mut [Reading]) -> Result<Stamp, FrameError> {
        self.read(Some(number), |ring| ring.read(Some(number), readings))
    }

    /// Copies a frame, or the newest for `None`, as values and status numbers.
    #[inline(always)]
    pub fn flat(
        &self,
        number: Option<u64>,
        values: &mut [i64],
        statuses: Option<&mut [u8]>,
    ) -> Result<Stamp, FrameError> {
        self.read(
            number,
            #[inline(always)]
            |ring| ring.read_flat(number, values, statuses),
        )
    }

    /// Copies the time of each of a frame's values. That is the frame's own time, except for a value that a slow GPU
    /// or a query that sleeps gave earlier. A derived event has the time of its oldest input.
    pub fn times(&self, number: u64, times_ns: &mut [u64]) -> Result<(), FrameError> {
        let History { times, time_columns, .. } = &*self.history;
        self.read(Some(number), |_| times.gather(number, time_columns, times_ns).map(drop))
    }

    /// The stamp of the newest frame.
    pub fn latest_stamp(&self) -> Result<Stamp, FrameError> {
        self.read(None, Reader::latest_stamp)
    }

    /// How many frames the history holds.
    pub fn history(&self) -> usize {
        self.ring.shape().slots()
    }

    /// The events, in the order of a frame's readings.
    #[inline]
    pub fn events(&self) -> &[Event] {
        &self.history.events
    }

    /// The backend that serves each event: `sysfs`, `amdsmi` or `sim`.
    pub fn sources(&self) -> &[&'static str] {
        &self.history.sources
    }

    /// The time between periodic frames.
    pub fn period(&self) -> Duration {
        self.history.period
    }

    /// How many periods have passed without a sample, because the machine or the driver was too slow.
    pub fn missed(&self) -> u64 {
        self.history.missed.load(Relaxed)
    }

    /// Whether more frames will come.
    pub fn is_live(&self) -> bool {
        !self.is_forked() && self.history.is_live()
    }

    /// Whether a frame was read for edges. One that has left the history counts as periodic.
    pub(super) fn is_extra(&self, number: u64) -> bool {
        let (times, mut flag) = (&self.history.times, [0]);
        times.gather(number, &[times.shape().events() - 1], &mut flag).is_ok() && flag == [1]
    }

    /// The number of the newest frame, also of a dead sampler, or 0.
    pub(super) fn newest(&self) -> u64 {
        self.ring.latest_stamp().map_or(0, |stamp| stamp.number)
    }
}
