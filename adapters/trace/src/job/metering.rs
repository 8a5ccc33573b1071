//! Turns one trace's frames into a step of energy for each package.
//!
//! A frame shows the energy as of a table that is a little older than the frame. So each frame waits here, with its
//! marks, until later tables have shown what was used up to its own time.

use std::collections::VecDeque;

use smitap_core::energy::{Energy, Meter, MeterInput, Step, Verdict, Window};
use smitap_core::{Reading, Status};

use super::history::History;
use smitap_regions::frame::{Digest, Frame, Header, Mark, RegionTrack};

use smitap_regions::frame::METERED_EVENTS;

/// A frame without its readings.
pub struct HeldFrame {
    pub time_ns: u64,
    pub new_regions: Vec<RegionTrack>,
    pub marks: Vec<Mark>,
    pub digest: Option<Box<Digest>>,
}

/// One package of the trace.
pub struct Metered {
    /// Where a frame has each of [`METERED_EVENTS`].
    columns: [Option<usize>; 4],
    /// It is large, and a recording may start on a small stack.
    meter: Box<Meter>,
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
    /// The steps so far, if single calls are to be measured.
    pub history: Option<History>,
    shift_ns: u64,
    held: VecDeque<HeldFrame>,
}

impl Metering {
    /// Meters the header's packages in its order. `shift_ns` leads to the job's clock.
    pub fn new(header: &Header, shift_ns: u64) -> Self {
        let metered = |owner| {
            let column =
                |event| header.columns.iter().position(|c| c.event == event && c.device == Some(owner));
            // A recording without the driver's clock is of a release that did not date its tables, or of a
            // simulated clock that is moved by hand. Its totals count as of their frames.
            let [energy, power, system, firmware] = METERED_EVENTS.map(column);
            Metered {
                columns: [energy, power, system, system.and(firmware)],
                meter: Meter::new(header.period_ns).into(),
                window: Window::default(),
                totals: [None; 2],
                is_measured: false,
            }
        };
        let packages: Vec<_> = header.owners().map(|gpu| metered(gpu.device)).collect();
        Self { steps: vec![Step::default(); packages.len()], packages, shift_ns, ..Self::default() }
    }

    /// Whether this column is a package's running total.
    pub fn is_total(&self, column: usize) -> bool {
        self.packages.iter().any(|package| package.columns[0] == Some(column))
    }

    pub fn push(&mut self, frame: &Frame) {
        let &Frame { time_ns, readings, new_regions, marks, trailing, digest } = frame;
        for package in &mut self.packages {
            let [energy, power, system_clock, firmware_clock] =
                package.columns.map(|column| column.map_or(Reading::PENDING, |column| readings[column]));
            if digest.is_none() {
                package.meter.push(MeterInput { time_ns, energy, power, system_clock, firmware_clock });
            }
            if !trailing {
                package.is_measured = energy.status() == Status::Ok;
            }
        }
        if !trailing {
            let digest = digest.cloned().map(Box::new);
            self.held.push_back(HeldFrame {
                time_ns,
                new_regions: new_regions.into(),
                marks: marks.into(),
                digest,
            });
        }
    }

    /// Whether the tables around a moment on the recording host's clock have come, for every package.
    pub fn has_passed(&self, time_ns: u64) -> bool {
        self.packages.iter().all(|package| package.meter.has_passed(time_ns))
    }

    /// What each package used between two moments on the recording host's clock. What the history lacks yet is
    /// taken from copies of the meters, so that asking early does not change the totals.
    pub fn between(&self, begin_ns: u64, end_ns: u64) -> Vec<Energy> {
        let [from_ns, to_ns] = [begin_ns, end_ns].map(|ns| ns.wrapping_add(self.shift_ns));
        let mut sums = vec![(Energy::default(), Window::default()); self.packages.len()];
        let add = |(energy, window): &mut (Energy, Window), step: &Step, from_ns: u64| {
            let (from_ns, to_ns) = (from_ns.max(step.from_ns), to_ns.min(step.to_ns));
            if from_ns < to_ns || from_ns == to_ns && begin_ns == end_ns {
                energy.add_part(step, to_ns - from_ns);
                window.extend(step, from_ns, to_ns);
            }
        };
        if let Some(history) = &self.history {
            history.visit(from_ns, to_ns, |steps, from_ns| {
                sums.iter_mut().zip(steps).for_each(|(sum, step)| add(sum, step, from_ns));
            });
        }
        if self.span.is_none_or(|(_, released_ns)| released_ns < to_ns) {
            // A step ends at each edge, which is then as sharp as the tables allow.
            let released_ns = self.span.map(|(_, ns)| ns.wrapping_sub(self.shift_ns));
            let start = released_ns.is_none_or(|ns| ns < begin_ns).then_some(begin_ns);
            for (package, sum) in self.packages.iter().zip(&mut sums) {
                let mut meter = Meter::clone(&package.meter);
                start.map(|ns| meter.step_to(ns));
                add(sum, &meter.step_to(end_ns).shifted(self.shift_ns), from_ns);
            }
        }
        // A forked child can be asked about a call that began before it had any sample.
        let first_ns = self.span.map(|(ns, _)| ns.wrapping_sub(self.shift_ns));
        let is_cut = first_ns.or(self.held.front().map(|frame| frame.time_ns)).is_none_or(|ns| begin_ns < ns);
        let judged = |(energy, window): &(Energy, Window)| {
            energy.doubted(Verdict::BELOW_RESOLUTION, window.is_short()).doubted(Verdict::INTERRUPTED, is_cut)
        };
        sums.iter().map(judged).collect()
    }

    /// Gives the oldest frame, once its steps are settled or if `at_once`, with the interval that it ends.
    pub fn release(&mut self, at_once: bool) -> Option<(HeldFrame, (u64, u64))> {
        let meters = || self.packages.iter().map(|package| &*package.meter);
        let &HeldFrame { time_ns, ref digest, .. } = self.held.front()?;
        // The recorder has metered a thinned frame already, and no more tables will come for those before it.
        let at_once = at_once || self.held.back()?.digest.is_some();
        if !(at_once || meters().all(|meter| meter.is_settled(time_ns)) || meters().any(Meter::is_crowded)) {
            return None;
        }
        let now_ns = time_ns.wrapping_add(self.shift_ns);
        let (start_ns, previous_ns) = self.span.unwrap_or((now_ns, now_ns));
        let is_first = self.span.replace((start_ns, now_ns)).is_none();
        for (index, (package, step)) in self.packages.iter_mut().zip(&mut self.steps).enumerate() {
            *step = match digest {
                None => package.meter.step_to(time_ns).shifted(self.shift_ns),
                Some(digest) => {
                    let stored = digest.steps.get(index).copied().unwrap_or_default().shifted(self.shift_ns);
                    Step { from_ns: previous_ns, to_ns: now_ns, ..stored }
                }
            };
            let total = step.totals.map(|(_, total)| total).filter(|_| package.is_measured);
            package.totals = [if is_first { total } else { package.totals[0] }, total];
            if is_first {
                *step = Step { from_ns: now_ns, to_ns: now_ns, ..Step::default() };
            }
            package.window.extend(step, step.from_ns, step.to_ns);
        }
        self.history.iter_mut().for_each(|history| history.push(&self.steps));
        self.held.pop_front().map(|frame| (frame, (previous_ns, now_ns)))
    }
}
