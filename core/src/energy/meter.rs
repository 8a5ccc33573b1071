//! Places a package's running totals in time.
//!
//! A sample shows the total as of its table, which may be 20 ms old. So the meter keeps each *update* of the total
//! with the time that the table's own clock gives it, and interpolates between updates. The step between two samples
//! is known best once a later update has come, so the caller asks for steps a little after their time.

use heapless::Deque;

use super::Verdict;
use super::step::{Edge, Step};
use crate::clock::{CACHE_NS, STALE_NS};
use crate::{Reading, Status};

/// The updates that are kept. The firmware makes one each millisecond.
const UPDATES: usize = 64;
/// The first steps wait this long, in which the meter learns how old the first table was.
const WARM_UP_NS: i64 = 100_000_000;
/// A table's clock that moves this much against the samples' has been set, or has stood still.
const RESET_NS: i64 = 2 * CACHE_NS as i64;
/// A running sampler is never late by this much.
const STALL_NS: u64 = 1_000_000_000;

/// What one frame says about a package.
#[derive(Clone, Copy, Debug)]
pub struct MeterInput {
    /// When the frame was taken, by `CLOCK_BOOTTIME`.
    pub time_ns: u64,
    /// The event `energy`.
    pub energy: Reading,
    /// The event `power`.
    pub power: Reading,
    /// The event `energy_timestamp`.
    pub system_clock: Reading,
    /// The event `firmware_timestamp`.
    pub firmware_clock: Reading,
}

/// A new value of the running total.
#[derive(Clone, Copy, Debug)]
struct Update {
    /// When the firmware counted it, on the samples' clock.
    ns: i64,
    total_uj: i64,
    /// The time that the tables account for up to it.
    covered_ns: i64,
    /// What was wrong since the previous update.
    verdict: Verdict,
    /// False if it only notes that the total had not changed by then.
    is_new: bool,
}

/// The running total at one moment.
#[derive(Clone, Copy, Debug)]
struct Point {
    ns: u64,
    total_uj: Option<i64>,
    covered_ns: i64,
    edge: Edge,
}

/// Follows the `energy` readings of one package.
#[derive(Clone, Debug)]
pub struct Meter {
    longest_step_ns: u64,
    updates: Deque<Update, UPDATES>,
    /// How many of the updates lie before the last step's end.
    passed: usize,
    /// The last update's stamps, by the firmware and by the driver.
    stamps: [Option<i64>; 2],
    /// The least time that has been seen between a sample and the next update. The clocks are matched no better.
    mismatch_ns: Option<i64>,
    /// Whether the table's clock kept pace with the samples' up to the last update.
    keeps_pace: bool,
    /// Whether the last sample showed the table of the one before.
    repeated: bool,
    /// The times of the first sample, and of the last new total.
    first_ns: u64,
    updated_ns: i64,
    last: Option<MeterInput>,
    /// What has been wrong since the last update.
    doubts: Verdict,
    has_counted: bool,
    /// The end of the last step.
    reached: Option<Point>,
}

impl Meter {
    /// A meter for samples that are meant to come every `period_ns`.
    pub fn new(period_ns: u64) -> Self {
        Self {
            // A busy node delays the sampler by milliseconds, which costs a counter nothing.
            longest_step_ns: period_ns.saturating_mul(10).max(STALL_NS),
            updates: Deque::new(),
            passed: 0,
            stamps: [None; 2],
            mismatch_ns: None,
            keeps_pace: true,
            repeated: false,
            first_ns: 0,
            updated_ns: 0,
            last: None,
            doubts: Verdict::MEASURED,
            has_counted: false,
            reached: None,
        }
    }

