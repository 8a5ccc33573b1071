//! From names to events, and what exists on this node.

use std::collections::BTreeSet;

use smitap_core::{
    Category, Code, EventTable, Key, Kind, MAX_NAME_BYTES, Metric, NameError, Reading, Scope, Selector,
    Status, split_name,
};

use crate::derived::{Linked, Linker};
use crate::query::Heap;
use crate::route::Router;
use crate::{Device, Error, Event, Listing, MAX_EVENTS, Result, Smitap, Source, amdsmi, suggest};

/// More names than any node has.
const MAX_LISTED: usize = 1 << 17;

/// An event with a reading of it.
#[derive(Clone, Debug)]
pub struct Sample {
    /// What was read.
    pub event: Event,
    /// Its value and status.
    pub reading: Reading,
    /// The backend that gave it: `sysfs`, `amdsmi` or `sim`.
    pub source: &'static str,
}

impl Smitap {
    /// Looks up a name such as `temp_current_sensor=1:device=3`. Without a qualifier it means the first
    /// of the job's GPUs that has the event.
    pub fn event(&self, name: &str) -> Result<Event> {
        self.resolve(name, &mut Linker::new(self), &mut None)
    }

    /// As [`event`](Self::event), but a name without a qualifier means every device.
    pub fn events(&self, name: &str) -> Result<Vec<Event>> {
        let (event, devices) = self.parse(name)?;
        Ok(devices.into_iter().map(|device| event.on(device)).collect())
    }

    /// The event that has this code.
    pub fn event_of(&self, code: Code) -> Result<Event> {
        let found = match code.decode_derived() {
            Some((number, device)) => self.node.definitions()?.get(number).map(|event| (event, device)),
            None => code.decode().map(|(key, device)| (Event::new(key, None), device)),
        };
        let (event, device) =
            found.ok_or_else(|| Error::MalformedName(format!("{:#x} is no event's code", code.0)))?;
        self.event(&event.on(device.map(usize::from)).to_string())
    }

    pub(crate) fn resolve_all(&self, names: &[impl AsRef<str>]) -> Result<Vec<Event>> {
        if names.len() > MAX_EVENTS {
            return Err(Error::TooManyEvents);
        }
        let (mut linker, mut job) = (Linker::new(self), None);
        names.iter().map(|name| self.resolve(name.as_ref(), &mut linker, &mut job)).collect()
    }

    /// `job` keeps the job's GPUs from one name to the next.
    fn resolve(&self, name: &str, linker: &mut Linker<'_>, job: &mut Option<Vec<usize>>) -> Result<Event> {
        let (event, mut devices) = self.parse(name)?;
        if devices.len() > 1 {
            let job = match job {
                Some(job) => job,
                None => job.insert(self.job_in_order()?),
            };
            devices = job.iter().copied().map(Some).collect();
        }
        let first = devices.iter().find(|device| devices.len() == 1 || linker.exists(&event.on(**device)));
        Ok(event.on(*first.unwrap_or(&devices[0])))
    }

    /// Without a mask the runtime's order is an accident of the driver's, and the devices' own is used.
    fn job_in_order(&self) -> Result<Vec<usize>> {
        let mut job = self.measured(None)?;
        let order = ["SMITAP_GPUS", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"];
        if order.iter().all(|name| std::env::var_os(name).is_none()) {
            job.sort_unstable();
        }
        Ok(job)
    }

    /// The events to write for a control's name: one for each GPU or package among `gpus`, a list such as
    /// `0,1,5-7` or `all`, or else among the job's devices. A qualifier names one device instead.
    ///
    /// A control acts on a whole GPU or package, so one of which the job has only a part is refused.
    pub fn controls(&self, name: &str, gpus: Option<&str>) -> Result<Vec<Event>> {
        let (event, named) = self.parse(name)?;
        let is_qualified = split_name(name).is_ok_and(|(_, selector)| selector != Selector::Any);
        if !event.is_writable() {
            return Err(Error::ReadOnly(event.on(named[0]).to_string()));
        } else if is_qualified && gpus.is_some() {
            return Err(Error::Option(format!("{name:?} names its device, so it takes no list of GPUs")));
        } else if is_qualified {
            return Ok(vec![event.on(named[0])]);
        }
        let (chosen, devices) = (self.measured(gpus)?, self.devices());
        let owner = |device: &Device| match event.scope() {
            Scope::Package => device.package_owner,
            _ => devices.iter().position(|first| first.pci == device.pci).unwrap_or(device.index),
        };
        let owners: BTreeSet<_> = chosen.iter().map(|device| owner(&devices[*device])).collect();
        let bystander =
            devices.iter().find(|other| owners.contains(&owner(other)) && !chosen.contains(&other.index));
        if let (Some(other), None) = (bystander, gpus) {
            return Err(Error::Option(format!(
                "{event} would also change device {}, which is not this job's; to do that, name {}",
                other.index,
                event.on(Some(owner(other)))
            )));
        }
        Ok(owners.into_iter().map(|device| event.on(Some(device))).collect())
    }

    /// The name as an event on no device, and the devices that it may mean: at least one, or the node.
    fn parse(&self, name: &str) -> Result<(Event, Vec<Option<usize>>)> {
        let refusal = |error: NameError<'_>| match error {
            _ if name.len() > MAX_NAME_BYTES => Error::MalformedName(error.to_string()),
            _ => Error::MalformedName(format!("{name:?}: {error}")),
        };
        let (base, selector) = split_name(name).map_err(refusal)?;
        let event = match Key::parse(base) {
            Ok(key) => Event::new(key, None),
            Err(error) => {
                let derived = self.node.definitions()?;
                derived.find(base).ok_or_else(|| match error {
                    NameError::Unknown(name) => Error::UnknownName {
                        name: name.into(),
                        nearest: suggest::nearest(name, derived.names()),
                    },
                    _ => refusal(error),
                })?
            }
        };
        let devices = match (event.scope(), selector) {
            (Scope::Node, Selector::Any) => vec![None],
            (Scope::Node, _) => {
                return Err(Error::MalformedName(format!("{name:?}: {event} takes no device qualifier")));
            }
            _ => self.select(name, selector)?.into_iter().map(Some).collect(),
        };
        Ok((event, devices))
    }

