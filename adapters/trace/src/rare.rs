//! The columns that are read only at a recording's start and end, because they cost too much or never change.

use smitap_core::Reading;

use super::plan::column;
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

impl RareColumns {
    /// Adds the error counts and the memory's size of each GPU whose memory a recording samples, unless it samples
    /// those too, and takes their first reading.
    pub fn add_to(header: &mut Header, gpus: &Gpus) -> Result<Self> {
        let mut events = Vec::new();
        for device in header
            .columns
            .iter()
            .filter(|column| column.event == "memory_used")
            .filter_map(|column| column.device)
        {
            let errors = ERROR_EVENTS.into_iter().filter(|_| gpus.devices()[device].counts_errors());
            for name in errors.chain(["memory_total"]) {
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
