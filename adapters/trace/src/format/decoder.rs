//! Puts the packets of one trace together into frames.

use std::sync::Arc;

use smitap_core::{Reading, Status};

use super::digest::StoredDigest;
use super::marks::{FOR_VIEWERS, MarkCodec};
use super::packets::SEQUENCES;
use super::proto::{self, Lookup, Packet, Track, TrackEvent, TrackEventDefaults};
use super::slices::mark_kind;
use super::values::{TrackScale, TrackValue, ValuePacket};
use smitap_regions::frame::{Digest, Ending, Frame, Header, Mark, RegionProcess, RegionTrack};
use smitap_regions::limits::Limits;

/// What a packet has completed.
pub enum Decoded {
    Part,
    Frame,
    Ending(Ending),
    /// It is the first of another trace.
    NextTrace,
}

/// The state of a trace that is being read. Its methods give `None` for what smitap cannot have written.
#[derive(Default)]
pub struct TraceDecoder {
    shift_ns: u64,
    scales: Vec<TrackScale>,
    /// For each packet sequence, the tracks of its values, without those that readers ignore.
    sequences: Vec<Vec<Track>>,
    regions: usize,
    process: Option<Arc<RegionProcess>>,
    time_ns: u64,
    trailing: bool,
    readings: Vec<Reading>,
    new_regions: Vec<RegionTrack>,
    marks: Vec<Mark>,
    codec: MarkCodec,
    /// The frame's digest, before and after its readings are complete.
    stored: Option<Box<StoredDigest>>,
    digest: Option<Digest>,
}

impl TraceDecoder {
    /// `stored` is what `header` was loaded from.
    pub fn new(header: &Header, stored: Lookup, format: u64) -> Option<Self> {
        let divisors = stored.list("columns", |column| column.number::<u64>("divisor"))?;
        let scales = divisors.iter().zip(&header.columns);
        Some(Self {
            shift_ns: stored.number("shift_ns")?,
            scales: scales
                .map(|(divisor, column)| TrackScale::new(*divisor, format > 1 && column.rises()))
                .collect(),
            readings: vec![Reading::PENDING; header.columns.len()],
            ..Self::default()
        })
    }

    pub fn begin_frame(&mut self) {
        self.new_regions.clear();
        self.marks.clear();
    }

