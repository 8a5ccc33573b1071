//! Turns frames and surveys into what the screen shows.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use smitap::findings::{GpuFigures, of_gpus};
use smitap::job::Launch;
use smitap::{Event, Reading, Smitap, Status};

use super::feeds::Survey;
use crate::render::top::{Gauges, Quantity, View};

/// Findings are about this much of the past, or about the least number of frames if that is more.
const WINDOW_NS: u64 = 10_000_000_000;
const WINDOW_FRAMES: std::ops::RangeInclusive<usize> = 4..=50;

pub struct State {
    pub view: View,
    events: Vec<Event>,
    /// For each event, what it is on the screen.
    quantities: Vec<Option<Quantity>>,
    window: VecDeque<(u64, Vec<Reading>)>,
    start_ns: Option<u64>,
    /// For each device, its package's first total of energy, and whether every one since was measured.
    energies: Vec<(Option<i64>, bool)>,
    /// The first and the latest value of each count of errors.
    errors: HashMap<Event, (i64, i64)>,
}

impl State {
    pub fn new(node: &Smitap, events: &[Event], period: Duration) -> Self {
        Self {
            view: View::new(Launch::current().host, node.is_simulated(), node.devices(), period),
            events: events.to_vec(),
            quantities: events.iter().map(|event| Quantity::of(event.name())).collect(),
            window: VecDeque::new(),
            start_ns: None,
            energies: vec![(None, true); node.devices().len()],
            errors: HashMap::new(),
        }
    }

    pub fn add_survey(&mut self, survey: Survey) {
        (self.view.processes, self.view.unlisted) = (Some(survey.processes), survey.unlisted);
        for (event, count) in
            survey.errors.into_iter().filter_map(|(event, read)| Some((event, read.value()?)))
        {
            self.errors.entry(event).or_insert((count, count)).1 = count;
        }
    }

    pub fn add_frame(&mut self, time_ns: u64, readings: Vec<Reading>) {
        self.view.elapsed =
            Duration::from_nanos(time_ns.saturating_sub(*self.start_ns.get_or_insert(time_ns)));
        for ((event, quantity), &reading) in self.events.iter().zip(&self.quantities).zip(&readings) {
            let Some((device, quantity)) = event.device().zip(*quantity) else { continue };
            let gauges = &mut self.view.devices[device].gauges;
            if quantity != Quantity::Energy {
                gauges.set(quantity, reading);
                continue;
            }
            // While a GPU gives no total, the joules that it has used so far stay on the screen, as an estimate.
            let (first, measured) = &mut self.energies[device];
            *measured &= reading.status() == Status::Ok;
            let used = reading.value().map(|total| total.saturating_sub(*first.get_or_insert(total)));
            let status = if *measured { Status::Ok } else { Status::Estimated };
            let shown =
                used.or(gauges.value(quantity)).map_or(reading, |used| Reading::from_parts(used, status));
            gauges.set(quantity, shown);
        }
        self.add_up();
        self.window.push_back((time_ns, readings));
        while self.window.len() > *WINDOW_FRAMES.end()
            || self.window.len() > *WINDOW_FRAMES.start()
                && time_ns.saturating_sub(self.window[0].0) > WINDOW_NS
        {
            self.window.pop_front();
        }
        self.judge();
    }

    /// Works out the node's figures. One that lacks a device's part is an estimate.
    fn add_up(&mut self) {
        let View { node, devices, .. } = &mut self.view;
        for quantity in Quantity::ALL {
            let readings = || devices.iter().filter_map(|row| row.gauges.get(quantity));
            let values = || readings().filter_map(Reading::value);
            let sum = values().reduce(i64::saturating_add);
            let whole = match quantity {
                Quantity::Temperature => values().max(),
                Quantity::Activity | Quantity::Clock => sum.map(|sum| sum / values().count() as i64),
                _ => sum,
            };
            let is_exact = readings().all(|reading| reading.status() == Status::Ok);
            node.set(
                quantity,
                whole.map_or(Reading::PENDING, if is_exact { Reading::ok } else { Reading::estimated }),
            );
        }
        devices.iter_mut().map(|row| &mut row.gauges).chain([node]).for_each(Gauges::remember);
    }

    fn judge(&mut self) {
        let mut gpus: Vec<_> =
            (0..self.view.devices.len()).map(|device| GpuFigures::new("", device)).collect();
        for (column, event) in self.events.iter().enumerate() {
            let (Some(device), mut before) = (event.device(), Reading::PENDING) else { continue };
            for (_, readings) in &self.window {
                gpus[device].add_reading(event, readings[column], before);
                before = readings[column];
            }
        }
        for (event, (first, latest)) in &self.errors {
            event
                .device()
                .inspect(|device| gpus[*device].add_change(event.name(), latest.saturating_sub(*first)));
        }
        for (row, gpu) in self.view.devices.iter_mut().zip(&gpus) {
            row.throttling = gpu.throttling().first().copied();
        }
        self.view.findings = of_gpus(&gpus);
    }
}
