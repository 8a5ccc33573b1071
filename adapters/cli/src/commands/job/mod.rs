//! `smitap job begin` and `end`: a job's joules from a scheduler's prolog and epilog.

mod begin;
mod end;
mod host;
mod identity;
pub mod ledger;
mod share;
mod sums;
pub mod watch;

use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::Result;
use begin::Begin;
use end::End;

use super::report::warn;
use crate::global::Global;

/// A scheduler drains a node whose prolog hangs, so the command gives up after this long.
const DEADLINE: Duration = Duration::from_secs(10);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Note the energy counters of the job's GPUs, under SMITAP_JOBS_DIR or /run/smitap/jobs
    Begin(Begin),
    /// Show what the job has used since its begin
    End(End),
}

/// Always succeeds, because a scheduler drains a node whose prolog or epilog fails.
pub fn run(command: Command, global: Global) -> Result<ExitCode> {
    let (sender, receiver) = mpsc::channel();
    let work = move || {
        let result = match command {
            Command::Begin(args) => begin::run(&args, &global),
            Command::End(args) => end::run(&args, &global),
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
