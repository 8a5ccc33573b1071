//! One energy counter of a node: a GPU package's, or one of the host's.

use std::collections::VecDeque;

use smitap_core::energy::{Basis, Energy, Interval, Meter, MeterInput, MeterSpec};
use smitap_node::source::cpu::domains::Domain;

use super::history::IntervalHistory;
use super::incidents::Incidents;
use super::spans::{Span, covered_ns, part_of};
use super::track::TrackOwner;

#[derive(Clone, Debug)]
pub enum CounterKind {
    /// A GPU package, with its reporting device, its model, and a bit for each of its devices and for each of the job's.
    Package { owner: usize, name: String, devices: u128, in_job: u128 },
    /// A counter of the host, with the CPUs and devices that it counts and that no recording has, in rising order.
    Host { domain: Domain, in_packages: bool, outsiders: Vec<usize> },
}

/// The time for which one recording has watched a counter.
#[derive(Clone, Debug)]
struct Watch {
    recording: usize,
    /// The first of the recordings of its run that overlap in time.
    run: usize,
    span: Span,
}

#[derive(Clone, Debug)]
pub struct Counter {
    /// The package's PCI address, or the host counter's event.
    pub key: String,
    pub kind: CounterKind,
    /// The recordings that have it, now or earlier.
    pub recordings: Vec<usize>,
    /// The recording whose samples the meter takes. Each moment's energy thus counts once, however many read it.
    pub source: Option<usize>,
    /// The recording whose thinned trace has stored the regions' energy on this package.
    pub thinned_by: Option<usize>,
    /// Whether a process outside the job has been seen on it.
    pub has_strangers: bool,
    /// It is large, and a recording may start on a small stack.
    meter: Option<Box<Meter>>,
    /// The intervals that wait until every recording's edges up to their end are known.
    waiting: VecDeque<Interval>,
    watches: Vec<Watch>,
    /// What it has counted while any recording watched it, and the same for each run.
    pub energy: Energy,
    pub by_run: Vec<(usize, Energy)>,
    /// For how long it has not been known so far.
    unknown_ns: u64,
    pub history: Option<IntervalHistory>,
    pub incidents: Incidents,
}

impl Counter {
    pub fn new(key: String, kind: CounterKind) -> Self {
        Self {
            key,
            kind,
            recordings: Vec::new(),
            source: None,
            thinned_by: None,
            has_strangers: false,
            meter: None,
            waiting: VecDeque::new(),
            watches: Vec::new(),
            energy: Energy::default(),
            by_run: Vec::new(),
            unknown_ns: 0,
            history: None,
            incidents: Incidents::default(),
        }
    }

    /// Whether a process's regions get its energy.
    #[inline]
    pub fn serves(&self, process: &TrackOwner) -> bool {
        match self.kind {
            CounterKind::Package { devices, .. } => devices & process.devices != 0,
            CounterKind::Host { .. } => self.recordings.contains(&process.recording),
        }
    }

    /// Whether it is a package that counts towards the job's energy.
    pub fn is_the_jobs_package(&self) -> bool {
        matches!(self.kind, CounterKind::Package { in_job, .. } if in_job != 0)
    }

    /// Whether it is a package of these devices that also has other devices, or other users.
    pub fn has_outsiders(&self, own: u128) -> bool {
        matches!(self.kind, CounterKind::Package { devices, .. } if devices & own != 0 && (devices & !own != 0 || self.has_strangers))
    }

    /// Notes that these devices have a process outside the job.
    pub fn note_strangers(&mut self, used: u128) {
        self.has_strangers |=
            matches!(self.kind, CounterKind::Package { devices, .. } if devices & used != 0);
    }

    /// Whether it adds to this domain, and counts something that is not the job's.
    pub fn shares_domain(&self, wanted: Domain) -> bool {
        matches!(&self.kind, CounterKind::Host { domain, outsiders, .. } if *domain == wanted && !outsiders.is_empty())
    }

    pub fn begin_watch(&mut self, recording: usize, run: usize, time_ns: u64) {
        self.watches.push(Watch { recording, run, span: Span::new(time_ns, u64::MAX) });
    }

