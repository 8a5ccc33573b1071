//! The container of a trace: packets, most of which are deflated together in blocks with a checksum.

use std::io::{BufRead, BufReader, Read};
use std::ops::Range;

use prost::Message;
use prost::encoding::decode_varint;
use zlib_rs::crc32::crc32;

use super::ReadError;
use super::deflation::{deflated, inflate};
use super::proto::{Block, PACKET_TAG, push_packet};

/// A block is closed at this size, which keeps it below the 512 KB that Perfetto asks for.
const BLOCK_BYTES: usize = 128 << 10;
/// Far more than a header for thousands of columns needs.
const MAX_PACKET_BYTES: usize = 16 << 20;
/// A block inflates to at most this many times its size, so a small file cannot take much time or memory.
const MAX_RATIO: usize = 64;
/// Deflate's best level, and one that keeps up with a million region calls a second.
const BEST_LEVEL: i32 = 9;
const FAST_LEVEL: i32 = 2;

/// Collects packets and turns them into blocks.
#[derive(Clone, Default)]
pub struct BlockWriter {
    /// The packets of the open block.
    pub open: Vec<u8>,
    /// What is ready for the file.
    pub closed: Vec<u8>,
    /// The size of all blocks so far.
    pub written: u64,
    /// Whether speed matters more than size at present.
    pub hurried: bool,
    /// Each block's checksum covers all of the trace before it, so a lost or moved block shows too.
    checksum: u32,
    /// The number and the checksum of all bytes so far, as the file has them.
    in_file: (u64, u32),
}

impl BlockWriter {
    /// Adds a packet outside any block. That is for the start of a trace, by which readers know its format.
    pub fn push_plain(&mut self, packet: &impl Message) {
        self.checksum = crc32(self.checksum, &packet.encode_to_vec());
        let before = self.closed.len();
        push_packet(&mut self.closed, packet);
        self.count_from(before);
    }

    fn count_from(&mut self, place: usize) {
        let added = &self.closed[place..];
        self.in_file = (self.in_file.0 + added.len() as u64, crc32(self.in_file.1, added));
    }

    /// Closes the open block if it is full.
    pub fn close_if_full(&mut self) {
        if self.open.len() >= BLOCK_BYTES {
            self.close();
        }
    }

    /// Closes the open block, unless it is empty.
    pub fn close(&mut self) {
        if !self.open.is_empty() {
            self.close_with(Vec::new());
        }
    }

    /// Closes the open block, and gives it a trace's [totals](super::totals::field) if there are any.
    pub fn close_with(&mut self, totals: Vec<u8>) {
        let packets = deflated(&self.open, if self.hurried { FAST_LEVEL } else { BEST_LEVEL });
        self.checksum = crc32(self.checksum, &packets);
        let padding = vec![0; self.open.len().div_ceil(MAX_RATIO).saturating_sub(packets.len())];
        let (before, totals_bytes) = (self.closed.len(), totals.len());
        push_packet(
            &mut self.closed,
            &Block { packets, checksum: self.checksum, size: self.open.len() as u32, padding, totals },
        );
        if totals_bytes > 0 {
            super::totals::seal(&mut self.closed[before..], totals_bytes, self.in_file);
        }
        self.count_from(before);
        self.written += (self.closed.len() - before) as u64;
        self.open.clear();
    }
}

/// Gives the packets of a file one by one, with those of a block in its place.
pub struct PacketReader<R> {
    input: BufReader<R>,
    /// An inflated block, or else one packet.
    bytes: Vec<u8>,
    current: Range<usize>,
    in_block: bool,
    repeat: bool,
    /// Of the trace up to here. It is not kept up for a trace that has no blocks.
    pub checksum: Option<u32>,
    /// How many bytes of the input have been taken.
    position: u64,
}

impl<R: Read> PacketReader<R> {
    pub fn new(input: R) -> Self {
        let input = BufReader::with_capacity(1 << 16, input);
        Self {
            input,
            bytes: Vec::new(),
            current: 0..0,
            in_block: false,
            repeat: false,
            checksum: None,
            position: 0,
        }
    }

