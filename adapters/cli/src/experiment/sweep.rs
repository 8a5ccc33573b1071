//! The points of an experiment, the order of their runs, and the best of them.

use smitap_core::stats::Running;

use super::repeats::{Idle, Repeats};
use super::statistics::{Difference, Estimate, Ratio};

/// One combination of settings. Without any, the command has one point.
#[derive(Default)]
pub struct Point {
    /// The settings as they were typed, such as `power_cap=400W`.
    pub label: String,
    /// Each control's name, and its value unless that is the driver's default.
    pub settings: Vec<(String, Option<i64>)>,
    pub repeats: Repeats,
}

/// What a sweep makes small.
#[derive(Clone, Copy)]
pub struct Goal {
    pub key: &'static str,
    pub name: &'static str,
    pub values: fn(&Repeats) -> &Running,
}

pub const GOALS: [Goal; 3] = [
    Goal { key: "energy_j", name: "least energy", values: |repeats| &repeats.total.joules },
    Goal { key: "elapsed_s", name: "least time", values: |repeats| &repeats.total.seconds },
    Goal { key: "energy_delay_js", name: "least energy × time", values: |repeats| &repeats.product },
];

pub struct Best<'a> {
    pub point: &'a Point,
    /// The other points that are within its noise.
    pub ties: Vec<&'a Point>,
    /// Whether it or a rival has only one run, so that the noise is unknown.
    pub rests_on_one_run: bool,
}

#[derive(Default)]
pub struct Experiment {
    pub points: Vec<Point>,
    /// The runs that were asked for at each point, if repeats were.
    pub planned: Option<u32>,
    pub warmup: u32,
    pub idle: Option<Idle>,
    /// Why it ended early.
    pub stopped: Option<String>,
}

impl Experiment {
    pub fn is_sweep(&self) -> bool {
        self.points.len() > 1
    }

    /// The repeats of an experiment that is no sweep, if any were asked for.
    pub fn repeats(&self) -> Option<&Repeats> {
        self.points.first().map(|point| &point.repeats).filter(|_| self.planned.is_some() && !self.is_sweep())
    }

    pub fn best(&self, goal: Goal) -> Option<Best<'_>> {
        let known = || {
            self.points.iter().filter_map(|point| Some((point, Estimate::of((goal.values)(&point.repeats))?)))
        };
        let (point, least) = known().min_by(|a, b| a.1.mean.total_cmp(&b.1.mean))?;
        let mut best = Best { point, ties: Vec::new(), rests_on_one_run: least.count == 1 };
        for (other, estimate) in known().filter(|(other, _)| !std::ptr::eq(*other, point)) {
            match Ratio::new(Some(least), Some(estimate)).difference() {
                Difference::WithinNoise => best.ties.push(other),
                Difference::OneRun => best.rests_on_one_run = true,
                _ => {}
            }
        }
        Some(best)
    }
}

/// The point of each run. Every round has each point once, and every second round goes backwards, so that a steady
/// drift in temperature adds the same to all.
pub fn turns(points: usize, rounds: u32) -> impl Iterator<Item = usize> {
    (0..rounds)
        .flat_map(move |round| (0..points).map(move |n| if round % 2 == 0 { n } else { points - 1 - n }))
}
