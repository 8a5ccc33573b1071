//! Adds the accounts of a job's nodes up, and judges the sum.

use std::collections::{BTreeMap, HashMap};

use smitap_core::Status;
use smitap_core::energy::Energy;
use smitap_regions::account::{
    Account, CallSummary, DomainSummary, EventSummary, PackageSummary, PathSummary, RegionSummary, Totals,
    add_domain, add_tree, finish_tree,
};
use smitap_regions::frame::{Ending, Frame, Header, Setting};
use smitap_regions::limits::Limits;

use super::annotations::AnnotationCounter;
use super::packed_events::PackedEvents;
use super::runs::{self, TraceTotals};
use super::summary::Summary;
use super::trace_index::Placement;

const LOST_PROCESS_CAUSES: &str =
    "the shared memory was damaged, could not be had, or came from another user or another release of smitap";

/// The totals of a job: of one live recording, or of stored traces.
///
/// ```
/// let summary = smitap_trace::job::Job::of(&[("notes.txt", &b"not a trace"[..])]).summary();
/// assert_eq!((summary.complete, summary.energy.joules()), (false, None));
/// ```
#[derive(Clone, Default)]
pub struct Job {
    /// The counts, warnings, domains and regions so far. The rest is filled in on demand.
    sum: Summary,
    is_incomplete: bool,
    /// Processes that used regions, and whose calls are not all here.
    lost_processes: u64,
    limits: Limits,
    traces: Vec<TraceTotals>,
    /// By host, device, address and whether they are simulated.
    packages: BTreeMap<(String, usize, String, bool), PackageSummary>,
    event_numbers: HashMap<(String, Option<usize>, String), usize>,
    region_numbers: HashMap<String, usize>,
    /// For each host, the time of each region.
    region_ns: BTreeMap<String, BTreeMap<usize, u64>>,
    /// The call tree of each host.
    trees: BTreeMap<String, Vec<PathSummary>>,
    /// What went wrong during the recordings, each with its host.
    incidents: Vec<(String, String)>,
    /// A live recording's account, and its trace until it ends.
    live: Account,
    live_trace: Option<TraceTotals>,
    /// Live recordings that have ended. They are added up only for a summary, so that a program which asks for none
    /// links none of that code.
    ended: Vec<(Totals, TraceTotals)>,
    live_settings: Vec<(String, Setting)>,
    /// The samples that thinning has kept out of their traces.
    left_out: u64,
}

fn settings_of(header: &Header, host: &str) -> impl Iterator<Item = (String, Setting)> {
    header.settings.iter().map(move |setting| (host.into(), setting.clone()))
}

impl Job {
    /// Marks the job as incomplete, for this reason.
    pub fn lacks(&mut self, reason: String) {
        self.warn(reason);
        self.is_incomplete = true;
    }

    /// What has been found wrong with the files, and whether that leaves the job incomplete.
    pub(super) fn into_complaints(self) -> (Vec<String>, bool) {
        (self.sum.warnings, self.is_incomplete)
    }

    pub(super) fn warn(&mut self, warning: String) {
        self.sum.warnings.push(warning);
    }

    /// Notes that the trace of a live recording was thinned, and lacks so many samples.
    pub(crate) fn note_thinning(&mut self, left_out: u64) {
        self.sum.thinned = true;
        self.left_out = self.left_out.saturating_add(left_out);
    }

    pub(super) fn note_header(&mut self, header: &Header, host: &str) {
        self.sum.settings.extend(settings_of(header, host));
        self.note_node(header);
    }

    fn note_node(&mut self, header: &Header) {
        self.sum.simulated |= header.simulated;
        let notice = header.host.notice.clone().filter(|notice| !self.sum.warnings.contains(notice));
        self.sum.warnings.extend(notice);
    }

    pub(super) fn note_ending(&mut self, ending: Ending) {
        self.sum.missed_samples = self.sum.missed_samples.saturating_add(ending.missed);
        self.lost_processes = self.lost_processes.saturating_add(ending.lost_processes);
        self.limits |= ending.limits;
    }

