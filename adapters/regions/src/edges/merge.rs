//! Merges the edges of all threads of each process into the marks of a frame.

use std::sync::Arc;

use smitap_core::region::Change;
use smitap_node::order::Order;
use smitap_node::os::process::{has_ended, is_reaped};

use super::nester::Nester;
use super::reader::LogReader;
use super::steps::{Step, StepKind};
use crate::frame::{Mark, MarkKind, RegionProcess, RegionTrack, fold_calls};
use crate::limits::Limits;

/// Beyond this many marks in a frame, further stretches are folded into a count and a sum.
const LISTED_MARKS: usize = 8192;
/// Each track may still list this many, so that a flood of one region does not blur another.
const LISTED_STRETCHES: u32 = 2;
/// How often to ask whether the processes still run. A call whose process dies in it counts this much longer at most.
const ROLL_CALL_NS: u64 = 20_000_000;

/// A recorder that is this far behind folds calls. Otherwise it could fall ever further behind, and keep ever more logs.
const OVERLOAD_NS: u64 = 2_000_000_000;

/// The logs of a recording.
#[derive(Default)]
pub struct Merger {
    processes: Vec<MergedProcess>,
    batch: Batch,
    roll_call_ns: u64,
    logs: u32,
    /// The track of each of this process's own regions, once the logs have been released.
    own_tracks: Vec<Option<u32>>,
    /// Whether each edge is followed by a sample, whose time it then takes.
    pub exact: bool,
    /// Whether the recording is about to end, so that nothing may be held back for a later frame.
    pub closing: bool,
    /// The processes whose logs could not be read.
    pub lost_processes: u64,
    /// The limits that have cost the recording something.
    pub limits: Limits,
}

#[derive(Default)]
struct Batch {
    /// The frame's interval, and the tracks that the recording has had.
    from_ns: u64,
    to_ns: u64,
    tracks: u32,
    new_tracks: Vec<RegionTrack>,
    marks: Vec<Mark>,
    /// The frame's steps of all processes.
    steps: Vec<Step>,
    nester: Nester,
}

struct MergedProcess {
    log: LogReader,
    /// Tells its log from the recording's others.
    number: u32,
    /// `None` for the recorder's own.
    identity: Option<Arc<RegionProcess>>,
    /// What has been read, but lies after the last frame.
    waiting: Vec<(u32, Change)>,
    steps: Vec<Step>,
    regions: Vec<MergedRegion>,
    /// The regions that the current frame has changed.
    touched: Vec<u32>,
    /// How many more calls have begun than ended, in what has been read.
    open: i64,
    /// When a roll call found that it no longer runs.
    died_ns: Option<u64>,
    /// When its regions ended. Its log is read no further.
    gone_ns: Option<u64>,
    is_damaged: bool,
}

#[derive(Clone, Copy, Default)]
struct MergedRegion {
    track: Option<u32>,
    /// An end can come before its begin if another thread was held up between its clock and its queue.
    open: i64,
    is_active: bool,
    /// When the open stretch began, if there was no room for its mark.
    unlisted_since: Option<u64>,
    in_frame: Option<InFrame>,
}

#[derive(Clone, Copy, Default)]
struct InFrame {
    listed: u32,
    joined: u64,
    folded: u64,
    folded_ns: u64,
    work: f64,
}

impl Merger {
    /// Adds the log of another process, or with no identity of this one.
    pub fn add(&mut self, log: LogReader, identity: Option<RegionProcess>) {
        let (waiting, steps, regions, touched) = Default::default();
        self.logs += 1;
        let identity = identity.map(Arc::new);
        self.processes.push(MergedProcess {
            log,
            number: self.logs,
            identity,
            waiting,
            steps,
            regions,
            touched,
            open: 0,
            died_ns: None,
            gone_ns: None,
            is_damaged: false,
        });
    }

