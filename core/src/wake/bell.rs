//! The word through which the edges of any process tell a sampler that they have happened.

use core::sync::atomic::Ordering::{AcqRel, Relaxed};

use super::atomic::AtomicU64;

/// The sampler sleeps on the word, and the next edge must wake it.
const ASLEEP: u64 = 0;
/// The sampler is awake and needs no wake-up, and no edge has come since it last looked. Any odd value means the same,
/// but is the time of an edge that has come.
const AWAKE: u64 = 2;

/// A view of the word. Any process may write anything to it, which can at worst look like an edge.
///
/// Every access changes the word atomically, so they all have one order. Of an edge and the sampler's going to sleep,
/// the later one sees the earlier.
#[derive(Clone, Copy, Debug)]
pub struct Bell<'a>(pub &'a AtomicU64);

impl Bell<'_> {
    /// The value on which the sampler sleeps. No other value that is written here has the same low half.
    pub const ASLEEP: u64 = ASLEEP;

    /// Tells of an edge at this time. If it gives true, the caller must wake whoever sleeps on the word.
    pub fn ring(&self, time_ns: u64) -> bool {
        self.0.fetch_max(time_ns | 3, Relaxed) == ASLEEP
    }

    /// Keeps the sampler from going to sleep after a change that is no edge, such as a stop. The caller must then wake
    /// whoever sleeps on the word.
    pub fn interrupt(&self) {
        // Pairs with the exchange in `go_to_sleep`: a sampler that is not woken sees the change.
        self.0.fetch_max(AWAKE, AcqRel);
    }

    /// The time of the latest edge since the sampler last looked, if one has come. The sampler is now awake.
    pub fn take(&self) -> Option<u64> {
        Some(self.0.swap(AWAKE, AcqRel)).filter(|word| word & 1 == 1)
    }

    /// Says that the sampler sleeps, unless an edge has come. The sampler must look for other changes once more before
    /// it waits for the word to leave [`ASLEEP`](Self::ASLEEP).
    pub fn go_to_sleep(&self) -> bool {
        self.0.compare_exchange(AWAKE, ASLEEP, AcqRel, Relaxed).is_ok()
    }
}
