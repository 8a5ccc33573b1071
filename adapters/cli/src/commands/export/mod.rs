//! `smitap export`

mod calls;
mod output;
mod samples;
mod totals;

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use output::Output;
use samples::SampleGroup;
use smitap::job::{Launch, Rows};
use smitap_regions::frame::Header;
use smitap_trace::job::Job;
use smitap_trace::output::content::Content;
use smitap_trace::output::file::PendingFile;

use super::report::warn;
use crate::global::{Global, Usage};
use crate::interval::parse_interval;
use crate::progress::{Progress, Watched};
use crate::render::stacks;
use crate::trace_files::{StoredTraces, files_of, threads};

#[derive(clap::Args)]
pub struct Args {
    /// Traces that `smitap record` or SMITAP_OUTPUT wrote, or folders of them
    #[arg(required = true, value_name = "TRACE")]
    files: Vec<PathBuf>,
    /// A row for each reading of each sample, for each call of a region, or for each package and region; or the
    /// call tree as folded stacks in microjoules, for flame-graph viewers
    #[arg(long, value_enum, ignore_case = true, default_value = "samples")]
    what: What,
    /// How to write the rows; --json means jsonl [default: what the output's name says, or csv]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// Leave out what lies before this time after the start of its trace, such as 10s
    #[arg(long, value_name = "TIME", value_parser = parse_interval)]
    from: Option<Duration>,
    /// Leave out what lies after this time
    #[arg(long, value_name = "TIME", value_parser = parse_interval)]
    to: Option<Duration>,
    /// The file to write; a name with %h, %r, %j, %s or %p is filled in as for `record`
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum What {
    Samples,
    Regions,
    Totals,
    Stacks,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Csv,
    Jsonl,
    Parquet,
}

impl Args {
    fn content(&self, global: &Global) -> Content {
        let named = [Content::CsvRows, Content::JsonLines, Content::Parquet].into_iter();
        match self.format {
            _ if self.what == What::Stacks => Content::Stacks,
            Some(Format::Csv) => Content::CsvRows,
            Some(Format::Jsonl) => Content::JsonLines,
            Some(Format::Parquet) => Content::Parquet,
            None if global.json => Content::JsonLines,
            None => named.into_iter().find(|content| content.suits(&self.output)).unwrap_or(Content::CsvRows),
        }
    }

    /// The output's name. One without a placeholder stays as it is, also under a launcher.
    fn output(&self) -> PathBuf {
        let filled = Launch::current().output_path(&self.output).ok();
        filled.filter(|_| self.output.to_string_lossy().contains('%')).unwrap_or_else(|| self.output.clone())
    }

