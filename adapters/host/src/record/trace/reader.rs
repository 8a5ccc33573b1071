//! Reads traces back frame by frame, in memory that does not grow with their length.

use std::io::{self, BufRead, BufReader, Read};

use prost::Message;
use smitap_core::{Reading, Status};

use super::proto::{Lookup, Packet, Track, TrackEvent};
use super::{Ending, FORMAT_VERSION, Frame, Header, Mark, MarkKind, proto};

/// Far more than a header for thousands of columns needs.
const MAX_PACKET_BYTES: usize = 16 << 20;
/// A trace's header is its fourth packet; another program's trace is not read to its end in search of one.
const PACKETS_TO_HEADER: usize = 8;

/// Why a file, or the rest of it, cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The system refused.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It does not begin with a header of smitap's.
    #[error("not a trace that smitap wrote, or cut before its first sample")]
    Foreign,
    /// It has this version of the format.
    #[error("written in trace format {0} by a newer smitap; this one reads format {FORMAT_VERSION}")]
    Newer(u64),
    /// It stops before its ending.
    #[error("cut short, so it counts up to its last whole sample")]
    Cut,
    /// It holds something that smitap does not write.
    #[error("damaged, so it counts up to its last whole sample before the damage")]
    Damaged,
}

/// Reads the traces of one file in turn.
pub struct Reader<R> {
    input: BufReader<R>,
    scratch: Vec<u8>,
    /// The next trace's header, when it turned up in place of this one's ending.
    early_header: Option<TrackEvent>,
    traces: usize,
    stuck: bool,
    trace: Progress,
}

#[derive(Default)]
struct Progress {
    shift_ns: u64,
    time_ns: u64,
    /// For each column: its divisor, and its origin.
    scales: Vec<(f64, i64)>,
    readings: Vec<Reading>,
    regions: usize,
    new_regions: Vec<String>,
    marks: Vec<Mark>,
    outcome: Option<Result<Ending, ReadError>>,
}

impl<R: Read> Reader<R> {
    /// A reader at the start of `input`, which it buffers.
    pub fn new(input: R) -> Self {
        let (input, trace) = (BufReader::with_capacity(1 << 16, input), Progress::default());
        Self { input, scratch: Vec::new(), early_header: None, traces: 0, stuck: false, trace }
    }

    /// Moves to the next trace, once [`outcome`](Self::outcome) has finished the previous one.
    pub fn next_trace(&mut self) -> Result<Option<Header>, ReadError> {
        if self.stuck || (self.traces > 0 && self.early_header.is_none() && self.input.fill_buf()?.is_empty())
        {
            return Ok(None);
        }
        self.stuck = true;
        let event = self.early_header.take().map_or_else(|| self.find_header(), Ok)?;
        let stored = Lookup(&event.debug_annotations);
        if let Some(version) = stored.number("format").filter(|&version| version > FORMAT_VERSION) {
            return Err(ReadError::Newer(version));
        }
        let header = Header::load(stored).ok_or(ReadError::Foreign)?;
        let scale = |column: Lookup| Some((column.number::<u64>("divisor")? as f64, 0));
        self.trace = Progress {
            shift_ns: stored.number("shift_ns").ok_or(ReadError::Foreign)?,
            scales: stored.list("columns", scale).ok_or(ReadError::Foreign)?,
            readings: vec![Reading::PENDING; header.columns.len()],
            ..Progress::default()
        };
        (self.traces, self.stuck) = (self.traces + 1, false);
        Ok(Some(header))
    }

