//! The series of the jobs that have begun and not ended.

use std::collections::BTreeMap;
use std::fmt;

use smitap::Smitap;
use smitap_core::energy::Energy;

use super::readers::PackageCounter;
use super::text::{labels, write_family};
use crate::commands::job::ledger::{Entry, Held};

/// None unless every package has a figure, because Prometheus would take a sum that falls for a restart.
fn energy(node: &Smitap, job: &Entry, counters: &BTreeMap<usize, PackageCounter>) -> Option<Energy> {
    let of_package = |held: &Held| {
        let counter = counters.get(&held.owner(node)?.index)?;
        let (energy, _) = held.energy_until(&counter.checkpoint?)?;
        energy.joules().map(|_| energy.partial(counter.fault_ns >= job.time_ns))
    };
    let mut total = Energy::default();
    job.packages.iter().try_for_each(|held| of_package(held).map(|energy| total.add(energy)))?;
    Some(total)
}

/// The job's share in joules, if it has one of every package.
fn share(node: &Smitap, job: &Entry, counters: &BTreeMap<usize, PackageCounter>) -> Option<f64> {
    let of_package = |held: &Held| held.share_until(&counters.get(&held.owner(node)?.index)?.checkpoint?);
    job.packages.iter().map(of_package).sum()
}

/// `counters` are by the device that reports each package, and `lost` has an entry for each device.
pub fn write_jobs(
    out: &mut String,
    node: &Smitap,
    jobs: &[Entry],
    counters: &BTreeMap<usize, PackageCounter>,
    lost: &[bool],
) -> fmt::Result {
    // Prometheus keeps the label `job` for itself.
    let named = |job: &Entry| vec![("job_id", job.id.clone()), ("user", job.user.clone())];
    let holders = jobs.iter().flat_map(|job| {
        let holds = |device: &usize| job.devices().any(|own| own == device);
        let devices = (0..lost.len()).filter(|device| !lost[*device]).filter(holds);
        devices.map(move |device| (labels(Some(&node.devices()[device]), &named(job)), 1))
    });
    write_family(out, "smitap_job_info", "A job that holds this device.", holders)?;
    let starts = jobs.iter().map(|job| (labels(None, &named(job)), job.unix_s));
    write_family(out, "smitap_job_start_time_seconds", "When the job began, since 1970.", starts)?;

    let energies: Vec<_> =
        jobs.iter().map(|job| (job, energy(node, job, counters).unwrap_or_default())).collect();
    let joules =
        energies.iter().filter_map(|(job, energy)| Some((labels(None, &named(job)), energy.joules()?)));
    write_family(out, "smitap_job_energy_joules_total", "What the job's packages have used.", joules)?;
    let bounds = energies.iter().filter_map(|(job, energy)| Some((job, energy.bounds()?))).flat_map(
        |(job, (low, high))| {
            [("low", low), ("high", high)].map(|(bound, joules)| {
                (labels(None, &[named(job), vec![("bound", bound.into())]].concat()), joules)
            })
        },
    );
    write_family(
        out,
        "smitap_job_energy_bound_joules",
        "The least and the most that they can have used.",
        bounds,
    )?;
    let shares = energies.iter().filter_map(|(job, energy)| {
        Some((labels(None, &named(job)), energy.joules().and(share(node, job, counters))?))
    });
    let help = "The job's share of that, which may be added over jobs.";
    write_family(out, "smitap_job_energy_share_joules_total", help, shares)?;
    let verdicts = energies.iter().map(|(job, energy)| {
        (labels(None, &[named(job), vec![("quality", energy.quality().into())]].concat()), 1)
    });
    write_family(out, "smitap_job_energy_quality", "The verdict on the job's energy so far.", verdicts)
}
