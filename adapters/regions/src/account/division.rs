//! Divides one interval of one package among the calls that have no open child.
//!
//! Each moment's energy goes in equal parts to those calls. A running sum of what one such call gets is taken at each
//! moment at which their number changes, and a call's part is the difference between two of those sums.

use smitap_core::energy::{Activity, Energy, EnergyParts, Interval};
use smitap_node::order::Order;

use super::calls::{CallKey, CallMember, Calls, Flood, TimeSpan, clipped, length_ns};
use super::counter::Counter;
use crate::path_table::PathTable;

/// What one call without an open child gets in some time.
#[derive(Clone, Copy, Default)]
struct LeafShare {
    microjoules: f64,
    /// The time, with each moment divided by the most and by the fewest calls that it can have had.
    least_ns: f64,
    most_ns: f64,
}

pub struct Division<'a> {
    interval: &'a Interval,
    /// The times in which listed calls had no open child, in order of their beginnings, each with its call and path.
    leaves: Vec<(TimeSpan, CallKey, u32)>,
    /// The places of the floods that meet the interval.
    pub floods: Vec<usize>,
    sums: Vec<(u64, LeafShare)>,
    /// The fewest and the most calls that any moment can have had.
    crowding: (f64, f64),
}

/// What one path has of one interval.
#[derive(Clone, Copy, Default)]
pub struct PathPart {
    part: LeafShare,
    /// For how long a call under it had no open child, and up to when that has been counted.
    pub active_ns: f64,
    counted_ns: u64,
    /// How much of that time it had to leave to other paths.
    pub ceded_ns: f64,
    /// The fewest and the most such calls that it can have had at any moment.
    calls: (f64, f64),
    /// Whether it is among the [`PathParts`] in use.
    is_used: bool,
}

/// The parts of all paths. It is kept between intervals to save allocating.
#[derive(Clone, Default)]
pub struct PathParts {
    parts: Vec<PathPart>,
    used: Vec<u32>,
}

impl std::fmt::Debug for PathParts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("PathParts").finish_non_exhaustive()
    }
}

impl PathParts {
    fn add(&mut self, path: u32, more: LeafShare, calls: (f64, f64)) -> &mut PathPart {
        let own = &mut self.parts[path as usize];
        if !std::mem::replace(&mut own.is_used, true) {
            self.used.push(path);
        }
        own.part.microjoules += more.microjoules;
        own.part.least_ns += more.least_ns;
        own.part.most_ns += more.most_ns;
        own.calls = (own.calls.0 + calls.0, own.calls.1 + calls.1);
        own
    }
}

impl<'a> Division<'a> {
    /// It gives nothing if no call meets the interval.
    pub fn new(calls: &Calls, package: &Counter, interval: &'a Interval) -> Option<Self> {
        let (window, mut leaves) = (interval.window(), Vec::new());
        for (key, call) in calls.live.iter().filter(|(_, call)| package.serves(&call.row.owner)) {
            call.leaf_spans_in(window).for_each(|span| leaves.push((span, key, call.row.path)));
        }
        let meets = |member: &CallMember| {
            package.serves(&member.row.owner) && clipped(member.row.span, window).is_some()
        };
        let is_met = |flood: &Flood| clipped(flood.span, window).is_some() && flood.members.iter().any(meets);
        let floods: Vec<_> = (0..calls.floods.len()).filter(|place| is_met(&calls.floods[*place])).collect();
        if leaves.is_empty() && floods.is_empty() {
            return None;
        }
        leaves.order_by(|(span, ..)| span.0);
        // A change is in the listed calls, in the folded ones on average, and in the most folded ones that there can be.
        let (mut changes, mut open) = (Vec::new(), [0.0; 3]);
        let folded = floods.iter().map(|place| &calls.floods[*place]).filter(|flood| flood.weight > 0.0);
        let folded = folded.flat_map(|flood| {
            spans_in(flood, window).map(|span| (span, [0.0, flood.weight, flood.weight.ceil()]))
        });
        for (span, counts) in leaves.iter().map(|leaf| (leaf.0, [1.0, 0.0, 0.0])).chain(folded) {
            match span.0 == window.0 {
                true => (0..3).for_each(|n| open[n] += counts[n]),
                false => changes.push((span.0, counts)),
            }
            changes.extend((span.1 < window.1).then_some((span.1, counts.map(|count| -count))));
        }
        changes.push((window.1, [0.0; 3]));
        changes.order_by(|change| change.0);
        let (mut sums, mut crowding) = (Vec::with_capacity(changes.len() + 1), (f64::INFINITY, 1f64));
        let (mut from_ns, mut sum) = (window.0, LeafShare::default());
        sums.push((from_ns, sum));
        for (to_ns, counts) in changes {
            if to_ns > from_ns {
                let [fewest, usual, most] = [0.0, open[1], open[2]].map(|folded| (open[0] + folded).max(1.0));
                sum.microjoules += interval.between(from_ns, to_ns) / usual;
                sum.least_ns += (to_ns - from_ns) as f64 / most;
                sum.most_ns += (to_ns - from_ns) as f64 / fewest;
                (from_ns, crowding) = (to_ns, (crowding.0.min(fewest), crowding.1.max(most)));
                sums.push((to_ns, sum));
            }
            (0..3).for_each(|n| open[n] += counts[n]);
        }
        Some(Self { interval, leaves, floods, sums, crowding })
    }

