//! Profiles that have been matched with their recordings, and what they add to a summary and to a merge.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexSet;
use smitap::RegionSummary;
use smitap::job::Summary;
use smitap_regions::frame::{Gpu, Header, RegionProcess, RegionTrack};
use smitap_trace::format::Writer;
use smitap_trace::job::Job;

use super::edges::Edges;
use super::matching::{self, Hints, Match, MatchedTrace};
use super::overlay::Overlay;
use super::profiles::{Kind, Profiles};
use super::spool::{Merge, SpooledCall};
use super::totals::{KernelSummary, Occupancy, Total};
use crate::trace_files::StoredTraces;

/// What profiles add to a summary, besides regions.
pub struct KernelReport {
    /// The longest in total first.
    pub kernels: Vec<KernelSummary>,
    /// How many of the summary's regions, from its end, are ranges in GPU time.
    pub ranges: usize,
}

pub struct Kernels {
    profiles: Profiles,
    recordings: Vec<MatchedTrace>,
    /// For each profile, unless it repeats an earlier one.
    matches: Vec<Option<Match>>,
    /// For each lane, its GPU's number in its profile, if that is known.
    lane_gpus: Vec<Option<u64>>,
    /// For each name.
    totals: Vec<Total>,
    /// For each recording that has a profile, every name and device that has a call within it.
    calls_on: BTreeMap<usize, IndexSet<(u32, usize)>>,
    /// The names of the program's own regions.
    taken: HashSet<String>,
}

impl Kernels {
    /// Matches the profiles, each with its hints, with the traces in `files`, of which `summary` has been made.
    pub fn new(
        profiles: Profiles,
        hints: &[Hints],
        files: &[PathBuf],
        summary: &mut Summary,
    ) -> Result<Self> {
        let (recordings, mut matches) = (MatchedTrace::all(files), Vec::new());
        let (mut seen, mut inferred) = (HashSet::new(), HashMap::new());
        for (profile, hints) in profiles.files.iter().zip(hints) {
            let name = profile.path.display();
            let found = matching::find(profile, &recordings, *hints).with_context(|| name.to_string())?;
            if found.is_inferred && *inferred.entry(found.recording).or_insert(&profile.gpus) != &profile.gpus
            {
                bail!(
                    "{name}: it numbers its GPU otherwise than an earlier file, and only one GPU was recorded; \
                    say which is which with --kernel-gpus"
                );
            }
            let is_new =
                seen.insert((found.recording, found.shift_ns, profile.extent, profile.calls, &profile.gpus));
            summary.warnings.extend((!is_new).then(|| format!("{name}: its kernels count only once")));
            matches.push(is_new.then_some(found));
        }
        let taken = summary.regions.iter().map(|region| region.name.clone()).collect();
        let lane_gpus = profiles.gpus_of_lanes();
        let unplaced = profiles.lanes.iter().zip(&lane_gpus).filter(|(_, gpu)| gpu.is_none());
        for profile in BTreeSet::from_iter(unplaced.map(|(lane, _)| lane.profile)) {
            let name = profiles.files[profile].path.display();
            summary
                .warnings
                .push(format!("{name}: some copies of memory are left out, as it does not tell their GPU"));
        }
        let mut kernels = Self {
            profiles,
            recordings,
            matches,
            lane_gpus,
            totals: Vec::new(),
            calls_on: BTreeMap::new(),
            taken,
        };
        let outside = kernels.add_up()?;
        for (profile, (cut, missed)) in kernels.profiles.files.iter().zip(outside) {
            let (name, calls) = (profile.path.display(), profile.calls);
            ensure!(
                missed < calls,
                "{name}: it is from another time: none of its kernels ran during the recording; profile and record \
                the same run"
            );
            summary.warnings.extend((cut > 0).then(|| {
                format!(
                    "{name}: {cut} of its {calls} calls reach outside the recording, where no energy is known"
                )
            }));
        }
        Ok(kernels)
    }

