//! What a reader tells about single calls, beside the changes of each region's totals.

use smitap_core::region::{Change, Parent};

/// One thing that a thread did. Regions are given by their ids, until the merger replaces those with their tracks.
#[derive(Clone, Debug)]
pub struct Step {
    pub time_ns: u64,
    /// The process and the thread. Two libraries in one process each have a log, and their calls nest all the same.
    pub thread: (u32, u32),
    pub region: u32,
    pub kind: StepKind,
    /// The regions around it, the outermost first. It has them only near lost edges, where their order cannot tell.
    pub ancestors: Option<Box<[u32]>>,
}

#[derive(Clone, Copy, Debug)]
pub enum StepKind {
    Begin(Parent),
    /// A call ends. It is the one that began at this time, or else the thread's latest of the region.
    End(Option<u64>),
    /// A call, which is found in the same way, gets work.
    Work(f64, Option<u64>),
    /// Calls whose edges were lost. The last of them ended at the step's time.
    Unlisted(Unlisted),
    /// The region's process has ended.
    Gone,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Unlisted {
    pub from_ns: u64,
    pub calls: u64,
    pub ns: u64,
    /// By how much `ns` may be off, because it is a guessed part of a longer time.
    pub slack_ns: u64,
    /// How many of the step's ancestors have calls that are listed.
    pub listed_ancestors: usize,
}

/// A change may stand for many begins or ends, and a damaged log may claim any number. So once this many steps are
/// waiting, it gives only one.
const MAX_STEPS: usize = 1 << 18;

impl Step {
    /// Adds the steps for all that one slot has changed in one look. `self` is their pattern, and its kind is that of the
    /// edge if there was one.
    pub fn extend(&self, changes: &[Change], steps: &mut Vec<Self>) {
        let (mut unlisted, mut until_ns, mut entered) =
            (Unlisted { from_ns: u64::MAX, ..Unlisted::default() }, 0, 0);
        for change in changes {
            let (from_ns, to_ns, begun) = match *change {
                Change::Work(_) => continue,
                Change::Unlisted { within_ns: (from_ns, to_ns), begun, ns } => {
                    unlisted.ns = unlisted.ns.saturating_add(ns);
                    (unlisted.from_ns, until_ns) = (from_ns.min(to_ns), to_ns);
                    (from_ns.min(to_ns), to_ns, begun)
                }
                Change::Calls { time_ns, begun, open } => {
                    let kind = match self.kind {
                        StepKind::Begin(_) if open > 0 => self.kind,
                        StepKind::End(_) if open < 0 => self.kind,
                        _ if open > 0 => StepKind::Begin(Parent::Innermost),
                        _ => StepKind::End(None),
                    };
                    let repeats =
                        open.unsigned_abs().min(MAX_STEPS.saturating_sub(steps.len()).max(1) as u64);
                    steps.extend((0..repeats).map(|_| Self { time_ns, kind, ..self.clone() }));
                    entered += if open > 0 { repeats } else { 0 };
                    (time_ns, time_ns, begun)
                }
            };
            unlisted.calls = unlisted.calls.saturating_add(begun);
            if unlisted.from_ns == u64::MAX {
                (unlisted.from_ns, until_ns) = (from_ns, to_ns);
            }
        }
        unlisted.calls = unlisted.calls.saturating_sub(entered);
        if unlisted.calls > 0 || unlisted.ns > 0 {
            unlisted.listed_ancestors = self.ancestors.as_ref().map_or(0, |ancestors| ancestors.len());
            steps.push(Self { time_ns: until_ns, kind: StepKind::Unlisted(unlisted), ..self.clone() });
        }
    }

    /// Splits off the part of unlisted calls that lies before a time, as if they were spread evenly.
    pub fn split_before(&mut self, time_ns: u64) -> Option<Self> {
        let StepKind::Unlisted(rest) = &mut self.kind else { return None };
        let (part_ns, whole_ns) =
            (time_ns.checked_sub(rest.from_ns)?, self.time_ns.checked_sub(rest.from_ns)?);
        let part_of =
            |whole: u64| (u128::from(whole) * u128::from(part_ns) / u128::from(whole_ns.max(1))) as u64;
        rest.slack_ns = rest.slack_ns.max(rest.ns.min(whole_ns.saturating_sub(rest.ns)));
        let part = Unlisted { calls: part_of(rest.calls), ns: part_of(rest.ns), ..*rest };
        (rest.from_ns, rest.calls, rest.ns) = (time_ns, rest.calls - part.calls, rest.ns - part.ns);
        Some(Self { time_ns, kind: StepKind::Unlisted(part), ..self.clone() })
    }

    /// Gives each region that it names another number.
    pub fn renumber(&mut self, mut number: impl FnMut(u32) -> u32) {
        self.ancestors.iter_mut().flatten().for_each(|region| *region = number(*region));
        if let StepKind::Begin(Parent::Call { region, .. }) = &mut self.kind {
            *region = number(*region);
        }
        self.region = number(self.region);
    }
}
