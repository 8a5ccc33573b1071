//! When to sample. The caller brings the time, so a thread, a timer interrupt and a test drive the same code.

use core::ops::Deref;

use crate::ring::{Stamp, Word, Writer};
use crate::{Backend, Plan, Reading, Storage};

/// Ticks on a fixed grid, so that lateness never adds up to drift.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    period_ns: u64,
    due_ns: u64,
    missed: u64,
}

impl Pace {
    /// The first tick is due at `start_ns`.
    pub const fn new(start_ns: u64, period_ns: u64) -> Self {
        Self { period_ns, due_ns: start_ns, missed: 0 }
    }

    /// When the next tick is due.
    pub const fn due_ns(&self) -> u64 {
        self.due_ns
    }

    /// The ticks that passed without a sample.
    pub const fn missed(&self) -> u64 {
        self.missed
    }

    /// Takes the tick if one is due. Those that have passed are counted, not made up in a burst.
    #[inline]
    pub fn take(&mut self, now_ns: u64) -> bool {
        if now_ns.saturating_add(self.period_ns) < self.due_ns {
            // The clock went back, and waiting for it to catch up would leave a hole.
            self.due_ns = now_ns;
        }
        let Some(late) = now_ns.checked_sub(self.due_ns) else { return false };
        let passed = late.checked_div(self.period_ns).unwrap_or(0);
        self.missed = self.missed.saturating_add(passed);
        self.due_ns = self.due_ns.saturating_add(passed.saturating_add(1).saturating_mul(self.period_ns));
        true
    }
}

/// A plan that is read at a pace and published to a ring.
pub struct Sampler<Q, S: Storage, W> {
    plan: Plan<Q, S>,
    writer: Writer<W>,
    pace: Pace,
}

impl<Q: PartialEq, S: Storage, W: Deref<Target = [Word]>> Sampler<Q, S, W> {
    /// The ring's frames must hold as many events as the plan.
    pub const fn new(plan: Plan<Q, S>, writer: Writer<W>, pace: Pace) -> Self {
        Self { plan, writer, pace }
    }

    /// Its plan, for adding events in place where memory is too small to move a full one.
    pub const fn plan_mut(&mut self) -> &mut Plan<Q, S> {
        &mut self.plan
    }

    /// When the next sample is due, and how many were missed.
    pub const fn pace(&self) -> &Pace {
        &self.pace
    }

    /// Takes and publishes a sample if one is due, and leaves it in `frame` too.
    pub fn poll(
        &mut self,
        now_ns: u64,
        backend: &mut impl Backend<Query = Q>,
        frame: &mut [Reading],
    ) -> Option<Stamp> {
        self.pace.take(now_ns).then(|| self.plan.read(backend, now_ns, frame))?;
        self.writer.publish(now_ns, frame).ok()
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::plan::tests::{Card, plan_of};
    use crate::ring::Shape;

    #[test]
    fn a_late_sample_keeps_the_grid_and_counts_what_it_missed() {
        let mut pace = Pace::new(1000, 100);
        assert!(pace.take(1000) && !pace.take(1099) && pace.take(1130));
        assert_eq!((pace.due_ns(), pace.missed()), (1200, 0));
        assert!(pace.take(1550));
        assert_eq!((pace.due_ns(), pace.missed()), (1600, 3));
    }

    #[test]
    fn a_clock_that_jumps_back_does_not_stall_sampling() {
        let mut pace = Pace::new(1_000_000, 100);
        assert!(pace.take(1_000_000) && pace.take(500));
        assert_eq!((pace.due_ns(), pace.missed()), (600, 0));
    }

    #[test]
    fn poll_reads_the_table_only_when_a_sample_is_due() {
        let shape = Shape::new(1, 2);
        let words: Vec<_> = (0..shape.words()).map(|_| Word::new()).collect();
        let writer = Writer::new(&words[..], shape).unwrap();
        let (reader, mut card, mut frame) = (writer.reader(), Card::new(), [Reading::PENDING]);
        let mut sampler = Sampler::new(plan_of(&["power"], true), writer, Pace::new(0, 10));
        card.set(0, 0, 300);
        let taken = (0..35).filter_map(|now| sampler.poll(now, &mut card, &mut frame)).count();
        assert_eq!((taken, card.reads), (4, 4));
        frame = [Reading::PENDING];
        assert_eq!((reader.read(None, &mut frame).unwrap().time_ns, frame), (30, [Reading::ok(300_000_000)]));
    }
}
