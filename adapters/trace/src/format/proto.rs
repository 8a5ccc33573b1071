//! The messages and fields of Perfetto's schema that smitap uses, and the names that it gives to its own.

use prost::Message;

use super::digest::StoredDigest;
use super::marks::StoredMark;

/// The tag of `Trace.packet`, the only field of a trace file.
pub const PACKET_TAG: u8 = 0x0a;

pub const SLICE_BEGIN: i32 = 1;
pub const SLICE_END: i32 = 2;
pub const INSTANT: i32 = 3;

pub const CLOCK_REALTIME: u32 = 1;
pub const CLOCK_BOOTTIME: u32 = 6;
pub const INCREMENTAL_STATE_CLEARED: u32 = 1;
pub const NEEDS_INCREMENTAL_STATE: u32 = 2;

/// `ChildTracksOrdering.EXPLICIT`
pub const BY_RANK: i32 = 3;

pub const START_EVENT: &str = "smitap";
pub const HEADER_EVENT: &str = "header";
pub const THINNING_EVENT: &str = "samples thin out from here on";
pub const ENDING_EVENT: &str = "end of trace";

/// A track's part in the trace, which its uuid encodes so that a reader needs no table of tracks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Track {
    Root,
    /// Instants: the header, changes of status and the ending.
    Notes,
    /// The count of samples. Its value closes each frame.
    Samples,
    Regions,
    /// The group of another process's regions.
    Process(usize),
    /// Slices that a merge has taken from another tool.
    Timeline(usize),
    /// A further track of a region, for calls that overlap without nesting.
    Lane(usize),
    Column(usize),
    Derived(usize),
    Region(usize),
}

impl Track {
    const FIXED: [Self; 4] = [Self::Root, Self::Notes, Self::Samples, Self::Regions];

    /// The track's uuid. `part` goes into the upper half, and tells apart the traces that share one file.
    pub fn uuid(self, part: u32) -> u64 {
        let (index, class) = match self {
            Self::Root => (1, 0),
            Self::Notes => (2, 0),
            Self::Samples => (3, 0),
            Self::Regions => (4, 0),
            Self::Process(index) => (index + 5, 0),
            Self::Lane(index) => (index + (1 << 28), 0),
            Self::Timeline(index) => (index + (1 << 29), 0),
            Self::Column(index) => (index, 1),
            Self::Derived(index) => (index, 2),
            Self::Region(index) => (index, 3),
        };
        u64::from(part) << 32 | (index as u64) << 2 | class
    }

    /// Its number among the tracks of its kind.
    pub fn index(self) -> usize {
        match self {
            Self::Root | Self::Notes | Self::Samples | Self::Regions => 0,
            Self::Process(index)
            | Self::Timeline(index)
            | Self::Lane(index)
            | Self::Column(index)
            | Self::Derived(index)
            | Self::Region(index) => index,
        }
    }

    /// `None` for a process's group, a lane or a timeline, which readers do not need.
    pub fn from_uuid(uuid: u64) -> Option<Self> {
        let index = (uuid as u32 >> 2) as usize;
        match uuid & 3 {
            0 => Self::FIXED.get(index.checked_sub(1)?).copied(),
            1 => Some(Self::Column(index)),
            2 => Some(Self::Derived(index)),
            _ => Some(Self::Region(index)),
        }
    }
}

/// Adds a packet to a `Trace` message.
pub fn push_packet(trace: &mut Vec<u8>, packet: &impl Message) {
    trace.push(PACKET_TAG);
    packet.encode_length_delimited(trace).expect("a Vec grows as needed");
}

/// A `TracePacket` that holds others. Fields from 3000 on are smitap's own, and Perfetto skips them.
#[derive(Message)]
pub struct Block {
    /// `compressed_packets`
    #[prost(bytes = "vec", tag = "50")]
    pub packets: Vec<u8>,
    #[prost(fixed32, required, tag = "3000")]
    pub checksum: u32,
    /// The size of the packets when they are inflated.
    #[prost(uint32, tag = "3001")]
    pub size: u32,
    #[prost(bytes = "vec", tag = "3002")]
    pub padding: Vec<u8>,
    /// Only a trace's last block has them. As the field with the highest number, they are the trace's last bytes.
    #[prost(bytes = "vec", tag = "3020")]
    pub totals: Vec<u8>,
}

