//! Records the GPUs from before a command starts until after it has ended.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::fs::{Access, access};
use smitap::job::{Job, Launch, Summary};
use smitap::trace::{Content, Depth, Destination, PendingFile};

use super::child::Relay;
use crate::commands::report::{FormatOption, Merged, warn};
use crate::global::Global;

#[derive(clap::Args)]
pub struct Measurement {
    /// An event to add to power, activity, temperature, memory and clocks; may be repeated
    #[arg(short, long = "event", value_name = "EVENT", value_delimiter = ',')]
    events: Vec<String>,
    /// The time between samples
    #[arg(short, long, default_value = "10ms", value_parser = crate::interval::parse_interval)]
    interval: Duration,
    /// The devices to measure, such as 0,1,5-7, all, or local for this rank's [default: the job's] [env: SMITAP_GPUS]
    #[arg(long, value_name = "LIST")]
    gpus: Option<String>,
    #[command(flatten)]
    pub format: FormatOption,
    /// The command to run, with its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub struct Outcome {
    pub summary: Summary,
    pub status: ExitStatus,
    /// Whether the trace, if there is one, was written in full.
    pub trace_is_whole: bool,
    /// The new name of the trace that had this one's name before.
    pub kept: Option<PathBuf>,
}

impl Measurement {
    /// Opens the run's output, which may not be a file that smitap or the command is about to read.
    pub fn reserve(&self, global: &Global, pattern: &Path, content: Content) -> Result<PendingFile> {
        // A bare word is more often the name of the run than of a file.
        let is_path = |word: &&OsString| word.as_encoded_bytes().iter().any(|byte| b"./".contains(byte));
        let own = global.input_files();
        // A program that cannot be run fails the start, which leaves the output alone.
        let is_runnable = access(&self.command[0], Access::EXEC_OK).is_ok();
        let words = self.command.iter().skip(usize::from(!is_runnable)).filter(is_path).map(Path::new);
        let inputs: Vec<_> =
            words.chain(own.iter().map(PathBuf::as_path)).chain([Path::new("/dev/stdin")]).collect();
        Ok(PendingFile::for_rank(&Launch::current(), pattern, content, &inputs)?)
    }

    /// Gives nothing if the command cannot start, and has then said why.
    pub fn run(&self, global: &Global, trace: Option<PendingFile>) -> Result<Option<Outcome>> {
        let depth = if trace.is_some() { Depth::Timeline } else { Depth::Summary };
        let smitap = global.open()?;
        let mut plan = smitap.plan_recording(self.gpus.as_deref(), depth, &self.events, self.interval)?;
        // Not its arguments: they may hold secrets, and traces get passed around.
        plan.header.command = Some(self.command[0].to_string_lossy().into_owned());

        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        // A program that uses regions then measures the same GPUs, and leaves its regions here.
        let folder = tempfile::Builder::new().prefix("smitap-regions-").tempdir();
        let folder = folder.inspect_err(|error| warn(&format!("regions will be left out: {error}"))).ok();
        command.envs(folder.iter().map(|folder| (smitap::REGIONS_DIR, folder.path())));
        command.envs(self.gpus.iter().map(|gpus| ("SMITAP_GPUS", gpus)));
        command.envs(global.sim.iter().map(|sim| ("SMITAP_SIM", sim)));

        if trace.as_ref().is_some_and(PendingFile::is_standard_output) {
            command.stdout(std::io::stderr());
        }

        let mut relay = Relay::new().context("cannot watch for signals")?;
        let destination = trace.map(|file| Destination { file, traces: 0, regions_only: false });
        let recorder = smitap.start_recording(plan, Job::default(), destination.into_iter().collect())?;
        let child = match relay.spawn(&mut command) {
            Ok(child) => child,
            Err(error) => {
                warn(&format!("cannot run {}: {error}", self.command[0].display()));
                return Ok(None);
            }
        };
        recorder.commit();
        let status = relay.wait(child).context("cannot wait for the command")?;
        let trace = recorder.finish();

        let mut job = recorder.with_job(std::mem::take)?;
        let regions = folder.as_ref().map(|folder| files_in(folder.path())).unwrap_or_default();
        if regions.len() == 1 {
            job.forget_calls();
        }
        regions.iter().filter_map(|path| File::open(path).ok()).for_each(|file| job.read("regions", file));
        let kept = trace.as_ref().ok().and_then(|trace| Some(trace.as_ref()?.kept()?.to_owned()));
        let written =
            trace.map_err(Into::into).and_then(|trace| trace.map_or(Ok(()), |file| append(file, &regions)));
        if let Err(error) = &written {
            warn(&format!("{error:#}; the trace is cut short, but the summary is whole"));
        }
        Ok(Some(Outcome { summary: job.summary(), status, trace_is_whole: written.is_ok(), kept }))
    }
}

/// The files that hold anything, by name, which is in the order in which their recordings began.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let written = entries.filter(|entry| entry.metadata().is_ok_and(|file| file.len() > 0));
    let mut files: Vec<_> = written.map(|entry| entry.path()).collect();
    files.sort();
    files
}

fn append(mut trace: PendingFile, files: &[PathBuf]) -> Result<()> {
    let context = format!("cannot write {}", trace.path().display());
    let mut merged = Merged { output: trace.claim(true)?, traces: 1 };
    files.iter().try_for_each(|file| merged.add(File::open(file)?, |_| Some(0))).context(context)
}
