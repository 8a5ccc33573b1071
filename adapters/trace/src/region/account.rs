//! The recorder that keeps a process's own totals, and writes its own trace if it has one.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use smitap_node::error::{Error, RegionError, Result};
use smitap_node::gpus::{Gpus, names_of};
use smitap_node::os::doorbell::Doorbell;
use smitap_node::os::fork::fork_generation;
use smitap_node::os::pages::PageArc;
use smitap_regions::edges::{Identity, LogReader, ProcessLog};
use smitap_regions::feed::device_key;
use smitap_regions::frame::Header;
use smitap_regions::handover::Address;

use super::options::RegionOptions;
use super::own_trace;
use crate::job::Job;
use crate::plan::{Depth, RecordingPlan, default_period, describe};
use crate::recorder::{Destination, Recorder};
use crate::recording::RecorderState;
use crate::search::FeedSearch;
use crate::supply::Supply;

/// A running recorder sends its feed well within this time. The program's first edge waits no longer for it.
const FIRST_PATIENCE: Duration = Duration::from_millis(10);

/// A forked child makes its own, and never drops its parent's.
pub struct ProcessAccount {
    pub generation: u32,
    pub recorder: Arc<Recorder>,
}

/// What an account starts from.
pub struct AccountSetup<'a> {
    pub gpus: &'a Gpus,
    pub options: &'a RegionOptions,
    pub log: PageArc<ProcessLog>,
    /// The recorders around the process, and whether any of them has the log.
    pub around: &'a [Address],
    pub is_recorded: bool,
    /// The parent's account, for a forked child that has made edges before it starts its own.
    pub late_after: Option<&'a ProcessAccount>,
}

/// Checks the options and describes the recording, without touching a file or a table.
pub fn header(gpus: &Gpus, options: &RegionOptions) -> Result<Box<Header>> {
    let names = names_of(gpus);
    let period = options.chosen_period()?.unwrap_or(default_period(Depth::Energy));
    smitap_node::sample::check_period(period)?;
    Ok(describe(names, &names.node.job().measured(options.gpus.as_deref())?, period).into())
}

/// What a process with this header tells the recorders around it.
pub fn identity(header: &Header) -> Identity {
    let own = header.gpus.iter().filter(|gpu| gpu.in_job);
    Identity { rank: header.launch.rank, devices: own.map(|gpu| device_key(header, gpu)).collect() }
}

// The steps are functions of their own so that their large values are not on a small stack all at once.
impl AccountSetup<'_> {
    /// Starts an account that writes a trace if it has a destination.
    pub fn account(self, header: Box<Header>, destination: Option<Destination>) -> Result<ProcessAccount> {
        // Only a trace takes in the regions of other processes, which must then reach its bell.
        let is_traced = destination.is_some();
        let doorbell = Arc::new(if is_traced { Doorbell::shared() } else { Doorbell::private() });
        let mut recording = empty_recording(self.gpus, header, doorbell.clone());
        let reader = LogReader::of_own(self.log.clone()).ok_or(Error::Region(RegionError::NoRoom))?;
        let opened_ns = reader.opened_ns();
        if is_traced {
            self.sample_for_a_trace(&mut recording)?;
        } else {
            self.search_for_frames(&mut recording, opened_ns)?;
        }
        let is_late = self.late_after.is_some() || recording.search.is_some();
        recording.sinks.add_own(reader, self.options.exact, is_late);
        let recorder = Arc::new(Recorder::run(recording, destination, is_traced)?);
        recorder.commit();
        // In exact mode each edge asks for a sample by itself.
        if !self.options.exact && !self.has_stopped_clock() {
            self.log.ring_own(doorbell);
        }
        if is_traced {
            own_trace::finish_at_exit(&recorder);
        }
        Ok(ProcessAccount { generation: fork_generation(), recorder })
    }

    /// A simulated clock that is moved by hand is this process's alone. A read just after an edge would race with it.
    fn has_stopped_clock(&self) -> bool {
        names_of(self.gpus).node.files.simulation.as_ref().is_some_and(|simulation| simulation.is_stopped())
    }

    /// A trace needs more events than a feed has.
    #[inline(never)]
    fn sample_for_a_trace(&self, recording: &mut RecorderState) -> Result<()> {
        let (list, chosen) = (&self.options.gpus, self.options.chosen_period()?);
        let period = chosen.unwrap_or(default_period(Depth::Timeline));
        let mut plan = RecordingPlan::new(self.gpus, list.as_deref(), Depth::Timeline, &[], period)?;
        plan.header.thins = chosen.is_none();
        recording.supply = Supply::for_plan(self.gpus, &mut plan, &recording.doorbell)?;
        // The devices stay, with what has been noted about them.
        plan.header.gpus = std::mem::take(&mut recording.sinks.header.gpus);
        recording.sinks.header = plan.header;
        Ok(())
    }

    #[inline(never)]
    fn search_for_frames(&self, recording: &mut RecorderState, since_ns: u64) -> Result<()> {
        let follows = !self.has_stopped_clock();
        let around = if follows { self.around } else { &[] };
        let mut search = Box::new(FeedSearch::start(around, self.gpus, self.options.gpus.clone(), since_ns));
        search.parents_feed = self.late_after.filter(|_| follows).and_then(|parent| parent.recorder.feed());
        match search.poll(&mut recording.sinks.header, &recording.doorbell, FIRST_PATIENCE) {
            Poll::Pending => recording.search = Some(search),
            Poll::Ready(Ok(supply)) => recording.supply = supply,
            // The job's recorder measures the regions all the same, and only the process's own totals lack energy.
            Poll::Ready(Err(_)) if self.is_recorded => {}
            Poll::Ready(Err(error)) => return Err(error),
        }
        Ok(())
    }
}

#[inline(never)]
fn empty_recording(gpus: &Gpus, header: Box<Header>, doorbell: Arc<Doorbell>) -> Box<RecorderState> {
    RecorderState::new(gpus, *header, Job::default(), doorbell)
}
