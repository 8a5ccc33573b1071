//! Turns frames and surveys into what the screen shows.

use std::time::Duration;

use smitap::job::Launch;
use smitap::{Event, Reading, Smitap, Status, Verdict, now_ns};

use super::alarms;
use super::feeds::Survey;
use super::joules::Joules;
use crate::monitor::{self, Window, census};
use crate::render::top::{DeviceRow, Gauges, Quantity, View};

/// The findings and checks rest on the frames of several seconds. So once there are those, they are made only this often,
/// and whenever a reading's status changes.
const CHECKS_EVERY_NS: u64 = 3_000_000_000;

pub struct State {
    pub view: View,
    node: Smitap,
    /// For each sampled event, its device and what it is on the screen.
    quantities: Vec<Option<(usize, Quantity)>>,
    sampled: Window,
    /// The counts of errors and bad pages, once they have been read.
    counted: Option<Window>,
    driverless: Vec<String>,
    /// The time of the frame from which the checks are due again.
    checks_due_ns: u64,
    /// The times of the first and the latest frame.
    span_ns: Option<(u64, u64)>,
    joules: Joules,
}

/// Sets `whole` to the sums or means of several devices' figures. A figure that lacks a device's value is an estimate.
fn add_up(whole: &mut Gauges, parts: &[DeviceRow]) {
    for quantity in Quantity::ALL {
        let readings = || parts.iter().filter_map(|row| row.gauges.get(quantity));
        let values = || readings().filter_map(Reading::value);
        let sum = values().reduce(i64::saturating_add);
        let value = match quantity {
            Quantity::Temperature => values().max(),
            Quantity::Activity | Quantity::Clock => sum.map(|sum| sum / values().count() as i64),
            _ => sum,
        };
        let is_exact = readings().all(|reading| reading.status() == Status::Ok);
        // Without a value, the first part's status says why.
        let reading =
            value.map(if is_exact { Reading::ok } else { Reading::estimated }).or(readings().next());
        reading.inspect(|reading| whole.set(quantity, *reading));
    }
}

impl State {
    pub fn new(node: &Smitap, events: &[Event], period: Duration) -> anyhow::Result<Self> {
        Ok(Self {
            view: View::new(Launch::current().host, node.is_simulated(), node.devices(), period),
            node: node.clone(),
            quantities: events.iter().map(|event| event.device().zip(Quantity::of(event.name()))).collect(),
            sampled: Window::new(events.to_vec()),
            counted: None,
            driverless: census::driverless(node.is_simulated()),
            checks_due_ns: 0,
            span_ns: None,
            joules: Joules::new(node, events, period)?,
        })
    }

    pub fn add_survey(&mut self, survey: Survey) {
        (self.view.processes, self.view.unlisted) = (Some(survey.processes), survey.unlisted);
        if let Some((events, readings)) = survey.counts {
            self.counted.get_or_insert_with(|| Window::new(events)).push(now_ns(), readings);
            self.judge();
        }
    }

    pub fn add_frame(&mut self, time_ns: u64, readings: Vec<Reading>) {
        let (start_ns, before_ns) = self.span_ns.unwrap_or((time_ns, time_ns));
        self.span_ns = Some((start_ns, time_ns));
        self.view.elapsed = Duration::from_nanos(time_ns.saturating_sub(start_ns));
        for (place, &reading) in self.quantities.iter().zip(&readings) {
            place.inspect(|&(device, quantity)| self.view.devices[device].gauges.set(quantity, reading));
        }
        let packages = self.joules.add_frame(time_ns, &readings);
        self.view.energy = packages.iter().map(|(_, energy)| *energy).sum();
        for (device, energy) in packages {
            let status = if energy.verdict().intersects(Verdict::ESTIMATED | Verdict::INTERRUPTED) {
                Status::Estimated
            } else {
                Status::Ok
            };
            let used = energy.joules().map(|joules| Reading::from_parts((joules * 1e6) as i64, status));
            used.inspect(|used| self.view.devices[device].gauges.set(Quantity::Energy, *used));
        }
        let View { node, devices, partitioned, period, .. } = &mut self.view;
        add_up(node, devices);
        partitioned.iter_mut().for_each(|(members, whole)| add_up(whole, &devices[members.clone()]));
        // A column of a chart is one period, so the ticks without a frame, as during Ctrl-Z, stay empty.
        let ticks = Duration::from_nanos(time_ns.saturating_sub(before_ns)).div_duration_f64(*period).round();
        let wholes = partitioned.iter_mut().map(|(_, whole)| whole).chain([node]);
        for gauges in devices.iter_mut().map(|row| &mut row.gauges).chain(wholes) {
            gauges.remember((ticks as usize).saturating_sub(1));
        }
        let is_due = time_ns >= self.checks_due_ns
            || time_ns < start_ns + CHECKS_EVERY_NS
            || !self.sampled.has_statuses_of(&readings);
        self.sampled.push(time_ns, readings);
        if is_due {
            self.judge();
        }
    }

    fn judge(&mut self) {
        let Some((_, latest_ns)) = self.span_ns else { return };
        let windows: Vec<_> = [&self.sampled].into_iter().chain(&self.counted).collect();
        let (devices, gpus) = (self.node.devices(), monitor::figures(&self.node, &windows));
        for (row, gpu) in self.view.devices.iter_mut().zip(&gpus) {
            row.throttling = gpu.throttling().first().copied();
        }
        let mut checks = monitor::checks(&self.node, &windows, &gpus);
        checks.push(census::judge(devices, None, &self.driverless));
        self.view.alarms = alarms::of(devices, &gpus, &checks);
        self.checks_due_ns = latest_ns + CHECKS_EVERY_NS;
    }
}