    /// Whether the edges of some other process may not be ringing this recorder's bell.
    pub fn has_silent_edges(&self) -> bool {
        self.processes.iter().any(|process| process.identity.is_some() && process.log.is_silent())
    }

    /// Whether the next frames had better wait, because a process floods thousands of names.
    pub fn should_wait(&mut self, now_ns: u64) -> bool {
        self.processes
            .iter_mut()
            .any(|process| process.ended_ns().is_none() && process.log.should_wait(now_ns))
    }

    fn own_regions(&self) -> &[MergedRegion] {
        self.processes.iter().find(|process| process.identity.is_none()).map_or(&[], |own| &own.regions)
    }

    /// The track of one of this process's own regions, by its id.
    pub fn own_track(&self, id: u32) -> Option<u32> {
        let released = self.own_tracks.get(id as usize).copied();
        released.or_else(|| Some(self.own_regions().get(id as usize)?.track))?
    }

    /// Lets go of the logs, once the recording has ended.
    pub fn release(&mut self) {
        *self = Self {
            own_tracks: self.own_regions().iter().map(|region| region.track).collect(),
            ..Self::default()
        };
    }

    /// Notes the processes that have died, if that is due. It gives the time of the next roll call while there are any
    /// to watch. Call it between frames too, or a dead process's open call would last until the next frame.
    pub fn roll_call(&mut self, now_ns: u64) -> Option<u64> {
        let is_due = self.closing || now_ns >= self.roll_call_ns;
        if is_due {
            self.roll_call_ns = now_ns + ROLL_CALL_NS;
            self.processes.iter_mut().for_each(|process| process.roll_call(now_ns));
        }
        self.processes.iter().any(|process| process.watched_pid().is_some()).then_some(self.roll_call_ns)
    }

    /// The new tracks and the marks of the frame at `time_ns`, which the clock `now_ns` must have reached.
    pub fn frame(&mut self, time_ns: u64, now_ns: &dyn Fn() -> u64) -> (&[RegionTrack], &[Mark]) {
        let is_overloaded = now_ns() > time_ns.saturating_add(OVERLOAD_NS);
        self.roll_call(now_ns());
        let batch = &mut self.batch;
        batch.from_ns = batch.to_ns.min(time_ns);
        batch.new_tracks.clear();
        batch.marks.clear();
        self.processes.retain_mut(|process| {
            let is_read = !self.closing && process.ended_ns().is_none() && process.log.is_ahead_of(time_ns);
            if !is_read && process.read(is_overloaded, now_ns).is_none() {
                process.is_damaged = true;
                self.lost_processes += 1;
            }
            self.limits |= process.log.limits();
            // For a process that has gone, the frame ends when it went.
            let gone_ns = process.gone_ns.filter(|ns| *ns <= time_ns);
            batch.to_ns = gone_ns.unwrap_or(time_ns).max(batch.from_ns);
            process.mark(batch, self.closing || gone_ns.is_some());
            if gone_ns.is_none() {
                return true;
            }
            // It was read in full before then, so only a wrong time can still be waiting.
            self.lost_processes += u64::from(!process.waiting.is_empty() && !process.is_damaged);
            let tracks = process.regions.iter().filter_map(|region| region.track);
            for region in tracks {
                batch.push(region, batch.to_ns, MarkKind::Gone);
                let (time_ns, kind) = (batch.to_ns, StepKind::Gone);
                batch.steps.push(Step { time_ns, thread: (0, 0), region, kind, ancestors: None });
            }
            false
        });
        batch.to_ns = time_ns;
        batch.nest();
        if self.exact {
            batch.marks.iter_mut().for_each(|mark| mark.time_ns = time_ns);
        }
        (&batch.new_tracks, &batch.marks)
    }
}

