//! Merges the edges of all threads of each process into the marks of a frame.

use std::sync::Arc;

use smitap_core::region::Change;

use super::reader::LogReader;
use crate::frame::{Mark, MarkKind, RegionProcess, RegionTrack};

/// Beyond this many marks in a frame, further stretches are folded into a count and a sum.
const LISTED_MARKS: usize = 8192;
/// Each track may still list this many, so that a flood of one region does not blur another.
const LISTED_STRETCHES: u32 = 2;
/// How often to ask whether the processes still exist.
const ROLL_CALL_NS: u64 = 10_000_000;

/// The logs of a recording.
#[derive(Default)]
pub struct Merger {
    processes: Vec<Process>,
    batch: Batch,
    roll_call_ns: u64,
    /// Whether each edge is followed by a sample, whose time it then takes.
    pub exact: bool,
    /// Whether the recording is about to end, so that nothing may be held back for a later frame.
    pub closing: bool,
    /// The processes whose logs could not be read.
    pub lost_processes: u64,
}

#[derive(Default)]
struct Batch {
    /// The frame's interval, and the tracks that the recording has had.
    from_ns: u64,
    to_ns: u64,
    tracks: u32,
    new_tracks: Vec<RegionTrack>,
    marks: Vec<Mark>,
}

struct Process {
    log: LogReader,
    /// `None` for the recorder's own.
    identity: Option<Arc<RegionProcess>>,
    /// What has been read, but lies after the last frame.
    waiting: Vec<(u16, Change)>,
    regions: Vec<Region>,
    /// The regions that the current frame has changed.
    touched: Vec<u16>,
    /// When it was found to have ended. Its log is read no further.
    gone_ns: Option<u64>,
    is_damaged: bool,
}

#[derive(Clone, Copy, Default)]
struct Region {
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
        let (waiting, regions, touched) = Default::default();
        let identity = identity.map(Arc::new);
        self.processes.push(Process {
            log,
            identity,
            waiting,
            regions,
            touched,
            gone_ns: None,
            is_damaged: false,
        });
    }

    /// The new tracks and the marks of the frame at `time_ns`, which the clock `now_ns` must have reached.
    pub fn frame(&mut self, time_ns: u64, now_ns: &dyn Fn() -> u64) -> (&[RegionTrack], &[Mark]) {
        let batch = &mut self.batch;
        (batch.from_ns, batch.to_ns) = (batch.to_ns.min(time_ns), time_ns);
        batch.new_tracks.clear();
        batch.marks.clear();
        let roll_call = self.closing || time_ns >= self.roll_call_ns;
        if roll_call {
            self.roll_call_ns = time_ns + ROLL_CALL_NS;
        }
        self.processes.retain_mut(|process| {
            if process.read(roll_call, now_ns).is_none() {
                process.is_damaged = true;
                self.lost_processes += 1;
            }
            let was_touched = !process.waiting.is_empty();
            process.mark(batch, self.closing);
            let Some(gone_ns) = process.gone_ns.filter(|ns| *ns <= time_ns) else { return true };
            // It was read in full before then, so only a wrong time can still be waiting.
            self.lost_processes += u64::from(!process.waiting.is_empty() && !process.is_damaged);
            let tracks = process.regions.iter().filter_map(|region| region.track);
            let time_ns = if was_touched { time_ns } else { gone_ns };
            tracks.for_each(|track| batch.push(track, time_ns, MarkKind::Gone));
            false
        });
        if self.exact {
            batch.marks.iter_mut().for_each(|mark| mark.time_ns = time_ns);
        }
        (&batch.new_tracks, &batch.marks)
    }
}

impl Batch {
    fn push(&mut self, region: u32, time_ns: u64, kind: MarkKind) {
        self.marks.push(Mark { time_ns: time_ns.clamp(self.from_ns, self.to_ns), region, kind });
    }
}

impl Process {
    /// Gives `None` when it finds the log damaged.
    fn read(&mut self, roll_call: bool, now_ns: &dyn Fn() -> u64) -> Option<()> {
        if self.gone_ns.is_some() {
            return Some(());
        }
        let has_ended = |process: &Arc<RegionProcess>| {
            let pid = rustix::process::Pid::from_raw(process.pid as i32);
            self.log.closed_ns().is_some()
                || roll_call
                    && pid.map(rustix::process::test_kill_process) == Some(Err(rustix::io::Errno::SRCH))
        };
        let (last, before) = (self.identity.as_ref().is_some_and(has_ended), self.waiting.len());
        let whole = self.log.read(last, now_ns, |region, change| self.waiting.push((region, change)));
        if whole.is_none() {
            self.waiting.truncate(before);
        }
        if last || whole.is_none() {
            self.gone_ns = Some(now_ns());
        }
        whole
    }

    fn mark(&mut self, batch: &mut Batch, closing: bool) {
        let Self { log, identity, waiting, regions, touched, .. } = self;
        regions.resize(log.names.len(), Region::default());
        waiting
            .sort_by_key(|(_, change)| if let Change::Calls { time_ns, .. } = change { *time_ns } else { 0 });
        waiting.retain_mut(|(id, change)| {
            if matches!(*change, Change::Calls { time_ns, .. } if time_ns > batch.to_ns) {
                return true;
            }
            let region = &mut regions[usize::from(*id)];
            let track = *region.track.get_or_insert_with(|| {
                let name = log.names[usize::from(*id)].clone();
                batch.new_tracks.push(RegionTrack { name, process: identity.clone() });
                batch.tracks += 1;
                batch.tracks - 1
            });
            touched.extend(region.in_frame.is_none().then_some(*id));
            region.apply(change, track, batch, closing)
        });
        for id in touched.drain(..) {
            regions[usize::from(id)].end_frame(batch);
        }
    }
}

impl Region {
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
