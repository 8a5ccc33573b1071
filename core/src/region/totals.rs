//! The running totals of one region's calls that one thread began.
//!
//! A *stretch* is a time during which at least one call is open. Only the owner adds stretches up, and it does so when
//! it begins the next one. Whoever ends a call merely records the time, so a thread that is preempted in an end cannot
//! overwrite a sum.

use super::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use super::atomic::{AtomicU64, fence};

/// How many calls have begun, and how many have ended.
const BEGUN: usize = 0;
const ENDED: usize = 1;
/// When the latest stretch began.
const SINCE: usize = 2;
/// When the stretch before it ended, and the length of all stretches up to that.
const EARLIER_UNTIL: usize = 3;
const EARLIER_BUSY: usize = 4;
const WORK: usize = 5;
/// The time of the owner's latest end, and of any other thread's. They are apart so that the owner needs only a store.
const OWN_END: usize = 6;
const OTHERS_END: usize = 7;

/// A view of the totals, which start as zeros. Only their owner begins calls and adds work, but any thread may end
/// a call. So threads that keep to their own calls share no cache line, even under one name.
#[derive(Clone, Copy, Debug)]
pub struct Totals<'a>(pub &'a [AtomicU64; Totals::WORDS]);

/// The totals as a reader found them. If a writer was busy meanwhile, they may lack a stretch but never have one twice.
pub(super) struct Snapshot {
    pub begun: u64,
    pub ended: u64,
    /// When the latest stretch began, and when the latest that is over ended.
    pub since_ns: u64,
    pub until_ns: u64,
    /// The length of all stretches that are over.
    pub busy_ns: u64,
}

impl Totals<'_> {
    /// They fill a cache line.
    pub const WORDS: usize = 8;

    #[inline]
    fn latest_end_ns(&self) -> u64 {
        self.0[OWN_END].load(Relaxed).max(self.0[OTHERS_END].load(Relaxed))
    }

    /// Begins a call, and gives the number of begins. Only the owner may call it.
    #[inline]
    pub fn begin(&self, now_ns: u64) -> u64 {
        let begun = self.0[BEGUN].load(Relaxed);
        // Pairs with the exchange in `count_end`: whoever sees an end also sees its time.
        if begun == self.0[ENDED].load(Acquire) {
            let until_ns = self.latest_end_ns();
            let length_ns = until_ns.saturating_sub(self.0[SINCE].load(Relaxed));
            self.0[SINCE].store(now_ns.max(until_ns), Relaxed);
            self.0[EARLIER_UNTIL].store(until_ns, Relaxed);
            // Pairs with the last fence in `snapshot`: whoever sees a stretch in the sum also sees that it is not the latest.
            self.0[EARLIER_BUSY].store(self.0[EARLIER_BUSY].load(Relaxed).wrapping_add(length_ns), Release);
        }
        // Pairs with the loads in `ends_if_open` and `snapshot`: whoever sees the call also sees when its stretch began.
        self.0[BEGUN].store(begun.wrapping_add(1), Release);
        begun.wrapping_add(1)
    }

    /// Whether a call is open, as far as the owner can see.
    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.0[ENDED].load(Relaxed) < self.0[BEGUN].load(Relaxed)
    }

    /// The number of ends so far, if a call is open.
    #[inline]
    fn ends_if_open(&self) -> Option<u64> {
        // Whoever sees an end also sees its begin, so the second load never finds too few.
        let ended = self.0[ENDED].load(Acquire);
        (ended < self.0[BEGUN].load(Acquire)).then_some(ended)
    }

    /// Gives the new number of ends, unless another thread has ended a call since `ended` was loaded.
    #[inline]
    fn count_end(&self, ended: u64) -> Option<u64> {
        self.0[ENDED].compare_exchange(ended, ended + 1, AcqRel, Relaxed).ok().map(|_| ended + 1)
    }

    /// Ends a call at a time that has passed, and gives the number of ends. Only the owner may call it. It fails if no
    /// call is open, or if another thread ends one at the same moment; [`end_any`](Self::end_any) then decides.
    #[inline]
    pub fn end_own(&self, now_ns: u64) -> Option<u64> {
        let ended = self.ends_if_open()?;
        // Pairs with the last fence in `snapshot`: whoever sees this end also sees when its stretch began.
        self.0[OWN_END].store(now_ns, Release);
        self.count_end(ended)
    }

    /// Ends a call from any thread if one is open, and gives the time and the number of ends.
    fn end(&self, now_ns: impl Fn() -> u64) -> Option<(u64, u64)> {
        loop {
            let (ended, now_ns) = (self.ends_if_open()?, now_ns());
            // The second look shows that the call was still open at that time, whichever thread goes on to end it.
            if self.0[ENDED].fetch_add(0, AcqRel) == ended {
                self.0[OTHERS_END].fetch_max(now_ns, Release);
                if let Some(count) = self.count_end(ended) {
                    return Some((now_ns, count));
                }
            }
        }
    }

    /// Ends a call in any of `all`, and gives what came with those totals, the time and the number of ends there.
    pub fn end_any<'a, T>(
        all: impl Iterator<Item = (T, Totals<'a>)> + Clone,
        now_ns: impl Fn() -> u64,
    ) -> Option<(T, (u64, u64))> {
        let ends =
            || all.clone().fold(0u64, |sum, (_, totals)| sum.wrapping_add(totals.0[ENDED].load(Acquire)));
        loop {
            let before = ends();
            let found = all.clone().find_map(|(at, totals)| Some((at, totals.end(&now_ns)?)));
            // Another thread may have taken the call ahead of this search, and left its own behind it.
            if found.is_some() || ends() == before {
                return found;
            }
        }
    }

    /// Adds work. Only the owner may call it.
    #[inline]
    pub fn add_work(&self, amount: f64) {
        self.0[WORK].store((self.work() + amount).to_bits(), Relaxed);
    }

    #[inline]
    pub(super) fn work(&self) -> f64 {
        f64::from_bits(self.0[WORK].load(Relaxed))
    }

    /// Notes that a call has ended while it was not its thread's innermost. It looks like another thread's end at the
    /// start of time, which changes no sum.
    pub(super) fn note_disorder(&self) {
        if self.ends_in_order() {
            self.0[OTHERS_END].fetch_max(1, Relaxed);
        }
    }

    /// Whether each of its calls has ended on its own thread, as the innermost one there.
    pub fn ends_in_order(&self) -> bool {
        self.0[OTHERS_END].load(Relaxed) == 0
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        let ended = self.0[ENDED].load(Relaxed);
        fence(Acquire);
        let begun = self.0[BEGUN].load(Relaxed);
        fence(Acquire);
        let (busy_ns, end_ns) = (self.0[EARLIER_BUSY].load(Relaxed), self.latest_end_ns());
        fence(Acquire);
        let since_ns = self.0[SINCE].load(Relaxed);
        let (until_ns, latest_ns) = match begun > ended {
            true => (self.0[EARLIER_UNTIL].load(Relaxed), 0),
            false => (end_ns, end_ns.saturating_sub(since_ns)),
        };
        Snapshot { begun, ended, since_ns, until_ns, busy_ns: busy_ns.wrapping_add(latest_ns) }
    }
}
