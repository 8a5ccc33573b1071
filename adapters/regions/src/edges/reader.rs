//! The reading side of a process's edges. It only loads, and trusts no word that it finds.

use std::sync::atomic::AtomicU64;

use smitap_core::region::{Change, Edge, EdgeKind, Log, MAX_NAMES, Memory, Note, Parent, Part, Seen};
use smitap_node::order::Order;
use smitap_node::os::chunks::Chunks;
use smitap_node::os::pages::PageArc;

use super::log::ProcessLog;
use super::steps::{Step, StepKind};
use crate::limits::Limits;
use crate::ordered::Ordered;

/// A reader that keeps up takes no frame that is this much older than its latest look.
const AHEAD_NS: u64 = 100_000_000;
/// Up to this many edges cost little more to list than to take from the totals.
const SHORT_QUEUE: u64 = 256;

/// Keeps a log's memory in place.
enum LogMemory {
    Own(PageArc<ProcessLog>),
    Anothers(Box<Chunks>),
}

impl Memory for LogMemory {
    fn words(&self, place: usize, count: usize) -> Option<&[AtomicU64]> {
        match self {
            Self::Own(log) => log.log().memory().words(place, count),
            Self::Anothers(chunks) => chunks
                .words(place, count)
                .or_else(|| chunks.follow_to(place).then(|| chunks.words(place, count))?),
        }
    }

    fn reserve(&self, _: usize, _: usize) -> bool {
        false
    }
}

/// Follows one [`ProcessLog`]. A log may have any number of readers.
pub struct LogReader {
    log: Log<LogMemory>,
    /// The names so far, by their ids, and the place of the last.
    pub(super) names: Vec<String>,
    last_name: Option<usize>,
    queues: Vec<FollowedQueue>,
    looked_ns: u64,
    /// When it last finished taking missed edges from the totals. Of the edges up to then, some may be lacking.
    caught_up_ns: u64,
    /// Whether its latest look took more than [`MANY_SLOTS`] from the totals.
    was_costly: bool,
    /// The next look had better not come before this time.
    due_ns: u64,
    limits: Limits,
    /// The edges of one look, each with its thread and what it does to its call.
    edges: Vec<(Edge, u32, StepKind)>,
}

/// What a reader knows of one queue.
#[derive(Default)]
struct FollowedQueue {
    /// How far it has been read.
    cursor: u64,
    /// The thread that wrote its latest entry, the time of its latest edge, and a note that awaits its edge.
    thread: u32,
    latest_ns: u64,
    note: Option<Note>,
    /// The time of the last edge that was listed before some were lost. The lost ones are no earlier.
    lost_from_ns: u64,
    /// What has been seen of each region's own slot, and of each nested one.
    seen: [Vec<Seen>; 2],
}

impl FollowedQueue {
    /// The slot must exist.
    fn seen(&mut self, slot: u32) -> &mut Seen {
        let (seen, place) = (&mut self.seen[slot as usize / MAX_NAMES], slot as usize % MAX_NAMES);
        seen.resize(seen.len().max(place + 1), Seen::default());
        &mut seen[place]
    }

    /// Takes the queue's next entry, and gives it back with its meaning unless it is a note.
    fn take(&mut self, mut edge: Edge) -> Option<(Edge, u32, StepKind)> {
        let note = std::mem::replace(&mut self.note, edge.note());
        let begin_ns = if let Some(Note::Call(begin_ns)) = note { Some(begin_ns) } else { None };
        let kind = match (edge.kind, note) {
            (EdgeKind::Note, _) => {
                self.thread = if let Some(Note::Thread(thread)) = self.note { thread } else { self.thread };
                return None;
            }
            (EdgeKind::Begin, Some(Note::Parent(parent))) => StepKind::Begin(parent),
            (EdgeKind::Begin, _) => StepKind::Begin(Parent::Innermost),
            (EdgeKind::End, _) => StepKind::End(begin_ns),
            // Work reads no clock, so it takes the time of the edge before it.
            (EdgeKind::Work, _) => {
                StepKind::Work(f64::from_bits(std::mem::replace(&mut edge.time_ns, self.latest_ns)), begin_ns)
            }
        };
        self.latest_ns = edge.time_ns;
        Some((edge, self.thread, kind))
    }
}

