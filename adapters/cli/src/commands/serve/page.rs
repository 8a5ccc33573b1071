//! The text of `/metrics`.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::time::Duration;

use anyhow::Result;
use smitap::{Category, Device, Event, Kind, Reading, Smitap, Status, now_ns};

use super::health::Health;
use super::jobs::write_jobs;
use super::naming::{Naming, served_as};
use super::readers::{Readers, Scrape};
use super::text::{escaped, labels, write_family};
use crate::commands::job::ledger::{Entry, Ledger, boot_of};
use crate::global::Usage;
use crate::monitor::FIRST_STEPS;

/// How the names of the page's own metrics start. No event may take one.
const OWN_NAMES: [&str; 4] = ["smitap_sampler_", "smitap_job_", "smitap_devices", "smitap_estimated"];
const OWN_FAMILIES: [&str; 2] = ["smitap_health", "smitap_throttled_ratio"];

struct Family {
    /// The event that gave it its name, to tell of a clash.
    first: Event,
    help: String,
    scale: (f64, f64),
    /// Each event's place in a frame, and its labels.
    series: Vec<(usize, String)>,
}

pub struct Page {
    node: Smitap,
    /// The events that are served. A frame has those that only the checks need after them.
    events: Vec<Event>,
    health: Option<Health>,
    readers: Readers,
    ledger: Ledger,
    boot: String,
    period: Duration,
    families: BTreeMap<String, Family>,
    /// For each counter, its first value. Served totals count from there: Prometheus takes a total that falls to have
    /// started from zero, and after a restart it would find the hardware's whole total as a rise.
    origins: Vec<OnceCell<i64>>,
    /// For each event, the labels that name it, and its count of estimates at the previous scrape.
    event_labels: Vec<String>,
    estimates: Vec<u64>,
    /// For each device.
    info_labels: Vec<String>,
}

impl Page {
    /// The events are all different.
    pub fn start(
        node: &Smitap,
        events: Vec<Event>,
        mut health: Option<Health>,
        period: Duration,
    ) -> Result<Self> {
        let (mut families, mut series) = (BTreeMap::new(), HashSet::new());
        for (slot, event) in events.iter().enumerate() {
            let device = event.device().map(|device| &node.devices()[device]);
            let Naming { family: name, help, labels: indices, scale } = Naming::of(event, device);
            if event.kind() == Kind::Text {
                return Err(
                    Usage(format!("{} is text, and a Prometheus metric is a number", event.name())).into()
                );
            }
            let new =
                || Family { first: event.clone(), help: escaped(&help, false), scale, series: Vec::new() };
            let family = families.entry(name.clone()).or_insert_with(new);
            let identity =
                |event: &Event| event.key().map(|key| served_as(key.metric())).ok_or(event.name().to_owned());
            if identity(&family.first) != identity(event)
                || OWN_NAMES.iter().any(|own| name.starts_with(own))
                || OWN_FAMILIES.contains(&&*name)
            {
                return Err(
                    Usage(format!("{} would be served as {name}, which is taken", event.name())).into()
                );
            }
            // On a discrete GPU, `memory_used` and `mem_usage_VRAM` are one series.
            let labels = labels(device, &indices);
            if series.insert((name, labels.clone())) {
                family.series.push((slot, labels));
            }
        }
        let driver = node.driver_version().unwrap_or_default();
        let info = |device: &Device| {
            let unique_id = device.unique_id.map(|id| format!("{id:016x}"));
            let facts = [
                ("name", device.name.clone()),
                ("arch", device.arch.clone().unwrap_or_default()),
                ("unique_id", unique_id.unwrap_or_default()),
                ("driver", driver.clone()),
                ("simulated", node.is_simulated().to_string()),
            ];
            labels(Some(device), &facts)
        };
        let info_labels = node.devices().iter().map(info).collect();
        let named = |event: &Event| {
            labels(event.device().map(|device| &node.devices()[device]), &[("event", event.name().into())])
        };
        let mut read = events.clone();
        health.iter_mut().for_each(|health| health.place_among(&mut read));
        let mut page = Self {
            node: node.clone(),
            origins: vec![OnceCell::new(); events.len()],
            event_labels: events.iter().map(named).collect(),
            estimates: vec![0; events.len()],
            readers: Readers::start(node, &read, period)?,
            health,
            events,
            ledger: Ledger::from_environment(),
            boot: boot_of(node),
            period,
            families,
            info_labels,
        };
        // This takes the origins from the first frame.
        page.render();
        // With a few more frames, the first scrape has every check.
        if let Some(health) = &mut page.health {
            for step in FIRST_STEPS {
                std::thread::sleep(step);
                health.add(&page.readers.frame(now_ns()));
            }
        }
        Ok(page)
    }

    /// For each device, whether its GPU is gone: something of it is lost, and only constants and error counts, which
    /// may be a minute old, have values.
    fn lost_devices(&self, frame: &[Reading]) -> Vec<bool> {
        let mut gpus = BTreeMap::<_, (bool, bool)>::new();
        for (event, reading) in self.events.iter().zip(frame) {
            if let Some(device) = event.device() {
                let (lost, alive) = gpus.entry(self.node.devices()[device].pci).or_default();
                *lost |= reading.status() == Status::Lost;
                let is_live = event.kind() != Kind::Constant && event.category() != Category::Ras;
                *alive |= reading.value().is_some() && is_live && event.key().is_some();
            }
        }
        self.node.devices().iter().map(|device| gpus.get(&device.pci) == Some(&(true, false))).collect()
    }

