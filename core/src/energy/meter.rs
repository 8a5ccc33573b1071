//! Turns the running totals of one counter into the intervals between its tables.
//!
//! An interval is held back until the next table has come, which may show a fault and helps to divide it.

use heapless::Deque;

use super::dating::{Date, Dated, Dating, FRESH_NS, LEAST_DOUBT_NS};
use super::interval::microjoules;
use super::{Basis, Interval, MeterInput};
use crate::Status;
use crate::clock::STALE_NS;

/// How many tables the meter can hold back, and how many one sample can add.
const TABLES: usize = 32;
const TABLES_OF_A_SAMPLE: usize = 3;
/// The first intervals wait this long, in which the meter learns how old the first table was.
const WARM_UP_NS: u64 = 100_000_000;
/// A running sampler is never late by this much.
const STALL_NS: u64 = 1_000_000_000;
/// After this long without a new table the meter ends an interval all the same. Its caller keeps every edge of an open
/// interval, and would otherwise need ever more memory.
const PATIENCE_NS: u64 = 5_000_000_000;

/// What is known about a counter beforehand.
#[derive(Clone, Copy, Debug)]
pub struct MeterSpec {
    /// The most that can be drawn at any moment.
    pub most_watts: u32,
    /// How old a reading can be. It is 0 for a simulated clock that is moved by hand, whose readings are exact.
    pub cache_ns: u64,
    /// The time meant to lie between two samples.
    pub period_ns: u64,
}

impl MeterSpec {
    /// Whether so long a time between two samples means that the sampler was stopped.
    pub fn is_stall(&self, ns: u64) -> bool {
        ns > self.period_ns.saturating_mul(4).max(STALL_NS)
    }
}

/// A table that ends an interval: its date, and what is known of the time since the table before.
#[derive(Clone, Copy, Debug, Default)]
struct DatedTable {
    date: Date,
    /// The counter's rise. Without it, the interval is estimated from its neighbour.
    rise_uj: Option<u64>,
    sensor_watts: Option<f32>,
    unknown_ns: u64,
    basis: Basis,
    /// Whether its stamps have jumped against the host's clock. Its power is then not used to estimate other intervals.
    is_out_of_pace: bool,
}

/// Follows the readings of one energy counter.
#[derive(Clone, Debug)]
pub struct Meter {
    spec: MeterSpec,
    dating: Dating,
    /// The first entry starts the next interval: it is the end of the last one that was popped, or else the first
    /// sample. The others are the tables that are held back.
    tables: Deque<DatedTable, TABLES>,
    /// The mean power of the last interval that was taken.
    watts_before: Option<f32>,
    /// The times of the first and of the latest sample.
    samples_ns: Option<(u64, u64)>,
    total_uj: Option<i64>,
    /// What has gone wrong since the last table.
    trouble: Basis,
    /// For how long the present table may be shown again before it counts as standing still.
    refresh_ns: u64,
    has_counted: bool,
    has_new_observer: bool,
}

impl Meter {
    /// A meter that has had no sample.
    pub fn new(spec: MeterSpec) -> Self {
        Self {
            spec,
            dating: Dating::default(),
            tables: Deque::new(),
            watts_before: None,
            samples_ns: None,
            total_uj: None,
            trouble: Basis::Counted,
            refresh_ns: spec.cache_ns,
            has_counted: false,
            has_new_observer: false,
        }
    }

    /// Says that the next samples come from another process. Its totals continue the present ones only if both are the
    /// hardware's own, with no estimate in them.
    pub fn change_observer(&mut self) {
        self.has_new_observer = true;
    }

    /// Takes the next sample. Call [`pop`](Self::pop) after it until that gives nothing.
    pub fn push(&mut self, sample: &MeterInput) {
        let previous_ns = self.samples_ns.map_or(sample.time_ns, |(_, latest_ns)| latest_ns);
        let status = sample.energy.status();
        self.has_counted |= status == Status::Ok;
        let trouble = match status {
            _ if sample.firmware_clock.status() == Status::Estimated => Basis::Failed,
            Status::Estimated if self.has_counted => Basis::Failed,
            _ if !status.has_value() || self.spec.is_stall(sample.time_ns.saturating_sub(previous_ns)) => {
                Basis::Late
            }
            _ => Basis::Counted,
        };
        self.trouble = self.trouble.max(trouble);
        self.take(sample, previous_ns);
    }