impl LogReader {
    /// Reads a log of this process. It gives nothing if the program has overwritten that.
    pub fn of_own(log: PageArc<ProcessLog>) -> Option<Self> {
        Self::new(LogMemory::Own(log))
    }

    /// Reads another process's log. It gives nothing if the memory does not hold a log of this release.
    pub fn of_anothers(memory: Chunks) -> Option<Self> {
        Self::new(LogMemory::Anothers(memory.into()))
    }

    fn new(storage: LogMemory) -> Option<Self> {
        let log = Log::new(storage)?;
        let (names, last_name, queues, caught_up_ns, was_costly, due_ns, limits, edges) = Default::default();
        let looked_ns = log.opened_ns();
        Some(Self {
            log,
            names,
            last_name,
            queues,
            looked_ns,
            caught_up_ns,
            was_costly,
            due_ns,
            limits,
            edges,
        })
    }

    /// The rank of its process.
    pub fn rank(&self) -> Option<u32> {
        self.log.rank()
    }

    /// Whether its process has the device with this key.
    pub fn has_device(&self, key: u64) -> bool {
        self.log.devices().any(|own| own == key)
    }

    /// When the log was opened. None of its edges is earlier.
    pub fn opened_ns(&self) -> u64 {
        self.log.opened_ns()
    }

    pub(super) fn is_silent(&self) -> bool {
        self.log.is_silent()
    }

    pub(super) fn closed_ns(&self) -> Option<u64> {
        self.log.closed_ns()
    }

    /// The limits that the log's process has met, and any that has kept this reader from following it.
    pub(super) fn limits(&self) -> Limits {
        let mut limits = Limits::from_bits(self.log.limits() | self.limits.bits());
        if let LogMemory::Anothers(chunks) = self.log.memory() {
            limits |= chunks.refusal().map_or(Limits::NONE, Limits::of);
        }
        limits
    }

    /// Whether edges have come since the last [`read`](Self::read).
    pub(super) fn has_news(&self) -> bool {
        (0..self.log.queues()).any(|number| {
            let pushed = self.log.part(number as u8).map(|part| part.queue().pushed());
            pushed != Some(self.queues.get(number).map_or(0, |queue| queue.cursor))
        })
    }

    /// Whether a look now would take thousands of regions from the totals, too soon after the last look. Such a look costs
    /// the same however late it comes.
    pub(super) fn should_wait(&mut self, now_ns: u64) -> bool {
        // Each count takes the totals out of the writer's cache, so it is not repeated while its result holds.
        if now_ns < self.due_ns {
            return true;
        }
        let (has_names, mut behind) = (self.read_names().is_some(), 0);
        for number in (0..self.log.queues()).take_while(|_| has_names && self.names.len() > MANY_SLOTS) {
            let followed = self.queues.get(number);
            let (cursor, seen) = followed.map_or((0, &[][..]), |queue| (queue.cursor, &queue.seen[0]));
            let part = self.log.part(number as u8).filter(|part| part.queue().has_lapped(cursor));
            let totals = (0..self.names.len()).map_while(|id| Some((seen.get(id), part?.totals(id as u32)?)));
            behind +=
                totals.filter(|(seen, totals)| seen.copied().unwrap_or_default().is_behind(*totals)).count();
        }
        if behind > MANY_SLOTS {
            self.due_ns = self.looked_ns.saturating_add(WAIT_NS * behind.min(MAX_NAMES) as u64);
        }
        now_ns < self.due_ns
    }

    /// Whether the latest look has given all edges up to this time, and another would only add to the work of a reader
    /// that is behind.
    pub(super) fn is_ahead_of(&self, time_ns: u64) -> bool {
        self.looked_ns > time_ns.saturating_add(if self.was_costly { 0 } else { AHEAD_NS })
    }

