//! What regions need in each process that uses them: a log, its readers, and frames.

use std::path::PathBuf;
use std::sync::Arc;

use super::options::{DEFAULT_PERIOD, RegionOptions};
use super::own_trace;
use crate::error::{Error, Result};
use crate::event::names::Names;
use crate::os::clock::now_ns;
use crate::os::fork::fork_generation;
use crate::os::memfd::Memory;
use crate::record::edges::{Log, LogReader, MAX_WORDS};
use crate::record::feed::{Follower, device_key};
use crate::record::handover::Address;
use crate::record::job::Job;
use crate::record::plan::{Depth, RecordingPlan, describe};
use crate::record::rare::RareColumns;
use crate::record::recorder::{Destination, Recorder};
use crate::record::supply::Supply;
use crate::record::trace::Header;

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
pub fn check(names: &Names, options: &RegionOptions) -> Result<Header> {
    RegionOptions::inherited_period()?;
    crate::sample::check_period(options.period)?;
    Ok(describe(names, &names.node.job().measured(options.gpus.as_deref())?, options.period))
}

// These steps are functions of their own so that their large values are not on a small stack all at once.
#[inline(never)]
fn sample_and_record(
    names: &Arc<Names>,
    mut plan: RecordingPlan,
    options: &RegionOptions,
    destination: Option<Destination>,
) -> Result<Arc<Recorder>> {
    plan.header.thins = options.period == DEFAULT_PERIOD && RegionOptions::inherited_period()?.is_none();
    let rare = RareColumns::add_to(&mut plan.header, names)?;
    let supply = Supply::sampling(names, plan.events, plan.header.period_ns)?.with_rare(rare);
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
        names: &Arc<Names>,
        options: &RegionOptions,
        inherited: Option<&PathBuf>,
        mut around: Vec<Address>,
    ) -> Result<Self> {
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
                record(Supply::Following { follower, recorder, names: names.clone() }, header, destination)?
            }
            None => {
                let depth = if traced { Depth::Timeline } else { Depth::Energy };
                let plan = RecordingPlan::new(names, options.gpus.as_deref(), depth, &[], options.period)?;
                sample_and_record(names, plan, options, destination)?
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
