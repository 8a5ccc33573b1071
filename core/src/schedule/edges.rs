//! When to read the tables for the edges of regions, between the ticks.
//!
//! A call's bounds are narrow only if a table was made close to each of its edges. So an edge that comes after a quiet
//! time wakes the sampler, which reads at once. While edges come faster than that, the sampler stays awake, so that
//! they need no system call, and reads on *grid lines*: the multiples of 10 ms, which all samplers of a node share.

use super::Pace;
use crate::clock::CACHE_NS;

/// The time between grid lines.
pub const GRID_NS: u64 = 10_000_000;
/// A table that is at most this much older than an edge needs no new read, since the firmware makes one only every
/// millisecond.
const SLACK_NS: u64 = 750_000;
/// The sampler stays awake for this long after an edge. That keeps the reads for edges, together with the ticks of a
/// slow period, from being more frequent than grid lines.
const QUIET_NS: u64 = 12_000_000;
/// With a shorter period than this, a tick is always near enough.
const SHORTEST_PERIOD_NS: u64 = 4_000_000;
/// If no table has followed an edge in this time, the sampler stops reading for that edge.
const GIVE_UP_NS: u64 = 2 * CACHE_NS;
/// The times for which the driver may cache a table. They depend on the kind of cache and on the kernel's tick rate.
const CACHE_LIVES_NS: [u64; 5] = [2_000_000, 6_000_000, 8_000_000, 12_000_000, 20_000_000];
/// If no table has come from a cache for this long, the sampler stops allowing for one. The old tables may have been a
/// passing fault.
const CACHE_MEMORY_NS: u64 = 10_000_000_000;

/// What a sampler does next about edges, unless a tick or a request comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EdgeStep {
    /// It reads now. A table that another sampler has read since this time will do.
    Read {
        /// The start of the oldest read that will do.
        since_ns: u64,
    },
    /// It looks for edges again at this time, and is not to be woken before.
    LookAt(u64),
    /// It marks itself as asleep, so that the next edge wakes it, and sleeps until this time at most.
    SleepUntil(u64),
}

/// One sampler's state between edges. The caller tells it of each edge that it learns of, and of each frame.
#[derive(Clone, Copy, Debug, Default)]
pub struct EdgePace {
    /// The time of the latest edge that no table has followed yet, and when to read for it.
    unserved: Option<(u64, u64)>,
    /// Until when it stays awake, if it is.
    awake_until_ns: Option<u64>,
    /// Whether the latest edge came while the sampler was awake.
    is_flood: bool,
    /// When the last frame was begun, and when the driver made the newest table.
    read_ns: u64,
    table_ns: u64,
    /// How long the driver has been seen to keep a table, and when that was.
    cache_ns: u64,
    cache_seen_ns: u64,
}

fn line_after(ns: u64) -> u64 {
    (ns / GRID_NS).saturating_add(1).saturating_mul(GRID_NS)
}

impl EdgePace {
    /// Takes the time of the latest edge. Call it before each [`step`](Self::step) if any has come.
    pub fn edge(&mut self, edge_ns: u64) {
        self.is_flood = self.awake_until_ns.replace(edge_ns.saturating_add(QUIET_NS)).is_some();
        if edge_ns > self.table_ns.saturating_add(SLACK_NS) {
            let due_ns = if self.is_flood {
                line_after(self.read_ns)
            } else {
                self.table_ns.saturating_add(self.cache_ns)
            };
            self.unserved = Some((edge_ns, due_ns));
        }
    }

    /// Takes a frame of any cause that was begun at `began_ns`. Its newest table was read at `taken_ns`, perhaps by
    /// another sampler, and the driver had made it at `table_ns`.
    pub fn frame(&mut self, began_ns: u64, taken_ns: u64, table_ns: u64) {
        (self.read_ns, self.table_ns) = (began_ns, table_ns);
        let age_ns = taken_ns.saturating_sub(table_ns);
        let life_ns =
            CACHE_LIVES_NS.into_iter().find(|life_ns| age_ns < *life_ns).filter(|_| age_ns > SLACK_NS);
        if began_ns.saturating_sub(self.cache_seen_ns) > CACHE_MEMORY_NS {
            self.cache_ns = 0;
        }
        if let Some(life_ns) = life_ns.filter(|life_ns| *life_ns >= self.cache_ns) {
            (self.cache_ns, self.cache_seen_ns) = (life_ns, began_ns);
        }
        let Some((edge_ns, _)) = self.unserved.take() else { return };
        // A table that is older than any cache keeps one has stopped changing, and reading again would not help.
        let may_come = age_ns <= CACHE_NS && began_ns < edge_ns.saturating_add(GIVE_UP_NS);
        if may_come && edge_ns > table_ns.saturating_add(SLACK_NS) {
            let expiry_ns = table_ns.saturating_add(self.cache_ns);
            let is_cached = life_ns.is_some() && !self.is_flood && expiry_ns > began_ns;
            self.unserved = Some((edge_ns, if is_cached { expiry_ns } else { line_after(began_ns) }));
        }
    }

    /// What to do now. With `on_every_line`, it reads on each grid line whatever the edges do.
    pub fn step(&mut self, now_ns: u64, pace: &Pace, on_every_line: bool) -> EdgeStep {
        let (period_ns, line_ns) = (pace.period_ns(), now_ns - now_ns % GRID_NS);
        if period_ns < SHORTEST_PERIOD_NS {
            return EdgeStep::LookAt(u64::MAX);
        }
        let ticks_suffice = period_ns <= GRID_NS;
        let for_edge = self.unserved.filter(|_| !(self.is_flood && ticks_suffice));
        let for_line = (on_every_line && !ticks_suffice).then(|| line_after(self.read_ns));
        match for_edge {
            Some((edge_ns, due_ns)) if due_ns <= now_ns => {
                // All samplers together make one read between two grid lines, and one more after a tick.
                let after_tick_ns = pace.due_ns().saturating_sub(period_ns).saturating_add(SLACK_NS);
                let splits = !self.is_flood && after_tick_ns <= now_ns;
                let shared_ns = if splits { line_ns.max(after_tick_ns) } else { line_ns };
                return EdgeStep::Read { since_ns: shared_ns.min(edge_ns.saturating_sub(SLACK_NS)) };
            }
            _ if for_line.is_some_and(|due_ns| due_ns <= now_ns) => {
                return EdgeStep::Read { since_ns: line_ns };
            }
            _ => {}
        }
        let due_ns = for_edge.map(|(_, due_ns)| due_ns).into_iter().chain(for_line).min().unwrap_or(u64::MAX);
        self.awake_until_ns.take_if(|until_ns| *until_ns <= now_ns);
        match self.awake_until_ns {
            Some(until_ns) => EdgeStep::LookAt(due_ns.min(until_ns).min(line_after(now_ns))),
            None => EdgeStep::SleepUntil(due_ns),
        }
    }
}
