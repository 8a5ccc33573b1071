//! One GPU's throttling over time, from the counters or the flags in its frames.

use smitap::findings::{CYCLES, Cause, GpuFigures, THROTTLE_FLAGS};
use smitap::{Reading, Running};
use smitap_regions::frame::{Gpu, Header};
use smitap_trace::rules::is_confirmed;

/// The counters move in whole cycles, so a share of fewer than these would jump about.
const LEAST_CYCLES: i64 = 100;

pub struct Throttling {
    cycles: Option<usize>,
    /// Each cause with its column.
    causes: Vec<(usize, Cause)>,
    /// The GPU's power cap and clock limit, and the columns of the sensors that can confirm a cause.
    settings: GpuFigures,
    sensors: Vec<(usize, String)>,
    /// The cycles and each cause's count at which the open stretch began.
    since: Option<(i64, Vec<Option<i64>>)>,
    latest: Option<Reading>,
}

fn add_value(figures: &mut GpuFigures, event: &str, value: f64) {
    let mut values = Running::default();
    values.push(value);
    figures.add_values(event, &values);
}

impl Throttling {
    /// None if the trace says nothing about this GPU's throttling.
    pub fn of(header: &Header, gpu: &Gpu) -> Option<Self> {
        let own = || {
            let device_of = |event: &str| if event == "power" { gpu.package_owner } else { gpu.device };
            header
                .columns
                .iter()
                .enumerate()
                .filter(move |(_, column)| column.device == Some(device_of(&column.event)))
        };
        let cycles = own().find(|(_, column)| column.event == CYCLES).map(|(place, _)| place);
        let cause =
            |event: &str| Cause::of(event).filter(|_| THROTTLE_FLAGS.contains(&event) == cycles.is_none());
        let causes: Vec<_> =
            own().filter_map(|(place, column)| Some((place, cause(&column.event)?))).collect();
        let gauges = own().filter(|(_, column)| !column.counter);
        let sensors = gauges.map(|(place, column)| (place, column.event.clone())).collect();
        let mut settings = GpuFigures::default();
        for setting in header.settings.iter().filter(|setting| setting.device == gpu.device) {
            add_value(&mut settings, &setting.event, setting.value as f64);
        }
        (!causes.is_empty()).then_some(Self { cycles, causes, settings, sensors, since: None, latest: None })
    }

    /// The percentage of the greatest cause in the last whole stretch. Every frame gets a value, because the stretches
    /// of different GPUs end in different frames, and a mean over the GPUs must always be of all of them.
    pub fn next(&mut self, readings: &[Reading]) -> Option<Reading> {
        self.latest = self.completed(readings).or(self.latest);
        self.latest
    }

    /// The greatest of the causes' amounts. That of a cause which the frame's other sensors do not confirm counts as 0.
    fn greatest(&self, amounts: impl Iterator<Item = Option<i64>>, readings: &[Reading]) -> Option<i64> {
        let figures = std::cell::LazyCell::new(|| {
            let mut figures = self.settings.clone();
            for (column, event) in &self.sensors {
                readings[*column].value().inspect(|value| add_value(&mut figures, event, *value as f64));
            }
            figures
        });
        let believed = |(amount, (_, cause)): (Option<i64>, &(usize, Cause))| {
            amount.map(|amount| if amount > 0 && is_confirmed(&figures, *cause) { amount } else { 0 })
        };
        amounts.zip(&self.causes).filter_map(believed).max()
    }

    /// The percentage of the stretch that this frame completes, if any. Its reading has no value in a gap.
    fn completed(&mut self, readings: &[Reading]) -> Option<Reading> {
        let counts = self.causes.iter().map(|(column, _)| readings[*column].value());
        let Some(clock) = self.cycles.map(|column| readings[column]) else {
            return Some(self.greatest(counts, readings).map_or(Reading::PENDING, Reading::ok));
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
        let most =
            self.greatest(counts.zip(before).map(|(now, before)| now?.checked_sub(before?)), readings)?;
        Some(Reading::ok(most.saturating_mul(100).checked_div(cycles.checked_sub(start)?)?.clamp(0, 100)))
    }
}

#[cfg(test)]
mod tests {
    use smitap_regions::frame::Column;

    use super::*;

    #[test]
    fn cycles_of_heat_are_drawn_only_while_the_gpu_is_hot() {
        let column = |(event, counter): (&str, bool)| {
            smitap_node::literal!(Column { event: event.into(), device: Some(0), counter })
        };
        let columns =
            [(CYCLES, true), ("socket_thrm_violation_acc", true), ("temperature", false)].map(column);
        let mut throttling =
            Throttling::of(&smitap_node::literal!(Header { columns: columns.into() }), &Gpu::default())
                .unwrap();
        let frames = [[0, 0, 42_000], [100, 100, 42_000], [200, 180, 99_000]];
        let drawn = frames.map(|frame| throttling.next(&frame.map(Reading::ok)).and_then(Reading::value));
        assert_eq!(drawn, [None, Some(0), Some(80)]);
    }
}
