//! How readings are stored: up to nine values of one event to a packet, and counters as differences.
//!
//! Each group of tracks has a packet sequence of its own, whose defaults name the tracks. So a packet holds
//! little but values, and what is left deflates well.

use prost::encoding::{decode_varint, encode_varint};

use super::proto::{
    INCREMENTAL_STATE_CLEARED, PACKET_TAG, Packet, PacketDefaults, TrackEventDefaults, push_packet,
};

/// The most values in one packet. Perfetto drops an event that has more than eight values besides its own.
pub const GROUP_SIZE: usize = 9;

/// Joules are kept to 2^-20, which is finer than a microjoule. Their differences are short, and add up exactly.
const GRID: f64 = (1 << 20) as f64;

// Value packets are written and read by hand, since they are nearly all of a trace. Their fields are in the order
// in which the most bytes repeat those of an earlier packet.
const SEQUENCE_TAG: u8 = 0x50;
/// `sequence_flags` is `SEQ_NEEDS_INCREMENTAL_STATE`, and `track_event` follows.
const BEFORE_EVENT: [u8; 3] = [0x68, 0x02, 0x5a];
/// `type` is `TYPE_COUNTER`.
const EVENT_START: [u8; 2] = [0x48, 0x04];
/// The tags of `counter_value` and `extra_counter_values`, and the same for doubles.
const INTEGER_TAGS: [&[u8]; 2] = [&[0xf0, 0x01], &[0x60]];
const DOUBLE_TAGS: [&[u8]; 2] = [&[0xe1, 0x02], &[0xf1, 0x02]];
const TIMESTAMP_TAG: u8 = 0x40;

/// A number as a counter track holds it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TrackValue {
    Integer(i64),
    Double(f64),
}

/// A value that is to be written.
#[derive(Clone, Copy)]
pub struct Point {
    /// The uuid of its track.
    pub track: u64,
    pub value: TrackValue,
    /// What the track then shows. It is the value, unless that is a difference.
    pub shown: TrackValue,
}

impl Point {
    fn is_zero(&self) -> bool {
        matches!(self.shown, TrackValue::Integer(0) | TrackValue::Double(0.0))
    }
}

/// Converts between a column's readings and its track's values. Writer and reader keep the same state.
#[derive(Clone, Copy, Debug)]
pub struct TrackScale {
    divisor: i64,
    /// Whether each value is the difference from the one before.
    incremental: bool,
    /// The reading that the track shows as 0.
    pub origin: i64,
    integers: i64,
    doubles: f64,
}

impl TrackScale {
    pub fn new(divisor: u64, incremental: bool) -> Self {
        Self { divisor: divisor as i64, incremental, origin: 0, integers: 0, doubles: 0.0 }
    }

    /// Whether the track can show this reading as an integer.
    pub fn is_whole(&self, reading: i64) -> bool {
        self.divisor == 1 || !self.incremental && reading.wrapping_sub(self.origin) % self.divisor == 0
    }

    /// The next value for a reading. A double may be inexact, which the caller makes up for with the origin.
    pub fn encode(&self, reading: i64, whole: bool) -> TrackValue {
        let risen = reading.wrapping_sub(self.origin);
        let shown = risen as f64 / self.divisor as f64;
        match (whole, self.incremental) {
            (true, _) => TrackValue::Integer((risen / self.divisor).wrapping_sub(self.integers)),
            (false, true) => TrackValue::Double((shown * GRID).round() / GRID - self.doubles),
            (false, false) => TrackValue::Double(shown),
        }
    }

    /// What the track shows after a value that has just been decoded.
    pub fn shown(&self, value: TrackValue) -> TrackValue {
        match value {
            _ if !self.incremental => value,
            TrackValue::Integer(_) => TrackValue::Integer(self.integers),
            TrackValue::Double(_) => TrackValue::Double(self.doubles),
        }
    }

    /// Makes the next value count from zero.
    pub fn restart(&mut self) {
        (self.integers, self.doubles) = (0, 0.0);
    }

    /// The reading that the track's next value stands for.
    #[inline]
    pub fn decode(&mut self, value: TrackValue) -> i64 {
        let risen = match value {
            TrackValue::Integer(more) => {
                let shown = self.integers.wrapping_add(more);
                self.integers = if self.incremental { shown } else { 0 };
                shown.wrapping_mul(self.divisor)
            }
            TrackValue::Double(more) => {
                let shown = self.doubles + more;
                self.doubles = if self.incremental { shown } else { 0.0 };
                (shown * self.divisor as f64).round() as i64
            }
        };
        risen.wrapping_add(self.origin)
    }
}

/// The writer's side of a group's packet sequence.
#[derive(Clone)]
pub struct Sequence {
    pub id: u32,
    /// The tracks that its defaults name, and whether their values are doubles.
    tracks: Vec<u64>,
    doubles: bool,
}

