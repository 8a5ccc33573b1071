//! `smitap export`

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use smitap::job::{CallRow, Rows, SampleRow};
use smitap_regions::frame::Header;
use smitap_trace::output::content::Content;
use smitap_trace::output::file::PendingFile;

use super::report::warn;
use crate::global::{Global, Usage};
use crate::interval::parse_interval;
use crate::render::rows::RowWriter;
use crate::render::summary::record::Figure;

#[derive(clap::Args)]
pub struct Args {
    /// Traces that `smitap record` or SMITAP_OUTPUT wrote
    #[arg(required = true, value_name = "TRACE")]
    files: Vec<PathBuf>,
    /// A row for each reading of each sample, or for each call of a region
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
    /// The file to write
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum What {
    Samples,
    Regions,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Csv,
    Jsonl,
}

impl Args {
    fn content(&self, global: &Global) -> Content {
        let is_named = Content::JsonLines.suits(&self.output) && !Content::CsvRows.suits(&self.output);
        match self.format {
            Some(Format::Jsonl) => Content::JsonLines,
            None if global.json || is_named => Content::JsonLines,
            _ => Content::CsvRows,
        }
    }

    /// Whether any of a span lies in the part that was asked for.
    fn includes(&self, header: &Header, begin_ns: u64, end_ns: u64) -> bool {
        let elapsed = |ns: u64| Duration::from_nanos(ns.saturating_sub(header.start_ns));
        self.from.is_none_or(|from| elapsed(end_ns) >= from)
            && self.to.is_none_or(|to| elapsed(begin_ns) <= to)
    }
}

/// The output, which stays as it was until there is something to write.
struct Output {
    waiting: Option<PendingFile>,
    writer: Option<RowWriter<Finishing>>,
    content: Content,
    what: What,
}

/// A claimed file, which a flush keeps for good.
struct Finishing(PendingFile);

impl Write for Finishing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.finish()
    }
}

impl Output {
    fn writer(&mut self) -> io::Result<&mut RowWriter<Finishing>> {
        if let Some(mut file) = self.waiting.take() {
            file.claim(false)?;
            self.writer = Some(match (self.content, self.what) {
                (Content::JsonLines, _) => RowWriter::json_lines(Finishing(file)),
                (_, What::Samples) => RowWriter::csv::<SampleRecord>(Finishing(file))?,
                (_, What::Regions) => RowWriter::csv::<CallRecord>(Finishing(file))?,
            });
        }
        self.writer.as_mut().ok_or_else(|| io::ErrorKind::NotConnected.into())
    }
}

pub fn run(args: &Args, global: &Global) -> Result<ExitCode> {
    if args.from.zip(args.to).is_some_and(|(from, to)| from > to) {
        bail!(Usage("--from is later than --to; both count from the start of a trace".into()));
    }
    let (content, inputs) =
        (args.content(global), args.files.iter().map(PathBuf::as_path).collect::<Vec<_>>());
    let file = PendingFile::open(&args.output, content, &inputs)?;
    let mut output = Output { waiting: Some(file), writer: None, content, what: args.what };
    let (mut rows, context) = (Rows::default(), || format!("cannot write {}", args.output.display()));
    for path in inputs {
        export(args, path, &mut rows, &mut output).with_context(context)?;
        rows.warnings.drain(..).for_each(|warning| warn(&warning));
    }
    if rows.traces == 0 {
        bail!("there is no trace to export");
    }
    output.writer().and_then(RowWriter::flush).with_context(context)?;
    // As for `report`, a lone cut trace is all there is to know of its run.
    let alone = args.files.len() == 1 && rows.traces == 1;
    Ok(if rows.incomplete && !alone { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn export(args: &Args, path: &Path, rows: &mut Rows, output: &mut Output) -> io::Result<()> {
    let name = path.display().to_string();
    match (File::open(path), args.what) {
        (Ok(file), What::Samples) => rows.samples(&name, file, |row| {
            if args.includes(row.header, row.time_ns, row.time_ns) {
                write_sample(output.writer()?, row)
            } else {
                Ok(())
            }
        }),
        (Ok(file), What::Regions) => rows.calls(&name, file, |row| {
            if args.includes(row.header, row.begin_ns, row.end_ns) {
                write_call(output.writer()?, row)
            } else {
                Ok(())
            }
        }),
        (Err(error), _) => {
            warn(&format!("{name}: {error}"));
            rows.incomplete = true;
            Ok(())
        }
    }
}

#[derive(Default, Serialize)]
struct SampleRecord<'a> {
    host: Cow<'a, str>,
    time_ns: u64,
    event: Cow<'a, str>,
    device: Option<usize>,
    value: Option<i64>,
    unit: Cow<'a, str>,
    status: &'static str,
    source: Option<Cow<'a, str>>,
    unix_ns: u64,
}

fn write_sample(writer: &mut RowWriter<Finishing>, row: &SampleRow) -> io::Result<()> {
    let source = row.column.source.as_deref().or(row.header.simulated.then_some("sim"));
    writer.row(&SampleRecord {
        host: writer.text(&row.header.launch.host),
        time_ns: row.time_ns,
        event: writer.text(&row.column.event),
        device: row.column.device,
        value: row.reading.value(),
        unit: writer.text(&row.column.unit),
        status: row.reading.status().name(),
        source: source.map(|source| writer.text(source)),
        unix_ns: row.unix_ns,
    })
}

#[derive(Default, Serialize)]
struct CallRecord<'a> {
    host: Cow<'a, str>,
    rank: Option<u32>,
    name: Cow<'a, str>,
    begin_ns: u64,
    end_ns: u64,
    energy_j: Option<f64>,
    quality: &'static str,
    calls: u64,
    unfinished: bool,
    pid: u32,
    unix_ns: u64,
    energy_low_j: Option<f64>,
    energy_high_j: Option<f64>,
}

fn write_call(writer: &mut RowWriter<Finishing>, row: &CallRow) -> io::Result<()> {
    let &CallRow { rank, begin_ns, end_ns, calls, unfinished, pid, unix_ns, .. } = row;
    let Figure { energy_j, energy_bounds_j, quality, .. } = row.energy.into();
    let [energy_low_j, energy_high_j] = [0, 1].map(|side| energy_bounds_j.map(|bounds| bounds[side]));
    let (host, name) = (writer.text(&row.header.launch.host), writer.text(row.name));
    writer.row(&CallRecord {
        host,
        rank,
        name,
        begin_ns,
        end_ns,
        energy_j,
        quality,
        calls,
        unfinished,
        pid,
        unix_ns,
        energy_low_j,
        energy_high_j,
    })
}
