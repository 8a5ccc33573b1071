//! Writes: what a control takes comes first, from the device's own limits.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use smitap_core::{Key, Metric, Scope, Selector, split_name};

use crate::device::Device;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::event::names::Names;
use crate::event::reason::unavailable;
use crate::source::route::Router;
use crate::source::sysfs::{ControlFiles, PERF_LEVELS};

/// The value that gives a control back to the driver: its default power cap, or automatic fans and clocks.
pub const DEFAULT: i64 = i64::MIN + 1;

/// The driver cuts a cap to whole watts, and takes 0 to mean the default.
const LOWEST_CAP: i64 = 1_000_000;
/// A control's unit, another that people type for it, and how many of the first make one of the second.
const TYPED_UNITS: [(&str, &str, f64); 3] = [("uW", "w", 1e6), ("uW", "kw", 1e9), ("MHz", "ghz", 1e3)];
/// AMD SMI's names for the performance levels from 4.
const STABLE_LEVELS: [&str; 4] = ["stable_std", "stable_peak", "stable_min_mclk", "stable_min_sclk"];

/// A write that has passed its checks.
pub struct Control<'a> {
    names: &'a Names,
    event: &'a Event,
    pub files: ControlFiles<'a>,
    /// None gives the control back to the driver.
    pub value: Option<i64>,
}

fn control_key(event: &Event) -> Result<Key> {
    event.key().filter(|_| event.is_writable()).ok_or_else(|| Error::ReadOnly(event.to_string()))
}

/// The performance levels that a device's driver takes, but for the one that needs a clock to go with it.
fn perf_levels(device: &Device) -> &'static [i64] {
    let is_mi300_or_later = device.instinct && !matches!(device.arch.as_deref(), Some("gfx908" | "gfx90a"));
    if is_mi300_or_later { &[0, 3] } else { &[0, 1, 2, 3, 4, 5, 6, 7] }
}

/// The events to write for a control's name: one for each GPU or package.
pub fn controls(names: &Names, name: &str, gpus: Option<&str>) -> Result<Vec<Event>> {
    let (event, named) = names.parse(name)?;
    let is_qualified = split_name(name).is_ok_and(|(_, selector)| selector != Selector::Any);
    if !event.is_writable() {
        return Err(Error::ReadOnly(event.on(named[0]).to_string()));
    } else if is_qualified && gpus.is_some() {
        return Err(Error::Option(format!("{name:?} names its device, so it takes no list of GPUs")));
    } else if is_qualified && !matches!(split_name(name), Ok((_, Selector::AllVisible))) {
        return Ok(vec![event.on(named[0])]);
    }
    let (chosen, devices) = (names.node.job().measured(gpus)?, names.devices());
    let owner = |device: &Device| match event.scope() {
        Scope::Package => device.package_owner,
        _ => devices.iter().position(|first| first.pci == device.pci).unwrap_or(device.index),
    };
    let owners: BTreeSet<_> = chosen.iter().map(|device| owner(&devices[*device])).collect();
    let bystander =
        devices.iter().find(|other| owners.contains(&owner(other)) && !chosen.contains(&other.index));
    if let (Some(other), None) = (bystander, gpus) {
        return Err(Error::Option(format!(
            "{event} would also change device {}, which is not this job's; to do that, name {}",
            other.index,
            event.on(Some(owner(other)))
        )));
    }
    Ok(owners.into_iter().map(|device| event.on(Some(device))).collect())
}

/// The lowest and the highest value that a control takes, in its unit.
pub fn range(names: &Names, event: &Event) -> Result<RangeInclusive<i64>> {
    let device = controlled(names, event)?;
    let limit = |metric| limit(names, event, metric);
    Ok(match control_key(event)?.metric() {
        Metric::PowerCap => limit(Metric::PowerCapMin)?.max(LOWEST_CAP)..=limit(Metric::PowerCapMax)?,
        Metric::FanSpeed => 0..=limit(Metric::FanSpeedMax)?,
        Metric::ClockLevelSelected => 0..=limit(Metric::ClockLevels)? - 1,
        Metric::ClockLimit => {
            limit(Metric::ClockLimit)?;
            let files = ControlFiles { files: &names.node.files, key: control_key(event)?, device };
            files.clock_limit_range().map_err(|gap| unavailable(names, event, gap.status()))?
        }
        metric => limit(metric).map(|_| 0..=perf_levels(device).last().copied().unwrap_or(0))?,
    })
}

