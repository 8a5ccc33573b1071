//! The read plan: each query runs once per read however many events it feeds, and constants are read once.

mod bind;
mod tap;
mod total;

pub use bind::{TableTraits, table_taps, violation};
pub use tap::{Answer, Pick, Scale, Tap, TextFn};
pub use total::EnergyMode;

use crate::decode::Field;
use crate::{Full, Gap, List, Reading, Storage};
use total::{Moment, SourceClock};

/// Runs queries: reads of a file, or calls of a library.
pub trait Backend {
    /// One query, with whatever it holds open. Equal queries are merged.
    type Query: PartialEq;

    /// Runs a query once.
    fn fetch<'a>(&'a mut self, query: &'a mut Self::Query) -> Result<Answer<'a>, Gap>;
}

/// Ends a chain of taps.
const END: u16 = u16::MAX;

struct Step<Q> {
    query: Q,
    /// The first of the taps that this query feeds.
    first: u16,
    /// Whether every one of them is settled, so that the query need not run.
    settled: bool,
    clock: SourceClock,
}

struct Link {
    tap: Tap,
    /// The next tap of the same query.
    next: u16,
}

/// Events in the order that they were added, and the queries that feed them.
pub struct Plan<Q, S: Storage> {
    steps: S::List<Step<Q>>,
    links: S::List<Link>,
    /// The chain of taps that need no query.
    fixed: u16,
}

impl<Q, S: Storage> Default for Plan<Q, S> {
    fn default() -> Self {
        Self { steps: S::List::default(), links: S::List::default(), fixed: END }
    }
}

impl<Q: PartialEq, S: Storage> Plan<Q, S> {
    /// Adds an event that a query feeds.
    pub fn add(&mut self, query: Q, tap: Tap) -> Result<(), Full> {
        let index = self.append(tap, END)?;
        match self.steps.iter_mut().rfind(|step| step.query == query) {
            Some(step) => {
                let next = core::mem::replace(&mut step.first, index);
                self.links.last_mut().ok_or(Full)?.next = next;
                step.settled = false;
                Ok(())
            }
            None => {
                self.steps.append(Step { query, first: index, settled: false, clock: SourceClock::default() })
            }
        }
    }

    /// Adds an event whose reading is already known.
    pub fn add_fixed(&mut self, reading: Reading) -> Result<(), Full> {
        self.fixed = self.append(Tap::fixed(reading), self.fixed)?;
        Ok(())
    }

    fn append(&mut self, tap: Tap, next: u16) -> Result<u16, Full> {
        let index = u16::try_from(self.links.len()).ok().filter(|index| *index != END).ok_or(Full)?;
        self.links.append(Link { tap, next }).map(|()| index)
    }

    /// How many events there are.
    pub fn len(&self) -> usize {
        self.links.len()
    }

    /// Whether there is no event.
    pub fn is_empty(&self) -> bool {
        self.links.is_empty()
    }

    /// The queries, each once.
    pub fn queries(&mut self) -> impl Iterator<Item = &mut Q> {
        self.steps.iter_mut().map(|step| &mut step.query)
    }

    /// Makes each counter count from its next value.
    pub fn zero(&mut self) {
        self.links.iter_mut().for_each(|link| link.tap.zero());
    }

    /// Tells that the machine has been suspended since the last read, so that power is not integrated over that time.
    pub fn interrupt(&mut self) {
        self.steps.iter_mut().for_each(|step| step.clock.interrupted = true);
    }

    /// The reading of an event whose query has failed, given its number from another source. A counter's total
    /// and origin carry over in both directions.
    pub fn substitute(&mut self, event: usize, value: i64, now: u64) -> Reading {
        let moment = Moment { ns: now, ..Moment::default() };
        self.links.get_mut(event).map_or(Reading::PENDING, |link| link.tap.substitute(value, moment))
    }

    /// Runs the queries and stores one reading for each event. `now` is in ns on a clock that only rises.
    #[inline]
    pub fn read(&mut self, backend: &mut impl Backend<Query = Q>, now: u64, readings: &mut [Reading]) {
        let links = &mut *self.links;
        let mut feed = |first: u16, answer: Result<Answer<'_>, Gap>, moment| {
            let (mut at, mut settled) = (usize::from(first), true);
            while let Some(link) = links.get_mut(at) {
                let reading = link.tap.read(&answer, moment);
                if let Some(place) = readings.get_mut(at) {
                    *place = reading;
                }
                settled &= link.tap.settled().is_some();
                at = link.next.into();
            }
            settled
        };
        feed(self.fixed, Err(Gap::Pending), Default::default());
        for step in self.steps.iter_mut() {
            let answer = if step.settled { Err(Gap::Pending) } else { backend.fetch(&mut step.query) };
            let stamp =
                answer.as_ref().ok().and_then(|a| a.table().ok()?.get(Field::system_clock_counter).ok());
            step.settled = feed(step.first, answer, step.clock.moment(stamp.map(|ns| ns as u64), now));
        }
    }
}

#[cfg(test)]
pub(crate) mod tests;
