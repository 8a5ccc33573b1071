//! All the runs that one command line asks for: the idle baseline, the warm-up, and the repeats of each point.

use std::io::{self, IsTerminal, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use smitap::job::Summary;
use smitap::{Settings, SettingsGuard};
use smitap_trace::output::content::Content;
use smitap_trace::output::file::PendingFile;

use super::child::{Relay, ending_signal, exit_like, status_number};
use super::run::{Measurement, RunResult, Stage};
use super::settings::{Choices, Combination, combinations, parse_choices, simulation_options};
use crate::commands::report::{FormatOption, warn};
use crate::experiment::repeats::Idle;
use crate::experiment::sweep::{Experiment, turns};
use crate::global::{Global, Usage};
use crate::render::experiment::{plot, record, table};
use crate::render::summary::layout::digits;
use crate::render::summary::record::{SummaryRecord, json_text};

const MAX_RUNS: i64 = 100_000;
/// Above this mean activity, in percent, a GPU was not idle.
const IDLE_ACTIVITY: f64 = 5.0;

/// The options of `stat` and `record`.
#[derive(clap::Args)]
pub struct Sweep {
    /// Set a control for this run only, such as power_cap=400W or clk_sys_limit=1500MHz; several values make a sweep; may be repeated
    #[arg(long, value_name = "NAME=VALUE[,VALUE]...", value_parser = parse_choices)]
    set: Vec<Choices>,
    /// Draw a sweep's energy against its time
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
}

/// The options of `stat` alone.
#[derive(clap::Args, Default)]
pub struct Repetition {
    /// Run the command N times, and show means with their 95 % intervals
    #[arg(short, long = "repeat", visible_alias = "runs", value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MAX_RUNS))]
    repeats: Option<u32>,
    /// First run the command N times without counting them
    #[arg(short, long, value_name = "N", default_value_t = 0, hide_default_value = true, value_parser = clap::value_parser!(u32).range(0..=MAX_RUNS))]
    warmup: u32,
    /// First measure the idle node for this long, and show the energy above that
    #[arg(long, value_name = "TIME", num_args = 0..=1, default_missing_value = "5s", value_parser = parse_idle)]
    idle: Option<Duration>,
}

fn parse_idle(text: &str) -> Result<Duration, String> {
    Some(crate::interval::parse_interval(text)?)
        .filter(|time| !time.is_zero())
        .ok_or("it must be more than 0".into())
}

/// What the runs gave.
pub struct Results {
    /// The last run that counts, or else the one that failed. None if the command never started.
    last: Option<Summary>,
    experiment: Experiment,
    status: ExitStatus,
}

fn exited(code: i32) -> ExitStatus {
    ExitStatus::from_raw(code << 8)
}

/// One command line's runs.
pub struct Series<'a> {
    pub global: &'a Global,
    pub measurement: &'a Measurement,
    pub sweep: &'a Sweep,
    pub repetition: &'a Repetition,
}

impl Sweep {
    pub fn combinations(&self) -> Result<Vec<Combination<'_>>> {
        combinations(&self.set)
    }
}

