//! The two backends behind the core's plan.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use smitap_core::{Answer, Backend, Full, Gap, List, PciAddress, Plan, Reading, Storage};

use crate::descriptor::Pass;
use crate::files::Files;
use crate::reserve::Reserves;
use crate::route::{Request, Route};
use crate::session::Node;
use crate::sysfs::{self, OpenFile, SleepGuard};
use crate::{Device, Error, Result, Simulation, amdsmi, kfd, process};

/// The most events in one set or sampler.
pub const MAX_EVENTS: usize = 4096;

const SHORTEST_SUSPEND_NS: u64 = 1_000_000_000;

/// Lists on the heap, which take no more room than their rows.
pub(crate) struct Heap<const LIMIT: usize>;
pub(crate) struct HeapList<T, const LIMIT: usize>(Vec<T>);

impl<const LIMIT: usize> Storage for Heap<LIMIT> {
    type List<T> = HeapList<T, LIMIT>;
    type ShortList<T> = HeapList<T, LIMIT>;
}

impl<T, const LIMIT: usize> List<T> for HeapList<T, LIMIT> {
    fn append(&mut self, row: T) -> Result<(), Full> {
        (self.0.len() < LIMIT).then(|| self.0.push(row)).ok_or(Full)
    }
}

impl<T, const LIMIT: usize> Default for HeapList<T, LIMIT> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T, const LIMIT: usize> Deref for HeapList<T, LIMIT> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T, const LIMIT: usize> DerefMut for HeapList<T, LIMIT> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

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

/// The buffers of one reading thread.
#[derive(Default)]
pub(crate) struct Scratch {
    pub files: sysfs::Scratch,
    pub library: amdsmi::Scratch,
}

struct Guarded {
    gpu: PciAddress,
    guard: SleepGuard,
    awake: Result<(), Gap>,
}

struct Fetcher<'a> {
    files: &'a Files,
    guards: &'a [Guarded],
    scratch: &'a mut Scratch,
}

impl Backend for Fetcher<'_> {
    type Query = Query;

    #[inline]
    fn fetch<'a>(&'a mut self, query: &'a mut Query) -> Result<Answer<'a>, Gap> {
        if let Some(guard) = query.guard {
            self.guards[guard].awake?;
        }
        match &mut query.action {
            Action::File(file) => file.fetch(self.files, &mut self.scratch.files),
            Action::Call(call) => call.fetch(&mut self.scratch.library),
            Action::Kfd(query) => query.fetch(self.files),
            Action::Wanted(_) => Err(Gap::Pending),
        }
    }
}

/// The highest power cap that a GPU takes.
fn rated_watts(files: &Files, device: &Device) -> Option<u16> {
    let request = sysfs::FileRequest { path: device.path("hwmon/*/power1_cap_max"), form: sysfs::Form::Text };
    let path = request.paths(files).pop().filter(|_| !sysfs::is_asleep(files, device))?;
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
            let Some((request, tap)) = route.live else {
                this.plan.add_fixed(route.reading)?;
                continue;
            };
            let tap = tap.rated_for(|| rated_watts(files, &devices[route.device?]));
            let guard =
                route.device.filter(|_| request.wakes()).and_then(|device| this.guard(&devices[device]));
            let action = match request {
                Request::File(request) => Action::Wanted(request),
                Request::Call(call) => Action::Call(call),
                Request::Kfd(query) => Action::Kfd(query.into()),
            };
            this.plan.add(Query { action, guard }, tap)?;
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
    pub fn read(&mut self, scratch: &mut Scratch, readings: &mut [Reading]) -> u64 {
        self.read_at(process::now_ns(), scratch, readings)
    }

    /// The same, for a caller who has just read the machine's clock.
    #[inline]
    pub fn read_at(&mut self, machine_ns: u64, scratch: &mut Scratch, readings: &mut [Reading]) -> u64 {
        let now = self.files.simulation.as_ref().map_or(machine_ns, Simulation::now_ns);
        // A suspend makes a long pause, so only after one is the second clock worth reading.
        if now.abs_diff(std::mem::replace(&mut self.last_read_ns, now)) > SHORTEST_SUSPEND_NS {
            let before = std::mem::replace(&mut self.suspended_ns, process::suspended_ns());
            if self.suspended_ns > before + SHORTEST_SUSPEND_NS {
                self.plan.interrupt();
            }
        }
        for guarded in &mut self.guards {
            guarded.awake = guarded.guard.check(&self.files, now);
        }
        scratch.files.pass = Pass::default();
        self.plan.read(&mut Fetcher { files: &self.files, guards: &self.guards, scratch }, now, readings);
        if let Some(reserves) = &mut self.reserves {
            reserves.fill_in(scratch, now, readings, |event, value| self.plan.substitute(event, value, now));
        }
        now
    }
}
