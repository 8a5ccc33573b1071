//! One writer publishes frames; any reader copies the latest or walks the history.
//!
//! A reader takes the head, copies that slot and checks the slot's stamp. It never waits for the writer,
//! who is filling another slot, so it also works in a signal handler on the writer's own thread. Readers
//! use only relaxed loads and fences, and the words hold no pointer, so they can be in read-only memory.

mod slot;
mod word;

use core::ops::Deref;

use slot::{FrameBuffers, FrameSlot, SLOT_HEADER};
pub use word::Word;
use word::{Fence, TAG_MASK};

use crate::{Reading, Status};

/// How often a reader tries to copy the latest frame. A copy fails only if the writer laps the whole ring during it.
/// Under loom each further try only multiplies the same interleavings.
const TRIES: u32 = if cfg!(loom) { 2 } else { 16 };

/// Which frame was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Stamp {
    /// Frames are numbered from 1.
    pub number: u64,
    /// When it was sampled, on the writer's clock.
    pub time_ns: u64,
    /// Whether every event has a value.
    pub complete: bool,
}

/// Why no frame was read. The caller's buffers then hold nothing of use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Miss {
    /// The frame has not been published yet.
    NotYet,
    /// The frame has been overwritten.
    Overwritten,
    /// A buffer's length is not the number of events.
    Length,
}

/// How a ring's words are divided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    events: usize,
    slots: usize,
    slot_words: usize,
}

impl Shape {
    /// Frames of `events` values, in at least `slots` slots: a power of two from 2.
    pub const fn new(events: usize, slots: usize) -> Self {
        let slots = match slots.checked_next_power_of_two() {
            Some(slots) if slots >= 2 => slots,
            _ => 2,
        };
        Self {
            events,
            slots,
            slot_words: SLOT_HEADER.saturating_add(events).saturating_add(events.div_ceil(8)),
        }
    }

    /// The values in a frame.
    pub const fn events(self) -> usize {
        self.events
    }

    /// The frames that are kept.
    pub const fn slots(self) -> usize {
        self.slots
    }

    /// The words of one frame.
    #[inline]
    pub const fn slot_words(self) -> usize {
        self.slot_words
    }

    /// The words of the whole ring: the head and the slots.
    pub const fn words(self) -> usize {
        self.slot_words().saturating_mul(self.slots).saturating_add(1)
    }
}

/// Whether every event of a frame has a value, given its highest status. The statuses that have a value have the lowest
/// numbers.
#[inline]
const fn is_complete(highest_status: u64) -> bool {
    highest_status <= Status::Estimated as u64
}

/// Reads a ring. `W` is whatever leads to its words, such as `&[Word]` or `Arc<[Word]>`.
#[derive(Clone, Copy, Debug)]
pub struct Reader<W> {
    words: W,
    shape: Shape,
}

impl<W: Deref<Target = [Word]>> Reader<W> {
    /// A reader of words that a [`Writer`] of the same shape fills, if there are enough of them.
    pub fn new(words: W, shape: Shape) -> Option<Self> {
        (words.len() >= shape.words()).then_some(Self { words, shape })
    }

    /// Its shape.
    pub const fn shape(&self) -> Shape {
        self.shape
    }