    /// Starts on a live recording.
    pub fn begin(&mut self, header: &Header) {
        let placement = Placement::of_first(header);
        self.live_settings.extend(settings_of(header, &placement.host));
        self.note_node(header);
        (self.live, self.live_trace) =
            (Account::new(&placement.host), Some(TraceTotals::new(header, &placement, None)));
        self.live.join(header);
    }

    /// Makes [`call`](Self::call) work for the live recording, from here on.
    pub fn measure_calls(&mut self) {
        self.live.keep_history();
    }

    /// Adds the live recording's next frame.
    ///
    /// # Panics
    /// If it has fewer readings than the header has columns.
    pub fn push(&mut self, frame: &Frame) {
        self.live.push(0, frame);
    }

    /// The live recording's account, for a trace that adds the frames to it in place of [`push`](Self::push).
    pub(crate) fn live_account(&mut self) -> &mut Account {
        &mut self.live
    }

    /// Finishes the live recording.
    pub fn end(&mut self, ending: Ending) {
        let Some(mut trace) = self.live_trace.take() else { return };
        trace.exit_status = ending.exit_status;
        self.note_ending(ending);
        if self.live.is_active() {
            self.live.note_strangers(ending.strangers);
            self.live.leave(0);
        }
        self.ended.push((self.live.totals(), trace));
    }

    /// Whether later tables would tell no more about the live recording's energy up to this moment, by `CLOCK_BOOTTIME`.
    pub fn has_passed(&self, time_ns: u64) -> bool {
        self.live.has_passed(time_ns)
    }

    /// What the live recording's packages used between two moments, by `CLOCK_BOOTTIME`.
    pub fn call(&self, begin_ns: u64, end_ns: u64) -> CallSummary {
        self.live.call(begin_ns, end_ns)
    }

    /// The live recording's regions so far.
    pub fn regions(&self) -> Vec<RegionSummary> {
        self.judged(self.live.regions()).collect()
    }

    /// The live recording's call tree so far.
    pub fn tree(&self) -> Vec<PathSummary> {
        let mut tree = self.live.tree();
        finish_tree(&mut tree, &self.judge());
        tree
    }

    /// The joules of the share of a recent call of the live recording.
    pub fn share(&self, track: u32, begin_ns: u64, end_ns: u64) -> Option<f64> {
        self.live.share(track, begin_ns, end_ns)
    }

    /// One of [`regions`](Self::regions).
    pub fn region(&self, name: &str) -> Option<RegionSummary> {
        self.judged(self.live.region(name)).next()
    }

    /// Adds to a region's figure what only the whole job knows about it.
    fn judge(&self) -> impl Fn(Energy) -> Energy + use<> {
        let ended = self.ended.iter().map(|(_, trace)| trace);
        let is_shared = runs::is_one_sharing_rank(self.traces.iter().chain(ended).chain(&self.live_trace));
        let is_partial = self.lost_processes > 0;
        move |energy| energy.shared(is_shared).partial(is_partial)
    }

    /// Those of some regions that have calls, with what only the whole job knows about them.
    fn judged(
        &self,
        regions: impl IntoIterator<Item = RegionSummary>,
    ) -> impl Iterator<Item = RegionSummary> {
        let (judge, is_partial) = (self.judge(), self.lost_processes > 0);
        regions.into_iter().filter(|region| region.calls > 0).map(move |mut region| {
            region.energy = judge(region.energy);
            region.domains.iter_mut().for_each(|part| part.energy = part.energy.partial(is_partial));
            region
        })
    }

