//! The writing side of a log. An edge takes no lock; only growth does, and the caller brings that lock.

use super::atomic::Ordering::{Acquire, Relaxed, Release};
use super::atomic::{AtomicU32, AtomicUsize};
use super::log::*;
use super::names::{MAX_NAME_BYTES, NEXT, record_words};
use super::{Edge, EdgeKind, Note, Parent, Totals};

/// The first queues are lent for one edge at a time: to a signal handler that has interrupted an edge, and to threads
/// for which there is no room.
const SPARES: usize = if cfg!(loom) { 1 } else { 2 };

/// What an edge does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// It begins a call within the thread's innermost one.
    Begin,
    /// It begins a call with this parent.
    BeginUnder(Parent),
    /// It ends a call, this thread's own if it has one.
    End,
    /// It ends the call that began at this time.
    EndOf(u64),
    /// It adds work, which counts from the next frame on and so needs no time.
    Work(f64),
    /// It adds work to the call that began at this time.
    WorkOf(f64, u64),
}

impl Action {
    #[inline(always)]
    fn note(self) -> Option<Note> {
        match self {
            Self::Begin | Self::End | Self::Work(_) => None,
            Self::BeginUnder(parent) => Some(Note::Parent(parent)),
            Self::EndOf(begin_ns) | Self::WorkOf(_, begin_ns) => Some(Note::Call(begin_ns)),
        }
    }
}

/// Why a log cannot grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoRoom {
    /// It has as many names or queues as it can have.
    Count,
    /// Its [`Memory`] has no more words.
    Memory,
}

/// The right to add names and queues. A writer has one, which its threads share under a lock.
#[derive(Debug)]
pub struct Growth {
    /// The first word that is not in use.
    used: usize,
    /// The word that will hold the place of the next name.
    link: usize,
}

/// Adds names, queues and edges to a log.
///
/// Its counts are in the process's own memory. So a forked child, which still sees its parent's log grow, knows how
/// many names there were at the fork.
#[derive(Debug)]
pub struct Writer<M> {
    log: Log<M>,
    names: AtomicU32,
    /// Ids below this may be used. It is 0 once the log is closed.
    usable: AtomicU32,
    queues: AtomicUsize,
}

impl<M: Memory> Writer<M> {
    /// Opens a log at `now_ns`, for a process that has the devices with these keys.
    pub fn new(
        memory: M,
        rank: Option<u32>,
        devices: impl IntoIterator<Item = u64>,
        now_ns: u64,
    ) -> Result<(Self, Growth), NoRoom> {
        let header = memory.reserve(0, HEADER_WORDS).then(|| memory.words(0, QUEUES));
        let header = header.flatten().ok_or(NoRoom::Memory)?;
        header.iter().zip(SIGNATURE).for_each(|(word, value)| word.store(value, Relaxed));
        header[RANK].store(rank.map_or(0, |rank| u64::from(rank) + 1), Relaxed);
        header[OPENED].store(now_ns, Relaxed);
        header[DEVICES..].iter().zip(devices).for_each(|(word, key)| word.store(key, Relaxed));
        let (names, usable, queues) = Default::default();
        let writer = Self { log: Log(memory), names, usable, queues };
        let mut growth = Growth { used: HEADER_WORDS, link: FIRST_NAME };
        (0..SPARES).try_for_each(|_| writer.add_queue(&mut growth).map(drop))?;
        Ok((writer, growth))
    }

    /// What readers see.
    #[inline(always)]
    pub fn log(&self) -> &Log<M> {
        &self.log
    }

    /// Gives the place of new words, which start on a cache line if they are `aligned`.
    fn allocate(&self, growth: &mut Growth, count: usize, aligned: bool) -> Result<usize, NoRoom> {
        let next = growth.used.next_multiple_of(if aligned { Totals::WORDS } else { 1 });
        let place =
            if next % CHUNK_WORDS + count > CHUNK_WORDS { next.next_multiple_of(CHUNK_WORDS) } else { next };
        if place >= MAX_CHUNKS * CHUNK_WORDS || !self.log.0.reserve(place, count) {
            return Err(NoRoom::Memory);
        }
        growth.used = place + count;
        Ok(place)
    }

    /// Gives the queue at this place the totals of one more block of regions.
    fn add_block(&self, growth: &mut Growth, queue: usize, block: usize) -> Result<(), NoRoom> {
        self.allocate(growth, BLOCK_WORDS, true).map(|place| self.log.link(queue + BLOCKS + block, place))
    }

