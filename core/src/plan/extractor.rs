//! How one event's value comes out of a query's response.

use super::counter::MonotonicCounter;
use crate::clock::Moment;
use crate::decode::{Field, Place, Shortcut, Table, text};
use crate::energy::{Accumulator, EnergyMode, MOST_NODE_WATTS, Power};
use crate::{Gap, Key, Kind, Raw, Reading, Status, Unit};

/// What a query gave.
#[derive(Clone, Copy, Debug)]
pub enum Response<'a> {
    /// A file's text, or a struct that the library filled.
    Bytes(&'a [u8]),
    /// A decoded table.
    Table(Table<'a>),
}

impl<'a> Response<'a> {
    /// The bytes, whatever they hold.
    #[inline]
    pub const fn bytes(&self) -> &'a [u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Table(table) => table.bytes(),
        }
    }

    /// The table, if it is one.
    #[inline]
    pub const fn table(&self) -> Result<&Table<'a>, Gap> {
        match self {
            Self::Bytes(_) => Err(Gap::Unsupported),
            Self::Table(table) => Ok(table),
        }
    }
}

/// Finds text in a response's bytes. The number is the locator's own argument.
pub type TextFn = fn(&[u8], u32) -> Result<&[u8], Gap>;

/// Which part of a response an event is.
#[derive(Clone, Copy, Debug)]
pub enum Locator {
    /// An element of a table's field.
    Field(Field, u8, Place),
    /// A function of a table, with its argument.
    Table(fn(&Table<'_>, u8, Place) -> Raw, u8, Place),
    /// A function of the bytes, with its argument.
    Number(fn(&[u8], u32) -> Raw, u32),
    /// Text in the bytes, which reads as its hash.
    Text(TextFn, u32),
}

impl Locator {
    /// The number as the source gives it.
    #[inline]
    pub fn raw(&self, response: &Response<'_>) -> Raw {
        match *self {
            Self::Field(field, element, place) => response.table()?.element(field, element, place),
            Self::Table(locator, argument, place) => locator(response.table()?, argument, place),
            Self::Number(locator, argument) => locator(response.bytes(), argument),
            Self::Text(locator, argument) => locator(response.bytes(), argument).map(text::hash),
        }
    }

    /// The text behind a hash.
    pub fn text<'a>(&self, response: &Response<'a>) -> Result<&'a [u8], Gap> {
        match *self {
            Self::Text(locator, argument) => locator(response.bytes(), argument),
            _ => Err(Gap::Unsupported),
        }
    }
}

/// From the source's unit to the event's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scale {
    /// They are the same.
    One,
    /// Multiply.
    Times(u32),
    /// Divide, towards zero, as AMD SMI does.
    Over(u32),
}

impl Scale {
    #[inline(always)]
    fn apply(self, raw: i64, unit: Unit) -> Raw {
        let value = match self {
            Self::One => Some(raw),
            Self::Times(factor) => raw.checked_mul(factor.into()),
            Self::Over(divisor) => raw.checked_div(divisor.into()),
        };
        value.filter(|value| unit.admits(*value)).ok_or(Gap::Malformed)
    }

    /// From the event's unit to the source's.
    #[inline(always)]
    fn invert(self, value: u64) -> u64 {
        match self {
            Self::One => value,
            Self::Times(factor) => value.checked_div(factor.into()).unwrap_or(value),
            Self::Over(divisor) => value.saturating_mul(divisor.into()),
        }
    }
}

/// How an extractor turns numbers into readings. The tag comes first, so that a gauge's read touches only one cache
/// line.
#[derive(Clone, Copy, Debug)]
#[repr(u8)]
enum Behaviour {
    Gauge(Shortcut),
    Constant,
    Settled(Reading),
    Counter(MonotonicCounter),
    /// See [`Extractor::of_host_total`].
    HostTotal(MonotonicCounter),
    /// Energy. `accumulator` is the index of its state in the plan's list.
    Energy {
        mode: EnergyMode,
        rated_watts: u16,
        accumulator: u16,
    },
}

/// What a counter's reading is counted from.
#[derive(Clone, Copy, Debug)]
enum Baseline {
    /// It has not been zeroed, and gives the hardware's own total.
    Hardware,
    At(i64),
    NextValue,
}

/// One event of a plan: a locator, a scale, and the state that keeps a total rising.
#[derive(Clone, Copy, Debug)]
pub struct Extractor {
    locator: Locator,
    scale: Scale,
    unit: Unit,
    rule: Behaviour,
    origin: Baseline,
    /// Where the value is in the response of the query's fallback, if it is elsewhere there.
    fallback: Option<(Locator, Scale)>,
}

