//! Gives each call its parent and its path, from the order of each thread's steps.

use std::collections::HashMap;

use smitap_core::region::Parent;

use super::steps::{Step, StepKind};
use crate::frame::{CallMark, Crowd, Mark, MarkKind};
use crate::ordered::Ordered;
use crate::path_table::{MAX_DEPTH, PathTable};

/// The most calls that are followed at one time. Further ones are only counted, so that calls which never end cannot
/// fill the memory.
pub const MAX_OPEN_CALLS: usize = 16_384;

/// How many of a thread's open calls are searched for a lost call's ancestors. Calls that deep share one path, and
/// without a limit each lost call could take as long as there are open ones.
const SEARCHED_CALLS: usize = 2 * MAX_DEPTH as usize;

type NestedThread = (u32, u32);

fn on_stack(thread: NestedThread, call: u64) -> (u32, u32, u64) {
    (thread.0, thread.1, call)
}

struct OpenCall {
    track: u32,
    begin_ns: u64,
    thread: NestedThread,
    path: u32,
    work: Option<f64>,
}

#[derive(Clone, Copy)]
struct NestedTrack {
    /// The number of its name, and of its process's log.
    name: u32,
    log: u32,
    /// Its begins that are not followed, less its ends that have come before their begins.
    unmatched: i64,
    /// The parent's path and its own at its latest call, which most often are those of the next.
    latest_path: Option<(Option<u32>, u32)>,
}

#[derive(Default)]
pub struct Nester {
    names: HashMap<String, u32>,
    tracks: Vec<NestedTrack>,
    paths: PathTable,
    /// The open calls by their numbers, the same by their tracks and begins, and those that can be parents by thread.
    open: Ordered<u64, OpenCall>,
    by_begin: Ordered<(u32, u64, u64)>,
    stacks: Ordered<(u32, u32, u64)>,
    last_call: u64,
    pub marks: Vec<Mark>,
}

impl Nester {
    /// Adds the recording's next track.
    pub fn add_track(&mut self, name: &str, log: u32, at_ns: u64) {
        self.mark(self.tracks.len() as u32, at_ns, CallMark::Announce);
        let next = self.names.len() as u32;
        let name = *self.names.entry(name.into()).or_insert(next);
        self.tracks.push(NestedTrack { name, log, unmatched: 0, latest_path: None });
    }

    /// Takes the next step in order of time. Its marks get the time `at_ns`.
    pub fn take(&mut self, step: &Step, at_ns: u64) {
        match step.kind {
            StepKind::Begin(parent) => self.begin(step, parent, at_ns),
            StepKind::End(begin_ns) => {
                let is_followed = begin_ns.is_some() || self.tracks[step.region as usize].unmatched <= 0;
                match self.find(step.region, begin_ns, step.thread).filter(|_| is_followed) {
                    Some(call) => self.end(call, at_ns, false),
                    None => self.tracks[step.region as usize].unmatched -= 1,
                }
            }
            StepKind::Work(amount, begin_ns) => {
                let found =
                    self.find(step.region, begin_ns, step.thread).and_then(|call| self.open.get_mut(call));
                found.into_iter().for_each(|call| *call.work.get_or_insert(0.0) += amount);
            }
            StepKind::Unlisted(unlisted) => {
                let (within, path) = self.place(step, unlisted.listed_ancestors, at_ns);
                let (calls, ns, slack_ns) = (unlisted.calls, unlisted.ns, unlisted.slack_ns);
                let span_ns = step.time_ns.saturating_sub(unlisted.from_ns);
                let crowd = Crowd { path, within, calls, ns, slack_ns, span_ns, work: None };
                self.mark(step.region, at_ns, CallMark::Crowd(crowd));
            }
            StepKind::Gone => {
                let calls: Vec<_> = self.calls_of(step.region, u64::MAX).collect();
                calls.into_iter().rev().for_each(|call| self.end(call, at_ns, true));
            }
        }
    }

    fn mark(&mut self, region: u32, time_ns: u64, mark: CallMark) {
        self.marks.push(Mark { time_ns, region, kind: MarkKind::Call(mark) });
    }

