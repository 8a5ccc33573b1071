//! Goes through stored traces sample by sample or call by call, in memory that does not grow with their length.

use std::collections::BTreeMap;
use std::io::{self, Read};

use smitap_core::Reading;
use smitap_core::energy::{Energy, Step, Verdict, Window};

use super::TraceIndex;
use super::metering::{HeldFrame, Metering};
use super::watched::Watched;
use crate::format::Reader;
use smitap_regions::frame::{Column, Header, MarkKind, RegionTrack};

/// One reading of one stored sample.
#[derive(Clone, Copy, Debug)]
pub struct SampleRow<'a> {
    /// Its trace.
    pub header: &'a Header,
    /// Its column.
    pub column: &'a Column,
    /// When it was taken, by the recording host's `CLOCK_BOOTTIME`.
    pub time_ns: u64,
    /// The same in nanoseconds since 1970.
    pub unix_ns: u64,
    /// Its value and status.
    pub reading: Reading,
}

/// One call of a region, or several that cannot be told apart because they overlapped or were folded.
#[derive(Clone, Copy, Debug)]
pub struct CallRow<'a> {
    /// Its trace.
    pub header: &'a Header,
    /// The region's name.
    pub name: &'a str,
    /// The rank of its process.
    pub rank: Option<u32>,
    /// The id of its process.
    pub pid: u32,
    /// When it began, by the recording host's `CLOCK_BOOTTIME`. For folded calls it is the frame before theirs.
    pub begin_ns: u64,
    /// When it ended, by the same clock. For folded calls it is their frame.
    pub end_ns: u64,
    /// Its begin in nanoseconds since 1970.
    pub unix_ns: u64,
    /// How many calls began in it.
    pub calls: u64,
    /// Whether its process or its trace ended first.
    pub unfinished: bool,
    /// What its process's packages used.
    pub energy: Energy,
}

/// Reads files in turn. A trace that an earlier file had too is left out.
#[derive(Default)]
pub struct Rows {
    /// How many traces have been read.
    pub traces: usize,
    /// What was wrong with the files, or left out.
    pub warnings: Vec<String>,
    /// Whether any file was cut, damaged or no trace.
    pub incomplete: bool,
    index: TraceIndex,
}

impl Rows {
    /// Visits a file's readings in order. Only `visit` can make it fail; warnings begin with `name`.
    pub fn samples(
        &mut self,
        name: &str,
        input: impl Read,
        mut visit: impl FnMut(&SampleRow) -> io::Result<()>,
    ) -> io::Result<()> {
        self.read(name, input, |reader, header, shift_ns| {
            let mut thinned = false;
            while let Some(frame) = reader.next_frame() {
                thinned |= frame.digest.is_some();
                if frame.trailing || header.regions_only {
                    continue;
                }
                let (time_ns, unix_ns) = (frame.time_ns, frame.time_ns.wrapping_add(shift_ns));
                for (column, &reading) in header.columns.iter().zip(frame.readings) {
                    visit(&SampleRow { header, column, time_ns, unix_ns, reading })?;
                }
            }
            Ok(thinned)
        })
    }

    /// Visits a file's region calls, each soon after its end, as [`samples`](Self::samples) does.
    pub fn calls(
        &mut self,
        name: &str,
        input: impl Read,
        mut visit: impl FnMut(&CallRow) -> io::Result<()>,
    ) -> io::Result<()> {
        self.read(name, input, |reader, header, shift_ns| {
            let (mut metering, mut thinned) = (Metering::new(header, 0), false);
            let mut calls = Calls::new(header, shift_ns, &mut visit);
            let mut at_end = false;
            while !at_end {
                let frame = reader.next_frame();
                frame.inspect(|frame| metering.push(frame));
                (at_end, thinned) = (frame.is_none(), thinned || frame.is_some_and(|f| f.digest.is_some()));
                while let Some((frame, (from_ns, _))) = metering.release(at_end) {
                    calls.push(frame, from_ns, &metering.steps)?;
                }
            }
            calls.finish().map(|()| thinned)
        })
    }

    /// `each` takes a trace with the way to the time of day, and tells whether it was thinned.
    fn read<R: Read>(
        &mut self,
        name: &str,
        input: R,
        mut each: impl FnMut(&mut Reader<R>, &Header, u64) -> io::Result<bool>,
    ) -> io::Result<()> {
        let mut reader = Reader::new(input);
        while let Some(header) = reader.next_trace().transpose() {
            let outcome = match header {
                Ok(header) => {
                    let placement = self.index.admit(&header);
                    self.traces += usize::from(placement.is_some());
                    let remark = match placement {
                        Some(placement) => {
                            each(&mut reader, &header, placement.shift_ns)?.then_some("is thinned")
                        }
                        None => Some("counts only once"),
                    };
                    self.warnings.extend(
                        remark.map(|remark| format!("{name}: the trace of {} {remark}", header.launch)),
                    );
                    reader.outcome().map(drop)
                }
                Err(error) => Err(error),
            };
            self.incomplete |= outcome.is_err();
            self.warnings.extend(outcome.err().map(|error| format!("{name}: {error}")));
        }
        Ok(())
    }
}

/// The regions of one trace.
struct Calls<'a> {
    header: &'a Header,
    shift_ns: u64,
    visit: &'a mut dyn FnMut(&CallRow) -> io::Result<()>,
    watched: Vec<Watched>,
    tracks: BTreeMap<u32, Track>,
    count: u32,
    open: BTreeMap<u32, Call>,
    /// The calls that have ended in the current frame. Those that joined them may be marked only after that.
    ended: Vec<(u32, Call)>,
}

