//! The writing side of a process's edges. An edge takes no lock, allocates nothing and makes no system call.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};

use smitap_core::MAX_DEVICES;
use smitap_core::region::{Edge, EdgeKind, Totals};

use super::layout::*;
use super::own::Own;
use smitap_node::error::RegionError;
use smitap_node::limits::MAX_REGION_NAMES;
use smitap_node::os::memfd::Memory;
use smitap_node::os::signals::BlockedSignals;
use smitap_node::os::thread::{ThreadId, lock};

/// The first queues are lent for one edge at a time: to a signal handler that has interrupted an edge, and to threads
/// for which there is no room.
const SPARES: usize = 2;
const MIN_WORDS: usize = 1 << 17;
/// Beside a key in [`Own::log`]: there was no room for a queue of the thread's own.
const NO_QUEUE: u64 = 1;

/// The names, queues and totals of one process's regions.
pub struct Log {
    memory: Arc<Memory>,
    /// Its number in this process, from 1, shifted to leave room for [`NO_QUEUE`].
    key: u64,
    /// Ids below this may be used. It is 0 once the log is closed.
    usable: AtomicU32,
    queues: AtomicUsize,
    /// The thread that has each queue, or 0.
    owners: Box<[AtomicI32]>,
    growth: Mutex<Growth>,
}

/// What an edge does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// It begins a call.
    Begin,
    /// It ends a call, this thread's own if it has one.
    End,
    /// It adds work, which counts from the next frame on and so needs no time.
    Work(f64),
}

struct Growth {
    used: usize,
    names: usize,
    /// The word that will point to the next name.
    link: usize,
}

impl Log {
    /// Opens a log at `now_ns`, for a process that has the devices with these keys. If it is to be `shared` and can
    /// be, it comes with the descriptor by which other processes read it.
    pub fn new(
        shared: bool,
        rank: Option<u32>,
        devices: &[u64],
        now_ns: u64,
    ) -> io::Result<(Self, Option<OwnedFd>)> {
        static LOGS: AtomicU64 = AtomicU64::new(1);
        // A limit on address space or on file size may allow only a smaller one.
        let sizes =
            std::iter::successors(Some(MAX_WORDS), |words| Some(words / 2).filter(|n| *n >= MIN_WORDS));
        let (memory, file) = match sizes.clone().filter(|_| shared).find_map(|n| Memory::shared(n).ok()) {
            Some((memory, file)) => (memory, Some(file)),
            None => {
                (sizes.clone().find_map(|n| Memory::private(n).ok()).ok_or(io::ErrorKind::OutOfMemory)?, None)
            }
        };
        memory.reserve(HEADER_WORDS)?;
        let header = SIGNATURE.into_iter().chain([rank.map_or(0, |rank| u64::from(rank) + 1), now_ns, 0, 0]);
        let header = header.chain(devices.iter().copied().take(MAX_DEVICES));
        memory.words().iter().zip(header).for_each(|(word, value)| word.store(value, Relaxed));
        let log = Self {
            memory: Arc::new(memory),
            key: LOGS.fetch_add(1, Relaxed) << 1,
            usable: AtomicU32::new(0),
            queues: AtomicUsize::new(0),
            owners: (0..MAX_QUEUES).map(|_| AtomicI32::new(0)).collect(),
            growth: Mutex::new(Growth { used: HEADER_WORDS, names: 0, link: FIRST_NAME }),
        };
        (0..SPARES).try_for_each(|_| log.add_queue(&mut lock(&log.growth)).map(drop))?;
        Ok((log, file))
    }

    /// What a reader in this process needs.
    pub fn memory(&self) -> Arc<Memory> {
        self.memory.clone()
    }

    fn set(&self, place: usize, value: usize) {
        self.memory.words()[place].store(value as u64, Release);
    }

