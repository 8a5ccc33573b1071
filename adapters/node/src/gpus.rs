//! [`Gpus`], which hands each call of the reading side to the layer that does the work.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use smitap_core::{Code, Gap, Status};

use crate::device::Device;
use crate::error::Result;
use crate::event::listing::{self, Sample};
use crate::event::names::Names;
use crate::event::{Event, Listing, reason};
use crate::os::doorbell::Doorbell;
use crate::read::guard::{Settings, SettingsGuard};
use crate::read::set::{Access, EventSet, check_count};
use crate::read::{abandoned, control};
use crate::sample::{HISTORY, Sampler};
use crate::source::amdsmi::LibraryInfo;
use crate::source::cpu::domains::HostCounters;
use crate::source::kfd::{self, Owner, Process};
use crate::source::node::Source;

/// The reading side of an opened node: its devices, events, sets, samplers and controls. Clones share what was found,
/// and any thread may use one.
#[derive(Clone)]
pub struct Gpus {
    names: Arc<Names>,
}

/// Wraps a node and its derived events in the handle that users get.
pub fn gpus_of(names: Names) -> Gpus {
    Gpus { names: names.into() }
}

/// What lies behind a handle. It is a function, and no method, so that it is no part of the users' interface.
pub fn names_of(gpus: &Gpus) -> &Arc<Names> {
    &gpus.names
}

/// Whether the compute driver lists any process, on any device.
pub fn has_processes(gpus: &Gpus) -> bool {
    kfd::has_processes(&gpus.names.node.files)
}

/// Each device with settings that a killed run has left behind, and a sentence about them.
pub fn abandoned_settings(gpus: &Gpus) -> Vec<(usize, String)> {
    abandoned::find(&gpus.names.node)
}

/// Undoes those settings, and returns a sentence for each that says how it went.
pub fn restore_abandoned_settings(gpus: &Gpus) -> Vec<String> {
    abandoned::restore(&gpus.names.node)
}

/// Those of some devices, a bit for each, that a process uses now. With `but_user`, only processes that are known to
/// belong to another user count.
pub fn devices_in_use(gpus: &Gpus, among: u128, but_user: Option<u32>) -> u128 {
    kfd::devices_in_use(&gpus.names.node.files, gpus.devices(), among, but_user)
}

/// Starts a sampler of smitap's own, which on a large node has more events than a user's may. It also reads for the
/// edges that ring `doorbell`.
pub fn whole_node_sampler(
    gpus: &Gpus,
    events: Vec<Event>,
    period: Duration,
    history: Duration,
    doorbell: Option<Arc<Doorbell>>,
) -> Result<Sampler> {
    Sampler::new(&gpus.names, events, period, history, doorbell)
}

impl Gpus {
    /// Every device, by its number.
    pub fn devices(&self) -> &[Device] {
        &self.names.node.devices
    }

    /// Whether the values are made up or replayed, and not those of this machine.
    pub fn is_simulated(&self) -> bool {
        self.names.node.is_simulated()
    }

    /// The source that it was opened with.
    pub fn source(&self) -> Source {
        self.names.node.source
    }

    /// The driver's version. The one inside the kernel has the kernel's.
    pub fn driver_version(&self) -> Option<String> {
        self.names.node.driver_version()
    }

    /// Loads AMD SMI if that has not been done, and describes it.
    pub fn library(&self) -> Result<LibraryInfo> {
        self.names.node.library_info()
    }

    /// The job's devices: the Nth is `:visible=N`.
    ///
    /// They are those of `SMITAP_GPUS`, or else those of HIP, in its order. That follows `ROCR_VISIBLE_DEVICES`, then
    /// `HIP_VISIBLE_DEVICES` or `CUDA_VISIBLE_DEVICES`; without any of those, `SLURM_STEP_GPUS` or `SLURM_JOB_GPUS`.
    pub fn visible(&self) -> Result<Vec<usize>> {
        self.names.node.job().visible()
    }

    /// The devices of a list such as `0,1,5-7`, or `all` of the node's. `local` is this rank's GPU: the job's Nth,
    /// where N is the rank on the node.
    pub fn listed(&self, list: &str) -> Result<Vec<usize>> {
        self.names.node.job().listed(list)
    }

    /// The processes that use a device now, by rising pid. They come from the driver's files under every source.
    pub fn processes(&self, device: usize) -> Result<Vec<Process>> {
        let own = self.devices().get(device).ok_or(Gap::Unsupported);
        own.and_then(|own| kfd::processes(&self.names.node.files, own)).or_else(|gap| {
            let count = self.event(&format!("process_count:device={device}"))?;
            Err(reason::unavailable(&self.names, &count, gap.status()))
        })
    }

    /// Who runs a process, and what. None where its [`pid`](Process::pid) is not certain, or it has ended.
    pub fn process_owner(&self, process: &Process) -> Option<Owner> {
        kfd::owner(&self.names.node.files, process)
    }

    /// The host's own energy counters, for a job that has these devices and the CPUs that this process may run on.
    pub fn host_counters(&self, devices: &[usize]) -> HostCounters {
        HostCounters::find(&self.names.node.files, self.devices(), devices)
    }

