//! `smitap doctor`

mod compare;
mod inventory;
mod section;
mod timing;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use section::Section;
use serde::Serialize;
use smitap_trace::output::content::Content;
use smitap_trace::output::file::PendingFile;

use crate::global::Global;
use crate::render::text::{note_simulation, plain, print_json};

#[derive(clap::Args)]
pub struct Args {
    /// Save the files that smitap reads, without serial numbers or unique ids; --sim FILE replays them
    #[arg(long, value_name = "FILE")]
    dump: Option<PathBuf>,
}

#[derive(Serialize)]
struct Report {
    #[serde(skip_serializing_if = "Option::is_none")]
    dump: Option<String>,
    driver: Section<inventory::Driver>,
    tables: Section<Vec<inventory::Table>>,
    measured: Section<Vec<timing::Measurement>>,
    library: Section<inventory::Library>,
    permissions: Section<inventory::Permissions>,
    missing: Section<Vec<inventory::Missing>>,
    backends: Section<compare::Backends>,
    simulated: bool,
}

impl Report {
    fn sections(&self) -> [(&str, &[String]); 8] {
        [
            ("dump", self.dump.as_slice()),
            ("driver", &self.driver.lines),
            ("tables", &self.tables.lines),
            ("measured", &self.measured.lines),
            ("library", &self.library.lines),
            ("permissions", &self.permissions.lines),
            ("missing", &self.missing.lines),
            ("backends", &self.backends.lines),
        ]
    }
}

pub fn run(args: &Args, global: &Global) -> Result<ExitCode> {
    let node = global.open()?;
    // The dump comes first, so that it exists even if the library then misbehaves.
    if let Some(file) = &args.dump {
        let inputs = global.input_files();
        let output =
            PendingFile::open(file, Content::Dump, &inputs.iter().map(PathBuf::as_path).collect::<Vec<_>>())?;
        let is_alone = output.is_standard_output();
        output.write_whole(node.dump()?.as_bytes())?;
        // A dump with the report after it could not be replayed.
        if is_alone {
            return Ok(ExitCode::SUCCESS);
        }
    }
    let (backends, measured) = (compare::backends(&node, &global.options()?)?, timing::measure(&node)?);
    let is_sound =
        backends.record.differences.is_empty() && measured.record.iter().all(|gpu| gpu.refused_readings == 0);
    let report = Report {
        dump: args.dump.as_ref().map(|file| file.display().to_string()),
        driver: inventory::driver(&node),
        tables: inventory::tables(&node)?,
        measured,
        library: inventory::library(&node),
        permissions: inventory::permissions(&node),
        missing: inventory::missing(&node)?,
        backends,
        simulated: node.is_simulated(),
    };
    if global.json {
        print_json(&report)?;
    } else {
        let mut out = BufWriter::new(io::stdout().lock());
        note_simulation(&mut out, &node)?;
        for (key, lines) in report.sections() {
            let titles = std::iter::once(key).chain(std::iter::repeat(""));
            titles.zip(lines).try_for_each(|(title, line)| writeln!(out, "{title:13}{}", plain(line)))?;
        }
        out.flush()?;
    }
    Ok(ExitCode::from(u8::from(!is_sound)))
}
