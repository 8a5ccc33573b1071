//! `smitap report`, and the forms of the summary that `stat` and `record` print too.

mod merge;
mod profiles;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use merge::Merged;
use profiles::ProfileOptions;
use smitap::job::Summary;
use smitap_trace::job::{Job, TraceFile, TraceIndex};
use smitap_trace::output::content::Content;
use smitap_trace::output::file::PendingFile;

use crate::global::{Global, Usage};
use crate::kernels::{KernelReport, Kernels};
use crate::progress::Progress;
use crate::render::plot;
use crate::render::summary::footprint::Site;
use crate::render::summary::record::{SummaryRecord, json_text};
use crate::render::summary::regions::RegionView;
pub use crate::render::summary::table::headline;
use crate::render::summary::{kernels, spreadsheet, table};
use crate::render::text::plain;
use crate::render::timeline::Timeline;
use crate::trace_files::{StoredTraces, files_of, threads};

#[derive(clap::Args)]
pub struct Args {
    /// Traces that `smitap record` or SMITAP_OUTPUT wrote, or folders of them
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    format: FormatOption,
    #[command(flatten)]
    site: SiteOptions,
    /// Draw power, activity, temperature, clocks and throttling over time, with the regions and findings
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    /// Write one trace that has all of them, on a common clock
    #[arg(long, value_name = "FILE")]
    merge: Option<PathBuf>,
    #[command(flatten)]
    profiles: ProfileOptions,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Csv,
}

impl Format {
    fn content(self) -> Content {
        match self {
            Self::Table => Content::Table,
            Self::Json => Content::Json,
            Self::Csv => Content::Csv,
        }
    }
}

#[derive(clap::Args)]
pub struct FormatOption {
    /// How to print the summary
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// Add the count, mean, extremes and deviation of every event to the table
    #[arg(long)]
    statistics: bool,
    #[command(flatten)]
    regions: RegionView,
    #[arg(skip)]
    pub site: Site,
}

#[derive(clap::Args)]
pub struct SiteOptions {
    /// Show the facility's energy, at this ratio to that of its computers, such as 1.2 [env: SMITAP_PUE]
    #[arg(long, value_name = "RATIO", allow_hyphen_values = true)]
    pue: Option<String>,
    /// Show the CO2, at this many grams for each kWh [env: SMITAP_CARBON]
    #[arg(long, value_name = "GRAMS", allow_hyphen_values = true)]
    carbon: Option<String>,
}

impl FormatOption {
    /// The same format, with the footprint that the options or the environment ask for.
    pub fn at_site(&self, SiteOptions { pue, carbon }: &SiteOptions) -> Result<Self> {
        Ok(Self { site: Site::new("--", pue.as_deref(), carbon.as_deref()).map_err(Usage)?, ..*self })
    }

    fn chosen(&self, global: &Global) -> Format {
        self.format.unwrap_or(if global.json { Format::Json } else { Format::Table })
    }

    /// The format that was asked for, or else the one that the file's name says.
    pub fn for_file(&self, global: &Global, path: Option<&Path>) -> Self {
        let named =
            |path| [Format::Table, Format::Json, Format::Csv].into_iter().find(|f| f.content().suits(path));
        Self { format: self.format.or(path.filter(|_| !global.json).and_then(named)), ..*self }
    }

    pub fn content(&self, global: &Global) -> Content {
        self.chosen(global).content()
    }

    pub fn is_table(&self, global: &Global) -> bool {
        self.chosen(global) == Format::Table
    }

    pub fn render(&self, summary: &Summary, global: &Global, for_terminal: bool) -> Result<String> {
        self.render_with(summary, &[], global, for_terminal)
    }

    /// A table also has the statistics of the `named` events.
    pub fn render_with(
        &self,
        summary: &Summary,
        named: &[String],
        global: &Global,
        for_terminal: bool,
    ) -> Result<String> {
        let extras = table::Extras {
            sparklines: for_terminal,
            regions: self.regions,
            statistics: self.statistics,
            named,
            site: self.site,
        };
        match self.chosen(global) {
            Format::Table => table::render(summary, &extras),
            Format::Csv => spreadsheet::render(&SummaryRecord::at_site(summary, self.site)),
            Format::Json => json_text(&SummaryRecord::at_site(summary, self.site)),
        }
    }

    /// JSON is written as it is made, because that of ten thousand nodes has more than a gigabyte.
    fn write_with_kernels(
        &self,
        summary: &Summary,
        report: Option<&KernelReport>,
        global: &Global,
        out: impl Write + IsTerminal,
    ) -> Result<()> {
        let (for_terminal, mut out) = (out.is_terminal(), BufWriter::with_capacity(1 << 16, out));
        let record = || {
            report.into_iter().fold(SummaryRecord::at_site(summary, self.site), SummaryRecord::with_kernels)
        };
        match self.chosen(global) {
            Format::Table => {
                let kernels = report.map(kernels::table).transpose()?.unwrap_or_default();
                write!(out, "{}{kernels}", self.render(summary, global, for_terminal)?)?;
            }
            Format::Csv => out.write_all(spreadsheet::render(&record())?.as_bytes())?,
            Format::Json => {
                serde_json::to_writer_pretty(&mut out, &record()).map_err(io::Error::from)?;
                writeln!(out)?;
            }
        }
        Ok(out.flush()?)
    }
}

