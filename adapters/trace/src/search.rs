//! Finds the frames for a process's own totals: the feed of one of its job's recorders, or else a sampler of its own.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use smitap_node::error::Result;
use smitap_node::gpus::Gpus;
use smitap_node::os::clock::now_ns;
use smitap_node::os::doorbell::Doorbell;
use smitap_node::os::memfd::Mapping;
use smitap_regions::feed::{Follower, map_feed};
use smitap_regions::frame::Header;
use smitap_regions::handover::{Address, FeedRequest};

use super::plan::{Depth, RecordingPlan};
use super::supply::Supply;

/// A recorder that has not answered after this long is taken to be stopped.
const PATIENCE_NS: u64 = 1_000_000_000;

static SAMPLES_GAUGES: AtomicBool = AtomicBool::new(false);

/// From now on, regions that sample for themselves also sample what findings need. It is for a program that can ask for its summary.
pub fn sample_gauges() {
    SAMPLES_GAUGES.store(true, Relaxed);
}

/// A search that can be put aside while a recorder has not answered.
pub struct FeedSearch {
    requests: VecDeque<FeedRequest>,
    deadline_ns: u64,
    gpus: Gpus,
    /// The list of devices to measure, if the program gave one.
    list: Option<String>,
    /// The time from which frames are wanted.
    since_ns: u64,
    /// The feed of the parent of a forked child. It has the time before a sampler of the child's own can start.
    pub parents_feed: Option<Arc<Mapping>>,
}

impl FeedSearch {
    /// Asks each of the recorders for its feed.
    pub fn start(recorders: &[Address], gpus: &Gpus, list: Option<String>, since_ns: u64) -> Self {
        let requests = recorders.iter().filter_map(|recorder| recorder.ask_for_feed()).collect();
        Self {
            requests,
            deadline_ns: now_ns() + PATIENCE_NS,
            gpus: gpus.clone(),
            list,
            since_ns,
            parents_feed: None,
        }
    }

    /// Makes the search end after this much longer at most.
    pub fn hurry(&mut self, patience_ns: u64) {
        self.deadline_ns = self.deadline_ns.min(now_ns() + patience_ns);
    }

    /// Waits at most this long for the recorders. The supply that it finds has its columns put into the header.
    pub fn poll(
        &mut self,
        header: &mut Header,
        doorbell: &Arc<Doorbell>,
        patience: Duration,
    ) -> Poll<Result<Supply>> {
        let until_ns = now_ns().saturating_add(patience.as_nanos().try_into().unwrap_or(u64::MAX));
        while let Some(request) = self.requests.front() {
            let left = Duration::from_nanos(until_ns.min(self.deadline_ns).saturating_sub(now_ns()));
            let feed = match request.reply(left) {
                Poll::Ready(file) => file.and_then(|file| map_feed(&file)),
                Poll::Pending if now_ns() >= self.deadline_ns => None,
                Poll::Pending if now_ns() >= until_ns => return Poll::Pending,
                Poll::Pending => continue,
            };
            let recorder = self.requests.pop_front().map(|request| request.recorder);
            if let Some(supply) = self.follow(feed, recorder, header) {
                return Poll::Ready(Ok(supply));
            }
        }
        Poll::Ready(
            self.follow(self.parents_feed.clone(), None, header)
                .map_or_else(|| self.sample(header, doorbell), Ok),
        )
    }

    fn follow(
        &self,
        feed: Option<Arc<Mapping>>,
        recorder: Option<Address>,
        header: &mut Header,
    ) -> Option<Supply> {
        let follower = Box::new(Follower::new(feed?, header, self.since_ns)?);
        (header.columns, header.period_ns) = (follower.columns.clone(), follower.period_ns);
        Some(Supply::Following { follower, recorder, gpus: self.gpus.clone() })
    }

    // Its large values would otherwise be on a small stack together with its caller's.
    #[inline(never)]
    fn sample(&self, header: &mut Header, doorbell: &Arc<Doorbell>) -> Result<Supply> {
        let period = Duration::from_nanos(header.period_ns);
        let depth = if SAMPLES_GAUGES.load(Relaxed) { Depth::Gauges } else { Depth::Energy };
        let mut plan = RecordingPlan::new(&self.gpus, self.list.as_deref(), depth, &[], period)?;
        let supply = Supply::for_plan(&self.gpus, &mut plan, doorbell)?;
        (header.columns, header.host) = (plan.header.columns, plan.header.host);
        Ok(supply)
    }
}
