//! `smitap job end`

use std::ffi::OsString;
use std::io::{self, Write};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use smitap::findings::gpu_figures;
use smitap::job::{Launch, PackageSummary, RunSummary, Summary};
use smitap::{Smitap, now_ns};
use smitap_core::energy::{Energy, Verdict};
use smitap_core::stats::Running;
use smitap_node::gpus::restore_abandoned_settings;
use smitap_trace::output::content::Content;

use super::identity::Identity;
use super::ledger::{Entry, Ledger, boot_of, job_id};
use super::watch::{JobEdge, on_each, read_edge, watch};
use super::{host, share, sums};
use crate::commands::report::{FormatOption, warn};
use crate::global::Global;
use crate::render::summary::figure::rounded;
use crate::render::summary::record::SummaryRecord;

#[derive(clap::Args)]
pub struct End {
    /// The job [default: the scheduler's, such as SLURM_JOB_ID]
    id: Option<OsString>,
    #[command(flatten)]
    format: FormatOption,
}

/// A line of the jobs' log.
#[derive(Serialize)]
struct Record<S> {
    #[serde(flatten)]
    summary: S,
    job: String,
    user: Option<String>,
    #[serde(flatten)]
    identity: Identity,
    host: String,
    end_unix_s: u64,
    share_j: Option<f64>,
    /// The mean over the job's devices.
    activity_percent: Option<f64>,
    /// The share of the time for which the worst cause held the worst of its GPUs back.
    throttled_percent: Option<f64>,
}

/// For each package of a job, its last reading or why there is none.
type Edges = Vec<Result<JobEdge, String>>;

pub fn run(args: &End, global: &Global) -> Result<()> {
    let (id, ledger, node) = (job_id(&args.id)?, Ledger::from_environment(), global.open());
    // A scheduler that kills a job's cgroup also kills the watchdog of the job's settings.
    let undone = node.as_ref().map(|node| restore_abandoned_settings(node)).unwrap_or_default();
    let left = leave(&ledger, &id, node.as_ref().ok());
    let (user, identity) =
        left.as_ref().ok().map(|(job, _)| (job.user.clone(), job.identity.clone())).unzip();
    let accounted = left.and_then(|(entry, edges)| account(&entry, edges, &node?));
    let (mut summary, share_j) = accounted.unwrap_or_else(|error| {
        let mut summary = Summary::default();
        (summary.energy, summary.warnings) = (Energy::lost(), vec![format!("{error:#}")]);
        (summary, None)
    });
    summary.warnings.extend(undone);
    let mut run = RunSummary::default();
    (run.job, run.elapsed_s, run.energy, run.complete) =
        (Some(id.clone()), summary.elapsed_s, summary.energy, summary.complete);
    summary.runs = vec![run];

    let text = if args.format.content(global) == Content::Json {
        let (gpus, mut activity) = (gpu_figures(&summary), Running::default());
        gpus.iter().for_each(|gpu| activity.merge(&gpu.activity));
        let throttled = gpus.iter().flat_map(|gpu| gpu.throttling()).map(|(_, share)| 100.0 * share);
        let record = Record {
            summary: SummaryRecord::new(&summary),
            job: id,
            user,
            identity: identity.unwrap_or_default().completed(),
            host: Launch::current().host,
            end_unix_s: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            share_j: share_j.map(rounded),
            activity_percent: activity.mean(),
            throttled_percent: throttled.reduce(f64::max),
        };
        // One line, so that the epilogs of several jobs can append to one log.
        serde_json::to_string(&record)? + "\n"
    } else {
        let is_shown = args.format.is_table(global) && summary.energy.verdict().has(Verdict::SHARED);
        let line = share_j.filter(|_| is_shown).map(|joules| format!("The job's share is {joules:.1} J.\n"));
        args.format.render(&summary, global, false)? + &line.unwrap_or_default()
    };
    io::stdout().write_all(text.as_bytes()).context("cannot write the summary")
}

