//! Writes a recording's frames, and fewer of them once its trace would outgrow what a viewer can open.
//!
//! The thinner meters every frame just as a reader would, and stores the results with the frames that it keeps.

use std::collections::VecDeque;

use smitap_core::Reading;

use super::metering::Metering;
use super::regions::Regions;
use super::stretch::Stretch;
use super::watched::Watched;
use crate::format::Writer;
use smitap_regions::frame::{Ending, Frame, Header};

const DAY_NS: f64 = 86_400e9;
/// A digest is as large as ten plain frames, so it should stand for that many.
const SHORTEST_STRETCH_NS: u64 = 100_000_000;
/// The part of the values that may go to the slices of regions.
const SHARE_OF_MARKS: f64 = 0.4;

/// How large a trace may be at its start and after a day. It may grow with the square root of its time.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// Counter values and events, each of which takes a viewer's memory.
    pub values: [f64; 2],
    /// The file's size.
    pub bytes: [f64; 2],
}

impl Default for Budget {
    fn default() -> Self {
        Self { values: [2e6, 9e6], bytes: [20e6, 90e6] }
    }
}

fn allowed([at_start, after_a_day]: [f64; 2], elapsed_ns: u64) -> f64 {
    at_start + (after_a_day - at_start) * (elapsed_ns as f64 / DAY_NS).sqrt()
}

/// A [`Writer`] that keeps to a [`Budget`], if the header says that the trace [thins](Header::thins).
pub struct Thinner {
    writer: Writer,
    budget: Option<Budget>,
    start_ns: u64,
    watched: Vec<Watched>,
    metering: Metering,
    regions: Regions,
    /// Of the frames that `metering` holds: how many were stored whole, and the readings of those after them.
    whole: usize,
    waiting: VecDeque<Vec<Reading>>,
    /// `None` until the budget has run out for the first time.
    stretch: Option<Stretch>,
    /// The time of the last frame that was written.
    written_ns: u64,
    left_out: u64,
}

impl Thinner {
    /// Begins a trace. `part` is the number of traces that its file holds already.
    pub fn new(header: &Header, part: u32, budget: Budget) -> Self {
        let mut regions = Regions::default();
        regions.forgetful = true;
        Self {
            writer: Writer::new(header, part, 0),
            budget: header.thins.then_some(budget),
            start_ns: header.start_ns,
            watched: Watched::all(header),
            metering: Metering::new(header, 0),
            regions,
            whole: 0,
            waiting: VecDeque::new(),
            stretch: None,
            written_ns: header.start_ns,
            left_out: 0,
        }
    }

    /// How many samples the stored frames have passed over, once it has begun to thin.
    pub fn left_out(&self) -> Option<u64> {
        self.stretch.as_ref().map(|_| self.left_out)
    }

    /// The writer, for its [`flush`](Writer::flush) and its [`bytes`](Writer::bytes).
    pub fn writer(&mut self) -> &mut Writer {
        &mut self.writer
    }

    /// Takes the recording's next frame.
    pub fn frame(&mut self, frame: &Frame) {
        if self.budget.is_none() {
            return self.writer.frame(frame);
        }
        if self.stretch.is_none() && self.whole > 0 && !self.has_room(frame.time_ns) {
            self.stretch = Some(Stretch::default());
        }
        if self.stretch.is_none() {
            self.whole += usize::from(!frame.trailing);
            self.write(frame);
        } else if !frame.trailing {
            self.waiting.push_back(frame.readings.into());
            // A reader needs the next few tables to meter the last whole frames.
            if self.whole > 0 {
                self.write(&Frame {
                    time_ns: frame.time_ns,
                    readings: frame.readings,
                    trailing: true,
                    ..Frame::default()
                });
            }
        }
        self.metering.push(frame);
        self.meter(false);
    }

    /// The blocks that would bring the trace up to date now. They fit after all that has been flushed, and must be
    /// taken off the file before anything else is added.
    pub fn tail(&self) -> Vec<u8> {
        let Some(stretch) = self.stretch.as_ref().filter(|s| s.samples > 0 && s.time_ns >= self.written_ns)
        else {
            return Vec::new();
        };
        let mut writer = self.writer.clone();
        writer.bytes().clear();
        stretch.write(&mut writer, self.regions.changes());
        writer.flush();
        std::mem::take(writer.bytes())
    }

    /// Stores what is left, and marks the trace as whole.
    pub fn end(&mut self, ending: Ending) {
        self.meter(true);
        self.store();
        self.writer.end(ending);
    }

    fn write(&mut self, frame: &Frame) {
        self.writer.frame(frame);
        self.written_ns = frame.time_ns;
    }

    fn has_room(&self, time_ns: u64) -> bool {
        let ((values, bytes), elapsed_ns) = (self.writer.size(), time_ns.saturating_sub(self.start_ns));
        self.budget.is_none_or(|budget| {
            values as f64 <= allowed(budget.values, elapsed_ns)
                && bytes as f64 <= allowed(budget.bytes, elapsed_ns)
        })
    }

    fn meter(&mut self, at_once: bool) {
        while let Some((frame, interval)) = self.metering.release(at_once) {
            let (time_ns, is_whole) = (frame.time_ns, self.whole > 0);
            if !is_whole {
                self.regions.keep_changes();
            }
            self.regions.push(&frame, interval, &self.watched, &self.metering.steps);
            if is_whole {
                self.whole -= 1;
            } else if let Some((stretch, readings)) = self.stretch.as_mut().zip(self.waiting.pop_front()) {
                stretch.push(frame, &readings, &self.metering.steps);
                if time_ns >= self.written_ns.saturating_add(SHORTEST_STRETCH_NS) && self.has_room(time_ns) {
                    self.store();
                }
            }
        }
    }

    fn store(&mut self) {
        let Some((stretch, budget)) = self.stretch.as_mut().filter(|s| s.samples > 0).zip(self.budget) else {
            return;
        };
        stretch.write(&mut self.writer, self.regions.changes());
        self.writer.flush();
        self.regions.clear_changes();
        let [before, now] = [self.written_ns, stretch.time_ns]
            .map(|ns| allowed(budget.values, ns.saturating_sub(self.start_ns)));
        (self.written_ns, self.left_out) = (stretch.time_ns, self.left_out + stretch.samples - 1);
        *stretch = stretch.next(((now - before) * SHARE_OF_MARKS) as usize);
    }
}
