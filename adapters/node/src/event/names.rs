//! From names to events.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use smitap_core::{Code, Key, MAX_NAME_BYTES, NameError, Scope, Selector, split_name};

use super::derived::{Definitions, Linked, Linker};
use super::{Event, suggest};
use crate::device::Device;
use crate::error::{Error, Result};
use crate::limits::MAX_EVENTS;
use crate::order::Order;
use crate::source::node::Node;

/// The names that can be used on a node: the catalog's, and those of derived events.
pub struct Names {
    pub node: Arc<Node>,
    definitions: OnceLock<Definitions>,
}

impl Names {
    /// A user's definitions are loaded at once, to show their mistakes. The shipped ones alone wait until needed.
    pub fn new(node: Node, file: Option<&Path>, defines: &[String]) -> Result<Self> {
        let mut definitions = OnceLock::new();
        if file.is_some() || !defines.is_empty() {
            definitions = Definitions::load(file, defines, &node.devices)?.into();
        }
        Ok(Self { node: node.into(), definitions })
    }

    pub fn definitions(&self) -> Result<&Definitions> {
        if let Some(definitions) = self.definitions.get() {
            return Ok(definitions);
        }
        // The load is outside `get_or_init`: a fork during it would leave the child waiting for ever.
        let loaded = Definitions::load(None, &[], &self.node.devices)?;
        Ok(self.definitions.get_or_init(|| loaded))
    }

    pub fn devices(&self) -> &[Device] {
        &self.node.devices
    }

    /// The event of a name. Without a qualifier it is on the first of the job's GPUs that has it.
    pub fn event(&self, name: &str) -> Result<Event> {
        self.resolve(name, &mut Linker::new(&self.node), &mut None)
    }

    /// The event on every device that the name may mean.
    pub fn events(&self, name: &str) -> Result<Vec<Event>> {
        let (event, devices) = self.parse(name)?;
        Ok(devices.into_iter().map(|device| event.on(device)).collect())
    }

    pub fn event_of(&self, code: Code) -> Result<Event> {
        let found = match code.decode_derived() {
            Some((number, device)) => self.definitions()?.get(number).map(|event| (event, device)),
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
        let (mut linker, mut job) = (Linker::new(&self.node), None);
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
        let first =
            devices.iter().find(|device| devices.len() == 1 || linker.prober.exists(&event.on(**device)));
        Ok(event.on(*first.unwrap_or(&devices[0])))
    }

    /// Without a mask the runtime's order is an accident of the driver's, and the devices' own is used.
    fn job_in_order(&self) -> Result<Vec<usize>> {
        let mut job = self.node.job().measured(None)?;
        let order = ["SMITAP_GPUS", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"];
        if order.iter().all(|name| std::env::var_os(name).is_none()) {
            job.order_with(Ord::cmp);
        }
        Ok(job)
    }

    /// The name as an event on no device, and the devices that it may mean: at least one, or the node.
    pub fn parse(&self, name: &str) -> Result<(Event, Vec<Option<usize>>)> {
        let refusal = |error: NameError<'_>| match error {
            _ if name.len() > MAX_NAME_BYTES => Error::MalformedName(error.to_string()),
            _ => Error::MalformedName(format!("{name:?}: {error}")),
        };
        let (base, selector) = split_name(name).map_err(refusal)?;
        let event = match Key::parse(base) {
            Ok(key) => Event::new(key, None),
            Err(error) => {
                let derived = self.definitions()?;
                derived.find(base).ok_or_else(|| match error {
                    NameError::Unknown(name) if Definitions::is_left_out(name) => {
                        Error::missing_feature(name, "derived")
                    }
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
            _ => self.node.select(name, selector)?.into_iter().map(Some).collect(),
        };
        Ok((event, devices))
    }

    /// Refuses an event that came from a listing or from another node.
    pub(crate) fn check(&self, event: &Event) -> Result<()> {
        let fits =
            event.device().map_or(event.scope() == Scope::Node, |device| device < self.devices().len());
        fits.then_some(())
            .ok_or_else(|| Error::UnknownDevice(format!("{event} names no device of this node")))
    }

    /// What a set or a sampler needs in order to read these events.
    pub fn link(&self, events: &[Event]) -> Result<Linked> {
        events.iter().try_for_each(|event| self.check(event))?;
        Linker::new(&self.node).link(events)
    }
}