    /// Gives all that is new, or `None` if the log is damaged or cannot be mapped. The `last` look also finds an edge
    /// that a killed thread has counted but not listed. A reader that `is_overloaded` lists only short queues, and takes
    /// the others from the totals.
    pub(super) fn read(
        &mut self,
        (last, is_overloaded): (bool, bool),
        now_ns: &dyn Fn() -> u64,
        steps: &mut Vec<Step>,
        mut take: impl FnMut(u32, Change),
    ) -> Option<()> {
        let looked_ns = std::mem::replace(&mut self.looked_ns, now_ns());
        let mut lapped = last;
        (self.was_costly, self.due_ns) = (false, 0);
        self.edges.clear();
        self.queues.resize_with(self.queues.len().max(self.log.queues()), FollowedQueue::default);
        for (followed, number) in self.queues.iter_mut().zip(0..=u8::MAX) {
            let (part, before, mut cursor) = (self.log.part(number)?, self.edges.len(), followed.cursor);
            let listed_ns = followed.latest_ns;
            if is_overloaded && part.queue().pushed().wrapping_sub(cursor) > SHORT_QUEUE {
                // A cursor that far back has been lapped.
                cursor = cursor.wrapping_sub(u32::MAX.into());
            }
            if part.queue().read(&mut cursor, |edge| self.edges.extend(followed.take(edge))).is_err() {
                self.edges.truncate(before);
                (followed.thread, followed.latest_ns, followed.note) =
                    (self.log.thread_of(number), looked_ns, None);
                (followed.lost_from_ns, lapped) = (listed_ns.min(self.looked_ns), true);
                self.limits |= if part.lacks_nested_slots() { Limits::NESTED_PATHS } else { Limits::NONE };
            }
            followed.cursor = cursor;
        }
        // An edge follows its name and its owner's queue, so these include all that the edges need.
        self.read_names()?;
        let (log, latest_ns, regions) = (&self.log, now_ns(), self.names.len() as u32);
        if !log.is_signed() || !Log::<LogMemory>::could_hold(log.queues(), self.names.len()) {
            return None;
        }
        self.queues.resize_with(self.queues.len().max(log.queues()), FollowedQueue::default);
        self.edges.order_by(|(edge, ..)| edge.time_ns);
        for &(edge, thread, kind) in &self.edges {
            let part = log.part(edge.owner).filter(|_| edge.time_ns <= latest_ns)?;
            let (region, totals) = (part.key(edge.region)?.1, part.slot_totals(edge.region)?);
            let followed = self.queues.get_mut(usize::from(edge.owner)).filter(|_| region < regions)?;
            let change = followed.seen(edge.region).edge(edge, totals);
            let is_near_a_loss = edge.time_ns <= self.caught_up_ns;
            let ancestors = is_near_a_loss.then(|| ancestors(part, edge.region, regions)).flatten();
            let step = Step { time_ns: edge.time_ns, thread: (0, thread), region, kind, ancestors };
            match kind {
                StepKind::Work(amount, _) => {
                    steps.extend((0.0..f64::INFINITY).contains(&amount).then_some(step))
                }
                StepKind::Begin(Parent::Call { region, .. }) if region >= regions => return None,
                _ => step.extend(change.as_slice(), steps),
            }
            change.into_iter().for_each(|change| take(region, change));
        }
        if lapped {
            // A lost edge may have ended a call of any thread, so all totals are looked at.
            let mut slots = 0;
            for (followed, number) in self.queues.iter_mut().zip(0..=u8::MAX) {
                slots += followed.catch_up(log.part(number)?, regions, looked_ns, steps, &mut take)?;
            }
            (self.caught_up_ns, self.was_costly) = (now_ns(), slots > MANY_SLOTS);
        }
        Some(())
    }

    fn read_names(&mut self) -> Option<()> {
        while let Some(name) = self.log.name_after(self.last_name)? {
            self.names.push(
                String::from_utf8(name.bytes().collect()).ok().filter(|_| self.names.len() < MAX_NAMES)?,
            );
            self.last_name = Some(name.place());
        }
        Some(())
    }
}

/// The regions around a slot, the outermost first, unless one of them is not among the first `regions`.
fn ancestors(part: Part<LogMemory>, slot: u32, regions: u32) -> Option<Box<[u32]>> {
    let known = part.outwards(Some(slot)).skip(1).map(|(_, region)| Some(region).filter(|id| *id < regions));
    let mut ancestors: Box<[u32]> = known.collect::<Option<_>>()?;
    ancestors.reverse();
    Some(ancestors)
}

/// Lost calls are taken to be spread evenly over the time that can have held them, which costs some work for each region
/// and frame. With more slots than this, a recorder could not keep up with that.
const MANY_SLOTS: usize = 2048;
/// So each of those gets a part of the time, which is this many times as long as its calls. That leaves them too little
/// of any frame for their bounds to depend on the place.
const SPREAD: u64 = 1000;
/// Each of those slots puts the next look off by this long, which is about three times what it costs a recorder.
const WAIT_NS: u64 = 20_000;