    pub(crate) fn select(&self, name: &str, selector: Selector) -> Result<Vec<usize>> {
        let devices = self.devices();
        let (found, known) = match selector {
            Selector::Any => return Ok((0..devices.len()).collect()),
            Selector::Device(number) => (
                devices.get(number as usize).map(|device| device.index),
                format!("the devices are 0 to {}", devices.len() - 1),
            ),
            Selector::Pci(address) => {
                // The compute driver and AMD SMI show a partition's number as the PCI function.
                let partition = |device: &&Device| {
                    smitap_core::PciAddress { function: device.pci.function | device.partition, ..device.pci }
                        == address
                };
                (devices.iter().find(partition).map(|device| device.index), format!("no GPU is at {address}"))
            }
            Selector::Visible(number) => {
                let visible = self.visible()?;
                (visible.get(number as usize).copied(), format!("this job sees {} GPUs", visible.len()))
            }
        };
        found.map(|device| vec![device]).ok_or_else(|| Error::UnknownDevice(format!("{name:?}: {known}")))
    }

    /// Every name that exists on this node, in catalog order and then the derived events. No query that sleeps is run.
    pub fn list(&self) -> Result<Vec<Listing>> {
        self.list_where(|_| true)
    }

    /// Whether a listing would show this event on its device.
    pub fn has(&self, event: &Event) -> bool {
        self.check(event).is_ok() && Linker::new(self).exists(event)
    }

    /// The names that `wanted` accepts and that exist. No other is probed.
    pub fn list_where(&self, mut wanted: impl FnMut(&Event) -> bool) -> Result<Vec<Listing>> {
        let mut linker = Linker::new(self);
        let wanted_key = |key| wanted(&Event::new(key, None));
        let exists = |key, device| linker.router.route(key, device).exists(key);
        let table = EventTable::<Heap<MAX_LISTED>>::fill(self.devices().len(), wanted_key, exists)?;
        let rows = table.rows().iter();
        let listed =
            rows.map(|&(key, mask)| Listing { event: Event::new(key, None), devices: mask.iter().collect() });
        Ok(listed.chain(self.list_derived(&mut linker, wanted)?).collect())
    }

    fn list_derived(
        &self,
        linker: &mut Linker<'_>,
        wanted: impl FnMut(&Event) -> bool,
    ) -> Result<Vec<Listing>> {
        let listing = |event: Event| {
            let count = if event.scope() == Scope::Node { 0 } else { self.devices().len() };
            let devices: Vec<_> =
                (0..count).filter(|device| linker.exists(&event.on(Some(*device)))).collect();
            (!devices.is_empty() || count == 0 && linker.exists(&event)).then_some(Listing { event, devices })
        };
        Ok(self.node.definitions()?.events().filter(wanted).filter_map(listing).collect())
    }

    /// One reading of everything that exists, but for the events that sleep, that count from a set's start,
    /// that clear what they read or that span two readings. It holds no file open.
    pub fn read_all(&self) -> Result<Vec<Sample>> {
        let (mut linker, mut samples) = (Linker::new(self), Vec::new());
        // The driver clears the XGMI errors that it reports.
        let left_out =
            |metric: Metric| metric.sleeps() || metric.counts_from_start() || metric == Metric::XgmiErrors;
        let at_once = |key: Key| !left_out(key.metric());
        EventTable::<Heap<MAX_LISTED>>::fill(self.devices().len(), at_once, |key, device| {
            let route = linker.router.route(key, device);
            let sample = || Sample {
                event: Event::new(key, device),
                reading: route.reading,
                source: self.origin(route.source),
            };
            route.exists(key).then(|| samples.push(sample())).is_some()
        })?;
        let derived = self.list_derived(&mut linker, |event| !event.spans_readings())?;
        for event in derived.iter().flat_map(Listing::events) {
            let Linked { inputs, routes, sources, program } = linker.link(std::slice::from_ref(&event))?;
            if let Some(mut program) = program.filter(|_| inputs.iter().filter_map(Event::key).all(at_once)) {
                let trials: Vec<_> = routes.iter().map(|route| route.reading).collect();
                samples.push(Sample { event, reading: program.update(&trials, 0)[0], source: sources[0] });
            }
        }
        Ok(samples)
    }