    /// Looks up a name such as `temp_current_sensor=1:device=3`. Without a qualifier it means the first
    /// of the job's GPUs that has the event.
    pub fn event(&self, name: &str) -> Result<Event> {
        self.names.event(name)
    }

    /// As [`event`](Self::event), but a name without a qualifier means every device.
    pub fn events(&self, name: &str) -> Result<Vec<Event>> {
        self.names.events(name)
    }

    /// The event that has this code.
    pub fn event_of(&self, code: Code) -> Result<Event> {
        self.names.event_of(code)
    }

    /// Every name that exists on this node, in catalog order and then the derived events. No query that sleeps is run.
    pub fn list(&self) -> Result<Vec<Listing>> {
        self.list_where(|_| true)
    }

    /// The names that `wanted` accepts and that exist. No other is probed.
    pub fn list_where(&self, wanted: impl FnMut(&Event) -> bool) -> Result<Vec<Listing>> {
        listing::list_where(&self.names, wanted)
    }

    /// Whether a listing would show this event on its device.
    pub fn has(&self, event: &Event) -> bool {
        listing::has(&self.names, event)
    }

    /// One reading of everything that exists, but for the events that sleep, that count from a set's start,
    /// that clear what they read or that span two readings. It holds no file open.
    pub fn read_all(&self) -> Result<Vec<Sample>> {
        listing::read_all(&self.names)
    }

    /// The text of a `*_hash` event, whose value is that text's hash.
    pub fn text(&self, event: &Event) -> Result<String> {
        reason::text(&self.names, event)
    }

    /// Why an event has this status, for people to read.
    pub fn reason(&self, event: &Event, status: Status) -> String {
        reason::reason(&self.names, event, status)
    }

    /// A running set of these names. A name without a qualifier means the job's first GPU that has it, and
    /// one with `:visible=all` gives an event for each of the job's GPUs.
    pub fn set(&self, names: &[impl AsRef<str>]) -> Result<EventSet> {
        self.set_of(self.names.resolve_all(names)?)
    }

    /// A running set of these events.
    pub fn set_of(&self, events: Vec<Event>) -> Result<EventSet> {
        let mut set = self.create_set(events, Access::Shared)?;
        set.start().map(|()| set)
    }

    /// A set that has not been started.
    pub fn create_set(&self, events: Vec<Event>, access: Access) -> Result<EventSet> {
        EventSet::new(&self.names, events, access)
    }

    /// The events to write for a control's name: one for each GPU or package among `gpus`, a list such as
    /// `0,1,5-7` or `all`, or else among the job's devices. A qualifier names one device instead.
    ///
    /// A control acts on a whole GPU or package, so one of which the job has only a part is refused.
    pub fn controls(&self, name: &str, gpus: Option<&str>) -> Result<Vec<Event>> {
        control::controls(&self.names, name, gpus)
    }

    /// The lowest and the highest value that a control takes, in its unit.
    pub fn range(&self, event: &Event) -> Result<RangeInclusive<i64>> {
        control::range(&self.names, event)
    }

    /// The value to write for a whole number, an amount such as `400W` or a name, if the control takes it.
    ///
    /// Every control takes `default` or `auto`, which stand for [`DEFAULT`](control::DEFAULT). `perf_level` takes the names of its
    /// levels, and the others take `min` and `max`.
    pub fn setting(&self, event: &Event, text: &str) -> Result<i64> {
        control::setting(&self.names, event, text)
    }

    /// Sets controls until the guard is dropped or the process ends, however that happens. Each is a name as
    /// [`controls`](Self::controls) takes it, with a value as [`setting`](Self::setting) takes it.
    pub fn guard(&self, settings: &[(&str, &str)], gpus: Option<&str>) -> Result<SettingsGuard> {
        // The checks must see the GPUs as they were before a killed run. `apply` reports a failure that concerns it.
        abandoned::restore(&self.names.node);
        self.check_settings(settings, gpus)?.apply()
    }

    /// The checks of [`guard`](Self::guard), without a write.
    pub fn check_settings(&self, settings: &[(&str, &str)], gpus: Option<&str>) -> Result<Settings> {
        Settings::new(&self.names, settings, gpus)
    }

    /// Starts sampling these names, and returns once the first frame is published.
    pub fn sampler(&self, names: &[impl AsRef<str>], period: Duration) -> Result<Sampler> {
        self.sampler_of(self.names.resolve_all(names)?, period)
    }

    /// Starts sampling these events, and returns once the first frame is published.
    pub fn sampler_of(&self, events: Vec<Event>, period: Duration) -> Result<Sampler> {
        self.sampler_with_history(events, period, HISTORY)
    }

    /// As [`sampler_of`](Self::sampler_of), but it keeps the frames of at least this long, or as many as fit in 16 MB.
    pub fn sampler_with_history(
        &self,
        events: Vec<Event>,
        period: Duration,
        history: Duration,
    ) -> Result<Sampler> {
        check_count(&events)?;
        Sampler::new(&self.names, events, period, history.max(HISTORY), None)
    }
}

impl std::fmt::Debug for Gpus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Gpus").field("source", &self.source()).field("devices", &self.devices()).finish()
    }
}
