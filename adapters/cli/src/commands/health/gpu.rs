//! The checks of one GPU.

use std::time::{Duration, Instant};

use smitap::findings::{CYCLES, GpuFigures};
use smitap::{Device, Reading, Smitap, Status};
use smitap_node::event::listing::list_outside_lists;
use smitap_node::gpus::names_of;

use super::check::Verdict::{Fail, Pass, Unknown, Warn};
use super::check::{Check, Judgement};
use crate::render::text::ranges;

/// How long a GPU may be `busy`, as during a reset, before that counts as a failure.
const PATIENCE: Duration = Duration::from_secs(2);
const STEP: Duration = Duration::from_millis(50);
/// The degrees below its critical mark from which a sensor is warned of.
const HEAT_MARGIN: i64 = 5;
/// A temperature that is critical for any GPU's junction, for a sensor that states no mark.
const ALWAYS_CRITICAL: i64 = 110;
const XGMI_LANES: i64 = 16;

type Rule = fn(&Gpu) -> Result<Judgement, String>;

/// A rule that cannot tell gives the reason as its error.
const RULES: [(&str, Rule); 6] = [
    ("errors", errors),
    ("retired_pages", retired_pages),
    ("pcie_link", pcie_link),
    ("xgmi_links", xgmi_links),
    ("temperature", temperature),
    ("throttling", throttling),
];

struct Gpu<'a> {
    node: &'a Smitap,
    device: &'a Device,
}

impl Gpu<'_> {
    fn read(&self, name: &str) -> Reading {
        let set = self.node.set(&[format!("{name}:device={}", self.device.index)]);
        set.map_or(Reading::missing(smitap::Gap::Unsupported), |mut set| set.read()[0])
    }

    fn reason(&self, name: &str, status: Status) -> String {
        let event = self.node.event(&format!("{name}:device={}", self.device.index));
        event.map_or_else(|error| error.to_string(), |event| self.node.reason(&event, status))
    }

    fn value(&self, name: &str) -> Result<i64, String> {
        let reading = self.read(name);
        reading.value().ok_or_else(|| self.reason(name, reading.status()))
    }
}

pub fn check(node: &Smitap, device: &Device) -> Vec<Check> {
    let gpu = Gpu { node, device };
    let first = responds(&gpu);
    // Each further question to firmware that has hung would spin for seconds.
    let has_failed = first.0 == Fail;
    let judge = |(name, rule): (_, Rule)| {
        let judged = if has_failed { Err("the GPU does not respond".into()) } else { rule(&gpu) };
        (name, judged.unwrap_or_else(|reason| (Unknown, reason)))
    };
    let all = [("responds", first)].into_iter().chain(RULES.map(judge));
    all.map(|(name, judgement)| Check::new(Some(device.index), name, judgement)).collect()
}

fn responds(gpu: &Gpu) -> Judgement {
    let start = Instant::now();
    loop {
        // The table's header has no other source to fall back on, so it shows a fault that only the table has.
        let statuses = ["temperature", "metrics_header_size"].map(|name| gpu.read(name).status());
        let is_fault = |status: &Status| {
            matches!(status, Status::Failed | Status::Lost | Status::Busy | Status::Malformed)
        };
        return match statuses.into_iter().find(is_fault) {
            Some(Status::Busy) if start.elapsed() < PATIENCE => {
                std::thread::sleep(STEP);
                continue;
            }
            Some(status) => (Fail, format!("{status}: {}", gpu.reason("temperature", status))),
            None if statuses.iter().any(|status| status.has_value()) => (Pass, "its sensors answer".into()),
            None => (Unknown, gpu.reason("temperature", statuses[0])),
        };
    }
}

fn errors(gpu: &Gpu) -> Result<Judgement, String> {
    let uncorrectable = gpu.value("ecc_total_uncorrectable")?;
    Ok(match (uncorrectable, gpu.read("ecc_total_deferred").value()) {
        (1.., _) => (Fail, format!("uncorrectable errors since the driver loaded: {uncorrectable}")),
        (_, Some(deferred @ 1..)) => (Warn, format!("deferred errors since the driver loaded: {deferred}")),
        _ => (Pass, "no uncorrectable error".into()),
    })
}

fn retired_pages(gpu: &Gpu) -> Result<Judgement, String> {
    let bad = gpu.value("bad_page_count")?;
    if bad == 0 {
        return Ok((Pass, "no bad page".into()));
    }
    let in_use = gpu.read("memory_reserved_pages").value().map_or(0, |retired| bad - retired);
    Ok(match gpu.read("bad_page_threshold").value() {
        _ if in_use > 0 => (Fail, format!("bad pages that are not retired yet: {in_use} of {bad}")),
        Some(limit @ 1..) if bad >= limit => {
            (Fail, format!("retired pages: {bad}, and the driver's limit is {limit}"))
        }
        _ => (Warn, format!("retired pages: {bad}")),
    })
}

