//! Ticks on a fixed grid, and the samples that are asked for between them.

/// However late a sampler is for its tick, it takes no table from another sampler that is older than this.
const OLDEST_SHARED_NS: u64 = 20_000_000;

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

    /// Ticks on the multiples of the period, so that all samplers on one clock wake together. The first is at least
    /// half a period after `now_ns`, because a rate over a shorter time after a sample at `now_ns` would be noise.
    pub fn aligned(now_ns: u64, period_ns: u64) -> Self {
        let earliest = now_ns.saturating_add(period_ns / 2);
        Self::new(earliest.checked_next_multiple_of(period_ns).unwrap_or(earliest), period_ns)
    }

    /// The time between ticks.
    pub const fn period_ns(&self) -> u64 {
        self.period_ns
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
        if now_ns.saturating_add(self.period_ns.saturating_mul(2)) < self.due_ns {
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

/// What a sampler's callers want beside the periodic samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Requests {
    /// When an extra sample was last asked for, or 0.
    pub sample_ns: u64,
    /// When a read for edges was last decided on, or 0.
    pub extra_ns: u64,
    /// For that read, a table will do that another sampler has read since this time.
    pub shared_since_ns: u64,
    /// When the stop was asked for.
    pub stop_ns: Option<u64>,
}

/// Why a sample is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TickCause {
    /// A period has passed.
    Period,
    /// A caller waits for it.
    Request,
    /// It is read for an edge or an audit, and is no sample of the gauges.
    Extra,
    /// It is the last.
    Stop,
}

/// How far one thread has come through the ticks and the requests.
#[derive(Clone, Copy, Debug)]
pub struct Cursor {
    pub(super) pace: Pace,
    pub(super) answered_ns: u64,
    pub(super) extra_ns: u64,
}

/// A sample that is to be taken.
#[derive(Clone, Copy, Debug)]
pub struct Tick {
    /// Why it is taken.
    pub cause: TickCause,
    /// The time of its tick or its request. A read that began before that does not belong to it.
    pub due_ns: u64,
    /// When the thread turned to it.
    pub began_ns: u64,
    /// Where the thread stands once it has taken the sample.
    pub next: Cursor,
    /// A table will do that another sampler has read since this time.
    shared_since_ns: Option<u64>,
}

/// Which tables of other samplers a sampler can use.
#[derive(Clone, Copy, Debug)]
pub struct Want {
    /// Their read must have begun at this time or later.
    pub since_ns: u64,
    /// The sampler's period.
    pub period_ns: u64,
}

impl Tick {
    /// Which tables of other samplers a read at `now_ns` can use. A sample that a caller asked for uses none.
    #[inline]
    pub fn want(&self, now_ns: u64) -> Option<Want> {
        let since_ns = self.shared_since_ns?.max(now_ns.saturating_sub(OLDEST_SHARED_NS));
        Some(Want { since_ns, period_ns: self.next.pace.period_ns })
    }
}

impl Cursor {
    /// Its ticks.
    pub const fn pace(&self) -> &Pace {
        &self.pace
    }

    /// The sample to take now, or else the time at which one will be due.
    #[inline]
    pub fn poll(mut self, now_ns: u64, requests: Requests) -> Result<Tick, u64> {
        let periodic = self.pace.take(now_ns);
        let (cause, due_ns) = match requests.stop_ns {
            Some(stop_ns) => (TickCause::Stop, stop_ns),
            None if requests.sample_ns > self.answered_ns => (TickCause::Request, requests.sample_ns),
            None if periodic => (TickCause::Period, self.pace.due_ns.saturating_sub(self.pace.period_ns)),
            None if requests.extra_ns > self.extra_ns => (TickCause::Extra, requests.extra_ns),
            None => return Err(self.pace.due_ns),
        };
        let shared_since_ns = match cause {
            TickCause::Period => Some(due_ns),
            TickCause::Extra => Some(requests.shared_since_ns),
            TickCause::Request | TickCause::Stop => None,
        };
        (self.answered_ns, self.extra_ns) = (requests.sample_ns, requests.extra_ns);
        Ok(Tick { cause, due_ns, began_ns: now_ns, next: self, shared_since_ns })
    }
}
