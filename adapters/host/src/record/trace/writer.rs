//! Turns a header, frames and an ending into the bytes of a Perfetto trace.

use prost::Message;
use smitap_core::{Reading, Status};

use super::proto::{
    Clock, ClockSnapshot, CounterDescriptor, Dict, Packet, Track, TrackDescriptor, TrackEvent,
};
use super::tracks::{Rate, TrackStyle};
use super::{Ending, Frame, Header, Mark, MarkKind, proto};

/// Encodes one trace into a buffer that the caller empties as it goes.
pub struct Writer {
    packets: Packets,
    columns: Vec<ColumnState>,
    rates: Vec<Rate>,
    regions: Vec<String>,
    frames: i64,
    time_ns: u64,
}

struct ColumnState {
    look: TrackStyle,
    /// Energy is shown from zero; this is the running total that zero stands for.
    origin: Option<i64>,
    last: Reading,
}

impl Writer {
    /// Begins a trace. Each trace of a file needs its own `part`, counted from 0. `shift_ns` is added to
    /// every timestamp, to put several hosts on one clock.
    pub fn new(header: &Header, part: u32, shift_ns: u64) -> Self {
        let details = header.columns.iter().map(|column| column.detail).collect();
        let mut packets = Packets { bytes: Vec::new(), part, shift_ns, details };
        let clocks = [
            Clock { clock_id: proto::CLOCK_BOOTTIME, timestamp: header.start_ns.wrapping_add(shift_ns) },
            Clock { clock_id: proto::CLOCK_REALTIME, timestamp: header.realtime_ns },
        ];
        packets.push(Packet {
            clock_snapshot: (part == 0).then(|| Box::new(ClockSnapshot { clocks: clocks.into() })),
            sequence_flags: proto::INCREMENTAL_STATE_CLEARED,
            ..Default::default()
        });
        let simulated = if header.simulated { " (simulated)" } else { "" };
        packets.describe(Track::Root, &format!("{}{simulated}", header.launch), None);
        packets.describe(Track::Notes, "Notes", None);
        packets.named(
            header.start_ns,
            Track::Notes,
            proto::INSTANT,
            proto::HEADER_EVENT,
            header.store(shift_ns),
        );
        packets.describe(Track::Samples, "Samples", Some("count"));

        let mut columns = Vec::with_capacity(header.columns.len());
        for (index, column) in header.columns.iter().enumerate() {
            let look = TrackStyle::of(column);
            packets.describe(Track::Column(index), &look.name, Some(&look.unit));
            let origin = (!column.is_energy()).then_some(0);
            columns.push(ColumnState { look, origin, last: Reading::PENDING });
        }
        let rates = Rate::all(&header.columns);
        for (index, rate) in rates.iter().enumerate() {
            packets.describe(Track::Derived(index), &rate.name, Some(rate.unit));
        }
        Self { packets, columns, rates, regions: Vec::new(), frames: 0, time_ns: header.start_ns }
    }

    /// What has been encoded since the caller last emptied it.
    pub fn bytes(&mut self) -> &mut Vec<u8> {
        &mut self.packets.bytes
    }

    /// Adds a frame.
    ///
    /// # Panics
    /// If it has fewer readings than the header has columns, or marks a region that has not been named.
    pub fn frame(&mut self, frame: &Frame) {
        for name in frame.new_regions {
            if self.regions.is_empty() {
                self.packets.describe(Track::Regions, "Regions", None);
            }
            self.packets.describe(Track::Region(self.regions.len()), name, None);
            self.regions.push(name.clone());
        }
        frame.marks.iter().for_each(|mark| self.mark(mark));
        for index in 0..self.columns.len() {
            self.reading(frame.time_ns, index, frame.readings[index]);
        }
        for (index, rate) in self.rates.iter_mut().enumerate() {
            if let Some((time_ns, value)) = rate.push(frame.time_ns, frame.readings) {
                let event = TrackEvent { double_counter_value: Some(value), ..Default::default() };
                self.packets.event(time_ns, Track::Derived(index), proto::COUNTER, event);
            }
        }
        (self.frames, self.time_ns) = (self.frames + 1, frame.time_ns);
        let count = TrackEvent { counter_value: Some(self.frames), ..Default::default() };
        self.packets.event(frame.time_ns, Track::Samples, proto::COUNTER, count);
    }