    pub fn is_at_end(&mut self) -> Result<bool, ReadError> {
        Ok(!self.repeat && self.current.end == self.bytes.len() && self.input.fill_buf()?.is_empty())
    }

    /// Makes the next call give the last packet again.
    pub fn put_back(&mut self) {
        self.repeat = true;
    }

    /// The next packet, and whether a checksum has vouched for it.
    pub fn next(&mut self) -> Result<(&[u8], bool), ReadError> {
        if !std::mem::take(&mut self.repeat) {
            if self.current.end == self.bytes.len() {
                self.read_packet()?;
                self.in_block = self.checksum.is_some() && self.bytes.starts_with(&Block::START);
                self.current = 0..if self.in_block { 0 } else { self.bytes.len() };
                if self.in_block {
                    self.inflate().ok_or(ReadError::Damaged)?;
                }
            }
            if self.in_block {
                self.current = packet_at(&self.bytes, self.current.end).ok_or(ReadError::Damaged)?;
            }
        }
        let packet = &self.bytes[self.current.clone()];
        if let (Some(sum), false) = (&mut self.checksum, self.in_block) {
            *sum = crc32(*sum, packet);
        }
        Ok((packet, self.in_block))
    }

    /// Passes over packets without inflating any block, up to a plain one that `is_wanted`. The next call of
    /// [`next`](Self::next) gives that one, and this call gives its place in the input.
    pub fn skip_to(&mut self, is_wanted: impl Fn(&[u8]) -> bool) -> Option<u64> {
        loop {
            let position = self.position;
            self.read_packet().ok()?;
            if !self.bytes.starts_with(&Block::START) && is_wanted(&self.bytes) {
                (self.current, self.in_block, self.repeat) = (0..self.bytes.len(), false, true);
                return Some(position);
            }
        }
    }

    fn inflate(&mut self) -> Option<()> {
        let block = Block::decode(&self.bytes[..]).ok()?;
        self.checksum = Some(crc32(self.checksum?, &block.packets)).filter(|sum| *sum == block.checksum);
        self.checksum?;
        let limit = MAX_PACKET_BYTES.min(self.bytes.len() * MAX_RATIO);
        let size = Some(block.size as usize).filter(|size| *size <= limit)?;
        self.bytes.resize(size, 0);
        inflate(&block.packets, &mut self.bytes).then_some(())
    }

    fn read_packet(&mut self) -> Result<(), ReadError> {
        // Nearly every packet lies whole in the buffer.
        if let Some(range) = packet_at(self.input.buffer(), 0) {
            self.bytes.clear();
            self.bytes.extend_from_slice(&self.input.buffer()[range.clone()]);
            self.input.consume(range.end);
            self.position += range.end as u64;
            return Ok(());
        }
        if self.read(1)? != [PACKET_TAG] {
            return Err(ReadError::Damaged);
        }
        let mut length = 0;
        for shift in [0, 7, 14, 21] {
            let byte = self.read(1)?[0];
            length |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 && length <= MAX_PACKET_BYTES {
                return self.read(length).map(drop);
            }
        }
        Err(ReadError::Damaged)
    }

    fn read(&mut self, length: usize) -> Result<&[u8], ReadError> {
        self.bytes.clear();
        let got = self.input.by_ref().take(length as u64).read_to_end(&mut self.bytes)?;
        self.position += got as u64;
        if got == length { Ok(&self.bytes) } else { Err(ReadError::Cut) }
    }
}

/// Where the body of the packet that starts at `at` lies, if all of it is there.
#[inline]
fn packet_at(bytes: &[u8], at: usize) -> Option<Range<usize>> {
    let mut rest = bytes.get(at..)?.strip_prefix(&[PACKET_TAG])?;
    let length = decode_varint(&mut rest).ok().filter(|length| *length <= rest.len() as u64)?;
    let start = bytes.len() - rest.len();
    Some(start..start + length as usize)
}
