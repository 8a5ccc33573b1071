//! The two backends behind the core's plan.

use std::sync::Arc;

use smitap_core::{Backend, Gap, PciAddress, Plan, Reading, Response};

use super::fallback::Reserves;
use crate::device::Device;
use crate::device::sleep::{SleepGuard, is_asleep};
use crate::error::{Error, Result};
use crate::limits::MAX_EVENTS;
use crate::os::clock::{now_ns, suspended_ns};
use crate::os::descriptor::Pass;
use crate::os::files::Files;
use crate::source::node::Node;
use crate::source::route::{Buffers, Request, Route};
use crate::source::sysfs::OpenFile;
use crate::source::{amdsmi, kfd, sysfs};
use crate::storage::Heap;

const SHORTEST_SUSPEND_NS: u64 = 1_000_000_000;

enum Action {
    /// Opened once the plan has merged equal queries.
    Wanted(sysfs::FileRequest),
    File(OpenFile),
    Call(amdsmi::Call),
    Kfd(Box<kfd::Query>),
}

struct Query {
    action: Action,
    /// The guard of its GPU, if the query could wake that.
    guard: Option<usize>,
}

impl PartialEq for Query {
    fn eq(&self, other: &Self) -> bool {
        match (&self.action, &other.action) {
            (Action::Wanted(this), Action::Wanted(other)) => this == other,
            (Action::Call(this), Action::Call(other)) => this == other,
            (Action::Kfd(this), Action::Kfd(other)) => this == other,
            _ => false,
        }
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
    type Query = Query;

    #[inline]
    fn fetch<'a>(&'a mut self, query: &'a mut Query) -> Result<Response<'a>, Gap> {
        if let Some(guard) = query.guard {
            self.guards[guard].awake?;
        }
        match &mut query.action {
            Action::File(file) => file.fetch(self.files, &mut self.buffers.files),
            Action::Call(call) => call.fetch(&mut self.buffers.library),
            Action::Kfd(query) => query.fetch(self.files),
            Action::Wanted(_) => Err(Gap::Pending),
        }
    }
}

/// The highest power cap that a GPU takes.
fn rated_watts(files: &Files, device: &Device) -> Option<u16> {
    let request = sysfs::FileRequest { path: device.path("hwmon/*/power1_cap_max"), form: sysfs::Form::Text };
    let path = request.paths(files).pop().filter(|_| !is_asleep(files, device))?;
    (files.number(&path)? / 1_000_000).try_into().ok()
}

/// A plan with its files open.
pub(crate) struct OpenPlan {
    files: Files,
    plan: Plan<Query, Heap<MAX_EVENTS>>,
    guards: Vec<Guarded>,
    reserves: Option<Box<Reserves>>,
    last_read_ns: u64,
    suspended_ns: u64,
}

impl OpenPlan {
    /// Readings will come in the order of the routes.
    pub fn new(node: &Arc<Node>, mut routes: Vec<Route>) -> Result<Self> {
        let (files, devices) = (&node.files, &node.devices);
        let mut this = Self {
            files: files.clone(),
            plan: Default::default(),
            guards: Vec::new(),
            reserves: Reserves::take_from(node, &mut routes)?,
            last_read_ns: 0,
            suspended_ns: 0,
        };
        for route in routes {
            let Some((request, extractor)) = route.live else {
                this.plan.add_fixed(route.reading)?;
                continue;
            };
            let extractor = extractor.rated_for(|| rated_watts(files, &devices[route.device?]));
            let guard =
                route.device.filter(|_| request.wakes()).and_then(|device| this.guard(&devices[device]));
            let action = match request {
                Request::File(request) => Action::Wanted(request),
                Request::Call(call) => Action::Call(call),
                Request::Kfd(query) => Action::Kfd(query.into()),
            };
            this.plan.add(Query { action, guard }, extractor)?;
        }
        for query in this.plan.queries() {
            if let Action::Wanted(request) = &query.action {
                let file = OpenFile::new(files, request.clone());
                let file = file
                    .map_err(|errno| Error::System(format!("cannot open {}", request.path), errno.into()))?;
                query.action = Action::File(file.expected());
            }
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

    /// Starts hardware counters and subscriptions. One that fails shows why in its own readings.
    pub fn start(&mut self) {
        self.plan.queries().for_each(|query| match &mut query.action {
            Action::Call(call) => call.start().unwrap_or(()),
            Action::Kfd(query) => query.start(),
            _ => {}
        });
        self.reserves.iter_mut().for_each(|reserves| reserves.start());
    }

    pub fn stop(&mut self) {
        self.plan.queries().for_each(|query| match &mut query.action {
            Action::Call(call) => call.stop(),
            Action::Kfd(query) => query.stop(),
            _ => {}
        });
        self.reserves.iter_mut().for_each(|reserves| reserves.stop());
    }

    /// Makes each counter count from its next value.
    pub fn zero(&mut self) {
        self.plan.zero();
        self.reserves.iter_mut().for_each(|reserves| reserves.zero());
    }

    /// Reads every event, and returns the time at which it began.
    #[inline]
    pub fn read(&mut self, buffers: &mut Buffers, readings: &mut [Reading]) -> u64 {
        self.read_at(now_ns(), buffers, readings)
    }

    /// The same, for a caller who has just read the machine's clock.
    #[inline]
    pub fn read_at(&mut self, machine_ns: u64, buffers: &mut Buffers, readings: &mut [Reading]) -> u64 {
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
        if let Some(reserves) = &mut self.reserves {
            reserves.fill_in(buffers, now, readings, |event, value| self.plan.substitute(event, value, now));
        }
        now
    }
}