    /// Takes the next sample.
    pub fn push(&mut self, sample: MeterInput) {
        let previous = self.last.replace(sample);
        let previous_ns = previous.map_or(sample.time_ns, |previous| previous.time_ns);
        if previous.is_none() {
            self.first_ns = sample.time_ns;
        }
        let status = sample.energy.status();
        self.has_counted |= status == Status::Ok;
        if status == Status::Estimated {
            self.doubts |= Verdict::ESTIMATED;
        }
        // A counter that works at other times is estimated only where it could not be right.
        let stalled = sample.time_ns.saturating_sub(previous_ns) > self.longest_step_ns;
        let clock_jumped = sample.firmware_clock.status() == Status::Estimated;
        if !status.has_value() || stalled || clock_jumped || status == Status::Estimated && self.has_counted {
            self.doubts |= Verdict::INTERRUPTED;
        }
        let Some(total_uj) = sample.energy.value() else { return };
        match self.updates.back().map(|last| last.total_uj) {
            // Without a clock there is no telling when the total will have been counted, so each sample stands.
            Some(last_uj) if last_uj == total_uj && sample.system_clock.value().is_none() => {
                let covered_ns = self.updates.back().map_or(0, |last| last.covered_ns);
                return self.add(sample.time_ns as i64, total_uj, covered_ns, false);
            }
            Some(last_uj) if last_uj == total_uj => return self.repeated = true,
            Some(last_uj) if last_uj > total_uj => {
                // smitap's own totals never fall, but another program may have written these.
                self.updates.iter_mut().for_each(|update| {
                    update.total_uj = total_uj.saturating_sub(last_uj.saturating_sub(update.total_uj))
                });
                self.reached.iter_mut().for_each(|point| point.total_uj = None);
                self.doubts |= Verdict::INTERRUPTED;
            }
            _ => {}
        }
        let repeated = core::mem::take(&mut self.repeated) && self.doubts == Verdict::MEASURED;
        let (ns, covered_ns) = self.date(&sample, previous_ns, repeated);
        // A table that is out of step with the samples is known only to have come since the previous one.
        if let Some(&last) =
            self.updates.back().filter(|last| !self.keeps_pace && last.ns < previous_ns as i64)
        {
            let doubts = self.doubts;
            self.add(previous_ns as i64, last.total_uj, last.covered_ns, false);
            self.doubts = doubts;
        }
        // Such a step is all that is known of the table's interval, so it counts as a whole one.
        self.updates.back_mut().into_iter().for_each(|last| last.is_new = true);
        self.add(ns, total_uj, covered_ns, true);
    }

    fn add(&mut self, ns: i64, total_uj: i64, covered_ns: i64, is_new: bool) {
        if self.updates.is_full() {
            self.updates.pop_front();
            self.passed = self.passed.saturating_sub(1);
        }
        let verdict = core::mem::take(&mut self.doubts);
        let _ = self.updates.push_back(Update { ns, total_uj, covered_ns, verdict, is_new });
        if is_new {
            self.updated_ns = ns;
        }
    }

    /// The time of a sample's table on the samples' clock, and the time that the tables account for up to it.
    ///
    /// A table is never younger than the moment at which the driver built it, or else at which it was read. So the
    /// youngest table so far shows best how the two clocks relate.
    fn date(&mut self, sample: &MeterInput, previous_ns: u64, repeated: bool) -> (i64, i64) {
        let (now_ns, clocks) = (sample.time_ns as i64, [sample.firmware_clock, sample.system_clock]);
        let built_ns = sample.system_clock.value().filter(|ns| now_ns.abs_diff(*ns) <= RESET_NS as u64);
        let latest_ns = built_ns.unwrap_or(now_ns);
        let before = core::mem::replace(&mut self.stamps, clocks.map(Reading::value));
        let elapsed = |(clock, before): (Reading, Option<i64>)| {
            Some(clock.value()?.saturating_sub(before?)).filter(|ns| *ns > 0 && clock.status() == Status::Ok)
        };
        let Some(&last) = self.updates.back() else { return (latest_ns, 0) };
        let after = |ns: i64| (last.ns.saturating_add(ns), last.covered_ns.saturating_add(ns));
        let seen_after_ns = latest_ns.saturating_sub(last.ns).max(0);
        let Some(elapsed_ns) = clocks.into_iter().zip(before).find_map(elapsed) else {
            self.keeps_pace = false;
            let covered_ns = last.covered_ns.saturating_add(now_ns.saturating_sub(self.updated_ns));
            return (now_ns.max(last.ns), covered_ns);
        };
        let age_ns = latest_ns.saturating_sub(last.ns.saturating_add(elapsed_ns));
        // The previous sample would have shown a table that is much older than that sample.
        let oldest_ns = latest_ns.saturating_sub(previous_ns as i64).max(0).saturating_add(RESET_NS);
        self.keeps_pace = (-RESET_NS..=oldest_ns).contains(&age_ns);
        if !self.keeps_pace {
            return (after(seen_after_ns).0, after(elapsed_ns).1);
        }
        // The earlier tables were older than they seemed, or the firmware's clock is a little slow.
        // Once steps have been taken, the time is slewed, because a shift moves energy into the next of them.
        let slew_ns = if self.reached.is_some() { elapsed_ns / 128 } else { RESET_NS };
        let shift_ns = age_ns.max(-slew_ns).min(elapsed_ns / 512);
        self.updates.iter_mut().for_each(|update| update.ns = update.ns.saturating_add(shift_ns));
        let ns = after(elapsed_ns).0.saturating_add(shift_ns);
        if repeated {
            let since_ns = ns.saturating_sub(previous_ns as i64).clamp(0, RESET_NS);
            let known_ns = self.mismatch_ns.map_or(since_ns, |known_ns| known_ns.saturating_add(shift_ns));
            self.mismatch_ns = Some(since_ns.min(known_ns).max(0));
        }
        (ns, after(elapsed_ns).1)
    }

