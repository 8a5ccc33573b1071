//! Turns a header, frames and an ending into the bytes of a Perfetto trace.

use super::FORMAT_VERSION;
use super::counters::Counters;
use super::packets::{Band, Packets};
use super::proto::{self, Clock, ClockSnapshot, Dict, Packet, Track};
use super::slices::Slices;
use super::timelines::Timelines;
use smitap_regions::account::Totals;
use smitap_regions::frame::{Ending, Frame, Header};

/// From this many in a frame, marks are most of the work.
const MANY_MARKS: usize = 64;

/// Encodes one trace into a buffer that the caller empties as it goes.
#[derive(Clone)]
pub struct Writer {
    packets: Packets,
    counters: Counters,
    slices: Slices,
    timelines: Timelines,
    time_ns: u64,
    is_thinned: bool,
}

impl Writer {
    /// Begins a trace. Each trace of a file needs its own `part`, counted from 0. `shift_ns` is added to
    /// every timestamp, to put several hosts on one clock.
    pub fn new(header: &Header, part: u32, shift_ns: u64) -> Self {
        let mut packets = Packets::new(part, shift_ns);
        let clocks = [
            Clock { clock_id: proto::CLOCK_BOOTTIME, timestamp: header.start_ns.wrapping_add(shift_ns) },
            Clock { clock_id: proto::CLOCK_REALTIME, timestamp: header.realtime_ns },
        ];
        let clock_snapshot = (part == 0).then(|| Box::new(ClockSnapshot { clocks: clocks.into() }));
        let simulated = if header.simulated { " (simulated)" } else { "" };
        let format = Dict::default().number("format", FORMAT_VERSION);
        // Every release reads this much, and so can name a format that is newer than its own.
        for packet in [
            Packet { clock_snapshot, sequence_flags: proto::INCREMENTAL_STATE_CLEARED, ..packets.empty() },
            packets.track(Track::Root, None, Band::Regions, &format!("{}{simulated}", header.launch)),
            packets.track(Track::Notes, Some(Track::Root), Band::Notes, "Notes"),
            packets.event(header.start_ns, Track::Notes, proto::INSTANT, proto::START_EVENT, format),
        ] {
            packets.blocks.push_plain(&packet);
        }
        packets.note(header.start_ns, proto::HEADER_EVENT, super::header::store(header, shift_ns));
        let counters = Counters::new(&mut packets, &header.columns);
        let (slices, timelines) = Default::default();
        Self { packets, counters, slices, timelines, time_ns: header.start_ns, is_thinned: false }
    }

    /// What is ready for the file, and has not been taken out by the caller.
    pub fn bytes(&mut self) -> &mut Vec<u8> {
        &mut self.packets.blocks.closed
    }

    /// Makes all frames so far part of [`bytes`](Self::bytes). The more often this is done, the larger the trace.
    pub fn flush(&mut self) {
        self.packets.blocks.close();
    }

    /// How many values and events the trace has, and the bytes of its finished blocks.
    pub fn size(&self) -> (u64, u64) {
        (self.packets.rows, self.packets.blocks.written)
    }

    /// Adds a frame.
    ///
    /// # Panics
    /// If it has fewer readings than the header has columns, or marks a region that has not been named.
    pub fn frame(&mut self, frame: &Frame) {
        let packets = &mut self.packets;
        packets.blocks.hurried = frame.marks.len() > MANY_MARKS;
        frame.new_regions.iter().for_each(|track| self.slices.describe(packets, track));
        frame.marks.iter().for_each(|mark| self.slices.write(packets, mark));
        self.counters.write(packets, frame.time_ns, frame.readings);
        if let Some(digest) = frame.digest {
            if !std::mem::replace(&mut self.is_thinned, true) {
                packets.note(self.time_ns, proto::THINNING_EVENT, Dict::default());
            }
            let digest = Some(Box::new(super::digest::store(digest, frame.readings)));
            packets.push(&Packet { digest, ..packets.empty() });
        }
        let samples = frame.digest.map_or(u64::from(!frame.trailing), |digest| digest.samples);
        self.counters.close_frame(packets, frame.time_ns, samples);
        self.time_ns = frame.time_ns;
    }

    /// Adds a track for [`slice`](Self::slice), and gives its number. Only a viewer shows it: readers skip it.
    pub fn timeline(&mut self, title: &str) -> usize {
        self.timelines.describe(&mut self.packets, title)
    }

    /// Adds a slice to a timeline, by `CLOCK_BOOTTIME`. It must not begin before that timeline's last has ended.
    pub fn slice(&mut self, timeline: usize, name: &str, begin_ns: u64, end_ns: u64) {
        self.timelines.write(&mut self.packets, timeline, name, begin_ns, end_ns);
    }

    /// Marks the trace as whole, and flushes it.
    pub fn end(&mut self, ending: Ending) {
        self.note_ending(ending);
        self.flush();
    }

    /// The same, with the totals of an account that has had this trace's samples and no others.
    pub fn end_with(&mut self, ending: Ending, totals: &Totals) {
        // The ending must not fill a block, which would close without the totals.
        self.flush();
        self.note_ending(ending);
        self.packets.blocks.close_with(super::totals::field(totals, &ending));
    }

    fn note_ending(&mut self, ending: Ending) {
        let notes =
            Dict::default().number("missed", ending.missed).number("lost_processes", ending.lost_processes);
        let notes = notes.number("limits", ending.limits.bits());
        let notes = notes.number("exit_status", ending.exit_status.map(u64::from));
        let notes = notes
            .number("strangers", ending.strangers as u64)
            .number("strangers_high", (ending.strangers >> 64) as u64);
        self.packets.note(self.time_ns, proto::ENDING_EVENT, notes);
    }
}
