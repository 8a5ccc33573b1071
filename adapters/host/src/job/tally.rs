//! Adds frames up, for a live recording and for stored traces alike.

use std::collections::{BTreeSet, HashMap};
use std::io::Read;

use smitap_core::energy::{Meter, Step, Verdict};

use super::coverage::Coverage;
use super::regions::{Regions, Watched};
use super::runs::Runs;
use super::{EventSummary, PackageSummary, RegionSummary, Roster, Summary};
use crate::trace::{Column, Ending, Frame, Gpu, Header, Reader};
use crate::{Reading, Status};

/// The running totals of a job.
///
/// ```
/// let mut job = smitap::job::Job::default();
/// job.read("notes.txt", &b"not a trace"[..]);
/// let summary = job.summary();
/// assert_eq!((summary.complete, summary.energy.joules()), (false, None));
/// ```
#[derive(Default)]
pub struct Job {
    roster: Roster,
    runs: Runs,
    /// The counts and warnings; the rest is filled in on demand.
    totals: Summary,
    incomplete: bool,
    recorded: Coverage,
    packages: Vec<Package>,
    package_numbers: HashMap<(String, String, bool), usize>,
    events: Vec<(EventSummary, Coverage)>,
    event_numbers: HashMap<(String, Option<usize>, String), usize>,
    regions: Regions,
    trace: Trace,
}

#[derive(Default)]
struct Package {
    summary: PackageSummary,
    members: BTreeSet<usize>,
    in_job: BTreeSet<usize>,
    /// Its edges hold the counter's total at that time.
    counted: Coverage<Option<i64>>,
    moved: bool,
}

/// The trace that is being added. `watched`, `meters` and `steps` have an entry for each of its packages.
#[derive(Default)]
struct Trace {
    shift_ns: u64,
    regions_only: bool,
    span: Option<(u64, u64)>,
    watched: Vec<Watched>,
    meters: Vec<Metered>,
    steps: Vec<Step>,
    events: Vec<Followed>,
}

struct Metered {
    column: Option<usize>,
    meter: Meter,
    first_total: Option<i64>,
    last_total: Option<i64>,
}

struct Followed {
    column: usize,
    event: usize,
    last: Option<i64>,
}

impl Job {
    /// Bets that no region of the traces to come is in a later one too. The times of their calls then need
    /// not be kept, so memory stays level however many there are.
    pub fn forget_calls(&mut self) {
        self.regions.forgetful = true;
    }

    /// Whether the bet of [`forget_calls`](Self::forget_calls) was lost, and a new job must read all again.
    pub fn is_void(&self) -> bool {
        self.regions.void
    }

    /// Adds the traces of a file. What is wrong with it becomes a warning that begins with `name`.
    pub fn read(&mut self, name: &str, input: impl Read) {
        let mut reader = Reader::new(input);
        loop {
            let header = match reader.next_trace() {
                Ok(Some(header)) => header,
                Ok(None) => return,
                Err(error) => return self.lacks(format!("{name}: {error}")),
            };
            if !self.begin(&header) {
                self.totals.warnings.push(format!("{name}: the trace of {} counts only once", header.launch));
                reader.outcome().ok();
                continue;
            }
            while let Some(frame) = reader.next_frame() {
                self.push(&frame);
                if self.is_void() {
                    return;
                }
            }
            let outcome = reader.outcome();
            match &outcome {
                Err(error) if header.regions_only => {
                    let pid = header.launch.pid;
                    self.totals
                        .warnings
                        .push(format!("{name}: the record of process {pid}'s regions is {error}"));
                }
                Err(error) => self.lacks(format!("{name}: {error}")),
                Ok(_) => {}
            }
            self.runs.stored_in(name, outcome.is_err());
            self.end(outcome.unwrap_or_default());
        }
    }

    /// Marks the job as incomplete, for this reason.
    pub fn lacks(&mut self, reason: String) {
        self.totals.warnings.push(reason);
        self.incomplete = true;
    }

