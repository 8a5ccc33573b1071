//! Reads figures out of an account. Asking changes nothing, so a total does not depend on who has asked before.

use smitap_core::energy::Energy;
use smitap_node::order::Order;

use super::counter::{Counter, CounterKind};
use super::figures::{
    CallPackage, CallSummary, DomainSummary, PackageSummary, RegionSummary, Totals, add_domain,
};
use super::intake::Account;
use super::region::RegionAccount;
use crate::frame::{TrackSums, devices_of};

impl Account {
    /// The name of a region, by its number.
    pub fn name(&self, region: usize) -> &str {
        &self.regions[region].sums.name
    }

    pub(super) fn latest_ns(&self) -> u64 {
        self.recordings.iter().map(|recording| recording.latest_ns).max().unwrap_or(0)
    }

    /// These regions as they would be if the recordings ended at their latest frame.
    fn so_far<'a>(
        &self,
        regions: impl Iterator<Item = &'a RegionAccount>,
    ) -> impl Iterator<Item = RegionAccount> {
        let until_ns = self.latest_ns();
        let rest = self.rest(until_ns);
        regions.map(move |region| self.completed(region.clone(), &rest, until_ns))
    }

    fn summary(&self, region: RegionAccount) -> RegionSummary {
        region.summary(&self.counters, self.recordings.len() == 1)
    }

    /// Every region so far, in order of first appearance. An open call counts up to the latest frame.
    pub fn regions(&self) -> Vec<RegionSummary> {
        self.so_far(self.regions.iter()).map(|region| self.summary(region)).collect()
    }

    /// One of those, in a time that does not depend on the others.
    pub fn region(&self, name: &str) -> Option<RegionSummary> {
        let region = &self.regions[*self.numbers.get(name)?];
        self.so_far([region].into_iter()).next().map(|region| self.summary(region))
    }

    /// Shows the regions that have changed since [`clear_changes`](Self::clear_changes), or before its first call all.
    /// Each comes with its number, its time and energy so far, and the sums of its tracks.
    pub fn changes(&self, mut visit: impl FnMut(usize, (u64, Energy), Vec<(u32, TrackSums)>)) {
        let numbers = self.changed.clone().unwrap_or_else(|| (0..self.regions.len()).collect());
        for (number, region) in
            numbers.iter().zip(self.so_far(numbers.iter().map(|number| &self.regions[*number])))
        {
            visit(
                *number,
                region.counted(),
                region.tracks.iter().map(|track| (track.number, track.sums)).collect(),
            );
        }
    }

    fn packages(&self) -> impl Iterator<Item = &Counter> {
        self.counters.iter().filter(|counter| matches!(counter.kind, CounterKind::Package { .. }))
    }

    /// What each package has used since the first recording began, with the device that reports it.
    pub fn packages_so_far(&self) -> Vec<(usize, Energy)> {
        let first_ns =
            self.recordings.first().and_then(|first| first.totals.span_ns).map_or(0, |span| span.0);
        let so_far = |counter: &Counter| {
            let CounterKind::Package { owner, .. } = counter.kind else { return None };
            let rest = counter
                .rest(self.latest_ns())
                .filter_map(|interval| interval.during(first_ns, self.latest_ns()));
            Some((owner, rest.chain([counter.energy]).sum()))
        };
        self.counters.iter().filter_map(so_far).collect()
    }

    /// For each package, how long faults have kept its counter from being known so far.
    pub fn faulty_ns(&self) -> Vec<u64> {
        self.packages().map(|package| package.faulty_ns(self.latest_ns())).collect()
    }

    /// Whether later tables would tell no more about the packages' energy up to this moment.
    pub fn has_passed(&self, time_ns: u64) -> bool {
        self.packages().all(|package| package.has_passed(time_ns))
    }

    /// What the first recording's process used between two moments. It needs [`keep_history`](Self::keep_history).
    pub fn call(&self, begin_ns: u64, end_ns: u64) -> CallSummary {
        let (seconds, settled) = (end_ns.saturating_sub(begin_ns) as f64 / 1e9, self.has_passed(end_ns));
        let packages = Vec::with_capacity(self.counters.len());
        let mut call = CallSummary { seconds, settled, packages, ..CallSummary::default() };
        let Some(recording) = self.recordings.first() else { return call };
        // A forked child can be asked about a call that began before it had any sample.
        let is_partial = recording.totals.span_ns.is_none_or(|(first_ns, _)| begin_ns < first_ns)
            || !recording.is_active && end_ns > recording.latest_ns;
        for package in &self.counters {
            let CounterKind::Package { in_job, .. } = package.kind else { continue };
            let past = package.history.iter().flat_map(|history| history.around(begin_ns, end_ns)).copied();
            let intervals = past.chain(self.rest_of(package, end_ns, Some([begin_ns, end_ns])));
            let energy: Energy =
                intervals.filter_map(|interval| interval.during(begin_ns, end_ns.max(begin_ns + 1))).sum();
            let energy =
                energy.shared(recording.shares_gpus || package.has_outsiders(in_job)).partial(is_partial);
            call.energy.add(energy);
            call.packages.push(CallPackage { devices: devices_of(in_job), energy });
        }
        call
    }

    /// All its figures, once every recording has left.
    pub fn totals(&self) -> Totals {
        let spans = self.recordings.iter().filter_map(|recording| recording.totals.span_ns);
        let start_ns = spans.map(|(first_ns, _)| first_ns).min().unwrap_or(0);
        let mut totals = Totals {
            recordings: self.recordings.iter().map(|recording| recording.totals.clone()).collect(),
            events: self.gauges.events.clone(),
            regions: self.regions(),
            tree: self.tree(),
            ..Totals::default()
        };
        let stalls =
            self.recordings.iter().flat_map(|recording| recording.stalls.warnings("sampling", start_ns));
        let mut stalls: Vec<_> = stalls.collect();
        stalls.order_with(Ord::cmp);
        stalls.dedup();
        totals.warnings.extend(stalls);
        for counter in &self.counters {
            let subject = match &counter.kind {
                &CounterKind::Package { owner, ref name, devices, in_job } if in_job != 0 => {
                    counter.by_run.iter().for_each(|(run, energy)| {
                        totals.recordings[*run].energy.add(energy.shared(counter.has_strangers))
                    });
                    totals.packages.push(PackageSummary {
                        host: self.host.clone(),
                        pci: counter.key.clone(),
                        owner,
                        name: name.clone(),
                        devices: devices_of(in_job),
                        shared_with: devices_of(devices & !in_job),
                        elapsed_s: counter.watched_ns() / 1e9,
                        energy: counter.energy.shared(counter.has_strangers),
                    });
                    let used = || {
                        format!(
                            "a process outside the job has used GPU {owner}, whose energy includes that process's"
                        )
                    };
                    totals.warnings.extend(counter.has_strangers.then(used));
                    format!("the energy counter of GPU {owner}")
                }
                CounterKind::Package { .. } => continue,
                &CounterKind::Host { domain, in_packages, .. } => {
                    let (host, energy) =
                        (Some(self.host.clone()), counter.energy.shared(counter.shares_domain(domain)));
                    add_domain(&mut totals.domains, DomainSummary { host, domain, energy, in_packages });
                    format!("the counter {}", counter.key)
                }
            };
            totals.warnings.extend(counter.incidents.warnings(&subject, start_ns));
        }
        totals.warnings.extend(self.paths_warning());
        let of_ranks =
            self.blurred.iter().filter(|_| self.recordings.len() > 1).map(|number| &totals.regions[*number]);
        totals.warnings.extend(of_ranks.filter(|region| region.rank_seconds.count() > 1).map(|region| {
            let name = &region.name;
            format!("a thinned trace has too few of the calls of {name:?} to show how its ranks overlap, so that is estimated")
        }));
        totals
    }
}