    /// The spans of one recording or of all, each on its recording's clock.
    fn spans(&self, recording: Option<usize>) -> io::Result<Merge<'_>> {
        self.profiles.spans(|profile| {
            let found = self.matches[profile].as_ref()?;
            recording.is_none_or(|recording| recording == found.recording).then_some(found.shift_ns)
        })
    }

    /// The recording and the GPU of a span.
    fn place(&self, span: &SpooledCall) -> Option<(usize, &Gpu)> {
        let lane = self.profiles.lane(span);
        let found = self.matches[lane.profile].as_ref().expect("only matched profiles give spans");
        Some((found.recording, &found.gpus[&self.lane_gpus[span.lane as usize]?]))
    }

    /// Gives for each profile how many calls reach outside its recording, and how many lie wholly outside.
    fn add_up(&mut self) -> io::Result<Vec<(u64, u64)>> {
        let mut totals = vec![Total::default(); self.profiles.names.len()];
        let mut outside = vec![(0, 0); self.matches.len()];
        let mut calls_on = BTreeMap::<_, IndexSet<_>>::new();
        // Hosts' clocks differ, which does not matter as no package is on two hosts.
        let mut packages = HashMap::<_, Occupancy>::new();
        let mut edges = Edges::new(self.spans(None)?)?;
        while let Some(edge) = edges.next_until(u64::MAX)? {
            let (span, lane) = (edge.span, self.profiles.lane(&edge.span));
            let Some((index, gpu)) = self.place(&span) else { continue };
            let total = &mut totals[span.name as usize];
            let MatchedTrace { host, extent, .. } = &self.recordings[index];
            if lane.kind != Kind::Range {
                packages.entry((host, gpu.package_owner)).or_default().push(&edge, total);
            }
            if edge.is_begin {
                let within = clipped(span, *extent);
                total.count(span.end_ns - span.begin_ns, within != Some(span));
                outside[lane.profile].0 += u64::from(within != Some(span));
                outside[lane.profile].1 += u64::from(within.is_none());
                calls_on.entry(index).or_default().extend(within.map(|_| (span.name, gpu.device)));
            }
        }
        drop(edges);
        (self.totals, self.calls_on) = (totals, calls_on);
        Ok(outside)
    }

    /// The calls within a recording as regions, of each name for which `title` gives one.
    fn overlay(
        &self,
        index: usize,
        keeps_own: bool,
        title: impl Fn(u32) -> Option<String>,
    ) -> io::Result<Overlay<'_>> {
        let MatchedTrace { header, extent, .. } = &self.recordings[index];
        let (mut tracks, mut numbers) = (Vec::new(), HashMap::new());
        for &(number, device) in &self.calls_on[&index] {
            let Some(name) = title(number) else { continue };
            let (pid, rank, shares_gpus) = (header.launch.pid, header.launch.rank, header.shares_gpus);
            numbers.insert((number, device), tracks.len() as u32);
            let process = Some(Arc::new(RegionProcess { pid, rank, devices: vec![device], shares_gpus }));
            tracks.push(RegionTrack { name, process });
        }
        let on_track = move |span: SpooledCall| {
            let name = *numbers.get(&(span.name, self.place(&span)?.1.device))?;
            clipped(SpooledCall { name, ..span }, *extent)
        };
        let spans = self.spans(Some(index))?.filter_map(move |span| span.map(&on_track).transpose());
        Ok(Overlay::new(tracks, Edges::new(spans)?, keeps_own))
    }

    /// A range's name as a region. One in host time may have the same, and is another measurement.
    fn range_title(&self, number: u32) -> Option<String> {
        let (kind, name) = &self.profiles.names[number as usize];
        let mut title = (*kind == Kind::Range).then(|| name.clone())?;
        while self.taken.contains(&title)
            || title != *name && self.profiles.names.contains(&(Kind::Range, title.clone()))
        {
            title += " (GPU)";
        }
        Some(title)
    }

    /// The ranges, and the kernels that may be long enough and were alone, as regions by the numbers of their names.
    fn measure(&self) -> io::Result<BTreeMap<u32, RegionSummary>> {
        let is_measured = |number: &u32| match self.profiles.names[*number as usize].0 {
            Kind::Kernel => self.totals[*number as usize].obstacles().is_empty(),
            Kind::Copy => false,
            Kind::Range => true,
        };
        let title = |number| Some(number).filter(is_measured).map(|number| number.to_string());
        let paths = BTreeSet::from_iter(self.calls_on.keys().map(|&index| &self.recordings[index].path));
        let files: Vec<_> = paths.into_iter().map(|path| StoredTraces::new(path, None)).collect();
        let failure = &Cell::new(None);
        let job = Job::of_filtered(&files, |header| {
            let overlay = self.overlay(self.recording_with(header)?, false, title);
            let mut overlay = overlay.map_err(|error| failure.set(Some(error))).ok()?;
            Some(Box::new(move |frame, add| {
                overlay.show(frame, add).unwrap_or_else(|error| failure.set(Some(error)))
            }))
        });
        let numbered =
            job.summary().regions.into_iter().filter_map(|region| Some((region.name.parse().ok()?, region)));
        failure.take().map_or_else(|| Ok(numbered.collect()), Err)
    }

    fn recording_with(&self, header: &Header) -> Option<usize> {
        self.calls_on.keys().copied().find(|&index| self.recordings[index].has_header(header))
    }

    /// Adds the ranges to the summary's regions, and lists the kernels.
    pub fn report(&self, summary: &mut Summary) -> io::Result<KernelReport> {
        let (mut measured, mut kernels, own_regions) = (self.measure()?, Vec::new(), summary.regions.len());
        for (((kind, name), total), number) in self.profiles.names.iter().zip(&self.totals).zip(0..) {
            let region = measured.remove(&number);
            if *kind == Kind::Kernel && total.calls > 0 {
                kernels.push(total.summary(name, region.map(|region| region.energy).unwrap_or_default()));
            } else if let Some((mut region, name)) = region.zip(self.range_title(number)) {
                (region.name, region.energy) = (name, region.energy.partial(total.outside > 0));
                summary.regions.push(region);
            }
        }
        kernels.sort_by(|a, b| (b.ns, &a.name).cmp(&(a.ns, &b.name)));
        Ok(KernelReport { kernels, ranges: summary.regions.len() - own_regions })
    }

    /// What a merge adds to this trace, if it has a profile.
    pub fn addition(&self, header: &Header) -> io::Result<Option<Addition<'_>>> {
        let Some(index) = self.recording_with(header) else { return Ok(None) };
        let ranges = self.overlay(index, true, |number| self.range_title(number))?;
        Ok(Some(Addition { ranges, kernels: self, spans: self.spans(Some(index))?, rows: HashMap::new() }))
    }
}