impl Block {
    /// The tag of its first field.
    pub const START: [u8; 2] = [0x92, 0x03];
}

/// As much of a file's first [`Packet`] as tells a recording from anything else. Only readers of traces need the
/// decoder of all the rest.
#[derive(Message)]
pub struct FirstPacket {
    #[prost(message, optional, tag = "6")]
    pub clock_snapshot: Option<ClockSnapshot>,
    #[prost(uint32, tag = "10")]
    pub trusted_packet_sequence_id: u32,
}

/// Any other `TracePacket`.
#[derive(Message)]
pub struct Packet {
    #[prost(message, optional, boxed, tag = "6")]
    pub clock_snapshot: Option<Box<ClockSnapshot>>,
    #[prost(uint64, optional, tag = "8")]
    pub timestamp: Option<u64>,
    #[prost(uint32, tag = "10")]
    pub trusted_packet_sequence_id: u32,
    #[prost(message, optional, tag = "11")]
    pub track_event: Option<TrackEvent>,
    #[prost(message, optional, boxed, tag = "12")]
    pub interned_data: Option<Box<InternedData>>,
    #[prost(uint32, tag = "13")]
    pub sequence_flags: u32,
    #[prost(message, optional, boxed, tag = "59")]
    pub defaults: Option<Box<PacketDefaults>>,
    #[prost(message, optional, boxed, tag = "60")]
    pub track_descriptor: Option<Box<TrackDescriptor>>,
    #[prost(message, optional, tag = "3003")]
    pub origin: Option<Origin>,
    #[prost(message, optional, boxed, tag = "3004")]
    pub process: Option<Box<ProcessIdentity>>,
    #[prost(message, optional, boxed, tag = "3005")]
    pub digest: Option<Box<StoredDigest>>,
    #[prost(message, optional, tag = "3010")]
    pub mark: Option<StoredMark>,
}

/// Names that later events of the sequence give by their number.
#[derive(Message)]
pub struct InternedData {
    #[prost(message, repeated, tag = "2")]
    pub event_names: Vec<InternedName>,
}

#[derive(Message)]
pub struct InternedName {
    #[prost(uint64, tag = "1")]
    pub iid: u64,
    #[prost(string, tag = "2")]
    pub name: String,
}

/// The reading that a column's track shows as 0 from here on.
#[derive(Message)]
pub struct Origin {
    #[prost(uint32, tag = "1")]
    pub column: u32,
    #[prost(sint64, tag = "2")]
    pub reading: i64,
}

/// The process of the region that the same packet describes.
#[derive(Message)]
pub struct ProcessIdentity {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(uint32, optional, tag = "2")]
    pub rank: Option<u32>,
    #[prost(uint64, repeated, tag = "3")]
    pub devices: Vec<u64>,
    #[prost(bool, tag = "4")]
    pub shares_gpus: bool,
}

#[derive(Message)]
pub struct PacketDefaults {
    #[prost(message, required, tag = "11")]
    pub track_event: TrackEventDefaults,
}

#[derive(Message)]
pub struct TrackEventDefaults {
    #[prost(uint64, tag = "11")]
    pub track_uuid: u64,
    #[prost(uint64, repeated, packed = "false", tag = "31")]
    pub extra_integer_tracks: Vec<u64>,
    #[prost(uint64, repeated, packed = "false", tag = "45")]
    pub extra_double_tracks: Vec<u64>,
}

#[derive(Message)]
pub struct ClockSnapshot {
    #[prost(message, repeated, tag = "1")]
    pub clocks: Vec<Clock>,
}

#[derive(Message)]
pub struct Clock {
    #[prost(uint32, tag = "1")]
    pub clock_id: u32,
    #[prost(uint64, required, tag = "2")]
    pub timestamp: u64,
}

#[derive(Message)]
pub struct TrackDescriptor {
    #[prost(uint64, tag = "1")]
    pub uuid: u64,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(uint64, optional, tag = "5")]
    pub parent_uuid: Option<u64>,
    #[prost(message, optional, tag = "8")]
    pub counter: Option<CounterDescriptor>,
    #[prost(int32, tag = "11")]
    pub child_ordering: i32,
    #[prost(int32, tag = "12")]
    pub sibling_order_rank: i32,
}

