//! The columns that are read only at a recording's start and end, because they cost too much or never change.

use smitap_core::Reading;

use super::plan::column;
use crate::rules::{self, GpuFigures, LINK_STATES, RUN_LIMITS};
use smitap_node::error::Result;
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

fn has_faulty_link(gpus: &Gpus, device: usize) -> Result<bool> {
    if !gpus.devices()[device].is_instinct() {
        return Ok(false);
    }
    let mut set = gpus.set(&LINK_STATES.map(|name| format!("{name}:device={device}")))?;
    let (readings, mut gpu) = (set.read().to_vec(), GpuFigures::default());
    rules::mark_as_instinct(&mut gpu);
    set.events()
        .iter()
        .zip(readings)
        .for_each(|(event, reading)| gpu.add_reading(event, reading, Reading::PENDING));
    Ok(rules::faulty_links(&gpu).next().is_some())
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
            let limits = RUN_LIMITS.into_iter().filter(|name| {
                gpus.event(&format!("{name}:device={device}")).is_ok_and(|event| gpus.has(&event))
            });
            let links = if has_faulty_link(gpus, device)? { &LINK_STATES[..] } else { &[] };
            for name in errors.chain(["memory_total"]).chain(limits).chain(links.iter().copied()) {
                if !header.columns.iter().any(|column| column.event == name && column.device == Some(device))
                {
                    events.push(gpus.event(&format!("{name}:device={device}"))?);
                }
            }
        }
        header.columns.extend(events.iter().map(|event| Column { detail: true, ..column(event) }));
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
