//! The events of a job of many nodes, kept deflated host by host.
//!
//! A node has hundreds of events, which take 200 KB as they are and 3 KB like this.

use std::borrow::Cow;

use smitap_regions::account::EventSummary;
use smitap_regions::account::packing::{Packed, unpacked};

use crate::format::deflation::{deflated, inflate};

const LEVEL: i32 = 2;

/// One host's events, by device.
#[derive(Clone, Debug)]
pub struct PackedEvents {
    pub host: String,
    bytes: Box<[u8]>,
    inflated_bytes: usize,
}

impl PackedEvents {
    /// `events` has at least one. Their sparklines are dropped, because no table of many nodes shows them.
    pub fn new(events: &[EventSummary]) -> Self {
        let bare = |event: &EventSummary| {
            let mut event = event.clone();
            event.sparkline = None;
            event
        };
        let mut bytes = Vec::new();
        events.iter().map(bare).collect::<Vec<_>>().pack(&mut bytes);
        Self {
            host: events[0].host.clone(),
            bytes: deflated(&bytes, LEVEL)[..].into(),
            inflated_bytes: bytes.len(),
        }
    }

    pub fn events(&self) -> Cow<'static, [EventSummary]> {
        let mut bytes = vec![0; self.inflated_bytes];
        let events = inflate(&self.bytes, &mut bytes).then(|| unpacked::<Vec<_>>(&bytes)).flatten();
        events.expect("this process has packed them").into()
    }
}