    /// Whether later samples would no longer change the step that ends at `time_ns`.
    pub fn is_settled(&self, time_ns: u64) -> bool {
        let now_ns = self.last.map_or(time_ns, |last| last.time_ns);
        let warm = now_ns.wrapping_sub(self.first_ns) as i64 >= WARM_UP_NS;
        warm && self.has_passed(time_ns) || now_ns.saturating_sub(time_ns) > STALE_NS
    }

    /// Whether the interval around `time_ns` and the one after it have been seen, or no table is to be expected.
    pub fn has_passed(&self, time_ns: u64) -> bool {
        let lives = self.last.is_some_and(|last| last.energy.status().has_value());
        !lives || self.updates.iter().nth_back(1).is_some_and(|update| update.ns >= time_ns as i64)
    }

    /// Whether steps must be taken now, settled or not, to make room for updates.
    pub fn is_crowded(&self) -> bool {
        self.updates.len() - self.passed >= UPDATES - 4
    }

    /// The step from the end of the previous one to `time_ns`. The first only marks the start.
    pub fn step_to(&mut self, time_ns: u64) -> Step {
        let (mut point, inside) = self.point(time_ns);
        let from = self.reached.unwrap_or(point);
        point.total_uj = point.total_uj.map(|total| total.max(from.total_uj.unwrap_or(total)));
        self.reached = Some(point);

        let (mut verdict, mut updates) = (Verdict::MEASURED, None);
        let reaching = self.updates.iter().skip(self.passed).position(|update| update.ns >= time_ns as i64);
        let end = reaching.map_or(self.updates.len(), |position| self.passed + position + 1);
        for update in self.updates.iter().take(end).skip(self.passed.saturating_sub(1)) {
            if (from.ns as i64..=time_ns as i64).contains(&update.ns) && update.is_new {
                updates = Some((updates.map_or(update.ns as u64, |(first, _)| first), update.ns as u64));
            }
        }
        self.updates.iter().take(end).skip(self.passed).for_each(|update| verdict |= update.verdict);
        // A counter that stops has already lost a part of the interval before the one in which that shows.
        if self.updates.get(end).map_or(self.doubts, |next| next.verdict).has(Verdict::INTERRUPTED) {
            verdict |= Verdict::INTERRUPTED;
        }
        self.passed = self.updates.iter().take(end).filter(|update| update.ns <= time_ns as i64).count();
        if reaching.is_none() {
            let estimated = self.last.is_some_and(|last| last.energy.status() == Status::Estimated);
            verdict |= self.doubts | if estimated { Verdict::ESTIMATED } else { Verdict::MEASURED };
        }
        while self.passed > 3 {
            self.updates.pop_front();
            self.passed -= 1;
        }

        let (length_ns, covered_ns) =
            (time_ns.saturating_sub(from.ns), point.covered_ns.saturating_sub(from.covered_ns));
        let missing_ns = (length_ns as i64).saturating_sub(covered_ns);
        let totals = from.total_uj.zip(point.total_uj);
        // When a table that stood still goes on, this one step gets the energy of all that time.
        if totals.is_none() || self.keeps_pace && missing_ns < -RESET_NS {
            verdict |= Verdict::INTERRUPTED;
        }
        let coarse = length_ns > CACHE_NS + CACHE_NS / 4;
        let worst_uj = inside.error_uj.max(from.edge.error_uj).max(point.edge.error_uj);
        let inside = Edge {
            error_uj: worst_uj.max(self.error_across(from.ns, time_ns)),
            at_limit: inside.at_limit && !coarse,
            ..inside
        };
        Step {
            from_ns: from.ns,
            to_ns: time_ns,
            totals,
            verdict,
            missing_ns,
            updates,
            edges: [from.edge, inside, point.edge],
        }
    }

    /// The mean power in µJ per ns and the length of the interval that ends at an update.
    fn interval(&self, end: usize) -> Option<(f64, f64)> {
        let (from, to) = (self.updates.get(end.checked_sub(1)?)?, self.updates.get(end)?);
        let ns = to.covered_ns.saturating_sub(from.covered_ns).max(1) as f64;
        Some((to.total_uj.saturating_sub(from.total_uj) as f64 / ns, ns))
    }

    /// How much the power within the interval that ends at an update may stray from its mean, as its neighbours show.
    /// A change of level somewhere inside costs a quarter of the difference; a peak that it has alone costs all of it.
    fn unevenness(&self, end: usize) -> f64 {
        let Some((own, _)) = self.interval(end) else { return 0.0 };
        let neighbour = |end| self.interval(end).map(|(power, _)| power);
        match (neighbour(end - 1), neighbour(end + 1)) {
            (Some(before), Some(after)) => {
                (before - after).abs() / 4.0 + (own - before.max(after)).max(before.min(after) - own).max(0.0)
            }
            (Some(only), None) | (None, Some(only)) => (own - only).abs(),
            (None, None) => own / 4.0,
        }
    }

