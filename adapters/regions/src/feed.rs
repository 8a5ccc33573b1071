//! The energy readings that a recorder publishes, so that the processes of its job need read no table.
//!
//! The words are a header, a key and a mask of [`METERED_EVENTS`] for each package, and a ring of frames.

use std::io;
use std::ops::Deref;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use smitap_core::ring::{self, Miss, Shape, Word};
use smitap_core::{MAX_DEVICES, Reading};

use crate::frame::METERED_EVENTS;
use crate::frame::{Column, Gpu, Header};
use smitap_node::os::clock::now_ns;
use smitap_node::os::memfd::Memory;

const SLOTS: usize = 1024;
const EVENTS: usize = METERED_EVENTS.len();
/// The first words: a mark, the version of this layout, and its sizes.
const SIGNATURE: [u64; 4] = [u64::from_le_bytes(*b"smitapFD"), 1, SLOTS as u64, EVENTS as u64];
const PACKAGES: usize = 4;
const PERIOD: usize = 5;
const ENDED: usize = 6;
const KEYS: usize = 8;
const RING: usize = KEYS + 2 * MAX_DEVICES;
/// A new follower starts this far back, so that its meters know the tables' rhythm at once.
const WARM_UP_FRAMES: u64 = 16;

/// Names a device to every process of the node, and differs for other nodes and for simulated ones. It is never 0.
pub fn device_key(header: &Header, gpu: &Gpu) -> u64 {
    // FNV-1a, because the standard hasher may differ between two builds.
    let text = format!("{} {} {}", header.machine, gpu.pci, gpu.device);
    text.bytes()
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
        | 1
}

fn packages(header: &Header) -> impl Iterator<Item = &Gpu> {
    header.gpus.iter().filter(|gpu| gpu.device == gpu.package_owner)
}

struct RingWords(Arc<Memory>);

impl Deref for RingWords {
    type Target = [Word];

    fn deref(&self) -> &[Word] {
        self.0.ring_words().get(RING..).unwrap_or_default()
    }
}

/// The recorder's side. Dropping it tells the followers.
pub struct Feed {
    memory: Arc<Memory>,
    ring: ring::Writer<RingWords>,
    /// Where a frame has each reading of the feed.
    columns: Vec<Option<usize>>,
    readings: Vec<Reading>,
}

impl Feed {
    /// Gives it with the descriptor by which others follow it.
    pub fn new(header: &Header) -> io::Result<(Self, OwnedFd)> {
        let place =
            |device, event| header.columns.iter().position(|c| c.event == event && c.device == Some(device));
        let places: Vec<_> =
            packages(header).map(|gpu| METERED_EVENTS.map(|e| place(gpu.device, e))).collect();
        let shape = Shape::new(places.len() * EVENTS, SLOTS);
        let (memory, file) = Memory::shared(RING + shape.words())?;
        memory.reserve(RING + shape.words())?;
        let mask = |places: &[Option<usize>; EVENTS]| {
            places.iter().rfold(0, |m, at| m << 1 | u64::from(at.is_some()))
        };
        let keys =
            packages(header).zip(&places).flat_map(|(gpu, places)| [device_key(header, gpu), mask(places)]);
        let start = SIGNATURE.into_iter().chain([places.len() as u64, header.period_ns, 0, 0]).chain(keys);
        memory.words().iter().zip(start).for_each(|(word, value)| word.store(value, Relaxed));
        let memory = Arc::new(memory);
        let ring = ring::Writer::new(RingWords(memory.clone()), shape).ok_or(io::ErrorKind::OutOfMemory)?;
        Ok((Self { memory, ring, columns: places.concat(), readings: Vec::new() }, file))
    }

    /// Publishes the energy readings of one of the recording's frames.
    pub fn publish(&mut self, time_ns: u64, frame: &[Reading]) {
        self.readings.clear();
        self.readings.extend(self.columns.iter().map(|at| at.map_or(Reading::PENDING, |at| frame[at])));
        self.ring.publish(time_ns, &self.readings).ok();
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.memory.words()[ENDED].store(1, Relaxed);
    }
}

/// A measured process's side, which gives the frames of that process's packages.
pub struct Follower {
    memory: Arc<Memory>,
    ring: ring::Reader<RingWords>,
    /// The recorder's period.
    pub period_ns: u64,
    /// What its frames hold, and where the feed has each of them.
    pub columns: Vec<Column>,
    places: Vec<usize>,
    next: u64,
    fed: Vec<Reading>,
    readings: Vec<Reading>,
}

impl Follower {
    /// Gives nothing unless this is a feed of this release that has begun, with every package of `header`.
    pub fn new(memory: Memory, header: &Header) -> Option<Self> {
        let words: Vec<_> = memory.words().get(..RING)?.iter().map(|word| word.load(Relaxed)).collect();
        let keys = words[KEYS..]
            .as_chunks()
            .0
            .get(..words[PACKAGES] as usize)
            .filter(|_| words[..4] == SIGNATURE)?;
        let (mut columns, mut places) = (Vec::new(), Vec::new());
        for gpu in packages(header) {
            let package = keys.iter().position(|[key, _]| *key == device_key(header, gpu))?;
            for (n, event) in
                METERED_EVENTS.iter().enumerate().filter(|(n, _)| keys[package][1] >> n & 1 == 1)
            {
                columns.push(Column {
                    event: (*event).into(),
                    device: Some(gpu.device),
                    ..Column::default()
                });
                places.push(package * EVENTS + n);
            }
        }
        let (memory, shape) = (Arc::new(memory), Shape::new(keys.len() * EVENTS, SLOTS));
        let ring = ring::Reader::new(RingWords(memory.clone()), shape)?;
        let next = ring.latest_stamp().ok()?.number.saturating_sub(WARM_UP_FRAMES).max(1);
        let (fed, readings) = (vec![Reading::PENDING; shape.events()], Vec::new());
        Some(Self { memory, ring, period_ns: words[PERIOD], columns, places, next, fed, readings })
    }

    /// The time and the readings of the next frame, if it has come.
    pub fn next_frame(&mut self) -> Option<(u64, &[Reading])> {
        let mut found = self.ring.read(Some(self.next), &mut self.fed);
        if found == Err(Miss::Overwritten) {
            let latest = self.ring.latest_stamp().ok()?.number;
            self.next = self.next.max(latest.saturating_sub(SLOTS as u64 / 2));
            found = self.ring.read(Some(self.next), &mut self.fed);
        }
        let stamp = found.ok().filter(|stamp| stamp.number == self.next && stamp.time_ns <= now_ns())?;
        self.next = self.next.wrapping_add(1);
        self.readings.clear();
        self.readings.extend(self.places.iter().map(|at| self.fed[*at]));
        Some((stamp.time_ns, &self.readings))
    }

    /// Whether the recorder has said that no more frames will come.
    pub fn has_ended(&self) -> bool {
        self.memory.words()[ENDED].load(Relaxed) != 0
    }
}