impl Series<'_> {
    /// `traces` has a file for each point, or none. `done` is told of each run, with its trace's name.
    pub fn run(
        &self,
        traces: Vec<PendingFile>,
        done: impl FnMut(&RunResult, Option<PathBuf>),
    ) -> Result<Results> {
        let Self { global, measurement, sweep, repetition } = *self;
        let combinations = sweep.combinations()?;
        if sweep.plot.is_some() && combinations.len() < 2 {
            bail!(Usage(
                "--plot draws a sweep, such as --set power_cap=300W,400W; smitap report --plot draws a trace"
                    .into()
            ));
        }
        let plot =
            sweep.plot.as_ref().map(|path| measurement.reserve(global, path, Content::Plot)).transpose()?;
        let node = global.open()?;
        if !sweep.set.is_empty() {
            smitap_node::gpus::restore_abandoned_settings(&node).iter().for_each(|line| warn(line));
        }
        let checked = combinations.iter().map(|combination| combination.check(&node, measurement.gpus()));
        let (settings, points) = checked.collect::<Result<(Vec<_>, Vec<_>)>>()?;
        let experiment = Experiment {
            points,
            planned: repetition.repeats,
            warmup: repetition.warmup,
            ..Default::default()
        };
        let mut results = Results { last: None, experiment, status: exited(0) };
        let mut warnings = Vec::new();
        if let Some(time) = repetition.idle {
            progress(&format!("measuring the idle node for {}", humantime::format_duration(time)));
            let idle = measurement.idle(&node, time)?;
            warnings.extend(busy_while_idle(&idle));
            results.experiment.idle = Some(Idle(idle));
        }

        let relay = Relay::new().context("cannot watch for signals")?;
        let load_option = node.simulation().and_then(smitap_sim::share_load).unwrap_or_default();
        let mut stage = Stage { node, relay, load_option, simulation_options: String::new() };
        let mut guard = settings[0].apply()?;
        if let Some(error) = smitap_node::read::guard::unsaved(&guard) {
            warn(&format!(
                "{error}; a kill of the whole cgroup would leave the settings (SMITAP_SETTINGS_DIR names another folder)"
            ));
        }
        if let Err(error) = self.take_turns(&mut stage, &mut guard, &settings, traces, &mut results, done) {
            if results.last.is_none() {
                return Err(error);
            }
            (results.experiment.stopped, results.status) = (Some(format!("{error:#}")), exited(1));
        }
        if let Err(error) = guard.restore() {
            warn(&format!("{error}; it is tried again for 30 s"));
            results.status = if results.status.success() { exited(1) } else { results.status };
        }

        if let Some(last) = &mut results.last {
            last.warnings.extend(warnings.into_iter().chain(results.experiment.stopped.clone()));
            if let Some(file) = plot {
                let drawing = plot::render(&results.experiment, last.simulated)?;
                file.write_whole(drawing.as_bytes()).unwrap_or_else(|error| warn(&error.to_string()));
            }
        }
        Ok(results)
    }

    fn take_turns(
        &self,
        stage: &mut Stage,
        guard: &mut SettingsGuard,
        settings: &[Settings],
        traces: Vec<PendingFile>,
        results: &mut Results,
        mut done: impl FnMut(&RunResult, Option<PathBuf>),
    ) -> Result<()> {
        let Results { last, experiment, status } = results;
        let (warmup, rounds) = (experiment.warmup, experiment.planned.unwrap_or(1));
        let [warm_runs, counted_runs] = [warmup, rounds].map(|rounds| rounds as usize * settings.len());
        let (all_runs, start) = (warm_runs + counted_runs, Instant::now());
        let (mut traces, mut in_force, mut input) = (traces.into_iter(), 0, Input::new(all_runs));
        for (number, point) in turns(settings.len(), warmup).chain(turns(settings.len(), rounds)).enumerate()
        {
            let name = match number.checked_sub(warm_runs) {
                Some(counted) => format!("run {} of {counted_runs}", counted + 1),
                None => format!("warm-up run {} of {warm_runs}", number + 1),
            };
            let name = if experiment.is_sweep() {
                format!("{name} ({})", experiment.points[point].label)
            } else {
                name
            };
            if let Some(signal) = ending_signal() {
                (experiment.stopped, *status) =
                    (Some(format!("a signal came before {name}")), ExitStatus::from_raw(signal));
                break;
            }
            if all_runs > 1 {
                let so_far = experiment.points[point]
                    .repeats
                    .total
                    .joules
                    .mean()
                    .map(|joules| format!("; {} J so far", digits(joules)));
                let left = (number > 0)
                    .then(|| start.elapsed().as_secs_f64() / number as f64 * (all_runs - number) as f64);
                let left = left.map(|seconds| {
                    format!(
                        "; about {} left",
                        humantime::format_duration(Duration::from_secs(seconds.ceil() as u64))
                    )
                });
                progress(&format!("{name}{}{}", so_far.unwrap_or_default(), left.unwrap_or_default()));
            }
            if std::mem::replace(&mut in_force, point) != point {
                guard.switch_to(&settings[point]).with_context(|| format!("{name} could not start"))?;
            }
            stage.simulation_options = simulation_options(&settings[point]) + &stage.load_option;
            input.rewind();

            let trace = traces.next();
            let path = trace.as_ref().map(|file| file.path().to_owned());
            let Some(outcome) = self.measurement.run(self.global, stage, trace)? else {
                (experiment.stopped, *status) = (Some(format!("{name} could not start")), exited(127));
                break;
            };
            done(&outcome, path);
            // A command that catches Ctrl-C may exit with 0, and has still been cut short.
            let cut_short = ending_signal().filter(|_| all_runs > 1 && outcome.status.success());
            *status = cut_short.map_or(outcome.status, ExitStatus::from_raw);
            if !status.success() {
                let is_alone = all_runs == 1 && experiment.planned.is_none();
                experiment.stopped = (!is_alone).then(|| {
                    format!("{name} ended with {status}, so it does not count and no more were made")
                });
                last.get_or_insert(outcome.summary);
                break;
            } else if number >= warm_runs {
                experiment.points[point].repeats.push(&outcome.summary, experiment.idle.as_ref());
                *last = Some(outcome.summary);
            }
        }
        Ok(())
    }
}

