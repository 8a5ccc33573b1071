//! How one event's value comes out of a query's answer.

use super::counter::MonotonicCounter;
use crate::clock::Moment;
use crate::decode::{Field, Place, Shortcut, Table, text};
use crate::energy::{Accumulator, EnergyMode, Power};
use crate::{Gap, Key, Kind, Raw, Reading, Status, Unit};

/// What a query gave.
#[derive(Clone, Copy, Debug)]
pub enum Answer<'a> {
    /// A file's text, or a struct that the library filled.
    Bytes(&'a [u8]),
    /// A decoded table.
    Table(Table<'a>),
}

impl<'a> Answer<'a> {
    /// The bytes, whatever they hold.
    #[inline]
    pub const fn bytes(&self) -> &'a [u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Table(table) => table.bytes(),
        }
    }

    #[inline]
    pub(super) const fn table(&self) -> Result<&Table<'a>, Gap> {
        match self {
            Self::Bytes(_) => Err(Gap::Unsupported),
            Self::Table(table) => Ok(table),
        }
    }
}

/// Finds text in an answer's bytes. The number is the pick's own argument.
pub type TextFn = fn(&[u8], u32) -> Result<&[u8], Gap>;

/// Which part of an answer an event is.
#[derive(Clone, Copy, Debug)]
pub enum Pick {
    /// An element of a table's field.
    Field(Field, u8, Place),
    /// A function of a table, with its argument.
    Table(fn(&Table<'_>, u8, Place) -> Raw, u8, Place),
    /// A function of the bytes, with its argument.
    Number(fn(&[u8], u32) -> Raw, u32),
    /// Text in the bytes, which reads as its hash.
    Text(TextFn, u32),
}

impl Pick {
    /// The number as the source gives it.
    #[inline]
    pub fn raw(&self, answer: &Answer<'_>) -> Raw {
        match *self {
            Self::Field(field, element, place) => answer.table()?.element(field, element, place),
            Self::Table(pick, argument, place) => pick(answer.table()?, argument, place),
            Self::Number(pick, argument) => pick(answer.bytes(), argument),
            Self::Text(pick, argument) => pick(answer.bytes(), argument).map(text::hash),
        }
    }

    /// The text behind a hash.
    pub fn text<'a>(&self, answer: &Answer<'a>) -> Result<&'a [u8], Gap> {
        match *self {
            Self::Text(pick, argument) => pick(answer.bytes(), argument),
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

/// With its tag first, a gauge's read touches one cache line.
#[derive(Clone, Copy, Debug)]
#[repr(u8)]
enum Rule {
    Gauge(Shortcut),
    Constant,
    Settled(Reading),
    Counter(MonotonicCounter),
    /// The number is that of its accumulator in the plan.
    Energy {
        mode: EnergyMode,
        rated_watts: u16,
        accumulator: u16,
    },
}

/// What a counter's reading is counted from.
#[derive(Clone, Copy, Debug)]
enum Origin {
    At(i64),
    NextValue,
}

/// One event of a plan: a pick, a scale, and the state that keeps a total rising.
#[derive(Clone, Copy, Debug)]
pub struct Tap {
    pick: Pick,
    scale: Scale,
    unit: Unit,
    rule: Rule,
    origin: Origin,
}

impl Tap {
    /// A tap that behaves as the event's catalog row says.
    pub fn new(key: Key, pick: Pick, scale: Scale) -> Self {
        let rule = match key.row().kind {
            Kind::Gauge => Rule::Gauge(Shortcut::NONE),
            Kind::Counter => Rule::Counter(MonotonicCounter::default()),
            Kind::Constant | Kind::Text => Rule::Constant,
        };
        Self { pick, scale, unit: key.row().unit, rule, origin: Origin::At(0) }
    }

    /// A tap that always gives one reading and needs no query.
    pub const fn fixed(reading: Reading) -> Self {
        let pick = Pick::Number(|_, _| Err(Gap::Unsupported), 0);
        Self {
            pick,
            scale: Scale::One,
            unit: Unit::Count,
            rule: Rule::Settled(reading),
            origin: Origin::At(0),
        }
    }

    /// Turns a tap of power in µW into one of energy in µJ.
    pub const fn into_energy(self, mode: EnergyMode) -> Self {
        Self { rule: Rule::Energy { mode, rated_watts: 0, accumulator: 0 }, ..self }
    }

    /// Bounds the steps of an energy counter by the highest power cap that its part takes, in watts. For any other
    /// tap, `watts` is not called.
    pub fn rated_for(mut self, watts: impl FnOnce() -> Option<u16>) -> Self {
        if let Rule::Energy {
            mode: EnergyMode::Counter | EnergyMode::CounterOrIntegral, rated_watts, ..
        } = &mut self.rule
        {
            *rated_watts = watts().unwrap_or(0);
        }
        self
    }

    /// For a tap of energy, the state that it will find under this number.
    pub(super) fn attach(&mut self, number: usize) -> Option<Accumulator> {
        let Rule::Energy { mode, rated_watts, accumulator } = &mut self.rule else { return None };
        *accumulator = number as u16;
        Some(Accumulator::new(*mode, *rated_watts))
    }

    /// Its pick.
    pub const fn pick(&self) -> &Pick {
        &self.pick
    }

    /// The reading, once it can no longer change.
    #[inline]
    pub const fn settled(&self) -> Option<Reading> {
        match self.rule {
            Rule::Settled(reading) => Some(reading),
            _ => None,
        }
    }

    /// What a first read would give. The tap is left as it is.
    pub fn trial(mut self, answer: Result<Answer<'_>, Gap>) -> Reading {
        let mut accumulator = self.attach(0);
        self.read(&answer, &Moment::at(0), accumulator.as_mut_slice())
    }

    /// The same pick with no memory: each read gives the source's own number, in the event's unit.
    pub const fn without_state(self) -> Self {
        Self { rule: Rule::Gauge(Shortcut::NONE), ..self }
    }

    /// Whether [`Plan::substitute`](crate::Plan::substitute) can go on where this tap's own query left off.
    pub const fn takes_substitutes(&self) -> bool {
        matches!(
            (self.rule, self.scale),
            (Rule::Gauge(_) | Rule::Constant, _) | (Rule::Counter(_), Scale::One)
        )
    }

    pub(super) fn substitute(&mut self, value: i64, moment: &Moment) -> Reading {
        let given = |bytes: &[u8], _| bytes.try_into().map(i64::from_ne_bytes).map_err(|_| Gap::Malformed);
        let mut twin = Self { pick: Pick::Number(given, 0), scale: Scale::One, ..*self };
        let reading = twin.read(&Ok(Answer::Bytes(&value.to_ne_bytes())), moment, &mut []);
        *self = Self { pick: self.pick, scale: self.scale, ..twin };
        reading
    }

    pub(super) fn zero(&mut self) {
        if let Rule::Counter(_) | Rule::Energy { .. } = self.rule {
            self.origin = Origin::NextValue;
        }
    }

    /// The short way for what most events are, a gauge that is where it was in the last table.
    #[inline(always)]
    pub(super) fn read_gauge(&self, table: &Table<'_>) -> Option<Reading> {
        let Rule::Gauge(shortcut) = &self.rule else { return None };
        table.follow(shortcut).map(Reading::ok)
    }

    pub(super) fn read(
        &mut self,
        answer: &Result<Answer<'_>, Gap>,
        moment: &Moment,
        accumulators: &mut [Accumulator],
    ) -> Reading {
        let (scale, unit) = (self.scale, self.unit);
        let scaled = |raw| scale.apply(raw, unit);
        let answer = answer.as_ref().map_err(|gap| *gap);
        let raw = || answer.and_then(|answer| self.pick.raw(answer));
        let total = match &mut self.rule {
            Rule::Gauge(shortcut) => {
                if let (Pick::Field(field, element, place), Scale::One, Ok(Answer::Table(table))) =
                    (self.pick, scale, answer)
                {
                    *shortcut = table.shortcut(field, element, place, unit.highest());
                }
                return raw().and_then(scaled).into();
            }
            Rule::Settled(reading) => return *reading,
            Rule::Constant => {
                let reading = Reading::from(raw().and_then(scaled));
                if reading.status() == Status::Ok {
                    self.rule = Rule::Settled(reading);
                }
                return reading;
            }
            Rule::Counter(counter) => raw()
                .and_then(|raw| counter.add(raw, moment, scale.invert(unit.fastest_rise())))
                .and_then(|(total, status)| Ok((scaled(total)?, status))),
            Rule::Energy { accumulator, .. } => {
                let field = |field| answer.and_then(|answer| answer.table()?.get(field));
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
                Origin::At(origin) => origin,
                Origin::NextValue => total,
            };
            self.origin = Origin::At(origin);
            Reading::from_parts(total.saturating_sub(origin), status)
        })
    }
}