    fn allocate(&self, growth: &mut Growth, words: usize, alignment: usize) -> io::Result<usize> {
        let place = growth.used.next_multiple_of(alignment);
        self.memory.reserve(place + words)?;
        growth.used = place + words;
        Ok(place)
    }

    fn add_queue(&self, growth: &mut Growth) -> io::Result<u8> {
        let number = u8::try_from(self.queues.load(Relaxed)).map_err(|_| io::ErrorKind::OutOfMemory)?;
        let blocks = growth.names.div_ceil(BLOCK_REGIONS);
        let place = self.allocate(growth, QUEUE_WORDS + blocks * BLOCK_WORDS, Totals::WORDS)?;
        (0..blocks).for_each(|n| self.set(place + BLOCKS + n, place + QUEUE_WORDS + n * BLOCK_WORDS));
        self.set(QUEUES + usize::from(number), place);
        self.queues.fetch_add(1, Release);
        Ok(number)
    }

    /// Adds a name and gives its id. Every queue gets its totals now, so that no edge has to make room.
    pub fn add_name(&self, name: &str) -> Result<u32, RegionError> {
        let _signals = BlockedSignals::new();
        let growth = &mut *lock(&self.growth);
        let id = growth.names;
        if self.is_closed() {
            return Err(RegionError::Finished);
        } else if id == MAX_REGION_NAMES {
            return Err(RegionError::TooManyNames);
        }
        let queues = if id.is_multiple_of(BLOCK_REGIONS) { self.queues.load(Relaxed) } else { 0 };
        let (words, alignment) = (queues * BLOCK_WORDS + 2 + name.len().div_ceil(8), queues.min(1) * 7 + 1);
        let blocks = self.allocate(growth, words, alignment).map_err(|_| RegionError::NoRoom)?;
        for n in 0..queues {
            let queue = self.memory.words()[QUEUES + n].load(Relaxed) as usize;
            self.set(queue + BLOCKS + id / BLOCK_REGIONS, blocks + n * BLOCK_WORDS);
        }
        let place = blocks + queues * BLOCK_WORDS;
        self.set(place + 1, name.len());
        for (word, bytes) in self.memory.words()[place + 2..].iter().zip(name.as_bytes().chunks(8)) {
            word.store(bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)), Relaxed);
        }
        self.set(std::mem::replace(&mut growth.link, place), place);
        growth.names += 1;
        self.usable.store(growth.names as u32, Release);
        Ok(id as u32)
    }

    /// Refuses further edges, and tells the readers.
    pub fn close(&self, now_ns: u64) {
        let _signals = BlockedSignals::new();
        let _growth = lock(&self.growth);
        self.usable.store(0, Relaxed);
        self.memory.words()[CLOSED].compare_exchange(0, now_ns.max(1), Release, Relaxed).ok();
    }

    /// Whether it has been closed.
    pub fn is_closed(&self) -> bool {
        self.memory.words()[CLOSED].load(Relaxed) != 0
    }

    /// Makes the usual kind of edge and gives its time, or does nothing if it takes more: this thread must have a queue
    /// of its own that no edge is using, and must itself have begun a call that it ends.
    #[inline(always)]
    pub fn try_edge(&self, id: u32, action: Action, now_ns: impl Fn() -> u64) -> Option<u64> {
        let own = Own::enter().filter(|own| own.log.get() == self.key && id < self.usable.load(Acquire))?;
        // The clock waits for every load before it, so the loads that find the totals come after it.
        let time_ns = now_ns();
        // SAFETY: the key shows that `own_number` stored it for this log, whose memory stays in place.
        let part = Part { all: self.memory.words(), own: unsafe { &*own.words.get() } };
        write(part, own.number.get(), id as u16, action, time_ns).map(|()| time_ns)
    }

    /// Makes any edge, and gives its time.
    pub fn edge(&self, id: u32, action: Action, now_ns: &dyn Fn() -> u64) -> Result<u64, RegionError> {
        if id >= self.usable.load(Acquire) {
            return Err(if self.is_closed() { RegionError::Finished } else { RegionError::UnknownId });
        }
        let own = Own::enter();
        let own_number = own.as_deref().and_then(|own| self.own_number(own));
        let number = own_number.or_else(|| self.borrow_a_spare()).ok_or(RegionError::NoRoom)?;
        let time_ns = self.write_or_end_anothers(number, id as u16, action, now_ns);
        if own_number.is_none() {
            self.owners[usize::from(number)].store(0, Release);
        }
        time_ns.ok_or(RegionError::NotOpen)
    }

    /// The number of this thread's own queue, which it looks for only once.
    fn own_number(&self, own: &Own) -> Option<u8> {
        if own.log.get() & !NO_QUEUE != self.key {
            own.log.set(self.key | NO_QUEUE);
            let number = self.own_queue()?;
            own.words.set(self.part(number)?.own);
            own.number.set(number);
            own.log.set(self.key);
        }
        (own.log.get() == self.key).then(|| own.number.get())
    }

    fn part(&self, number: u8) -> Option<Part<'_>> {
        Part::of(self.memory.words(), number)
    }

    fn write_or_end_anothers(
        &self,
        number: u8,
        region: u16,
        action: Action,
        now_ns: &dyn Fn() -> u64,
    ) -> Option<u64> {
        let (part, time_ns) = (self.part(number)?, now_ns());
        let written = write(part, number, region, action, time_ns);
        if written.is_some() || action != Action::End {
            return written.map(|()| time_ns);
        }
        // The number of queues is read at each step, as a call may move to a new thread's meanwhile.
        let numbers = (0..MAX_QUEUES).take_while(|n| *n < self.queues.load(Acquire));
        let all = numbers.filter_map(|n| self.part(n as u8)?.totals(region));
        let (owner, (time_ns, count)) = Totals::end_any(all, now_ns)?;
        part.queue().push(Edge { time_ns, kind: EdgeKind::End, region, owner: owner as u8, count });
        Some(time_ns)
    }

    fn borrow_a_spare(&self) -> Option<u8> {
        let is_borrowed =
            |n: &u8| self.owners[usize::from(*n)].compare_exchange(0, -1, Acquire, Relaxed).is_ok();
        // Handlers that have interrupted one another on this thread may hold them all, so the wait must end.
        (0..100_000).find_map(|_| {
            let spare = (0..SPARES as u8).find(is_borrowed);
            spare.is_none().then(std::thread::yield_now);
            spare
        })
    }

    /// The queue that this thread has, or that of a thread which has ended, or a new one.
    fn own_queue(&self) -> Option<u8> {
        let ThreadId(thread) = ThreadId::current();
        let owned = || SPARES..self.queues.load(Acquire);
        if let Some(number) = owned().find(|n| self.owners[*n].load(Relaxed) == thread) {
            return Some(number as u8);
        }
        let _signals = BlockedSignals::new();
        let growth = &mut *lock(&self.growth);
        let has_ended = |n: &usize| !ThreadId(self.owners[*n].load(Relaxed)).exists();
        let number = owned().find(has_ended).map(|n| n as u8).or_else(|| self.add_queue(growth).ok())?;
        self.owners[usize::from(number)].store(thread, Relaxed);
        Some(number)
    }
}

/// Writes an edge to the totals and the queue of one part. It fails if that part has no call to end.
#[inline(always)]
fn write(part: Part, owner: u8, region: u16, action: Action, time_ns: u64) -> Option<()> {
    let totals = part.totals(region)?;
    let (kind, count) = match action {
        Action::Begin => (EdgeKind::Begin, totals.begin(time_ns)),
        Action::End => (EdgeKind::End, totals.end(|| time_ns)?.1),
        Action::Work(amount) => {
            totals.add_work(amount);
            (EdgeKind::Work, 0)
        }
    };
    part.queue().push(Edge { time_ns, kind, region, owner, count });
    Some(())
}
