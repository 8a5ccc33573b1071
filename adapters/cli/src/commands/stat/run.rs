//! Records the GPUs from before a command starts until after it has ended.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::fs::{Access, access};
use smitap::job::{Launch, Summary};
use smitap::{RegionOptions, Smitap};
use smitap_trace::command_line::without_secrets;
use smitap_trace::job::Job;
use smitap_trace::output::content::Content;
use smitap_trace::output::file::PendingFile;
use smitap_trace::plan::{Depth, RecordingPlan, default_period};
use smitap_trace::recorder::Destination;
use smitap_trace::recorder::Recorder;

use super::annotations::Annotations;
use super::child::{Relay, status_number};
use crate::commands::report::{FormatOption, warn};
use crate::global::Global;

#[derive(clap::Args)]
pub struct Measurement {
    /// An event to add to power, activity, temperature, memory and clocks; may be repeated
    #[arg(short, long = "event", value_name = "EVENT", value_delimiter = ',')]
    pub events: Vec<String>,
    /// The time between samples [default: 250ms for stat, 10ms for record] [env: SMITAP_INTERVAL]
    #[arg(short, long, value_parser = crate::interval::parse_interval)]
    interval: Option<Duration>,
    /// The devices to measure, such as 0,1,5-7, all, or local for this rank's [default: the job's] [env: SMITAP_GPUS]
    #[arg(long, value_name = "LIST")]
    gpus: Option<String>,
    #[command(flatten)]
    annotations: Annotations,
    #[command(flatten)]
    pub format: FormatOption,
    /// The command to run, with its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// What the runs of one command line share.
pub struct Stage {
    pub node: Smitap,
    pub relay: Relay,
    /// The option with which the command sets the load of a simulated node that smitap reads.
    pub load_option: String,
    /// That and the settings in force, as options for a simulated node.
    pub simulation_options: String,
}

pub struct RunResult {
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

    pub fn gpus(&self) -> Option<&str> {
        self.gpus.as_deref()
    }

    fn plan(&self, node: &Smitap, depth: Depth) -> Result<RecordingPlan> {
        let chosen = self.interval.map_or_else(RegionOptions::inherited_period, |period| Ok(Some(period)))?;
        let period = chosen.unwrap_or(default_period(depth));
        let mut plan = RecordingPlan::new(node, self.gpus(), depth, &self.events, period)?;
        plan.header.thins = chosen.is_none();
        plan.header.argv = without_secrets(&self.command);
        plan.header.command = Some(self.command[0].to_string_lossy().into_owned());
        Ok(plan)
    }

    /// Measures in the same way, with no command.
    pub fn idle(&self, node: &Smitap, time: Duration) -> Result<Summary> {
        let recorder = Recorder::start(node, self.plan(node, Depth::Summary)?, Job::default(), None)?;
        std::thread::sleep(time);
        recorder.finish()?;
        Ok(recorder.with_job(|job| std::mem::take(job).into_summary())?)
    }

    /// Gives nothing if the command cannot start, and has then said why.
    pub fn run(
        &self,
        global: &Global,
        stage: &mut Stage,
        trace: Option<PendingFile>,
    ) -> Result<Option<RunResult>> {
        let Stage { node: smitap, relay, simulation_options, .. } = stage;
        let plan = self.plan(smitap, if trace.is_some() { Depth::Timeline } else { Depth::Summary })?;

        let mut command = self.annotations.command(&self.command)?;
        // A program that uses regions then measures the same GPUs in the same way.
        command.envs(self.interval.map(|period| ("SMITAP_INTERVAL", format!("{}ns", period.as_nanos()))));
        command.envs(self.gpus.iter().map(|gpus| ("SMITAP_GPUS", gpus)));
        let sim =
            global.sim.clone().or_else(|| std::env::var("SMITAP_SIM").ok()).filter(|_| smitap.is_simulated());
        // A dump takes no options.
        let options = |sim: &String| if Path::new(sim).is_file() { "" } else { simulation_options.as_str() };
        command.envs(sim.iter().map(|sim| ("SMITAP_SIM", format!("{sim}{}", options(sim)))));

        if trace.as_ref().is_some_and(PendingFile::is_standard_output) {
            command.stdout(std::io::stderr());
        }

        let job = Job::default();
        let recorder = Recorder::start(smitap, plan, job, trace.map(|file| Destination { file, traces: 0 }))?;
        match recorder.variable() {
            Some((name, value)) => drop(command.env(name, value)),
            None => warn("regions will be left out, as the socket for them cannot be opened"),
        }
        let child = match relay.spawn(&mut command) {
            Ok(child) => child,
            Err(error) => {
                warn(&format!("cannot run {}: {error}", self.command[0].display()));
                return Ok(None);
            }
        };
        recorder.commit();
        let status = relay.wait(child).context("cannot wait for the command")?;
        let trace = recorder.finish_command(status_number(status));

        let kept = trace.as_ref().ok().and_then(|trace| Some(trace.as_ref()?.kept()?.to_owned()));
        if let Err(error) = &trace {
            warn(&format!("{error}; the trace is cut short, but the summary is whole"));
        }
        let summary = self.annotations.checked(recorder.with_job(|job| std::mem::take(job).into_summary())?);
        Ok(Some(RunResult { summary, status, trace_is_whole: trace.is_ok(), kept }))
    }
}