    pub fn render(&mut self) -> String {
        let mut jobs = self.ledger.entries();
        jobs.retain(|job| job.boot == self.boot);
        let frame = self.readers.frame(jobs.iter().map(Entry::changed_ns).max().unwrap_or(0));
        self.health.iter_mut().for_each(|health| health.add(&frame));
        let mut out = String::with_capacity(192 * self.events.len() + 4096);
        let lost = self.lost_devices(&frame.readings);
        self.write(&mut out, &frame, &jobs, &lost).expect("a String takes any text");
        out.extend(self.health.as_mut().map(|health| health.text(&lost)));
        self.estimates = frame.estimates;
        out
    }

    fn write(&self, out: &mut String, sample: &Scrape, jobs: &[Entry], lost: &[bool]) -> fmt::Result {
        let (events, frame) = (&self.events, &sample.readings[..self.events.len()]);
        let value = |slot: usize| {
            frame[slot].value().filter(|_| events[slot].device().is_none_or(|device| !lost[device]))
        };

        let since_start = |slot: usize| {
            let is_counter = events[slot].kind() == Kind::Counter;
            value(slot).map(|value| {
                if is_counter {
                    value.saturating_sub(*self.origins[slot].get_or_init(|| value))
                } else {
                    value
                }
            })
        };
        for (name, Family { first, help, scale: (times, over), series }) in &self.families {
            let values = |value: &dyn Fn(usize) -> Option<i64>| -> Vec<_> {
                series
                    .iter()
                    .filter_map(|(slot, labels)| Some((labels, value(*slot)? as f64 * times / over)))
                    .collect()
            };
            write_family(out, name, help, values(&since_start))?;
            if let (Some(stem), Category::Ras) = (name.strip_suffix("_total"), first.category()) {
                let help = format!("{help} This includes those before the server started.");
                write_family(out, &format!("{stem}_lifetime"), &help, values(&value))?;
            }
        }
        let is_estimated = |slot: &usize| {
            frame[*slot].status() == Status::Estimated || sample.estimates[*slot] > self.estimates[*slot]
        };
        let known = || (0..events.len()).filter(|slot| value(*slot).is_some());
        write_family(
            out,
            "smitap_estimated",
            "Present if an event's value has been worked out, and not measured, since the previous scrape.",
            known().filter(is_estimated).map(|slot| (&self.event_labels[slot], 1)),
        )?;
        let counters = known().filter(|slot| events[*slot].kind() == Kind::Counter);
        write_family(
            out,
            "smitap_estimated_steps_total",
            "The steps of a counter that were worked out and not measured.",
            counters.map(|slot| (&self.event_labels[slot], sample.estimates[slot])),
        )?;
        write_jobs(out, &self.node, jobs, &sample.counters, lost)?;
        let present =
            self.info_labels.iter().zip(lost).filter(|(_, lost)| !**lost).map(|(labels, _)| (labels, 1));
        write_family(out, "smitap_device_info", "A GPU, or a partition of one, that is present.", present)?;

        let version =
            [("version", env!("CARGO_PKG_VERSION").into()), ("source", self.node.source().to_string())];
        write_family(
            out,
            "smitap_build_info",
            "This server's version and source.",
            [(labels(None, &version), 1)],
        )?;
        let gone = lost.iter().filter(|lost| **lost).count();
        let failing = events.iter().zip(frame).filter(|(_, reading)| reading.status() == Status::Failed);
        let failing: HashSet<_> =
            failing.filter_map(|(event, _)| Some(self.node.devices()[event.device()?].pci)).collect();
        let failed = self
            .node
            .devices()
            .iter()
            .filter(|device| failing.contains(&device.pci) && !lost[device.index])
            .count();
        let states = [("present", lost.len() - gone - failed), ("lost", gone), ("failed", failed)];
        let states = states.map(|(state, count)| (labels(None, &[("state", state.into())]), count));
        write_family(
            out,
            "smitap_devices",
            "The devices that were found at the start, by their state now.",
            states,
        )?;
        let statuses = Status::ALL.map(|status| {
            (
                labels(None, &[("status", status.to_string())]),
                frame.iter().filter(|reading| reading.status() == status).count(),
            )
        });
        write_family(
            out,
            "smitap_sampler_readings",
            "The readings of the latest frame, by status.",
            statuses,
        )?;
        let health = [
            ("frames_total", "Scrapes for which the GPUs were read.", sample.number as f64),
            ("missed_total", "Scrapes for which a GPU did not answer in time.", sample.missed as f64),
            ("period_seconds", "The least time between two reads.", self.period.as_secs_f64()),
            ("frame_age_seconds", "The longest time since a GPU has answered.", sample.age.as_secs_f64()),
        ];
        health.into_iter().try_for_each(|(name, help, value)| {
            write_family(out, &format!("smitap_sampler_{name}"), help, [("", value)])
        })
    }
}
