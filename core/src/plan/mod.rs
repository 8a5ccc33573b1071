//! The read plan: each query runs once per read however many events it feeds, and constants are read once.

mod bind;
mod counter;
mod extractor;

pub use bind::{LEAST_SOCKET_MILLIWATTS, TableTraits, apu_watts_extractor, table_extractors, violation};
pub use extractor::{Extractor, Locator, Response, Scale, TextFn};

use crate::clock::{Moment, TableClock};
use crate::energy::Accumulator;
pub(crate) use crate::energy::EnergyMode;
use crate::{Full, Gap, List, Reading, Storage};

/// How long a query whose GPU has failed is left alone, at first and at most. Each try makes the driver wait for
/// the firmware and write to the kernel's log.
const RETRY_NS: (u64, u64) = (100_000_000, 6_400_000_000);

/// Runs queries: reads of a file, or calls of a library.
pub trait Backend {
    /// One query, with whatever it holds open. Equal queries are merged.
    type Query: PartialEq;

    /// Runs a query once.
    fn fetch<'a>(&'a mut self, query: &'a mut Self::Query) -> Result<Response<'a>, Gap>;
}

/// Ends a chain of extractors.
const END: u16 = u16::MAX;

/// A query with what the plan remembers about it.
struct PlannedQuery<Q> {
    query: Q,
    /// The query that runs instead while this one gives `busy` or `lost`.
    fallback: Option<Q>,
    /// The first of the extractors that this query feeds.
    first: u16,
    /// Whether all of those extractors have their final readings, so that the query need not run.
    settled: bool,
    clock: TableClock,
    /// While its GPU has failed: when it last ran, and how long after that it runs again.
    backoff: Option<(u64, u64)>,
}

impl<Q> PlannedQuery<Q> {
    /// Runs the query, if it is due, and reads its extractors.
    #[inline(always)]
    fn run(&mut self, backend: &mut impl Backend<Query = Q>, now: u64, chains: &mut Chains<'_>) {
        let mut response = match self.backoff {
            _ if self.settled => Err(Gap::Pending),
            Some((ran, wait)) if now.abs_diff(ran) < wait => {
                chains.feed(self.first, &Err(Gap::Failed), &Moment::at(now), false);
                return;
            }
            _ => backend.fetch(&mut self.query),
        };
        let fallback = self.fallback.as_mut().filter(|_| matches!(response, Err(Gap::Busy | Gap::Lost)));
        let is_fallback = fallback.is_some();
        if let Some(fallback) = fallback {
            response = backend.fetch(fallback);
        }
        let wait = self.backoff.map_or(RETRY_NS.0, |(_, wait)| (2 * wait).min(RETRY_NS.1));
        self.backoff = matches!(response, Err(Gap::Failed)).then_some((now, wait));
        let moment =
            self.clock.observe(response.as_ref().ok().and_then(|response| response.table().ok()), now);
        if moment.stale {
            response = Err(Gap::Busy);
        }
        self.settled = chains.feed(self.first, &response, &moment, is_fallback);
    }
}

/// Events in the order that they were added, and the queries that feed them.
pub struct Plan<Q, S: Storage> {
    queries: S::ShortList<PlannedQuery<Q>>,
    /// The state of each energy event, which is too large to be a part of every extractor.
    accumulators: S::ShortList<Accumulator>,
    extractors: S::List<Extractor>,
    /// For each extractor, the index of the next one that the same query feeds. This list is kept apart from the
    /// extractors, which a system call pushes out of the cache, so that following a chain need not wait for each of
    /// them.
    next: S::List<u16>,
    /// The chain of extractors that need no query.
    fixed: u16,
}

impl<Q, S: Storage> Default for Plan<Q, S> {
    fn default() -> Self {
        Self {
            queries: Default::default(),
            accumulators: Default::default(),
            extractors: S::List::default(),
            next: S::List::default(),
            fixed: END,
        }
    }
}

impl<Q: PartialEq, S: Storage> Plan<Q, S> {
    /// Adds an event that a query feeds.
    pub fn add(&mut self, query: Q, extractor: Extractor) -> Result<(), Full> {
        self.add_with_fallback(query, None, extractor)
    }