/// The part of a span that lies within `extent`.
fn clipped(span: SpooledCall, (first_ns, last_ns): (u64, u64)) -> Option<SpooledCall> {
    let (begin_ns, end_ns) = (span.begin_ns.max(first_ns), span.end_ns.min(last_ns));
    (begin_ns <= end_ns).then_some(SpooledCall { begin_ns, end_ns, ..span })
}

/// What a merge adds to one trace.
pub struct Addition<'a> {
    pub ranges: Overlay<'a>,
    kernels: &'a Kernels,
    spans: Merge<'a>,
    /// For each lane, its timelines by when they are free. Slices on one track cannot overlap in part.
    rows: HashMap<u32, BinaryHeap<Reverse<(u64, usize)>>>,
}

impl Addition<'_> {
    /// Writes the next kernel or copy, and tells whether there was one.
    pub fn write_next(&mut self, writer: &mut Writer) -> io::Result<bool> {
        let profiles = &self.kernels.profiles;
        let shown = |span: SpooledCall| {
            let (_, gpu) = self.kernels.place(&span).filter(|_| profiles.lane(&span).kind != Kind::Range)?;
            Some((span, gpu.device))
        };
        let next = self.spans.find_map(|span| span.map(shown).transpose());
        let Some((span, device)) = next.transpose()? else { return Ok(false) };
        let (rows, lane) = (self.rows.entry(span.lane).or_default(), profiles.lane(&span));
        let timeline = match rows.peek() {
            Some(&Reverse((free_ns, timeline))) if free_ns <= span.begin_ns => {
                rows.pop();
                timeline
            }
            _ => {
                let what = if lane.kind == Kind::Kernel { "Kernels" } else { "Copies" };
                writer.timeline(&format!("GPU {what} [{device}] stream {}", lane.stream))
            }
        };
        rows.push(Reverse((span.end_ns, timeline)));
        writer.slice(timeline, profiles.name(span.name), span.begin_ns, span.end_ns);
        Ok(true)
    }
}
