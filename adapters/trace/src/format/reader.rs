//! Reads traces of any format back frame by frame, in memory that does not grow with their length.

use std::io::Read;

use prost::Message;

use super::blocks::PacketReader;
use super::decoder::{Decoded, TraceDecoder};
use super::proto::{self, Lookup, Packet, Track, TrackEvent};
use super::values::ValuePacket;
use super::{FORMAT_VERSION, ReadError};
use smitap_regions::frame::{Ending, Frame, Header};

/// A trace's start is its fourth packet; another program's trace is not read to its end in search of one.
const PACKETS_TO_START: usize = 8;

/// The one field of a packet that tells whether it is the first of a trace.
#[derive(Message)]
struct Start {
    #[prost(uint32, tag = "13")]
    sequence_flags: u32,
}

/// Reads the traces of one file in turn.
pub struct Reader<R> {
    input: PacketReader<R>,
    traces: usize,
    stuck: bool,
    decoder: TraceDecoder,
    outcome: Option<Result<Ending, ReadError>>,
}

impl<R: Read> Reader<R> {
    /// A reader at the start of `input`, which it buffers.
    pub fn new(input: R) -> Self {
        Self {
            input: PacketReader::new(input),
            traces: 0,
            stuck: false,
            decoder: TraceDecoder::default(),
            outcome: None,
        }
    }

    /// Moves to the next trace, once [`outcome`](Self::outcome) has finished the previous one.
    pub fn next_trace(&mut self) -> Result<Option<Header>, ReadError> {
        if self.stuck || (self.traces > 0 && self.input.is_at_end()?) {
            return Ok(None);
        }
        (self.stuck, self.input.checksum) = (true, Some(0));
        let mut event = self.find_start()?;
        let format = Lookup(&event.debug_annotations).number("format").unwrap_or(1);
        match format {
            ..=1 => self.input.checksum = None,
            2..=FORMAT_VERSION => event = self.read_header()?,
            _ => return Err(ReadError::Newer(format)),
        }
        let stored = Lookup(&event.debug_annotations);
        let header = super::header::load(stored).ok_or(ReadError::Foreign)?;
        self.decoder =
            TraceDecoder::new(&header, stored, format.min(FORMAT_VERSION)).ok_or(ReadError::Foreign)?;
        (self.traces, self.stuck, self.outcome) = (self.traces + 1, false, None);
        Ok(Some(header))
    }

    /// The trace's next whole frame, with times as the recording host's clock gave them.
    pub fn next_frame(&mut self) -> Option<Frame<'_>> {
        self.decoder.begin_frame();
        while self.outcome.is_none() {
            match self.advance() {
                Ok(Decoded::Part) => {}
                Ok(Decoded::Frame) => return Some(self.decoder.frame()),
                Ok(Decoded::Ending(ending)) => self.outcome = Some(Ok(ending)),
                Ok(Decoded::NextTrace) => {
                    self.input.put_back();
                    self.outcome = Some(Err(ReadError::Cut));
                }
                Err(error) => (self.stuck, self.outcome) = (true, Some(Err(error))),
            }
        }
        None
    }

    /// The frame that [`next_frame`](Self::next_frame) has given last, unless it has given none.
    pub fn frame(&self) -> Option<Frame<'_>> {
        self.outcome.is_none().then(|| self.decoder.frame())
    }

    /// Passes quickly over the rest of this trace, unchecked. If another follows, it gives that one's place in the input.
    pub fn skip_trace(&mut self) -> Option<u64> {
        self.input.skip_to(|bytes| {
            Start::decode(bytes).is_ok_and(|packet| packet.sequence_flags == proto::INCREMENTAL_STATE_CLEARED)
        })
    }

    /// Skips the trace's remaining frames, and tells how it ended.
    pub fn outcome(&mut self) -> Result<Ending, ReadError> {
        while self.next_frame().is_some() {}
        self.outcome.replace(Err(ReadError::Cut)).unwrap_or(Err(ReadError::Cut))
    }

    /// The event that gives the format. In format 1 it is the header too.
    fn find_start(&mut self) -> Result<TrackEvent, ReadError> {
        let is_start = |event: &TrackEvent| {
            event.name == proto::START_EVENT && Track::from_uuid(event.track_uuid) == Some(Track::Notes)
        };
        for _ in 0..PACKETS_TO_START {
            match self.input.next().map(|(packet, _)| Packet::decode(packet)) {
                Ok(Ok(Packet { track_event: Some(event), .. })) if is_start(&event) => return Ok(event),
                Ok(Ok(_)) => {}
                Err(ReadError::Io(error)) => return Err(error.into()),
                _ => break,
            }
        }
        Err(ReadError::Foreign)
    }

    fn read_header(&mut self) -> Result<TrackEvent, ReadError> {
        match self.input.next() {
            Ok((packet, true)) => {
                Packet::decode(packet).ok().and_then(|p| p.track_event).ok_or(ReadError::Damaged)
            }
            Err(ReadError::Cut) => Err(ReadError::Foreign),
            Err(error) => Err(error),
            Ok(_) => Err(ReadError::Damaged),
        }
    }

    fn advance(&mut self) -> Result<Decoded, ReadError> {
        let has_blocks = self.input.checksum.is_some();
        let (bytes, checked) = self.input.next()?;
        if checked && let Some(values) = ValuePacket::parse(bytes) {
            return self.decoder.take_values(values).ok_or(ReadError::Damaged);
        }
        let packet = Packet::decode(bytes).map_err(|_| ReadError::Damaged)?;
        match checked {
            false if packet.sequence_flags == proto::INCREMENTAL_STATE_CLEARED => Ok(Decoded::NextTrace),
            false if has_blocks => Err(ReadError::Damaged),
            _ => self.decoder.take(packet).ok_or(ReadError::Damaged),
        }
    }
}
