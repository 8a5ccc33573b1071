//! Writes: what a control takes comes first, from the device's own limits.

use std::ops::RangeInclusive;

use smitap_core::{Key, Metric};

use crate::route::Router;
use crate::sysfs::{self, PERF_LEVELS};
use crate::{Device, Error, Event, Result, Smitap};

/// The value that gives a control back to the driver: its default power cap, or automatic fans and clocks.
pub const DEFAULT: i64 = i64::MIN + 1;

/// The driver cuts a cap to whole watts, and takes 0 to mean the default.
const LOWEST_CAP: i64 = 1_000_000;
/// AMD SMI's names for the performance levels from 4.
const STABLE_LEVELS: [&str; 4] = ["stable_std", "stable_peak", "stable_min_mclk", "stable_min_sclk"];

/// A write that has passed its checks.
pub(crate) struct Control<'a> {
    session: &'a Smitap,
    event: &'a Event,
    pub device: &'a Device,
    /// None gives the control back to the driver.
    value: Option<i64>,
}

fn control_key(event: &Event) -> Result<Key> {
    event.key().filter(|_| event.is_writable()).ok_or_else(|| Error::ReadOnly(event.to_string()))
}

/// The performance levels that a device's driver takes, but for the one that needs a clock to go with it.
fn perf_levels(device: &Device) -> &'static [i64] {
    let is_mi300_or_later = device.instinct && !matches!(device.arch.as_deref(), Some("gfx908" | "gfx90a"));
    if is_mi300_or_later { &[0, 3] } else { &[0, 1, 2, 3, 4, 5, 6, 7] }
}

impl Smitap {
    /// The lowest and the highest value that a control takes, in its unit.
    pub fn range(&self, event: &Event) -> Result<RangeInclusive<i64>> {
        let device = self.controlled(event)?;
        let limit = |metric| self.limit(event, metric);
        Ok(match control_key(event)?.metric() {
            Metric::PowerCap => limit(Metric::PowerCapMin)?.max(LOWEST_CAP)..=limit(Metric::PowerCapMax)?,
            Metric::FanSpeed => 0..=limit(Metric::FanSpeedMax)?,
            Metric::ClockLevelSelected => 0..=limit(Metric::ClockLevels)? - 1,
            metric => limit(metric).map(|_| 0..=perf_levels(device).last().copied().unwrap_or(0))?,
        })
    }

    /// The value to write for a whole number or a name, if the control takes it.
    ///
    /// Every control takes `default` or `auto`, which stand for [`DEFAULT`]. `perf_level` takes the names of its
    /// levels, and the others take `min` and `max`.
    pub fn setting(&self, event: &Event, text: &str) -> Result<i64> {
        let (range, word) = (self.range(event)?, text.trim().to_ascii_lowercase());
        let is_perf_level = control_key(event)?.metric() == Metric::PerfLevel;
        let place = |names: &[&str]| names.iter().position(|name| *name == word).map(|place| place as i64);
        let value = match word.as_str() {
            "default" | "auto" => Some(DEFAULT),
            _ if is_perf_level => place(&PERF_LEVELS).or(place(&STABLE_LEVELS).map(|place| place + 4)),
            "min" => Some(*range.start()),
            "max" => Some(*range.end()),
            _ => None,
        };
        let value =
            value.or(word.parse().ok()).ok_or_else(|| self.not_a_setting(event, &format!("{text:?}")))?;
        self.control(event, value).map(|_| value)
    }

    fn controlled(&self, event: &Event) -> Result<&Device> {
        self.check(event)?;
        control_key(event)?;
        event.device().map(|device| &self.devices()[device]).ok_or_else(|| Error::ReadOnly(event.to_string()))
    }

    /// The present value of another metric, under the control's indices.
    fn limit(&self, control: &Event, metric: Metric) -> Result<i64> {
        let key = Key::new(metric, &control_key(control)?.indices()).unwrap_or(Key::first_of(metric));
        let reading = Router::new(&self.node).route(key, control.device()).reading;
        reading.value().ok_or_else(|| self.unavailable(control, reading.status()))
    }

    fn not_a_setting(&self, event: &Event, given: &str) -> Error {
        let takes = match (event.key().map(Key::metric), self.controlled(event)) {
            (Some(Metric::PerfLevel), Ok(device)) => {
                let named = |level: &i64| format!("{} ({level})", PERF_LEVELS[*level as usize]);
                perf_levels(device).iter().map(named).collect::<Vec<_>>().join(", ")
            }
            _ => format!("a whole number of {}, min, max", event.unit()),
        };
        Error::NotASetting(format!("{event} takes {takes} or default, not {given}"))
    }

    pub(crate) fn control<'a>(&'a self, event: &'a Event, value: i64) -> Result<Control<'a>> {
        let (range, device, metric) =
            (self.range(event)?, self.controlled(event)?, control_key(event)?.metric());
        let value = match value {
            DEFAULT if metric == Metric::PowerCap => Some(self.limit(event, Metric::PowerCapDefault)?),
            DEFAULT => None,
            _ if metric == Metric::PerfLevel
                && (0..8).contains(&value)
                && !perf_levels(device).contains(&value) =>
            {
                return Err(self.not_a_setting(event, &format!("{} ({value})", PERF_LEVELS[value as usize])));
            }
            _ if range.contains(&value) => Some(value),
            _ => {
                let (min, max) = range.into_inner();
                let (event, unit) = (event.to_string(), event.unit().into());
                return Err(Error::OutOfRange { event, value, min, max, unit });
            }
        };
        Ok(Control { session: self, event, device, value })
    }
}

impl Control<'_> {
    /// Every source writes to the driver's files. AMD SMI's setters write to the same ones, but starting it wakes
    /// every GPU, and a write that it fails leaves the GPU under manual control.
    pub fn apply(&self) -> Result<()> {
        sysfs::write(&self.session.node.files, control_key(self.event)?, self.device, self.value)
            .map_err(|gap| self.session.unavailable(self.event, gap.status()))
    }
}
