//! `smitap record`

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use smitap::job::Launch;
use smitap::trace::Content;

use super::report::{headline, warn};
use super::stat::{Measurement, Outcome, exit_like};
use crate::global::Global;

#[derive(clap::Args)]
pub struct Args {
    /// The trace to write; %h is the host, %r the rank, %j the job, %s the step and %p the process
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    measurement: Measurement,
}

pub fn run(args: &Args, global: &Global) -> Result<ExitCode> {
    let launch = Launch::current();
    let file = args.measurement.reserve(global, &args.output, Content::Trace)?;
    let path = file.path().display().to_string();
    let Some(Outcome { summary, status, trace_is_whole, kept }) = args.measurement.run(global, Some(file))?
    else {
        return Ok(ExitCode::from(127));
    };
    let format = &args.measurement.format;
    // The tables of many ranks would only run into one another.
    if !(launch.is_parallel() && format.is_table(global)) {
        io::stderr()
            .write_all(
                format
                    .render_with(&summary, &args.measurement.events, global, io::stderr().is_terminal())?
                    .as_bytes(),
            )
            .ok();
    }
    if format.is_table(global) && trace_is_whole {
        let figures = if launch.is_parallel() { format!(": {}", headline(&summary)) } else { String::new() };
        let kept =
            kept.map(|kept| format!("; the earlier trace is now {}", kept.display())).unwrap_or_default();
        warn(&format!("wrote {path}{figures}{kept}"));
    }
    // A failed write leaves the status alone, since a launcher would answer a failure by killing the other ranks.
    Ok(exit_like(status))
}