impl Extractor {
    /// An extractor that behaves as the event's catalog row says.
    pub fn new(key: Key, locator: Locator, scale: Scale) -> Self {
        let rule = match key.row().kind {
            Kind::Gauge => Behaviour::Gauge(Shortcut::NONE),
            Kind::Counter => Behaviour::Counter(MonotonicCounter::default()),
            Kind::Constant | Kind::Text => Behaviour::Constant,
        };
        Self { locator, scale, unit: key.row().unit, rule, origin: Baseline::Hardware, fallback: None }
    }

    /// An extractor for one of the host's totals of energy, which may rise as fast as a whole node draws. A response
    /// whose last byte is not 0 may lack a part of the step, and its reading is estimated.
    pub fn of_host_total(key: Key, locator: Locator) -> Self {
        Self {
            rule: Behaviour::HostTotal(MonotonicCounter::default()),
            ..Self::new(key, locator, Scale::One)
        }
    }

    /// An extractor that always gives one reading and needs no query.
    pub const fn fixed(reading: Reading) -> Self {
        let locator = Locator::Number(|_, _| Err(Gap::Unsupported), 0);
        Self {
            locator,
            scale: Scale::One,
            unit: Unit::Count,
            rule: Behaviour::Settled(reading),
            origin: Baseline::Hardware,
            fallback: None,
        }
    }

    /// Turns an extractor of power in µW into one of energy in µJ.
    pub const fn into_energy(self, mode: EnergyMode) -> Self {
        Self { rule: Behaviour::Energy { mode, rated_watts: 0, accumulator: 0 }, ..self }
    }

    /// Bounds the steps of an energy counter by the highest power cap that its part takes, in watts. For any other
    /// extractor, `watts` is not called.
    pub fn rated_for(mut self, watts: impl FnOnce() -> Option<u16>) -> Self {
        if let Behaviour::Energy {
            mode: EnergyMode::Counter | EnergyMode::CounterOrIntegral,
            rated_watts,
            ..
        } = &mut self.rule
        {
            *rated_watts = watts().unwrap_or(0);
        }
        self
    }

    /// Gives an extractor of energy the index of its accumulator in the plan, and returns a new accumulator to store
    /// there. Any other extractor returns `None`.
    pub(super) fn attach(&mut self, number: usize) -> Option<Accumulator> {
        let Behaviour::Energy { mode, rated_watts, accumulator } = &mut self.rule else { return None };
        *accumulator = number as u16;
        Some(Accumulator::new(*mode, *rated_watts))
    }

    /// Its locator.
    pub const fn locator(&self) -> &Locator {
        &self.locator
    }

    /// The reading, once it can no longer change.
    #[inline]
    pub const fn settled(&self) -> Option<Reading> {
        match self.rule {
            Behaviour::Settled(reading) => Some(reading),
            _ => None,
        }
    }

    /// What a first read would give. The extractor is left as it is.
    pub fn probe(mut self, response: Result<Response<'_>, Gap>) -> Reading {
        let mut accumulator = self.attach(0);
        self.read(&response, &Moment::at(0), accumulator.as_mut_slice())
    }

    /// As [`probe`](Self::probe), for a response of the fallback query.
    pub fn probe_fallback(mut self, response: Result<Response<'_>, Gap>) -> Reading {
        let mut accumulator = self.attach(0);
        self.read_fallback(&response, &Moment::at(0), accumulator.as_mut_slice())
    }

    /// This extractor, with `other`'s way to find the value in the response of a fallback query. It is `None` for a
    /// total that could not be continued from one source to the other.
    pub fn or(self, other: &Self) -> Option<Self> {
        let goes_on = matches!(
            (self.rule, self.scale),
            (Behaviour::Gauge(_) | Behaviour::Constant, _) | (Behaviour::Counter(_), Scale::One)
        );
        goes_on.then_some(Self { fallback: Some((other.locator, other.scale)), ..self })
    }