impl Sequence {
    pub fn new(id: u32) -> Self {
        Self { id, tracks: Vec::new(), doubles: false }
    }

    /// Writes values of one type.
    pub fn write(&mut self, out: &mut Vec<u8>, timestamp: u64, points: &mut [Point]) {
        let Some(first) = points.first() else { return };
        let doubles = matches!(first.value, TrackValue::Double(_));
        let is_in_order = |points: &[Point]| points.iter().map(|point| &point.track).eq(&self.tracks);
        if !is_in_order(points) {
            sort(points, |point| self.tracks.iter().position(|track| *track == point.track).unwrap_or(0));
        }
        // Once an extra value of an event is 0, Perfetto 52 takes all after it for 0 too.
        if !points[1..].is_sorted_by_key(Point::is_zero) {
            sort(points, |point| point.is_zero().into());
        }
        if self.doubles != doubles || !is_in_order(points) {
            (self.tracks, self.doubles) = (points.iter().map(|point| point.track).collect(), doubles);
            self.write_defaults(out);
            points.iter_mut().for_each(|point| point.value = point.shown);
        }
        // One byte is kept for the packet's length, which is enough below 128 bytes. A longer packet gets a second byte
        // afterwards.
        let start = out.len();
        out.extend([PACKET_TAG, 0, SEQUENCE_TAG]);
        encode_varint(self.id.into(), out);
        out.extend(BEFORE_EVENT);
        let event = out.len();
        out.push(0);
        out.extend(EVENT_START);
        for (place, point) in points.iter().enumerate() {
            out.extend(if doubles { DOUBLE_TAGS } else { INTEGER_TAGS }[place.min(1)]);
            match point.value {
                TrackValue::Integer(number) => encode_varint(number as u64, out),
                TrackValue::Double(number) => out.extend(number.to_le_bytes()),
            }
        }
        out[event] = (out.len() - event - 1) as u8;
        out.push(TIMESTAMP_TAG);
        encode_varint(timestamp, out);
        let length = out.len() - start - 2;
        out[start + 1] = length as u8;
        if length >= 0x80 {
            out.insert(start + 2, 1);
        }
    }

    /// Writes the packet that names the group's tracks. It clears the sequence's state, so differences start from zero
    /// again, as Perfetto 52 would make them anyway.
    fn write_defaults(&self, out: &mut Vec<u8>) {
        let mut event = TrackEventDefaults { track_uuid: self.tracks[0], ..Default::default() };
        let extra =
            if self.doubles { &mut event.extra_double_tracks } else { &mut event.extra_integer_tracks };
        extra.extend(&self.tracks[1..]);
        let defaults = Some(Box::new(PacketDefaults { track_event: event }));
        push_packet(
            out,
            &Packet {
                trusted_packet_sequence_id: self.id,
                sequence_flags: INCREMENTAL_STATE_CLEARED,
                defaults,
                ..Default::default()
            },
        );
    }
}

/// A stable sort for a handful of points. The standard library's would add kilobytes of code to every program.
fn sort(points: &mut [Point], key: impl Fn(&Point) -> usize) {
    for end in 1..points.len() {
        let place = points[..end].partition_point(|point| key(point) <= key(&points[end]));
        points[place..=end].rotate_right(1);
    }
}

/// A packet that [`Sequence::write`] made, as an iterator over its values.
pub struct ValuePacket<'a> {
    pub sequence: u32,
    values: &'a [u8],
    time: &'a [u8],
}

impl<'a> ValuePacket<'a> {
    /// `None` for any other packet.
    #[inline]
    pub fn parse(packet: &'a [u8]) -> Option<Self> {
        let mut rest = packet.strip_prefix(&[SEQUENCE_TAG])?;
        let sequence = decode_varint(&mut rest).ok()? as u32;
        let (length, rest) = rest.strip_prefix(&BEFORE_EVENT)?.split_first()?;
        let (event, time) = rest.split_at_checked(usize::from(*length))?;
        Some(Self { sequence, values: event.strip_prefix(&EVENT_START)?, time })
    }

    pub fn timestamp(&self) -> Option<u64> {
        decode_varint(&mut self.time.strip_prefix(&[TIMESTAMP_TAG])?).ok()
    }
}

impl Iterator for ValuePacket<'_> {
    type Item = TrackValue;

    #[inline]
    fn next(&mut self) -> Option<TrackValue> {
        // The low bits of a tag tell a varint from a double.
        let is_double = decode_varint(&mut self.values).ok()? & 7 == 1;
        if is_double {
            let (bytes, rest) = self.values.split_first_chunk()?;
            self.values = rest;
            return Some(TrackValue::Double(f64::from_le_bytes(*bytes)));
        }
        Some(TrackValue::Integer(decode_varint(&mut self.values).ok()? as i64))
    }
}
