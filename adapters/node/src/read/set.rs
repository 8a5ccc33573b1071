//! Direct reads: the caller's thread asks the driver.

use std::sync::Arc;

use smitap_core::{Claims, DeviceMask, Kind, LifeCycle, Reading};

use super::control::control;
use super::plan::OpenPlan;
use super::read_timer::ReadTimer;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::event::derived::{Linked, Program};
use crate::event::names::Names;
use crate::limits::MAX_EVENTS;
use crate::source::node::Node;
use crate::source::request::Buffers;

/// Events that are read together. Each query runs once per read, and a read allocates nothing.
///
/// Any number of sets may read a device. A set is used by one thread at a time.
pub struct EventSet {
    names: Arc<Names>,
    events: Vec<Event>,
    sources: Vec<&'static str>,
    plan: OpenPlan,
    /// With derived events, the plan reads their inputs and this gives the readings.
    program: Option<Box<Program>>,
    buffers: Box<Buffers>,
    readings: Vec<Reading>,
    life: LifeCycle<Arc<Claims>>,
    /// None if a reset has nothing to zero, which saves each read a look at the clock.
    timer: Option<ReadTimer>,
}

/// Whether a set keeps other sets from claiming its devices while it runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Access {
    /// It claims a device only for a write or a hardware counter.
    #[default]
    Shared,
    /// It claims the device of each of its events.
    Exclusive,
}

pub(crate) fn check_count(events: &[Event]) -> Result<()> {
    if events.len() > MAX_EVENTS { Err(Error::TooManyEvents) } else { Ok(()) }
}

/// The life cycle of a set or a sampler of these events, with the devices that it claims.
pub(crate) fn life_cycle(node: &Node, events: &[Event], access: Access) -> LifeCycle<Arc<Claims>> {
    let claiming = events.iter().filter(|event| {
        access == Access::Exclusive || event.key().is_some_and(|key| key.metric().claims_device())
    });
    LifeCycle::new(node.claims.clone(), claiming.filter_map(Event::device).collect())
}

impl EventSet {
    /// A set that has not been started.
    pub(crate) fn new(names: &Arc<Names>, events: Vec<Event>, access: Access) -> Result<Self> {
        check_count(&events)?;
        let Linked { inputs, routes, sources, program } = names.link(&events)?;
        let counts = inputs.iter().any(|input| input.kind() == Kind::Counter)
            || events.iter().any(Event::spans_readings);
        Ok(Self {
            timer: counts.then(ReadTimer::default),
            names: names.clone(),
            sources,
            life: life_cycle(&names.node, &inputs, access),
            plan: OpenPlan::new(&names.node, routes)?,
            program,
            buffers: Box::default(),
            readings: vec![Reading::PENDING; inputs.len()],
            events,
        })
    }

    /// Its events, in the order of the readings.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The backend that serves each event: `sysfs`, `amdsmi` or `sim`.
    pub fn sources(&self) -> &[&'static str] {
        &self.sources
    }

    /// Whether it has been started and not stopped.
    #[inline]
    pub fn is_running(&self) -> bool {
        self.life.is_running()
    }

    /// Takes the set's claims and starts its hardware counters. `delta` and `rate` count from here.
    pub fn start(&mut self) -> Result<()> {
        self.life.start()?;
        self.plan.start();
        if self.program.as_ref().is_some_and(|program| program.remembers()) {
            self.take_baseline();
        }
        Ok(())
    }

    /// Reads every event now. While the set is not running, each is `pending`.
    #[inline]
    pub fn read(&mut self) -> &[Reading] {
        let now = self.life.is_running().then(|| self.plan.read(&mut self.buffers, &mut self.readings));
        let readings = match (&mut self.program, now) {
            (None, _) => &self.readings,
            (Some(program), Some(now)) => program.update(&self.readings, now),
            (Some(program), None) => program.results(),
        };
        if let (Some(timer), Some(now)) = (&mut self.timer, now) {
            timer.mark_read(now);
        }
        readings
    }

    /// Takes a reading that the caller does not see, for counters, `delta` and `rate` to count from.
    fn take_baseline(&mut self) {
        let timer = self.timer.take();
        self.read();
        self.timer = timer;
    }

    /// Zeroes this set's view of its counters.
    ///
    /// Within 1 ms of a read they count from that read, so a loop that reads, resets and adds up loses nothing. Otherwise
    /// the reset takes a reading of its own, and a counter that has no value then counts from its next.
    pub fn reset(&mut self) -> Result<()> {
        self.life.require_running()?;
        let Some(timer) = &mut self.timer else { return Ok(()) };
        let just_read_ns = timer.mark_reset(&self.names.node.files);
        self.program.iter_mut().for_each(|program| program.forget());
        if let Some(read_ns) = just_read_ns {
            self.plan.zero_at(&mut self.readings);
            self.program.iter_mut().for_each(|program| _ = program.update(&self.readings, read_ns));
        } else {
            self.plan.zero();
            self.take_baseline();
        }
        Ok(())
    }

    /// Stops hardware counters and gives back every claim. The set can be started again.
    pub fn stop(&mut self) -> Result<()> {
        self.life.require_running()?;
        self.plan.stop();
        self.program.iter_mut().for_each(|program| program.forget());
        self.readings.fill(Reading::PENDING);
        self.timer.iter_mut().for_each(|timer| *timer = ReadTimer::default());
        Ok(self.life.stop()?)
    }

    /// Sets the control that is the set's `index`th event, in the event's unit, and claims its GPU until the
    /// set stops or is dropped. The setting outlasts the process. A refused write changes nothing.
    ///
    /// `DEFAULT` gives the control back to the driver, and `Smitap::setting` takes names.
    pub fn write(&mut self, index: usize, value: i64) -> Result<()> {
        let event =
            self.events.get(index).ok_or_else(|| Error::Option(format!("the set has no event {index}")))?;
        let control = control(&self.names, event, value)?;
        let partitions = self.names.devices().iter().filter(|other| other.pci == control.files.device.pci);
        self.life.change(partitions.map(|device| device.index).collect::<DeviceMask>(), || control.apply())
    }
}

impl std::fmt::Debug for EventSet {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("EventSet").field("events", &self.events).field("running", &self.is_running()).finish()
    }
}
