//! Writes: the range comes first, from the device's own limits.

use std::ops::RangeInclusive;

use smitap_core::{Gap, Key, Metric};

use crate::route::Router;
use crate::{Device, Error, Event, Result, Smitap, Source, sysfs};

/// The driver cuts a cap to whole watts, and takes 0 to mean the default.
const LOWEST_CAP: i64 = 1_000_000;
/// The last level that needs no clock to go with it.
const HIGHEST_PERF_LEVEL: i64 = 7;

/// A write that has passed its checks.
pub(crate) struct Control<'a> {
    session: &'a Smitap,
    event: &'a Event,
    pub device: &'a Device,
    value: i64,
}

fn control_key(event: &Event) -> Result<Key> {
    event.key().filter(|_| event.is_writable()).ok_or_else(|| Error::ReadOnly(event.to_string()))
}

impl Smitap {
    /// The values that a control takes, in its unit.
    pub fn range(&self, event: &Event) -> Result<RangeInclusive<i64>> {
        self.check(event)?;
        let control = control_key(event)?;
        let mut router = Router::new(&self.node);
        let mut limit = |metric| {
            let key = Key::new(metric, &control.indices()).unwrap_or(Key::first_of(metric));
            let reading = router.route(key, event.device()).reading;
            reading.value().ok_or_else(|| self.unavailable(event, reading.status()))
        };
        Ok(match control.metric() {
            Metric::PowerCap => limit(Metric::PowerCapMin)?.max(LOWEST_CAP)..=limit(Metric::PowerCapMax)?,
            Metric::FanSpeed => 0..=limit(Metric::FanSpeedMax)?,
            Metric::ClockLevelSelected => 0..=limit(Metric::ClockLevels)? - 1,
            metric => limit(metric).map(|_| 0..=HIGHEST_PERF_LEVEL)?,
        })
    }

    pub(crate) fn control<'a>(&'a self, event: &'a Event, value: i64) -> Result<Control<'a>> {
        let range = self.range(event)?;
        if !range.contains(&value) {
            let (min, max) = range.into_inner();
            return Err(Error::OutOfRange {
                event: event.to_string(),
                value,
                min,
                max,
                unit: event.unit().into(),
            });
        }
        let device = event.device().ok_or_else(|| Error::ReadOnly(event.to_string()))?;
        Ok(Control { session: self, event, device: &self.devices()[device], value })
    }
}

impl Control<'_> {
    pub fn apply(&self) -> Result<()> {
        let (node, key) = (&self.session.node, control_key(self.event)?);
        let written = match node.source {
            Source::Amdsmi => node
                .library()
                .map_err(|_| Gap::Unsupported)
                .and_then(|library| library.write(key, self.device, self.value)),
            Source::Auto | Source::Sysfs => sysfs::write(&node.files, key, self.device, self.value),
        };
        written.map_err(|gap| self.session.unavailable(self.event, gap.status()))
    }
}