    /// Takes a sample of a thinned trace, which stands for all samples since the previous one. During `unknown_ns` of
    /// that time the counter was not known.
    pub fn push_summed(&mut self, sample: &MeterInput, unknown_ns: u64) {
        self.has_counted |= sample.energy.status() == Status::Ok;
        // The samples that were left out had been taken, so a new table is no older than a cache keeps one.
        self.dating.was_repeated = false;
        let (count, previous_ns) = (self.tables.len(), self.samples_ns.map_or(0, |(_, latest_ns)| latest_ns));
        self.take(sample, previous_ns);
        match self.tables.iter_mut().skip(count).last() {
            _ if unknown_ns == 0 => {}
            Some(table) => {
                (table.unknown_ns, table.basis) =
                    (table.unknown_ns.max(unknown_ns), table.basis.max(Basis::Lost));
            }
            None => self.trouble = self.trouble.max(Basis::Lost),
        }
    }

    fn take(&mut self, sample: &MeterInput, previous_ns: u64) {
        let now_ns = sample.time_ns;
        if self.samples_ns.is_none() {
            self.add(DatedTable { date: Date::exactly(now_ns), ..DatedTable::default() });
        }
        self.samples_ns = Some((self.samples_ns.map_or(now_ns, |(first_ns, _)| first_ns), now_ns));
        match sample.energy.value() {
            Some(total_uj) if self.is_new(total_uj) => return self.take_table(sample, total_uj, previous_ns),
            Some(_) => self.dating.repeat(sample),
            None => {}
        }
        if self.tables.back().is_some_and(|last| previous_ns.saturating_sub(last.date.ns) > PATIENCE_NS) {
            self.trouble = self.trouble.max(Basis::Lost);
            self.add(DatedTable {
                date: Date::exactly(previous_ns),
                unknown_ns: u64::MAX,
                basis: Basis::Lost,
                ..DatedTable::default()
            });
        }
    }

    fn is_new(&self, total_uj: i64) -> bool {
        let Some(last_uj) = self.total_uj.filter(|_| self.spec.cache_ns > 0) else { return true };
        // After a change of process, a small fall is no new table: the new process may still have had an older one.
        let older_ns = if self.has_new_observer { 2 * self.spec.cache_ns } else { 0 };
        total_uj > last_uj
            || last_uj.abs_diff(total_uj) as f64 > microjoules(self.spec.most_watts.into(), older_ns)
    }

    fn take_table(&mut self, sample: &MeterInput, total_uj: i64, previous_ns: u64) {
        let (now_ns, last_ns) = (sample.time_ns, self.tables.back().map_or(0, |last| last.date.ns));
        let (before_uj, basis) = (self.total_uj.replace(total_uj), core::mem::take(&mut self.trouble));
        let mut rise_uj =
            before_uj.and_then(|before_uj| u64::try_from(total_uj.checked_sub(before_uj)?).ok());
        let is_handover = core::mem::take(&mut self.has_new_observer);
        if is_handover {
            let ns = self.dating.elapsed_ns(sample).unwrap_or(0).max(now_ns.saturating_sub(last_ns));
            let most_uj = microjoules(self.spec.most_watts.into(), ns.saturating_add(self.spec.cache_ns));
            rise_uj =
                rise_uj.filter(|rise_uj| sample.energy.status() == Status::Ok && *rise_uj as f64 <= most_uj);
        }
        let basis = match rise_uj {
            Some(_) => basis,
            // smitap's own totals never fall, but another program may have written these.
            None if before_uj.is_some() && !is_handover => basis.max(Basis::Lost),
            None => basis.max(Basis::Unseen),
        };
        // The next reading of a counter includes the energy of samples that were missed. The integral of a sensor loses
        // it.
        let is_known =
            rise_uj.is_some() && (basis == Basis::Counted || basis == Basis::Late && self.has_counted);
        let sensor_watts = sample.power.value().map(|microwatts| microwatts as f32 / 1e6);
        let unknown_ns = if is_known { 0 } else { u64::MAX };
        let mut table = DatedTable {
            date: Date::exactly(now_ns),
            rise_uj,
            sensor_watts,
            unknown_ns,
            basis,
            is_out_of_pace: false,
        };
        if self.spec.cache_ns == 0 {
            return self.add(DatedTable { is_out_of_pace: true, ..table });
        }
        let slowest_ns = if self.dating.was_repeated { now_ns.saturating_sub(last_ns) / 2 * 3 } else { 0 };
        self.refresh_ns = slowest_ns.min(STALE_NS).max(self.spec.cache_ns);
        let dated = self.dating.date(sample, previous_ns, self.spec.cache_ns);
        if !matches!(dated, Dated::InPace(_)) {
            self.tables.iter_mut().for_each(|table| table.date.own_ns = None);
        }
        match dated {
            Dated::Alone(date) => table.date = date,
            Dated::InPace(date) => {
                table.date = date;
                self.correct(&date);
            }
            // The stamps are of no use, so all that is known is that the table came after the previous sample. The time
            // that its clock lost is charged to the interval before that sample.
            Dated::OutOfPace { elapsed_ns } => {
                table.is_out_of_pace = true;
                let unknown_ns = now_ns.saturating_sub(last_ns).saturating_sub(elapsed_ns);
                let basis = if unknown_ns > STALE_NS { Basis::Lost } else { Basis::Counted };
                if previous_ns > last_ns {
                    self.add(DatedTable {
                        date: Date::exactly(previous_ns),
                        rise_uj: Some(0),
                        unknown_ns,
                        basis,
                        ..table
                    });
                } else {
                    (table.unknown_ns, table.basis) =
                        (table.unknown_ns.max(unknown_ns), table.basis.max(basis));
                }
            }
        }
        // A stopped counter is noticed one interval late, so the interval before is doubted too.
        if let Some(before) = self.tables.iter_mut().skip(1).last().filter(|_| basis == Basis::Failed) {
            (before.unknown_ns, before.basis) = (u64::MAX, Basis::Failed);
        }
        self.add(table);
    }

