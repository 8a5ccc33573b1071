//! What was seen of one device over some time.

use smitap_core::stats::Running;
use smitap_core::{Kind, Reading, Status};

use super::states::States;
use smitap_node::event::Event;
use smitap_node::event::evidence::{CYCLES, ERROR_EVENTS, THROTTLE_FLAGS};

/// A share of fewer firmware cycles or samples than these says nothing.
const MIN_CYCLES: i64 = 50;
pub(super) const MIN_SAMPLES: u64 = 3;

/// A reason for which firmware holds a GPU's clock down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cause {
    /// A word for a narrow column, such as `power` or `heat`.
    pub word: &'static str,
    /// What follows "throttled by".
    pub phrase: &'static str,
    /// Whether it is a temperature. The other limits are met by a sound GPU under full load too.
    pub is_heat: bool,
    event: &'static str,
    pub(super) witness: Witness,
}

/// The second sensor that must agree before a report of throttling is believed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Witness {
    /// The GPU works, and its power is near its cap.
    Power,
    /// The GPU works. No sensor gives the current and its limit.
    Work,
    /// That sensor is near its critical mark.
    Junction,
    Memory,
    /// Any sensor is near its critical mark, or the clock is held down. The hot part may have no sensor with a mark.
    HeatOrClock,
}

/// How many of [`CAUSES`] are counted in cycles.
const COUNTED: usize = 5;

/// MI300 and later count the cycles of the first five. Earlier GPUs have a flag for each of the rest.
#[rustfmt::skip]
pub(super) const CAUSES: [Cause; 8] = [
    Cause { word: "power", phrase: "its power cap", is_heat: false, event: "ppt_pwr_violation_acc", witness: Witness::Power },
    Cause { word: "heat", phrase: "its temperature", is_heat: true, event: "socket_thrm_violation_acc", witness: Witness::Junction },
    Cause { word: "VR heat", phrase: "the voltage regulators' temperature", is_heat: true, event: "vr_thrm_violation_acc", witness: Witness::HeatOrClock },
    Cause { word: "HBM heat", phrase: "the memory's temperature", is_heat: true, event: "hbm_thrm_violation_acc", witness: Witness::Memory },
    Cause { word: "PROCHOT", phrase: "the board's too-hot signal (PROCHOT)", is_heat: true, event: "prochot_violation_acc", witness: Witness::HeatOrClock },
    Cause { word: "power", phrase: "its power cap", is_heat: false, event: THROTTLE_FLAGS[0], witness: Witness::Power },
    Cause { word: "current", phrase: "its current limit", is_heat: false, event: THROTTLE_FLAGS[1], witness: Witness::Work },
    Cause { word: "heat", phrase: "its temperature", is_heat: true, event: THROTTLE_FLAGS[2], witness: Witness::HeatOrClock },
];

impl Cause {
    /// The cause whose cycles or whose flag this event holds.
    pub fn of(event: &str) -> Option<Self> {
        CAUSES.into_iter().find(|cause| cause.event == event)
    }

    /// Whether this share of the time is worth a finding.
    pub fn matters_at(self, share: f64) -> bool {
        share >= if self.is_heat { 0.1 } else { 0.2 }
    }
}

/// What was seen of one device over some time, in the events' own units. What belongs to a whole GPU or package is
/// given for its first device only.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct GpuFigures {
    /// Its node.
    pub host: String,
    /// Its number.
    pub device: usize,
    /// The rank that has it, if only one does.
    pub rank: Option<u32>,
    /// `activity`.
    pub activity: Running,
    /// `temperature`.
    pub temperature: Running,
    /// `clk_sys_current`.
    pub clock: Running,
    /// `memory_used`.
    pub memory_used: Running,
    /// `memory_total`.
    pub memory_total: Option<f64>,
    /// How far each of [`ERROR_EVENTS`] rose.
    pub errors: [Option<i64>; 3],
    /// `failed` or `lost`, if a reading was.
    pub failure: Option<Status>,
    /// `gfx_activity`, which on a partitioned GPU is that of all partitions.
    pub(super) whole_activity: Running,
    pub(super) peak_watts: Option<f64>,
    pub(super) states: States,
    pub(super) is_instinct: bool,
    /// Whether it is a later partition of a GPU that is throttled.
    pub(super) is_part_of_throttled: bool,
    pub(super) cycles: Option<i64>,
    throttled_cycles: [Option<i64>; COUNTED],
    flags: [Running; THROTTLE_FLAGS.len()],
}

