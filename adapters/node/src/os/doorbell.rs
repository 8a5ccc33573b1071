//! A sampler's [`Bell`], in memory that the job's processes can find by a number.
//!
//! It is a System V segment, so a process attaches it without the sampler's help, without a descriptor and without the
//! allocator. That holds while the sampler's process is stopped, and in a signal handler.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use smitap_core::wake::Bell;

use super::futex::{wait_shared, wake_shared};
use super::shm::Segment;

/// The bell, and a key that tells it from a segment with the same number in another namespace.
const WORDS: usize = 2;

/// The memory of a bell, and the waiting and waking on it. A forked child must neither use nor drop its parent's.
#[derive(Debug)]
pub struct Doorbell {
    segment: Option<Segment>,
    /// The bell, if there is no segment.
    private: AtomicU64,
}

impl Doorbell {
    /// A bell that only this process can ring.
    pub fn private() -> Self {
        Self { segment: None, private: AtomicU64::new(0) }
    }

    /// A bell that this user's other processes can ring too, unless the system refuses the memory.
    pub fn shared() -> Self {
        Self { segment: Segment::create(WORDS), ..Self::private() }
    }

    /// Gives the number by which a process that has this key can find it.
    pub fn publish(&self, key: u64) -> Option<u32> {
        let segment = self.segment.as_ref()?;
        segment.words()[1].store(key, Relaxed);
        Some(segment.id() as u32)
    }

    /// The bell that was published with this number and key, if this process can reach it.
    pub fn find(number: u32, key: u64) -> Option<Self> {
        let segment =
            Segment::attach(number as i32, WORDS).filter(|found| found.words()[1].load(Relaxed) == key)?;
        Some(Self { segment: Some(segment), ..Self::private() })
    }

    pub fn bell(&self) -> Bell<'_> {
        Bell(self.segment.as_ref().map_or(&self.private, |segment| &segment.words()[0]))
    }

    /// Tells of an edge. It makes a system call only if the sampler has said that it sleeps.
    pub fn ring(&self, time_ns: u64) {
        if self.bell().ring(time_ns) {
            wake_shared(self.bell().0);
        }
    }

    /// Wakes the sampler after a change that is no edge.
    pub fn interrupt(&self) {
        self.bell().interrupt();
        wake_shared(self.bell().0);
    }

    /// Says that the sampler sleeps, and sleeps for at most this long, or until an edge comes or `has_changed` holds.
    pub fn sleep(&self, timeout: Duration, has_changed: impl Fn() -> bool) {
        if self.bell().go_to_sleep() && !has_changed() {
            wait_shared(self.bell().0, Bell::ASLEEP, timeout);
        }
    }
}