#[derive(Message)]
pub struct CounterDescriptor {
    #[prost(bool, tag = "5")]
    pub is_incremental: bool,
    #[prost(string, tag = "6")]
    pub unit_name: String,
}

#[derive(Message)]
pub struct TrackEvent {
    #[prost(message, repeated, tag = "4")]
    pub debug_annotations: Vec<Annotation>,
    #[prost(int32, tag = "9")]
    pub r#type: i32,
    #[prost(uint64, tag = "10")]
    pub name_iid: u64,
    #[prost(uint64, tag = "11")]
    pub track_uuid: u64,
    #[prost(string, tag = "23")]
    pub name: String,
    #[prost(int64, optional, tag = "30")]
    pub counter_value: Option<i64>,
    #[prost(double, optional, tag = "44")]
    pub double_counter_value: Option<f64>,
}

/// Perfetto's `DebugAnnotation`: a named value, dictionary or array.
#[derive(Message)]
pub struct Annotation {
    #[prost(bool, optional, tag = "2")]
    pub bool_value: Option<bool>,
    #[prost(uint64, optional, tag = "3")]
    pub uint_value: Option<u64>,
    #[prost(double, optional, tag = "5")]
    pub double_value: Option<f64>,
    #[prost(string, optional, tag = "6")]
    pub string_value: Option<String>,
    #[prost(string, tag = "10")]
    pub name: String,
    #[prost(message, repeated, tag = "11")]
    pub dict_entries: Vec<Annotation>,
    #[prost(message, repeated, tag = "12")]
    pub array_values: Vec<Annotation>,
}

/// Annotations as a dictionary. What has no value is left out.
#[derive(Default)]
pub struct Dict(pub Vec<Annotation>);

impl Dict {
    fn with(mut self, name: &str, value: Option<Annotation>) -> Self {
        self.0.extend(value.map(|value| Annotation { name: name.into(), ..value }));
        self
    }

    pub fn number(self, name: &str, value: impl Into<Option<u64>>) -> Self {
        self.with(name, value.into().map(|n| Annotation { uint_value: Some(n), ..Default::default() }))
    }

    pub fn real(self, name: &str, value: f64) -> Self {
        self.with(name, Some(Annotation { double_value: Some(value), ..Default::default() }))
    }

    pub fn text<'a>(self, name: &str, value: impl Into<Option<&'a String>>) -> Self {
        self.with(
            name,
            value.into().map(|s| Annotation { string_value: Some(s.clone()), ..Default::default() }),
        )
    }

    pub fn flag(self, name: &str, value: bool) -> Self {
        self.with(name, Some(Annotation { bool_value: Some(value), ..Default::default() }))
    }

    pub fn list(self, name: &str, items: impl Iterator<Item = Self>) -> Self {
        let array_values =
            items.map(|item| Annotation { dict_entries: item.0, ..Default::default() }).collect();
        self.with(name, Some(Annotation { array_values, ..Default::default() }))
    }
}

/// Looks up what a [`Dict`] stored.
#[derive(Clone, Copy)]
pub struct Lookup<'a>(pub &'a [Annotation]);

impl<'a> Lookup<'a> {
    fn find(self, name: &str) -> Option<&'a Annotation> {
        self.0.iter().find(|annotation| annotation.name == name)
    }

    pub fn number<T: TryFrom<u64>>(self, name: &str) -> Option<T> {
        self.find(name)?.uint_value?.try_into().ok()
    }

    pub fn real(self, name: &str) -> Option<f64> {
        self.find(name)?.double_value
    }

    pub fn text(self, name: &str) -> Option<String> {
        self.find(name)?.string_value.clone()
    }

    pub fn flag(self, name: &str) -> bool {
        self.find(name).is_some_and(|annotation| annotation.bool_value == Some(true))
    }

    pub fn list<T>(self, name: &str, item: impl Fn(Self) -> Option<T>) -> Option<Vec<T>> {
        self.find(name)?.array_values.iter().map(|entry| item(Self(&entry.dict_entries))).collect()
    }
}