    /// Marks the trace as whole.
    pub fn end(&mut self, ending: Ending) {
        let notes = Dict::default().number("missed", ending.missed);
        self.packets.named(self.time_ns, Track::Notes, proto::INSTANT, proto::ENDING_EVENT, notes);
    }

    fn mark(&mut self, mark: &Mark) {
        let (region, notes) = (mark.region as usize, Dict::default());
        let (kind, name, notes) = match mark.kind {
            MarkKind::Begin => (proto::SLICE_BEGIN, self.regions[region].as_str(), notes),
            MarkKind::End => (proto::SLICE_END, "", notes),
            MarkKind::Joined(calls) => (proto::INSTANT, "overlapping calls", notes.number("joined", calls)),
            MarkKind::Folded { stretches, ns } => {
                (proto::INSTANT, "more calls", notes.number("folded", u64::from(stretches)).number("ns", ns))
            }
        };
        self.packets.named(mark.time_ns, Track::Region(region), kind, name, notes);
    }

    fn reading(&mut self, time_ns: u64, index: usize, reading: Reading) {
        let column = &mut self.columns[index];
        let last = std::mem::replace(&mut column.last, reading);
        let status = reading.status();
        // Readers take a column's first value as `ok`, which keeps the notes for what is unusual.
        if status != last.status() && (status, last.status()) != (Status::Ok, Status::Pending) {
            let notes = Dict::default().number("column", index as u64).number("status", status as u64);
            let name = format!("{}: {status}", column.look.name);
            self.packets.named(time_ns, Track::Notes, proto::INSTANT, &name, notes);
        }
        let Some(value) = reading.value().filter(|_| !self.packets.details[index] || reading != last) else {
            return;
        };
        let mut event = TrackEvent::default();
        let origin = *column.origin.get_or_insert_with(|| {
            event.debug_annotations = Dict::default().number("origin", value as u64).0;
            value
        });
        match (value.wrapping_sub(origin), column.look.divisor) {
            (value, 1) => event.counter_value = Some(value),
            (value, divisor) => event.double_counter_value = Some(value as f64 / divisor as f64),
        }
        self.packets.event(time_ns, Track::Column(index), proto::COUNTER, event);
    }
}

struct Packets {
    bytes: Vec<u8>,
    part: u32,
    shift_ns: u64,
    /// For each column, whether it is of minor interest.
    details: Vec<bool>,
}

impl Packets {
    fn push(&mut self, mut packet: Packet) {
        // Perfetto keeps sequence 1 for its own service.
        packet.trusted_packet_sequence_id = self.part + 2;
        self.bytes.push(proto::PACKET_TAG);
        packet.encode_length_delimited(&mut self.bytes).expect("a Vec grows as needed");
    }

    /// The viewer would sort by name, which puts the regions below a hundred video engines.
    fn describe(&mut self, track: Track, name: &str, counter_unit: Option<&str>) {
        let (band, index) = match track {
            Track::Root | Track::Regions => (0, 0),
            Track::Region(index) => (0, index),
            Track::Notes => (1, 0),
            Track::Column(index) => (if self.details[index] { 4 } else { 2 }, index),
            Track::Derived(index) => (3, index),
            Track::Samples => (5, 0),
        };
        let parent = match track {
            Track::Root => None,
            Track::Region(_) => Some(Track::Regions),
            _ => Some(Track::Root),
        };
        let descriptor = TrackDescriptor {
            uuid: track.uuid(self.part),
            name: name.into(),
            parent_uuid: parent.map(|parent| parent.uuid(self.part)),
            counter: counter_unit.map(|unit| CounterDescriptor { unit_name: unit.into() }),
            child_ordering: if matches!(track, Track::Root | Track::Regions) { proto::BY_RANK } else { 0 },
            sibling_order_rank: band << 20 | index as i32,
        };
        self.push(Packet { track_descriptor: Some(Box::new(descriptor)), ..Default::default() });
    }

    fn event(&mut self, time_ns: u64, track: Track, kind: i32, mut event: TrackEvent) {
        (event.r#type, event.track_uuid) = (kind, track.uuid(self.part));
        let timestamp = Some(time_ns.wrapping_add(self.shift_ns));
        self.push(Packet { timestamp, track_event: Some(event), ..Default::default() });
    }

    fn named(&mut self, time_ns: u64, track: Track, kind: i32, name: &str, notes: Dict) {
        let event = TrackEvent { name: name.into(), debug_annotations: notes.0, ..Default::default() };
        self.event(time_ns, track, kind, event);
    }
}
