//! Adds frames up, for a live recording and for stored traces alike.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::Read;

use smitap_core::Status;
use smitap_core::energy::Verdict;

use super::annotations::AnnotationCounter;
use super::coverage::Coverage;
use super::domains::DomainView;
use super::metering::Metering;
use super::readings::{add_digest, add_reading};
use super::regions::Regions;
use super::runs::Runs;
use super::usage::{Counted, Usage};
use super::watched::Watched;
use super::{
    CallPackage, CallSummary, DomainSummary, EventSummary, PackageSummary, RankSummary, RegionSummary,
    Summary, TraceIndex,
};
use crate::format::Reader;
use smitap_node::source::cpu::domains::Domain;
use smitap_regions::frame::{Column, Ending, Frame, Gpu, Header};

const LOST_PROCESS_CAUSES: &str =
    "the shared memory was damaged, could not be had, or came from another user or another release of smitap";

/// The running totals of a job.
///
/// ```
/// let mut job = smitap_trace::job::Job::default();
/// job.read("notes.txt", &b"not a trace"[..]);
/// let summary = job.summary();
/// assert_eq!((summary.complete, summary.energy.joules()), (false, None));
/// ```
#[derive(Default)]
pub struct Job {
    trace_index: TraceIndex,
    runs: Runs,
    /// The counts and warnings; the rest is filled in on demand.
    totals: Summary,
    incomplete: bool,
    /// Processes that used regions, and whose calls are not all here.
    lost_processes: u64,
    limits: smitap_regions::limits::Limits,
    /// Whether a finished trace keeps its meters, for [`call`](Self::call).
    measures_calls: bool,
    recorded: Coverage,
    packages: Vec<Package>,
    package_numbers: HashMap<(String, String, bool), usize>,
    events: Vec<(EventSummary, Coverage)>,
    event_numbers: HashMap<(String, Option<usize>, String), usize>,
    regions: Regions,
    /// The rest of the nodes, each domain as a job of its own.
    domains: BTreeMap<Domain, (DomainView, Job)>,
    trace: Trace,
}

#[derive(Default)]
struct Package {
    summary: PackageSummary,
    members: BTreeSet<usize>,
    in_job: BTreeSet<usize>,
    counted: Counted,
    usage: Usage,
}

/// The trace that is being added.
#[derive(Default)]
struct Trace {
    shift_ns: u64,
    regions_only: bool,
    /// Its packages, in the order in which `metering` has them.
    watched: Vec<Watched>,
    metering: Metering,
    events: Vec<Followed>,
    /// Its last sample, on the job's clock.
    last_ns: Option<u64>,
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

    /// Notes that the trace of a live recording was thinned, and lacks so many samples.
    pub(crate) fn note_thinning(&mut self, left_out: u64) {
        self.totals.thinned = true;
        self.totals.stored_samples = self.totals.stored_samples.saturating_sub(left_out);
    }

    /// Starts on a trace, unless the job has it already.
    pub fn begin(&mut self, header: &Header) -> bool {
        let Some(placement) = self.trace_index.admit(header) else { return false };
        self.trace =
            Trace { shift_ns: placement.shift_ns, regions_only: header.regions_only, ..Trace::default() };
        self.regions.recorded_by = (header.launch.rank, RankSummary::of(header, &placement.host));
        self.totals.simulated |= header.simulated;
        self.totals
            .settings
            .extend(header.settings.iter().map(|setting| (placement.host.clone(), setting.clone())));
        self.trace.metering = Metering::new(header, placement.shift_ns);
        header.owners().for_each(|owner| self.watch(header, &placement.host, owner));
        if !header.regions_only {
            self.totals.traces += 1;
            self.runs.begin(header, &placement.host, placement.shift_ns, &self.trace.watched);
            for (index, column) in header.columns.iter().enumerate() {
                if self.trace.metering.is_total(index) {
                    continue;
                }
                let event = self.event_number(&placement.host, column);
                self.trace.events.push(Followed { column: index, event, last: None });
            }
        }
        self.begin_domains(header);
        true
    }