    fn begin(&mut self, step: &Step, rule: Parent, at_ns: u64) {
        let (parent, path) = match rule {
            Parent::Innermost | Parent::InnermostOfLeaf => self.place(step, usize::MAX, at_ns),
            Parent::None => (None, self.child(None, step.region, at_ns)),
            Parent::Call { region, begin_ns } => {
                let parent = self.find(region, Some(begin_ns), step.thread);
                (parent, self.child(parent.map(|call| self.open[call].path), step.region, at_ns))
            }
        };
        let unmatched = &mut self.tracks[step.region as usize].unmatched;
        if *unmatched < 0 || self.open.len() >= MAX_OPEN_CALLS {
            *unmatched += 1;
            let crowd = Crowd { path, within: parent, calls: 1, ..Crowd::default() };
            return self.mark(step.region, at_ns, CallMark::Crowd(crowd));
        }
        self.last_call += 1;
        let (call, track, begin_ns, thread) = (self.last_call, step.region, step.time_ns, step.thread);
        self.open.insert(call, OpenCall { track, begin_ns, thread, path, work: None });
        self.by_begin.insert((track, begin_ns, call), ());
        if rule != Parent::InnermostOfLeaf {
            self.stacks.insert(on_stack(thread, call), ());
        }
        self.mark(track, at_ns, CallMark::Enter { call, path, parent });
    }

    fn end(&mut self, call: u64, at_ns: u64, unfinished: bool) {
        let Some(OpenCall { track, begin_ns, thread, work, .. }) = self.open.remove(call) else { return };
        self.by_begin.remove((track, begin_ns, call));
        self.stacks.remove(on_stack(thread, call));
        self.mark(track, at_ns, CallMark::Exit { call, work, unfinished });
    }

    /// A track's open calls that began up to a time, the earliest first.
    fn calls_of(&self, track: u32, until_ns: u64) -> impl DoubleEndedIterator<Item = u64> {
        self.by_begin.range((track, 0, 0)..=(track, until_ns, u64::MAX)).map(|((.., call), ())| call)
    }

    /// The open call that began at a time, or else this thread's latest, or else the earliest of any thread. A call's
    /// recorded begin may differ from the program's in the exact mode, and after lost edges.
    fn find(&self, track: u32, begin_ns: Option<u64>, thread: NestedThread) -> Option<u64> {
        let latest = match begin_ns {
            Some(begin_ns) => self.calls_of(track, begin_ns).next_back(),
            None => self.calls_of(track, u64::MAX).rfind(|call| self.open[*call].thread == thread),
        };
        latest.or_else(|| self.calls_of(track, u64::MAX).next())
    }

    /// The nearest listed ancestor of a step's call, and its path. Only the first `listed` of its ancestors are sought.
    fn place(&mut self, step: &Step, listed: usize, at_ns: u64) -> (Option<u64>, u32) {
        let stack = self
            .stacks
            .range(on_stack(step.thread, 0)..=on_stack(step.thread, u64::MAX))
            .map(|((.., call), ())| call);
        let (ancestors, log) = (step.ancestors.as_deref(), self.tracks[step.region as usize].log);
        let (mut parent, mut found) = (None, 0);
        if let Some(ancestors) = ancestors {
            let (sought, mut is_on_the_way) = (&ancestors[..listed.min(ancestors.len())], true);
            for call in stack.take(SEARCHED_CALLS) {
                let track = self.open[call].track;
                // The ancestors are all from the step's own log, and other logs' calls may lie between them.
                if self.tracks[track as usize].log == log {
                    is_on_the_way = sought.get(found) == Some(&track);
                    found += usize::from(is_on_the_way);
                }
                if is_on_the_way {
                    parent = Some(call);
                } else if found == sought.len() {
                    break;
                }
            }
        } else {
            parent = stack.into_iter().next_back();
        }
        let mut path = parent.map(|call| self.open[call].path);
        for track in &ancestors.unwrap_or_default()[found..] {
            path = Some(self.child(path, *track, at_ns));
        }
        (parent, self.child(path, step.region, at_ns))
    }

    fn child(&mut self, parent: Option<u32>, track: u32, at_ns: u64) -> u32 {
        let (known, own) = (self.paths.paths.len(), &mut self.tracks[track as usize]);
        let latest = own.latest_path.filter(|latest| latest.0 == parent);
        let path = latest.map_or_else(|| self.paths.child(parent, Some(own.name)), |latest| latest.1);
        own.latest_path = Some((parent, path));
        if let Some(new) = self.paths.paths.get(known) {
            self.mark(track, at_ns, CallMark::Path { parent, is_rest: new.name.is_none() });
        }
        path
    }
}
