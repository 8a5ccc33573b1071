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
use super::readers::{Frame, Readers};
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
        self.write(&mut out, &frame, &jobs).expect("a String takes any text");
        self.estimates = frame.estimates;
        out
    }

    fn write(&self, out: &mut String, sample: &Frame, jobs: &[Entry]) -> fmt::Result {
        let (events, frame) = (&self.events, &sample.readings[..self.events.len()]);
        let lost = self.lost_devices(frame);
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
        self.health.iter().try_for_each(|health| health.write(out, &lost))?;
        write_jobs(out, &self.node, jobs, &sample.counters, &lost)?;
        let present =
            self.info_labels.iter().zip(&lost).filter(|(_, lost)| !**lost).map(|(labels, _)| (labels, 1));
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

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use smitap::{Fault, Field, Options, Simulation};

    use super::super::{DEFAULT_EVENTS, events_of};
    use super::*;

    fn start(simulation: &Simulation, names: &[&str]) -> Result<Page> {
        let options =
            Options::default().simulation(simulation.clone()).define("power_watts=1").define("devices=1");
        let node = Smitap::open_with(&options)?;
        let health = (names.len() >= DEFAULT_EVENTS.len()).then(|| Health::new(&node, None));
        Page::start(&node, events_of(&node, names.iter().copied())?, health, Duration::from_millis(5))
    }

    fn wait_for(page: &mut Page, wanted: impl Fn(&str) -> bool) -> String {
        let began = Instant::now();
        loop {
            let text = page.render();
            if wanted(&text) {
                return text;
            }
            assert!(began.elapsed() < Duration::from_secs(30), "{text}");
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    fn series<'a>(text: &'a str, name: &str) -> Vec<&'a str> {
        text.lines().filter_map(|line| line.strip_prefix(name)).collect()
    }

    fn value(text: &str, name: &str) -> f64 {
        series(text, name)[0].rsplit(' ').next().unwrap().parse().unwrap()
    }

    #[test]
    fn values_are_in_base_units_and_a_package_has_one_series() {
        let simulation: Simulation = "mi250x:4".parse().unwrap();
        simulation.pin(2, Field::average_socket_power, Some(432));
        simulation.pin(3, Field::average_gfx_activity, Some(7));
        simulation.pin(3, Field::current_gfxclk, Some(1700));
        simulation.pin(1, Field::temperature_hotspot, Some(0xffff));
        let text = start(&simulation, &[&DEFAULT_EVENTS[..], &["power"]].concat()).unwrap().render();
        for line in [
            r#"smitap_power_watts{device="2",pci="0000:45:00.0",package="1",partition="0"} 432"#,
            r#"smitap_gfx_activity_ratio{device="3",pci="0000:65:00.0",package="1",partition="0"} 0.07"#,
            r#"smitap_clock_hertz{device="3",pci="0000:65:00.0",package="1",partition="0",clk="sys"} 1700000000"#,
            "# TYPE smitap_energy_joules_total counter",
        ] {
            assert!(text.lines().any(|found| found == line), "{line} is not in\n{text}");
        }
        assert_eq!(
            [series(&text, "smitap_power_watts").len(), series(&text, "smitap_energy_joules_total").len()],
            [2, 2]
        );
        assert_eq!(series(&text, "smitap_sensor_temperature_celsius").len(), 4 * 3 - 1);
        assert!(!text.contains("smitap_throttled_cycles") && !text.contains("smitap_estimated{"), "{text}");
    }

    #[test]
    fn a_gpu_that_disappears_loses_its_series_until_it_returns() {
        let simulation: Simulation = "mi300x:2".parse().unwrap();
        let mut page = start(&simulation, &[&DEFAULT_EVENTS[..], &["vram_share"]].concat()).unwrap();
        let count = |text: &str, gpu: &str| text.matches(&format!("pci=\"0000:{gpu}:00.0\"")).count();
        let before = count(&page.render(), "25");
        assert!(before > 15);

        simulation.set_fault(1, Some(Fault::Removed));
        let text = wait_for(&mut page, |text| count(text, "25") == 0 && count(text, "05") == before);
        assert_eq!(
            series(&text, "smitap_devices"),
            [r#"{state="present"} 1"#, r#"{state="lost"} 1"#, r#"{state="failed"} 0"#]
        );
        simulation.set_fault(1, None);
        wait_for(&mut page, |text| count(text, "25") == before && !text.contains("smitap_estimated{"));
    }

    #[test]
    fn totals_start_from_zero_so_that_a_restart_shows_no_rise() {
        let simulation: Simulation = "mi210:1".parse().unwrap();
        simulation.set_clock(Duration::from_secs(5000));
        simulation.set_file(0, "ras/umc_err_count", "ue: 3\nce: 0\n");
        let mut page = start(&simulation, &["energy", "ecc_total_uncorrectable"]).unwrap();
        let values = |text: &str| {
            ["energy_joules_total", "ecc_errors_total", "ecc_errors_lifetime"]
                .map(|name| series(text, &format!("smitap_{name}"))[0].rsplit(' ').next().unwrap().to_owned())
        };
        assert_eq!(values(&page.render()), ["0", "0", "3"]);
        simulation.set_file(0, "ras/umc_err_count", "ue: 5\nce: 0\n");
        wait_for(&mut page, |text| values(text) == ["0", "2", "5"]);
    }

    #[test]
    fn a_gpu_whose_firmware_hangs_is_failed_until_it_answers() {
        let simulation: Simulation = "mi300x:2".parse().unwrap();
        let mut page = start(&simulation, &DEFAULT_EVENTS).unwrap();
        for errno in [libc::ETIME, libc::EREMOTEIO, libc::EACCES] {
            simulation.fail_file(1, "gpu_metrics", errno);
            wait_for(&mut page, |text| text.contains("smitap_devices{state=\"failed\"} 1"));
            simulation.restore_table(1);
            wait_for(&mut page, |text| text.contains("smitap_devices{state=\"present\"} 2"));
        }
    }

    #[test]
    fn nothing_is_read_between_scrapes_and_error_counts_only_now_and_then() {
        let simulation: Simulation = "mi300x:1".parse().unwrap();
        let node = Smitap::open_with(&Options::default().simulation(simulation.clone())).unwrap();
        let interval = Duration::from_millis(100);
        let mut page = Page::start(
            &node,
            events_of(&node, DEFAULT_EVENTS).unwrap(),
            Some(Health::new(&node, None)),
            interval,
        )
        .unwrap();
        wait_for(&mut page, |text| text.contains("smitap_power_watts") && text.contains("smitap_ecc_errors"));
        let reads = || ["gpu_metrics", "ras/umc_err_count"].map(|file| simulation.reads(0, file));
        let [tables, counts] = reads();
        std::thread::sleep(4 * interval);
        assert_eq!(reads(), [tables, counts]);
        assert!(page.render().contains("smitap_ecc_errors_total"));
        assert_eq!(reads(), [tables + 1, counts]);
    }

    #[test]
    fn a_stuck_gpu_loses_its_values_and_holds_up_no_scrape() {
        let simulation: Simulation = "mi300x:3".parse().unwrap();
        let mut page = start(&simulation, &DEFAULT_EVENTS).unwrap();
        simulation.set_fault(1, Some(Fault::Slow(Duration::from_secs(3600))));
        let powers = |text: &str| {
            series(text, "smitap_power_watts").iter().map(|line| &line[9..10]).collect::<String>()
        };
        let text = wait_for(&mut page, |text| powers(text) == "02");
        assert!(value(&text, "smitap_sampler_missed_total") > 0.0);
        assert!(value(&text, "smitap_sampler_frame_age_seconds") > 0.25);
    }

    #[test]
    fn a_slow_gpu_is_still_served() {
        let simulation: Simulation = "mi300x:1".parse().unwrap();
        let mut page = start(&simulation, &["power"]).unwrap();
        simulation.set_fault(0, Some(Fault::Slow(Duration::from_millis(400))));
        simulation.pin(0, Field::curr_socket_power, Some(123));
        wait_for(&mut page, |text| text.contains("partition=\"0\"} 123\n"));
    }

    #[test]
    fn a_reset_between_two_scrapes_stays_visible() {
        let simulation: Simulation = "mi300x:1".parse().unwrap();
        simulation.set_clock(Duration::from_secs(5000));
        let mut page = start(&simulation, &["energy"]).unwrap();
        let steps = |text: &str| value(text, "smitap_estimated_steps_total");
        assert_eq!(steps(&wait_for(&mut page, |text| text.contains("steps_total"))), 0.0);
        simulation.set_fault(0, Some(Fault::Resetting { old_driver: false }));
        simulation.set_fault(0, None);
        simulation.advance(Duration::from_secs(15));
        let text = wait_for(&mut page, |text| text.contains("smitap_estimated{"));
        let joules = value(&text, "smitap_energy_joules_total");
        assert!((15.0 * 468.0..15.0 * 572.0).contains(&joules), "{text}");
        simulation.advance(Duration::from_secs(15));
        assert!(
            steps(&wait_for(&mut page, |text| text.contains("steps_total")
                && !text.contains("smitap_estimated{")))
                >= 1.0
        );
    }

    #[test]
    fn energy_without_a_counter_is_integrated_between_scrapes() {
        let simulation: Simulation = "mi100:1".parse().unwrap();
        simulation.set_clock(Duration::from_secs(5000));
        simulation.pin(0, Field::average_socket_power, Some(100));
        let mut page = start(&simulation, &["energy"]).unwrap();
        wait_for(&mut page, |text| text.contains("smitap_energy_joules_total"));
        // A burst that neither scrape sees, of 400 J above the 300 J that the two would suggest.
        for watts in [300, 300, 100] {
            simulation.pin(0, Field::average_socket_power, Some(watts));
            simulation.advance(Duration::from_secs(1));
            let (reads, began) = (simulation.reads(0, "gpu_metrics"), Instant::now());
            while simulation.reads(0, "gpu_metrics") < reads + 2 {
                assert!(began.elapsed() < Duration::from_secs(30));
                std::thread::sleep(Duration::from_millis(5));
            }
        }
        let text = wait_for(&mut page, |text| text.contains("smitap_energy_joules_total"));
        assert!((value(&text, "smitap_energy_joules_total") - 700.0).abs() <= 100.0, "{text}");
        assert!(
            matches!(series(&text, "smitap_estimated{")[..], [line] if line.ends_with(r#"event="energy"} 1"#))
        );
    }

    #[test]
    fn text_from_a_device_is_escaped() {
        let simulation: Simulation = "radeon".parse().unwrap();
        simulation.set_file(0, "product_name", "A\"} 1 \\ b\n");
        let text = start(&simulation, &["power"]).unwrap().render();
        assert!(text.contains(r#"name="A\"} 1 \\ b","#), "{text}");
        assert_eq!(escaped("a\nb\rc\"", false), "a\\nb\u{fffd}c\"");
    }

    #[test]
    fn what_cannot_be_a_metric_is_refused() {
        for (names, cause) in [
            (&["power", "power_watts"][..], "as smitap_power_watts, which is taken"),
            (&["devices"], "which is taken"),
            (&["vbios_version_hash"], "is text"),
        ] {
            let error = start(&"mi210:1".parse().unwrap(), names).err().unwrap().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
