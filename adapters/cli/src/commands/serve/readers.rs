//! Reads the GPUs when a scrape asks for them.
//!
//! Each GPU's events are read on a thread of their own, which sleeps until it is asked. A scrape waits for a GPU
//! only briefly, and not at all for one that is known to be slow, stuck or failed.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use smitap::{Access, Category, Event, EventSet, Gap, Kind, Reading, Smitap, Status, now_ns};
use smitap_core::energy::Checkpoint;

use crate::commands::job::watch::{CHECKPOINT_EVENTS, checkpoint, checkpoint_set, has_counter};
use crate::deadline::GPU_DEADLINE;

/// The longest that a scrape waits for the GPUs, all together. It then goes without the values of those that are late.
const PATIENCE: Duration = Duration::from_millis(250);
/// Costly values are read once in this many intervals, or once a minute if that is more often.
const RARE: (u32, Duration) = (60, Duration::from_secs(60));

/// When a group of events is read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cadence {
    /// For each scrape.
    Scrape,
    /// For a scrape now and then, because each read makes the driver query the hardware.
    Rare,
    /// In every interval, because the value depends on the readings between two scrapes, or its read sleeps.
    Steady,
}

/// A package's counter as the hardware has it.
#[derive(Clone, Copy, Default)]
pub struct PackageCounter {
    pub checkpoint: Option<Checkpoint>,
    /// When the latest step that failed its checks began.
    pub fault_ns: u64,
}

#[derive(Default)]
struct State {
    asked: bool,
    reading: bool,
    closed: bool,
    readings: Vec<Reading>,
    /// For each event, how many of its readings have been estimates.
    estimates: Vec<u64>,
    counter: PackageCounter,
    /// When the last read was asked for, or else began. Groups that a scrape asks together so stay due together.
    asked_ns: u64,
    /// When the last read began and ended.
    began_ns: u64,
    ended_ns: u64,
}

impl State {
    fn took(&self) -> Duration {
        Duration::from_nanos(self.ended_ns - self.began_ns)
    }

    fn has(&self, statuses: &[Status]) -> bool {
        self.readings.iter().any(|reading| statuses.contains(&reading.status()))
    }
}

struct Group {
    cadence: Cadence,
    period: Duration,
    /// Where its readings go in a frame.
    slots: Vec<usize>,
    /// The device whose package it meters, and where it has each of [`CHECKPOINT_EVENTS`].
    meter: Option<(usize, [usize; 4])>,
    state: Mutex<State>,
    changed: Condvar,
}

/// The readings of one scrape.
#[derive(Default)]
pub struct Scrape {
    pub readings: Vec<Reading>,
    /// For each event, how many of its readings have been estimates since the start.
    pub estimates: Vec<u64>,
    /// By the device that reports each package.
    pub counters: BTreeMap<usize, PackageCounter>,
    /// How many frames there have been, and how many of them a GPU has missed.
    pub number: u64,
    pub missed: u64,
    /// The age of the oldest values among those that are not costly.
    pub age: Duration,
}

pub struct Readers {
    groups: Vec<Arc<Group>>,
    interval: Duration,
    count: usize,
    frames: u64,
    missed: u64,
}

