//! What was seen of one device over some time.

use smitap_core::stats::Running;
use smitap_core::{Kind, Reading, Status};

use smitap_node::event::Event;
use smitap_node::event::evidence::{CYCLES, ERROR_EVENTS, THROTTLE_FLAGS};

/// A share of fewer firmware cycles or samples than these says nothing.
const MIN_CYCLES: i64 = 50;
const MIN_SAMPLES: u64 = 3;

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
}

/// MI300 and later count the cycles of the first five. Earlier GPUs have a flag for each of the rest.
#[rustfmt::skip]
const CAUSES: [Cause; 8] = [
    Cause { word: "power", phrase: "its power cap", is_heat: false, event: "ppt_pwr_violation_acc" },
    Cause { word: "heat", phrase: "its temperature", is_heat: true, event: "socket_thrm_violation_acc" },
    Cause { word: "VR heat", phrase: "the voltage regulators' temperature", is_heat: true, event: "vr_thrm_violation_acc" },
    Cause { word: "HBM heat", phrase: "the memory's temperature", is_heat: true, event: "hbm_thrm_violation_acc" },
    Cause { word: "PROCHOT", phrase: "the board's too-hot signal (PROCHOT)", is_heat: true, event: "prochot_violation_acc" },
    Cause { word: "power", phrase: "its power cap", is_heat: false, event: THROTTLE_FLAGS[0] },
    Cause { word: "current", phrase: "its current limit", is_heat: false, event: THROTTLE_FLAGS[1] },
    Cause { word: "heat", phrase: "its temperature", is_heat: true, event: THROTTLE_FLAGS[2] },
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
    cycles: Option<i64>,
    throttled_cycles: [Option<i64>; CAUSES.len()],
    flags: [Running; CAUSES.len()],
}

impl GpuFigures {
    /// A device of which nothing is known yet.
    pub fn new(host: &str, device: usize) -> Self {
        Self { host: host.into(), device, ..Self::default() }
    }

    /// Takes values of a gauge. An event that no rule uses is ignored.
    pub fn add_values(&mut self, event: &str, values: &Running) {
        match event {
            "activity" => self.activity.merge(values),
            "temperature" => self.temperature.merge(values),
            "clk_sys_current" => self.clock.merge(values),
            "memory_used" => self.memory_used.merge(values),
            "memory_total" => self.memory_total = values.max().or(self.memory_total),
            _ if THROTTLE_FLAGS.contains(&event) => {
                let flags = self.flags.iter_mut().zip(CAUSES).filter(|(_, cause)| cause.event == event);
                flags.for_each(|(flag, _)| flag.merge(values));
            }
            _ => {}
        }
    }

    /// Takes how far a counter rose. An event that no rule uses is ignored.
    pub fn add_change(&mut self, event: &str, change: i64) {
        let total = if event == CYCLES {
            &mut self.cycles
        } else if let Some(class) = ERROR_EVENTS.iter().position(|name| *name == event) {
            &mut self.errors[class]
        } else if let Some(cause) = CAUSES.iter().position(|cause| cause.event == event) {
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

    /// Each cause that the GPU reports with its share of the time, from 0 to 1, the greatest first.
    pub fn throttling(&self) -> Vec<(Cause, f64)> {
        let cycles = self.cycles.filter(|cycles| *cycles >= MIN_CYCLES);
        let share = |(n, cause): (usize, Cause)| {
            let counted =
                self.throttled_cycles[n].zip(cycles).map(|(part, whole)| part as f64 / whole as f64);
            let flagged = self.flags[n].mean().filter(|_| self.flags[n].count() >= MIN_SAMPLES);
            Some((cause, counted.or(flagged.map(|percent| percent / 100.0))?.min(1.0)))
        };
        let mut shares: Vec<_> = CAUSES.into_iter().enumerate().filter_map(share).collect();
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        shares
    }
}
