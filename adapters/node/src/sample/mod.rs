//! Sampled reads: threads ask the driver at a fixed period, and any other thread reads their frames.

mod assembly;
mod edge_reads;
mod frames;
mod group;
mod history;
mod threads;

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::Duration;

use assembly::Assembly;
pub use frames::{Frame, Frames, wait_for_frame};
pub use history::{FrameError, FrameReader};
use smitap_core::{Claims, LifeCycle};
use threads::SamplerThreads;

use crate::error::{Error, Result};
use crate::event::Event;
use crate::event::derived::Linked;
use crate::event::names::Names;
use crate::os::doorbell::Doorbell;
use crate::os::env::variable;
use crate::read::set::{Access, life_cycle};
use crate::source::sysfs::shared::TableMemory;

/// The periods that a sampler takes. The firmware has a new table every millisecond.
pub const PERIODS: std::ops::RangeInclusive<Duration> =
    Duration::from_micros(100)..=Duration::from_secs(86_400);

pub fn check_period(period: Duration) -> Result<()> {
    if !PERIODS.contains(&period) {
        return Err(Error::Option(format!("the period {period:?} is not between 100µs and a day")));
    }
    Ok(())
}

fn sharing_is_on() -> Result<bool> {
    let text = variable("SMITAP_SHARE").unwrap_or_default().to_string_lossy().trim().to_ascii_lowercase();
    match text.as_str() {
        "" | "1" | "on" | "yes" | "true" => Ok(true),
        "0" | "off" | "no" | "false" => Ok(false),
        _ => Err(Error::Option(format!("SMITAP_SHARE: {text:?} is not 0 or 1"))),
    }
}

/// The usual length of a history, which lets a reader wake only every 0.1 s even on a busy machine.
pub const HISTORY: Duration = Duration::from_millis(400);

/// Reads events at a fixed period until it is stopped or dropped. It has [`FrameReader`]'s methods too.
///
/// One thread reads while reads are quick, and a watchdog checks that it is not stuck. A GPU or a query that turns slow is
/// moved to a thread of its own, so it never delays the others; while it gives nothing, its events are `busy`.
pub struct Sampler {
    reader: FrameReader,
    /// Not dropped in a forked child, where a thread that no longer exists may hold its locks.
    threads: ManuallyDrop<Option<Arc<SamplerThreads>>>,
    _claims: LifeCycle<Arc<Claims>>,
}

impl Sampler {
    /// Starts a sampler. It takes any number of events, since each GPU has a plan of its own and a trace of 128 GPUs
    /// has over 6,000. With a `doorbell`, it also reads when an edge rings that.
    pub(crate) fn new(
        names: &Names,
        events: Vec<Event>,
        period: Duration,
        history: Duration,
        doorbell: Option<Arc<Doorbell>>,
    ) -> Result<Self> {
        check_period(period)?;
        let Linked { inputs, routes, sources, program } = names.link(&events)?;
        let mut claims = life_cycle(&names.node, &inputs, Access::Shared);
        claims.start()?;
        let shares = sharing_is_on()? && !names.node.is_simulated();
        let tables = if shares { TableMemory::join() } else { None };
        let (groups, readings) = group::divide(&names.node, &inputs, routes)?;
        let (assembly, time_columns) = Assembly::new(&groups, readings, program);
        let (writer, reader) = history::new(events, sources, time_columns, period, history);
        let threads = SamplerThreads::start(groups, assembly, writer, &reader, tables, doorbell)
            .map_err(|error| Error::System("cannot start the sampler's thread".into(), error))?;
        Ok(Self { reader, threads: ManuallyDrop::new(Some(threads)), _claims: claims })
    }

    /// A reader that can outlive the sampler, and then keeps giving its last frames.
    pub fn reader(&self) -> FrameReader {
        self.reader.clone()
    }

    /// A cursor that starts at the first frame, and can outlive the sampler.
    pub fn frames(&self) -> Frames {
        Frames::new(self.reader())
    }

    /// Asks the driver for a sample between the periodic ones, and returns once it is published.
    pub fn sample_now(&self) {
        if !self.reader.is_forked() {
            self.threads.iter().for_each(|threads| threads.sample_now());
        }
    }

    /// Takes a last sample and ends the threads, as dropping it does. A driver read that is stuck is left
    /// behind after half a second.
    pub fn stop(self) {}
}

// These are functions, and no methods, so that they are no part of the users' interface.

/// Whether a frame was read for an edge or an audit. Such frames lean towards the edges, so they are no samples of gauges.
pub fn is_extra(sampler: &Sampler, number: u64) -> bool {
    sampler.reader.is_extra(number)
}

/// Says whether a recorder's sampler is to read at least every 10 ms, whatever its period.
pub fn read_often(sampler: &Sampler, is_wanted: bool) {
    sampler.threads.iter().for_each(|threads| threads.read_often(is_wanted));
}

impl std::ops::Deref for Sampler {
    type Target = FrameReader;

    #[inline]
    fn deref(&self) -> &FrameReader {
        &self.reader
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        if !self.reader.is_forked()
            && let Some(threads) = self.threads.take()
        {
            threads.stop();
        }
    }
}

impl std::fmt::Debug for Sampler {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sampler").field("events", &self.events()).finish_non_exhaustive()
    }
}
