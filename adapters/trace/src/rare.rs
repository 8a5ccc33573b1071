//! The columns that are read only at a recording's start and end, because they cost too much or never change.

use smitap_core::{Reading, Status};
use smitap_node::literal;

use super::plan::column;
use crate::rules::{self, GpuFigures, LINK_STATES, RUN_LIMITS};
use smitap_node::error::Result;
use smitap_node::event::Event;
use smitap_node::event::evidence::ERROR_EVENTS;
use smitap_node::gpus::Gpus;
use smitap_node::read::set::EventSet;
use smitap_regions::frame::{Column, Header};

/// The last columns of each frame.
#[derive(Default)]
pub struct RareColumns {
    set: Option<EventSet>,
    held: Vec<Reading>,
    frame: Vec<Reading>,
}

/// The limits that a GPU has, and the state of its links if one of them is faulty.
fn limits_and_faulty_links(gpus: &Gpus, device: usize) -> Result<Vec<Event>> {
    let links = LINK_STATES.into_iter().filter(|_| gpus.devices()[device].is_instinct());
    let names: Vec<_> =
        RUN_LIMITS.into_iter().chain(links).map(|name| format!("{name}:device={device}")).collect();
    let (mut set, mut gpu) = (gpus.set(&names)?, GpuFigures::default());
    let found: Vec<_> = set.events().to_vec().into_iter().zip(set.read().to_vec()).collect();
    rules::mark_as_instinct(&mut gpu);
    found.iter().for_each(|(event, reading)| gpu.add_reading(event, *reading, Reading::PENDING));
    let kept = if rules::faulty_links(&gpu).next().is_some() { found.len() } else { RUN_LIMITS.len() };
    let present = found.into_iter().take(kept).filter(|(_, reading)| reading.status() != Status::Unsupported);
    Ok(present.map(|(event, _)| event).collect())
}

impl RareColumns {
    /// Adds the error counts, the memory's size and the limits of each GPU whose memory a recording samples, unless it
    /// samples those too, and takes their first reading. A GPU's links are added only if one of them is faulty.
    pub fn add_to(header: &mut Header, gpus: &Gpus) -> Result<Self> {
        let mut events = Vec::new();
        for device in header
            .columns
            .iter()
            .filter(|column| column.event == "memory_used")
            .filter_map(|column| column.device)
        {
            let errors = ERROR_EVENTS.into_iter().filter(|_| gpus.devices()[device].counts_errors());
            let names =
                errors.chain(["memory_total"]).map(|name| gpus.event(&format!("{name}:device={device}")));
            let own = [names.collect::<Result<_>>()?, limits_and_faulty_links(gpus, device)?].concat();
            let is_sampled = |event: &Event| {
                header
                    .columns
                    .iter()
                    .any(|column| column.event == event.name() && column.device == Some(device))
            };
            events.extend(own.into_iter().filter(|event| !is_sampled(event)));
        }
        header.columns.extend(events.iter().map(|event| literal!(Column { detail: true, ..column(event) })));
        if events.is_empty() {
            return Ok(Self::default());
        }
        let mut set = gpus.set_of(events)?;
        Ok(Self { held: set.read().to_vec(), set: Some(set), frame: Vec::new() })
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    /// Takes the last reading, which the frames from now on hold.
    pub fn read_last(&mut self) {
        if let Some(mut set) = self.set.take() {
            self.held.copy_from_slice(set.read());
        }
    }

    /// A whole frame from the sampled part of one.
    pub fn after(&mut self, sampled: &[Reading]) -> &[Reading] {
        self.frame.clear();
        self.frame.extend_from_slice(sampled);
        self.frame.extend_from_slice(&self.held);
        &self.frame
    }
}
