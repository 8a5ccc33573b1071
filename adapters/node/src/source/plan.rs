//! The core's plan over open requests.

use smitap_core::{Backend, Gap, PciAddress, Plan, Reading, Response};

use super::node::Node;
use super::request::{Buffers, OpenRequest, Request};
use super::route::Route;
use super::sysfs::FileRequest;
use crate::device::Device;
use crate::device::sleep::{SleepGuard, is_asleep};
use crate::error::{Error, Result};
use crate::limits::MAX_EVENTS;
use crate::os::clock::suspended_ns;
use crate::os::descriptor::Pass;
use crate::os::files::Files;
use crate::storage::Heap;

const SHORTEST_SUSPEND_NS: u64 = 1_000_000_000;

struct PlannedRequest {
    /// Opened once the plan has merged equal requests.
    open: Option<OpenRequest>,
    /// The index of the guard that lets its GPU sleep. None if the request cannot wake a GPU.
    guard: Option<usize>,
    request: Box<Request>,
}

impl PartialEq for PlannedRequest {
    fn eq(&self, other: &Self) -> bool {
        self.request == other.request
    }
}

struct Guarded {
    gpu: PciAddress,
    guard: SleepGuard,
    awake: Result<(), Gap>,
}

struct Fetcher<'a> {
    files: &'a Files,
    guards: &'a [Guarded],
    buffers: &'a mut Buffers,
}

impl Backend for Fetcher<'_> {
    type Query = PlannedRequest;

    #[inline]
    fn fetch<'a>(&'a mut self, query: &'a mut PlannedRequest) -> Result<Response<'a>, Gap> {
        if let Some(guard) = query.guard {
            self.guards[guard].awake?;
        }
        query.open.as_mut().ok_or(Gap::Pending)?.fetch(self.files, self.buffers)
    }
}

/// The highest power cap that a GPU takes.
pub fn rated_watts(node: &Node, device: &Device) -> Option<u16> {
    let files = &node.files;
    let request = FileRequest::of(device, "hwmon/*/power1_cap_max");
    let path = request.paths(files).pop().filter(|_| !node.is_stuck(device) && !is_asleep(files, device))?;
    (files.number(&path)? / 1_000_000).try_into().ok()
}

/// A plan with its files open.
pub(crate) struct SourcePlan {
    files: Files,
    plan: Plan<PlannedRequest, Heap<MAX_EVENTS>>,
    guards: Vec<Guarded>,
    last_read_ns: u64,
    suspended_ns: u64,
}

impl SourcePlan {
    /// Readings will come in the order of the routes.
    pub fn new(node: &Node, routes: Vec<Route>) -> Result<Self> {
        let files = &node.files;
        let mut this = Self {
            files: files.clone(),
            plan: Plan::default(),
            guards: Vec::new(),
            last_read_ns: 0,
            suspended_ns: 0,
        };
        for route in routes {
            let Some((request, extractor)) = route.live else {
                this.plan.add_fixed(route.reading)?;
                continue;
            };
            let gpu = route.device.map(|device| &node.devices[device]);
            let mut query = |request: Request| {
                let guard = gpu.filter(|_| request.wakes()).and_then(|gpu| this.guard(gpu));
                PlannedRequest { open: None, guard, request: request.into() }
            };
            let (first, fallback) = (query(request), route.fallback.map(query));
            this.plan.add_with_fallback(first, fallback, extractor.rated_for(|| rated_watts(node, gpu?)))?;
        }
        for query in this.plan.queries() {
            let failure =
                |errno| Error::System("cannot open the driver's files".into(), std::io::Error::from(errno));
            let open = query.open.insert(query.request.open(files).map_err(failure)?);
            open.file().into_iter().for_each(|file| file.expect());
        }
        Ok(this)
    }

    fn guard(&mut self, device: &Device) -> Option<usize> {
        self.guards.iter().position(|known| known.gpu == device.pci).or_else(|| {
            self.guards.push(Guarded {
                gpu: device.pci,
                guard: SleepGuard::new(&self.files, device)?,
                awake: Ok(()),
            });
            Some(self.guards.len() - 1)
        })
    }

    /// Its requests, each once.
    pub fn requests(&mut self) -> impl Iterator<Item = &mut OpenRequest> {
        self.plan.queries().filter_map(|query| query.open.as_mut())
    }

    /// Makes each counter count from its next value.
    pub fn zero(&mut self) {
        self.plan.zero();
    }

    /// Makes each counter count from its value in the last read's readings, and sets that value to 0.
    pub fn zero_at(&mut self, last: &mut [Reading]) {
        self.plan.zero_at(last);
    }

    /// Reads every event, given the machine's time. Returns the node's, which differs in a simulation.
    #[inline]
    pub fn read(&mut self, machine_ns: u64, buffers: &mut Buffers, readings: &mut [Reading]) -> u64 {
        let now = self.files.simulation.as_ref().map_or(machine_ns, |simulation| simulation.now_ns());
        // A suspend makes a long pause, so only after one is the second clock worth reading.
        if now.abs_diff(std::mem::replace(&mut self.last_read_ns, now)) > SHORTEST_SUSPEND_NS {
            let before = std::mem::replace(&mut self.suspended_ns, suspended_ns());
            if self.suspended_ns > before + SHORTEST_SUSPEND_NS {
                self.plan.interrupt();
            }
        }
        for guarded in &mut self.guards {
            guarded.awake = guarded.guard.check(&self.files, now);
        }
        buffers.files.pass = Pass::default();
        self.plan.read(&mut Fetcher { files: &self.files, guards: &self.guards, buffers }, now, readings);
        now
    }
}