/// Gives lost calls their part of the time. The parts of `count` slots follow one another, and so fill it evenly.
fn narrow(change: &mut Change, turn: usize, count: usize) {
    if let Change::Unlisted { within_ns: (from_ns, to_ns), ns, .. } = change {
        let spare_ns = to_ns.saturating_sub(*from_ns).saturating_sub(ns.saturating_mul(SPREAD));
        let before_ns = spare_ns / count as u64 * turn as u64;
        (*from_ns, *to_ns) = (*from_ns + before_ns, *to_ns - (spare_ns - before_ns));
    }
}

impl FollowedQueue {
    /// Takes from the totals of each slot all that has been missed since the look at `looked_ns`, and gives the number
    /// of slots that had any.
    fn catch_up(
        &mut self,
        part: Part<LogMemory>,
        regions: u32,
        looked_ns: u64,
        steps: &mut Vec<Step>,
        take: &mut impl FnMut(u32, Change),
    ) -> Option<usize> {
        // That look also listed edges that came while it ran. A call must not be ended before them, or they lose their parent.
        let looked_ns = looked_ns.max(self.lost_from_ns);
        let (mut changed, mut changes) = (Vec::new(), Vec::new());
        let nested = part.nested_slots().filter(|(_, region)| *region < regions);
        for (slot, region) in (0..regions).zip(0..).chain(nested) {
            self.seen(slot).catch_up(part.slot_totals(slot)?, looked_ns, |change| changes.push(change));
            if !changes.is_empty() {
                let ancestors = ancestors(part, slot, regions).unwrap_or_default();
                changed.push((slot, region, ancestors, std::mem::take(&mut changes)));
            }
        }
        // Outer slots go first, so that each slot finds what became of its ancestors.
        changed.order_by(|(_, _, ancestors, _)| ancestors.len());
        let (mut of_slot, count) = (Ordered::<u32, (u64, bool)>::default(), changed.len());
        let mut is_parent = vec![false; regions as usize];
        changed
            .iter()
            .filter_map(|(_, _, around, _)| around.first())
            .for_each(|id| is_parent[*id as usize] = true);
        for (turn, (slot, region, ancestors, mut changes)) in changed.into_iter().enumerate() {
            let is_alone = ancestors.is_empty() && !is_parent[region as usize];
            if is_alone && count > MANY_SLOTS {
                changes.iter_mut().for_each(|change| narrow(change, turn, count));
            }
            // The calls around these began no earlier than this, and are listed down to this depth.
            let (mut since_ns, mut listed) = (0, ancestors.len());
            for ((outer, _), depth) in part.outwards(Some(slot)).skip(1).zip((0..ancestors.len()).rev()) {
                let (begin_ns, is_unlisted) = of_slot.get(outer).copied().unwrap_or_default();
                (since_ns, listed) = if is_unlisted { (0, depth) } else { (since_ns.max(begin_ns), listed) };
            }
            // An outer call of the same region holds this slot's time only if both end in order. Otherwise the time
            // counts for both, because too little of it would put the upper bound below the truth.
            let is_in_order = |slot| part.slot_totals(slot).is_some_and(|totals| totals.ends_in_order());
            let holds = |(outer, of): (u32, u32)| of == region && is_in_order(outer) && is_in_order(slot);
            let (is_recursive, first) = (part.outwards(Some(slot)).skip(1).any(holds), steps.len());
            let (thread, ancestors) = ((0, self.thread), Some(ancestors));
            Step { time_ns: 0, thread, region, kind: StepKind::Gone, ancestors }.extend(&changes, steps);
            let mut own = (0, false);
            for step in &mut steps[first..] {
                match &mut step.kind {
                    StepKind::Begin(_) => own.0 = step.time_ns,
                    StepKind::Unlisted(unlisted) => {
                        unlisted.from_ns = unlisted.from_ns.max(since_ns).min(step.time_ns);
                        (unlisted.listed_ancestors, own.1) = (listed, true);
                    }
                    _ => {}
                }
            }
            if !is_alone {
                of_slot.insert(slot, own);
            }
            for mut change in changes {
                // The region's time counts once, in its outermost call.
                if let Change::Unlisted { ns, .. } = &mut change {
                    *ns *= u64::from(!is_recursive);
                }
                take(region, change);
            }
        }
        Some(count)
    }
}
