//! The last few readings of some events, which the rules are applied to.

use std::collections::VecDeque;
use std::time::Duration;

use smitap::findings::{ERROR_EVENTS, GpuFigures};
use smitap::{Event, Kind, Reading, Running, Status};

use super::evidence::{PROBES, is_state};
use crate::deadline::GPU_DEADLINE;

/// A window spans this long, but is stretched or cut so that it holds a number of frames in this range.
const SPAN_NS: u64 = 10_000_000_000;
const FRAMES: std::ops::RangeInclusive<usize> = 4..=50;
/// The first frames are taken this far apart, so that the firmware has counted enough cycles to judge throttling.
pub const FIRST_STEPS: [Duration; *FRAMES.start() - 1] = [Duration::from_millis(50); *FRAMES.start() - 1];

/// What the rules take of an event.
#[derive(Clone, Copy)]
enum Role {
    /// All of its values in the window.
    Gauge,
    /// Its rise in the window.
    Counter,
    /// Its latest value.
    State,
    /// The first and the latest value that it has ever had.
    Errors(Option<(i64, i64)>),
}

/// Whether a GPU answers, the best first.
#[derive(Clone, Copy)]
pub enum Answer {
    Given,
    /// It gives no value, for a reason that is no fault or not yet one.
    Withheld(Status),
    Faulty(Status),
    /// It has been busy, or a read of it has been stuck, for longer than the deadline.
    Late,
}

pub struct Window {
    events: Vec<Event>,
    roles: Vec<Role>,
    /// Each one's time and readings, the oldest first.
    frames: VecDeque<(u64, Vec<Reading>)>,
    /// The place of each of the [`PROBES`] among the events, and since when it has been waited for.
    probes: Vec<(usize, Option<u64>)>,
}

impl Window {
    pub fn new(events: Vec<Event>) -> Self {
        let role = |event: &Event| match event.kind() {
            _ if ERROR_EVENTS.contains(&event.name()) => Role::Errors(None),
            Kind::Counter => Role::Counter,
            Kind::Gauge if !is_state(event.name()) => Role::Gauge,
            _ => Role::State,
        };
        let probes = (0..events.len()).filter(|place| PROBES.contains(&events[*place].name()));
        let (roles, probes) =
            (events.iter().map(role).collect(), probes.map(|place| (place, None)).collect());
        Self { events, roles, frames: VecDeque::new(), probes }
    }

    /// Takes a reading of each event.
    pub fn push(&mut self, time_ns: u64, readings: Vec<Reading>) {
        for (place, since) in &mut self.probes {
            let is_awaited = matches!(readings[*place].status(), Status::Busy | Status::Pending);
            *since = since.or(Some(time_ns)).filter(|_| is_awaited);
        }
        for (role, reading) in self.roles.iter_mut().zip(&readings) {
            if let (Role::Errors(seen), Some(count)) = (role, reading.value()) {
                seen.get_or_insert((count, count)).1 = count;
            }
        }
        self.frames.push_back((time_ns, readings));
        while self.frames.len() > *FRAMES.end()
            || self.frames.len() > *FRAMES.start() && time_ns.saturating_sub(self.frames[0].0) > SPAN_NS
        {
            self.frames.pop_front();
        }
    }

    /// Whether these readings have the statuses of its latest ones.
    pub fn has_statuses_of(&self, readings: &[Reading]) -> bool {
        let is_alike =
            |latest: &[Reading]| latest.iter().zip(readings).all(|(a, b)| a.status() == b.status());
        self.frames.back().is_some_and(|(_, latest)| is_alike(latest))
    }

    /// Adds what it holds to the figures of the node's devices.
    pub(super) fn add_to(&self, gpus: &mut [GpuFigures]) {
        let Some((_, latest)) = self.frames.back() else { return };
        for (place, (event, role)) in self.events.iter().zip(&self.roles).enumerate() {
            let Some(gpu) = event.device().map(|device| &mut gpus[device]) else { continue };
            gpu.add_status(latest[place].status());
            let history = self.frames.iter().map(|(_, readings)| readings[place].value());
            let mut values = Running::default();
            match *role {
                Role::Gauge => history.flatten().for_each(|value| values.push(value as f64)),
                Role::State => latest[place].value().into_iter().for_each(|value| values.push(value as f64)),
                Role::Counter => {
                    let steps = history.clone().zip(history.skip(1));
                    let rises = steps.filter_map(|(before, after)| Some(after?.saturating_sub(before?)));
                    rises.reduce(i64::saturating_add).inspect(|rise| gpu.add_change(event.name(), *rise));
                }
                Role::Errors(None) => {}
                Role::Errors(Some((first, last))) => {
                    gpu.add_change(event.name(), last.saturating_sub(first));
                    values.push(last as f64);
                }
            }
            if values.count() > 0 {
                gpu.add_values(event.name(), &values);
            }
        }
    }

    /// How a GPU has answered in the latest frame. None if the window has none of its probes.
    pub fn answer(&self, device: usize) -> Option<Answer> {
        let (now_ns, latest) = self.frames.back()?;
        let own = || self.probes.iter().filter(|(place, _)| self.events[*place].device() == Some(device));
        let find = |wanted: fn(Status) -> bool| {
            own().map(|(place, _)| latest[*place].status()).find(|status| wanted(*status))
        };
        let waited = own().filter_map(|(_, since)| *since).min().map(|since| now_ns.saturating_sub(since));
        Some(
            match (find(|status| matches!(status, Status::Failed | Status::Lost | Status::Malformed)), waited)
            {
                (Some(status), _) => Answer::Faulty(status),
                (None, Some(ns)) if Duration::from_nanos(ns) >= GPU_DEADLINE => Answer::Late,
                (None, Some(_)) => Answer::Withheld(Status::Busy),
                (None, None) if find(Status::has_value).is_some() => Answer::Given,
                (None, None) => Answer::Withheld(find(|_| true)?),
            },
        )
    }
}