impl Batch {
    /// Turns the frame's steps into marks. These go first, so that a writer knows which regions have them.
    fn nest(&mut self) {
        // Unlisted calls lie within whatever ends at the same moment as the last of them.
        self.steps.order_by(|step| (step.time_ns, !matches!(step.kind, StepKind::Unlisted(_))));
        for step in self.steps.drain(..) {
            self.nester.take(&step, step.time_ns.clamp(self.from_ns, self.to_ns));
        }
        if self.nester.marks.len() > LISTED_MARKS {
            fold_calls(&mut self.nester.marks, LISTED_MARKS / 2, LISTED_STRETCHES as usize);
        }
        self.marks.splice(..0, self.nester.marks.drain(..));
    }

    fn push(&mut self, region: u32, time_ns: u64, kind: MarkKind) {
        self.marks.push(Mark { time_ns: time_ns.clamp(self.from_ns, self.to_ns), region, kind });
    }
}

impl MergedProcess {
    /// The id of another process that is not known to have ended.
    fn watched_pid(&self) -> Option<u32> {
        Some(self.identity.as_ref().filter(|_| self.died_ns.or(self.gone_ns).is_none())?.pid)
    }

    fn roll_call(&mut self, now_ns: u64) {
        let Some(pid) = self.watched_pid() else { return };
        // The moment of its death matters only if a call may be open.
        let is_dead = if self.open != 0 || self.log.has_news() { has_ended(pid) } else { is_reaped(pid) };
        self.died_ns = is_dead.then_some(now_ns);
    }

    fn ended_ns(&self) -> Option<u64> {
        self.log.closed_ns().filter(|_| self.identity.is_some()).or(self.died_ns)
    }

    /// Gives `None` when it finds the log damaged.
    fn read(&mut self, is_overloaded: bool, now_ns: &dyn Fn() -> u64) -> Option<()> {
        if self.gone_ns.is_some() {
            return Some(());
        }
        let ended_ns = self.ended_ns();
        let (before, steps_before, mut latest_ns) = (self.waiting.len(), self.steps.len(), 0);
        // A process's own recorder may start long after its edges, and is not behind for that.
        let manner = (ended_ns.is_some(), is_overloaded && self.identity.is_some());
        let whole = self.log.read(manner, now_ns, &mut self.steps, |region, change| {
            if let Change::Calls { open, .. } = change {
                self.open = self.open.wrapping_add(open);
            }
            self.waiting.push((region, change));
        });
        if whole.is_none() {
            self.waiting.truncate(before);
            self.steps.truncate(steps_before);
            self.gone_ns = Some(now_ns());
        } else if let Some(ended_ns) = ended_ns {
            // An edge on another thread may have been under way when the log was closed.
            for (_, change) in &self.waiting {
                if let Change::Calls { time_ns, .. } = change {
                    latest_ns = latest_ns.max(*time_ns);
                }
            }
            self.gone_ns = Some(ended_ns.max(latest_ns).min(now_ns()));
        }
        whole
    }

    fn mark(&mut self, batch: &mut Batch, closing: bool) {
        let Self { log, number, identity, waiting, steps, regions, touched, .. } = self;
        regions.resize(log.names.len(), MergedRegion::default());
        let track_of = |id: u32, region: &mut MergedRegion, batch: &mut Batch| {
            *region.track.get_or_insert_with(|| {
                let name = log.names[id as usize].clone();
                batch.nester.add_track(&name, *number, batch.from_ns);
                batch.new_tracks.push(RegionTrack { name, process: identity.clone() });
                batch.tracks += 1;
                batch.tracks - 1
            })
        };
        waiting.order_by(|(_, change)| if let Change::Calls { time_ns, .. } = change { *time_ns } else { 0 });
        waiting.retain_mut(|(id, change)| {
            match *change {
                Change::Calls { time_ns, .. } if time_ns > batch.to_ns => return true,
                Change::Unlisted { within_ns, .. } if within_ns.0 > batch.to_ns && !closing => return true,
                _ => {}
            }
            let region = &mut regions[*id as usize];
            let track = track_of(*id, region, batch);
            touched.extend(region.in_frame.is_none().then_some(*id));
            region.apply(change, track, batch, closing)
        });
        for id in touched.drain(..) {
            regions[id as usize].end_frame(batch);
        }
        let (to_ns, pid) = (batch.to_ns, identity.as_ref().map_or(0, |identity| identity.pid));
        let is_due =
            |step: &mut Step| step.time_ns <= to_ns || closing && matches!(step.kind, StepKind::Unlisted(_));
        let mut due: Vec<_> = steps.extract_if(.., is_due).collect();
        due.extend(steps.iter_mut().filter_map(|step| step.split_before(to_ns)));
        for mut step in due {
            step.renumber(|id| track_of(id, &mut regions[id as usize], batch));
            (step.thread.0, step.time_ns) = (pid, step.time_ns.min(to_ns));
            batch.steps.push(step);
        }
    }
}

