//! The sampler on one thread or interrupt. A host runs the same [`Schedule`] on several threads.

use core::ops::Deref;

use crate::ring::{Stamp, Word, Writer};
use crate::schedule::{Pace, Requests, Schedule};
use crate::{Backend, Fixed, Plan, Reading, Storage};

/// A plan that is read at a pace and published to a ring.
pub struct Sampler<Q, S: Storage, W> {
    plan: Plan<Q, S>,
    writer: Writer<W>,
    schedule: Schedule<Fixed<0>>,
}

impl<Q: PartialEq, S: Storage, W: Deref<Target = [Word]>> Sampler<Q, S, W> {
    /// A sampler that publishes the plan's readings through `writer`. The ring's frames must hold as many events as the
    /// plan.
    pub fn new(plan: Plan<Q, S>, writer: Writer<W>, pace: Pace) -> Self {
        Self { plan, writer, schedule: Schedule::new(pace) }
    }

    /// Its plan, for adding events in place where memory is too small to move a full one.
    pub const fn plan_mut(&mut self) -> &mut Plan<Q, S> {
        &mut self.plan
    }

    /// When the next sample is due, and how many were missed.
    pub const fn pace(&self) -> &Pace {
        self.schedule.pace()
    }

    /// Takes and publishes a sample if one is due, and leaves it in `frame` too.
    pub fn poll(
        &mut self,
        now_ns: u64,
        backend: &mut impl Backend<Query = Q>,
        frame: &mut [Reading],
    ) -> Option<Stamp> {
        let tick = self.schedule.cursor().poll(now_ns, Requests::default()).ok()?;
        self.plan.read(backend, now_ns, frame);
        self.writer.publish(self.schedule.finish(&tick), frame).ok()
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::plan::tests::{Card, plan_of};
    use crate::ring::Shape;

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
