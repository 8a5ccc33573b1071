//! A sampler's reads of the driver's files. It shares each `gpu_metrics` that it reads with the user's other samplers.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use rustix::io::Errno;
use smitap_core::share::{Platform, SharedLayout, SharedTable, Want};

use crate::os::descriptor::{Inode, Pass};
use crate::os::files::{Handle, PAGE};
use crate::os::shm::Segment;
use crate::os::{clock, futex};

/// Room for the tables of 128 devices, with their partitions' own. Only the pages in use become resident.
const LAYOUT: SharedLayout = SharedLayout { slots: 384, table_words: PAGE / 8 };

/// The memory in which the tables are shared.
#[derive(Debug)]
pub struct TableMemory {
    segment: Segment,
    /// The time namespace. Processes in different ones cannot judge the age of each other's tables.
    clock: u64,
}

impl TableMemory {
    /// Attaches the user's shared memory, or makes it. None where sharing is impossible.
    pub fn join() -> Option<Arc<Self>> {
        let segment = Segment::join(LAYOUT.words(), |words| LAYOUT.adopt(words))?;
        let clock = rustix::fs::stat("/proc/self/ns/time").map_or(0, |namespace| namespace.st_ino);
        Some(Arc::new(Self { segment, clock }))
    }
}

struct LinuxPlatform;

impl Platform for LinuxPlatform {
    #[inline]
    fn now_ns(&self) -> u64 {
        clock::now_ns()
    }

    fn wait(&self, word: &AtomicU64, value: u64, timeout_ns: u64) {
        futex::wait_shared(word, value, Duration::from_nanos(timeout_ns));
    }

    fn wake(&self, word: &AtomicU64) {
        futex::wake_shared(word);
    }
}

/// An open table's place in the shared memory, with the file that it was worked out for.
pub(super) type SharedPlace = Option<(Inode, SharedTable)>;

/// One read of a group of a sampler's events.
#[derive(Default)]
pub struct SampledRead {
    memory: Option<Arc<TableMemory>>,
    want: Option<Want>,
    began_ns: u64,
    /// The time of the oldest file so far.
    oldest_ns: Option<u64>,
}

impl SampledRead {
    pub fn new(memory: Option<Arc<TableMemory>>) -> Self {
        Self { memory, ..Self::default() }
    }

    /// Without a [`Want`], each table comes from the driver.
    #[inline]
    pub fn begin(&mut self, now_ns: u64, want: Option<Want>) {
        (self.want, self.began_ns, self.oldest_ns) = (want, now_ns, None);
    }

    /// The time of the oldest value. A table is as old as the end of its read, since the wait for firmware comes first.
    #[inline]
    pub fn taken_ns(&self) -> u64 {
        self.oldest_ns.unwrap_or(self.began_ns)
    }

    #[inline]
    pub(super) fn text(
        &mut self,
        file: &mut Handle,
        pass: &mut Pass,
        page: &mut [u8],
    ) -> Result<usize, Errno> {
        self.oldest_ns.get_or_insert(self.began_ns);
        file.read_in(pass, page, 0)
    }

    /// Reads a table, or takes it from another sampler. This function is not inlined, so that the code of a direct read
    /// stays short.
    #[inline(never)]
    pub(super) fn table(
        &mut self,
        file: &mut Handle,
        place: &mut SharedPlace,
        pass: &mut Pass,
        page: &mut [u8],
    ) -> Result<usize, Errno> {
        let (length, ended_ns) = match (&self.memory, file.inode()) {
            (Some(memory), Some(inode)) => {
                place.take_if(|(known, _)| *known != inode);
                let new = || (inode, SharedTable::new(LAYOUT, &[inode.device, inode.number, memory.clock]));
                let (_, table) = place.get_or_insert_with(new);
                let read = |page: &mut [u8]| file.read_in(pass, page, 0);
                let (length, span) =
                    table.fetch(memory.segment.words(), &LinuxPlatform, self.want, page, read)?;
                (length, span.ended_ns)
            }
            _ => (file.read_in(pass, page, 0)?, clock::now_ns()),
        };
        self.oldest_ns = Some(self.oldest_ns.map_or(ended_ns, |oldest| oldest.min(ended_ns)));
        Ok(length)
    }
}