    /// Corrects the dates of the tables that are held back by what a new table shows about their age.
    fn correct(&mut self, later: &Date) {
        for (place, table) in self.tables.iter_mut().enumerate() {
            let date = table.date.corrected(later);
            // The first entry has ended an interval that was popped, so its time must stay. Its uncertainty grows
            // instead.
            let kept = Date {
                ns: table.date.ns,
                early_ns: date.early_ns.saturating_add(table.date.ns - date.ns),
                ..date
            };
            table.date = if place == 0 { kept } else { date };
        }
    }

    fn add(&mut self, table: DatedTable) {
        let _ = self.tables.push_back(table);
    }

    /// Takes the oldest interval, if later samples would no longer change it.
    pub fn pop(&mut self) -> Option<Interval> {
        let is_warm = self
            .samples_ns
            .is_some_and(|(first_ns, latest_ns)| latest_ns.saturating_sub(first_ns) >= WARM_UP_NS);
        if self.tables.len() < 3 || !is_warm && self.tables.len() + TABLES_OF_A_SAMPLE <= TABLES {
            return None;
        }
        let interval = self.held().next()?;
        self.watts_before = self.mean_watts(1);
        self.tables.pop_front();
        // The next interval must begin where this one has ended.
        let end = &mut self.tables.front_mut()?.date;
        (end.ns, end.early_ns) = (interval.to_ns, end.early_ns.saturating_add(interval.to_ns - end.ns));
        Some(interval)
    }

    /// The intervals that [`pop`](Self::pop) has not given, and then the time from the latest table up to `until_ns`.
    pub fn rest(&self, until_ns: u64) -> impl Iterator<Item = Interval> {
        self.held().chain(self.tail(until_ns))
    }

    /// No interval that is still to come reaches back before this time.
    pub fn frontier_ns(&self) -> u64 {
        self.dates()
            .map(|date| date.ns.saturating_sub(date.early_ns.saturating_add(2 * FRESH_NS)))
            .min()
            .unwrap_or(0)
    }

    /// Whether a later table would tell no more about the energy up to this moment.
    pub fn has_passed(&self, time_ns: u64) -> bool {
        let Some((latest, (_, sample_ns))) = self.tables.back().zip(self.samples_ns) else { return false };
        // A first table's age is known only once there is a second.
        let is_near =
            latest.rise_uj.is_some() && latest.date.ns.saturating_add(FRESH_NS + LEAST_DOUBT_NS) >= time_ns;
        sample_ns >= time_ns && (is_near || self.trouble != Basis::Counted || self.spec.cache_ns == 0)
    }

