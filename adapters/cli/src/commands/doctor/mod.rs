//! `smitap doctor`

mod compare;
mod hardware;
mod inventory;
mod section;
mod submission;
mod timing;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use hardware::{Checked, Checklist, Outcome};
use section::Section;
use serde::Serialize;
use smitap::Smitap;
use smitap_node::gpus::names_of;
use smitap_trace::output::content::Content;
use smitap_trace::output::file::PendingFile;
use submission::Submission;

use crate::global::{Global, Usage};
use crate::render::text::{note_simulation, plain, print_json};

const CHECK_FILE: &str = "smitap-check.dump";

#[derive(clap::Args)]
pub struct Args {
    /// Save the files that smitap reads, without serial numbers or unique ids; --sim FILE replays them
    #[arg(long, value_name = "FILE")]
    dump: Option<PathBuf>,
    /// Check what smitap assumes against GPUs under a steady load, and save the results with a dump, by default in smitap-check.dump
    #[arg(long)]
    check: bool,
    /// Let --check, as root, lower one GPU's power cap and clock for some seconds and put them back
    #[arg(long, requires = "check")]
    allow_writes: bool,
    /// For how long --check watches the load
    #[arg(long, requires = "check", default_value_t = 20, value_parser = clap::value_parser!(u64).range(2..=600))]
    seconds: u64,
    /// The devices to check, such as 0,1,5-7 or all [default: the job's] [env: SMITAP_GPUS]
    #[arg(long, requires = "check", value_name = "LIST")]
    gpus: Option<String>,
}

impl Args {
    fn request(&self, node: &Smitap) -> Result<Checklist> {
        // Only a dump has no true energy.
        if node.simulation().is_some_and(|simulation| simulation.true_joules(0).is_err()) {
            bail!(Usage("a dump's values stand still, so --check has nothing to measure".into()));
        }
        let may_write = self.allow_writes && (node.is_simulated() || rustix::process::geteuid().is_root());
        Ok(Checklist {
            devices: names_of(node).node.job().measured(self.gpus.as_deref())?,
            length: Duration::from_secs(self.seconds),
            no_writes: (!may_write).then_some(
                "it writes a setting; to allow that, run smitap doctor --check --allow-writes as root",
            ),
        })
    }
}

#[derive(Serialize)]
struct Report {
    #[serde(skip_serializing_if = "Option::is_none")]
    dump: Option<String>,
    driver: Section<inventory::Driver>,
    tables: Section<Vec<inventory::TableVersion>>,
    measured: Section<Vec<timing::Measurement>>,
    library: Section<inventory::Library>,
    permissions: Section<inventory::Permissions>,
    missing: Section<Vec<inventory::Missing>>,
    backends: Section<compare::Backends>,
    #[serde(skip_serializing_if = "Option::is_none")]
    checks: Option<Section<Vec<Checked>>>,
    simulated: bool,
}

impl Report {
    fn sections(&self) -> [(&str, &[String]); 9] {
        [
            ("dump", self.dump.as_slice()),
            ("driver", &self.driver.lines),
            ("tables", &self.tables.lines),
            ("measured", &self.measured.lines),
            ("library", &self.library.lines),
            ("permissions", &self.permissions.lines),
            ("missing", &self.missing.lines),
            ("backends", &self.backends.lines),
            ("checks", self.checks.as_ref().map_or(&[], |checks| &checks.lines)),
        ]
    }
}

fn run_checks(node: &Smitap, request: &Checklist) -> Result<Section<Vec<Checked>>> {
    let _ = writeln!(io::stderr(), "smitap: checking the GPUs; keep the load running");
    let record = hardware::check(node, request)?;
    Ok(Section { lines: record.iter().map(Checked::to_string).collect(), record })
}

pub fn run(args: &Args, global: &Global) -> Result<ExitCode> {
    let node = global.open()?;
    let request = args.check.then(|| args.request(&node)).transpose()?;
    let dump = args.dump.clone().or(args.check.then(|| CHECK_FILE.into()));
    // A dump with the report after it could not be replayed, so it keeps standard output to itself.
    let (mut submission, mut is_alone) = (None, false);
    // The dump comes first, so that it exists even if the library then misbehaves.
    if let Some(file) = &dump {
        let inputs = global.input_files();
        let output =
            PendingFile::open(file, Content::Dump, &inputs.iter().map(PathBuf::as_path).collect::<Vec<_>>())?;
        is_alone = output.is_standard_output();
        if args.check {
            submission = Some(Submission::begin(output, &node.dump()?)?);
        } else {
            output.write_whole(node.dump()?.as_bytes())?;
        }
    }
    if is_alone && !args.check {
        return Ok(ExitCode::SUCCESS);
    }
    let checks = request.map(|request| run_checks(&node, &request)).transpose()?;
    let (backends, measured) = (compare::backends(&node, &global.options()?)?, timing::measure(&node)?);
    let is_sound = backends.record.differences.is_empty()
        && measured.record.iter().all(|gpu| gpu.refused_readings == 0)
        && checks.iter().flat_map(|checks| &checks.record).all(|check| check.verdict != Outcome::Fail);
    let report = Report {
        dump: dump.map(|file| file.display().to_string()),
        driver: inventory::driver(&node),
        tables: inventory::tables(&node)?,
        measured,
        library: inventory::library(&node),
        permissions: inventory::permissions(&node),
        missing: inventory::missing(&node)?,
        backends,
        checks,
        simulated: node.is_simulated(),
    };
    if let Some(submission) = submission {
        submission.finish(&node, &serde_json::to_value(&report)?)?;
    }
    if global.json && !is_alone {
        print_json(&report)?;
    } else if !is_alone {
        let mut out = BufWriter::new(io::stdout().lock());
        note_simulation(&mut out, &node)?;
        for (key, lines) in report.sections() {
            let titles = std::iter::once(key).chain(std::iter::repeat(""));
            titles.zip(lines).try_for_each(|(title, line)| writeln!(out, "{title:13}{}", plain(line)))?;
        }
        if let Some(file) = report.dump.as_ref().filter(|_| args.check) {
            writeln!(out, "\nThe file to send is {}. It names no card, host, user or process.", plain(file))?;
        }
        out.flush()?;
    }
    Ok(ExitCode::from(u8::from(!is_sound)))
}
