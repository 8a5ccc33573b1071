//! What regions need in each process that uses them: a log, its readers, and frames.

use std::path::PathBuf;
use std::sync::Arc;

use super::options::{DEFAULT_PERIOD, RegionOptions};
use super::own_trace;
use crate::job::Job;
use crate::plan::{Depth, RecordingPlan, describe};
use crate::rare::RareColumns;
use crate::recorder::{Destination, Recorder};
use crate::supply::Supply;
use smitap_node::error::{Error, Result};
use smitap_node::event::names::Names;
use smitap_node::gpus::{Gpus, names_of};
use smitap_node::os::clock::now_ns;
use smitap_node::os::fork::fork_generation;
use smitap_node::os::memfd::Memory;
use smitap_regions::edges::{Log, LogReader, MAX_WORDS};
use smitap_regions::feed::{Follower, device_key};
use smitap_regions::frame::Header;
use smitap_regions::handover::Address;

/// A forked child makes its own, and never touches or drops its parent's.
pub struct Attached {
    pub generation: u32,
    pub log: Log,
    /// It keeps this process's own totals, and writes its own trace if it has one.
    pub recorder: Arc<Recorder>,
    /// The recorders that a forked child is to join, the innermost first.
    pub around: Vec<Address>,
}

/// Checks the options and describes the recording, without touching a file or a table.
fn check(names: &Names, options: &RegionOptions) -> Result<Header> {
    RegionOptions::inherited_period()?;
    smitap_node::sample::check_period(options.period)?;
    Ok(describe(names, &names.node.job().measured(options.gpus.as_deref())?, options.period))
}

// These steps are functions of their own so that their large values are not on a small stack all at once.
#[inline(never)]
fn sample_and_record(
    gpus: &Gpus,
    mut plan: RecordingPlan,
    options: &RegionOptions,
    destination: Option<Destination>,
) -> Result<Arc<Recorder>> {
    plan.header.thins = options.period == DEFAULT_PERIOD && RegionOptions::inherited_period()?.is_none();
    let rare = RareColumns::add_to(&mut plan.header, gpus)?;
    let supply = Supply::sampling(gpus, plan.events, plan.header.period_ns)?.with_rare(rare);
    record(supply, plan.header, destination)
}

#[inline(never)]
fn record(supply: Supply, header: Header, destination: Option<Destination>) -> Result<Arc<Recorder>> {
    let (mut job, listens) = (Job::default(), destination.is_some());
    job.forget_calls();
    Ok(Arc::new(Recorder::with_supply(supply, header, job, destination, listens)?))
}

impl Attached {
    /// `inherited` is the trace that the environment asks for.
    pub fn new(
        gpus: &Gpus,
        options: &RegionOptions,
        inherited: Option<&PathBuf>,
        mut around: Vec<Address>,
    ) -> Result<Self> {
        let names = names_of(gpus);
        let mut header = check(names, options)?;
        let destination = own_trace::destination(&header, options.output.as_ref(), inherited)?;
        let traced = destination.is_some();

        let own = header.gpus.iter().filter(|gpu| gpu.in_job);
        let keys: Vec<_> = own.map(|gpu| device_key(&header, gpu)).collect();
        let (log, file) = Log::new(!around.is_empty(), header.launch.rank, &keys, now_ns())
            .map_err(|error| Error::System("cannot get memory for regions".into(), error))?;
        // A trace needs more than a feed holds, and a simulated clock that is moved by hand is this process's alone.
        let is_stopped =
            names.node.files.simulation.as_ref().is_some_and(|simulation| simulation.is_stopped());
        let mut followed = None;
        for &recorder in &around {
            let feed = recorder.join(file.as_ref()).filter(|_| followed.is_none() && !traced && !is_stopped);
            let follower =
                feed.and_then(|feed| Follower::new(Memory::read_only(&feed, MAX_WORDS).ok()?, &header));
            followed = followed.or(follower.map(|follower| (Box::new(follower), recorder)));
        }
        drop(file);

        let recorder = match followed {
            Some((follower, recorder)) => {
                (header.columns, header.period_ns) = (follower.columns.clone(), follower.period_ns);
                record(Supply::Following { follower, recorder, gpus: gpus.clone() }, header, destination)?
            }
            None => {
                let depth = if traced { Depth::Timeline } else { Depth::Energy };
                let plan = RecordingPlan::new(gpus, options.gpus.as_deref(), depth, &[], options.period)?;
                sample_and_record(gpus, plan, options, destination)?
            }
        };
        recorder.add_own(LogReader::new(log.memory()).expect("a new log is whole"), options.exact)?;
        recorder.commit();
        if traced {
            own_trace::finish_at_exit(&recorder);
        }
        around.splice(..0, recorder.address());
        Ok(Self { generation: fork_generation(), log, recorder, around })
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        self.log.close(now_ns());
    }
}