    /// The text of a `*_hash` event, whose value is that text's hash.
    pub fn text(&self, event: &Event) -> Result<String> {
        self.check(event)?;
        let Some(key) = event.key().filter(|_| event.kind() == Kind::Text) else {
            let reason = "it is a number, and only the *_hash events have text".into();
            return Err(Error::Unavailable { event: event.to_string(), status: Status::Unsupported, reason });
        };
        Router::new(&self.node).text(key, event.device()).map_err(|status| self.unavailable(event, status))
    }

    /// Refuses an event that came from a listing or from another node.
    pub(crate) fn check(&self, event: &Event) -> Result<()> {
        let fits =
            event.device().map_or(event.scope() == Scope::Node, |device| device < self.devices().len());
        fits.then_some(())
            .ok_or_else(|| Error::UnknownDevice(format!("{event} names no device of this node")))
    }

    pub(crate) fn unavailable(&self, event: &Event, status: Status) -> Error {
        Error::Unavailable { event: event.to_string(), status, reason: self.reason(event, status) }
    }

    /// Why an event has this status, for people to read.
    pub fn reason(&self, event: &Event, status: Status) -> String {
        let device = event.device().and_then(|device| self.devices().get(device));
        match status {
            Status::Ok => "read from the device",
            Status::Estimated => "worked out, not measured",
            Status::Unsupported => return self.why_unsupported(event),
            Status::Shared => match device {
                Some(device) if device.package_owner != device.index => {
                    return format!("device {} reports it for the whole package", device.package_owner);
                }
                _ => "the package's first die reports it, and that die is not on this node",
            },
            Status::Denied => "it needs root permission, and a /sys that is not mounted read-only to write",
            Status::Asleep => "a GPU is idle or runtime-suspended, and reading this would wake it",
            Status::Busy => {
                "the GPU is being reset, a read of it is stuck, or its table has stopped changing"
            }
            Status::Failed => "the GPU's firmware has stopped answering or has met a fatal error; see dmesg",
            Status::Lost => "the device or its file is gone, or AMD SMI was loaded before a fork",
            Status::Malformed => "the source gave something that cannot be decoded",
            Status::Pending if event.spans_readings() => {
                "it needs two readings, and a new sample from the firmware between them"
            }
            Status::Pending => "the firmware has not taken a new sample yet",
            Status::Undefined => "the formula gives None, divides by zero or is out of range",
        }
        .into()
    }

    fn why_formula_is_unsupported(&self, event: &Event) -> String {
        let mut inputs = self
            .link(std::slice::from_ref(event))
            .into_iter()
            .flat_map(|linked| linked.inputs.into_iter().zip(linked.routes));
        match inputs.find(|(_, route)| route.reading.status() == Status::Unsupported) {
            Some((input, _)) => format!("it needs {}: {}", input.name(), self.why_unsupported(&input)),
            None => "it has no formula for this GPU's architecture".into(),
        }
    }

    fn why_unsupported(&self, event: &Event) -> String {
        let Some(key) = event.key() else { return self.why_formula_is_unsupported(event) };
        let device = event.device().and_then(|device| self.devices().get(device));
        if key.metric() == Metric::ClockLevelSelected && self.has(event) {
            return "the clock is asleep or between two levels, and so at none of them".into();
        }
        if event.category() == Category::Process && !key.row().axes.is_empty() {
            return "no process is in this slot, or the driver and /proc do not give this figure for it"
                .into();
        }
        let of_counter = [Metric::EnergyConsumed, Metric::EnergyResolution, Metric::EnergyResolutionFine];
        if of_counter.contains(&key.metric()) && device.is_some_and(|device| !device.counts_energy) {
            return "this GPU has no energy counter of a known unit; `energy` estimates it from power".into();
        }
        let in_files = device.is_some_and(|device| {
            crate::sysfs::Binder::new(&self.node.files).candidates(key, device).is_some()
        });
        let source = self.source();
        if amdsmi::serves(key) && (!in_files || source == Source::Amdsmi) {
            if source == Source::Sysfs {
                return "only AMD SMI gives it, and the source is sysfs".into();
            } else if self.is_simulated() {
                return "only AMD SMI gives it, and a simulated node has no library".into();
            } else if let Err(error) = self.library() {
                return format!("only AMD SMI gives it: {error}");
            }
        }
        "this GPU, driver or library does not report it".into()
    }
}