struct Track {
    region: RegionTrack,
    /// Its process's packages, by their places among the steps.
    packages: Vec<usize>,
    is_shared: bool,
}

#[derive(Default)]
struct Call {
    begin_ns: u64,
    end_ns: u64,
    calls: u64,
    unfinished: bool,
    is_folded: bool,
    packages: Vec<(Energy, Window)>,
}

impl Call {
    fn new(track: &Track, begin_ns: u64) -> Self {
        let packages = vec![Default::default(); track.packages.len()];
        Self { begin_ns, end_ns: begin_ns, calls: 1, packages, ..Self::default() }
    }

    /// Charges it with `ns` of the frame, from its present end on.
    fn extend(&mut self, track: &Track, steps: &[Step], ns: u64) {
        let to_ns = self.end_ns.saturating_add(ns);
        for (&package, (energy, window)) in track.packages.iter().zip(&mut self.packages) {
            energy.add_part(&steps[package], ns);
            window.extend(&steps[package], self.end_ns, to_ns);
        }
        self.end_ns = to_ns;
    }
}

impl<'a> Calls<'a> {
    fn new(header: &'a Header, shift_ns: u64, visit: &'a mut dyn FnMut(&CallRow) -> io::Result<()>) -> Self {
        let (tracks, open, ended) = Default::default();
        Self { header, shift_ns, visit, watched: Watched::all(header), tracks, count: 0, open, ended }
    }

    fn push(&mut self, frame: HeldFrame, from_ns: u64, steps: &[Step]) -> io::Result<()> {
        for region in frame.new_regions {
            let parts: Vec<_> = self.watched.iter().map(|watched| watched.outsiders_of(&region)).collect();
            let packages = (0..parts.len()).filter(|&package| parts[package].is_some()).collect();
            let is_shared =
                region.process.as_ref().map_or(self.header.shares_gpus, |process| process.shares_gpus)
                    || parts.iter().flatten().any(|outsiders| !outsiders.is_empty());
            self.tracks.insert(self.count, Track { region, packages, is_shared });
            self.count = self.count.wrapping_add(1);
        }
        let mut gone = Vec::new();
        for mark in &frame.marks {
            let Some(track) = self.tracks.get(&mark.region) else { continue };
            let time_ns = mark.time_ns.min(frame.time_ns).max(from_ns);
            match mark.kind {
                MarkKind::Begin => {
                    self.open.entry(mark.region).or_insert_with(|| Call::new(track, time_ns));
                }
                MarkKind::End | MarkKind::Gone => {
                    gone.extend((mark.kind == MarkKind::Gone).then_some(mark.region));
                    let Some(mut call) = self.open.remove(&mark.region) else { continue };
                    call.extend(track, steps, time_ns.saturating_sub(call.end_ns));
                    self.ended.push((mark.region, Call { unfinished: mark.kind == MarkKind::Gone, ..call }));
                }
                MarkKind::Joined(calls) => {
                    let mut ended = self.ended.iter_mut();
                    let last =
                        move || ended.rfind(|(region, _)| *region == mark.region).map(|(_, call)| call);
                    let Some(call) = self.open.get_mut(&mark.region).or_else(last) else { continue };
                    call.calls = call.calls.saturating_add(calls);
                }
                MarkKind::Folded { stretches, ns } => {
                    let mut call = Call::new(track, from_ns);
                    call.extend(track, steps, ns.min(frame.time_ns - from_ns));
                    let call =
                        Call { end_ns: frame.time_ns, calls: stretches.into(), is_folded: true, ..call };
                    self.ended.push((mark.region, call));
                }
                MarkKind::Work(_) => {}
            }
        }
        for (region, call) in &mut self.open {
            call.extend(&self.tracks[region], steps, frame.time_ns.saturating_sub(call.end_ns));
        }
        self.visit_ended()?;
        for region in gone {
            self.tracks.remove(&region);
            self.open.remove(&region);
        }
        Ok(())
    }

    fn finish(mut self) -> io::Result<()> {
        let open = std::mem::take(&mut self.open).into_iter();
        self.ended.extend(open.map(|(region, call)| (region, Call { unfinished: true, ..call })));
        self.visit_ended()
    }

    fn visit_ended(&mut self) -> io::Result<()> {
        for (region, Call { begin_ns, end_ns, calls, unfinished, is_folded, packages }) in
            self.ended.drain(..)
        {
            let (Track { region, is_shared, .. }, launch) = (&self.tracks[&region], &self.header.launch);
            let mut energy = Energy::default().doubted(Verdict::SHARED, *is_shared);
            for (part, window) in packages {
                energy.add(part.doubted(Verdict::BELOW_RESOLUTION, is_folded || window.is_short()));
            }
            let (rank, pid) = region.process.as_ref().map_or((launch.rank, launch.pid), |p| (p.rank, p.pid));
            let (header, name, unix_ns) = (self.header, &region.name, begin_ns.wrapping_add(self.shift_ns));
            (self.visit)(&CallRow {
                header,
                name,
                rank,
                pid,
                begin_ns,
                end_ns,
                unix_ns,
                calls,
                unfinished,
                energy,
            })?;
        }
        Ok(())
    }
}
