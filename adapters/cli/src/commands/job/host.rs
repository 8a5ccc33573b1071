//! The host's own energy counters at the two edges of a job.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use smitap::job::{DomainSummary, Launch};
use smitap::{Domain, HostCounter, Smitap, Status, now_ns};
use smitap_core::energy::{Energy, most_watts};
use smitap_regions::account::ratings;

/// One of the host's counters at a job's begin. Format 1 stores these fields as a list, in this order.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct HostBegin {
    event: String,
    time_ns: u64,
    microjoules: Option<i64>,
    /// Whether it counts the work of CPUs or GPUs that are not the job's.
    pub shared: bool,
}

fn read(node: &Smitap, event: &str) -> Option<i64> {
    let reading = node.set(&[event]).ok()?.read()[0];
    reading.value().filter(|_| reading.status() == Status::Ok)
}

/// The fewest CPUs that the job has on a node, from a list such as `72(x2),36`.
fn allocated_cpus() -> Option<usize> {
    let list = std::env::var("SLURM_JOB_CPUS_PER_NODE").ok()?;
    list.split(',').filter_map(|entry| entry.split('(').next()?.trim().parse().ok()).min()
}

/// Reads the counters that concern a job with these devices.
pub fn begin(node: &Smitap, devices: &[usize]) -> Vec<HostBegin> {
    let counters = node.host_counters(devices).counters;
    // A prolog runs outside the job's cgroup, so only the scheduler can tell that the job lacks some CPUs.
    let cpus_of = |domain| counters.iter().filter(|c| c.domain == Some(domain)).map(HostCounter::cpus).sum();
    let lacks_cpus =
        allocated_cpus().is_some_and(|own| Domain::ALL.into_iter().any(|domain| own < cpus_of(domain)));
    let begin = |counter: &HostCounter| HostBegin {
        event: counter.event.clone(),
        time_ns: now_ns(),
        microjoules: read(node, &counter.event),
        shared: lacks_cpus || !counter.outsiders.is_empty(),
    };
    // Two readings of a power sensor say nothing about the time between them.
    let counts = |counter: &&HostCounter| counter.domain.is_some() && !counter.from_power;
    counters.iter().filter(counts).filter(|counter| counter.concerns_job()).map(begin).collect()
}

/// What each domain has used since, and a warning for each counter that has failed. A domain is left out if one of its
/// counters may have wrapped more than once, which is no fault: powercap's do in any job of a few minutes.
pub fn end(node: &Smitap, begins: &[HostBegin]) -> (Vec<DomainSummary>, Vec<String>) {
    let (host, mut domains, mut warnings) = (node.host_counters(&[]), BTreeMap::new(), Vec::new());
    let mut unknowable = BTreeSet::new();
    for begin in begins {
        let Some((counter, Some(domain))) =
            host.counters.iter().find(|c| c.event == begin.event).map(|c| (c, c.domain))
        else {
            warnings.push(format!("{} has no joules: it can no longer be read", begin.event));
            continue;
        };
        let ns = now_ns().saturating_sub(begin.time_ns);
        if counter.wraps.is_some_and(|(_, lap_ns)| ns > lap_ns) {
            unknowable.insert(domain);
            continue;
        }
        let rise =
            begin.microjoules.zip(read(node, &begin.event)).and_then(|(from, to)| match counter.wraps {
                None => to.checked_sub(from),
                Some((wraps_at_uj, _)) => to.checked_sub(from)?.checked_rem_euclid(wraps_at_uj as i64),
            });
        let energy = rise
            .map_or_else(Energy::lost, |rise| ratings::of_host(counter, most_watts(0)).host_rise(rise, ns));
        if energy.joules().is_none() {
            warnings.push(format!("{} has no joules: it has stopped, restarted or jumped", begin.event));
        }
        let new =
            || smitap_regions::account::empty_domain(Launch::current().host, domain, counter.in_packages);
        domains.entry(domain).or_insert_with(new).energy.add(energy.shared(begin.shared));
    }
    domains.retain(|domain, _| !unknowable.contains(domain));
    warnings.extend(host.notice);
    (domains.into_values().collect(), warnings)
}
