//! Writes what regions did as slices and instants, and reads it back.

use std::collections::HashMap;

use super::packets::{Band, Packets};
use super::proto::{self, Dict, Lookup, Packet, Process, Track, TrackEvent};
use smitap_regions::frame::{Mark, MarkKind, RegionProcess, RegionTrack};

/// The region tracks of a trace.
#[derive(Clone, Default)]
pub struct Slices {
    /// Each track's name, and whether it has an open slice.
    tracks: Vec<(String, bool)>,
    /// The number of each process's group of tracks, by its rank and id.
    processes: HashMap<(Option<u32>, u32), usize>,
}

impl Slices {
    pub fn describe(&mut self, packets: &mut Packets, track: &RegionTrack) {
        if self.tracks.is_empty() {
            packets.push(&packets.track(Track::Regions, Some(Track::Root), Band::Regions, "Regions"));
        }
        let parent = track.process.as_ref().map_or(Track::Regions, |process| self.group(packets, process));
        let process = track.process.as_ref().map(|process| {
            let devices = process.devices.iter().map(|&device| device as u64).collect();
            Box::new(Process {
                pid: process.pid,
                rank: process.rank,
                devices,
                shares_gpus: process.shares_gpus,
            })
        });
        let descriptor =
            packets.track(Track::Region(self.tracks.len()), Some(parent), Band::Regions, &track.name);
        packets.push(&Packet { process, ..descriptor });
        self.tracks.push((track.name.clone(), false));
    }

    fn group(&mut self, packets: &mut Packets, &RegionProcess { rank, pid, .. }: &RegionProcess) -> Track {
        let next = self.processes.len();
        Track::Process(*self.processes.entry((rank, pid)).or_insert_with(|| {
            let name = rank.map_or_else(|| format!("pid {pid}"), |rank| format!("rank {rank} pid {pid}"));
            packets.push(&packets.track(Track::Process(next), Some(Track::Regions), Band::Regions, &name));
            next
        }))
    }

    pub fn write(&mut self, packets: &mut Packets, mark: &Mark) {
        let ((name, is_open), notes) = (&mut self.tracks[mark.region as usize], Dict::default());
        let (kind, title, notes) = match mark.kind {
            MarkKind::Begin => (proto::SLICE_BEGIN, name.as_str(), notes),
            MarkKind::End => (proto::SLICE_END, "", notes),
            MarkKind::Joined(calls) => (proto::INSTANT, "overlapping calls", notes.number("joined", calls)),
            MarkKind::Folded { stretches, ns } => {
                (proto::INSTANT, "more calls", notes.number("folded", u64::from(stretches)).number("ns", ns))
            }
            MarkKind::Work(amount) => (proto::INSTANT, "work", notes.real("work", amount)),
            MarkKind::Gone if *is_open => (proto::SLICE_END, "", notes.flag("gone", true)),
            MarkKind::Gone => (proto::INSTANT, "process ended", notes.flag("gone", true)),
        };
        packets.rows += 1;
        packets.push(&packets.event(mark.time_ns, Track::Region(mark.region as usize), kind, title, notes));
        if kind != proto::INSTANT {
            *is_open = kind == proto::SLICE_BEGIN;
        }
        if mark.kind == MarkKind::Gone {
            *name = String::new();
        }
    }
}

/// The mark that an event on a region's track stands for.
pub fn mark_kind(event: &TrackEvent) -> Option<MarkKind> {
    let notes = Lookup(&event.debug_annotations);
    let folded = || Some(MarkKind::Folded { stretches: notes.number("folded")?, ns: notes.number("ns")? });
    match event.r#type {
        _ if notes.flag("gone") => Some(MarkKind::Gone),
        proto::SLICE_BEGIN => Some(MarkKind::Begin),
        proto::SLICE_END => Some(MarkKind::End),
        _ => notes
            .number("joined")
            .map(MarkKind::Joined)
            .or(notes.real("work").map(MarkKind::Work))
            .or_else(folded),
    }
}

impl From<Process> for RegionProcess {
    fn from(Process { pid, rank, devices, shares_gpus }: Process) -> Self {
        Self { pid, rank, devices: devices.into_iter().map(|device| device as usize).collect(), shares_gpus }
    }
}