impl MergedRegion {
    /// Tells whether a part of the change is left for later frames.
    fn apply(&mut self, change: &mut Change, track: u32, batch: &mut Batch, closing: bool) -> bool {
        let sums = self.in_frame.get_or_insert_default();
        match change {
            Change::Work(amount) => sums.work += *amount,
            Change::Unlisted { within_ns: (from_ns, to_ns), begun, ns } => {
                // Its time is spread evenly over the frames of its span.
                let (whole, part) = (to_ns.saturating_sub(*from_ns), batch.to_ns.saturating_sub(*from_ns));
                let share = match closing || part >= whole {
                    true => *ns,
                    false => (u128::from(*ns) * u128::from(part) / u128::from(whole)) as u64,
                };
                sums.folded = sums.folded.saturating_add(std::mem::take(begun));
                sums.folded_ns = sums.folded_ns.saturating_add(share);
                (*ns, *from_ns) = (*ns - share, batch.to_ns.max(*from_ns));
                return *ns > 0;
            }
            &mut Change::Calls { time_ns, mut begun, open } => {
                // An edge that comes after its frame was still being made then, so it may count from there.
                let time_ns = time_ns.max(batch.from_ns);
                self.open = self.open.saturating_add(open);
                if !self.is_active && self.open > 0 && begun > 0 {
                    (self.is_active, begun) = (true, begun - 1);
                    if batch.marks.len() < LISTED_MARKS || sums.listed < LISTED_STRETCHES {
                        sums.listed += 1;
                        batch.push(track, time_ns, MarkKind::Begin);
                    } else {
                        self.unlisted_since = Some(time_ns);
                    }
                } else if self.is_active && self.open <= 0 {
                    self.is_active = false;
                    match self.unlisted_since.take() {
                        None => batch.push(track, time_ns, MarkKind::End),
                        Some(since) => {
                            sums.folded = sums.folded.saturating_add(1);
                            sums.folded_ns = sums.folded_ns.saturating_add(time_ns - since);
                        }
                    }
                }
                sums.joined = sums.joined.saturating_add(begun);
            }
        }
        false
    }

    fn end_frame(&mut self, batch: &mut Batch) {
        let Some((track, sums)) = self.track.zip(self.in_frame.take()) else { return };
        if let Some(since) = self.unlisted_since.take() {
            batch.push(track, since, MarkKind::Begin);
        }
        let stretches = u32::try_from(sums.folded).unwrap_or(u32::MAX);
        let joined = sums.joined.saturating_add(sums.folded - u64::from(stretches));
        let kinds = [
            (joined > 0).then_some(MarkKind::Joined(joined)),
            (stretches > 0 || sums.folded_ns > 0)
                .then_some(MarkKind::Folded { stretches, ns: sums.folded_ns }),
            (sums.work > 0.0).then_some(MarkKind::Work(sums.work)),
        ];
        kinds.into_iter().flatten().for_each(|kind| batch.push(track, batch.to_ns, kind));
    }
}
