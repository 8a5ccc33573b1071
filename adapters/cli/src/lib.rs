//! The `smitap` command. It is a library so that the Python package can carry it, and is no stable interface.

mod commands;
mod deadline;
mod experiment;
mod global;
mod help;
mod hints;
mod inherited;
mod interval;
mod kernels;
mod monitor;
mod progress;
mod render;
mod scope;
mod sheet;
mod trace_files;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use commands::{
    compare, devices, doctor, export, health, job, list, manual, metrics, ps, read, record, report, serve,
    stat, top, watch, write,
};
use global::{Global, Usage};
pub use inherited::before_runtime;
// The fuzz target of profilers' files needs these two.
pub use kernels::{Profiles, read_profile};
pub use render::summary::footprint::Site;
use smitap::Error;

/// AMD GPU telemetry as named events.
#[derive(Parser)]
#[command(name = "smitap", version, after_help = "No GPU at hand? Try: smitap --sim mi300x watch")]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show the GPUs
    Devices,
    /// Show the events that exist here
    List(list::Args),
    /// Read events once
    Read(read::Args),
    /// Read events over time
    Watch(watch::Args),
    /// Show the GPUs, their history, findings and processes on a live screen
    Top(top::Args),
    /// Show the processes that use each GPU
    Ps,
    /// Check whether this node is fit for a job; the exit status is 1 if it is not
    Health(health::Args),
    /// Set a control, such as the power cap
    Write(write::Args),
    /// Show what was found and what is missing, and check what smitap assumes about the GPUs
    Doctor(doctor::Args),
    /// Serve Prometheus metrics at /metrics
    Serve(serve::Args),
    /// Account for a job's energy, from a scheduler's prolog and epilog
    #[command(subcommand)]
    Job(job::Command),
    /// Check and evaluate rocprofiler's counter formulas
    Metrics(metrics::Args),
    /// Run a command, and show its energy and statistics
    Stat(stat::Args),
    /// Run a command, and write a Perfetto trace
    Record(record::Args),
    /// Show the summary of one or many traces
    Report(report::Args),
    /// Compare the energy and time of two traces or JSON summaries
    Compare(compare::Args),
    /// Write the samples, calls or totals of traces as CSV, JSON Lines or Parquet
    Export(export::Args),
    /// Print a shell's completion script
    Completions(manual::Completions),
    /// Write the man pages into a folder
    Man(manual::Man),
}

fn is_usage(error: &anyhow::Error) -> bool {
    use Error::*;
    error.is::<Usage>()
        || matches!(
            error.downcast_ref(),
            Some(
                Option(_)
                    | MalformedName(_)
                    | UnknownName { .. }
                    | UnknownDevice(_)
                    | TooManyEvents
                    | ReadOnly(_)
                    | OutOfRange { .. }
            )
        )
}

/// Of a global option, clap drops the values before the command if there are any after it. So each command
/// gets a `--define` of its own, and the two lists are joined.
fn parse_arguments(arguments: &[OsString]) -> Cli {
    let root = Cli::command();
    let define: Vec<_> = root.get_arguments().filter(|option| option.get_id() == "define").cloned().collect();
    let root = || help::grouped(Cli::command()).mut_subcommands(|command| command.args(&define));
    let matches = root().try_get_matches_from(arguments).unwrap_or_else(|error| {
        // Not even a mistyped option may fail a prolog, which would drain the node.
        let partial = root().ignore_errors(true).try_get_matches_from(arguments).unwrap_or_default();
        if partial.subcommand().is_some_and(|(name, inner)| name == "job" && inner.subcommand().is_some()) {
            let _ = error.print();
            std::process::exit(0);
        }
        error.exit()
    });
    let mut cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let later = matches.subcommand().and_then(|(_, command)| command.get_many::<String>("define"));
    cli.global.define.extend(later.into_iter().flatten().cloned());
    cli
}

/// A summary as `smitap report --json` prints it.
pub fn summary_json(summary: &smitap::job::Summary, site: Site) -> String {
    serde_json::to_string(&render::summary::record::SummaryRecord::at_site(summary, site))
        .expect("its keys are text")
}

/// Runs the command. The first argument is the program's name, and the process must exit afterwards.
pub fn main(arguments: Vec<OsString>) -> ExitCode {
    let Cli { global, command } = parse_arguments(&arguments);
    let result = match command {
        Command::Devices => devices::run(&global),
        Command::List(args) => list::run(&args, &global),
        Command::Read(args) => read::run(&args, &global),
        Command::Watch(args) => watch::run(&args, &global),
        Command::Top(args) => top::run(&args, &global),
        Command::Ps => ps::run(&global),
        Command::Health(args) => health::run(&args, &global),
        Command::Write(args) => write::run(&args, &global),
        Command::Doctor(args) => doctor::run(&args, &global),
        Command::Serve(args) => serve::run(&args, &global),
        Command::Job(command) => job::run(command, global),
        Command::Metrics(args) => metrics::run(args, &global),
        Command::Stat(args) => stat::run(&args, &global),
        Command::Record(args) => record::run(&args, &global),
        Command::Report(args) => report::run(&args, &global),
        Command::Export(args) => export::run(&args, &global),
        Command::Compare(args) => compare::run(&args, &global),
        Command::Completions(args) => args.run(Cli::command()),
        Command::Man(args) => args.run(Cli::command()),
    };
    result.unwrap_or_else(|error| {
        // `smitap list | head` is no failure.
        let system = match error.downcast_ref() {
            Some(Error::System(_, cause)) => Some(cause),
            _ => error.downcast_ref::<io::Error>(),
        };
        if system.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        let _ = writeln!(io::stderr(), "{}", hints::message(&error));
        ExitCode::from(if is_usage(&error) { 2 } else { 1 })
    })
}
