//! Events that wait for AMD SMI, which cannot be started while it is busy or while that would wake a GPU.

use std::sync::Arc;

use smitap_core::{Key, Reading};

use crate::source::node::Node;
use crate::source::plan::SourcePlan;
use crate::source::request::{Buffers, OpenRequest};
use crate::source::route::{Route, Router};

/// How often to check whether the library can be started.
const CHECK_NS: u64 = 100_000_000;

struct DeferredEvent {
    /// Its place among the readings of the whole set.
    slot: usize,
    key: Key,
    device: Option<usize>,
}

pub(super) struct Deferred {
    node: Arc<Node>,
    events: Vec<DeferredEvent>,
    checked_ns: u64,
    /// Whether their counters are to count from their first value.
    zeroed: bool,
    /// The plan for the events, made once the library has been started, and room for its readings.
    plan: Option<SourcePlan>,
    readings: Vec<Reading>,
}

impl Deferred {
    /// None if no route is deferred.
    pub fn among(node: &Arc<Node>, routes: &[Route]) -> Option<Box<Self>> {
        let waiting = |(slot, route): (usize, &Route)| {
            Some(DeferredEvent { slot, key: route.deferred?, device: route.device })
        };
        let events: Vec<_> = routes.iter().enumerate().filter_map(waiting).collect();
        let readings = vec![Reading::PENDING; events.len()];
        (!events.is_empty()).then(|| {
            Self { node: node.clone(), events, checked_ns: 0, zeroed: false, plan: None, readings }.into()
        })
    }

    pub fn plan(&mut self) -> Option<&mut SourcePlan> {
        self.plan.as_mut()
    }

    pub fn zero(&mut self) {
        self.zeroed = true;
        self.plan.iter_mut().for_each(SourcePlan::zero);
    }

    /// `last` has the readings of the whole set.
    pub fn zero_at(&mut self, last: &mut [Reading]) {
        self.zeroed = true;
        if let Some(plan) = &mut self.plan {
            plan.zero_at(&mut self.readings);
            self.copy_to(last);
        }
    }

    /// Reads the events that were waiting, if the library can now be started, into their places among the set's readings.
    pub fn read(&mut self, now_ns: u64, buffers: &mut Buffers, readings: &mut [Reading]) {
        if self.plan.is_none() && now_ns.abs_diff(self.checked_ns) >= CHECK_NS {
            (self.plan, self.checked_ns) = (self.route_again(), now_ns);
        }
        if let Some(plan) = &mut self.plan {
            plan.read(now_ns, buffers, &mut self.readings);
            self.copy_to(readings);
        }
    }

    fn copy_to(&self, readings: &mut [Reading]) {
        self.events.iter().zip(&self.readings).for_each(|(event, reading)| readings[event.slot] = *reading);
    }

    #[cold]
    fn route_again(&self) -> Option<SourcePlan> {
        if self.node.library_delay().is_some() {
            return None;
        }
        let mut router = Router::new(&self.node);
        let routes = self.events.iter().map(|event| router.route_for_reading(event.key, event.device));
        let mut plan = SourcePlan::new(&self.node, routes.collect()).ok()?;
        plan.requests().for_each(OpenRequest::start);
        if self.zeroed {
            plan.zero();
        }
        Some(plan)
    }
}
