//! The reading side of a process's edges. It only loads, and trusts no word that it finds.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU64, fence};

use smitap_core::region::{Change, Edge, Seen};

use super::layout::*;
use smitap_node::limits::{MAX_REGION_NAME_BYTES, MAX_REGION_NAMES};
use smitap_node::os::memfd::Memory;

/// Follows one [`Log`](super::Log). A log may have any number of readers.
pub struct LogReader {
    memory: Arc<Memory>,
    /// The names so far, by their ids, and the word that will point to the next.
    pub(super) names: Vec<String>,
    link: usize,
    /// For each queue: how far it has been read, and what has been seen of each region's totals.
    cursors: Vec<u64>,
    seen: Vec<Vec<Seen>>,
    looked_ns: u64,
    edges: Vec<Edge>,
}

/// A load that also shows what was written before the word.
fn load(words: &[AtomicU64], place: usize) -> Option<u64> {
    let value = words.get(place)?.load(Relaxed);
    fence(Acquire);
    Some(value)
}

fn is_log(words: &[AtomicU64]) -> bool {
    words.len() >= HEADER_WORDS
        && words.iter().zip(SIGNATURE).all(|(word, value)| word.load(Relaxed) == value)
}

impl LogReader {
    /// Gives nothing if the memory does not hold a log of this release.
    pub fn new(memory: Arc<Memory>) -> Option<Self> {
        let looked_ns = load(memory.words(), OPENED).filter(|_| is_log(memory.words()))?;
        let (names, cursors, seen, edges) = Default::default();
        Some(Self { memory, names, link: FIRST_NAME, cursors, seen, looked_ns, edges })
    }

    /// The rank of its process.
    pub fn rank(&self) -> Option<u32> {
        load(self.memory.words(), RANK)?.checked_sub(1)?.try_into().ok()
    }

    /// Whether its process has the device with this key.
    pub fn has_device(&self, key: u64) -> bool {
        self.memory.words()[DEVICES..QUEUES].iter().any(|word| word.load(Relaxed) == key)
    }

    pub(super) fn closed_ns(&self) -> Option<u64> {
        load(self.memory.words(), CLOSED).filter(|ns| *ns != 0)
    }

    /// Gives all that is new, or `None` if the log is damaged. The `last` look also finds an edge that a killed
    /// thread has counted but not listed.
    pub(super) fn read(
        &mut self,
        last: bool,
        now_ns: &dyn Fn() -> u64,
        mut take: impl FnMut(u16, Change),
    ) -> Option<()> {
        let (memory, looked_ns) = (self.memory.clone(), std::mem::replace(&mut self.looked_ns, now_ns()));
        let mut lapped = last;
        self.edges.clear();
        for number in 0..=u8::MAX {
            if load(memory.words(), QUEUES + usize::from(number))? == 0 {
                break;
            }
            self.cursors.resize(self.cursors.len().max(usize::from(number) + 1), 0);
            let (queue, before) = (Part::of(memory.words(), number)?.queue(), self.edges.len());
            if queue.read(&mut self.cursors[usize::from(number)], |edge| self.edges.push(edge)).is_err() {
                self.edges.truncate(before);
                lapped = true;
            }
        }
        // An edge follows its name, so these include all that the edges need.
        self.read_names()?;
        let queues = (0..MAX_QUEUES).take_while(|n| load(memory.words(), QUEUES + n) != Some(0)).count();
        let (words, regions, latest_ns) = (memory.words(), self.names.len(), now_ns());
        if !is_log(words) || queues * (QUEUE_WORDS + regions / BLOCK_REGIONS * BLOCK_WORDS) > words.len() {
            return None;
        }
        self.seen.resize_with(queues, Vec::new);
        self.seen.iter_mut().for_each(|seen| seen.resize(regions, Seen::default()));
        self.edges.sort_by_key(|edge| edge.time_ns);
        for edge in &self.edges {
            let totals =
                Part::of(words, edge.owner)?.totals(edge.region).filter(|_| edge.time_ns <= latest_ns)?;
            let seen = self.seen.get_mut(usize::from(edge.owner))?.get_mut(usize::from(edge.region))?;
            seen.edge(*edge, totals).into_iter().for_each(|change| take(edge.region, change));
        }
        // A lost edge may have ended a call of any thread, so all totals are looked at.
        for (seen, number) in self.seen.iter_mut().zip(0..=u8::MAX).filter(|_| lapped) {
            let part = Part::of(words, number)?;
            for (seen, region) in seen.iter_mut().zip(0..=u16::MAX) {
                seen.catch_up(part.totals(region)?, looked_ns, |change| take(region, change));
            }
        }
        Some(())
    }

    fn read_names(&mut self) -> Option<()> {
        loop {
            let place = load(self.memory.words(), self.link)? as usize;
            if place == 0 {
                return Some(());
            }
            let [_, length, text @ ..] = self.memory.words().get(place..).filter(|_| place > self.link)?
            else {
                return None;
            };
            let length = length.load(Relaxed) as usize;
            if !(1..=MAX_REGION_NAME_BYTES).contains(&length) || self.names.len() == MAX_REGION_NAMES {
                return None;
            }
            let bytes =
                text.get(..length.div_ceil(8))?.iter().flat_map(|word| word.load(Relaxed).to_le_bytes());
            self.names.push(String::from_utf8(bytes.take(length).collect()).ok()?);
            self.link = place;
        }
    }
}