    fn add_queue(&self, growth: &mut Growth) -> Result<u8, NoRoom> {
        let number = Some(self.queues.load(Relaxed)).filter(|n| *n < MAX_QUEUES).ok_or(NoRoom::Count)?;
        let place = self.allocate(growth, QUEUE_WORDS, true)?;
        let blocks = (self.names.load(Relaxed) as usize).div_ceil(BLOCK_REGIONS);
        (0..blocks).try_for_each(|block| self.add_block(growth, place, block))?;
        self.log.link(QUEUES + number, place);
        // Pairs with the load in `edge`: whoever counts the queue also sees its totals.
        self.queues.store(number + 1, Release);
        Ok(number as u8)
    }

    /// Adds a new name of 1 to [`MAX_NAME_BYTES`] bytes to a log that is open, and gives its id. Every queue gets its
    /// totals now, so that no edge has to make room.
    pub fn add_name(&self, growth: &mut Growth, name: &[u8]) -> Result<u32, NoRoom> {
        let id =
            Some(self.names.load(Relaxed)).filter(|id| (*id as usize) < MAX_NAMES).ok_or(NoRoom::Count)?;
        if (id as usize).is_multiple_of(BLOCK_REGIONS) {
            for number in 0..self.queues.load(Relaxed) {
                self.add_block(
                    growth,
                    self.log.load(QUEUES + number) as u32 as usize,
                    id as usize / BLOCK_REGIONS,
                )?;
            }
        }
        let place = self.allocate(growth, record_words(name), false)?;
        self.log.write_record(place, name, id).ok_or(NoRoom::Memory)?;
        self.log.link(core::mem::replace(&mut growth.link, place + NEXT), place);
        self.names.store(id + 1, Release);
        // Pairs with the load in `is_usable`: whoever may use the id also sees its totals.
        self.usable.store(id + 1, Release);
        self.log.list_in_chain(place, name);
        Ok(id)
    }

    /// Adds the names that another log had when this process last saw it grow, so that they keep their ids.
    pub fn copy_names(&self, growth: &mut Growth, from: &Self) -> Result<(), NoRoom> {
        let (mut previous, mut text) = (None, [0; MAX_NAME_BYTES]);
        for _ in 0..from.names.load(Acquire) {
            let Some(Some(name)) = from.log.name_after(previous) else { break };
            let length = text.iter_mut().zip(name.bytes()).map(|(place, byte)| *place = byte).count();
            self.add_name(growth, &text[..length])?;
            previous = Some(name.place());
        }
        Ok(())
    }

    /// The id of a name that has been added.
    #[inline(always)]
    pub fn find_name(&self, name: &[u8]) -> Option<u32> {
        self.log.find_name(name)
    }

    /// Whether edges may have this id.
    #[inline(always)]
    pub fn is_usable(&self, id: u32) -> bool {
        id < self.usable.load(Acquire)
    }

    /// Tells the readers of limits that have cost the measurement something. The caller gives the bits their meaning.
    pub fn note_limits(&self, bits: u64) {
        self.log.word(LIMITS).into_iter().for_each(|word| _ = word.fetch_or(bits, Relaxed));
    }

    /// Tells the readers that its edges fail to wake some recorder's sampler.
    pub fn note_silence(&self) {
        self.log.word(SILENT).into_iter().for_each(|word| word.store(1, Relaxed));
    }

    /// Refuses further edges, and tells the readers.
    pub fn close(&self, _: &mut Growth, now_ns: u64) {
        self.usable.store(0, Relaxed);
        let close =
            |word: &super::atomic::AtomicU64| _ = word.compare_exchange(0, now_ns.max(1), Release, Relaxed);
        self.log.word(CLOSED).into_iter().for_each(close);
    }

    /// The queue that this thread, which is not 0, has taken.
    pub fn queue_of(&self, thread: u32) -> Option<u8> {
        let mut numbers = SPARES..self.queues.load(Acquire);
        numbers.find(|number| self.log.load(OWNERS + number) == u64::from(thread)).map(|number| number as u8)
    }

    /// Gives a thread the queue of one that no longer `exists`, or else a new one.
    pub fn take_queue(
        &self,
        growth: &mut Growth,
        thread: u32,
        exists: impl Fn(u32) -> bool,
    ) -> Result<u8, NoRoom> {
        let left = (SPARES..self.queues.load(Relaxed)).find(|n| !exists(self.log.load(OWNERS + n) as u32));
        let number = left.map_or_else(|| self.add_queue(growth), |number| Ok(number as u8))?;
        self.log.word(OWNERS + usize::from(number)).ok_or(NoRoom::Memory)?.store(thread.into(), Relaxed);
        Ok(number)
    }