/// Takes the job out of the ledger, and leaves its packages to the other jobs that hold them.
fn leave(ledger: &Ledger, id: &str, node: Option<&Smitap>) -> Result<(Entry, Edges)> {
    // A GPU that is stuck is found out before the lock is taken, so that it holds up no other job.
    let tried =
        ledger.peek(id).zip(node).map(|(job, node)| on_each(node, job.packages.iter().map(Ok), read_edge));
    let _lock = ledger.lock()?;
    let entry = ledger.take(id)?;
    let edges = match node.zip(tried).filter(|(_, tried)| tried.len() == entry.packages.len()) {
        Some((node, tried)) => {
            on_each(node, entry.packages.iter().zip(tried).map(|(held, edge)| edge.map(|_| held)), read_edge)
        }
        None => vec![Err("it was not read".into()); entry.packages.len()],
    };
    let mut neighbours = ledger.entries();
    neighbours.retain(|other| other.boot == entry.boot && other.shares_a_package_with(&entry));
    for (held, edge) in entry.packages.iter().zip(&edges) {
        share::settle(&mut neighbours, &held.pci, edge.as_ref().ok().map(|edge| &edge.checkpoint));
    }
    if let Err(error) = neighbours.iter().try_for_each(|other| ledger.store(other)) {
        warn(&format!("{error:#}"));
    }
    Ok((entry, edges))
}

/// The job's summary, and its share in joules.
fn account(entry: &Entry, edges: Edges, node: &Smitap) -> Result<(Summary, Option<f64>)> {
    if entry.boot != boot_of(node) {
        bail!("the node has been rebooted since the job's begin");
    }
    let (mut summary, mut shares) = (Summary::default(), Vec::new());
    summary.elapsed_s = now_ns().saturating_sub(entry.time_ns) as f64 / 1e9;
    (summary.simulated, summary.samples) = (node.is_simulated(), 2);
    (summary.domains, summary.warnings) = host::end(node, &entry.host);
    let answering = entry.packages.iter().zip(&edges).map(|(held, edge)| edge.clone().map(|_| held));
    let checks = on_each(node, answering, watch);
    for ((held, edge), check) in entry.packages.iter().zip(edges).zip(checks) {
        let used = held.begin.clone().and(check).and(edge).and_then(|edge| {
            let used = held.energy_until(&edge.checkpoint).filter(|(energy, _)| energy.joules().is_some());
            Ok((used.ok_or("it has been reset, or its counter has stopped or jumped")?, edge))
        });
        let (energy, ns) = match used {
            Ok(((energy, ns), edge)) => {
                summary.events.extend(sums::events(node, &held.sums, &edge.sums, ns));
                let share = held.share_until(&edge.checkpoint);
                summary.warnings.extend(share.is_none().then(|| {
                    format!("the job's share of {} is unknown: another job came or went unmeasured", held.pci)
                }));
                shares.push(share);
                (energy, ns)
            }
            Err(reason) => {
                summary.warnings.push(format!("{} has no joules: {reason}", held.pci));
                (Energy::lost(), 0)
            }
        };
        summary.energy.add(energy);
        let mut package = PackageSummary::default();
        (package.host, package.pci) = (Launch::current().host, held.pci.clone());
        (package.owner, package.name) =
            held.owner(node).map(|owner| (owner.index, owner.name.clone())).unwrap_or_default();
        (package.devices, package.shared_with) = (held.devices.clone(), held.others.clone());
        (package.elapsed_s, package.energy) = (ns as f64 / 1e9, energy);
        summary.packages.push(package);
    }
    summary.complete = !summary.energy.verdict().has(Verdict::INTERRUPTED);
    summary.warnings.extend(entry.packages.is_empty().then(|| "the job had no GPU".into()));
    let share_j = summary.energy.joules().and(shares.into_iter().sum());
    Ok((summary, share_j))
}
