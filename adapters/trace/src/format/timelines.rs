//! Slices that a merge shows beside a trace, such as another tool's kernels. Readers skip them.

use std::collections::HashMap;

use super::packets::{Band, Packets};
use super::proto::{self, Dict, InternedData, InternedName, Packet, Track};

/// The tracks and names that have been written.
#[derive(Clone, Default)]
pub struct Timelines {
    tracks: usize,
    names: HashMap<String, u64>,
}

impl Timelines {
    pub fn describe(&mut self, packets: &mut Packets, title: &str) -> usize {
        packets.push(&packets.track(Track::Timeline(self.tracks), Some(Track::Root), Band::Regions, title));
        self.tracks += 1;
        self.tracks - 1
    }

    pub fn write(&mut self, packets: &mut Packets, track: usize, name: &str, begin_ns: u64, end_ns: u64) {
        let edge = |ns, kind| packets.event(ns, Track::Timeline(track), kind, "", Dict::default());
        let (mut begin, end) = (edge(begin_ns, proto::SLICE_BEGIN), edge(end_ns, proto::SLICE_END));
        // A kernel's name can have a thousand bytes, so each is written once.
        let iid = self.names.get(name).copied().unwrap_or_else(|| {
            let iid = self.names.len() as u64 + 1;
            let event_names = vec![InternedName { iid, name: name.into() }];
            begin.interned_data = Some(Box::new(InternedData { event_names }));
            self.names.insert(name.into(), iid);
            iid
        });
        begin.track_event.iter_mut().for_each(|event| event.name_iid = iid);
        (packets.blocks.hurried, packets.rows) = (true, packets.rows + 2);
        packets.push(&Packet { sequence_flags: proto::NEEDS_INCREMENTAL_STATE, ..begin });
        packets.push(&end);
    }
}