    /// Starts on a trace, unless the job has it already.
    pub fn begin(&mut self, header: &Header) -> bool {
        let Some(placement) = self.roster.admit(header) else { return false };
        self.trace =
            Trace { shift_ns: placement.shift_ns, regions_only: header.regions_only, ..Trace::default() };
        self.totals.simulated |= header.simulated;
        for owner in header.gpus.iter().filter(|gpu| gpu.device == gpu.package_owner) {
            self.watch(header, &placement.host, owner);
        }
        if !header.regions_only {
            self.totals.traces += 1;
            self.runs.begin(header, placement.shift_ns, &self.trace.watched);
            let metered: Vec<_> = self.trace.meters.iter().filter_map(|metered| metered.column).collect();
            for (index, column) in header.columns.iter().enumerate().filter(|(n, _)| !metered.contains(n)) {
                let event = self.event_number(&placement.host, column);
                self.trace.events.push(Followed { column: index, event, last: None });
            }
        }
        true
    }

    fn watch(&mut self, header: &Header, host: &str, owner: &Gpu) {
        let key = (host.to_owned(), owner.pci.clone(), header.simulated);
        let package = *self.package_numbers.entry(key).or_insert_with(|| {
            let (host, pci, name) = (host.into(), owner.pci.clone(), owner.name.clone());
            let summary = PackageSummary { host, pci, name, owner: owner.device, ..Default::default() };
            self.packages.push(Package { summary, ..Default::default() });
            self.packages.len() - 1
        });
        let members = || header.gpus.iter().filter(|gpu| gpu.package_owner == owner.device);
        if !header.regions_only {
            self.packages[package].members.extend(members().map(|gpu| gpu.device));
            self.packages[package].in_job.extend(members().filter(|gpu| gpu.in_job).map(|gpu| gpu.device));
        }
        let outsiders = members().filter(|gpu| !gpu.in_job).map(|gpu| gpu.device).collect();
        let column = header.columns.iter().position(|c| c.is_energy() && c.device == Some(owner.device));
        let meter = Meter::new(header.period_ns);
        self.trace.watched.push(Watched { package, outsiders });
        self.trace.meters.push(Metered { column, meter, first_total: None, last_total: None });
        self.trace.steps.push(Step::default());
    }

    fn event_number(&mut self, host: &str, column: &Column) -> usize {
        let key = (host.to_owned(), column.device, column.event.clone());
        let number = *self.event_numbers.entry(key).or_insert_with(|| {
            let summary = EventSummary {
                host: host.into(),
                column: column.clone(),
                values: Default::default(),
                change: None,
                missing: 0,
                status: Status::Ok,
                outline: (column.event == "power").then(Box::default),
            };
            self.events.push((summary, Coverage::default()));
            self.events.len() - 1
        });
        self.events[number].0.column.detail &= column.detail;
        number
    }

    /// Adds the current trace's next frame.
    ///
    /// # Panics
    /// If it has fewer readings than the header has columns.
    pub fn push(&mut self, frame: &Frame) {
        let trace = &mut self.trace;
        let now_ns = frame.time_ns.wrapping_add(trace.shift_ns);
        let (start_ns, previous_ns) = trace.span.unwrap_or((now_ns, now_ns));
        let is_first = trace.span.replace((start_ns, now_ns)).is_none();
        for ((metered, watched), step) in trace.meters.iter_mut().zip(&trace.watched).zip(&mut trace.steps) {
            let reading = metered.column.map_or(Reading::PENDING, |column| frame.readings[column]);
            metered.last_total = reading.value().filter(|_| reading.status() == Status::Ok);
            if is_first {
                metered.first_total = metered.last_total;
            }
            *step = metered.meter.push(now_ns, reading).unwrap_or_default();
            if !trace.regions_only {
                self.packages[watched.package].add(step);
            }
        }
        for followed in &mut trace.events {
            let (summary, counted) = &mut self.events[followed.event];
            let reading = frame.readings[followed.column];
            if !counted.contains(now_ns) {
                add_reading(summary, reading, followed.last);
            }
            followed.last = reading.value().or(followed.last);
        }
        self.totals.samples += u64::from(!trace.regions_only);
        self.runs.push(&trace.steps);
        self.regions.push(frame, (previous_ns, now_ns), &trace.watched, &trace.steps);
    }

