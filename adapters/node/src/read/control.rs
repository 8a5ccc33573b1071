//! Writes: what a control takes comes first, from the device's own limits.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use rustix::io::Errno;
use smitap_core::{Gap, Key, Metric, Scope, Selector, Status, split_name};

use super::abandoned;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::event::names::Names;
use crate::event::reason::unavailable;
use crate::source::route::Router;
use crate::source::sysfs::{
    ControlFiles, ControlGroup, ControlState, PERF_LEVELS, gap_of_write, takes_levels,
};

/// The value that gives a control back to the driver: its default power cap, or automatic fans and clocks.
pub const DEFAULT: i64 = i64::MIN + 1;

/// The lowest power cap that may be written, in µW. The driver cuts a cap to whole watts, and takes 0 to mean the
/// default.
const LOWEST_CAP: i64 = 1_000_000;
/// A control's unit, another that people type for it, and how many of the first make one of the second.
const TYPED_UNITS: [(&str, &str, f64); 3] = [("uW", "w", 1e6), ("uW", "kw", 1e9), ("MHz", "ghz", 1e3)];
/// AMD SMI's names for the performance levels from 4.
const STABLE_LEVELS: [&str; 4] = ["stable_std", "stable_peak", "stable_min_mclk", "stable_min_sclk"];

const NO_LEVELS: &str = "this GPU's driver would ignore a level of that clock, refuse it or never undo it; \
    clk_sys_limit holds the graphics clock down";

/// A write that has passed its checks.
pub struct Control<'a> {
    names: &'a Names,
    event: &'a Event,
    pub key: Key,
    pub(crate) files: ControlFiles<'a>,
    /// None gives the control back to the driver.
    pub value: Option<i64>,
}

fn control_key(event: &Event) -> Result<Key> {
    event.key().filter(|_| event.is_writable()).ok_or_else(|| Error::ReadOnly(event.to_string()))
}

/// The performance levels that a device's driver takes, but for the one that needs a clock to go with it.
fn perf_levels(device: &Device) -> &'static [i64] {
    if device.is_mi300_or_later() { &[0, 3] } else { &[0, 1, 2, 3, 4, 5, 6, 7] }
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

fn files_of<'a>(names: &'a Names, event: &Event) -> Result<ControlFiles<'a>> {
    let device = controlled(names, event)?;
    Ok(ControlFiles { files: &names.node.files, group: ControlGroup::of(control_key(event)?), device })
}

