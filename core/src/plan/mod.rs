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

/// Events in the order that they were added, and the queries that feed them.
pub struct Plan<Q, S: Storage> {
    steps: S::List<Step<Q>>,
    taps: S::List<Tap>,
    /// For each tap, the next of the same query. Apart from the taps, so that following a chain does not wait for
    /// each of them to come back into the cache after a system call.
    next: S::List<u16>,
    /// The chain of taps that need no query.
    fixed: u16,
}

impl<Q, S: Storage> Default for Plan<Q, S> {
    fn default() -> Self {
        Self { steps: S::List::default(), taps: S::List::default(), next: S::List::default(), fixed: END }
    }
}

impl<Q: PartialEq, S: Storage> Plan<Q, S> {
    /// Adds an event that a query feeds.
    pub fn add(&mut self, query: Q, tap: Tap) -> Result<(), Full> {
        let index = self.append(tap, END)?;
        match self.steps.iter_mut().rfind(|step| step.query == query) {
            Some(step) => {
                let next = core::mem::replace(&mut step.first, index);
                *self.next.last_mut().ok_or(Full)? = next;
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
        let index = u16::try_from(self.taps.len()).ok().filter(|index| *index != END).ok_or(Full)?;
        self.taps.append(tap).and_then(|()| self.next.append(next)).map(|()| index)
    }

    /// How many events there are.
    pub fn len(&self) -> usize {
        self.taps.len()
    }

    /// Whether there is no event.
    pub fn is_empty(&self) -> bool {
        self.taps.is_empty()
    }

    /// The queries, each once.
    pub fn queries(&mut self) -> impl Iterator<Item = &mut Q> {
        self.steps.iter_mut().map(|step| &mut step.query)
    }

    /// Makes each counter count from its next value.
    pub fn zero(&mut self) {
        self.taps.iter_mut().for_each(Tap::zero);
    }

    /// Tells that the machine has been suspended since the last read, so that power is not integrated over that time.
    pub fn interrupt(&mut self) {
        self.steps.iter_mut().for_each(|step| step.clock.interrupted = true);
    }

    /// The reading of an event whose query has failed, given its number from another source. A counter's total
    /// and origin carry over in both directions.
    pub fn substitute(&mut self, event: usize, value: i64, now: u64) -> Reading {
        let moment = Moment { ns: now, ..Moment::default() };
        self.taps.get_mut(event).map_or(Reading::PENDING, |tap| tap.substitute(value, &moment))
    }

    /// Runs the queries and stores one reading for each event. `now` is in ns on a clock that only rises.
    #[inline]
    pub fn read(&mut self, backend: &mut impl Backend<Query = Q>, now: u64, readings: &mut [Reading]) {
        feed(&mut self.taps, &self.next, self.fixed, &Err(Gap::Pending), &Moment::default(), readings);
        for step in self.steps.iter_mut() {
            let answer = if step.settled { Err(Gap::Pending) } else { backend.fetch(&mut step.query) };
            let stamp =
                answer.as_ref().ok().and_then(|a| a.table().ok()?.get(Field::system_clock_counter).ok());
            let moment = step.clock.moment(stamp.map(|ns| ns as u64), now);
            step.settled = feed(&mut self.taps, &self.next, step.first, &answer, &moment, readings);
        }
    }
}

/// Reads a chain of taps from one answer, and tells whether all of them are settled.
#[inline(always)]
fn feed(
    taps: &mut [Tap],
    next: &[u16],
    first: u16,
    answer: &Result<Answer<'_>, Gap>,
    moment: &Moment,
    readings: &mut [Reading],
) -> bool {
    let table = answer.as_ref().ok().and_then(|answer| answer.table().ok()).copied();
    let (mut at, mut settled) = (usize::from(first), true);
    while let (Some(tap), Some(next)) = (taps.get_mut(at), next.get(at)) {
        let gauge = if let Some(table) = &table { tap.read_gauge(table) } else { None };
        let reading = gauge.unwrap_or_else(|| tap.read(answer, moment));
        settled &= tap.settled().is_some();
        if let Some(place) = readings.get_mut(at) {
            *place = reading;
        }
        at = (*next).into();
    }
    settled
}

#[cfg(test)]
pub(crate) mod tests;
