//! The writing side of a process's edges. An edge takes no lock, and makes a system call only to wake a sampler.
//!
//! Nothing here uses the allocator, so a forked child can open its log in a signal handler.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use rustix::io::Errno;
use smitap_core::region::{Action, Growth, Log, MAX_NAME_BYTES, NoRoom, Part, Writer};
use smitap_node::error::RegionError;
use smitap_node::os::chunks::Chunks;
use smitap_node::os::doorbell::Doorbell;
use smitap_node::os::fork::fork_generation;
use smitap_node::os::pages::PageArc;
use smitap_node::os::signals::BlockedSignals;
use smitap_node::os::thread::{ThreadId, lock};

use super::bells::Bells;
use super::own::{NO_QUEUE, Own, new_log_key};
use crate::limits::{Limits, OTHER_NAMES};

/// The id of [`OTHER_NAMES`], which every log has first so that there is always room for it.
const OTHER_NAMES_ID: u32 = 0;

/// What a log tells its readers about its process.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub rank: Option<u32>,
    /// The [key](crate::feed::device_key) of each of its devices.
    pub devices: Vec<u64>,
}

/// The names, queues and totals of one process's regions.
pub struct ProcessLog {
    /// Tells it from the other logs of this process and its ancestors.
    key: u64,
    /// The fork generation of the process that opened it. No other may write to it.
    pub generation: u32,
    bells: Bells,
    writer: Writer<Chunks>,
    growth: Mutex<Growth>,
    /// Whether a name has found no room. No name is added after that, so the two edges of a call agree on its id.
    is_full: AtomicBool,
}

impl ProcessLog {
    /// Opens a log at `now_ns`. A forked child's takes the names of its `parent`, and the parent's identity too
    /// unless it is given one.
    pub fn open(
        memory: Chunks,
        identity: Option<&Identity>,
        parent: Option<&Self>,
        now_ns: u64,
    ) -> Result<PageArc<Self>, Errno> {
        let opened = match (identity, parent.map(Self::log)) {
            (Some(own), _) => Writer::new(memory, own.rank, own.devices.iter().copied(), now_ns),
            (None, Some(log)) => Writer::new(memory, log.rank(), log.devices(), now_ns),
            (None, None) => Writer::new(memory, None, [], now_ns),
        };
        let (writer, mut growth) = opened.map_err(|_| Errno::NOMEM)?;
        let named = match parent {
            Some(parent) => writer.copy_names(&mut growth, &parent.writer),
            None => writer.add_name(&mut growth, OTHER_NAMES.as_bytes()).map(drop),
        };
        named.map_err(|_| writer.log().memory().refusal().unwrap_or(Errno::NOMEM))?;
        let is_full = parent.is_some_and(Self::is_full).into();
        PageArc::new(Self {
            key: new_log_key(),
            generation: fork_generation(),
            bells: Bells::default(),
            writer,
            growth: growth.into(),
            is_full,
        })
    }

    /// What its readers see.
    pub fn log(&self) -> &Log<Chunks> {
        self.writer.log()
    }

    /// Has its edges ring a recorder's bell. If that could not be found, the recorders learn that they must read often.
    pub fn ring_recorders(&self, doorbell: Option<Doorbell>) {
        if !doorbell.is_some_and(|doorbell| self.bells.add_recorders(doorbell)) {
            self.writer.note_silence();
        }
    }

    /// Has its edges ring the bell of this process's own sampler.
    pub fn ring_own(&self, doorbell: Arc<Doorbell>) {
        self.bells.set_own(doorbell);
    }

    /// The id of a name that has one of its own.
    #[inline(always)]
    pub fn find_name(&self, name: &[u8]) -> Option<u32> {
        self.writer.find_name(name)
    }

    /// Whether edges may have this id.
    pub fn has_id(&self, id: u32) -> bool {
        self.writer.is_usable(id)
    }

    /// Whether further names are counted together.
    pub fn is_full(&self) -> bool {
        self.is_full.load(Relaxed)
    }