/// The lowest and the highest value that a control takes, in its unit.
pub fn range(names: &Names, event: &Event) -> Result<RangeInclusive<i64>> {
    let (files, key) = (files_of(names, event)?, control_key(event)?);
    let limit = |metric| limit(names, event, metric);
    let missing = |gap: Gap| unavailable(names, event, gap.status());
    let refuse_if = |hindrance: Option<String>| {
        hindrance
            .map_or(Ok(()), |why| Err(Error::NotASetting(format!("{event} takes only default here: {why}"))))
    };
    Ok(match key.metric() {
        Metric::PowerCap => limit(Metric::PowerCapMin)?.max(LOWEST_CAP)..=limit(Metric::PowerCapMax)?,
        Metric::FanSpeed => 0..=limit(Metric::FanSpeedMax)?,
        Metric::ClockLevelSelected => {
            let count = limit(Metric::ClockLevels)?;
            refuse_if((!takes_levels(files.device, key)).then(|| NO_LEVELS.into()))?;
            refuse_if(files.clocks().map_err(missing)?.hindrance())?;
            0..=count - 1
        }
        Metric::ClockLimit => {
            limit(Metric::ClockLimit)?;
            refuse_if(files.clocks().map_err(missing)?.hindrance())?;
            files.clock_limit_range().map_err(missing)?
        }
        metric => limit(metric).map(|_| 0..=perf_levels(files.device).last().copied().unwrap_or(0))?,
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
    controlled(names, event)?;
    let word = text.trim().to_ascii_lowercase();
    let metric = control_key(event)?.metric();
    let place = |names: &[&str]| names.iter().position(|name| *name == word).map(|place| place as i64);
    let value = match word.as_str() {
        "default" | "auto" => Some(DEFAULT),
        _ if metric == Metric::PerfLevel => {
            place(&PERF_LEVELS).or(place(&STABLE_LEVELS).map(|place| place + 4))
        }
        "min" => Some(*range(names, event)?.start()),
        // The top of its range is unknown on some GPUs, and an overclock on others.
        "max" if metric == Metric::ClockLimit => Some(DEFAULT),
        "max" => Some(*range(names, event)?.end()),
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
    let (files, key) = (files_of(names, event)?, control_key(event)?);
    let value = match (value, key.metric()) {
        (DEFAULT, Metric::PowerCap) => Some(limit(names, event, Metric::PowerCapDefault)?),
        // Reading the control shows that the GPU has it. A clock that is between its levels has only their count.
        (DEFAULT, Metric::ClockLevelSelected) => limit(names, event, Metric::ClockLevels).map(|_| None)?,
        (DEFAULT, metric) => limit(names, event, metric).map(|_| None)?,
        (0..8, Metric::PerfLevel) if !perf_levels(files.device).contains(&value) => {
            return Err(not_a_setting(names, event, &format!("{} ({value})", PERF_LEVELS[value as usize])));
        }
        _ => {
            let (min, max) = range(names, event)?.into_inner();
            if !(min..=max).contains(&value) {
                let (event, unit) = (event.to_string(), event.unit().into());
                return Err(Error::OutOfRange { event, value, min, max, unit });
            }
            Some(value)
        }
    };
    Ok(Control { names, event, key, files, value })
}

impl<'a> Control<'a> {
    /// A control whose value has been checked before.
    pub(super) fn checked(names: &'a Names, event: &'a Event, value: Option<i64>) -> Result<Self> {
        Ok(Self { names, event, key: control_key(event)?, files: files_of(names, event)?, value })
    }

    pub(super) fn refusal(&self, gap: Gap) -> Error {
        unavailable(self.names, self.event, gap.status())
    }

    pub(super) fn state(&self) -> Result<ControlState> {
        self.files.state().map_err(|gap| self.refusal(gap))
    }

    /// Makes the writes that lead from the state `before` to the value. `written` becomes true once the driver has
    /// taken one of them.
    ///
    /// Every source writes to the driver's files. AMD SMI's setters write to the same ones, but starting it wakes
    /// every GPU, and a write that it fails leaves the GPU under manual control.
    pub(super) fn write(&self, before: &ControlState, written: &mut bool) -> Result<()> {
        let Self { event, key, files, value, .. } = *self;
        for write in files.writes(&before.setting(key, value)).map_err(|gap| self.refusal(gap))? {
            write.apply(files.files).map_err(|errno| match errno {
                Errno::INVAL => {
                    Error::NotASetting(format!("the driver refuses {:?} for {event}", write.text))
                }
                errno => self.refusal(gap_of_write(errno)),
            })?;
            *written = true;
        }
        if files.has_ignored(key, value, before) {
            let reason = "the driver took the write, and nothing changed".into();
            return Err(Error::Unavailable { event: event.to_string(), status: Status::Unsupported, reason });
        }
        Ok(())
    }

    /// Sets the value for good. A failure leaves every setting as it was.
    pub fn apply(&self) -> Result<()> {
        // What a killed run has left must not be undone later, over this value.
        let left = abandoned::saved(&self.files).filter(|_| abandoned::is_abandoned(&self.files));
        if left.is_some() {
            let _ = abandoned::restore_one(&self.files);
        }
        let (before, mut written) = (self.state()?, false);
        let result = self.write(&before, &mut written);
        match (&result, left) {
            (Ok(()), Some(saved)) => saved.remove(self.files.files),
            // If this fails too, the first failure is still the one to report.
            (Err(_), _) if written => {
                let undo = self.files.writes(&before.restoring(self.key)).unwrap_or_default();
                undo.iter().for_each(|write| _ = write.apply(self.files.files));
            }
            _ => {}
        }
        result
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
