//! Finds out which events exist, and which of a derived event's alternatives a device can have.

use std::collections::HashMap;

use smitap_core::{Scope, Selector, Status};

use crate::error::Result;
use crate::event::{Choice, Definition, Event};
use crate::source::node::Node;
use crate::source::route::Router;

/// A build without derived events makes none, and this lets the compiler leave out what links them.
pub(super) const DERIVES: bool = cfg!(feature = "derived");

/// What trying an event showed.
#[derive(Clone, Copy)]
pub(super) struct Probe {
    /// False only if the GPU certainly lacks it; one that is asleep or busy may yet have it.
    possible: bool,
    exists: bool,
}

impl Probe {
    const NEVER: Self = Self { possible: false, exists: false };
}

pub(crate) struct Prober<'a> {
    node: &'a Node,
    pub router: Router<'a>,
    probes: HashMap<Event, Probe>,
}

impl<'a> Prober<'a> {
    pub fn new(node: &'a Node) -> Self {
        Self { node, router: Router::new(node), probes: HashMap::new() }
    }

    /// Whether a listing shows the event.
    pub fn exists(&mut self, event: &Event) -> bool {
        self.probe(event).exists
    }

    pub(super) fn probe(&mut self, event: &Event) -> Probe {
        // A list in place of recursion, so that a long chain of definitions takes no more stack than a short one.
        let mut waiting = vec![event.clone()];
        while let Some(next) = waiting.pop() {
            let probe = match next.key() {
                _ if self.probes.contains_key(&next) => continue,
                Some(key) => {
                    let route = self.router.route(key, next.device());
                    Probe {
                        possible: route.reading.status() != Status::Unsupported,
                        exists: route.exists(key),
                    }
                }
                None if !DERIVES => Probe::NEVER,
                None => match self.choose(&next) {
                    Ok(chosen) => chosen.map_or(Probe::NEVER, |(_, probe)| probe),
                    Err(untried) => {
                        waiting.push(next);
                        waiting.extend(untried);
                        continue;
                    }
                },
            };
            self.probes.insert(next, probe);
        }
        self.probes[event]
    }

    /// A derived event's first alternative whose inputs the device has, or else its last. The error holds inputs
    /// that must be tried first.
    pub(super) fn choose<'d>(&self, event: &'d Event) -> Result<Option<(&'d Choice, Probe)>, Vec<Event>>
    where
        'a: 'd,
    {
        let (Some(definition), device) = (event.definition(), event.device()) else { return Ok(None) };
        let (node, mut last) = (self.node, None);
        for choice in definition.choices(device.and_then(|device| node.devices[device].arch.as_deref())) {
            let (mut all, mut untried) = (Probe { possible: true, exists: true }, Vec::new());
            for input in &choice.inputs {
                let input = self.place(definition, input, device);
                match input.as_ref().map_or(Some(&Probe::NEVER), |input| self.probes.get(input)) {
                    Some(probe) => {
                        all = Probe {
                            possible: all.possible && probe.possible,
                            exists: all.exists && probe.exists,
                        }
                    }
                    None => untried.extend(input),
                }
            }
            if !untried.is_empty() {
                return Err(untried);
            }
            last = Some((choice, all));
            if all.possible {
                break;
            }
        }
        Ok(last)
    }

    /// An input of a formula that is worked out for `device`.
    pub(super) fn place(
        &self,
        owner: &Definition,
        (input, selector): &(Event, Selector),
        device: Option<usize>,
    ) -> Result<Event> {
        Ok(input.on(match selector {
            Selector::Any => device.filter(|_| input.scope() != Scope::Node),
            _ => self.node.select(&format!("{} in {}", input.name(), owner.name), *selector)?.pop(),
        }))
    }
}