    /// The trace's next whole frame, with times as the recording host's clock gave them.
    pub fn next_frame(&mut self) -> Option<Frame<'_>> {
        self.trace.new_regions.clear();
        self.trace.marks.clear();
        while self.trace.outcome.is_none() {
            match self.advance() {
                Ok(true) => {
                    let Progress { time_ns, readings, new_regions, marks, .. } = &self.trace;
                    return Some(Frame { time_ns: *time_ns, readings, new_regions, marks });
                }
                Ok(false) => {}
                Err(error) => {
                    self.stuck = self.early_header.is_none();
                    self.trace.outcome = Some(Err(error));
                }
            }
        }
        None
    }

    /// Skips the trace's remaining frames, and tells how it ended.
    pub fn outcome(&mut self) -> Result<Ending, ReadError> {
        while self.next_frame().is_some() {}
        self.trace.outcome.replace(Err(ReadError::Cut)).unwrap_or(Err(ReadError::Cut))
    }

    fn find_header(&mut self) -> Result<TrackEvent, ReadError> {
        for _ in 0..PACKETS_TO_HEADER {
            match self.packet() {
                Ok(Packet { track_event: Some(event), .. }) if is_header(&event) => return Ok(event),
                Ok(_) => {}
                Err(ReadError::Io(error)) => return Err(error.into()),
                Err(_) => break,
            }
        }
        Err(ReadError::Foreign)
    }

    /// Takes one packet, and tells whether it closed a frame.
    fn advance(&mut self) -> Result<bool, ReadError> {
        let packet = self.packet()?;
        let trace = &mut self.trace;
        if let Some(track) = packet.track_descriptor
            && Track::from_uuid(track.uuid) == Some(Track::Region(trace.regions))
        {
            trace.new_regions.push(track.name);
            trace.regions += 1;
        }
        let Some((event, timestamp)) = packet.track_event.zip(packet.timestamp) else { return Ok(false) };
        if is_header(&event) {
            self.early_header = Some(event);
            return Err(ReadError::Cut);
        }
        trace.take(timestamp.wrapping_sub(trace.shift_ns), &event).ok_or(ReadError::Damaged)
    }

    fn packet(&mut self) -> Result<Packet, ReadError> {
        // Nearly every packet is short and lies whole in the buffer.
        if let [proto::PACKET_TAG, length @ ..0x80, rest @ ..] = self.input.buffer()
            && let Some(body) = rest.get(..usize::from(*length))
        {
            let (packet, used) = (Packet::decode(body), 2 + body.len());
            self.input.consume(used);
            return packet.map_err(|_| ReadError::Damaged);
        }
        if self.read(1)? != [proto::PACKET_TAG] {
            return Err(ReadError::Damaged);
        }
        let mut length = 0;
        for shift in [0, 7, 14, 21] {
            let byte = self.read(1)?[0];
            length |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 && length <= MAX_PACKET_BYTES {
                return Packet::decode(self.read(length)?).map_err(|_| ReadError::Damaged);
            }
        }
        Err(ReadError::Damaged)
    }

    fn read(&mut self, length: usize) -> Result<&[u8], ReadError> {
        self.scratch.clear();
        let got = self.input.by_ref().take(length as u64).read_to_end(&mut self.scratch)?;
        if got == length { Ok(&self.scratch) } else { Err(ReadError::Cut) }
    }
}

fn is_header(event: &TrackEvent) -> bool {
    event.name == proto::HEADER_EVENT && Track::from_uuid(event.track_uuid) == Some(Track::Notes)
}

impl Progress {
    /// Whether the event closed a frame; `None` if smitap cannot have written it.
    fn take(&mut self, time_ns: u64, event: &TrackEvent) -> Option<bool> {
        let notes = Lookup(&event.debug_annotations);
        match Track::from_uuid(event.track_uuid) {
            Some(Track::Samples) => {
                let in_order = time_ns >= self.time_ns;
                self.time_ns = time_ns;
                return in_order.then_some(true);
            }
            Some(Track::Column(index)) => {
                let (divisor, origin) = self.scales.get_mut(index)?;
                *origin = notes.number::<u64>("origin").map_or(*origin, |origin| origin as i64);
                let scaled = event.double_counter_value.map(|value| (value * *divisor).round() as i64);
                let value = event.counter_value.or(scaled)?.wrapping_add(*origin);
                let estimated = self.readings[index].status() == Status::Estimated;
                self.readings[index] = if estimated { Reading::estimated(value) } else { Reading::ok(value) };
            }
            Some(Track::Notes) if event.name == proto::ENDING_EVENT => {
                self.outcome = Some(Ok(Ending { missed: notes.number("missed")? }));
            }
            Some(Track::Notes) => {
                if let Some((index, status)) = notes.number::<usize>("column").zip(notes.number("status")) {
                    // If the status has a value, that follows within the frame.
                    *self.readings.get_mut(index)? = Reading::from_parts(0, Status::from_number(status)?);
                }
            }
            Some(Track::Region(region)) => {
                let kind = match (event.r#type, notes.number("joined")) {
                    (proto::SLICE_BEGIN, _) => MarkKind::Begin,
                    (proto::SLICE_END, _) => MarkKind::End,
                    (_, Some(calls)) => MarkKind::Joined(calls),
                    _ => MarkKind::Folded { stretches: notes.number("folded")?, ns: notes.number("ns")? },
                };
                (region < self.regions)
                    .then(|| self.marks.push(Mark { time_ns, region: region as u32, kind }))?;
            }
            _ => {}
        }
        Some(false)
    }
}
