//! The running totals of one region's calls that one thread began.

use super::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use super::atomic::{AtomicU64, fence};

const BEGUN: usize = 0;
const ENDED: usize = 1;
const SINCE: usize = 2;
const UNTIL: usize = 3;
const BUSY: usize = 4;
const WORK: usize = 5;

/// A view of the totals, which start as zeros. Only their owner begins calls and adds work, but any thread may end
/// a call. So threads that keep to their own calls share no cache line, even under one name.
#[derive(Clone, Copy, Debug)]
pub struct Totals<'a>(pub &'a [AtomicU64; Totals::WORDS]);

/// The totals as a reader found them. Each word is whole, but a busy writer may have moved on between two of them.
pub(super) struct Snapshot {
    pub begun: u64,
    pub ended: u64,
    /// When the latest stretch began, and when the latest that is over ended. A stretch lasts while any call is open.
    pub since_ns: u64,
    pub until_ns: u64,
    /// The length of all stretches that are over.
    pub busy_ns: u64,
}

impl Totals<'_> {
    /// They fill a cache line.
    pub const WORDS: usize = 8;

    /// Begins a call, and gives the number of begins.
    #[inline]
    pub fn begin(&self, now_ns: u64) -> u64 {
        let begun = self.0[BEGUN].load(Relaxed);
        if begun == self.0[ENDED].load(Relaxed) {
            self.0[SINCE].store(now_ns, Relaxed);
        }
        // Pairs with the loads in `end` and `snapshot`: whoever sees the call also sees when its stretch began.
        self.0[BEGUN].store(begun.wrapping_add(1), Release);
        begun.wrapping_add(1)
    }

    /// Ends a call if one is open, and gives the time and the number of ends.
    #[inline]
    pub fn end(&self, now_ns: impl FnOnce() -> u64) -> Option<(u64, u64)> {
        loop {
            // Whoever sees an end also sees its begin, so the second load never finds too few.
            let ended = self.0[ENDED].load(Acquire);
            let begun = self.0[BEGUN].load(Acquire);
            if ended >= begun {
                return None;
            }
            let since_ns = self.0[SINCE].load(Relaxed).max(self.0[UNTIL].load(Relaxed));
            if self.0[ENDED].compare_exchange(ended, ended + 1, AcqRel, Relaxed).is_err() {
                continue;
            }
            let now_ns = now_ns();
            if ended + 1 == begun {
                let busy_ns = self.0[BUSY].load(Relaxed).wrapping_add(now_ns.saturating_sub(since_ns));
                self.0[UNTIL].store(now_ns, Relaxed);
                self.0[BUSY].store(busy_ns, Relaxed);
            }
            return Some((now_ns, ended + 1));
        }
    }

    /// Ends a call in any of `all`, and gives its place among them with what [`end`](Self::end) gives.
    pub fn end_any<'a>(
        all: impl Iterator<Item = Totals<'a>> + Clone,
        now_ns: impl Fn() -> u64,
    ) -> Option<(usize, (u64, u64))> {
        let ends = || all.clone().fold(0u64, |sum, totals| sum.wrapping_add(totals.0[ENDED].load(Acquire)));
        loop {
            let before = ends();
            let found = all.clone().enumerate().find_map(|(at, totals)| Some((at, totals.end(&now_ns)?)));
            // Another thread may have taken the call ahead of this search, and left its own behind it.
            if found.is_some() || ends() == before {
                return found;
            }
        }
    }

    /// Adds work.
    #[inline]
    pub fn add_work(&self, amount: f64) {
        self.0[WORK].store((self.work() + amount).to_bits(), Relaxed);
    }

    #[inline]
    pub(super) fn work(&self) -> f64 {
        f64::from_bits(self.0[WORK].load(Relaxed))
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        let ended = self.0[ENDED].load(Relaxed);
        fence(Acquire);
        let begun = self.0[BEGUN].load(Relaxed);
        fence(Acquire);
        let [busy_ns, until_ns, since_ns] = [BUSY, UNTIL, SINCE].map(|word| self.0[word].load(Relaxed));
        Snapshot { begun, ended, since_ns, until_ns, busy_ns }
    }
}
