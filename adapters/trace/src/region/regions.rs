//! The calls that a program makes.

use std::path::PathBuf;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use smitap_node::error::{RegionError, Result};
use smitap_node::gpus::Gpus;
use smitap_node::os::clock::now_ns;
use smitap_node::os::fork::fork_generation;
use smitap_regions::edges::{Action, Parent, ProcessLog};
use smitap_regions::stack;

use super::attached::{Attached, OwnTotals};
use super::options::RegionOptions;
use crate::job::{CallSummary, PathSummary, RegionSummary, Summary};

/// Measures what the job's GPUs use while named regions are active. Any thread may begin or end any region, and
/// threads do not slow one another. In a forked child it goes on working, with no call open.
///
/// **Synchronise the GPU at both edges**: a region knows only the time between them, not whose work ran.
pub struct Regions {
    attached: Attached,
    /// Tells these regions from others on a thread's stack.
    number: u32,
}

/// Stands for a region's name, and saves looking that up at each edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RegionId(u32);

impl From<u32> for RegionId {
    fn from(id: u32) -> Self {
        Self(id)
    }
}

impl From<RegionId> for u32 {
    fn from(id: RegionId) -> Self {
        id.0
    }
}

/// One call of a region, for [`Regions::measure`]. Calls may overlap freely, on one thread too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// Its region.
    pub id: RegionId,
    /// When it began, on the clock of [`now_ns`].
    pub begin_ns: u64,
    /// When it ended, if it has.
    pub end_ns: Option<u64>,
}

impl Call {
    /// Its length, or its length so far.
    pub fn seconds(&self) -> f64 {
        self.end_ns.unwrap_or_else(now_ns).saturating_sub(self.begin_ns) as f64 / 1e9
    }
}

/// One call of a region, which ends when this is dropped.
#[must_use = "the region ends when this is dropped"]
pub struct Region<'a> {
    regions: &'a Regions,
    call: Call,
}

// These are functions, and no methods, so that they are no part of the users' interface.

/// Starts regions for a program that cannot ask for its own figures. Unless they write the trace `output`, they only
/// hand their edges to the job's recorders, and have no thread.
pub fn start_for_recorders(gpus: &Gpus, output: Option<&PathBuf>) -> Result<Regions> {
    Regions::start(gpus, &RegionOptions::default(), output, OwnTotals::NotKept)
}

/// The id of a name, if it has been added.
#[inline(always)]
pub fn known_id(regions: &Regions, name: &[u8]) -> Option<RegionId> {
    regions.attached.ready_log().ok()?.find_name(name).map(RegionId)
}

/// Starts now what a forked child's first call would start.
pub fn get_ready(regions: &Regions) -> Result<()> {
    regions.attached.ready_log().map(drop)
}

/// The summary of this process from the start of its regions until now. An open call counts as unfinished.
pub fn summary_so_far(regions: &Regions) -> Result<Summary> {
    regions.attached.recorder()?.summary_so_far()
}

impl Regions {
    pub(super) fn start(
        gpus: &Gpus,
        options: &RegionOptions,
        inherited: Option<&PathBuf>,
        own_totals: OwnTotals,
    ) -> Result<Self> {
        static STARTED: AtomicU32 = AtomicU32::new(0);
        Ok(Self {
            attached: Attached::new(gpus, options, inherited, own_totals)?,
            number: STARTED.fetch_add(1, Relaxed),
        })
    }

    /// The id of a name, which stays the same in a forked child. A name may come as bytes, which are checked to be
    /// UTF-8 only when it is new. Names beyond the first 65,536 all get the id of the region `(other names)`.
    #[inline(always)]
    pub fn id(&self, name: impl AsRef<[u8]>) -> Result<RegionId> {
        let log = self.attached.ready_log()?;
        Ok(RegionId(log.find_name(name.as_ref()).map_or_else(|| log.add_name(name.as_ref()), Ok)?))
    }