    /// Lends a spare queue to `work`, unless all are lent.
    pub fn with_a_spare<T>(&self, work: impl FnOnce(u8) -> T) -> Option<T> {
        // The exchange pairs with the store below: each borrower sees the edges of the one before.
        let borrow = |number: usize| {
            let owner = self.log.word(OWNERS + number)?;
            owner.compare_exchange(0, 1, Acquire, Relaxed).ok().map(|_| (number, owner))
        };
        let (number, owner) = (0..SPARES).find_map(borrow)?;
        let result = work(number as u8);
        owner.store(0, Release);
        Some(result)
    }

    /// Makes any edge of a usable id in a queue that this thread has, and gives its time. It fails if the edge is an
    /// end and no thread has a call open.
    pub fn edge(&self, number: u8, id: u32, action: Action, now_ns: &dyn Fn() -> u64) -> Option<u64> {
        let (part, time_ns) = (self.log.part(number)?, now_ns());
        let written = part.write(number, id, action, time_ns);
        if written.is_some() || !matches!(action, Action::End | Action::EndOf(_)) {
            return written.map(|()| time_ns);
        }
        // The number of queues is read at each step, as a call may move to a new thread's meanwhile.
        let numbers = (0..MAX_QUEUES).take_while(|n| *n < self.queues.load(Acquire));
        let all =
            numbers.filter_map(|n| Some((n as u8, self.log.part(n as u8)?))).flat_map(|(owner, other)| {
                let nested =
                    other.nested_slots().filter(move |(_, region)| *region == id).map(|(slot, _)| slot);
                [id].into_iter()
                    .chain(nested)
                    .filter_map(move |slot| Some(((owner, slot), other.slot_totals(slot)?)))
            });
        let ((owner, region), (time_ns, count)) = Totals::end_any(all, now_ns)?;
        part.list(action, Edge { time_ns, kind: EdgeKind::End, region, owner, count });
        Some(time_ns)
    }

    /// Tells the readers which thread writes a queue from here on.
    pub fn note_thread(&self, number: u8, thread: u32) {
        if let Some(part) = self.log.part(number) {
            part.set_innermost(None);
            part.queue().push(Note::Thread(thread).into());
        }
    }
}

impl<M: Memory> Part<'_, M> {
    /// Makes the usual kind of edge in this part, whose number is `owner`. It fails if the part has no call to end.
    #[inline(always)]
    pub fn write(&self, owner: u8, id: u32, action: Action, time_ns: u64) -> Option<()> {
        let (kind, (region, count), time_ns) = match action {
            Action::Begin => (EdgeKind::Begin, self.begin(id, Parent::Innermost, time_ns)?, time_ns),
            Action::BeginUnder(parent) => (EdgeKind::Begin, self.begin(id, parent, time_ns)?, time_ns),
            Action::End | Action::EndOf(_) => (EdgeKind::End, self.end(id, time_ns)?, time_ns),
            Action::Work(amount) | Action::WorkOf(amount, _) => {
                self.totals(id)?.add_work(amount);
                (EdgeKind::Work, (id, 0), amount.to_bits())
            }
        };
        self.list(action, Edge { time_ns, kind, region, owner, count });
        Some(())
    }

    #[inline(always)]
    fn list(&self, action: Action, edge: Edge) {
        if let Some(note) = action.note() {
            self.queue().push(note.into());
        }
        self.queue().push(edge);
    }

    /// Gives the call's slot, and the number of begins there.
    #[inline(always)]
    fn begin(&self, id: u32, parent: Parent, time_ns: u64) -> Option<(u32, u64)> {
        let outer = match parent {
            Parent::Innermost | Parent::InnermostOfLeaf => self.innermost(),
            Parent::None => None,
            Parent::Call { region, .. } => Some(self.slot_around(region)),
        };
        let (found, totals) = match outer {
            None => (Some(id), self.totals(id)?),
            Some(_) => {
                let found = self.slot_within(outer, id);
                (found, self.slot_totals(found.unwrap_or(id))?)
            }
        };
        if found.is_some() && parent != Parent::InnermostOfLeaf {
            self.set_innermost(found);
        }
        Some((found.unwrap_or(id), totals.begin(time_ns)))
    }

    /// Gives the call's slot, and the number of ends there.
    #[inline(always)]
    fn end(&self, id: u32, time_ns: u64) -> Option<(u32, u64)> {
        let end = |slot, outer, totals: Totals| {
            let count = totals.end_own(time_ns)?;
            self.set_innermost(outer);
            Some((slot, count))
        };
        // An outermost call's totals follow from its id, so the processor need not wait for the thread's position.
        let ended = match self.innermost().filter(|slot| *slot != id) {
            None => end(id, None, self.totals(id)?),
            Some(slot) => match self.key(slot) {
                Some((outer, region)) if region == id => end(slot, outer, self.slot_totals(slot)?),
                _ => None,
            },
        };
        ended.or_else(|| self.end_outer(id, time_ns))
    }
}