/// Says that a GPU is an Instinct. Unlike a Radeon, an Instinct keeps its PCIe link at full width while it idles.
pub fn mark_as_instinct(gpu: &mut GpuFigures) {
    gpu.is_instinct = true;
}

impl GpuFigures {
    /// A device of which nothing is known yet.
    pub fn new(host: &str, device: usize) -> Self {
        Self { host: host.into(), device, ..Self::default() }
    }

    /// Takes values of a gauge or a constant. An event that no rule uses is ignored.
    pub fn add_values(&mut self, event: &str, values: &Running) {
        match event {
            "activity" => self.activity.merge(values),
            "temperature" => self.temperature.merge(values),
            "clk_sys_current" => self.clock.merge(values),
            "memory_used" => self.memory_used.merge(values),
            "memory_total" => self.memory_total = values.max().or(self.memory_total),
            "gfx_activity" => self.whole_activity.merge(values),
            "power" => {
                self.peak_watts =
                    values.max().map(|uw| uw / 1e6).into_iter().chain(self.peak_watts).reduce(f64::max)
            }
            _ => {
                match (THROTTLE_FLAGS.iter().position(|flag| *flag == event), values.min().zip(values.max()))
                {
                    (Some(flag), _) => self.flags[flag].merge(values),
                    (None, Some((least, greatest))) => self.states.add(event, least, greatest),
                    (None, None) => {}
                }
            }
        }
    }

    /// Takes how far a counter rose. An event that no rule uses is ignored.
    pub fn add_change(&mut self, event: &str, change: i64) {
        let total = if event == CYCLES {
            &mut self.cycles
        } else if let Some(class) = ERROR_EVENTS.iter().position(|name| *name == event) {
            &mut self.errors[class]
        } else if let Some(cause) = CAUSES[..COUNTED].iter().position(|cause| cause.event == event) {
            &mut self.throttled_cycles[cause]
        } else {
            return;
        };
        *total = Some(total.unwrap_or(0).saturating_add(change.max(0)));
    }

    /// Takes the status of a reading.
    pub fn add_status(&mut self, status: Status) {
        if matches!(status, Status::Failed | Status::Lost) {
            self.failure = Some(status);
        }
    }

    /// Takes one reading of a live event, with the one before it.
    pub fn add_reading(&mut self, event: &Event, reading: Reading, before: Reading) {
        self.add_status(reading.status());
        match (reading.value(), before.value(), event.kind()) {
            (Some(value), Some(before), Kind::Counter) => {
                self.add_change(event.name(), value.saturating_sub(before))
            }
            (None, ..) | (_, None, Kind::Counter) => {}
            (Some(value), ..) => {
                let mut values = Running::default();
                values.push(value as f64);
                self.add_values(event.name(), &values);
            }
        }
    }

    /// The share of the time for which the firmware reports the cause at this place in [`CAUSES`].
    pub(super) fn reported_share(&self, cause: usize) -> Option<f64> {
        let share = match cause.checked_sub(COUNTED).map(|flag| &self.flags[flag]) {
            Some(flag) => flag.mean().filter(|_| flag.count() >= MIN_SAMPLES)? / 100.0,
            None => self.throttled_cycles[cause]? as f64 / self.cycles.filter(|n| *n >= MIN_CYCLES)? as f64,
        };
        Some(share.min(1.0))
    }

    /// The highest clock that the GPU's levels and its clock limit allow.
    pub(super) fn allowed_mhz(&self) -> Option<f64> {
        self.states.top_mhz.into_iter().chain(self.states.limit_mhz).min().map(f64::from)
    }
}