    /// Adds the totals of one account, whose recordings were these traces.
    pub(super) fn add(&mut self, totals: Totals, traces: Vec<TraceTotals>) {
        let Some((host, simulated)) = traces.first().map(|trace| (trace.rank.host.clone(), trace.simulated))
        else {
            return;
        };
        for (mut trace, recording) in
            traces.into_iter().zip(totals.recordings).filter(|(trace, _)| !trace.regions_only)
        {
            self.sum.samples += recording.samples;
            self.sum.stored_samples += recording.stored_samples;
            self.sum.thinned |= recording.is_thinned;
            trace.take(&recording);
            self.traces.push(trace);
        }
        for more in totals.packages {
            let key = (host.clone(), more.owner, more.pci.clone(), simulated);
            self.packages.entry(key).and_modify(|sum| add_package(sum, &more)).or_insert(more);
        }
        totals.domains.into_iter().for_each(|more| add_domain(&mut self.sum.domains, more));
        for more in totals.events {
            let key = (host.clone(), more.column.device, more.column.event.clone());
            let number = *self.event_numbers.entry(key).or_insert(self.sum.events.len());
            match self.sum.events.get_mut(number) {
                Some(sum) => add_event(sum, &more),
                None => self.sum.events.push(more),
            }
        }
        let (region_ns, new) = (
            self.region_ns.entry(host.clone()).or_default(),
            totals.regions.len().saturating_sub(self.sum.regions.len()),
        );
        self.region_numbers.reserve(new);
        self.sum.regions.reserve(new);
        for mut more in totals.regions {
            let number = *self.region_numbers.entry(more.name.clone()).or_insert(self.sum.regions.len());
            let on_host_ns = region_ns.entry(number).or_default();
            *on_host_ns = on_host_ns.saturating_add(more.active_ns);
            more.active_ns = *on_host_ns;
            match self.sum.regions.get_mut(number) {
                Some(sum) => add_region(sum, more),
                None => self.sum.regions.push(more),
            }
        }
        add_tree(self.trees.entry(host.clone()).or_default(), totals.tree, u64::saturating_add);
        self.incidents.extend(totals.warnings.into_iter().map(|warning| (host.clone(), warning)));
    }

    /// The results of the recordings that have ended.
    pub fn summary(&self) -> Summary {
        if self.ended.is_empty() { self.completed(self.sum.clone()) } else { self.clone().into_summary() }
    }

    /// The same without a copy of what has been added up, which for many nodes is large.
    pub fn into_summary(mut self) -> Summary {
        for (totals, trace) in std::mem::take(&mut self.ended) {
            self.add(totals, vec![trace]);
        }
        let sum = std::mem::take(&mut self.sum);
        self.completed(sum)
    }

    /// Packs the events of the hosts so far, to which nothing more may be added, and takes their domains out of the way.
    pub(super) fn close_hosts(&mut self) -> Vec<DomainSummary> {
        let Summary { events, packed_events, packages, domains, .. } = &mut self.sum;
        events.sort_by(|a, b| (&a.host, a.column.device).cmp(&(&b.host, b.column.device)));
        packed_events.extend(events.chunk_by(|a, b| a.host == b.host).map(PackedEvents::new));
        events.clear();
        self.event_numbers.clear();
        packages.extend(std::mem::take(&mut self.packages).into_values());
        std::mem::take(domains)
    }

    /// Closes the last hosts, and puts all that were closed in order. `domains` are those of the earlier ones.
    pub(super) fn close_all(&mut self, mut domains: Vec<DomainSummary>) {
        domains.extend(self.close_hosts());
        self.sum.domains = domains;
        self.sum.packed_events.sort_by(|a, b| a.host.cmp(&b.host));
        self.sum.packages.sort_by(|a, b| a.host.cmp(&b.host));
    }

