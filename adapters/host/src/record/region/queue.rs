//! The edges of regions, from the moment of the call until the sampler takes them.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use crate::error::RegionError;
use crate::limits::{MAX_REGION_NAME_BYTES, MAX_REGION_NAMES};
use crate::record::trace::{Mark, MarkKind, RegionTrack};

/// Marks between two samples. Further stretches are folded into a count and a sum, so none waits or is lost.
const LISTED_MARKS: usize = 8192;

/// What a frame brings to a trace.
#[derive(Default)]
pub struct Batch {
    pub new_regions: Vec<RegionTrack>,
    pub marks: Vec<Mark>,
}

/// Callers read the clock while they hold the queue's lock, so no edge can arrive behind a later frame.
#[derive(Default)]
pub struct Queue {
    numbers: HashMap<Box<[u8]>, u32, BuildHasherDefault<NameHasher>>,
    regions: Vec<State>,
    /// The regions whose state holds something for the next batch.
    unsent: Vec<u32>,
    next: Batch,
    /// Whether each edge is followed by a sample, whose time it then takes.
    pub exact: bool,
    pub finished: bool,
}

#[derive(Default)]
struct State {
    open: u64,
    /// When the open stretch began, if there was no room for its mark.
    unlisted_since: Option<u64>,
    joined: u64,
    folded: u32,
    folded_ns: u64,
    is_unsent: bool,
}

impl Queue {
    #[inline]
    pub fn number(&self, name: &[u8]) -> Option<u32> {
        self.numbers.get(name).copied()
    }

    /// Opens a call, and gives its region's number.
    #[inline]
    pub fn begin(&mut self, name: &[u8], now: impl FnOnce() -> u64) -> Result<u32, RegionError> {
        if self.finished {
            return Err(RegionError::Finished);
        }
        let region = self.number(name).map_or_else(|| self.introduce(name), Ok)?;
        let state = &mut self.regions[region as usize];
        state.open += 1;
        if state.open > 1 {
            state.joined += 1;
        } else if self.next.marks.len() < LISTED_MARKS {
            self.next.marks.push(Mark { time_ns: now(), region, kind: MarkKind::Begin });
            return Ok(region);
        } else {
            state.unlisted_since = Some(now());
        }
        if !std::mem::replace(&mut state.is_unsent, true) {
            self.unsent.push(region);
        }
        Ok(region)
    }

    /// Closes a call.
    #[inline]
    pub fn end(&mut self, region: u32, now: impl FnOnce() -> u64) -> Result<(), RegionError> {
        if self.finished {
            return Err(RegionError::Finished);
        }
        let state = self
            .regions
            .get_mut(region as usize)
            .filter(|state| state.open > 0)
            .ok_or(RegionError::NotOpen)?;
        state.open -= 1;
        if state.open == 0 {
            match state.unlisted_since.take() {
                None => self.next.marks.push(Mark { time_ns: now(), region, kind: MarkKind::End }),
                Some(since) => {
                    state.folded = state.folded.saturating_add(1);
                    state.folded_ns += now().saturating_sub(since);
                }
            }
        }
        Ok(())
    }

    #[cold]
    fn introduce(&mut self, name: &[u8]) -> Result<u32, RegionError> {
        let text = str::from_utf8(name).ok().filter(|text| (1..=MAX_REGION_NAME_BYTES).contains(&text.len()));
        let text = text.ok_or(RegionError::BadName)?;
        let region = self.regions.len();
        if region == MAX_REGION_NAMES {
            return Err(RegionError::TooManyNames);
        }
        self.numbers.insert(name.into(), region as u32);
        self.regions.push(State::default());
        self.next.new_regions.push(text.into());
        // Room for all that the known names can ever queue: each may add one begin and one end to a full list.
        let (marks, names) = (&mut self.next.marks, self.regions.len());
        marks.reserve((LISTED_MARKS + 2 * names).saturating_sub(marks.len()));
        self.unsent.reserve(names - self.unsent.len());
        Ok(region as u32)
    }