    /// The tables' dates, adjusted so that each is later than the one before. If the first table is older than the
    /// first sample, the start moves back to just before it.
    fn dates(&self) -> impl Iterator<Item = Date> {
        let is_start =
            self.tables.front().is_some_and(|first| first.basis == Basis::Counted && first.rise_uj.is_none());
        let start_ns =
            self.tables.get(1).filter(|_| is_start).map_or(u64::MAX, |first| first.date.ns.saturating_sub(1));
        self.tables.iter().scan(None, move |last_ns: &mut Option<u64>, table| {
            let ns = last_ns
                .map_or(table.date.ns.min(start_ns), |last_ns| table.date.ns.max(last_ns.saturating_add(1)));
            *last_ns = Some(ns);
            let moved_ns = ns.saturating_sub(table.date.ns);
            Some(Date { ns, early_ns: table.date.early_ns.saturating_add(moved_ns), ..table.date })
        })
    }

    /// The mean power of the interval that ends at a table.
    fn mean_watts(&self, end: usize) -> Option<f32> {
        let (from, to) = (self.tables.get(end.checked_sub(1)?)?, self.tables.get(end)?);
        Some(to.rise_uj? as f32 * 1e3 / to.date.ns.saturating_sub(from.date.ns).max(1) as f32)
    }

    fn held(&self) -> impl Iterator<Item = Interval> {
        let ends = self.dates().zip(self.tables.iter()).enumerate().skip(1);
        self.dates().zip(ends).map(|(from, (end, (to, table)))| {
            let before = if end == 1 { self.watts_before } else { self.mean_watts(end - 1) };
            let after = self.mean_watts(end + 1);
            let is_guide = self.tables.get(end + 1).is_some_and(|next| !next.is_out_of_pace);
            let guess = before
                .or(after.filter(|_| is_guide))
                .or(table.sensor_watts)
                .filter(|_| !table.is_out_of_pace);
            Interval {
                neighbour_watts: [before, after],
                ..self.interval(from, &DatedTable { date: to, ..*table }, guess)
            }
        })
    }

    fn tail(&self, until_ns: u64) -> Option<Interval> {
        let (from, latest, (_, sample_ns)) = (self.dates().last()?, self.tables.back()?, self.samples_ns?);
        // The latest power is extrapolated only while new tables keep coming.
        let stood_ns = sample_ns.saturating_sub(from.ns);
        let is_live = stood_ns <= self.refresh_ns && !latest.is_out_of_pace && self.trouble == Basis::Counted;
        let guess = self.mean_watts(self.tables.len() - 1).or(latest.sensor_watts).filter(|_| is_live);
        let basis =
            if stood_ns > STALE_NS || self.trouble != Basis::Counted { Basis::Lost } else { Basis::Unseen };
        let date = Date::exactly(until_ns.max(from.ns.saturating_add(1)));
        Some(self.interval(
            from,
            &DatedTable { date, unknown_ns: u64::MAX, basis, ..DatedTable::default() },
            guess,
        ))
    }

    /// The interval from a date to a table. `guess` is the power to assume if the counter's rise is not known.
    fn interval(&self, from: Date, to: &DatedTable, guess: Option<f32>) -> Interval {
        // A table that is out of pace came after the one before it was read, however old that one was.
        let from = Date { early_ns: if to.is_out_of_pace { 0 } else { from.early_ns }, ..from };
        let length_ns = to.date.ns.saturating_sub(from.ns);
        let window_ns = length_ns.saturating_add(from.early_ns).saturating_add(to.date.late_ns);
        let sensor_watts = 1.5 * f64::from(to.sensor_watts.unwrap_or(0.0));
        let rated_watts = f64::from(self.spec.most_watts).max(sensor_watts);
        let guess = guess
            .filter(|_| to.basis == Basis::Unseen && length_ns > 1)
            .map_or(0.0, |watts| f64::from(watts).min(rated_watts));
        let has_value = self.total_uj.is_some();
        let used_uj =
            to.rise_uj.map(|rise_uj| rise_uj as f64).or(has_value.then(|| microjoules(guess, length_ns)));
        // A simulated clock can put more energy into an interval than the part could draw in that real time, so the
        // limit is raised.
        let mean_watts = used_uj.unwrap_or(0.0) * 1e3 / window_ns.max(1) as f64;
        Interval {
            from_ns: from.ns,
            to_ns: to.date.ns,
            early_ns: from.early_ns,
            late_ns: to.date.late_ns,
            microjoules: used_uj,
            most_watts: if mean_watts > rated_watts { 2.0 * mean_watts } else { rated_watts },
            unknown_ns: to.unknown_ns.min(window_ns),
            basis: to.basis,
            is_from_sensor: has_value && !self.has_counted,
            ..Interval::default()
        }
    }
}