    fn part(&self, (from_ns, to_ns): TimeSpan) -> LeafShare {
        let until = |ns: u64| {
            let place = self.sums.partition_point(|sum| sum.0 < ns).min(self.sums.len() - 1);
            let ((before_ns, before), (after_ns, after)) =
                (self.sums[place.saturating_sub(1)], self.sums[place]);
            if ns >= after_ns {
                return after;
            }
            // Only a flood within a listed call has edges between two sums.
            let of_time = (ns - before_ns) as f64 / (after_ns - before_ns) as f64;
            let of_energy =
                self.interval.between(before_ns, ns) / self.interval.between(before_ns, after_ns).max(1e-9);
            LeafShare {
                microjoules: before.microjoules + of_energy * (after.microjoules - before.microjoules),
                least_ns: before.least_ns + of_time * (after.least_ns - before.least_ns),
                most_ns: before.most_ns + of_time * (after.most_ns - before.most_ns),
            }
        };
        let (from, to) = (until(from_ns), until(to_ns));
        LeafShare {
            microjoules: to.microjoules - from.microjoules,
            least_ns: to.least_ns - from.least_ns,
            most_ns: to.most_ns - from.most_ns,
        }
    }

    /// Each listed call's own microjoules. A call may come several times.
    pub fn own_parts(&self) -> impl Iterator<Item = (CallKey, Option<f64>)> {
        self.leaves
            .iter()
            .map(|(span, key, _)| (*key, self.interval.microjoules.map(|_| self.part(*span).microjoules)))
    }

    /// What one call would get that was open throughout a flood's spans, and for how long that would be.
    fn room(&self, flood: &Flood) -> (LeafShare, f64) {
        let spans = || spans_in(flood, self.interval.window());
        let sum = spans().map(|span| self.part(span)).fold(LeafShare::default(), |sum, more| LeafShare {
            microjoules: sum.microjoules + more.microjoules,
            least_ns: sum.least_ns + more.least_ns,
            most_ns: sum.most_ns + more.most_ns,
        });
        (sum, length_ns(spans()) as f64)
    }

    /// The least and the most time for which one of a crowd's calls was open within the interval.
    fn crowds_time(&self, member: &CallMember) -> (u64, u64) {
        let whole_ns = length_ns([member.row.span]);
        let inside_ns = length_ns(clipped(member.row.span, self.interval.window()));
        (member.time_ns.0.min(whole_ns).saturating_sub(whole_ns - inside_ns), member.time_ns.1.min(inside_ns))
    }

