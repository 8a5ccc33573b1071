//! All the events of a set, or of one part of a sampler, ready to be read.

use std::sync::Arc;

use smitap_core::Reading;

use super::deferred::Deferred;
use crate::error::Result;
use crate::os::clock::now_ns;
use crate::source::node::Node;
use crate::source::plan::SourcePlan;
use crate::source::request::{Buffers, OpenRequest};
use crate::source::route::Route;

pub(crate) struct OpenPlan {
    plan: SourcePlan,
    deferred: Option<Box<Deferred>>,
}

impl OpenPlan {
    /// Readings will come in the order of the routes.
    pub fn new(node: &Arc<Node>, routes: Vec<Route>) -> Result<Self> {
        Ok(Self { deferred: Deferred::among(node, &routes), plan: SourcePlan::new(node, routes)? })
    }

    /// Its requests, each once.
    pub fn requests(&mut self) -> impl Iterator<Item = &mut OpenRequest> {
        let later = self.deferred.iter_mut().filter_map(|deferred| deferred.plan());
        std::iter::once(&mut self.plan).chain(later).flat_map(SourcePlan::requests)
    }

    /// Starts hardware counters and subscriptions.
    pub fn start(&mut self) {
        self.requests().for_each(OpenRequest::start);
    }

    pub fn stop(&mut self) {
        self.requests().for_each(OpenRequest::stop);
    }

    /// Makes each counter count from its next value.
    pub fn zero(&mut self) {
        self.plan.zero();
        self.deferred.iter_mut().for_each(|deferred| deferred.zero());
    }

    /// Makes each counter count from its value in the last read's readings, and sets that value to 0.
    pub fn zero_at(&mut self, last: &mut [Reading]) {
        self.plan.zero_at(last);
        self.deferred.iter_mut().for_each(|deferred| deferred.zero_at(last));
    }

    /// Reads every event, and returns the time at which it began.
    #[inline]
    pub fn read(&mut self, buffers: &mut Buffers, readings: &mut [Reading]) -> u64 {
        self.read_at(now_ns(), buffers, readings)
    }

    /// The same, for a caller who has just read the machine's clock.
    #[inline]
    pub fn read_at(&mut self, machine_ns: u64, buffers: &mut Buffers, readings: &mut [Reading]) -> u64 {
        let now = self.plan.read(machine_ns, buffers, readings);
        if let Some(deferred) = &mut self.deferred {
            deferred.read(machine_ns, buffers, readings);
        }
        now
    }
}
