//! Adds calls up by name, and finds the kernels that can be given joules.

use std::collections::HashMap;

use smitap::{Energy, Verdict};

use super::edges::KernelEdge;

/// The firmware updates its counter at most once a millisecond, so no shorter call can be measured.
const SHORTEST_MEASURABLE_NS: u64 = 1_000_000;
/// A kernel is alone if others run beside it for at most one part in this many of its time. A profiler's times for
/// kernels that follow each other can overlap a little.
const ALONE_ONE_IN: u64 = 100;

/// All calls of one kernel.
pub struct KernelSummary {
    pub name: String,
    pub calls: u64,
    /// The sum of their lengths.
    pub ns: u64,
    /// What their packages used meanwhile, if they all ran long enough and alone.
    pub energy: Energy,
    /// The doubts about the joules, or why there are none.
    pub verdict: Verdict,
    /// Whether other kernels or copies ran on its package at the same time.
    pub overlapped: bool,
}

impl KernelSummary {
    pub fn quality(&self) -> &'static str {
        if self.energy.joules().is_none() && self.verdict.is_empty() {
            "unavailable"
        } else {
            self.verdict.name()
        }
    }
}

/// The calls of one name.
#[derive(Clone, Default)]
pub struct Total {
    pub calls: u64,
    /// The calls that do not lie wholly within their recording.
    pub outside: u64,
    ns: u64,
    has_short_call: bool,
    /// Over all packages, the time in which it ran, and the part of that in which something else did too.
    busy_ns: u64,
    crowded_ns: u64,
}

impl Total {
    pub fn count(&mut self, ns: u64, is_outside: bool) {
        self.calls += 1;
        self.outside += u64::from(is_outside);
        self.ns = self.ns.saturating_add(ns);
        self.has_short_call |= ns < SHORTEST_MEASURABLE_NS;
    }

    fn is_overlapped(&self) -> bool {
        self.crowded_ns > self.busy_ns / ALONE_ONE_IN
    }

    /// What rules joules out, whatever the counter says.
    pub fn obstacles(&self) -> Verdict {
        let mut obstacles = Verdict::MEASURED;
        obstacles.set(Verdict::BELOW_RESOLUTION, self.has_short_call);
        obstacles.set(Verdict::SHARED, self.is_overlapped());
        obstacles.set(Verdict::INTERRUPTED, self.outside > 0);
        obstacles
    }

    /// `energy` is what it has been measured at, as a region.
    pub fn summary(&self, name: &str, energy: Energy) -> KernelSummary {
        let (verdict, overlapped) = (self.obstacles() | energy.verdict(), self.is_overlapped());
        let energy = if verdict.has(Verdict::BELOW_RESOLUTION) { Energy::default() } else { energy };
        KernelSummary { name: name.into(), calls: self.calls, ns: self.ns, energy, verdict, overlapped }
    }
}

/// What is running on one package.
#[derive(Default)]
pub struct Occupancy {
    running: HashMap<u32, Running>,
    time_ns: u64,
    /// The time so far in which several names were running.
    crowded_ns: u64,
}

/// A name with open calls, and the package's two clocks when the first of them began.
struct Running {
    calls: u64,
    since_ns: u64,
    crowded_before_ns: u64,
}

impl Occupancy {
    /// Takes the package's next edge, and the total of its name.
    pub fn push(&mut self, &KernelEdge { time_ns, is_begin, span }: &KernelEdge, total: &mut Total) {
        self.crowded_ns += if self.running.len() > 1 { time_ns - self.time_ns } else { 0 };
        self.time_ns = time_ns;
        let first = Running { calls: 0, since_ns: time_ns, crowded_before_ns: self.crowded_ns };
        let running = self.running.entry(span.name).or_insert(first);
        running.calls = if is_begin { running.calls + 1 } else { running.calls - 1 };
        if running.calls == 0 {
            total.busy_ns = total.busy_ns.saturating_add(time_ns - running.since_ns);
            total.crowded_ns = total.crowded_ns.saturating_add(self.crowded_ns - running.crowded_before_ns);
            self.running.remove(&span.name);
        }
    }
}
