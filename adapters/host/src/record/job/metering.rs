//! Turns one trace's frames into a step of energy for each package.
//!
//! A frame shows the energy as of a table that is a little older than the frame. So each frame waits here, with its
//! marks, until later tables have shown what was used up to its own time.

use std::collections::VecDeque;

use smitap_core::energy::{Meter, MeterInput, Step, Window};
use smitap_core::{Reading, Status};

use crate::record::trace::{Frame, Header, Mark, RegionTrack};

/// The events that make a [`MeterInput`], in the order of its fields.
pub(crate) const METERED_EVENTS: [&str; 4] = ["energy", "power", "energy_timestamp", "firmware_timestamp"];

/// A frame without its readings.
pub struct HeldFrame {
    pub time_ns: u64,
    pub new_regions: Vec<RegionTrack>,
    pub marks: Vec<Mark>,
}

/// One package of the trace.
pub struct Metered {
    /// Where a frame has each of [`METERED_EVENTS`].
    columns: [Option<usize>; 4],
    meter: Meter,
    /// The whole trace so far.
    pub window: Window,
    /// The running total at its first and its last frame, if that is the hardware's own.
    pub totals: [Option<i64>; 2],
    is_measured: bool,
}

#[derive(Default)]
pub struct Metering {
    pub packages: Vec<Metered>,
    /// For each package, the step that the frame released last has ended, on the job's clock.
    pub steps: Vec<Step>,
    /// The first and the last frame that were released, on the job's clock.
    pub span: Option<(u64, u64)>,
    shift_ns: u64,
    held: VecDeque<HeldFrame>,
}

impl Metering {
    /// `owners` are the devices that report the packages, and `shift_ns` leads to the job's clock.
    pub fn new(header: &Header, owners: impl Iterator<Item = usize>, shift_ns: u64) -> Self {
        let metered = |owner| {
            let column =
                |event| header.columns.iter().position(|c| c.event == event && c.device == Some(owner));
            // A recording without the driver's clock is of a release that did not date its tables, or of a
            // simulated clock that is moved by hand. Its totals count as of their frames.
            let [energy, power, system, firmware] = METERED_EVENTS.map(column);
            Metered {
                columns: [energy, power, system, system.and(firmware)],
                meter: Meter::new(header.period_ns),
                window: Window::default(),
                totals: [None; 2],
                is_measured: false,
            }
        };
        let packages: Vec<_> = owners.map(metered).collect();
        Self { steps: vec![Step::default(); packages.len()], packages, shift_ns, ..Self::default() }
    }

    /// Whether this column is a package's running total.
    pub fn is_total(&self, column: usize) -> bool {
        self.packages.iter().any(|package| package.columns[0] == Some(column))
    }

    pub fn push(&mut self, frame: &Frame) {
        let &Frame { time_ns, readings, new_regions, marks, .. } = frame;
        for package in &mut self.packages {
            let [energy, power, system_clock, firmware_clock] =
                package.columns.map(|column| column.map_or(Reading::PENDING, |column| readings[column]));
            package.meter.push(MeterInput { time_ns, energy, power, system_clock, firmware_clock });
            package.is_measured = energy.status() == Status::Ok;
        }
        self.held.push_back(HeldFrame { time_ns, new_regions: new_regions.into(), marks: marks.into() });
    }

    /// Gives the oldest frame, once its steps are settled or if `at_once`, with the interval that it ends.
    pub fn release(&mut self, at_once: bool) -> Option<(HeldFrame, (u64, u64))> {
        let meters = || self.packages.iter().map(|package| &package.meter);
        let time_ns = self.held.front()?.time_ns;
        if !(at_once || meters().all(|meter| meter.is_settled(time_ns)) || meters().any(Meter::is_crowded)) {
            return None;
        }
        let now_ns = time_ns.wrapping_add(self.shift_ns);
        let (start_ns, previous_ns) = self.span.unwrap_or((now_ns, now_ns));
        let is_first = self.span.replace((start_ns, now_ns)).is_none();
        for (package, step) in self.packages.iter_mut().zip(&mut self.steps) {
            *step = package.meter.step_to(time_ns).shifted(self.shift_ns);
            let total = step.totals.map(|(_, total)| total).filter(|_| package.is_measured);
            package.totals = [if is_first { total } else { package.totals[0] }, total];
            if is_first {
                *step = Step { from_ns: now_ns, to_ns: now_ns, ..Step::default() };
            }
            package.window.extend(step, step.from_ns, step.to_ns);
        }
        self.held.pop_front().map(|frame| (frame, (previous_ns, now_ns)))
    }
}
