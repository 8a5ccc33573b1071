//! `smitap job begin` and `end`: a job's joules from a scheduler's prolog and epilog.

mod host;
pub mod ledger;
pub mod watch;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use ledger::{Entry, Held, Ledger, MAX_ID_BYTES, boot_of};
use serde::Serialize;
use smitap::job::{Launch, PackageSummary, RunSummary, Summary};
use smitap::{Smitap, now_ns};
use smitap_core::energy::{Energy, Verdict};
use smitap_node::gpus::restore_abandoned_settings;
use smitap_trace::output::content::Content;
use watch::{Checkpoints, watch};

use super::report::{FormatOption, warn};
use crate::global::Global;
use crate::render::summary::record::SummaryRecord;

/// A scheduler drains a node whose prolog hangs, so the command gives up after this long.
const DEADLINE: Duration = Duration::from_secs(10);
/// The variables in which Slurm gives a prolog the job's GPUs.
const GPU_VARIABLES: [&str; 5] =
    ["SMITAP_GPUS", "SLURM_JOB_GPUS", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"];

#[derive(clap::Subcommand)]
pub enum Command {
    /// Note the energy counters of the job's GPUs, under SMITAP_JOBS_DIR or /run/smitap/jobs
    Begin(Begin),
    /// Show what the job has used since its begin
    End(End),
}

#[derive(clap::Args)]
pub struct Begin {
    /// The job [default: the scheduler's, such as SLURM_JOB_ID]
    id: Option<OsString>,
    /// Its owner [default: SLURM_JOB_USER, SLURM_JOB_UID or USER]
    #[arg(long, value_name = "NAME")]
    user: Option<OsString>,
    /// Its devices, such as 0,1,5-7 or all [default: the job's] [env: SMITAP_GPUS]
    #[arg(long, value_name = "LIST")]
    gpus: Option<String>,
}

#[derive(clap::Args)]
pub struct End {
    /// The job [default: the scheduler's, such as SLURM_JOB_ID]
    id: Option<OsString>,
    #[command(flatten)]
    format: FormatOption,
}

/// Always succeeds, because a scheduler drains a node whose prolog or epilog fails.
pub fn run(command: Command, global: Global) -> Result<ExitCode> {
    let (sender, receiver) = mpsc::channel();
    let work = move || {
        let result = match command {
            Command::Begin(args) => begin(&args, &global),
            Command::End(args) => end(&args, &global),
        };
        sender.send(result).is_ok()
    };
    let outcome = std::thread::Builder::new().spawn(work).map(|_| receiver.recv_timeout(DEADLINE));
    match outcome {
        Ok(Ok(Ok(()))) => {}
        Ok(Ok(Err(error))) => warn(&format!("{error:#}")),
        Ok(Err(RecvTimeoutError::Timeout)) => warn("the driver or the jobs' folder does not answer"),
        Ok(Err(RecvTimeoutError::Disconnected)) | Err(_) => warn("the job's energy is not accounted for"),
    }
    Ok(ExitCode::SUCCESS)
}

fn variable(name: &str) -> Option<String> {
    Some(std::env::var_os(name)?.to_string_lossy().into_owned()).filter(|value| !value.trim().is_empty())
}

fn job_id(given: &Option<OsString>) -> Result<String> {
    let id = given.as_ref().map(|id| id.to_string_lossy().into_owned()).or(Launch::current().job);
    match id.as_deref().map(str::trim) {
        None | Some("") => bail!("no scheduler has named the job; give its id, as in: smitap job begin 1234"),
        Some(id) if id.len() > MAX_ID_BYTES => bail!("a job's id has at most {MAX_ID_BYTES} bytes"),
        Some(id) => Ok(id.into()),
    }
}

fn devices_of_job(args: &Begin, node: &Smitap) -> Result<Vec<usize>> {
    // Slurm tells the prolog of a job without GPUs nothing, which elsewhere means all of them.
    let has_none = variable("SLURM_SCRIPT_CONTEXT").is_some()
        && GPU_VARIABLES.iter().all(|name| variable(name).is_none());
    Ok(match args.gpus.clone().or(variable("SMITAP_GPUS")) {
        Some(list) => node.listed(&list)?,
        None if has_none => Vec::new(),
        None => node.visible()?,
    })
}

fn begin(args: &Begin, global: &Global) -> Result<()> {
    let (id, node, ledger) = (job_id(&args.id)?, global.open()?, Ledger::from_environment());
    let (devices, job) = (node.devices(), devices_of_job(args, &node)?);
    let owners: BTreeSet<_> = job.iter().map(|&device| devices[device].package_owner).collect();
    let held = |(&owner, watched): (&usize, Result<Checkpoints, String>)| {
        let members =
            devices.iter().filter(|device| device.package_owner == owner).map(|device| device.index);
        let (own, others) = members.partition(|device| job.contains(device));
        let pci = devices[owner].pci.to_string();
        if let Err(reason) = &watched {
            warn(&format!("job {id} will have no joules for {pci}: {reason}"));
        }
        let rated_watts = watched.as_ref().map_or(0, |watched| watched.rated_watts);
        Held {
            pci,
            devices: own,
            others,
            overlapped: false,
            rated_watts,
            begin: watched.map(|watched| watched.last),
        }
    };
    let packages = owners.iter().zip(watch(&node, owners.iter().copied())).map(held).collect();
    let user = args.user.as_ref().map(|user| user.to_string_lossy().into_owned());
    let user = user.or_else(|| ["SLURM_JOB_USER", "SLURM_JOB_UID", "USER"].into_iter().find_map(variable));
    let mut entry = Entry {
        id,
        user: user.unwrap_or_default(),
        boot: boot_of(&node),
        time_ns: now_ns(),
        unix_s: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64(),
        packages,
        host: host::begin(&node, &job),
    };

    let _lock = ledger.lock()?;
    let (running, earlier): (Vec<_>, _) =
        ledger.entries().into_iter().partition(|other| other.boot == entry.boot);
    if running.iter().any(|other| other.id == entry.id) {
        bail!("job {} has begun already, and counts from then", entry.id);
    }
    // Jobs that a reboot has ended would otherwise pile up.
    earlier.iter().for_each(|other| drop(ledger.take(&other.id)));
    for mut other in running {
        mark_overlaps(&mut entry, &mut other);
        ledger.store(&other)?;
    }
    ledger.store(&entry)
}

/// Marks the packages that both jobs have, and the host's counters, as shared.
fn mark_overlaps(one: &mut Entry, other: &mut Entry) {
    one.host.iter_mut().chain(&mut other.host).for_each(|counter| counter.shared = true);
    for held in &mut one.packages {
        if let Some(same) = other.packages.iter_mut().find(|same| same.pci == held.pci) {
            (held.overlapped, same.overlapped) = (true, true);
        }
    }
}

/// A line of the jobs' log.
#[derive(Serialize)]
struct Record<S> {
    #[serde(flatten)]
    summary: S,
    job: String,
    user: Option<String>,
    end_unix_s: u64,
}

fn end(args: &End, global: &Global) -> Result<()> {
    let (id, ledger, node) = (job_id(&args.id)?, Ledger::from_environment(), global.open());
    // A scheduler that kills a job's cgroup also kills the watchdog of the job's settings.
    let undone = node.as_ref().map(|node| restore_abandoned_settings(node)).unwrap_or_default();
    let entry = ledger.lock().and_then(|_lock| ledger.take(&id));
    let user = entry.as_ref().ok().map(|entry| entry.user.clone());
    let mut summary = entry.and_then(|entry| account(&entry, &node?)).unwrap_or_else(|error| {
        let mut summary = Summary::default();
        (summary.energy, summary.warnings) = (Energy::lost(), vec![format!("{error:#}")]);
        summary
    });
    summary.warnings.extend(undone);
    let mut run = RunSummary::default();
    (run.job, run.elapsed_s, run.energy, run.complete) =
        (Some(id.clone()), summary.elapsed_s, summary.energy, summary.complete);
    summary.runs = vec![run];

    let text = if args.format.content(global) == Content::Json {
        // One line, so that the epilogs of several jobs can append to one log.
        let end_unix_s = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        serde_json::to_string(&Record { summary: SummaryRecord::new(&summary), job: id, user, end_unix_s })?
            + "\n"
    } else {
        args.format.render(&summary, global, false)?
    };
    io::stdout().write_all(text.as_bytes()).context("cannot write the summary")
}

fn account(entry: &Entry, node: &Smitap) -> Result<Summary> {
    if entry.boot != boot_of(node) {
        bail!("the node has been rebooted since the job's begin");
    }
    let mut summary = Summary::default();
    summary.elapsed_s = now_ns().saturating_sub(entry.time_ns) as f64 / 1e9;
    (summary.simulated, summary.samples) = (node.is_simulated(), 2);
    (summary.domains, summary.warnings) = host::end(node, &entry.host);
    let present = entry.packages.iter().filter_map(|held| Some(held.owner(node)?.index));
    let mut ends = watch(node, present).into_iter();
    for held in &entry.packages {
        let owner = held.owner(node);
        let end = owner.and_then(|_| ends.next()).unwrap_or_else(|| Err("it is gone".into()));
        let used = held.begin.clone().and(end).and_then(|end| {
            let used = held.energy_until(&end.first).filter(|(energy, _)| energy.joules().is_some());
            used.ok_or_else(|| "it has been reset, or its counter has stopped or jumped".into())
        });
        let (energy, ns) = used.unwrap_or_else(|reason| {
            summary.warnings.push(format!("{} has no joules: {reason}", held.pci));
            (Energy::lost(), 0)
        });
        summary.energy.add(energy);
        let mut package = PackageSummary::default();
        (package.host, package.pci) = (Launch::current().host, held.pci.clone());
        (package.owner, package.name) =
            owner.map(|owner| (owner.index, owner.name.clone())).unwrap_or_default();
        (package.devices, package.shared_with) = (held.devices.clone(), held.others.clone());
        (package.elapsed_s, package.energy) = (ns as f64 / 1e9, energy);
        summary.packages.push(package);
    }
    summary.complete = !summary.energy.verdict().has(Verdict::INTERRUPTED);
    summary.warnings.extend(entry.packages.is_empty().then(|| "the job had no GPU".into()));
    Ok(summary)
}