    /// The id of a name, which is added if it is new. A name for which there is no room gets that of [`OTHER_NAMES`].
    #[cold]
    pub fn add_name(&self, name: &[u8]) -> Result<u32, RegionError> {
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) || str::from_utf8(name).is_err() {
            return Err(RegionError::BadName);
        }
        let _signals = BlockedSignals::new();
        let growth = &mut *lock(&self.growth);
        if let Some(id) = self.find_name(name) {
            return Ok(id);
        } else if self.log().closed_ns().is_some() {
            return Err(RegionError::Finished);
        }
        let added = if self.is_full() { Err(NoRoom::Count) } else { self.writer.add_name(growth, name) };
        Ok(added.unwrap_or_else(|cause| {
            let refusal = self.log().memory().refusal().filter(|_| cause == NoRoom::Memory);
            self.writer.note_limits(Limits::NAMES.bits() | refusal.map_or(Limits::NONE, Limits::of).bits());
            self.is_full.store(true, Relaxed);
            OTHER_NAMES_ID
        }))
    }

    /// Refuses further edges, and tells the readers.
    pub fn close(&self, now_ns: u64) {
        let _signals = BlockedSignals::new();
        self.writer.close(&mut lock(&self.growth), now_ns);
    }

    /// Makes the usual kind of edge in the log that `find` gives, and gives its time. It does nothing if the edge takes
    /// more: this thread must have a queue of its own that no edge is using, and must itself have begun a call that it ends.
    #[inline(always)]
    pub fn try_edge<'a>(
        find: impl FnOnce() -> Option<&'a Self>,
        id: u32,
        action: Action,
        now_ns: impl Fn() -> u64,
    ) -> Option<u64> {
        let own = Own::enter()?;
        // The clock waits for every load before it, whereas those after it run meanwhile.
        let time_ns = now_ns();
        let log = find().filter(|log| own.log.get() == log.key && log.writer.is_usable(id))?;
        // SAFETY: the key shows that `own_number` stored it for this log, whose memory stays in place.
        let part = Part { memory: log.log().memory(), own: unsafe { &*own.words.get() } };
        part.write(own.number.get(), id, action, time_ns)?;
        log.bells.ring(time_ns);
        Some(time_ns)
    }

    /// Makes any edge, and gives its time.
    pub fn edge(&self, id: u32, action: Action, now_ns: &dyn Fn() -> u64) -> Result<u64, RegionError> {
        if !self.writer.is_usable(id) {
            return Err(if self.log().closed_ns().is_some() {
                RegionError::Finished
            } else {
                RegionError::UnknownId
            });
        }
        let (own, write) = (Own::enter(), |number| self.writer.edge(number, id, action, now_ns));
        let time_ns = match own.as_deref().and_then(|own| self.own_number(own)) {
            Some(number) => Some(write(number)),
            // Handlers that have interrupted one another on this thread may hold all the spares, so the wait must end.
            None => (0..100_000).find_map(|_| {
                let written = self.writer.with_a_spare(|number| {
                    self.writer.note_thread(number, ThreadId::current().0 as u32);
                    write(number)
                });
                written.is_none().then(std::thread::yield_now);
                written
            }),
        };
        time_ns
            .ok_or(RegionError::NoRoom)?
            .ok_or(RegionError::NotOpen)
            .inspect(|time_ns| self.bells.ring(*time_ns))
    }

    /// The number of this thread's own queue, which it looks for only once.
    fn own_number(&self, own: &Own) -> Option<u8> {
        if own.log.get() & !NO_QUEUE != self.key {
            own.log.set(self.key | NO_QUEUE);
            let thread = ThreadId::current().0 as u32;
            let number = self.writer.queue_of(thread).or_else(|| {
                let _signals = BlockedSignals::new();
                let exists = |thread: u32| ThreadId(thread as i32).exists();
                let number = self.writer.take_queue(&mut lock(&self.growth), thread, exists).ok()?;
                self.writer.note_thread(number, thread);
                Some(number)
            })?;
            own.words.set(self.log().part(number)?.own);
            own.number.set(number);
            own.log.set(self.key);
        }
        (own.log.get() == self.key).then(|| own.number.get())
    }
}
