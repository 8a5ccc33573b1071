//! `smitap doctor`

mod compare;
mod findings;
mod timing;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Value, json};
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

/// A part of the report: what it is about, the same as JSON, and the lines that people read.
struct Section {
    key: &'static str,
    json: Value,
    lines: Vec<String>,
}

pub fn run(args: &Args, global: &Global) -> Result<ExitCode> {
    let node = global.open()?;
    let mut sections = Vec::new();
    // First, so that the dump exists even if the library then misbehaves.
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
        sections.push(Section {
            key: "dump",
            json: json!(file.to_string_lossy()),
            lines: vec![file.display().to_string()],
        });
    }
    let (comparison, agree) = compare::backends(&node, &global.options()?)?;
    let (measured, believed) = timing::measure(&node)?;
    sections.extend([
        findings::driver(&node),
        findings::tables(&node)?,
        measured,
        findings::library(&node),
        findings::permissions(&node),
        findings::missing(&node)?,
        comparison,
    ]);
    if global.json {
        let parts = sections.into_iter().map(|section| (section.key, section.json));
        print_json(&parts.chain([("simulated", node.is_simulated().into())]).collect())?;
    } else {
        let mut out = BufWriter::new(io::stdout().lock());
        note_simulation(&mut out, &node)?;
        for Section { key, lines, .. } in sections {
            let titles = std::iter::once(key).chain(std::iter::repeat(""));
            titles.zip(lines).try_for_each(|(title, line)| writeln!(out, "{title:13}{}", plain(&line)))?;
        }
        out.flush()?;
    }
    Ok(ExitCode::from(u8::from(!agree || !believed)))
}
