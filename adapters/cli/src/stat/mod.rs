//! `smitap stat`, and the measured run that it shares with `record`.

mod child;
mod run;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use smitap::job::Launch;

pub use child::exit_like;
pub use run::{Measurement, Outcome};

use crate::Global;
use crate::report::warn;

#[derive(clap::Args)]
pub struct Args {
    /// Write the summary to this file, not to standard error; %h is the host, %r the rank, %j the job, %s the step
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    measurement: Measurement,
}

pub fn run(args: &Args, global: &Global) -> Result<ExitCode> {
    let file = args.output.as_deref().map(|pattern| Launch::current().reserve(pattern)).transpose()?;
    let Some(Outcome { summary, status, .. }) = args.measurement.run(global, None)? else {
        return Ok(ExitCode::from(127));
    };
    let text =
        args.measurement.format.render(&summary, global, file.is_none() && io::stderr().is_terminal())?;
    let written = file.map(|mut file| {
        let result = file.claim(false).and_then(|mut file| file.write_all(text.as_bytes()));
        result.inspect_err(|error| warn(&format!("cannot write {}: {error}", file.path().display())))
    });
    // The run cannot be repeated for free, so a summary that the file did not take is shown.
    if written.is_none_or(|result| result.is_err()) {
        io::stderr().write_all(text.as_bytes()).ok();
    }
    Ok(exit_like(status))
}