/// A whole number in `unit`, or a number with a unit after it, such as `400w`.
fn amount(word: &str, unit: &str) -> Option<i64> {
    let (number, suffix) = word.split_at(word.find(char::is_alphabetic).unwrap_or(word.len()));
    if suffix.is_empty() || suffix.eq_ignore_ascii_case(unit) {
        return number.trim().parse().ok();
    }
    let (.., factor) = TYPED_UNITS.iter().find(|(own, typed, _)| *own == unit && *typed == suffix)?;
    Some((number.trim().parse::<f64>().ok()? * factor).round() as i64)
}

/// The value to write for a number or a name, if the control takes it.
pub fn setting(names: &Names, event: &Event, text: &str) -> Result<i64> {
    let (range, word) = (range(names, event)?, text.trim().to_ascii_lowercase());
    let metric = control_key(event)?.metric();
    let place = |names: &[&str]| names.iter().position(|name| *name == word).map(|place| place as i64);
    let value = match word.as_str() {
        "default" | "auto" => Some(DEFAULT),
        _ if metric == Metric::PerfLevel => {
            place(&PERF_LEVELS).or(place(&STABLE_LEVELS).map(|place| place + 4))
        }
        "min" => Some(*range.start()),
        // The top of its range is unknown on some GPUs, and an overclock on others.
        "max" if metric == Metric::ClockLimit => Some(DEFAULT),
        "max" => Some(*range.end()),
        _ => None,
    };
    let value = value
        .or(amount(&word, event.unit()))
        .ok_or_else(|| not_a_setting(names, event, &format!("{text:?}")))?;
    control(names, event, value).map(|_| value)
}

fn controlled<'a>(names: &'a Names, event: &Event) -> Result<&'a Device> {
    names.check(event)?;
    control_key(event)?;
    event.device().map(|device| &names.devices()[device]).ok_or_else(|| Error::ReadOnly(event.to_string()))
}

/// The present value of another metric, under the control's indices.
fn limit(names: &Names, control: &Event, metric: Metric) -> Result<i64> {
    let key = Key::new(metric, &control_key(control)?.indices()).unwrap_or(Key::first_of(metric));
    let reading = Router::new(&names.node).route(key, control.device()).reading;
    reading.value().ok_or_else(|| unavailable(names, control, reading.status()))
}

fn not_a_setting(names: &Names, event: &Event, given: &str) -> Error {
    let takes = match (event.key().map(Key::metric), controlled(names, event)) {
        (Some(Metric::PerfLevel), Ok(device)) => {
            let named = |level: &i64| format!("{} ({level})", PERF_LEVELS[*level as usize]);
            perf_levels(device).iter().map(named).collect::<Vec<_>>().join(", ")
        }
        _ => format!("a whole number of {}, min, max", event.unit()),
    };
    Error::NotASetting(format!("{event} takes {takes} or default, not {given}"))
}

pub fn control<'a>(names: &'a Names, event: &'a Event, value: i64) -> Result<Control<'a>> {
    let (range, device, metric) =
        (range(names, event)?, controlled(names, event)?, control_key(event)?.metric());
    let value = match value {
        DEFAULT if metric == Metric::PowerCap => Some(limit(names, event, Metric::PowerCapDefault)?),
        DEFAULT => None,
        _ if metric == Metric::PerfLevel
            && (0..8).contains(&value)
            && !perf_levels(device).contains(&value) =>
        {
            return Err(not_a_setting(names, event, &format!("{} ({value})", PERF_LEVELS[value as usize])));
        }
        _ if range.contains(&value) => Some(value),
        _ => {
            let (min, max) = range.into_inner();
            let (event, unit) = (event.to_string(), event.unit().into());
            return Err(Error::OutOfRange { event, value, min, max, unit });
        }
    };
    let files = ControlFiles { files: &names.node.files, key: control_key(event)?, device };
    Ok(Control { names, event, files, value })
}

impl Control<'_> {
    /// Every source writes to the driver's files. AMD SMI's setters write to the same ones, but starting it wakes
    /// every GPU, and a write that it fails leaves the GPU under manual control.
    pub fn apply(&self) -> Result<()> {
        self.files.write(self.value).map_err(|gap| unavailable(self.names, self.event, gap.status()))
    }
}

#[cfg(test)]
mod tests {
    use super::amount;

    #[test]
    fn a_typed_value_may_carry_a_unit() {
        let caps = ["500000000", "500w", "500.0 w", "0.5kw", "500000000uw"];
        assert_eq!(caps.map(|text| amount(text, "uW")), [Some(500_000_000); 5]);
        assert_eq!(["1500", "1500mhz", "1.5ghz"].map(|text| amount(text, "MHz")), [Some(1500); 3]);
        assert_eq!(["1.5", "5 j", "w", "", "1ghz"].map(|text| amount(text, "uW")), [None; 5]);
    }
}