    /// Moves all that happened up to `time_ns` into `batch`, which is emptied first.
    pub fn take(&mut self, time_ns: u64, batch: &mut Batch) {
        batch.new_regions = std::mem::take(&mut self.next.new_regions);
        batch.marks.clear();
        let (marks, regions) = (&mut self.next.marks, &mut self.regions);
        batch.marks.extend(marks.extract_if(.., |mark| mark.time_ns <= time_ns));
        self.unsent.retain(|&region| {
            let state = &mut regions[region as usize];
            let mut send = |time_ns, kind| batch.marks.push(Mark { time_ns, region, kind });
            if let Some(since) = state.unlisted_since.take_if(|since| *since <= time_ns) {
                send(since, MarkKind::Begin);
            }
            if state.joined > 0 {
                send(time_ns, MarkKind::Joined(std::mem::take(&mut state.joined)));
            }
            if state.folded > 0 {
                let (stretches, ns) =
                    (std::mem::take(&mut state.folded), std::mem::take(&mut state.folded_ns));
                send(time_ns, MarkKind::Folded { stretches, ns });
            }
            state.is_unsent = state.unlisted_since.is_some();
            state.is_unsent
        });
        if self.exact {
            batch.marks.iter_mut().for_each(|mark| mark.time_ns = time_ns);
        }
    }
}

/// A multiply for every eight bytes. The names are the program's own, so nobody picks them to collide,
/// and the standard hasher would cost as much as reading the clock.
#[derive(Default)]
struct NameHasher(u64);

impl Hasher for NameHasher {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        let short = || rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
        let last = bytes.last_chunk().map_or_else(short, |word| u64::from_le_bytes(*word));
        for word in words.iter().map(|word| u64::from_le_bytes(*word)).chain([last]) {
            let product = u128::from(self.0 ^ word) * 0x9e37_79b9_7f4a_7c15;
            self.0 = product as u64 ^ (product >> 64) as u64;
        }
    }

    #[inline]
    fn write_usize(&mut self, length: usize) {
        self.0 ^= (length as u64).rotate_right(16);
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kinds(queue: &mut Queue, time_ns: u64) -> Vec<(u64, u32, MarkKind)> {
        let mut batch = Batch::default();
        queue.take(time_ns, &mut batch);
        batch.marks.iter().map(|mark| (mark.time_ns, mark.region, mark.kind)).collect()
    }

    #[test]
    fn calls_of_one_name_form_one_stretch_and_later_edges_wait() {
        let mut queue = Queue::default();
        let a = queue.begin(b"a", || 1).unwrap();
        let b = queue.begin(b"b", || 2).unwrap();
        queue.begin(b"a", || 3).unwrap();
        for (region, time) in [(a, 4), (a, 5), (b, 12)] {
            queue.end(region, || time).unwrap();
        }
        assert_eq!(queue.end(a, || 13), Err(RegionError::NotOpen));
        use MarkKind::*;
        assert_eq!(kinds(&mut queue, 10), [(1, a, Begin), (2, b, Begin), (5, a, End), (10, a, Joined(1))]);
        assert_eq!(kinds(&mut queue, 20), [(12, b, End)]);
    }

    #[test]
    fn a_flood_is_folded_without_loss_or_growth() {
        let mut queue = Queue::default();
        queue.begin(b"hot", || 0).unwrap();
        let capacity = queue.next.marks.capacity();
        for n in 1..=10_000 {
            queue.end(0, || 10 * n - 7).unwrap();
            queue.begin(b"hot", || 10 * n).unwrap();
        }
        assert_eq!(queue.next.marks.capacity(), capacity);
        let marks = kinds(&mut queue, 200_000);
        let folded = MarkKind::Folded { stretches: 10_000 - 4096, ns: 3 * (10_000 - 4096) };
        assert_eq!(marks[LISTED_MARKS..], [(100_000, 0, MarkKind::Begin), (200_000, 0, folded)]);
    }

    #[test]
    fn names_have_limits() {
        let mut queue = Queue::default();
        assert_eq!(queue.begin(b"", || 0), Err(RegionError::BadName));
        assert_eq!(queue.begin(&[b'x'; MAX_REGION_NAME_BYTES + 1], || 0), Err(RegionError::BadName));
        let refused =
            (0..).find_map(|n| queue.begin(n.to_string().as_bytes(), || 0).err().map(|why| (n, why)));
        assert_eq!(refused, Some((MAX_REGION_NAMES, RegionError::TooManyNames)));
    }
}