    fn begin_domains(&mut self, header: &Header) {
        for domain in header.host.counters.iter().filter_map(|counter| counter.domain) {
            self.domains.entry(domain).or_default();
        }
        for (domain, (view, job)) in &mut self.domains {
            job.regions.forgetful = self.regions.forgetful;
            if let Some(header) = view.begin(header, &header.host.counters, *domain) {
                job.begin(&Header { host: Default::default(), ..header });
            }
        }
        let notice = header.host.notice.clone().filter(|notice| !self.totals.warnings.contains(notice));
        self.totals.warnings.extend(notice);
    }

    /// Each host's domains.
    fn domain_summaries(&self, is_complete: bool) -> Vec<DomainSummary> {
        let mut summaries = Vec::new();
        for (&domain, (view, job)) in &self.domains {
            summaries.extend(job.summary().nodes().map(|node| {
                let seconds = node.packages.iter().map(|package| package.elapsed_s).fold(0.0, f64::max);
                let energy = node.energy.resolved((seconds * 1e9) as u64, view.refresh_ns);
                let energy = energy.doubted(Verdict::INTERRUPTED, !is_complete);
                DomainSummary { host: Some(node.host.into()), domain, energy, in_packages: view.in_packages }
            }));
        }
        summaries.sort_by(|a, b| a.host.cmp(&b.host));
        summaries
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
        self.trace.watched.push(Watched::new(header, owner, package));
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
                sparkline: (column.event == "power").then(Box::default),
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
        self.domains.values_mut().for_each(|(view, job)| view.show(frame, |frame| job.push(frame)));
        let trace = &mut self.trace;
        if frame.trailing {
            trace.metering.push(frame);
            return self.charge_frames(false);
        }
        let now_ns = frame.time_ns.wrapping_add(trace.shift_ns);
        let (before_ns, samples) =
            (trace.last_ns.replace(now_ns), frame.digest.map_or(1, |digest| digest.samples));
        for followed in &mut trace.events {
            let (summary, counted) = &mut self.events[followed.event];
            let reading = frame.readings[followed.column];
            if let Some(digest) = frame.digest {
                let (digest, share) = (
                    digest.column(followed.column, reading),
                    counted.fresh_share(before_ns.unwrap_or(now_ns), now_ns),
                );
                add_digest(summary, &digest, samples, share, followed.last);
                followed.last = digest.last.or(followed.last);
                continue;
            }
            if !counted.contains(now_ns) {
                add_reading(summary, reading, followed.last);
            }
            followed.last = reading.value().or(followed.last);
        }
        if !trace.regions_only {
            self.totals.samples += samples;
            self.totals.stored_samples += 1;
            self.totals.thinned |= frame.digest.is_some();
        }
        trace.metering.push(frame);
        self.charge_frames(false);
    }

    /// Adds the energy of the frames that have waited long enough for later tables, or `at_once` of all.
    fn charge_frames(&mut self, at_once: bool) {
        self.domains.values_mut().filter(|_| at_once).for_each(|(_, job)| job.charge_frames(true));
        let Trace { regions_only, watched, metering, .. } = &mut self.trace;
        while let Some((frame, interval)) = metering.release(at_once) {
            for (watched, step) in watched.iter().zip(&metering.steps).filter(|_| !*regions_only) {
                let package = &mut self.packages[watched.package];
                package.usage.add_step(step, &package.counted);
            }
            self.runs.push(&metering.steps);
            self.regions.push(&frame, interval, watched, &metering.steps);
        }
    }

    /// Finishes the current trace.
    pub fn end(&mut self, ending: Ending) {
        self.charge_frames(true);
        self.domains.values_mut().for_each(|(_, job)| job.end(Ending::default()));
        self.lost_processes = self.lost_processes.saturating_add(ending.lost_processes);
        self.limits |= ending.limits;
        let trace = std::mem::take(&mut self.trace);
        self.end_trace(&trace, ending);
        if self.measures_calls {
            self.trace = trace;
        }
    }

    fn end_trace(&mut self, trace: &Trace, ending: Ending) {
        self.runs.end(&trace.metering);
        let Some((start_ns, end_ns)) = trace.metering.span else { return };
        self.regions.end_trace(&trace.watched);
        if trace.regions_only {
            return;
        }
        self.totals.missed_samples = self.totals.missed_samples.saturating_add(ending.missed);
        let span = [((start_ns, ()), (end_ns, ()))];
        self.recorded.add(span);
        trace.events.iter().for_each(|followed| self.events[followed.event].1.add(span));
        for (metered, watched) in trace.metering.packages.iter().zip(&trace.watched) {
            let package = &mut self.packages[watched.package];
            package.counted.add([((start_ns, metered.totals[0]), (end_ns, metered.totals[1]))]);
            package.usage.end_trace(metered.window.is_short());
        }
    }