    /// Gives each of a flood's crowds its share, and all that the package used while its calls were open.
    pub fn charge_rows(&self, flood: &mut Flood) {
        let room = self.room(flood).0;
        let whole: f64 =
            spans_in(flood, self.interval.window()).map(|span| self.interval.between(span.0, span.1)).sum();
        for member in &mut flood.members {
            let ((least_ns, most_ns), microjoules) =
                (self.crowds_time(member), member.density.min(1.0) * whole);
            member.row.energy.add(self.interval.part(Activity { microjoules, least_ns, most_ns }));
            member.row.add_share(self.interval.microjoules.map(|_| member.density * room.microjoules));
        }
    }

    /// Shows each path that has a part of the interval, with its share.
    pub fn visit_paths(
        &self,
        (calls, paths): (&Calls, &PathTable),
        parts: &mut PathParts,
        mut visit: impl FnMut(u32, Energy, &PathPart),
    ) {
        parts.parts.resize(paths.paths.len(), PathPart::default());
        for &(span, _, path) in &self.leaves {
            let (part, throughout) = (self.part(span), f64::from(span == self.interval.window()));
            for path in paths.outwards(path) {
                let own = parts.add(path, part, (throughout, 1.0));
                let new_ns = span.1.saturating_sub(span.0.max(own.counted_ns)) as f64;
                (own.active_ns, own.counted_ns) = (own.active_ns + new_ns, own.counted_ns.max(span.1));
                own.ceded_ns += new_ns - part.most_ns;
            }
        }
        for flood in self.floods.iter().map(|place| &calls.floods[*place]) {
            let (room, room_ns) = self.room(flood);
            for member in &flood.members {
                let ((least_ns, most_ns), microjoules) =
                    (self.crowds_time(member), member.density * room.microjoules);
                let part = LeafShare {
                    microjoules,
                    least_ns: least_ns as f64 / self.crowding.1,
                    most_ns: most_ns as f64,
                };
                // Each crowd has its descendants' time in its own, so only ancestors that have no crowd need its part.
                let heirs =
                    paths.outwards(member.row.path).take(if member.is_outermost { usize::MAX } else { 1 });
                for path in heirs.take_while(|path| Some(*path) != flood.within) {
                    let own = parts.add(path, part, (0.0, f64::INFINITY));
                    own.active_ns += member.density * room_ns;
                    own.ceded_ns += member.density * (room_ns - room.most_ns);
                }
            }
        }
        let window_ns = length_ns([self.interval.window()]) as f64;
        let whole = self.figure(self.interval.microjoules.unwrap_or(0.0), window_ns, window_ns);
        for path in parts.used.drain(..) {
            let own = std::mem::take(&mut parts.parts[path as usize]);
            visit(path, self.share(&own, &whole), &own);
        }
    }

    fn figure(&self, microjoules: f64, least_ns: f64, most_ns: f64) -> EnergyParts {
        let (least_ns, most_ns) = (rounded(least_ns), rounded(most_ns));
        self.interval.part(Activity { microjoules, least_ns, most_ns }).into()
    }

    /// The bounds are those of the one formula. They are tighter where the path's fraction of the calls hardly changes.
    fn share(&self, PathPart { part, calls, .. }: &PathPart, whole: &EnergyParts) -> Energy {
        let own = self.figure(part.microjoules, part.least_ns, part.most_ns);
        let low = own.low.max(whole.low * calls.0 / self.crowding.1).min(part.microjoules);
        let high = own.high.min(whole.high * (calls.1 / self.crowding.0).min(1.0)).max(part.microjoules);
        EnergyParts { low, high, by_faults: own.by_faults.min(high - low), ..own }.into()
    }
}

/// As `round`, which on x86-64 is a call of the maths library.
fn rounded(ns: f64) -> u64 {
    let whole = ns as u64;
    whole.saturating_add((ns - whole as f64 >= 0.5).into())
}

fn spans_in(flood: &Flood, window: TimeSpan) -> impl Iterator<Item = TimeSpan> {
    flood.spans.iter().filter_map(move |span| clipped(*span, window))
}
