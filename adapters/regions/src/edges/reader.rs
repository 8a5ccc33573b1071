//! The reading side of a process's edges. It only loads, and trusts no word that it finds.

use std::sync::atomic::AtomicU64;

use smitap_core::region::{Change, Edge, Log, MAX_NAMES, Memory, Seen};
use smitap_node::os::chunks::Chunks;
use smitap_node::os::pages::PageArc;

use super::log::ProcessLog;
use crate::limits::Limits;

/// Keeps a log's memory in place.
enum Storage {
    Own(PageArc<ProcessLog>),
    Anothers(Box<Chunks>),
}

impl Memory for Storage {
    fn words(&self, place: usize, count: usize) -> Option<&[AtomicU64]> {
        match self {
            Self::Own(log) => log.log().memory().words(place, count),
            Self::Anothers(chunks) => chunks
                .words(place, count)
                .or_else(|| chunks.follow_to(place).then(|| chunks.words(place, count))?),
        }
    }

    fn reserve(&self, _: usize, _: usize) -> bool {
        false
    }
}

/// Follows one [`ProcessLog`]. A log may have any number of readers.
pub struct LogReader {
    log: Log<Storage>,
    /// The names so far, by their ids, and the place of the last.
    pub(super) names: Vec<String>,
    last_name: Option<usize>,
    /// For each queue: how far it has been read, and what has been seen of each region's totals.
    cursors: Vec<u64>,
    seen: Vec<Vec<Seen>>,
    looked_ns: u64,
    edges: Vec<Edge>,
}

impl LogReader {
    /// Reads a log of this process. It gives nothing if the program has overwritten that.
    pub fn of_own(log: PageArc<ProcessLog>) -> Option<Self> {
        Self::new(Storage::Own(log))
    }

    /// Reads another process's log. It gives nothing if the memory does not hold a log of this release.
    pub fn of_anothers(memory: Chunks) -> Option<Self> {
        Self::new(Storage::Anothers(memory.into()))
    }

    fn new(storage: Storage) -> Option<Self> {
        let log = Log::new(storage)?;
        let (names, last_name, cursors, seen, edges) = Default::default();
        Some(Self { looked_ns: log.opened_ns(), log, names, last_name, cursors, seen, edges })
    }

    /// The rank of its process.
    pub fn rank(&self) -> Option<u32> {
        self.log.rank()
    }

    /// Whether its process has the device with this key.
    pub fn has_device(&self, key: u64) -> bool {
        self.log.devices().any(|own| own == key)
    }

    /// When the log was opened. None of its edges is earlier.
    pub fn opened_ns(&self) -> u64 {
        self.log.opened_ns()
    }

    pub(super) fn is_silent(&self) -> bool {
        self.log.is_silent()
    }

    pub(super) fn closed_ns(&self) -> Option<u64> {
        self.log.closed_ns()
    }

    /// The limits that the log's process has met, and any that has kept this reader from following it.
    pub(super) fn limits(&self) -> Limits {
        let mut limits = Limits::from_bits(self.log.limits());
        if let Storage::Anothers(chunks) = self.log.memory() {
            limits |= chunks.refusal().map_or(Limits::NONE, Limits::of);
        }
        limits
    }

    /// Whether edges have come since the last [`read`](Self::read).
    pub(super) fn has_news(&self) -> bool {
        (0..self.log.queues()).any(|number| {
            let pushed = self.log.part(number as u8).map(|part| part.queue().pushed());
            pushed != Some(self.cursors.get(number).copied().unwrap_or(0))
        })
    }

    /// Gives all that is new, or `None` if the log is damaged or cannot be mapped. The `last` look also finds an edge
    /// that a killed thread has counted but not listed.
    pub(super) fn read(
        &mut self,
        last: bool,
        now_ns: &dyn Fn() -> u64,
        mut take: impl FnMut(u32, Change),
    ) -> Option<()> {
        let looked_ns = std::mem::replace(&mut self.looked_ns, now_ns());
        let mut lapped = last;
        self.edges.clear();
        self.cursors.resize(self.cursors.len().max(self.log.queues()), 0);
        for (cursor, number) in self.cursors.iter_mut().zip(0..=u8::MAX) {
            let (queue, before) = (self.log.part(number)?.queue(), self.edges.len());
            if queue.read(cursor, |edge| self.edges.push(edge)).is_err() {
                self.edges.truncate(before);
                lapped = true;
            }
        }
        // An edge follows its name and its owner's queue, so these include all that the edges need.
        self.read_names()?;
        let (log, latest_ns) = (&self.log, now_ns());
        let (queues, regions) = (log.queues(), self.names.len());
        if !log.is_signed() || !Log::<Storage>::could_hold(queues, regions) {
            return None;
        }
        self.seen.resize_with(queues, Vec::new);
        self.seen.iter_mut().for_each(|seen| seen.resize(regions, Seen::default()));
        self.edges.sort_by_key(|edge| edge.time_ns);
        for edge in &self.edges {
            let totals = log.part(edge.owner)?.totals(edge.region).filter(|_| edge.time_ns <= latest_ns)?;
            let seen = self.seen.get_mut(usize::from(edge.owner))?.get_mut(edge.region as usize)?;
            seen.edge(*edge, totals).into_iter().for_each(|change| take(edge.region, change));
        }
        // A lost edge may have ended a call of any thread, so all totals are looked at.
        for (seen, number) in self.seen.iter_mut().zip(0..=u8::MAX).filter(|_| lapped) {
            let part = log.part(number)?;
            for (seen, region) in seen.iter_mut().zip(0..) {
                seen.catch_up(part.totals(region)?, looked_ns, |change| take(region, change));
            }
        }
        Some(())
    }

    fn read_names(&mut self) -> Option<()> {
        while let Some(name) = self.log.name_after(self.last_name)? {
            self.names.push(
                String::from_utf8(name.bytes().collect()).ok().filter(|_| self.names.len() < MAX_NAMES)?,
            );
            self.last_name = Some(name.place());
        }
        Some(())
    }
}
