//! Sampled reads: a thread asks the driver at a fixed period, and any thread copies its latest frame.

mod crew;
mod lane;

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::Duration;

use crew::Crew;
use smitap_core::ring::{Miss, Reader, Shape, Stamp, Word, Writer};
use smitap_core::{Claims, LifeCycle, Reading};

use crate::error::{Error, Result};
use crate::event::Event;
use crate::event::derived::Linked;
use crate::event::names::Names;
use crate::os::fork::fork_generation;
use crate::read::set::{Access, life_cycle};

/// The periods that a sampler takes. The firmware has a new table every millisecond.
pub const PERIODS: std::ops::RangeInclusive<Duration> =
    Duration::from_micros(100)..=Duration::from_secs(86_400);

pub(crate) fn check_period(period: Duration) -> Result<()> {
    if !PERIODS.contains(&period) {
        return Err(Error::Option(format!("the period {period:?} is not between 100µs and a day")));
    }
    Ok(())
}
/// What the history may take, unless four frames are more.
const HISTORY_BYTES: usize = 256 << 10;

/// Sees each frame on the sampler's thread.
type Observer = Box<dyn FnMut(Stamp, &[Reading]) + Send>;

/// Why no frame was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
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
}

impl From<Miss> for FrameError {
    fn from(miss: Miss) -> Self {
        match miss {
            Miss::NotYet => Self::NotYet,
            Miss::Overwritten => Self::Overwritten,
            Miss::Length => Self::Length,
        }
    }
}

/// Reads a sampler's frames from any thread. No method locks, allocates or makes a system call, so each is
/// safe in a signal handler.
#[derive(Clone, Debug)]
pub struct FrameReader {
    ring: Reader<Arc<[Word]>>,
    generation: u32,
}

impl FrameReader {
    #[inline]
    fn ring(&self) -> Result<&Reader<Arc<[Word]>>, FrameError> {
        if self.generation == fork_generation() { Ok(&self.ring) } else { Err(FrameError::Forked) }
    }

    /// Copies the newest frame.
    #[inline]
    pub fn latest(&self, readings: &mut [Reading]) -> Result<Stamp, FrameError> {
        Ok(self.ring()?.read(None, readings)?)
    }

    /// Copies a frame of the history. Frames are numbered from 1.
    pub fn frame(&self, number: u64, readings: &mut [Reading]) -> Result<Stamp, FrameError> {
        Ok(self.ring()?.read(Some(number), readings)?)
    }

    /// Copies a frame, or the newest for `None`, as values and status numbers.
    #[inline(always)]
    pub fn flat(
        &self,
        number: Option<u64>,
        values: &mut [i64],
        statuses: Option<&mut [u8]>,
    ) -> Result<Stamp, FrameError> {
        Ok(self.ring()?.read_flat(number, values, statuses)?)
    }

    /// The stamp of the newest frame.
    pub fn latest_stamp(&self) -> Result<Stamp, FrameError> {
        Ok(self.ring()?.latest_stamp()?)
    }

    /// How many frames the history holds.
    pub fn history(&self) -> usize {
        self.ring.shape().slots()
    }
}

/// Reads events at a fixed period until it is stopped or dropped. It has [`FrameReader`]'s methods too.
///
/// One thread reads while reads are quick, and a second looks in on it. A GPU or a query that turns slow is
/// moved to a thread of its own, so it never delays the others; while it gives nothing, its events are `busy`.
pub struct Sampler {
    events: Vec<Event>,
    sources: Vec<&'static str>,
    reader: FrameReader,
    /// Not dropped in a forked child, where a thread that no longer exists may hold its locks.
    crew: ManuallyDrop<Option<Arc<Crew>>>,
    _claims: LifeCycle<Arc<Claims>>,
}

impl Sampler {
    /// Takes any number of events, since each GPU has a plan of its own. A trace of 128 GPUs has over 6,000.
    pub(crate) fn start(
        names: &Names,
        events: Vec<Event>,
        period: Duration,
        observer: Observer,
    ) -> Result<Sampler> {
        check_period(period)?;
        let Linked { inputs, routes, sources, program } = names.link(&events)?;
        let mut claims = life_cycle(&names.node, &inputs, Access::Shared);
        claims.start()?;
        let slots = (HISTORY_BYTES / 8 / Shape::new(events.len(), 2).slot_words()).max(4);
        let shape = Shape::new(events.len(), 1 << slots.ilog2());
        let words: Arc<[Word]> = (0..shape.words()).map(|_| Word::default()).collect();
        let writer = Writer::new(words, shape).ok_or(Error::TooManyEvents)?;
        let reader = FrameReader { ring: writer.reader(), generation: fork_generation() };
        let (lanes, frame) = lane::divide(&names.node, &inputs, routes)?;
        let crew = Crew::start(lanes, frame, period.as_nanos() as u64, program, writer, observer)
            .map_err(|error| Error::System("cannot start the sampler's thread".into(), error))?;
        Ok(Sampler { events, sources, reader, crew: ManuallyDrop::new(Some(crew)), _claims: claims })
    }

    /// Its events, in the order of a frame's readings.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The backend that serves each event: `sysfs`, `amdsmi` or `sim`.
    pub fn sources(&self) -> &[&'static str] {
        &self.sources
    }

    /// A reader that can outlive the sampler, and then keeps giving its last frames.
    pub fn reader(&self) -> FrameReader {
        self.reader.clone()
    }

    /// How many periods have passed without a sample, because the machine or the driver was too slow.
    pub fn missed(&self) -> u64 {
        self.crew.as_ref().map_or(0, |crew| crew.missed())
    }

    /// Takes a sample between the periodic ones, and returns once it is published.
    pub fn sample_now(&self) {
        if self.reader.generation == fork_generation() {
            self.crew.iter().for_each(|crew| crew.sample_now());
        }
    }

    /// Takes a last sample and ends the threads, as dropping it does. A driver read that is stuck is left
    /// behind after half a second.
    pub fn stop(self) {}
}

impl std::ops::Deref for Sampler {
    type Target = FrameReader;

    #[inline]
    fn deref(&self) -> &FrameReader {
        &self.reader
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        if self.reader.generation == fork_generation()
            && let Some(crew) = self.crew.take()
        {
            crew.stop();
        }
    }
}

impl std::fmt::Debug for Sampler {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sampler").field("events", &self.events).finish_non_exhaustive()
    }
}
