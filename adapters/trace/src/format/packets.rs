//! The writer's descriptors and named events.

use super::blocks::BlockWriter;
use super::proto::{self, CounterDescriptor, Dict, Packet, Track, TrackDescriptor, TrackEvent};
use super::values::Sequence;

/// Each trace of a file has this many ids for its packet sequences.
pub const SEQUENCES: u32 = 1 << 16;

/// The packets of one trace.
#[derive(Clone)]
pub struct Packets {
    pub blocks: BlockWriter,
    pub part: u32,
    pub shift_ns: u64,
    /// How many values and events a viewer will have to hold.
    pub rows: u64,
    sequences: u32,
}

/// Where a track stands among its siblings. The viewer would sort by name, which puts the regions below a
/// hundred video engines.
#[derive(Clone, Copy)]
pub enum Band {
    Regions,
    Notes,
    Columns,
    Derived,
    Details,
    Samples,
}

impl Packets {
    pub fn new(part: u32, shift_ns: u64) -> Self {
        Self { blocks: BlockWriter::default(), part, shift_ns, rows: 0, sequences: 0 }
    }

    /// The id of the trace's `number`th sequence. The first has all but the values.
    pub fn sequence_id(&self, number: u32) -> u32 {
        // Perfetto keeps sequence 1 for its own service.
        self.part.wrapping_mul(SEQUENCES).wrapping_add(number + 2)
    }

    /// Begins a sequence for a group of counter tracks.
    pub fn sequence(&mut self) -> Sequence {
        self.sequences += 1;
        Sequence::new(self.sequence_id(self.sequences))
    }

    pub fn push(&mut self, packet: &Packet) {
        proto::push_packet(&mut self.blocks.open, packet);
        self.blocks.close_if_full();
    }

    /// A packet with nothing in it yet.
    pub fn empty(&self) -> Packet {
        Packet { trusted_packet_sequence_id: self.sequence_id(0), ..Default::default() }
    }

    /// The descriptor of a track of slices, instants or other tracks.
    pub fn track(&self, track: Track, parent: Option<Track>, band: Band, name: &str) -> Packet {
        let is_group = matches!(track, Track::Root | Track::Regions | Track::Process(_));
        let descriptor = TrackDescriptor {
            uuid: track.uuid(self.part),
            name: name.into(),
            parent_uuid: parent.map(|parent| parent.uuid(self.part)),
            counter: None,
            child_ordering: if is_group { proto::BY_RANK } else { 0 },
            sibling_order_rank: (band as i32) << 20 | track.index() as i32,
        };
        Packet { track_descriptor: Some(Box::new(descriptor)), ..self.empty() }
    }

    /// Describes a counter track. Perfetto adds up differences only on the sequence that described their track.
    pub fn counter(
        &mut self,
        on: &Sequence,
        track: Track,
        band: Band,
        name: &str,
        counter: CounterDescriptor,
    ) {
        let mut packet = self.track(track, Some(Track::Root), band, name);
        packet.trusted_packet_sequence_id = on.id;
        if let Some(descriptor) = &mut packet.track_descriptor {
            descriptor.counter = Some(counter);
        }
        self.push(&packet);
    }

    /// An instant, or an edge of a slice.
    pub fn event(&self, time_ns: u64, track: Track, kind: i32, name: &str, notes: Dict) -> Packet {
        let event = TrackEvent {
            r#type: kind,
            track_uuid: track.uuid(self.part),
            name: name.into(),
            debug_annotations: notes.0,
            ..Default::default()
        };
        Packet {
            timestamp: Some(time_ns.wrapping_add(self.shift_ns)),
            track_event: Some(event),
            ..self.empty()
        }
    }

    /// Adds an instant to the `Notes` track.
    pub fn note(&mut self, time_ns: u64, name: &str, notes: Dict) {
        self.rows += 1;
        self.push(&self.event(time_ns, Track::Notes, proto::INSTANT, name, notes));
    }
}