    /// Reads the fallback's response. A counter's total and origin carry over in both directions.
    #[cold]
    pub(super) fn read_fallback(
        &mut self,
        response: &Result<Response<'_>, Gap>,
        moment: &Moment,
        accumulators: &mut [Accumulator],
    ) -> Reading {
        let Some((locator, scale)) = self.fallback else { return self.read(response, moment, accumulators) };
        let value = response
            .and_then(|response| scale.apply(locator.raw(&response)?, self.unit))
            .map(i64::to_ne_bytes);
        let given = |bytes: &[u8], _| bytes.try_into().map(i64::from_ne_bytes).map_err(|_| Gap::Malformed);
        let mut twin = Self { locator: Locator::Number(given, 0), scale: Scale::One, ..*self };
        let reading = twin.read(
            &value.as_ref().map(|bytes| Response::Bytes(bytes)).map_err(|gap| *gap),
            moment,
            accumulators,
        );
        *self = Self { locator: self.locator, scale: self.scale, ..twin };
        reading
    }

    fn is_counter(&self) -> bool {
        matches!(self.rule, Behaviour::Counter(_) | Behaviour::HostTotal(_) | Behaviour::Energy { .. })
    }

    pub(super) fn zero(&mut self) {
        if self.is_counter() {
            self.origin = Baseline::NextValue;
        }
    }

    /// Makes a counter count from its last reading, which becomes 0. If that had no value, the caller has not been
    /// given the count since the previous zeroing, and so the count goes on.
    pub(super) fn zero_at(&mut self, last: &mut Reading) {
        if !self.is_counter() {
            return;
        }
        self.origin = match (self.origin, last.value()) {
            (Baseline::Hardware, Some(value)) => Baseline::At(value),
            (Baseline::At(origin), value) => Baseline::At(origin.saturating_add(value.unwrap_or(0))),
            _ => Baseline::NextValue,
        };
        if last.value().is_some() {
            *last = Reading::from_parts(0, last.status());
        }
    }

    /// The fast path for the usual event: a gauge that is at the same place as in the last table.
    #[inline(always)]
    pub(super) fn read_gauge(&self, table: &Table<'_>) -> Option<Reading> {
        let Behaviour::Gauge(shortcut) = &self.rule else { return None };
        table.follow(shortcut).map(Reading::ok)
    }

    pub(super) fn read(
        &mut self,
        response: &Result<Response<'_>, Gap>,
        moment: &Moment,
        accumulators: &mut [Accumulator],
    ) -> Reading {
        let (scale, unit) = (self.scale, self.unit);
        let scaled = |raw| scale.apply(raw, unit);
        let response = response.as_ref().map_err(|gap| *gap);
        let raw = || response.and_then(|response| self.locator.raw(response));
        let total = match &mut self.rule {
            Behaviour::Gauge(shortcut) => {
                if let (Locator::Field(field, element, place), Scale::One, Ok(Response::Table(table))) =
                    (self.locator, scale, response)
                {
                    *shortcut = table.shortcut(field, element, place, unit.highest());
                }
                return raw().and_then(scaled).into();
            }
            Behaviour::Settled(reading) => return *reading,
            Behaviour::Constant => {
                let reading = Reading::from(raw().and_then(scaled));
                if reading.status() == Status::Ok {
                    self.rule = Behaviour::Settled(reading);
                }
                return reading;
            }
            Behaviour::Counter(counter) => raw()
                .and_then(|raw| counter.add(raw, moment, scale.invert(unit.fastest_rise())))
                .and_then(|(total, status)| Ok((scaled(total)?, status))),
            Behaviour::HostTotal(counter) => {
                let is_whole = response.is_ok_and(|response| response.bytes().last() == Some(&0));
                let total = raw().and_then(|raw| counter.add(raw, moment, MOST_NODE_WATTS * 1000));
                total.map(|(total, status)| (total, if is_whole { status } else { Status::Estimated }))
            }
            Behaviour::Energy { accumulator, .. } => {
                let field = |field| response.and_then(|response| response.table()?.get(field));
                let power = || {
                    let microwatts = raw().and_then(scaled)? as u64;
                    Ok(Power { microwatts, averaged: field(Field::curr_socket_power).is_err() })
                };
                let accumulator = accumulators.get_mut(usize::from(*accumulator)).ok_or(Gap::Unsupported);
                accumulator.and_then(|total| total.add(field(Field::energy_accumulator), power, moment))
            }
        };
        total.map_or_else(Reading::missing, |(total, status)| {
            let origin = match self.origin {
                Baseline::Hardware => 0,
                Baseline::At(origin) => origin,
                Baseline::NextValue => {
                    self.origin = Baseline::At(total);
                    total
                }
            };
            Reading::from_parts(total.saturating_sub(origin), status)
        })
    }
}
