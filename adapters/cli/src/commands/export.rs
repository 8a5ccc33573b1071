//! `smitap export`

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use smitap::job::{CallRow, Rows, SampleRow};
use smitap_regions::frame::Header;
use smitap_trace::output::content::Content;
use smitap_trace::output::file::PendingFile;

use super::report::warn;
use crate::global::{Global, Usage};
use crate::interval::parse_interval;
use crate::render::rows::{Cell, RowWriter};

const SAMPLE_COLUMNS: [&str; 9] =
    ["host", "time_ns", "event", "device", "value", "unit", "status", "source", "unix_ns"];
const CALL_COLUMNS: [&str; 11] = [
    "host",
    "rank",
    "name",
    "begin_ns",
    "end_ns",
    "energy_j",
    "quality",
    "calls",
    "unfinished",
    "pid",
    "unix_ns",
];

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
    columns: &'static [&'static str],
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
            self.writer = Some(match self.content {
                Content::JsonLines => RowWriter::json_lines(Finishing(file), self.columns),
                _ => RowWriter::csv(Finishing(file), self.columns)?,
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
    let columns = if args.what == What::Samples { &SAMPLE_COLUMNS[..] } else { &CALL_COLUMNS };
    let file = PendingFile::open(&args.output, content, &inputs)?;
    let mut output = Output { waiting: Some(file), writer: None, content, columns };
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
                output.writer()?.row(&sample(row))
            } else {
                Ok(())
            }
        }),
        (Ok(file), What::Regions) => rows.calls(&name, file, |row| {
            if args.includes(row.header, row.begin_ns, row.end_ns) {
                output.writer()?.row(&call(row))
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

fn sample<'a>(row: &SampleRow<'a>) -> [Cell<'a>; SAMPLE_COLUMNS.len()] {
    [
        Cell::text(&row.header.launch.host),
        Cell::integer(row.time_ns),
        Cell::text(&row.column.event),
        Cell::Integer(row.column.device.map(|device| device as i128)),
        Cell::Integer(row.reading.value().map(i128::from)),
        Cell::text(&row.column.unit),
        Cell::text(row.reading.status().name()),
        Cell::Text(row.column.source.as_deref().or(row.header.simulated.then_some("sim"))),
        Cell::integer(row.unix_ns),
    ]
}

fn call<'a>(row: &CallRow<'a>) -> [Cell<'a>; CALL_COLUMNS.len()] {
    [
        Cell::text(&row.header.launch.host),
        Cell::Integer(row.rank.map(i128::from)),
        Cell::text(row.name),
        Cell::integer(row.begin_ns),
        Cell::integer(row.end_ns),
        // Digits below a microjoule come from adding floats, not from the sensor.
        Cell::Real(row.energy.joules().map(|joules| (joules * 1e6).round() / 1e6)),
        Cell::text(row.energy.quality()),
        Cell::integer(row.calls),
        Cell::Flag(row.unfinished),
        Cell::integer(row.pid),
        Cell::integer(row.unix_ns),
    ]
}
