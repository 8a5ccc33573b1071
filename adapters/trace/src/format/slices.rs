//! Writes what regions did as slices and instants, and reads it back.
//!
//! A region whose single calls are known shows those, nested in their parents, and its stretches are stored out of a
//! viewer's sight. Any other region shows its stretches.

use smitap_regions::ordered::Ordered;

use super::lanes::{Lane, Lanes};
use super::marks::{MarkCodec, StoredMark};
use super::packets::{Band, Packets};
use super::proto::{self, Dict, Lookup, Packet, ProcessIdentity, Track, TrackEvent};
use smitap_regions::frame::{CallMark, Mark, MarkKind, RegionProcess, RegionTrack};

/// The region tracks of a trace.
#[derive(Clone, Default)]
pub struct Slices {
    tracks: Vec<RegionSlices>,
    lanes: Lanes,
    /// The number of each lane's track, for all but a region's first.
    lane_tracks: Ordered<Lane, usize>,
    codec: MarkCodec,
    /// The number of each process's group of tracks, by its rank and id.
    processes: Ordered<(u64, u32), usize>,
}

#[derive(Clone)]
struct RegionSlices {
    name: String,
    group: Track,
    /// Whether it shows single calls, and whether it shows a stretch that is open.
    has_calls: bool,
    is_open: bool,
}

impl Slices {
    pub fn describe(&mut self, packets: &mut Packets, track: &RegionTrack) {
        if self.tracks.is_empty() {
            packets.push(&packets.track(Track::Regions, Some(Track::Root), Band::Regions, "Regions"));
        }
        let parent = track.process.as_ref().map_or(Track::Regions, |process| self.group(packets, process));
        let process = track.process.as_ref().map(|process| {
            let devices = process.devices.iter().map(|&device| device as u64).collect();
            Box::new(ProcessIdentity {
                pid: process.pid,
                rank: process.rank,
                devices,
                shares_gpus: process.shares_gpus,
            })
        });
        let descriptor =
            packets.track(Track::Region(self.tracks.len()), Some(parent), Band::Regions, &track.name);
        packets.push(&Packet { process, ..descriptor });
        self.tracks.push(RegionSlices {
            name: track.name.clone(),
            group: parent,
            has_calls: false,
            is_open: false,
        });
    }

    fn group(&mut self, packets: &mut Packets, &RegionProcess { rank, pid, .. }: &RegionProcess) -> Track {
        let next = self.processes.len();
        Track::Process(*self.processes.or_insert_with((rank.map_or(u64::MAX, u64::from), pid), || {
            let name = rank.map_or_else(|| format!("pid {pid}"), |rank| format!("rank {rank} pid {pid}"));
            packets.push(&packets.track(Track::Process(next), Some(Track::Regions), Band::Regions, &name));
            next
        }))
    }

    pub fn write(&mut self, packets: &mut Packets, mark: &Mark) {
        let own = &mut self.tracks[mark.region as usize];
        own.has_calls |= matches!(mark.kind, MarkKind::Call(_));
        let ends_a_shown_stretch = own.is_open && mark.kind == MarkKind::End;
        if let Some(stored) =
            (own.has_calls && !ends_a_shown_stretch).then(|| self.codec.store(mark)).flatten()
        {
            return self.write_stored(packets, mark, stored);
        }
        let (RegionSlices { name, is_open, .. }, notes) = (own, Dict::default());
        let (kind, title, notes) = match mark.kind {
            MarkKind::Begin => (proto::SLICE_BEGIN, name.as_str(), notes),
            MarkKind::End => (proto::SLICE_END, "", notes),
            MarkKind::Joined(calls) => (proto::INSTANT, "overlapping calls", notes.number("joined", calls)),
            MarkKind::Folded { stretches, ns } => {
                (proto::INSTANT, "more calls", notes.number("folded", u64::from(stretches)).number("ns", ns))
            }
            MarkKind::Call(_) => return,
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

    /// Writes a mark for readers, together with the event that a viewer is to show for it.
    fn write_stored(&mut self, packets: &mut Packets, mark: &Mark, stored: StoredMark) {
        let (mut stored, notes) = (Some(stored), Dict::default);
        let mut show = |slices: &mut Self, packets: &mut Packets, lane, kind, region: Option<u32>, notes| {
            let track = slices.lane_track(packets, lane);
            let untitled = if kind == proto::INSTANT { "more calls" } else { "" };
            let title = region.map_or(untitled, |region| &slices.tracks[region as usize].name);
            let event = packets.event(mark.time_ns, track, kind, title, notes);
            packets.rows += 1;
            packets.push(&Packet { mark: Some(stored.take().unwrap_or_default()), ..event });
        };
        match mark.kind {
            MarkKind::Call(CallMark::Enter { call, parent, .. }) => {
                let lane = self.lanes.enter(call, mark.region, parent);
                show(self, packets, lane, proto::SLICE_BEGIN, Some(mark.region), notes());
            }
            MarkKind::Call(CallMark::Exit { call, unfinished, .. }) => {
                // A viewer ends a track's innermost slice, so the calls that outlive this one are cut in two.
                if let Some((lane, outliving)) = self.lanes.exit(call) {
                    outliving.iter().for_each(|_| show(self, packets, lane, proto::SLICE_END, None, notes()));
                    let ending = if unfinished { notes().flag("gone", true) } else { notes() };
                    show(self, packets, lane, proto::SLICE_END, None, ending);
                    for region in outliving {
                        show(
                            self,
                            packets,
                            lane,
                            proto::SLICE_BEGIN,
                            Some(region),
                            notes().flag("continued", true),
                        );
                    }
                }
            }
            MarkKind::Call(CallMark::Crowd(crowd)) => {
                let notes = notes().number("folded", crowd.calls).number("ns", crowd.ns);
                show(self, packets, (mark.region, 0), proto::INSTANT, None, notes);
            }
            _ => {}
        }
        if stored.is_some() {
            let timestamp = Some(mark.time_ns.wrapping_add(packets.shift_ns));
            packets.push(&Packet { timestamp, mark: stored, ..packets.empty() });
        }
    }

    fn lane_track(&mut self, packets: &mut Packets, lane: Lane) -> Track {
        if lane.1 == 0 {
            return Track::Region(lane.0 as usize);
        }
        let (next, region) = (self.lane_tracks.len(), &self.tracks[lane.0 as usize]);
        Track::Lane(*self.lane_tracks.or_insert_with(lane, || {
            packets.push(&packets.track(Track::Lane(next), Some(region.group), Band::Regions, &region.name));
            next
        }))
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

impl From<ProcessIdentity> for RegionProcess {
    fn from(ProcessIdentity { pid, rank, devices, shares_gpus }: ProcessIdentity) -> Self {
        Self { pid, rank, devices: devices.into_iter().map(|device| device as usize).collect(), shares_gpus }
    }
}