    /// The regions so far, those of the current trace included.
    pub fn regions(&mut self) -> Vec<RegionSummary> {
        self.charge_frames(true);
        self.charged_regions()
    }

    /// One of [`regions`](Self::regions).
    pub fn region(&mut self, name: &str) -> Option<RegionSummary> {
        self.charge_frames(true);
        self.regions.summary(name).map(|region| self.judged(region))
    }

    fn charged_regions(&self) -> Vec<RegionSummary> {
        self.regions.summaries().into_iter().map(|region| self.judged(region)).collect()
    }

    fn judged(&self, region: RegionSummary) -> RegionSummary {
        let energy = region.energy.doubted(Verdict::SHARED, self.runs.is_one_sharing_rank());
        let of_domain = |(&domain, (view, job)): (&Domain, &(DomainView, Job))| {
            let own = job.regions.summary(&region.name)?;
            let energy = own.energy.resolved(own.active_ns / own.calls, view.refresh_ns);
            let energy = energy.doubted(Verdict::INTERRUPTED, self.lost_processes > 0);
            Some(DomainSummary { host: None, domain, energy, in_packages: view.in_packages })
        };
        let domains = self.domains.iter().filter_map(of_domain).collect();
        RegionSummary {
            energy: energy.doubted(Verdict::INTERRUPTED, self.lost_processes > 0),
            domains,
            ..region
        }
    }

    /// Makes [`call`](Self::call) work for the current trace.
    pub fn measure_calls(&mut self) {
        self.measures_calls = true;
        self.trace.metering.history.get_or_insert_default();
    }

    /// Whether the current trace has had the tables around this moment, by `CLOCK_BOOTTIME`.
    pub fn has_passed(&self, time_ns: u64) -> bool {
        self.trace.metering.has_passed(time_ns)
    }

    /// What the current trace's packages used between two moments, by `CLOCK_BOOTTIME`.
    pub fn call(&self, begin_ns: u64, end_ns: u64) -> CallSummary {
        let (seconds, settled) = (end_ns.saturating_sub(begin_ns) as f64 / 1e9, self.has_passed(end_ns));
        let mut call = CallSummary { seconds, settled, ..CallSummary::default() };
        let shared = self.runs.is_one_sharing_rank();
        for (watched, energy) in self.trace.watched.iter().zip(self.trace.metering.between(begin_ns, end_ns))
        {
            let energy = energy.doubted(Verdict::SHARED, shared || !watched.outsiders.is_empty());
            let devices = watched.members.difference(&watched.outsiders).copied().collect();
            call.energy.add(energy);
            call.packages.push(CallPackage { devices, energy });
        }
        call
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
        summary.domains = self.domain_summaries(summary.complete);
        summary.regions = self.charged_regions();
        summary.warnings.extend(self.regions.estimated().map(|name| {
            format!("a thinned trace has too few of the calls of {name:?} to show how its ranks overlap, so that is estimated")
        }));
        summary.warnings.extend(AnnotationCounter::warnings(|name| self.regions.work(name)));
        if self.lost_processes > 0 {
            let (count, plural) = (self.lost_processes, if self.lost_processes > 1 { "es" } else { "" });
            summary
                .warnings
                .push(format!("the regions of {count} process{plural} are missing: {LOST_PROCESS_CAUSES}"));
            summary.complete = false;
        }
        summary.warnings.extend(self.limits.warnings().map(String::from));
        summary.complete &= !self.limits.lose_calls();
        summary
    }
}

impl Package {
    fn summary(&self) -> PackageSummary {
        let shared_with: Vec<_> = self.members.difference(&self.in_job).copied().collect();
        PackageSummary {
            energy: self.usage.energy().doubted(Verdict::SHARED, !shared_with.is_empty()),
            devices: self.in_job.iter().copied().collect(),
            shared_with,
            elapsed_s: self.counted.total_ns() as f64 / 1e9,
            ..self.summary.clone()
        }
    }
}
