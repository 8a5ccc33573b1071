//! The intervals of a whole recording in little memory: the recent ones singly, and older ones joined.

use smitap_core::energy::Interval;

/// The latest intervals, this many, are kept singly.
const RECENT: usize = 512;
/// Older ones are joined as long as the result is shorter than its age divided by this.
const AGE_PER_LENGTH: u64 = 64;

#[derive(Clone, Debug, Default)]
pub struct IntervalHistory {
    intervals: Vec<Interval>,
    /// How many were left by the last joining.
    kept: usize,
}

impl IntervalHistory {
    pub fn push(&mut self, interval: Interval) {
        // Room for weeks is taken at once, because each later move would leave a hole in the program's heap.
        self.intervals.reserve_exact(if self.intervals.len() == RECENT { 3 * RECENT } else { 0 });
        self.intervals.push(interval);
        if self.intervals.len() < self.kept.max(RECENT) + RECENT / 2 {
            return;
        }
        let recent_ns = self.intervals[self.intervals.len() - RECENT].from_ns;
        self.intervals.dedup_by(|next, joined| {
            let age_ns = interval.to_ns.saturating_sub(next.to_ns);
            let fits = next.to_ns <= recent_ns
                && next.to_ns.saturating_sub(joined.from_ns) < age_ns / AGE_PER_LENGTH;
            if fits {
                *joined = joined.join(next);
            }
            fits
        });
        self.kept = self.intervals.len();
    }

    /// The intervals whose windows may meet the time from one moment to another.
    pub fn around(&self, from_ns: u64, to_ns: u64) -> &[Interval] {
        let first = self.intervals.partition_point(|interval| interval.window().1 <= from_ns);
        let count = self.intervals[first..].iter().take_while(|interval| interval.window().0 < to_ns).count();
        &self.intervals[first..first + count]
    }
}