    /// Whether any of a span lies in the part that was asked for.
    #[inline]
    fn includes(&self, header: &Header, begin_ns: u64, end_ns: u64) -> bool {
        let elapsed = |ns: u64| Duration::from_nanos(ns.saturating_sub(header.start_ns));
        self.from.is_none_or(|from| elapsed(end_ns) >= from)
            && self.to.is_none_or(|to| elapsed(begin_ns) <= to)
    }
}

/// How many traces have been read, and whether any file was cut, damaged or no trace.
struct Outcome {
    traces: usize,
    is_incomplete: bool,
}

pub fn run(args: &Args, global: &Global) -> Result<ExitCode> {
    if args.from.zip(args.to).is_some_and(|(from, to)| from > to) {
        bail!(Usage("--from is later than --to; both count from the start of a trace".into()));
    }
    if matches!(args.what, What::Totals | What::Stacks) && args.from.or(args.to).is_some() {
        bail!(Usage("totals and stacks are those of whole traces, so --from and --to do not apply".into()));
    }
    if args.what == What::Stacks && (args.format.is_some() || global.json) {
        bail!(Usage("stacks have one format, so --format and --json do not apply".into()));
    }
    let (content, path, files) = (args.content(global), args.output(), files_of(&args.files));
    let file = PendingFile::open(&path, content, &files.iter().map(PathBuf::as_path).collect::<Vec<_>>())?;
    if content == Content::Parquet && file.is_standard_output() && io::stdout().is_terminal() {
        bail!(Usage("Parquet is not text; write it to a file, as in -o rows.parquet".into()));
    }
    let (mut output, context) = (Output::new(file, content), || format!("cannot write {}", path.display()));
    let progress = Progress::new("exporting", if path == Path::new("-") { &[] } else { &files });
    let outcome = match args.what {
        What::Totals => write_totals(&files, &progress, &mut output),
        What::Stacks => write_stacks(&files, &progress, &mut output),
        What::Regions => write_calls(args, &files, &progress, &mut output),
        What::Samples => write_samples(args, &files, &progress, &mut output),
    };
    let Outcome { traces, is_incomplete } = outcome.with_context(context)?;
    if traces == 0 {
        bail!("there is no trace to export");
    }
    let finished = match args.what {
        What::Samples => output.finish::<samples::SampleRecord>(),
        What::Regions => output.finish::<calls::CallRecord>(),
        What::Stacks => Ok(()),
        What::Totals => output.finish::<totals::TotalRecord>(),
    };
    finished.with_context(context)?;
    // As for `report`, a lone cut trace is all there is to know of its run.
    let alone = files.len() == 1 && traces == 1;
    Ok(if is_incomplete && !alone { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn write_calls(
    args: &Args,
    files: &[PathBuf],
    progress: &Progress,
    output: &mut Output,
) -> io::Result<Outcome> {
    let mut rows = Rows::default();
    rows.calls_of(&StoredTraces::all(files, progress), |row| {
        if args.includes(row.header, row.begin_ns, row.end_ns) { calls::write(output, row) } else { Ok(()) }
    })?;
    rows.warnings.iter().for_each(|warning| warn(warning));
    Ok(Outcome { traces: rows.traces, is_incomplete: rows.incomplete })
}

fn write_stacks(files: &[PathBuf], progress: &Progress, output: &mut Output) -> io::Result<Outcome> {
    let summary = Job::on_threads(&StoredTraces::all(files, progress), threads()).into_summary();
    summary.warnings.iter().for_each(|warning| warn(warning));
    if summary.traces > 0 {
        output.write_whole(|out| stacks::write(out, &summary))?;
    }
    Ok(Outcome { traces: summary.traces, is_incomplete: !summary.complete })
}

fn write_samples(
    args: &Args,
    files: &[PathBuf],
    progress: &Progress,
    output: &mut Output,
) -> io::Result<Outcome> {
    let (mut rows, mut group) = (Rows::default(), SampleGroup::default());
    for path in files {
        let name = path.display().to_string();
        match File::open(path).map(|file| Watched(progress, file)) {
            Ok(file) => {
                rows.samples(&name, file, |row| match args.includes(row.header, row.time_ns, row.time_ns) {
                    true if output.is_parquet() => group.push(output, row),
                    true => samples::write(output, row),
                    false => Ok(()),
                })?
            }
            Err(error) => {
                rows.warnings.push(format!("{name}: {error}"));
                rows.incomplete = true;
            }
        }
        rows.warnings.drain(..).for_each(|warning| warn(&warning));
    }
    group.write(output)?;
    Ok(Outcome { traces: rows.traces, is_incomplete: rows.incomplete })
}

fn write_totals(files: &[PathBuf], progress: &Progress, output: &mut Output) -> io::Result<Outcome> {
    let files = StoredTraces::all(files, progress);
    let (mut traces, mut written) = (0, Ok(()));
    let faults = Job::in_parts(&files, threads(), |part| {
        traces += part.summary.traces;
        let host = &part.headers[0].launch.host;
        part.summary.warnings.iter().for_each(|warning| warn(&format!("{host}: {warning}")));
        if written.is_ok() {
            written = totals::write(output, &part);
        }
    });
    let faults = faults.summary();
    faults.warnings.iter().for_each(|warning| warn(warning));
    written.map(|()| Outcome { traces, is_incomplete: !faults.complete })
}
