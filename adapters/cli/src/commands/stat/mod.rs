//! `smitap stat`, and the measured run that it shares with `record`.

mod annotations;
mod child;
mod run;
mod series;
mod settings;
mod witness;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
pub use run::Measurement;
pub use series::{Repetition, Series, Sweep};

use super::report::{SiteOptions, warn};
use crate::global::Global;

#[derive(clap::Args)]
pub struct Args {
    /// Write the summary to this file, not to standard error; - is standard output; %h is the host, %r the rank, %j the job, %s the step
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    repetition: Repetition,
    #[command(flatten)]
    sweep: Sweep,
    #[command(flatten)]
    site: SiteOptions,
    #[command(flatten)]
    measurement: Measurement,
}

pub fn run(args: &Args, global: &Global) -> Result<ExitCode> {
    let (measurement, path) = (&args.measurement, args.output.as_deref());
    let format = measurement.format.at_site(&args.site)?.for_file(global, path);
    let file = path.map(|path| measurement.reserve(global, path, format.content(global))).transpose()?;
    let results = Series { global, measurement, sweep: &args.sweep, repetition: &args.repetition }
        .run(Vec::new(), |_, _| ())?;
    let for_terminal = file.is_none() && io::stderr().is_terminal();
    let Some(text) = results.render(&format, global, &measurement.events, for_terminal)? else {
        return Ok(results.exit());
    };
    let written =
        file.map(|file| file.write_whole(text.as_bytes()).inspect_err(|error| warn(&error.to_string())));
    // The run cannot be repeated for free, so a summary that the file did not take is shown.
    if written.is_none_or(|result| result.is_err()) {
        io::stderr().write_all(text.as_bytes()).ok();
    }
    Ok(results.exit())
}
