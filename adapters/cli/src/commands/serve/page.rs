//! The text of `/metrics`. It is made from the sampler's latest frame, so a scrape never waits for a GPU.

use std::collections::{BTreeMap, HashSet};
use std::fmt::{self, Display, Write};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Result;
use smitap::{Category, Device, Event, Kind, Reading, Sampler, Smitap, Status};

use super::naming::{Naming, served_as};
use crate::global::Usage;

/// A frame that is this much overdue is of a sampler that has stalled, and its values are not served.
const OVERDUE: Duration = Duration::from_secs(10);

/// How the names of the page's own metrics start. No event may take one.
const OWN_NAMES: [&str; 3] = ["smitap_sampler_", "smitap_devices", "smitap_estimated"];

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
    sampler: Sampler,
    period: Duration,
    families: BTreeMap<String, Family>,
    /// For each counter, its first value. Served totals count from there: Prometheus takes a total that falls to have
    /// started from zero, and after a restart it would find the hardware's whole total as a rise.
    origins: Vec<OnceLock<i64>>,
    /// For each device.
    info_labels: Vec<String>,
}

/// Escapes a label's value, or without `quotes` a help text. The format has no way to write other controls.
fn escaped(text: &str, quotes: bool) -> String {
    let text = text.replace('\\', "\\\\").replace('\n', "\\n").replace(char::is_control, "\u{fffd}");
    if quotes { text.replace('"', "\\\"") } else { text }
}

/// `{a="1",b="2"}`, with those of the device first; nothing if there are none.
fn labels(device: Option<&Device>, others: &[(&str, String)]) -> String {
    let of_device = device.map(|Device { index, pci, package, partition, .. }| {
        let values: [&dyn Display; 4] = [index, pci, package, partition];
        ["device", "pci", "package", "partition"].into_iter().zip(values.map(ToString::to_string))
    });
    let all = of_device.into_iter().flatten().chain(others.iter().cloned());
    let pairs: Vec<_> = all.map(|(name, value)| format!("{name}=\"{}\"", escaped(&value, true))).collect();
    if pairs.is_empty() { String::new() } else { format!("{{{}}}", pairs.join(",")) }
}

/// Writes a metric with its series, or nothing if it has none.
fn write_family(
    out: &mut String,
    name: &str,
    help: &str,
    series: impl IntoIterator<Item = (impl Display, impl Display)>,
) -> fmt::Result {
    let mut series = series.into_iter().peekable();
    if series.peek().is_some() {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        writeln!(out, "# HELP {name} {help}\n# TYPE {name} {kind}")?;
    }
    series.try_for_each(|(labels, value)| writeln!(out, "{name}{labels} {value}"))
}

impl Page {
    /// Starts sampling the events, which are all different.
    pub fn start(node: &Smitap, events: Vec<Event>, period: Duration) -> Result<Self> {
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
            if identity(&family.first) != identity(event) || OWN_NAMES.iter().any(|own| name.starts_with(own))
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
        let page = Self {
            node: node.clone(),
            origins: vec![OnceLock::new(); events.len()],
            sampler: node.sampler_of(events, period)?,
            period,
            families,
            info_labels,
        };
        // This takes the origins from the first frame.
        page.render(smitap::now_ns());
        Ok(page)
    }

    /// For each device, whether its GPU is gone: something of it is lost, and only constants have values.
    fn lost_devices(&self, frame: &[Reading]) -> Vec<bool> {
        let mut gpus = BTreeMap::<_, (bool, bool)>::new();
        for (event, reading) in self.sampler.events().iter().zip(frame) {
            if let Some(device) = event.device() {
                let (lost, alive) = gpus.entry(self.node.devices()[device].pci).or_default();
                *lost |= reading.status() == Status::Lost;
                *alive |=
                    reading.value().is_some() && event.kind() != Kind::Constant && event.key().is_some();
            }
        }
        self.node.devices().iter().map(|device| gpus.get(&device.pci) == Some(&(true, false))).collect()
    }

    pub fn render(&self, now_ns: u64) -> String {
        let mut out = String::with_capacity(128 * self.sampler.events().len() + 4096);
        self.write(&mut out, now_ns).expect("a String takes any text");
        out
    }