impl Readers {
    /// The events are all different.
    pub fn start(node: &Smitap, events: &[Event], interval: Duration) -> Result<Self> {
        // A large node has more events than one set holds.
        let mut sources = Vec::new();
        for part in events.chunks(smitap::MAX_EVENTS) {
            sources.extend_from_slice(node.create_set(part.into(), Access::Shared)?.sources());
        }
        let integrates: Vec<_> =
            node.devices().iter().map(|device| !has_counter(node, device.index)).collect();
        let mut slots = BTreeMap::<_, Vec<usize>>::new();
        for (slot, event) in events.iter().enumerate() {
            let integrates = event.device().map_or(integrates.contains(&true), |device| integrates[device]);
            let sleeps = event.key().is_some_and(|key| key.metric().sleeps());
            let may_be_energy = event.key().is_none() || is_energy(event);
            let cadence = match event.category() {
                _ if sleeps || event.spans_readings() || integrates && may_be_energy => Cadence::Steady,
                Category::Ras => Cadence::Rare,
                _ => Cadence::Scrape,
            };
            // What may be slow stands apart, so that it hides none of the values that come from the GPU's files.
            let apart = (sleeps, event.category() == Category::Process, sources[slot]);
            let gpu = event.device().map(|device| node.devices()[device].pci);
            slots.entry((gpu, cadence, apart)).or_default().push(slot);
        }
        let mut readers = Self { groups: Vec::new(), interval, count: events.len(), frames: 0, missed: 0 };
        let asked_ns = now_ns();
        for ((_, cadence, _), slots) in slots {
            let mut own: Vec<_> = slots.iter().map(|&slot| events[slot].clone()).collect();
            let meter = if cadence == Cadence::Scrape { add_meter(node, &mut own)? } else { None };
            let rare = interval.saturating_mul(RARE.0).min(RARE.1).max(interval);
            let period = if cadence == Cadence::Rare { rare } else { interval };
            let (readings, estimates) = (vec![Reading::PENDING; own.len()], vec![0; own.len()]);
            let state = Mutex::new(State { asked: true, asked_ns, readings, estimates, ..State::default() });
            let group = Arc::new(Group { cadence, period, slots, meter, state, changed: Condvar::new() });
            readers.groups.push(group.clone());
            let (node, set) = (node.clone(), node.set_of(own)?);
            let thread = std::thread::Builder::new().name("smitap-reader".into());
            thread.spawn(move || group.work(&node, set)).context("cannot start a thread")?;
        }
        wait_for(readers.groups.iter(), GPU_DEADLINE);
        Ok(readers)
    }

    /// Reads the events that are due, and also the cheap ones that were last read before `since_ns`.
    pub fn frame(&mut self, since_ns: u64) -> Scrape {
        let asked_ns = now_ns();
        let (mut awaited, mut any_due) = (Vec::new(), false);
        for group in self.groups.iter().filter(|group| group.cadence != Cadence::Steady) {
            let mut state = group.lock();
            let is_out = state.has(&[Status::Lost, Status::Busy, Status::Asleep, Status::Failed]);
            // A scraper with the same interval comes a little early every other time.
            let fresh_for = if is_out { self.interval } else { group.period }.mul_f64(0.9);
            let is_due = Duration::from_nanos(asked_ns.saturating_sub(state.asked_ns)) >= fresh_for
                || group.cadence == Cadence::Scrape && state.began_ns < since_ns.min(asked_ns);
            any_due |= is_due;
            if is_due && !state.reading && !state.asked {
                (state.asked, state.asked_ns) = (true, asked_ns);
                if state.took() < PATIENCE && !state.has(&[Status::Failed]) {
                    awaited.push(group);
                }
                drop(state);
                group.changed.notify_all();
            }
        }
        wait_for(awaited.into_iter(), PATIENCE);

        let (readings, estimates) = (vec![Reading::PENDING; self.count], vec![0; self.count]);
        let (mut frame, mut missed) = (Scrape { readings, estimates, ..Scrape::default() }, false);
        for group in &self.groups {
            missed |= !group.copy_into(&mut frame, asked_ns);
        }
        self.frames += u64::from(any_due || self.frames == 0);
        self.missed += u64::from(missed);
        Scrape { number: self.frames, missed: self.missed, ..frame }
    }
}

impl Drop for Readers {
    fn drop(&mut self) {
        for group in &self.groups {
            group.lock().closed = true;
            group.changed.notify_all();
        }
    }
}

fn is_energy(event: &Event) -> bool {
    ["energy", "package_energy"].contains(&event.name())
}

/// If the events have a package's energy, adds what a checkpoint needs beside it. It is all in the same table.
fn add_meter(node: &Smitap, events: &mut Vec<Event>) -> Result<Option<(usize, [usize; 4])>> {
    let energy = events.iter().find(|event| event.name() == CHECKPOINT_EVENTS[0]);
    let Some(device) = energy.and_then(Event::device) else { return Ok(None) };
    let mut places = [0; 4];
    for (place, name) in places.iter_mut().zip(CHECKPOINT_EVENTS) {
        let event = node.event(&format!("{name}:device={device}"))?;
        *place = events.iter().position(|known| *known == event).unwrap_or_else(|| {
            events.push(event);
            events.len() - 1
        });
    }
    Ok(Some((device, places)))
}