    /// Ends a recording's watch. If it `was_last`, the meter gives up all that it has held back.
    pub fn end_watch(&mut self, recording: usize, time_ns: u64, was_last: bool) {
        self.watches
            .iter_mut()
            .filter(|watch| watch.recording == recording)
            .for_each(|watch| watch.span.to_ns = time_ns);
        self.source.take_if(|source| *source == recording);
        if let Some(meter) = self.meter.take_if(|_| was_last) {
            let until_ns = self.watches.iter().map(|watch| watch.span.to_ns).fold(time_ns, u64::max);
            self.waiting.extend(meter.rest(until_ns));
        }
    }

    /// The time for which it has been watched.
    pub fn watched_ns(&self) -> f64 {
        covered_ns(&self.watches.iter().map(|watch| watch.span).collect::<Vec<_>>())
    }

    /// Takes a recording's sample. A thinned one comes with the time for which the counter was not known.
    pub fn push(
        &mut self,
        recording: usize,
        spec: MeterSpec,
        sample: &MeterInput,
        thinned_unknown_ns: Option<u64>,
    ) {
        if self.source.is_none() {
            self.meter.iter_mut().for_each(|meter| meter.change_observer());
        }
        if *self.source.get_or_insert(recording) != recording {
            return;
        }
        let meter = self.meter.get_or_insert_with(|| Meter::new(spec).into());
        match thinned_unknown_ns {
            Some(unknown_ns) => meter.push_summed(sample, unknown_ns),
            None => meter.push(sample),
        }
        self.waiting.extend(std::iter::from_fn(|| meter.pop()));
        if !sample.energy.status().has_value() {
            self.incidents.note(
                "gave no reading",
                sample.time_ns,
                sample.time_ns.saturating_add(spec.period_ns),
            );
        }
    }

    /// Takes the next interval that lies wholly before a time.
    pub fn next_before(&mut self, time_ns: u64) -> Option<Interval> {
        self.waiting.front().filter(|interval| interval.window().1 <= time_ns)?;
        self.waiting.pop_front()
    }

    /// Adds an interval to the counter's own figures.
    pub fn charge(&mut self, interval: &Interval, spans: &mut Vec<Span>) {
        let window = interval.window();
        let watches =
            || self.watches.iter().filter_map(|watch| Some((watch.run, watch.span.within(window)?)));
        let mut part = |run: Option<usize>| {
            spans.clear();
            spans.extend(watches().filter(|watch| run.is_none_or(|run| run == watch.0)).map(|watch| watch.1));
            part_of(interval, spans)
        };
        for (place, (run, _)) in watches().enumerate() {
            if place == 0 {
                self.energy.add(part(None));
            }
            if watches().take(place).all(|earlier| earlier.0 != run) {
                match self.by_run.iter_mut().rfind(|known| known.0 == run) {
                    Some(known) => known.1.add(part(Some(run))),
                    None => self.by_run.push((run, part(Some(run)))),
                }
            }
        }
        self.unknown_ns = self.unknown_ns.saturating_add(faulty_ns(interval));
        self.history.iter_mut().for_each(|history| history.push(*interval));
        match interval.basis {
            Basis::Failed => self.incidents.note("failed a check", interval.from_ns, interval.to_ns),
            Basis::Lost if interval.microjoules.is_some() => {
                self.incidents.note("was not renewed", interval.from_ns, interval.to_ns)
            }
            _ => {}
        }
    }

    /// The intervals that have not been charged, and then the time from the latest table up to `until_ns`.
    pub fn rest(&self, until_ns: u64) -> impl Iterator<Item = Interval> {
        self.waiting.iter().copied().chain(self.meter.iter().flat_map(move |meter| meter.rest(until_ns)))
    }

    /// For how long a fault has kept the counter from being known, up to a time.
    pub fn faulty_ns(&self, until_ns: u64) -> u64 {
        self.rest(until_ns).map(|interval| faulty_ns(&interval)).fold(self.unknown_ns, u64::saturating_add)
    }

    /// No interval that is still to be charged reaches back before this time.
    pub fn frontier_ns(&self) -> u64 {
        let waiting = self.waiting.iter().map(|interval| interval.window().0);
        waiting.chain(self.meter.iter().map(|meter| meter.frontier_ns())).min().unwrap_or(u64::MAX)
    }

    pub fn has_passed(&self, time_ns: u64) -> bool {
        self.meter.as_ref().map_or(!self.watches.is_empty(), |meter| meter.has_passed(time_ns))
    }
}

fn faulty_ns(interval: &Interval) -> u64 {
    if interval.basis > Basis::Unseen { interval.unknown_ns } else { 0 }
}
