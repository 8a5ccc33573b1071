//! From names to events.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use smitap_core::{Code, Key, MAX_NAME_BYTES, NameError, Scope, Selector, split_name};

use super::derived::{Definitions, Linked, Linker};
use super::{Event, suggest};
use crate::device::Device;
use crate::error::{Error, Result};
use crate::limits::MAX_EVENTS;
use crate::source::node::Node;

/// The names that can be used on a node: the catalog's, and those of derived events.
pub struct Names {
    pub node: Arc<Node>,
    definitions: OnceLock<Definitions>,
}

impl Names {
    /// The names of a node. A user's definitions are loaded at once, to show their mistakes. The shipped ones alone
    /// wait until needed.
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
        if is_for_all(name) {
            return Err(Error::MalformedName(format!(
                "{name:?} stands for several events, and only one is taken here"
            )));
        }
        self.resolve(name, &mut Linker::new(&self.node), &mut None)
    }

    /// The event on every device that the name may mean.
    pub fn events(&self, name: &str) -> Result<Vec<Event>> {
        let (event, devices) = self.parse(name)?;
        Ok(devices.into_iter().map(|device| event.on(device)).collect())
    }

    /// As [`events`](Self::events), but `:visible=` counts in `job`. A measured program is handed that list as
    /// `SMITAP_GPUS`, so a name means the same GPU to it and to its recorder.
    pub fn events_for_job(&self, name: &str, job: &[usize]) -> Result<Vec<Event>> {
        let (base, devices) = match split_name(name) {
            Ok((base, Selector::AllVisible)) => (base, Some(job)),
            Ok((base, Selector::Visible(number))) => {
                (base, job.get(number as usize).map(std::slice::from_ref))
            }
            _ => return self.events(name),
        };
        let lacking = || Error::UnknownDevice(format!("{name:?}: this job sees {} GPUs", job.len()));
        devices
            .ok_or_else(lacking)?
            .iter()
            .map(|device| self.event(&format!("{base}:device={device}")))
            .collect()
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

    /// The events of a set or a sampler: one for each name, but one for each of the job's GPUs for `:visible=all`.
    pub fn resolve_all(&self, names: &[impl AsRef<str>]) -> Result<Vec<Event>> {
        if names.len() > MAX_EVENTS {
            return Err(Error::TooManyEvents);
        }
        let (mut linker, mut job, mut events) = (Linker::new(&self.node), None, Vec::new());
        for name in names.iter().map(AsRef::as_ref) {
            match is_for_all(name) {
                true => events.extend(self.events(name)?),
                false => events.push(self.resolve(name, &mut linker, &mut job)?),
            }
            if events.len() > MAX_EVENTS {
                return Err(Error::TooManyEvents);
            }
        }
        Ok(events)
    }

    /// Looks up one name. `job` caches the job's GPUs, because finding them takes a system call for each.
    fn resolve(&self, name: &str, linker: &mut Linker<'_>, job: &mut Option<Vec<usize>>) -> Result<Event> {
        let (event, mut devices) = self.parse(name)?;
        if devices.len() > 1 {
            let job = match job {
                Some(job) => job,
                None => job.insert(self.node.job().measured(None)?),
            };
            devices = job.iter().copied().map(Some).collect();
        }
        let first =
            devices.iter().find(|device| devices.len() == 1 || linker.prober.exists(&event.on(**device)));
        Ok(event.on(*first.unwrap_or(&devices[0])))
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

fn is_for_all(name: &str) -> bool {
    split_name(name).is_ok_and(|(_, selector)| selector == Selector::AllVisible)
}
