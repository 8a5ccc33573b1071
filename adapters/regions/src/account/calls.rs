//! The calls of a node that are still being charged, and when each of them had no open child.

use std::sync::Arc;

use smitap_core::energy::Energy;
use smitap_node::order::Order;

use super::figures::ChargedCall;
use super::spans::OPEN;
use super::track::TrackOwner;
use crate::frame::Crowd;
use crate::ordered::Ordered;
use crate::path_table::PathTable;

/// A recording's number, and a call's number in that. A call's key is larger than its parent's.
pub type CallKey = (usize, u64);
/// A time from one moment to another.
pub type TimeSpan = (u64, u64);

/// What a call or a crowd is, and what it has been charged so far.
#[derive(Clone, Debug)]
pub struct CallCharge {
    pub region: usize,
    pub path: u32,
    pub owner: Arc<TrackOwner>,
    pub span: TimeSpan,
    pub calls: u64,
    pub work: Option<f64>,
    pub unfinished: bool,
    pub energy: Energy,
    /// The microjoules of its own parts, and of its descendants that have retired.
    pub share: Option<f64>,
}

impl CallCharge {
    pub fn new(region: usize, path: u32, owner: Arc<TrackOwner>, span: TimeSpan, calls: u64) -> Self {
        Self {
            region,
            path,
            owner,
            span,
            calls,
            work: None,
            unfinished: false,
            energy: Energy::default(),
            share: None,
        }
    }

    pub fn add_share(&mut self, microjoules: Option<f64>) {
        self.share = self.share.into_iter().chain(microjoules).reduce(|a, b| a + b);
    }

    pub fn charged(&self) -> ChargedCall {
        ChargedCall {
            region: self.region,
            path: self.path,
            recording: self.owner.recording,
            pid: self.owner.pid,
            rank: self.owner.rank.as_ref().map(|rank| rank.0),
            begin_ns: self.span.0,
            end_ns: self.span.1,
            calls: self.calls,
            work: self.work,
            unfinished: self.unfinished,
            energy: self.energy.shared(self.owner.is_sharing),
            share: self.share.map(|microjoules| microjoules / 1e6),
        }
    }
}

#[derive(Clone, Debug)]
pub struct LiveCall {
    pub row: CallCharge,
    /// The times in which it had no open child, in order.
    pub leaf_spans: Vec<TimeSpan>,
    parent: Option<CallKey>,
    open_children: u32,
    /// The ancestor that gets its share when it retires, and how many calls will leave theirs to this one. Calls beyond
    /// the limit on depth skip one another, so that an endless chain of calls does not hold them all in memory.
    pub heir: Option<CallKey>,
    awaited: u32,
}

/// The crowds of one frame that lie within one listed call, or in none. Their places are not known, so they are spread
/// evenly over the times that can have held them.
#[derive(Clone, Debug)]
pub struct Flood {
    /// The time from its first member's begin to its last one's end.
    pub span: TimeSpan,
    pub spans: Vec<TimeSpan>,
    /// The listed call's path. The crowds' shares are a part of that call's.
    pub within: Option<u32>,
    /// With no listed call around them, how many of them were open on average.
    pub weight: f64,
    pub members: Vec<CallMember>,
}

#[derive(Clone, Debug)]
pub struct CallMember {
    pub row: CallCharge,
    /// How many of its calls were open on average during the flood's spans.
    pub density: f64,
    /// The least and the most time for which one was open.
    pub time_ns: (u64, u64),
    /// Whether no other member is its ancestor.
    pub is_outermost: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Calls {
    pub live: Ordered<CallKey, LiveCall>,
    pub floods: Vec<Flood>,
}

/// The part of a span within a window, unless that is empty.
pub fn clipped(span: TimeSpan, window: TimeSpan) -> Option<TimeSpan> {
    Some((span.0.max(window.0), span.1.min(window.1))).filter(|(from_ns, to_ns)| from_ns < to_ns)
}

pub fn length_ns(spans: impl IntoIterator<Item = TimeSpan>) -> u64 {
    spans.into_iter().fold(0, |sum, (from_ns, to_ns)| sum.saturating_add(to_ns - from_ns))
}

impl LiveCall {
    fn end_leaf_span(&mut self, time_ns: u64) {
        if let Some(span) = self.leaf_spans.last_mut().filter(|span| span.1 == OPEN) {
            span.1 = time_ns.max(span.0);
        }
    }

    /// The times within a window in which it had no open child.
    pub fn leaf_spans_in(&self, window: TimeSpan) -> impl Iterator<Item = TimeSpan> {
        let later = &self.leaf_spans[self.leaf_spans.partition_point(|span| span.1 <= window.0)..];
        later.iter().take_while(move |span| span.0 < window.1).filter_map(move |span| clipped(*span, window))
    }
}

impl Calls {
    pub fn enter(&mut self, key: CallKey, parent: Option<CallKey>, row: CallCharge) {
        if self.live.get(key).is_some() {
            return;
        }
        let (mut parent, mut heir) = (parent.filter(|parent| *parent < key), None);
        match parent.and_then(|key| self.live.get_mut(key)) {
            Some(call) => {
                call.open_children += 1;
                call.end_leaf_span(row.span.0);
                heir = if call.row.path == row.path { call.heir } else { parent };
            }
            None => parent = None,
        }
        heir.and_then(|key| self.live.get_mut(key)).into_iter().for_each(|heir| heir.awaited += 1);
        self.live.insert(
            key,
            LiveCall { leaf_spans: vec![row.span], row, parent, open_children: 0, heir, awaited: 0 },
        );
    }