    pub fn frame(&self) -> Frame<'_> {
        let Self { time_ns, readings, new_regions, marks, trailing, .. } = self;
        Frame {
            time_ns: *time_ns,
            readings,
            new_regions,
            marks,
            trailing: *trailing,
            digest: self.digest.as_ref(),
        }
    }

    #[inline]
    pub fn take_values(&mut self, mut packet: ValuePacket) -> Option<Decoded> {
        for track in self.sequences.get((packet.sequence % SEQUENCES) as usize)? {
            match (*track, packet.next()?) {
                (Track::Column(index), value) => {
                    set(self.readings.get_mut(index)?, &mut self.scales[index], value)
                }
                (_, TrackValue::Integer(samples)) => {
                    return self.close_frame(packet.timestamp()?, samples.try_into().ok()?);
                }
                _ => return None,
            }
        }
        Some(Decoded::Part)
    }

    pub fn take(&mut self, packet: Packet) -> Option<Decoded> {
        if let Some(stored) = &packet.mark {
            if stored.kind != FOR_VIEWERS {
                let mark = self.codec.load(stored, packet.timestamp?.wrapping_sub(self.shift_ns))?;
                ((mark.region as usize) < self.regions).then(|| self.marks.push(mark))?;
            }
            return Some(Decoded::Part);
        }
        if let Some((event, timestamp)) = packet.track_event.as_ref().zip(packet.timestamp) {
            return self.take_event(timestamp, event);
        }
        if packet.digest.is_some() {
            self.stored = packet.digest;
        }
        if let Some(origin) = packet.origin {
            self.scales.get_mut(origin.column as usize)?.origin = origin.reading;
        }
        if let Some(defaults) = packet.defaults {
            self.take_defaults(packet.trusted_packet_sequence_id, defaults.track_event);
        }
        if let Some(track) = packet.track_descriptor
            && Track::from_uuid(track.uuid) == Some(Track::Region(self.regions))
        {
            let process = packet.process.map(|process| RegionProcess::from(*process));
            if self.process.as_deref() != process.as_ref() {
                self.process = process.map(Arc::new);
            }
            self.new_regions.push(RegionTrack { name: track.name, process: self.process.clone() });
            self.regions += 1;
        }
        Some(Decoded::Part)
    }

    fn take_defaults(&mut self, sequence: u32, defaults: TrackEventDefaults) {
        let uuids = [defaults.track_uuid].into_iter();
        let tracks = uuids.chain(defaults.extra_integer_tracks).chain(defaults.extra_double_tracks);
        let is_read = |track: &Track| matches!(track, Track::Column(_) | Track::Samples);
        let number = (sequence % SEQUENCES) as usize;
        self.sequences.resize(self.sequences.len().max(number + 1), Vec::new());
        self.sequences[number] = tracks.filter_map(Track::from_uuid).filter(is_read).collect();
        for track in &self.sequences[number] {
            if let Track::Column(index) = track {
                self.scales.get_mut(*index).map(TrackScale::restart);
            }
        }
    }

    fn close_frame(&mut self, timestamp: u64, samples: u32) -> Option<Decoded> {
        let before_ns = std::mem::replace(&mut self.time_ns, timestamp.wrapping_sub(self.shift_ns));
        (self.trailing, self.digest) = (samples == 0, None);
        if let Some(stored) = self.stored.take().filter(|_| !self.trailing) {
            self.digest = Some(super::digest::load(*stored, samples.into(), &self.readings)?);
        }
        (self.time_ns >= before_ns).then_some(Decoded::Frame)
    }

    fn take_event(&mut self, timestamp: u64, event: &TrackEvent) -> Option<Decoded> {
        let notes = Lookup(&event.debug_annotations);
        match Track::from_uuid(event.track_uuid) {
            // Format 1 has an event like these two for each value.
            Some(Track::Samples) => return self.close_frame(timestamp, 1),
            Some(Track::Column(index)) => {
                let scale = self.scales.get_mut(index)?;
                scale.origin = notes.number::<u64>("origin").map_or(scale.origin, |origin| origin as i64);
                let value = event
                    .counter_value
                    .map(TrackValue::Integer)
                    .or(event.double_counter_value.map(TrackValue::Double));
                set(&mut self.readings[index], scale, value?);
            }
            Some(Track::Notes) if event.name == proto::ENDING_EVENT => {
                let lost_processes = notes.number("lost_processes").unwrap_or(0);
                let limits = Limits::from_bits(notes.number("limits").unwrap_or(0));
                let [low, high] = ["strangers", "strangers_high"]
                    .map(|key| u128::from(notes.number::<u64>(key).unwrap_or(0)));
                return Some(Decoded::Ending(Ending {
                    strangers: high << 64 | low,
                    missed: notes.number("missed")?,
                    lost_processes,
                    limits,
                    exit_status: notes.number("exit_status"),
                }));
            }
            Some(Track::Notes) => {
                if let Some((index, status)) = notes.number::<usize>("column").zip(notes.number("status")) {
                    // If the status has a value, that follows within the frame.
                    *self.readings.get_mut(index)? = Reading::from_parts(0, Status::from_number(status)?);
                }
            }
            Some(Track::Region(region)) => {
                let (time_ns, kind) = (timestamp.wrapping_sub(self.shift_ns), mark_kind(event)?);
                (region < self.regions)
                    .then(|| self.marks.push(Mark { time_ns, region: region as u32, kind }))?;
            }
            _ => {}
        }
        Some(Decoded::Part)
    }
}

#[inline]
fn set(reading: &mut Reading, scale: &mut TrackScale, value: TrackValue) {
    let (number, estimated) = (scale.decode(value), reading.status() == Status::Estimated);
    *reading = if estimated { Reading::estimated(number) } else { Reading::ok(number) };
}
