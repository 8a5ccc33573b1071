//! What a reader has taken of one [`Totals`], so that it counts each call once, from the queue or from the totals.

use super::queue::COUNT_BITS;
use super::{Edge, EdgeKind, Totals};

/// Something new about a region.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    /// Calls began or ended at a known time.
    Calls {
        /// When.
        time_ns: u64,
        /// How many began.
        begun: u64,
        /// By how many the open calls rose or fell.
        open: i64,
    },
    /// Calls began and ended at unknown times within a span.
    Unlisted {
        /// The span.
        within_ns: (u64, u64),
        /// How many began.
        begun: u64,
        /// How long at least one of them was open.
        ns: u64,
    },
    /// This much work was added.
    Work(f64),
}

/// A reader's own copy of one [`Totals`]. Whatever those hold, no method panics.
#[derive(Clone, Copy, Debug, Default)]
pub struct Seen {
    begun: u64,
    ended: u64,
    since_ns: u64,
    busy_ns: u64,
    work: f64,
}

impl Seen {
    fn open(&self) -> i64 {
        self.begun.wrapping_sub(self.ended) as i64
    }

    /// Whether `totals` count a begin that this has not taken.
    pub fn is_behind(&self, totals: Totals) -> bool {
        totals.snapshot().begun > self.begun
    }

    /// Takes an edge that `totals` count. Edges must come in the order of their times.
    pub fn edge(&mut self, edge: Edge, totals: Totals) -> Option<Change> {
        let (time_ns, was_open) = (edge.time_ns, self.open() > 0);
        let count = match edge.kind {
            EdgeKind::Begin => &mut self.begun,
            EdgeKind::End => &mut self.ended,
            EdgeKind::Work => return self.work(totals),
            EdgeKind::Note => return None,
        };
        let new = (edge.count.wrapping_sub(*count) << (64 - COUNT_BITS)) as i64 >> (64 - COUNT_BITS);
        if new <= 0 {
            return None;
        }
        *count = count.wrapping_add(new as u64);
        match (was_open, self.open() > 0) {
            (false, true) => self.since_ns = time_ns,
            (true, false) => self.close(time_ns),
            _ => {}
        }
        let (begun, open) = if edge.kind == EdgeKind::Begin { (new as u64, new) } else { (0, -new) };
        Some(Change::Calls { time_ns, begun, open })
    }

    fn close(&mut self, time_ns: u64) {
        self.busy_ns = self.busy_ns.saturating_add(time_ns.saturating_sub(self.since_ns));
    }

    fn work(&mut self, totals: Totals) -> Option<Change> {
        let work = Some(totals.work()).filter(|work| work.is_finite() && *work > self.work)?;
        Some(Change::Work(work - core::mem::replace(&mut self.work, work)))
    }

    /// Takes from `totals` all that has been missed since the previous look, which was at `looked_ns`.
    /// The edges that the totals still tell keep their times, so a flood of one region does not blur another.
    pub fn catch_up(&mut self, totals: Totals, looked_ns: u64, mut take: impl FnMut(Change)) {
        self.work(totals).into_iter().for_each(&mut take);
        let now = totals.snapshot();
        if now.begun <= self.begun && now.ended <= self.ended {
            // The previous snapshot may have lacked a stretch.
            let ns = now.busy_ns.saturating_sub(self.busy_ns);
            if ns > 0 && (now.begun, now.ended) == (self.begun, self.ended) {
                self.busy_ns += ns;
                take(Change::Unlisted { within_ns: (looked_ns, now.until_ns), begun: 0, ns });
            }
            return;
        }
        let (before, mut begun) = (self.open(), now.begun.saturating_sub(self.begun));
        (self.begun, self.ended) = (self.begun.max(now.begun), self.ended.max(now.ended));
        let (after, from_ns) = (self.open(), looked_ns.max(self.since_ns));
        let mut calls = |time_ns, begun, open| take(Change::Calls { time_ns, begun, open });
        if before > 0 && after > 0 && now.until_ns <= self.since_ns {
            return calls(from_ns, begun, after - before);
        }
        let reopening = begun.min((after > 0).into());
        begun -= reopening;
        if before != 0 {
            let end_ns = if begun == 0 { now.until_ns.max(self.since_ns) } else { from_ns };
            calls(end_ns, 0, before.saturating_neg());
            self.close(if before > 0 { end_ns } else { 0 });
        }
        if after != 0 {
            calls(now.since_ns, reopening, after);
            self.since_ns = now.since_ns;
        }
        let ns = now.busy_ns.saturating_sub(self.busy_ns);
        self.busy_ns += ns;
        if (begun, before, after) == (1, 0, 0) {
            calls(now.since_ns, 1, 1);
            calls(now.until_ns.max(now.since_ns), 0, -1);
        } else if begun > 0 || ns > 0 {
            take(Change::Unlisted { within_ns: (from_ns, now.until_ns), begun, ns });
        }
    }
}
