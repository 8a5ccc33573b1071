//! A read group is the part of a sampler's events that can turn slow on its own: one GPU's files, its calls of the
//! library, or one query that sleeps.

use std::sync::Arc;

use smitap_core::schedule::{GroupKind, ReadTimes, Tick};
use smitap_core::{Category, PciAddress, Reading};

use crate::error::Result;
use crate::event::Event;
use crate::os::clock::now_ns;
use crate::read::plan::OpenPlan;
use crate::source::node::Node;
use crate::source::request::{Buffers, Request};
use crate::source::route::Route;

pub(super) struct ReadGroup {
    pub kind: GroupKind,
    /// Where its readings go among the sampler's inputs.
    pub slots: Vec<usize>,
    /// The readings of its last read.
    pub readings: Vec<Reading>,
    plan: OpenPlan,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum GroupKey {
    Files(PciAddress),
    /// Calls of AMD SMI. When one is stuck, an event with a file to fall back on can go on and the others must wait, so the
    /// two kinds are in different groups.
    Library {
        gpu: PciAddress,
        has_fallback: bool,
    },
    /// A read of a GPU's processes takes many files, and must not hold up its sensors.
    Processes(PciAddress),
    /// Queries that sleep. Those for PCIe throughput and for throttling sleep for different times, so they are kept
    /// apart.
    Sleeping {
        gpu: PciAddress,
        is_pcie: bool,
    },
}

/// Divides a sampler's inputs into read groups. It also gives a first reading for each input, which is final for an input
/// that needs no query.
pub(super) fn divide(
    node: &Arc<Node>,
    events: &[Event],
    routes: Vec<Route>,
) -> Result<(Vec<ReadGroup>, Vec<Reading>)> {
    let mut inputs = vec![Reading::PENDING; routes.len()];
    let mut groups = Vec::<(GroupKey, Vec<usize>, Vec<Route>)>::new();
    for (slot, (route, event)) in routes.into_iter().zip(events).enumerate() {
        let gpu = route.device.map(|device| node.devices[device].pci).unwrap_or_default();
        let key = match &route.live {
            None if route.deferred.is_some() => GroupKey::Library { gpu, has_fallback: false },
            None => {
                inputs[slot] = route.reading;
                continue;
            }
            Some(_) if event.key().is_some_and(|key| key.metric().sleeps()) => {
                GroupKey::Sleeping { gpu, is_pcie: event.category() == Category::Pcie }
            }
            Some((Request::File(_) | Request::Throttling(_) | Request::Host(_), _)) => GroupKey::Files(gpu),
            Some((Request::Kfd(_), _)) => GroupKey::Processes(gpu),
            Some((Request::Call(_), _)) => GroupKey::Library { gpu, has_fallback: route.fallback.is_some() },
        };
        let place = groups.binary_search_by(|(other, ..)| other.cmp(&key)).unwrap_or_else(|place| {
            groups.insert(place, (key, Vec::new(), Vec::new()));
            place
        });
        let (_, slots, routes) = &mut groups[place];
        slots.push(slot);
        routes.push(route);
    }
    // Library calls take turns, so a worker for them helps only by leaving the leader free to read files.
    let any_files = groups.iter().any(|(key, ..)| matches!(key, GroupKey::Files(_)));
    let groups = groups.into_iter().map(|(key, slots, routes)| {
        let mut plan = OpenPlan::new(node, routes)?;
        plan.start();
        let kind = match key {
            GroupKey::Sleeping { .. } => GroupKind::Sleeping,
            _ if any_files => GroupKind::Parallel,
            _ => GroupKind::Serial,
        };
        Ok(ReadGroup { kind, readings: vec![Reading::PENDING; slots.len()], slots, plan })
    });
    Ok((groups.collect::<Result<_>>()?, inputs))
}

impl ReadGroup {
    /// Reads the group for a tick. `began_ns` is the present time.
    #[inline]
    pub fn read(&mut self, tick: &Tick, began_ns: u64, buffers: &mut Buffers) -> ReadTimes {
        // A query that sleeps takes no table from another sampler, because it needs one from each end of its own
        // window.
        let want = tick.want(began_ns).filter(|_| self.kind != GroupKind::Sleeping);
        buffers.files.sampled.iter_mut().for_each(|read| read.begin(began_ns, want));
        self.plan.read_at(began_ns, buffers, &mut self.readings);
        let taken_ns = buffers.files.sampled.as_ref().map_or(began_ns, |read| read.taken_ns());
        ReadTimes { began_ns, ended_ns: now_ns(), taken_ns }
    }
}
