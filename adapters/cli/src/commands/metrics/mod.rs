//! `smitap metrics`: rocprofiler's counter definitions and formulas, checked and evaluated without a GPU.

mod check;
mod counters;
mod eval;
mod long;
mod names;
mod panel;
mod program;
mod recording;
mod report;
mod tally;
mod yaml;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use counters::CounterDefinitions;
use names::Normalisation;
use recording::CounterRecording;

use crate::global::{Global, Usage};
use crate::render::text::plain;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the names that formulas use and an architecture does not define
    Check {
        #[command(flatten)]
        target: Target,
        /// rocprofiler-compute's panel files, or folders of them
        #[arg(value_name = "FORMULAS")]
        panels: Vec<PathBuf>,
    },
    /// Show an architecture's counters
    List {
        #[command(flatten)]
        target: Target,
    },
    /// Evaluate panels over recorded counters
    Eval {
        /// rocprofiler-sdk's counter_defs.yaml, to tell which missing counters the GPU does not have
        #[arg(long, value_name = "DEFS")]
        counters: Option<PathBuf>,
        /// The folder with pmc_perf.csv and sysinfo.csv
        #[arg(long, value_name = "FOLDER")]
        data: PathBuf,
        /// The architecture [default: gpu_arch in sysinfo.csv]
        #[arg(long, requires = "counters")]
        arch: Option<String>,
        /// What $denom divides by
        #[arg(short, long, value_name = "UNIT", default_value = "per_kernel")]
        normal_unit: Normalisation,
        /// rocprofiler-compute's panel files, or folders of them
        #[arg(value_name = "FORMULAS", required = true)]
        panels: Vec<PathBuf>,
    },
}

#[derive(clap::Args)]
struct Target {
    /// The architecture, such as gfx908
    #[arg(long)]
    arch: String,
    /// rocprofiler-sdk's counter_defs.yaml [default: the one under ROCM_PATH or /opt/rocm]
    #[arg(long, value_name = "DEFS")]
    counters: Option<PathBuf>,
}

impl Target {
    fn definitions(&self) -> Result<CounterDefinitions> {
        if let Some(path) = &self.counters {
            return CounterDefinitions::read(path);
        }
        let rocm = std::env::var_os("ROCM_PATH").map_or("/opt/rocm".into(), PathBuf::from);
        let installed = rocm.join("share/rocprofiler-sdk/counter_defs.yaml");
        anyhow::ensure!(
            installed.exists(),
            "there is no {}; name the file with --counters",
            installed.display()
        );
        CounterDefinitions::read(&installed)
    }
}

/// Exit status 1 means that `check` found a name, so input that cannot be used gives 2.
pub fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let is_closed_pipe = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    execute(args.command, global.json).map_err(|error| match error.downcast_ref() {
        Some(cause) if is_closed_pipe(cause) => error,
        _ => Usage(plain(&format!("{error:#}"))).into(),
    })
}

fn execute(command: Command, json: bool) -> Result<ExitCode> {
    match command {
        Command::Check { target, panels } => {
            let definitions = target.definitions()?;
            let counters = definitions.architecture(&target.arch)?;
            let metrics = panel::read_all(&panels)?;
            let uses = check::check(&definitions, counters, &metrics);
            report::undefined_names(&uses, &definitions, &target.arch, json)?;
            return Ok(if uses.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE });
        }
        Command::List { target } => {
            report::counters(target.definitions()?.architecture(&target.arch)?, json)?
        }
        Command::Eval { counters, data, arch, normal_unit, panels } => {
            let metrics = panel::read_all(&panels)?;
            let mut recording = CounterRecording::open(&data)?;
            let definitions = counters.as_deref().map(CounterDefinitions::read).transpose()?;
            let known = definitions.as_ref().zip(arch.or(recording.architecture()?));
            let counters = known.map(|(definitions, arch)| definitions.architecture(&arch)).transpose()?;
            let outcomes = eval::evaluate(metrics, &mut recording, normal_unit)?;
            report::outcomes(&outcomes, counters, normal_unit, json)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
