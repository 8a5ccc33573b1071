//! What one package used over several traces, each moment counted once.

use smitap_core::energy::{Energy, Step, Verdict};

use super::coverage::Coverage;

/// The times that earlier traces have counted. Each edge holds the counter's total at that time.
pub type Counted = Coverage<Option<i64>>;

#[derive(Clone, Copy, Default)]
pub struct Usage {
    energy: Energy,
    /// The time that the trace being added has brought, and that of finished traces which were or were not long
    /// enough to be measured.
    open_ns: u64,
    long_ns: u64,
    short_ns: u64,
}

impl Usage {
    /// Adds the parts of a step that are not `counted` yet.
    pub fn add_step(&mut self, step: &Step, counted: &Counted) {
        counted.gaps(step.from_ns, step.to_ns, |from, to| {
            let part = step.between(from, to);
            self.energy.add_part(&part, part.duration_ns());
            self.open_ns = self.open_ns.saturating_add(part.duration_ns());
        });
    }

    pub fn end_trace(&mut self, is_short: bool) {
        let sum = if is_short { &mut self.short_ns } else { &mut self.long_ns };
        *sum = sum.saturating_add(std::mem::take(&mut self.open_ns));
    }

    /// Adds the finished traces of another.
    pub fn add(&mut self, other: &Self) {
        self.energy.add(other.energy);
        self.long_ns = self.long_ns.saturating_add(other.long_ns);
        self.short_ns = self.short_ns.saturating_add(other.short_ns);
    }

    /// A moment that only a short trace saw does not spoil a long run.
    pub fn energy(&self) -> Energy {
        self.energy.doubted(Verdict::BELOW_RESOLUTION, self.short_ns > self.long_ns / 25)
    }
}