    fn write(&self, out: &mut String, now_ns: u64) -> fmt::Result {
        let events = self.sampler.events();
        let mut frame = vec![Reading::PENDING; events.len()];
        let stamp = self.sampler.latest(&mut frame).ok();
        let age = stamp.map(|stamp| Duration::from_nanos(now_ns.saturating_sub(stamp.time_ns)));
        if age.is_none_or(|age| age > self.period + OVERDUE) {
            frame.fill(Reading::PENDING);
        }
        let lost = self.lost_devices(&frame);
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
        let estimates =
            events.iter().zip(&frame).filter(|(_, reading)| reading.status() == Status::Estimated);
        let estimates = estimates.map(|(event, _)| {
            let device = event.device().map(|device| &self.node.devices()[device]);
            (labels(device, &[("event", event.name().into())]), 1)
        });
        write_family(
            out,
            "smitap_estimated",
            "Present while an event's value is worked out and not measured.",
            estimates,
        )?;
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
        let failing = events.iter().zip(&frame).filter(|(_, reading)| reading.status() == Status::Failed);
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
            ("frames_total", "Frames sampled.", stamp.map(|stamp| stamp.number as f64)),
            ("missed_total", "Periods that passed without a frame.", Some(self.sampler.missed() as f64)),
            ("period_seconds", "The time between frames.", Some(self.period.as_secs_f64())),
            ("frame_age_seconds", "The time since the latest frame.", age.map(|age| age.as_secs_f64())),
        ];
        health.into_iter().try_for_each(|(name, help, value)| {
            write_family(out, &format!("smitap_sampler_{name}"), help, value.map(|value| ("", value)))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use smitap::{Fault, Field, Options, Simulation, now_ns};

    use super::super::{DEFAULT_EVENTS, events_of};
    use super::*;

    fn start(simulation: &Simulation, names: &[&str]) -> Result<Page> {
        let options =
            Options::default().simulation(simulation.clone()).define("power_watts=1").define("devices=1");
        let node = Smitap::open_with(&options)?;
        Page::start(&node, events_of(&node, names.iter().copied())?, Duration::from_millis(5))
    }

    fn wait_for(page: &Page, wanted: impl Fn(&str) -> bool) -> String {
        let began = Instant::now();
        loop {
            let text = page.render(now_ns());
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

    #[test]
    fn values_are_in_base_units_and_a_package_has_one_series() {
        let simulation: Simulation = "mi250x:4".parse().unwrap();
        simulation.pin(2, Field::average_socket_power, Some(432));
        simulation.pin(3, Field::average_gfx_activity, Some(7));
        simulation.pin(3, Field::current_gfxclk, Some(1700));
        simulation.pin(1, Field::temperature_hotspot, Some(0xffff));
        let text = start(&simulation, &[&DEFAULT_EVENTS[..], &["power"]].concat()).unwrap().render(now_ns());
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
        assert!(!text.contains("smitap_throttled") && !text.contains("smitap_estimated"), "{text}");
    }

    #[test]
    fn a_gpu_that_disappears_loses_its_series_until_it_returns() {
        let simulation: Simulation = "mi300x:2".parse().unwrap();
        let page = start(&simulation, &[&DEFAULT_EVENTS[..], &["vram_share"]].concat()).unwrap();
        let count = |text: &str, gpu: &str| text.matches(&format!("pci=\"0000:{gpu}:00.0\"")).count();
        let before = count(&page.render(now_ns()), "25");
        assert!(before > 15);

        simulation.set_fault(1, Some(Fault::Removed));
        let text = wait_for(&page, |text| count(text, "25") == 0 && count(text, "05") == before);
        assert_eq!(
            series(&text, "smitap_devices"),
            [r#"{state="present"} 1"#, r#"{state="lost"} 1"#, r#"{state="failed"} 0"#]
        );
        simulation.set_fault(1, None);
        wait_for(&page, |text| count(text, "25") == before && !text.contains("smitap_estimated"));
    }

    #[test]
    fn totals_start_from_zero_so_that_a_restart_shows_no_rise() {
        let simulation: Simulation = "mi210:1".parse().unwrap();
        simulation.set_clock(Duration::from_secs(5000));
        simulation.set_file(0, "ras/umc_err_count", "ue: 3\nce: 0\n");
        let page = start(&simulation, &["energy", "ecc_total_uncorrectable"]).unwrap();
        let values = |text: &str| {
            ["energy_joules_total", "ecc_errors_total", "ecc_errors_lifetime"]
                .map(|name| series(text, &format!("smitap_{name}"))[0].rsplit(' ').next().unwrap().to_owned())
        };
        assert_eq!(values(&page.render(now_ns())), ["0", "0", "3"]);
        simulation.set_file(0, "ras/umc_err_count", "ue: 5\nce: 0\n");
        wait_for(&page, |text| values(text) == ["0", "2", "5"]);
    }

    #[test]
    fn a_gpu_whose_firmware_hangs_is_failed_until_it_answers() {
        let simulation: Simulation = "mi300x:2".parse().unwrap();
        let page = start(&simulation, &DEFAULT_EVENTS).unwrap();
        for errno in [libc::ETIME, libc::EREMOTEIO, libc::EACCES] {
            simulation.fail_file(1, "gpu_metrics", errno);
            wait_for(&page, |text| text.contains("smitap_devices{state=\"failed\"} 1"));
            simulation.restore_table(1);
            wait_for(&page, |text| text.contains("smitap_devices{state=\"present\"} 2"));
        }
    }

    #[test]
    fn estimates_are_marked_and_a_stalled_sampler_serves_no_values() {
        let page = start(&"mi100:1".parse().unwrap(), &["energy", "power"]).unwrap();
        let text = page.render(now_ns());
        assert!(
            matches!(series(&text, "smitap_estimated")[..], [line] if line.ends_with(r#"event="energy"} 1"#))
        );
        let late = page.render(now_ns() + 60_000_000_000);
        assert!(!late.contains("smitap_power_watts") && late.contains("smitap_sampler_frame_age_seconds "));
    }

    #[test]
    fn text_from_a_device_is_escaped() {
        let simulation: Simulation = "radeon".parse().unwrap();
        simulation.set_file(0, "product_name", "A\"} 1 \\ b\n");
        let text = start(&simulation, &["power"]).unwrap().render(now_ns());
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