    pub fn exit(&mut self, key: CallKey, time_ns: u64, work: Option<f64>, unfinished: bool) {
        let Some(call) = self.live.get_mut(key).filter(|call| call.row.span.1 == OPEN) else { return };
        let (time_ns, parent) = (time_ns.max(call.row.span.0).min(OPEN - 1), call.parent);
        (call.row.span.1, call.row.work, call.row.unfinished) = (time_ns, work, unfinished);
        call.end_leaf_span(time_ns);
        if let Some(parent) = parent.and_then(|key| self.live.get_mut(key)) {
            parent.open_children = parent.open_children.saturating_sub(1);
            let since_ns = time_ns.max(parent.leaf_spans.last().map_or(0, |span| span.1));
            if parent.open_children == 0 && parent.row.span.1 == OPEN {
                parent.leaf_spans.push((since_ns, OPEN));
            }
        }
    }

    /// Ends the open calls of a recording.
    pub fn leave(&mut self, recording: usize, time_ns: u64) {
        let keys: Vec<_> =
            self.live.range((recording, 0)..=(recording, u64::MAX)).map(|(key, _)| key).collect();
        keys.into_iter().for_each(|key| self.exit(key, time_ns, None, true));
    }

    /// Adds one process's crowds that lie within the same listed call.
    pub fn add_flood(&mut self, within: Option<CallKey>, crowds: &[(CallCharge, Crowd)], paths: &PathTable) {
        let Some(owner) = crowds.first().map(|(row, _)| row.owner.clone()) else { return };
        let span =
            crowds.iter().fold((OPEN, 0), |span, (row, _)| (span.0.min(row.span.0), span.1.max(row.span.1)));
        let around = within.and_then(|key| self.live.get(key));
        let mut own: Vec<_> = crowds.iter().map(|(row, _)| row.path).collect();
        own.order_by(|path| *path);
        let is_outermost =
            |row: &CallCharge| paths.outwards(row.path).skip(1).all(|path| own.binary_search(&path).is_err());
        let outermost = crowds.iter().filter(|(row, _)| is_outermost(row));
        let busy_ns = outermost.fold(0, |sum: u64, (_, crowd)| sum.saturating_add(crowd.ns));
        let spans = match around {
            Some(call) => call.leaf_spans_in(span).collect(),
            // On one thread they fit between the listed calls. If they do not, they have run beside those.
            None => Some(self.gaps(&owner, span))
                .filter(|gaps| length_ns(gaps.clone()) >= busy_ns)
                .unwrap_or(vec![span]),
        };
        let room_ns =
            length_ns(spans.iter().copied()).max(if around.is_some() { busy_ns } else { 0 }).max(1) as f64;
        let member = |(row, crowd): &(CallCharge, Crowd)| CallMember {
            density: crowd.ns as f64 / room_ns,
            time_ns: (crowd.ns.saturating_sub(crowd.slack_ns), crowd.ns.saturating_add(crowd.slack_ns)),
            is_outermost: is_outermost(row),
            row: row.clone(),
        };
        let (within, weight) =
            (around.map(|call| call.row.path), around.map_or(busy_ns as f64 / room_ns, |_| 0.0));
        self.floods.push(Flood { span, spans, within, weight, members: crowds.iter().map(member).collect() });
    }

    /// The times within a window in which a process had no listed call open.
    fn gaps(&self, owner: &TrackOwner, window: TimeSpan) -> Vec<TimeSpan> {
        let own =
            self.live.range((owner.recording, 0)..=(owner.recording, u64::MAX)).map(|(_, call)| &call.row);
        let mut busy: Vec<_> = own
            .filter(|row| row.owner.pid == owner.pid)
            .filter_map(|row| clipped(row.span, window))
            .collect();
        busy.order_by(|span| *span);
        let (mut gaps, mut free_ns) = (Vec::new(), window.0);
        for (from_ns, to_ns) in busy.into_iter().chain([(window.1, window.1)]) {
            gaps.extend(clipped((free_ns, from_ns), window));
            free_ns = free_ns.max(to_ns);
        }
        gaps
    }

    /// Drops what has ended before a time, and shows each call and crowd to `visit`. A call waits for its descendants.
    pub fn retire(&mut self, before_ns: u64, mut visit: impl FnMut(&CallCharge)) {
        let mut ended = Vec::new();
        self.live.change_each(|key, call| {
            call.leaf_spans.drain(..call.leaf_spans.partition_point(|span| span.1 < before_ns));
            ended.extend((call.row.span.1 < before_ns).then_some(key));
        });
        for key in ended.into_iter().rev() {
            if self.live[key].awaited == 0
                && let Some(call) = self.live.remove(key)
            {
                if let Some(heir) = call.heir.and_then(|key| self.live.get_mut(key)) {
                    heir.row.add_share(call.row.share);
                    heir.awaited = heir.awaited.saturating_sub(1);
                }
                visit(&call.row);
            }
        }
        let is_over = |flood: &mut Flood| flood.span.1 < before_ns;
        self.floods
            .extract_if(.., is_over)
            .flat_map(|flood| flood.members)
            .for_each(|member| visit(&member.row));
    }
}
