//! `smitap record`

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use smitap::job::Launch;
use smitap_trace::output::content::Content;

use super::report::{SiteOptions, headline, warn};
use super::stat::{Measurement, Repetition, Series, Sweep};
use crate::global::{Global, Usage};

#[derive(clap::Args)]
pub struct Args {
    /// The trace to write; %h is the host, %r the rank, %j the job, %s the step and %p the process. A sweep writes run-400W.pftrace and so on for run.pftrace
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    sweep: Sweep,
    #[command(flatten)]
    site: SiteOptions,
    #[command(flatten)]
    measurement: Measurement,
}

/// The name of each point's trace.
fn names(args: &Args) -> Result<Vec<PathBuf>> {
    let (output, combinations) = (&args.output, args.sweep.combinations()?);
    if combinations.len() == 1 {
        return Ok(vec![output.clone()]);
    } else if output == Path::new("-")
        || output.starts_with("/dev/fd")
        || output.exists() && !output.is_file()
        || output.parent() == Some(Path::new("/dev"))
    {
        bail!(Usage(
            "a sweep writes a trace for each point, so -o must name a file, such as run.pftrace".into()
        ));
    }
    let name = |slug: String| {
        let mut name = output.file_stem().unwrap_or_default().to_owned();
        name.push(format!("-{slug}"));
        output.extension().into_iter().for_each(|extension| name.extend([".".as_ref(), extension]));
        output.with_file_name(name)
    };
    Ok(combinations.iter().map(|combination| name(combination.slug())).collect())
}

pub fn run(args: &Args, global: &Global) -> Result<ExitCode> {
    let (measurement, is_parallel) = (&args.measurement, Launch::current().is_parallel());
    let format = measurement.format.at_site(&args.site)?;
    let files = names(args)?
        .iter()
        .map(|name| measurement.reserve(global, name, Content::Trace))
        .collect::<Result<_>>()?;
    let mut messages = Vec::new();
    let series = Series { global, measurement, sweep: &args.sweep, repetition: &Repetition::default() };
    let results = series.run(files, |outcome, path| {
        let figures = if is_parallel { format!(": {}", headline(&outcome.summary)) } else { String::new() };
        let kept = outcome.kept.as_ref().map(|kept| format!("; the earlier trace is now {}", kept.display()));
        let message =
            |path: PathBuf| format!("wrote {}{figures}{}", path.display(), kept.unwrap_or_default());
        messages.extend(path.filter(|_| outcome.trace_is_whole).map(message));
    })?;
    let is_table = format.is_table(global);
    // The tables of many ranks would only run into one another.
    if !(is_parallel && is_table) {
        let text = results.render(&format, global, &measurement.events, io::stderr().is_terminal())?;
        io::stderr().write_all(text.unwrap_or_default().as_bytes()).ok();
    }
    messages.iter().filter(|_| is_table).for_each(|message| warn(message));
    // A failed write leaves the status alone, since a launcher would answer a failure by killing the other ranks.
    Ok(results.exit())
}