/// One line on standard error, in one write so that ranks do not mix theirs.
pub fn warn(message: &str) {
    io::stderr().write_all(format!("smitap: {}\n", plain(message)).as_bytes()).ok();
}

pub fn run(args: &Args, global: &Global) -> Result<ExitCode> {
    let format = args.format.at_site(&args.site)?;
    let files = &files_of(&args.files);
    let is_read_again = args.merge.is_some() || args.plot.is_some() || !args.profiles.kernels.is_empty();
    if let Some(pipe) =
        files.iter().find(|file| is_read_again && file.exists() && !file.is_file() && !file.is_dir())
    {
        bail!(Usage(format!(
            "--plot, --merge and --kernels read each trace twice, so {} must be a file",
            pipe.display()
        )));
    }
    let inputs: Vec<_> = files.iter().chain(&args.profiles.kernels).map(PathBuf::as_path).collect();
    let reserve = |path: &Option<PathBuf>, content| {
        path.as_deref().map(|path| PendingFile::open(path, content, &inputs)).transpose()
    };
    let (merged, plot) = (reserve(&args.merge, Content::Merge)?, reserve(&args.plot, Content::Plot)?);
    let on_stdout = merged.iter().chain(&plot).filter(|file| file.is_standard_output()).count();
    if on_stdout > 1 {
        bail!(Usage(
            "--merge and --plot cannot both go to standard output; write --plot run.svg instead".into()
        ));
    }
    // A plot and CSV need the events of all hosts at once.
    let mut summary = read(files, plot.is_none() && format.chosen(global) != Format::Csv);
    summary.warnings.iter().for_each(|warning| warn(warning));
    if summary.traces == 0 {
        bail!("there is no trace to report on");
    }
    let shown = summary.warnings.len();
    let kernels = args.profiles.read(files, &mut summary)?;
    let report = kernels.as_ref().map(|kernels| kernels.report(&mut summary)).transpose()?;
    summary.warnings[shown..].iter().for_each(|warning| warn(warning));
    if let Some(mut file) = merged {
        write_merge(files, kernels.as_ref(), &mut file)
            .with_context(|| format!("cannot write {}", file.path().display()))?;
        file.kept().inspect(|kept| warn(&format!("the earlier merge is now {}", kept.display())));
    }
    if let Some(file) = plot {
        let timeline = if report.as_ref().is_some_and(|report| report.ranges > 0) {
            // Only a merge has the ranges as regions, and so in its tree.
            let mut file = tempfile::NamedTempFile::new()?;
            merge(files, kernels.as_ref(), Merged { output: &mut file, traces: 0, shows_kernels: false })?;
            let (merged, mut with_ranges) = ([StoredTraces::new(file.path(), None)], summary.clone());
            with_ranges.tree = Job::of(&merged).into_summary().tree;
            let mut timeline = Timeline::new(&with_ranges);
            timeline.add(&merged, threads());
            timeline
        } else {
            let (mut timeline, progress) = (Timeline::new(&summary), Progress::new("plotting", files));
            timeline.add(&StoredTraces::all(files, &progress), threads());
            timeline
        };
        file.write_whole(plot::render(&summary, &timeline)?.as_bytes())?;
    }
    if format.is_table(global) {
        // They have just been shown.
        summary.warnings.clear();
    }
    if on_stdout == 0 {
        format.write_with_kernels(&summary, report.as_ref(), global, io::stdout())?;
    } else {
        format.write_with_kernels(&summary, report.as_ref(), global, io::stderr())?;
    }
    // A lone cut trace is all there is to know of its run. Among many, a hole spoils a total that looks whole.
    let alone = files.len() == 1 && summary.traces == 1 && summary.runs[0].absence.is_none();
    Ok(if summary.complete || alone { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub fn summary_of(files: &[PathBuf]) -> Summary {
    read(files, false)
}

fn read(files: &[PathBuf], is_compact: bool) -> Summary {
    let progress = Progress::new("reading", files);
    let files = StoredTraces::all(files, &progress);
    if is_compact { Job::compact(&files, threads()) } else { Job::on_threads(&files, threads()) }
        .into_summary()
}

fn write_merge(files: &[PathBuf], kernels: Option<&Kernels>, output: &mut PendingFile) -> io::Result<()> {
    merge(files, kernels, Merged { output: output.claim(false)?, traces: 0, shows_kernels: true })?;
    output.finish()
}

fn merge(files: &[PathBuf], kernels: Option<&Kernels>, mut merged: Merged<impl Write>) -> io::Result<()> {
    let mut trace_index = TraceIndex::default();
    let progress = Progress::new("merging", files);
    for file in StoredTraces::all(files, &progress) {
        // Files that cannot be opened have been named already.
        let Ok(input) = file.decode(0) else { continue };
        merged.add(input, kernels, |header| Some(trace_index.admit(header)?.shift_ns))?;
    }
    Ok(())
}