fn wait_for<'a>(groups: impl Iterator<Item = &'a Arc<Group>>, patience: Duration) {
    let deadline = Instant::now() + patience;
    for group in groups {
        let left = deadline.saturating_duration_since(Instant::now());
        drop(group.changed.wait_timeout_while(group.lock(), left, |state| state.asked || state.reading));
    }
}

impl Group {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns false if its values are too old to be served.
    fn copy_into(&self, frame: &mut Scrape, asked_ns: u64) -> bool {
        let state = self.lock();
        let age = Duration::from_nanos(asked_ns.saturating_sub(state.ended_ns));
        let is_fresh = age <= self.period.mul_f64(1.5) + state.took() + PATIENCE;
        for ((&slot, &reading), &estimates) in self.slots.iter().zip(&state.readings).zip(&state.estimates) {
            let is_stale = !is_fresh && reading.value().is_some();
            frame.readings[slot] = if is_stale { Reading::missing(Gap::Busy) } else { reading };
            frame.estimates[slot] = estimates;
        }
        frame.counters.extend(self.meter.filter(|_| is_fresh).map(|(device, _)| (device, state.counter)));
        if self.cadence != Cadence::Rare && state.ended_ns > 0 {
            frame.age = frame.age.max(age);
        }
        is_fresh
    }

    fn work(&self, node: &Smitap, mut set: EventSet) {
        let events = set.events().to_vec();
        // Whether the set's totals are still the hardware's own.
        let (mut is_exact, mut next_tick) = (true, None::<Instant>);
        loop {
            let idle = |state: &mut State| !state.asked && !state.closed;
            let mut state = match next_tick.map(|tick| tick.saturating_duration_since(Instant::now())) {
                Some(left) => {
                    self.changed
                        .wait_timeout_while(self.lock(), left, idle)
                        .unwrap_or_else(PoisonError::into_inner)
                        .0
                }
                None => self.changed.wait_while(self.lock(), idle).unwrap_or_else(PoisonError::into_inner),
            };
            if state.closed {
                return;
            }
            if !state.asked {
                state.asked_ns = now_ns();
            }
            (state.asked, state.reading) = (false, true);
            drop(state);

            let (began, began_ns, readings) = (Instant::now(), now_ns(), set.read());
            let is_estimate = |place: usize| readings[place].status() == Status::Estimated;
            let is_faulty = self.meter.is_some_and(|(_, places)| places.into_iter().any(is_estimate));
            is_exact &= !is_faulty;
            let checkpoint = self.meter.and_then(|(device, places)| match is_exact {
                true => checkpoint(began_ns, places.map(|place| readings[place])),
                false => checkpoint(began_ns, checkpoint_set(node, device).ok()?.read().try_into().ok()?),
            });

            let mut state = self.lock();
            state.readings.copy_from_slice(readings);
            // A first reading ends no step.
            let is_first = state.ended_ns == 0;
            for (place, count) in state.estimates.iter_mut().enumerate() {
                *count += u64::from(!is_first && is_estimate(place) && events[place].kind() == Kind::Counter);
            }
            let fault_ns = if is_faulty { state.began_ns } else { state.counter.fault_ns };
            state.counter = PackageCounter { checkpoint, fault_ns };
            (state.reading, state.began_ns, state.ended_ns) = (false, began_ns, now_ns());
            // While a counter is out, energy is integrated from power. A slow GPU is read ahead of the scrapes.
            let integrates = (0..events.len()).any(|place| is_estimate(place) && is_energy(&events[place]));
            let ticks = self.cadence == Cadence::Steady || integrates || state.took() >= PATIENCE;
            next_tick = ticks.then(|| began + self.period);
            drop(state);
            self.changed.notify_all();
        }
    }
}