    /// How far the total may stray from a straight line across a step, through the updates that lie within it.
    fn error_across(&self, from_ns: u64, to_ns: u64) -> f32 {
        let ends = (1..self.updates.len()).filter(|end| {
            let (from, to) = (self.updates.get(end - 1), self.updates.get(*end));
            from.zip(to).is_some_and(|(from, to)| from.ns < to_ns as i64 && to.ns > from_ns as i64)
        });
        (ends.map(|end| self.unevenness(end)).fold(0.0, f64::max) * to_ns.saturating_sub(from_ns) as f64)
            as f32
    }

    fn mismatch_uj(&self, power: f64) -> f32 {
        (power * self.mismatch_ns.unwrap_or(0) as f64) as f32
    }

    /// The total at a moment, and how well it is known anywhere in the same interval.
    fn point(&self, time_ns: u64) -> (Point, Edge) {
        let ns = time_ns as i64;
        let unknown = Point { ns: time_ns, total_uj: None, covered_ns: 0, edge: Edge::default() };
        let end = self.updates.iter().position(|update| update.ns >= ns);
        let (from, to) = match end
            .map(|end| (end.checked_sub(1).and_then(|n| self.updates.get(n)), self.updates.get(end)))
        {
            Some((Some(from), Some(to))) => (from, to),
            // The first table was built just after its frame was begun.
            Some((None, Some(first)))
                if first.ns - ns <= RESET_NS && !first.verdict.has(Verdict::INTERRUPTED) =>
            {
                return self.extend(first, 1, time_ns);
            }
            Some(_) => return (unknown, Edge::default()),
            None => {
                return self.updates.back().map_or((unknown, Edge::default()), |last| {
                    self.extend(last, self.updates.len() - 1, time_ns)
                });
            }
        };
        let (length_ns, part_ns) = (to.ns.saturating_sub(from.ns) as f64, ns.saturating_sub(from.ns) as f64);
        let between = |from: i64, to: i64| {
            from.saturating_add((to.saturating_sub(from) as f64 * (part_ns / length_ns)) as i64)
        };
        let (unevenness, nearest_ns) = (self.unevenness(end.unwrap_or(0)), part_ns.min(length_ns - part_ns));
        let edge = |distance_ns: f64| Edge {
            error_uj: (unevenness
                * (length_ns.min(4.0 * distance_ns) + 4.0 * self.mismatch_ns.unwrap_or(0) as f64))
                as f32,
            mismatch_uj: self.mismatch_uj(to.total_uj.saturating_sub(from.total_uj) as f64 / length_ns),
            at_limit: distance_ns <= CACHE_NS as f64,
        };
        let point = Point {
            ns: time_ns,
            total_uj: Some(between(from.total_uj, to.total_uj)),
            covered_ns: between(from.covered_ns, to.covered_ns),
            edge: edge(nearest_ns),
        };
        (point, edge(length_ns / 2.0))
    }

    /// The total at a moment beyond the first or the last update, at the power of the interval that ends at `end`.
    /// It reaches only as far as the table is known to take to refresh: nothing is made up from a stale power.
    fn extend(&self, update: &Update, end: usize, time_ns: u64) -> (Point, Edge) {
        let beyond_ns = (time_ns as i64).saturating_sub(update.ns);
        let sensor = self.last.and_then(|last| last.power.value()).map(|microwatts| microwatts as f64 / 1e9);
        let interval = self.interval(end);
        let refresh_ns = interval.map_or(0.0, |(_, ns)| 1.5 * ns).clamp(CACHE_NS as f64, STALE_NS as f64);
        let fresh =
            self.keeps_pace && !self.doubts.has(Verdict::INTERRUPTED) && beyond_ns as f64 <= refresh_ns;
        let power = interval.map(|(power, _)| power).or(sensor).filter(|_| fresh);
        let reach_ns = if power.is_some() { beyond_ns } else { 0 };
        // In a time that no table has shown, the load may have stopped, or risen to the most that has been seen.
        let seen = (1..self.updates.len()).filter_map(|end| self.interval(end)).map(|(power, _)| power);
        let error_uj = (seen.chain(sensor).fold(0.0, f64::max) * reach_ns.abs() as f64) as f32;
        let edge = Edge { error_uj, mismatch_uj: self.mismatch_uj(power.unwrap_or(0.0)), at_limit: true };
        let point = Point {
            ns: time_ns,
            total_uj: Some(update.total_uj.saturating_add((power.unwrap_or(0.0) * reach_ns as f64) as i64)),
            covered_ns: update.covered_ns.saturating_add(reach_ns),
            edge,
        };
        (point, edge)
    }
}
