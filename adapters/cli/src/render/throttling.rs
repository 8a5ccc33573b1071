//! One GPU's throttling over time, from the counters or the flags in its frames.

use smitap::Reading;
use smitap::findings::{CYCLES, Cause, THROTTLE_FLAGS};
use smitap_regions::frame::Column;

/// The counters move in whole cycles, so a share of fewer than these would jump about.
const LEAST_CYCLES: i64 = 100;

pub struct Throttling {
    cycles: Option<usize>,
    causes: Vec<usize>,
    /// The cycles and each cause's count at which the open stretch began.
    since: Option<(i64, Vec<Option<i64>>)>,
    latest: Option<Reading>,
}

impl Throttling {
    /// None if the columns say nothing about this device's throttling.
    pub fn of(columns: &[Column], device: usize) -> Option<Self> {
        let own = || columns.iter().enumerate().filter(|(_, column)| column.device == Some(device));
        let cycles = own().find(|(_, column)| column.event == CYCLES).map(|(place, _)| place);
        let fits =
            |event: &str| Cause::of(event).is_some() && THROTTLE_FLAGS.contains(&event) == cycles.is_none();
        let causes: Vec<_> =
            own().filter(|(_, column)| fits(&column.event)).map(|(place, _)| place).collect();
        (!causes.is_empty()).then_some(Self { cycles, causes, since: None, latest: None })
    }

    /// The percentage of the greatest cause in the last whole stretch. The stretches of different GPUs end in different
    /// frames, so each frame gets a value, or a mean over GPUs would be of now these and now those.
    pub fn next(&mut self, readings: &[Reading]) -> Option<Reading> {
        self.latest = self.completed(readings).or(self.latest);
        self.latest
    }

    /// The percentage of the stretch that this frame completes, if any. Its reading has no value in a gap.
    fn completed(&mut self, readings: &[Reading]) -> Option<Reading> {
        let counts = self.causes.iter().map(|column| readings[*column].value());
        let Some(clock) = self.cycles.map(|column| readings[column]) else {
            return Some(counts.flatten().max().map_or(Reading::PENDING, Reading::ok));
        };
        let Some(cycles) = clock.value() else {
            self.since = None;
            return Some(clock);
        };
        if self
            .since
            .as_ref()
            .is_some_and(|(start, _)| (0..LEAST_CYCLES).contains(&cycles.saturating_sub(*start)))
        {
            return None;
        }
        let (start, before) = self.since.replace((cycles, counts.clone().collect()))?;
        let most = counts.zip(before).filter_map(|(now, before)| now?.checked_sub(before?)).max()?;
        Some(Reading::ok(most.saturating_mul(100).checked_div(cycles.checked_sub(start)?)?.clamp(0, 100)))
    }
}