    fn completed(&self, mut summary: Summary) -> Summary {
        summary.traces = self.traces.len();
        summary.settings.extend(self.live_settings.iter().cloned());
        summary.stored_samples = summary.stored_samples.saturating_sub(self.left_out);
        summary.runs = runs::summaries(&self.traces);
        for run in &summary.runs {
            let name = if summary.runs.len() > 1 { run.name() + ": " } else { String::new() };
            summary.warnings.extend(run.absence.iter().map(|absence| format!("{name}{absence}")));
        }
        summary.complete = !self.is_incomplete && summary.runs.iter().all(|run| run.complete);
        (summary.span_ns, summary.elapsed_s) = runs::extent(self.traces.iter());
        let is_one_sharing_rank = runs::is_one_sharing_rank(self.traces.iter());
        summary.packages.extend(self.packages.values().cloned());
        for package in &mut summary.packages {
            package.energy = package.energy.shared(is_one_sharing_rank || !package.shared_with.is_empty());
            summary.energy.add(package.energy);
        }
        summary.energy = summary.energy.partial(!summary.complete);
        if let [run] = &mut summary.runs[..] {
            // A file that cannot be read can only be this run's.
            (run.energy, run.complete) = (summary.energy, summary.complete);
        }
        summary.events.sort_by(|a, b| (&a.host, a.column.device).cmp(&(&b.host, b.column.device)));
        summary.domains.sort_by(|a, b| (&a.host, a.domain).cmp(&(&b.host, b.domain)));
        summary.domains.iter_mut().for_each(|part| part.energy = part.energy.partial(!summary.complete));
        let has_nodes = summary.nodes().nth(1).is_some();
        let on_host = |(host, text): &(String, String)| {
            if has_nodes { format!("{host}: {text}") } else { text.clone() }
        };
        summary.warnings.extend(self.incidents.iter().map(on_host));
        summary.warnings.extend(AnnotationCounter::warnings(|name| {
            summary.regions[*self.region_numbers.get(name)?].work
        }));
        summary.regions = self.judged(std::mem::take(&mut summary.regions)).collect();
        self.trees.values().for_each(|tree| add_tree(&mut summary.tree, tree.clone(), u64::max));
        finish_tree(&mut summary.tree, &self.judge());
        if self.lost_processes > 0 {
            let (count, plural) = (self.lost_processes, if self.lost_processes > 1 { "es" } else { "" });
            summary
                .warnings
                .push(format!("the regions of {count} process{plural} are missing: {LOST_PROCESS_CAUSES}"));
        }
        summary.warnings.extend(self.limits.warnings().map(String::from));
        summary.complete &= self.lost_processes == 0 && !self.limits.lose_calls();
        summary
    }
}

fn add_package(sum: &mut PackageSummary, more: &PackageSummary) {
    sum.energy.add(more.energy);
    sum.elapsed_s += more.elapsed_s;
    sum.shared_with.retain(|device| more.shared_with.contains(device));
    sum.devices.extend(&more.devices);
    sum.devices.sort_unstable();
    sum.devices.dedup();
}

fn add_event(sum: &mut EventSummary, more: &EventSummary) {
    sum.column.detail &= more.column.detail;
    sum.values.merge(&more.values);
    sum.change = sum.change.into_iter().chain(more.change).reduce(i64::saturating_add);
    sum.missing += more.missing;
    sum.status = if more.status == Status::Ok { sum.status } else { more.status };
    if let Some((sparkline, later)) = sum.sparkline.as_mut().zip(more.sparkline.as_ref()) {
        sparkline.append(later);
    }
}

/// The time of `more` is all of the region's time on its node so far.
fn add_region(sum: &mut RegionSummary, more: RegionSummary) {
    sum.calls = sum.calls.saturating_add(more.calls);
    sum.short_calls = sum.short_calls.saturating_add(more.short_calls);
    sum.unfinished |= more.unfinished;
    sum.active_ns = sum.active_ns.max(more.active_ns);
    sum.work = sum.work.into_iter().chain(more.work).reduce(|a, b| a + b);
    sum.energy.add(more.energy);
    more.domains.into_iter().for_each(|part| add_domain(&mut sum.domains, part));
    sum.rank_seconds.merge(&more.rank_seconds);
    sum.rank_joules.merge(&more.rank_joules);
    for (number, rank) in more.by_rank {
        let known = sum.by_rank.entry(number).or_insert_with(|| rank.clone());
        known.seconds = known.seconds.max(rank.seconds);
    }
}
