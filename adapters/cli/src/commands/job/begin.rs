//! `smitap job begin`

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::time::SystemTime;

use anyhow::{Result, bail};
use smitap::{Smitap, now_ns};
use smitap_node::device::slurm::slurm_shares_no_gpu;

use super::identity::{Identity, IdentityOptions, variable};
use super::ledger::{Entry, Held, Ledger, boot_of, job_id};
use super::watch::{on_each, read_edge, watch};
use super::{host, share};
use crate::commands::report::warn;
use crate::global::Global;

/// The variables in which Slurm gives a prolog the job's GPUs.
const GPU_VARIABLES: [&str; 5] =
    ["SMITAP_GPUS", "SLURM_JOB_GPUS", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"];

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
    #[command(flatten)]
    identity: IdentityOptions,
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

/// Whether the job has its devices from a Slurm that shares none.
fn is_exclusive(args: &Begin) -> bool {
    let is_slurms = variable("SLURM_SCRIPT_CONTEXT").is_some()
        && args.gpus.is_none()
        && variable("SMITAP_GPUS").is_none();
    is_slurms && variable("SLURM_CONF").is_some_and(|file| slurm_shares_no_gpu(file.as_ref()))
}

/// Drops the jobs whose devices Slurm has given to a new one. Slurm waits for a job's epilog before it does that, so
/// theirs will never come. It is unknown when they ended, and so what their neighbours' shares are.
fn drop_ended(ledger: &Ledger, running: &mut Vec<Entry>, devices: &[usize]) {
    let has_ended =
        |job: &mut Entry| job.is_exclusive && job.devices().any(|device| devices.contains(device));
    for ended in running.extract_if(.., has_ended).collect::<Vec<_>>() {
        warn(&format!("job {} has ended without its epilog, and has no record", ended.id));
        drop(ledger.take(&ended.id));
        ended.packages.iter().for_each(|held| share::settle(running, &held.pci, None));
    }
}

/// The packages of these devices, whose counters are yet to be read.
fn packages_of(node: &Smitap, job: &[usize]) -> Vec<Held> {
    let devices = node.devices();
    let owners: BTreeSet<_> = job.iter().map(|&device| devices[device].package_owner).collect();
    let held = |owner: usize| {
        let members =
            devices.iter().filter(|device| device.package_owner == owner).map(|device| device.index);
        let (own, others) = members.partition(|device| job.contains(device));
        Held {
            pci: devices[owner].pci.to_string(),
            devices: own,
            others,
            overlapped: false,
            rated_watts: 0,
            begin: Err(String::new()),
            share: None,
            sums: Default::default(),
        }
    };
    owners.into_iter().map(held).collect()
}

pub fn run(args: &Begin, global: &Global) -> Result<()> {
    let (id, node, ledger) = (job_id(&args.id)?, global.open()?, Ledger::from_environment());
    let job = devices_of_job(args, &node)?;
    let mut packages = packages_of(&node, &job);
    let ratings = on_each(&node, packages.iter().map(Ok), watch);
    let user = args.user.as_ref().map(|user| user.to_string_lossy().into_owned());
    let user = user.or_else(|| ["SLURM_JOB_USER", "SLURM_JOB_UID", "USER"].into_iter().find_map(variable));
    let (boot, host, is_exclusive) = (boot_of(&node), host::begin(&node, &job), is_exclusive(args));

    let _lock = ledger.lock()?;
    let (mut running, earlier): (Vec<_>, _) = ledger.entries().into_iter().partition(|job| job.boot == boot);
    if running.iter().any(|other| other.id == id) {
        bail!("job {id} has begun already, and counts from then");
    }
    // Jobs that a reboot has ended would otherwise pile up.
    earlier.iter().for_each(|other| drop(ledger.take(&other.id)));
    if is_exclusive {
        drop_ended(&ledger, &mut running, &job);
    }
    // The counters are read under the lock, so that jobs begin and end in the order of their readings.
    let sound = packages.iter().zip(&ratings).map(|(held, rating)| rating.clone().map(|_| held));
    let edges = on_each(&node, sound, read_edge);
    for ((held, rating), edge) in packages.iter_mut().zip(ratings).zip(edges) {
        held.rated_watts = rating.unwrap_or(0);
        held.begin = edge.clone().map(|edge| edge.checkpoint);
        match edge {
            Ok(edge) => held.sums = edge.sums,
            Err(reason) => warn(&format!("job {id} will have no joules for {}: {reason}", held.pci)),
        }
    }
    running.push(Entry {
        id,
        user: user.unwrap_or_default(),
        identity: Identity::given(&args.identity).completed(),
        boot,
        time_ns: now_ns(),
        unix_s: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64(),
        packages: packages.clone(),
        host,
        is_exclusive,
    });
    packages.iter().for_each(|held| share::settle(&mut running, &held.pci, held.begin.as_ref().ok()));
    if running.len() > 1 {
        running.iter_mut().flat_map(|job| &mut job.host).for_each(|counter| counter.shared = true);
    }
    running.iter().try_for_each(|job| ledger.store(job))
}
