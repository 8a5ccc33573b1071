//! The marks that tell of single calls and their parents, and how too many of them are folded.

use std::collections::HashMap;

use smitap_node::order::Order;

use super::{Mark, MarkKind};

/// Something that happened in the call tree. A frame has the entries and exits in order of time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallMark {
    /// The mark's region is new, and will have a mark for each of its calls. No calls are made up from its stretches.
    Announce,
    /// A new path, which ends in the mark's region. Paths are numbered from 0 in order of appearance.
    Path {
        parent: Option<u32>,
        /// Whether it stands for all paths under its parent that are beyond the limits.
        is_rest: bool,
    },
    /// A call began. Calls are numbered in rising order, and `parent` is one that is open.
    Enter { call: u64, path: u32, parent: Option<u64> },
    /// A call ended, or its process did and it is `unfinished`.
    Exit { call: u64, work: Option<f64>, unfinished: bool },
    /// Calls that came too fast to be listed. The last of them ended at the mark's time.
    Crowd(Crowd),
}

/// The folded calls of one path and process within one listed call.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Crowd {
    pub path: u32,
    /// Their nearest ancestor that is listed.
    pub within: Option<u64>,
    pub calls: u64,
    /// Their lengths together.
    pub ns: u64,
    /// By how much the time in which one was open may differ from that, because they overlap or span several frames.
    pub slack_ns: u64,
    /// The time from the first one's begin to the last one's end.
    pub span_ns: u64,
    pub work: Option<f64>,
}

/// A call that begins among the marks that are being folded.
struct ListedCandidate {
    call: u64,
    path: u32,
    parent: Option<u64>,
    begin_ns: u64,
    has_ended: bool,
    is_kept: bool,
    /// For a call that is not kept, its nearest ancestor that is.
    within: Option<u64>,
}

/// Keeps the first `in_all` calls, the first `for_each_path` of each path, those that are open at either end of the
/// marks, and the ancestors of all these. The rest become crowds. Folding the result again changes nothing.
pub fn fold_calls(marks: &mut Vec<Mark>, in_all: usize, for_each_path: usize) {
    let candidates = choose(marks, in_all, for_each_path);
    let folded = |call: u64| Some(&candidates[place_of(&candidates, call)?]).filter(|found| !found.is_kept);
    let mut crowds = Vec::new();
    marks.retain(|mark| {
        let more = match mark.kind {
            MarkKind::Call(CallMark::Enter { call, .. }) => return folded(call).is_none(),
            MarkKind::Call(CallMark::Exit { call, work, .. }) => {
                let Some(&ListedCandidate { path, parent, within, begin_ns, .. }) = folded(call) else {
                    return true;
                };
                let span_ns = mark.time_ns.saturating_sub(begin_ns);
                // Beyond the limits a parent has the path of its child, and their time must count once.
                let ns = if parent.and_then(folded).is_some_and(|parent| parent.path == path) {
                    0
                } else {
                    span_ns
                };
                Crowd { path, within, calls: 1, ns, slack_ns: 0, span_ns, work }
            }
            MarkKind::Call(CallMark::Crowd(crowd)) => Crowd {
                within: crowd.within.and_then(folded).map_or(crowd.within, |call| call.within),
                ..crowd
            },
            _ => return true,
        };
        crowds.push((mark.region, (mark.time_ns, more)));
        false
    });
    let key = |(region, (_, crowd)): &(u32, (u64, Crowd))| (crowd.within, crowd.path, *region);
    crowds.order_by(key);
    for alike in crowds.chunk_by(|a, b| key(a) == key(b)) {
        let (region, first) = alike[0];
        let (time_ns, crowd) = alike[1..].iter().fold(first, |known, more| joined(known, more.1));
        marks.push(Mark { time_ns, region, kind: MarkKind::Call(CallMark::Crowd(crowd)) });
    }
}

fn place_of(candidates: &[ListedCandidate], call: u64) -> Option<usize> {
    candidates.binary_search_by_key(&call, |candidate| candidate.call).ok()
}

fn choose(marks: &[Mark], in_all: usize, for_each_path: usize) -> Vec<ListedCandidate> {
    let (mut candidates, mut listed) = (Vec::new(), HashMap::<u32, usize>::new());
    for mark in marks {
        match mark.kind {
            MarkKind::Call(CallMark::Enter { call, path, parent }) => {
                let of_path = listed.entry(path).and_modify(|count| *count += 1).or_insert(1);
                let (begin_ns, is_kept) =
                    (mark.time_ns, candidates.len() < in_all || *of_path <= for_each_path);
                candidates.push(ListedCandidate {
                    call,
                    path,
                    parent,
                    begin_ns,
                    has_ended: false,
                    is_kept,
                    within: None,
                });
            }
            MarkKind::Call(CallMark::Exit { call, .. }) => {
                place_of(&candidates, call).into_iter().for_each(|place| candidates[place].has_ended = true);
            }
            _ => {}
        }
    }
    let parents: Vec<_> =
        candidates.iter().map(|candidate| place_of(&candidates, candidate.parent?)).collect();
    for (place, parent) in parents.iter().enumerate().rev() {
        candidates[place].is_kept |= !candidates[place].has_ended;
        if let Some(parent) = parent.filter(|_| candidates[place].is_kept) {
            candidates[parent].is_kept = true;
        }
    }
    for (place, parent) in parents.into_iter().enumerate() {
        let folded_parent = parent.map(|parent| &candidates[parent]).filter(|parent| !parent.is_kept);
        candidates[place].within = folded_parent.map_or(candidates[place].parent, |parent| parent.within);
    }
    candidates
}

/// Two crowds as one. Each comes with the time of its end.
fn joined((first_end_ns, first): (u64, Crowd), (second_end_ns, second): (u64, Crowd)) -> (u64, Crowd) {
    let begins = [first_end_ns.saturating_sub(first.span_ns), second_end_ns.saturating_sub(second.span_ns)];
    let overlap_ns = first_end_ns.min(second_end_ns).saturating_sub(begins[0].max(begins[1]));
    let end_ns = first_end_ns.max(second_end_ns);
    let crowd = Crowd {
        calls: first.calls.saturating_add(second.calls),
        ns: first.ns.saturating_add(second.ns),
        slack_ns: first.slack_ns.saturating_add(second.slack_ns).saturating_add(overlap_ns.min(second.ns)),
        span_ns: end_ns - begins[0].min(begins[1]),
        work: first.work.into_iter().chain(second.work).reduce(|a, b| a + b),
        ..first
    };
    (end_ns, crowd)
}