    /// Begins a call that lasts as long as the result.
    #[inline]
    pub fn enter(&self, name: &str) -> Result<Region<'_>> {
        Ok(Region { regions: self, call: self.enter_call(self.id(name)?)? })
    }

    /// Begins a call that lasts until [`end`](Self::end).
    #[inline(always)]
    pub fn begin(&self, name: impl AsRef<[u8]>) -> Result<()> {
        self.begin_id(self.id(name)?)
    }

    /// Ends a call of this name, on whichever thread it began.
    #[inline(always)]
    pub fn end(&self, name: impl AsRef<[u8]>) -> Result<()> {
        let log = self.attached.ready_log()?;
        let id = log.find_name(name.as_ref()).or_else(|| id_past_the_limit(log, name.as_ref()));
        self.end_id(RegionId(id.ok_or(RegionError::NotOpen)?))
    }

    /// As [`begin`](Self::begin). Unless the mode is exact, it is safe in a signal handler once this thread has made an edge,
    /// also if that was before a fork.
    #[inline(always)]
    pub fn begin_id(&self, id: RegionId) -> Result<()> {
        self.edge(id, Action::Begin, now_ns).map(drop)
    }

    /// As [`end`](Self::end), and as safe in a signal handler as [`begin_id`](Self::begin_id).
    #[inline(always)]
    pub fn end_id(&self, id: RegionId) -> Result<()> {
        self.edge(id, Action::End, now_ns).map(drop)
    }

    /// Begins a call that can be measured by itself. It lies within this thread's innermost call, and is no parent of
    /// later ones, so such calls may overlap freely.
    #[inline(always)]
    pub fn begin_call(&self, id: RegionId) -> Result<Call> {
        self.call(id, Action::BeginUnder(Parent::InnermostOfLeaf))
    }

    /// As [`begin_call`](Self::begin_call), but this thread's next calls lie within it until it ends.
    #[inline(always)]
    pub fn enter_call(&self, id: RegionId) -> Result<Call> {
        self.call(id, Action::Begin)
    }

    /// As [`enter_call`](Self::enter_call), but within an open call of any thread, or within none. It is for tasks, which
    /// take turns on a thread.
    #[inline]
    pub fn enter_call_under(&self, id: RegionId, parent: Option<&Call>) -> Result<Call> {
        let parent = match parent {
            Some(call) if call.end_ns.is_some() => return Err(RegionError::NotOpen.into()),
            Some(call) if !self.attached.ready_log()?.has_id(call.id.0) => {
                return Err(RegionError::UnknownId.into());
            }
            Some(call) => Parent::Call { region: call.id.0, begin_ns: call.begin_ns },
            None => Parent::None,
        };
        self.call(id, Action::BeginUnder(parent))
    }

    #[inline(always)]
    fn call(&self, id: RegionId, action: Action) -> Result<Call> {
        self.attached.ready_log()?;
        Ok(Call { id, begin_ns: self.edge(id, action, now_ns)?, end_ns: None })
    }

    /// Ends a call that one of those has begun.
    #[inline]
    pub fn end_call(&self, call: &mut Call) -> Result<()> {
        if call.end_ns.is_some() {
            return Err(RegionError::NotOpen.into());
        }
        self.edge(call.id, Action::EndOf(call.begin_ns), now_ns).map(|end_ns| call.end_ns = Some(end_ns))
    }

    /// Gives the edge's time.
    #[inline(always)]
    fn edge(&self, id: RegionId, action: Action, now_ns: fn() -> u64) -> Result<u64> {
        let usual_log = || {
            let log = self.attached.latest_log();
            (log.generation == fork_generation() && !self.attached.options.exact).then_some(log)
        };
        match ProcessLog::try_edge(usual_log, id.0, action, now_ns) {
            Some(time_ns) => Ok(time_ns),
            None => self.unusual_edge(id, action, now_ns),
        }
    }

    #[cold]
    fn unusual_edge(&self, id: RegionId, action: Action, now_ns: fn() -> u64) -> Result<u64> {
        if !self.attached.options.exact || matches!(action, Action::Work(_) | Action::WorkOf(..)) {
            return Ok(self.attached.log()?.edge(id.0, action, &now_ns)?);
        }
        let (recorder, log) = (self.attached.recorder()?, self.attached.log()?);
        let time_ns = log.edge(id.0, action, &now_ns)?;
        Ok(recorder.after_a_sample(|_, sample_ns| sample_ns).unwrap_or(time_ns).max(time_ns))
    }

    /// Begins a call, and puts it on this thread's stack.
    #[inline(always)]
    pub fn push(&self, name: impl AsRef<[u8]>) -> Result<()> {
        let id = self.id(name)?;
        self.begin_id(id).map(|()| stack::push((self.number, 0), id.0))
    }

    /// Ends the call that this thread has pushed last.
    #[inline(always)]
    pub fn pop(&self) -> Result<()> {
        self.end_id(RegionId(stack::pop((self.number, 0)).ok_or(RegionError::NotPushed)?))
    }

    /// Adds to a region's work, in any unit, such as tokens. The region need not be open. If it is, the work is also
    /// that of this thread's latest call of it.
    #[inline]
    pub fn work(&self, id: RegionId, amount: f64) -> Result<()> {
        self.edge(id, Action::Work(checked_work(amount)?), || 0).map(drop)
    }

    /// Adds to the work of an open call, and so of its region.
    #[inline]
    pub fn call_work(&self, call: &Call, amount: f64) -> Result<()> {
        self.edge(call.id, Action::WorkOf(checked_work(amount)?, call.begin_ns), || 0).map(drop)
    }

    /// What one call has used, in all and on each package. An open call counts up to now.
    ///
    /// It waits for the table that follows the call for at most a fiftieth of the call's length, and never over 15 ms.
    /// Without that table, the time since the last one is extrapolated, and the bounds allow for it.
    /// The samples of the last 5 s are kept singly, and older ones to a 64th of their age.
    pub fn measure(&self, call: &Call) -> Result<CallSummary> {
        self.measure_or_settle(call, false)
    }

    /// As [`measure`](Self::measure), but it first waits up to 60 ms for the tables that follow the call.
    pub fn measure_settled(&self, call: &Call) -> Result<CallSummary> {
        self.measure_or_settle(call, true)
    }

    fn measure_or_settle(&self, call: &Call, settle: bool) -> Result<CallSummary> {
        let (recorder, now_ns) = (self.attached.recorder()?, now_ns());
        let end_ns = call.end_ns.unwrap_or(now_ns);
        if call.begin_ns > end_ns || end_ns > now_ns {
            return Err(RegionError::NotOpen.into());
        }
        recorder.measure(call.begin_ns, call.end_ns, settle)
    }

    /// The joules of a call's share: each moment's energy goes in equal parts to this process's open calls that have no open
    /// child, and a call has its own parts and its descendants'. An open call counts up to now.
    ///
    /// It takes a sample if none has followed the call. It is `None` for a call that a flood has folded, and once 4,096
    /// later calls have ended.
    pub fn share(&self, call: &Call) -> Result<Option<f64>> {
        let end_ns = call.end_ns.unwrap_or(u64::MAX).min(now_ns());
        self.attached.recorder()?.share(call.id.0, call.begin_ns, end_ns)
    }

    /// The roots of this process's call tree up to now, the largest share first. It takes a sample and waits for it.
    pub fn tree(&self) -> Result<Vec<PathSummary>> {
        self.attached.recorder()?.after_a_sample(|job, _| job.tree())
    }

    /// Every region up to now, in order of first use. It takes a sample and waits for it.
    pub fn totals(&self) -> Result<Vec<RegionSummary>> {
        self.attached.recorder()?.after_a_sample(|job, _| job.regions())
    }

    /// One of the [`totals`](Self::totals), if that region has been begun. Its cost does not grow with the names.
    #[inline(never)]
    pub fn total(&self, name: &str) -> Result<Option<RegionSummary>> {
        let log = self.attached.ready_log()?;
        if log.is_full() && log.find_name(name.as_bytes()).is_none() {
            return Err(RegionError::TooManyNames.into());
        }
        self.attached.recorder()?.after_a_sample(|job, _| job.region(name))
    }

    /// If these regions write a trace, the variable and its value that make another program's regions go into it.
    pub fn recorder_variable(&self) -> Option<(&'static str, String)> {
        self.attached.recorder().ok()?.variable()
    }

    /// Stops measuring and completes the trace, as closing the node or exiting would, and tells whether
    /// the trace was written in full, however often it is called. The totals remain.
    pub fn finish(&self) -> Result<()> {
        self.attached.finish()
    }
}

#[inline]
fn checked_work(amount: f64) -> Result<f64> {
    if (0.0..f64::INFINITY).contains(&amount) { Ok(amount) } else { Err(RegionError::BadWork.into()) }
}

/// The id under which a name without one of its own may have been begun.
#[cold]
fn id_past_the_limit(log: &ProcessLog, name: &[u8]) -> Option<u32> {
    log.is_full().then(|| log.add_name(name).ok())?
}

impl Region<'_> {
    /// Adds to its own and its region's [work](Regions::work).
    pub fn work(&self, amount: f64) -> Result<()> {
        self.regions.call_work(&self.call, amount)
    }

    /// Ends it now, and gives the call for [`Regions::measure`].
    pub fn end(mut self) -> Result<Call> {
        self.regions.end_call(&mut self.call).map(|()| self.call)
    }
}

impl Drop for Region<'_> {
    #[inline]
    fn drop(&mut self) {
        // It fails only if there is nothing left to end.
        self.regions.end_call(&mut self.call).ok();
    }
}

impl std::fmt::Debug for Regions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Regions").field("options", &self.attached.options).finish_non_exhaustive()
    }
}