    #[inline(always)]
    fn slot(&self, number: u64) -> Option<FrameSlot<'_>> {
        let size = self.shape.slot_words();
        let start = 1 + (number as usize & (self.shape.slots - 1)) * size;
        let (header, rest) = self.words.get(start..)?.get(..size)?.split_first_chunk()?;
        let (values, statuses) = rest.split_at_checked(self.shape.events)?;
        Some(FrameSlot { header, values, statuses })
    }

    /// Copies a frame, and tries again if the latest was overwritten meanwhile. The first try is outside the loop, so
    /// that a usual read does not pay for setting that up.
    #[inline(always)]
    fn copy<T: FrameBuffers>(&self, wanted: Option<u64>, mut to: T) -> Result<Stamp, Miss> {
        match self.try_copy(wanted, &mut to) {
            Err(Miss::Overwritten) if wanted.is_none() => self.copy_latest_again(to),
            result => result,
        }
    }

    #[cold]
    #[inline(never)]
    fn copy_latest_again<T: FrameBuffers>(&self, mut to: T) -> Result<Stamp, Miss> {
        let mut tries = (1..TRIES).map(|_| self.try_copy(None, &mut to));
        tries.find(|result| *result != Err(Miss::Overwritten)).unwrap_or(Err(Miss::Overwritten))
    }

    #[inline(always)]
    fn try_copy(&self, wanted: Option<u64>, to: &mut impl FrameBuffers) -> Result<Stamp, Miss> {
        let head = self.words.first().ok_or(Miss::Length)?.tag();
        Fence::AfterHead.apply();
        let tag = wanted.map_or(head, |number| number & TAG_MASK);
        if head.wrapping_sub(tag) & TAG_MASK > TAG_MASK / 2 {
            return Err(Miss::NotYet);
        }
        let slot = self.slot(tag).ok_or(Miss::Length)?;
        to.fill(&slot);
        let [stamp, number, time, worst] = slot.header;
        let found = Stamp { number: number.get(), time_ns: time.get(), complete: is_complete(worst.get()) };
        Fence::BeforeCheck.apply();
        match (stamp.tag() == tag, found.number) {
            (false, _) => Err(Miss::Overwritten),
            (true, 0) => Err(Miss::NotYet),
            (true, _) => Ok(found),
        }
    }

    /// Copies a frame, or the latest for `None`, into flat arrays as C has them.
    #[inline(always)]
    pub fn read_flat(
        &self,
        number: Option<u64>,
        values: &mut [i64],
        statuses: Option<&mut [u8]>,
    ) -> Result<Stamp, Miss> {
        if values.len() != self.shape.events || statuses.as_ref().is_some_and(|s| s.len() != values.len()) {
            return Err(Miss::Length);
        }
        self.copy(number, (values, statuses))
    }

    /// Copies a frame, or the latest for `None`.
    #[inline]
    pub fn read(&self, number: Option<u64>, readings: &mut [Reading]) -> Result<Stamp, Miss> {
        if readings.len() != self.shape.events {
            return Err(Miss::Length);
        }
        self.copy(number, readings)
    }

    /// Copies the values at these places of a frame, as their bits.
    pub fn gather(&self, number: u64, places: &[usize], values: &mut [u64]) -> Result<Stamp, Miss> {
        if places.len() != values.len() || places.iter().any(|place| *place >= self.shape.events) {
            return Err(Miss::Length);
        }
        self.copy(Some(number), (places, values))
    }

    /// The stamp of the latest frame.
    pub fn latest_stamp(&self) -> Result<Stamp, Miss> {
        self.copy(None, ())
    }
}

/// Publishes frames. A ring has one, so it is not `Clone`.
#[derive(Debug)]
pub struct Writer<W> {
    ring: Reader<W>,
    published: u64,
}

impl<W: Deref<Target = [Word]>> Writer<W> {
    /// The writer of new words that have no other writer, if there are enough of them.
    pub fn new(words: W, shape: Shape) -> Option<Self> {
        Reader::new(words, shape).map(|ring| Self { ring, published: 0 })
    }

    /// A reader of this ring.
    pub fn reader(&self) -> Reader<W>
    where
        W: Clone,
    {
        self.ring.clone()
    }

    /// Publishes the next frame.
    #[inline]
    pub fn publish(&mut self, time_ns: u64, readings: &[Reading]) -> Result<Stamp, Miss> {
        let next = self.published + 1;
        let (Some(head), Some(slot), true) =
            (self.ring.words.first(), self.ring.slot(next), readings.len() == self.ring.shape.events)
        else {
            return Err(Miss::Length);
        };
        let [stamp, number, time, worst] = slot.header;
        stamp.set(next);
        Fence::AfterStamp.apply();
        let mut highest = 0;
        for ((readings, values), statuses) in readings.chunks(8).zip(slot.values.chunks(8)).zip(slot.statuses)
        {
            let mut bytes = [0; 8];
            for ((reading, value), status) in readings.iter().zip(values).zip(&mut bytes) {
                value.set(reading.value_or_marker() as u64);
                *status = reading.status() as u8;
                highest = highest.max(*status);
            }
            statuses.set(u64::from_le_bytes(bytes));
        }
        number.set(next);
        time.set(time_ns);
        worst.set(highest.into());
        Fence::BeforeHead.apply();
        head.set(next);
        self.published = next;
        Ok(Stamp { number: next, time_ns, complete: is_complete(highest.into()) })
    }
}

#[cfg(all(test, loom))]
mod models;
#[cfg(all(test, not(loom)))]
mod tests;