    /// Finishes the current trace.
    pub fn end(&mut self, ending: Ending) {
        let trace = std::mem::take(&mut self.trace);
        self.runs
            .end(trace.span, trace.meters.iter().map(|metered| [metered.first_total, metered.last_total]));
        let Some((start_ns, end_ns)) = trace.span else { return };
        self.regions.end_trace(end_ns, &trace.watched, &trace.steps);
        if trace.regions_only {
            return;
        }
        self.totals.missed_samples = self.totals.missed_samples.saturating_add(ending.missed);
        let span = [((start_ns, ()), (end_ns, ()))];
        self.recorded.add(span);
        trace.events.iter().for_each(|followed| self.events[followed.event].1.add(span));
        for (metered, watched) in trace.meters.iter().zip(&trace.watched) {
            let span = ((start_ns, metered.first_total), (end_ns, metered.last_total));
            self.packages[watched.package].counted.add([span]);
        }
    }

    /// The regions so far, those of the current trace included.
    pub fn regions(&self) -> Vec<RegionSummary> {
        let now_ns = self.trace.span.map_or(0, |(_, now_ns)| now_ns);
        let mut regions = self.regions.summaries(now_ns, &self.trace.watched, &self.trace.steps);
        let shared = self.runs.is_one_sharing_rank();
        regions.iter_mut().for_each(|region| region.energy = region.energy.doubted(Verdict::SHARED, shared));
        regions
    }

    /// The results of the traces that have been finished.
    pub fn summary(&self) -> Summary {
        let mut summary = self.totals.clone();
        summary.runs = self.runs.summaries();
        for run in &summary.runs {
            let name = if summary.runs.len() > 1 { run.name() + ": " } else { String::new() };
            summary.warnings.extend(run.absence.iter().map(|absence| format!("{name}{absence}")));
        }
        summary.complete = !self.incomplete && summary.runs.iter().all(|run| run.complete);
        summary.span_ns = self.recorded.extent().unwrap_or_default();
        summary.elapsed_s = self.recorded.total_ns() as f64 / 1e9;
        let watched = self.packages.iter().filter(|package| !package.members.is_empty());
        summary.packages = watched.map(Package::summary).collect();
        summary.packages.sort_by(|a, b| (&a.host, a.owner).cmp(&(&b.host, b.owner)));
        let shared = self.runs.is_one_sharing_rank();
        for package in &mut summary.packages {
            package.energy = package.energy.doubted(Verdict::SHARED, shared);
            summary.energy.add(package.energy);
        }
        summary.energy = summary.energy.doubted(Verdict::INTERRUPTED, !summary.complete);
        if let [run] = &mut summary.runs[..] {
            // A file that cannot be read can only be this run's.
            (run.energy, run.complete) = (summary.energy, summary.complete);
        }
        summary.events = self.events.iter().map(|(event, _)| event.clone()).collect();
        summary.events.sort_by(|a, b| (&a.host, a.column.device).cmp(&(&b.host, b.column.device)));
        summary.regions = self.regions();
        summary
    }
}

impl Package {
    fn add(&mut self, step: &Step) {
        self.moved |= step.moved();
        let energy = &mut self.summary.energy;
        self.counted.gaps(step.from_ns, step.to_ns, |from, to| {
            let part = step.between(from, to);
            energy.add_part(&part, part.duration_ns());
        });
    }

    fn summary(&self) -> PackageSummary {
        let shared_with: Vec<_> = self.members.difference(&self.in_job).copied().collect();
        let ns = self.counted.total_ns();
        let energy = self.summary.energy;

        PackageSummary {
            energy: energy
                .doubted(Verdict::SHARED, !shared_with.is_empty())
                .doubted(Verdict::of_run(ns, self.moved), energy.joules().is_some()),
            devices: self.in_job.iter().copied().collect(),
            shared_with,
            elapsed_s: ns as f64 / 1e9,
            ..self.summary.clone()
        }
    }
}

fn add_reading(summary: &mut EventSummary, reading: Reading, last: Option<i64>) {
    if reading.status() != Status::Ok {
        summary.status = reading.status();
    }
    if let Some(outline) = &mut summary.outline {
        outline.push(reading.value().map(|value| value as f64));
    }
    let Some(value) = reading.value() else { return summary.missing += 1 };
    summary.values.push(value as f64);
    if let Some(last) = last.filter(|_| summary.column.counter) {
        summary.change = Some(summary.change.unwrap_or(0).saturating_add(value.saturating_sub(last)));
    }
}