fn pcie_link(gpu: &Gpu) -> Result<Judgement, String> {
    let (width, widest) = (gpu.value("pcie_width")?, gpu.value("pcie_max_width")?);
    if width < widest && !gpu.device.is_instinct() {
        return Err(format!(
            "{width} of {widest} lanes, but a Radeon may have fewer, and drops lanes to save power"
        ));
    }
    let speeds = gpu.read("pcie_speed").value().zip(gpu.read("pcie_max_speed").value());
    Ok(match speeds {
        _ if width < widest => (Fail, format!("only {width} of {widest} lanes")),
        Some((speed, fastest)) if speed < fastest && gpu.device.is_instinct() => {
            (Warn, format!("only {} of {} GT/s", speed as f64 / 1e3, fastest as f64 / 1e3))
        }
        _ => (Pass, format!("all {width} lanes")),
    })
}

fn xgmi_links(gpu: &Gpu) -> Result<Judgement, String> {
    let name = |link| format!("xgmi_link_status_link={link}");
    gpu.value(&name(0))?;
    let states: Vec<_> = (0..8).map(|link| gpu.read(&name(link)).value()).collect();
    let links = |state| (0..states.len()).filter(|link| states[*link] == Some(state)).collect::<Vec<_>>();
    let (down, up) = (links(0), links(1));
    Ok(match gpu.read("xgmi_lanes").value() {
        _ if !down.is_empty() => (Fail, format!("links that are down: {}", ranges(&down))),
        Some(lanes @ 1..XGMI_LANES) => (Fail, format!("only {lanes} of {XGMI_LANES} lanes")),
        _ => (Pass, format!("{} up, none down", up.len())),
    })
}

fn temperature(gpu: &Gpu) -> Result<Judgement, String> {
    let judge = |(sensor, place): (usize, &str)| {
        let now = gpu.read(&format!("temp_current_sensor={sensor}")).value()?;
        let critical = gpu.read(&format!("temp_critical_sensor={sensor}")).value().filter(|mark| *mark > 0);
        let mark = critical.unwrap_or(ALWAYS_CRITICAL);
        let text = format!("the {place} is at {now} °C");
        Some(match critical {
            _ if now >= mark => (Fail, format!("{text}, and {mark} °C is critical")),
            _ if now >= mark - HEAT_MARGIN => (Warn, format!("{text}, and {mark} °C is critical")),
            Some(_) => (Pass, format!("more than {HEAT_MARGIN} °C below critical")),
            None => (Unknown, format!("{text}, and the driver gives no critical mark")),
        })
    };
    let sensors = ["edge", "junction", "memory"].into_iter().enumerate().filter_map(judge);
    // A sensor without a mark does not spoil the verdict of those that have one.
    let worst = sensors.max_by_key(|(verdict, _)| (*verdict != Unknown, *verdict));
    worst.ok_or_else(|| gpu.reason("temperature", gpu.read("temperature").status()))
}

/// Watches for a moment, and applies the rule that findings use.
fn throttling(gpu: &Gpu) -> Result<Judgement, String> {
    let wanted = |event: &smitap::Event| smitap::findings::is_throttle_event(event.name());
    let listed = list_outside_lists(names_of(gpu.node), wanted).map_err(|error| error.to_string())?;
    let events = listed.iter().flat_map(|listing| listing.events());
    let events: Vec<_> = events.filter(|event| event.device() == Some(gpu.device.index)).collect();
    if events.is_empty() {
        return Err(gpu.reason(CYCLES, Status::Unsupported));
    }
    let mut set = gpu.node.set_of(events.clone()).map_err(|error| error.to_string())?;
    let (mut figures, mut before) = (GpuFigures::new("", gpu.device.index), set.read().to_vec());
    for _ in 0..3 {
        std::thread::sleep(STEP);
        for ((event, now), before) in events.iter().zip(set.read()).zip(&mut before) {
            figures.add_reading(event, *now, std::mem::replace(before, *now));
        }
    }
    let shares = figures.throttling();
    match shares.iter().find(|(cause, share)| cause.is_heat && cause.matters_at(*share)) {
        Some((cause, share)) => {
            Ok((Warn, format!("throttled by {} {:.0} % of the time", cause.phrase, 100.0 * share)))
        }
        None if shares.is_empty() => Err("the firmware gave no new sample".into()),
        None => Ok((Pass, "not throttled by heat".into())),
    }
}
