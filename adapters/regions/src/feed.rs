//! The energy readings that a recorder publishes, so that the processes of its job need read no table.
//!
//! The words are a header, a key and a mask of [`METERED_EVENTS`] for each package, and the `RINGS` of frames. Frames
//! are numbered from 1, and a ring with a stride of N has the frames 1, N + 1, 2N + 1 and so on.

use std::ops::{Deref, RangeInclusive};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustix::io::Errno;
use smitap_core::ring::{self, Shape, Word};
use smitap_core::{MAX_DEVICES, Reading};

use crate::frame::METERED_EVENTS;
use crate::frame::{Column, Gpu, Header};
use smitap_node::os::clock::now_ns;
use smitap_node::os::memfd::Mapping;

const SLOTS: usize = 1024;
/// The stride and the slots of each ring. At 10 ms they reach back 10 s, 80 s, 40 minutes and 5 hours. The later ones
/// serve a follower that was stopped, and a forked child that asks for its totals long after its first edge by id.
const RINGS: [(u64, usize); 4] = [(1, SLOTS), (32, 256), (1024, 256), (32_768, 64)];
/// More words than the feed of the largest node has.
const MAX_WORDS: usize = 1 << 22;
const EVENTS: usize = METERED_EVENTS.len();
/// The first words: a mark, the version of this layout, and its sizes.
const SIGNATURE: [u64; 4] = [u64::from_le_bytes(*b"smitapFD"), 2, SLOTS as u64, EVENTS as u64];
const PACKAGES: usize = 4;
const PERIOD: usize = 5;
const ENDED: usize = 6;
const KEYS: usize = 8;
const HEADER_WORDS: usize = KEYS + 2 * MAX_DEVICES;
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

/// A feed's words from the start of one ring on.
struct RingWords(Arc<Mapping>, usize);

impl Deref for RingWords {
    type Target = [Word];

    fn deref(&self) -> &[Word] {
        self.0.ring_words().get(self.1..).unwrap_or_default()
    }
}

/// The place and the shape of each ring, for this many packages.
fn ring_places(packages: usize) -> [(usize, Shape); RINGS.len()] {
    let mut end = HEADER_WORDS;
    RINGS.map(|(_, slots)| {
        let shape = Shape::new(packages * EVENTS, slots);
        end += shape.words();
        (end - shape.words(), shape)
    })
}

/// Maps the file of a feed that a recorder has sent.
pub fn map_feed(file: &OwnedFd) -> Option<Arc<Mapping>> {
    Mapping::read_only(file, MAX_WORDS).ok().map(Arc::new)
}

/// The recorder's side. Dropping it tells the followers.
pub struct Feed {
    memory: Arc<Mapping>,
    rings: Vec<ring::Writer<RingWords>>,
    published: u64,
    /// Where a frame has each reading of the feed.
    columns: Vec<Option<usize>>,
    readings: Vec<Reading>,
}

impl Feed {
    /// Gives it with the descriptor by which others follow it.
    pub fn new(header: &Header) -> Result<(Self, OwnedFd), Errno> {
        let place =
            |device, event| header.columns.iter().position(|c| c.event == event && c.device == Some(device));
        let places: Vec<_> =
            packages(header).map(|gpu| METERED_EVENTS.map(|e| place(gpu.device, e))).collect();
        let rings @ [.., (last_place, last_shape)] = ring_places(places.len());
        let (memory, file) = Mapping::shared(last_place + last_shape.words())?;
        let mask = |places: &[Option<usize>; EVENTS]| {
            places.iter().rfold(0, |m, at| m << 1 | u64::from(at.is_some()))
        };
        let keys =
            packages(header).zip(&places).flat_map(|(gpu, places)| [device_key(header, gpu), mask(places)]);
        let start = SIGNATURE.into_iter().chain([places.len() as u64, header.period_ns, 0, 0]).chain(keys);
        memory.words().iter().zip(start).for_each(|(word, value)| word.store(value, Relaxed));
        let memory = Arc::new(memory);
        let writer = |(place, shape)| ring::Writer::new(RingWords(memory.clone(), place), shape);
        let rings = rings.into_iter().map(writer).collect::<Option<_>>().ok_or(Errno::NOMEM)?;
        Ok((Self { memory, rings, published: 0, columns: places.concat(), readings: Vec::new() }, file))
    }