impl Results {
    /// None if the command never started. A table also has the statistics of the `named` events.
    pub fn render(
        &self,
        format: &FormatOption,
        global: &Global,
        named: &[String],
        for_terminal: bool,
    ) -> Result<Option<String>> {
        let run = |summary| format.render_with(summary, named, global, for_terminal);
        let (Some(last), experiment) = (&self.last, &self.experiment) else { return Ok(None) };
        let is_one_run = !experiment.is_sweep() && experiment.planned.is_none() && experiment.idle.is_none();
        // The last run that counts has succeeded, but the series has not if a later run stopped it.
        let record = || {
            let mut record = SummaryRecord::at_site(last, format.site);
            record.exit_status = Some(status_number(self.status));
            record
        };
        Ok(Some(match format.content(global) {
            _ if is_one_run => run(last)?,
            Content::Json => json_text(&record::ExperimentRecord::new(record(), last, experiment))?,
            Content::Csv => record::csv(&record(), last, experiment)?,
            _ => table::render(last, &run(last)?, experiment)?,
        }))
    }

    pub fn exit(&self) -> ExitCode {
        exit_like(self.status)
    }
}

/// Whole lines, since the command writes to the same terminal.
fn progress(text: &str) {
    if io::stderr().is_terminal() {
        warn(text);
    }
}

fn busy_while_idle(idle: &Summary) -> Option<String> {
    let activities = idle.events.iter().filter(|event| event.column.event == "activity");
    let (device, percent) = activities
        .filter_map(|event| event.column.device.zip(event.values.mean()))
        .max_by(|a, b| a.1.total_cmp(&b.1))?;
    (percent > IDLE_ACTIVITY).then(|| {
        format!("device {device} was {percent:.0} % busy during --idle, so the energy above idle is too low")
    })
}

/// Standard input, and the place in it at which every run starts if it is a file.
struct Input(Option<(std::fs::File, u64)>);

impl Input {
    fn new(runs: usize) -> Self {
        let file =
            io::stdin().as_fd().try_clone_to_owned().ok().filter(|_| runs > 1).map(std::fs::File::from);
        Self(file.and_then(|mut file| match file.stream_position() {
            Ok(start) => Some((file, start)),
            Err(_) => {
                if !file.is_terminal() && rustix::io::ioctl_fionread(&file).is_ok_and(|waiting| waiting > 0) {
                    warn("standard input is a pipe, which only the first run can read; redirect it from a file");
                }
                None
            }
        }))
    }

    fn rewind(&mut self) {
        self.0.iter_mut().for_each(|(file, start)| _ = file.seek(SeekFrom::Start(*start)));
    }
}