    /// As [`add`](Self::add), with a second query that is run while the first gives `busy` or `lost`.
    pub fn add_with_fallback(
        &mut self,
        query: Q,
        fallback: Option<Q>,
        mut extractor: Extractor,
    ) -> Result<(), Full> {
        if let Some(accumulator) = extractor.attach(self.accumulators.len()) {
            self.accumulators.append(accumulator)?;
        }
        let index = self.append(extractor, END)?;
        match self.queries.iter_mut().rfind(|planned| planned.query == query && planned.fallback == fallback)
        {
            Some(planned) => {
                let next = core::mem::replace(&mut planned.first, index);
                *self.next.last_mut().ok_or(Full)? = next;
                planned.settled = false;
                Ok(())
            }
            None => self.queries.append(PlannedQuery {
                query,
                fallback,
                first: index,
                settled: false,
                clock: TableClock::default(),
                backoff: None,
            }),
        }
    }

    /// Adds an event whose reading is already known.
    pub fn add_fixed(&mut self, reading: Reading) -> Result<(), Full> {
        self.fixed = self.append(Extractor::fixed(reading), self.fixed)?;
        Ok(())
    }

    fn append(&mut self, extractor: Extractor, next: u16) -> Result<u16, Full> {
        let index = u16::try_from(self.extractors.len()).ok().filter(|index| *index != END).ok_or(Full)?;
        self.extractors.append(extractor).and_then(|()| self.next.append(next)).map(|()| index)
    }

    /// How many events there are.
    pub fn len(&self) -> usize {
        self.extractors.len()
    }

    /// Whether there is no event.
    pub fn is_empty(&self) -> bool {
        self.extractors.is_empty()
    }

    /// The queries, each once.
    pub fn queries(&mut self) -> impl Iterator<Item = &mut Q> {
        self.queries
            .iter_mut()
            .flat_map(|planned| core::iter::once(&mut planned.query).chain(&mut planned.fallback))
    }

    /// Makes each counter count from its next value.
    pub fn zero(&mut self) {
        self.extractors.iter_mut().for_each(Extractor::zero);
    }

    /// Makes each counter count from its value in `last`, the readings of the last read, and sets that value to 0.
    pub fn zero_at(&mut self, last: &mut [Reading]) {
        self.extractors.iter_mut().zip(last).for_each(|(extractor, reading)| extractor.zero_at(reading));
    }

    /// Tells that the machine has been suspended since the last read, so that power is not integrated over that time.
    pub fn interrupt(&mut self) {
        self.queries.iter_mut().for_each(|planned| planned.clock.interrupted = true);
    }

    /// Runs the queries and stores one reading for each event. `now` is in ns on a clock that only rises.
    #[inline]
    pub fn read(&mut self, backend: &mut impl Backend<Query = Q>, now: u64, readings: &mut [Reading]) {
        let Self { queries, accumulators, extractors, next, fixed } = self;
        let mut chains = Chains { extractors, next, accumulators, readings };
        chains.feed(*fixed, &Err(Gap::Pending), &Moment::default(), false);
        queries.iter_mut().for_each(|planned| planned.run(backend, now, &mut chains));
    }
}

/// A plan's extractors, chained by query, and the place for their readings.
struct Chains<'a> {
    extractors: &'a mut [Extractor],
    next: &'a [u16],
    accumulators: &'a mut [Accumulator],
    readings: &'a mut [Reading],
}

impl Chains<'_> {
    /// Reads a chain of extractors from one response, and tells whether all of them are settled.
    #[inline(always)]
    fn feed(
        &mut self,
        first: u16,
        response: &Result<Response<'_>, Gap>,
        moment: &Moment,
        is_fallback: bool,
    ) -> bool {
        let table = response.as_ref().ok().and_then(|response| response.table().ok()).copied();
        let (mut at, mut settled) = (usize::from(first), true);
        while let (Some(extractor), Some(next)) = (self.extractors.get_mut(at), self.next.get(at)) {
            let gauge = if let Some(table) = &table { extractor.read_gauge(table) } else { None };
            let reading = match gauge {
                _ if is_fallback => extractor.read_fallback(response, moment, self.accumulators),
                Some(reading) => reading,
                None => extractor.read(response, moment, self.accumulators),
            };
            settled &= extractor.settled().is_some();
            if let Some(place) = self.readings.get_mut(at) {
                *place = reading;
            }
            at = (*next).into();
        }
        settled
    }
}

#[cfg(test)]
pub(crate) mod tests;