    /// Its memory, which a forked child inherits and can follow.
    pub fn memory(&self) -> Arc<Mapping> {
        self.memory.clone()
    }

    /// Publishes the energy readings of one of the recording's frames.
    pub fn publish(&mut self, time_ns: u64, frame: &[Reading]) {
        self.readings.clear();
        self.readings.extend(self.columns.iter().map(|at| at.map_or(Reading::PENDING, |at| frame[at])));
        for (ring, (stride, _)) in self.rings.iter_mut().zip(RINGS) {
            if self.published.is_multiple_of(stride) {
                ring.publish(time_ns, &self.readings).ok();
            }
        }
        self.published += 1;
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.memory.words()[ENDED].store(1, Relaxed);
    }
}

/// A measured process's side, which gives the frames of that process's packages.
pub struct Follower {
    memory: Arc<Mapping>,
    rings: Vec<ring::Reader<RingWords>>,
    /// The recorder's period.
    pub period_ns: u64,
    /// What its frames hold, and where the feed has each of them.
    pub columns: Vec<Column>,
    places: Vec<usize>,
    /// The number of the next frame.
    next: u64,
    fed: Vec<Reading>,
    readings: Vec<Reading>,
}

impl Follower {
    /// Gives nothing unless this is a feed of this release that has begun, with every package of `header`.
    /// Its frames start before `since_ns`, if the feed reaches back so far.
    pub fn new(memory: Arc<Mapping>, header: &Header, since_ns: u64) -> Option<Self> {
        let words: Vec<_> =
            memory.words().get(..HEADER_WORDS)?.iter().map(|word| word.load(Relaxed)).collect();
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
        let reader = |(place, shape)| ring::Reader::new(RingWords(memory.clone(), place), shape);
        let rings: Vec<_> = ring_places(keys.len()).into_iter().map(reader).collect::<Option<_>>()?;
        rings[0].latest_stamp().ok()?;
        let (fed, readings) = (vec![Reading::PENDING; keys.len() * EVENTS], Vec::new());
        let mut follower =
            Self { memory, rings, period_ns: words[PERIOD], columns, places, next: 1, fed, readings };
        follower.next = follower.last_frame_by(since_ns).unwrap_or(0).saturating_sub(WARM_UP_FRAMES);
        Some(follower)
    }

    /// The number of the latest frame that any ring has from this time or before.
    fn last_frame_by(&mut self, time_ns: u64) -> Option<u64> {
        self.rings.iter().zip(RINGS).find_map(|(ring, (stride, _))| {
            let mut is_early =
                |entry: &u64| ring.read(Some(*entry), &mut self.fed).is_ok_and(|s| s.time_ns <= time_ns);
            kept_entries(ring)?.rfind(&mut is_early).map(|entry| frame_number(entry, stride))
        })
    }

    /// The time and the readings of the next frame that any ring still has, if it has come.
    pub fn next_frame(&mut self) -> Option<(u64, &[Reading])> {
        let candidates = self.rings.iter().zip(RINGS).filter_map(|(ring, (stride, _))| {
            let (kept, wanted) = (kept_entries(ring)?, self.next.saturating_sub(1).div_ceil(stride) + 1);
            let entry = Some(wanted.max(*kept.start())).filter(|entry| entry <= kept.end())?;
            Some((frame_number(entry, stride), ring, entry))
        });
        let (number, ring, entry) = candidates.min_by_key(|(number, ..)| *number)?;
        let stamp = ring.read(Some(entry), &mut self.fed).ok().filter(|stamp| stamp.time_ns <= now_ns())?;
        self.next = number.checked_add(1)?;
        self.readings.clear();
        self.readings.extend(self.places.iter().map(|at| self.fed[*at]));
        Some((stamp.time_ns, &self.readings))
    }

    /// Whether the recorder has said that no more frames will come.
    pub fn has_ended(&self) -> bool {
        self.memory.words()[ENDED].load(Relaxed) != 0
    }
}

/// The entries of a ring, but for the oldest few, which the recorder may overwrite before they are read.
fn kept_entries(ring: &ring::Reader<RingWords>) -> Option<RangeInclusive<u64>> {
    let latest = ring.latest_stamp().ok()?.number;
    Some(latest.saturating_sub(ring.shape().slots() as u64 - 8).max(1)..=latest)
}

fn frame_number(entry: u64, stride: u64) -> u64 {
    (entry - 1).saturating_mul(stride).saturating_add(1)
}
