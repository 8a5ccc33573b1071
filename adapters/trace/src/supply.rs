//! Where a recorder's frames come from: a sampler of its own, or the feed of the job's recorder.

use std::sync::Arc;
use std::time::Duration;

use smitap_core::Reading;
use smitap_core::schedule::GRID_NS;

use super::plan::RecordingPlan;
use super::rare::RareColumns;
use smitap_node::error::Result;
use smitap_node::event::Event;
use smitap_node::gpus::{Gpus, whole_node_sampler};
use smitap_node::os::clock::now_ns;
use smitap_node::os::doorbell::Doorbell;
use smitap_node::sample::{Frames, Sampler, is_extra, read_often};
use smitap_regions::feed::Follower;
use smitap_regions::handover::Address;

/// How far the recorder's thread may fall behind before frames are lost.
const HISTORY: Duration = Duration::from_millis(500);

/// One frame of a supply.
pub struct Supplied {
    pub time_ns: u64,
    pub readings: Vec<Reading>,
    /// Whether it was read for an edge, and is no sample of the gauges.
    pub is_extra: bool,
}

pub enum Supply {
    Sampling {
        sampler: Box<Sampler>,
        frames: Frames,
        lost: u64,
        rare: Box<RareColumns>,
    },
    /// The feed is that of the `recorder`, or else that of a forked child's parent.
    Following {
        follower: Box<Follower>,
        recorder: Option<Address>,
        gpus: Gpus,
    },
    Ended,
}

impl Supply {
    /// Starts a sampler with the plan's events, and completes the plan's header with what that tells.
    pub fn for_plan(gpus: &Gpus, plan: &mut RecordingPlan, doorbell: &Arc<Doorbell>) -> Result<Self> {
        let rare = RareColumns::add_to(&mut plan.header, gpus)?;
        let supply =
            Self::sampling(gpus, std::mem::take(&mut plan.events), plan.header.period_ns, rare, doorbell)?;
        if let Self::Sampling { frames, .. } = &supply {
            let sources = plan.header.columns.iter_mut().zip(frames.sources());
            sources.for_each(|(column, source)| column.source = Some((*source).into()));
        }
        Ok(supply)
    }

    /// The `rare` columns are added to the end of the sampler's frames.
    fn sampling(
        gpus: &Gpus,
        events: Vec<Event>,
        period_ns: u64,
        rare: RareColumns,
        doorbell: &Arc<Doorbell>,
    ) -> Result<Self> {
        // A history is counted in periods, and edges can bring a frame on every grid line.
        let history = HISTORY.saturating_mul(period_ns.div_ceil(GRID_NS) as u32);
        let sampler = whole_node_sampler(
            gpus,
            events,
            Duration::from_nanos(period_ns),
            history,
            Some(doorbell.clone()),
        )?;
        Ok(Self::Sampling { frames: sampler.frames(), sampler: sampler.into(), lost: 0, rare: rare.into() })
    }

    /// The next frame, if it has come.
    pub fn next_frame(&mut self) -> Option<Supplied> {
        match self {
            Self::Sampling { sampler, frames, lost, rare } => {
                let frame = frames.try_next().ok()?;
                *lost += frame.lost;
                let (time_ns, is_extra) = (frame.stamp.time_ns, is_extra(sampler, frame.stamp.number));
                Some(Supplied { time_ns, readings: rare.after(frame.readings).into(), is_extra })
            }
            Self::Following { follower, .. } => follower.next_frame().map(|(time_ns, readings)| Supplied {
                time_ns,
                readings: readings.into(),
                is_extra: false,
            }),
            Self::Ended => None,
        }
    }

    /// Returns once a new sample has been published, or cannot be.
    pub fn sample_now(&self) {
        match self {
            Self::Sampling { sampler, .. } => sampler.sample_now(),
            Self::Following { recorder, .. } => recorder.iter().for_each(|recorder| recorder.sample()),
            Self::Ended => {}
        }
    }

    /// Takes the recording's last sample. The rare columns are read after it, so that their slow reads do not lengthen
    /// the recording. If there are such columns, it gives the earliest time that the sample can have.
    pub fn sample_last(&mut self) -> Option<u64> {
        let Self::Sampling { sampler, rare, .. } = self else { return None };
        let asked_ns = (!rare.is_empty()).then(now_ns)?;
        sampler.sample_now();
        rare.read_last();
        Some(asked_ns)
    }

    /// Says whether the sampler is to read at least every 10 ms, whatever its period.
    pub fn read_often(&self, is_wanted: bool) {
        if let Self::Sampling { sampler, .. } = self {
            read_often(sampler, is_wanted);
        }
    }

    /// The samples that were due and have not been given.
    pub fn missed(&self) -> u64 {
        if let Self::Sampling { sampler, lost, .. } = self { sampler.missed() + lost } else { 0 }
    }

    /// Gives up the feed, and samples the same events in this process.
    pub fn stop_following(&mut self, doorbell: &Arc<Doorbell>) {
        let Self::Following { follower, gpus, .. } = self else { return };
        let name = |column: &smitap_regions::frame::Column| {
            format!("{}:device={}", column.event, column.device.unwrap_or(0))
        };
        let events: Result<_> = follower.columns.iter().map(|column| gpus.event(&name(column))).collect();
        *self = events
            .and_then(|events| {
                Self::sampling(gpus, events, follower.period_ns, RareColumns::default(), doorbell)
            })
            .unwrap_or(Self::Ended);
    }
}
