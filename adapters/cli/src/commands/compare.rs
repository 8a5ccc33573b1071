//! `smitap compare`

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use smitap_trace::job::Job;

use super::report::{summary_of, warn};
use crate::experiment::comparison::Comparison;
use crate::experiment::gate::{self, Limit};
use crate::experiment::side::Side;
use crate::experiment::stored::{Number, Record};
use crate::global::Global;
use crate::render::experiment::comparison;
use crate::render::summary::record::SummaryRecord;
use crate::render::text::print_json;
use crate::trace_files::StoredTraces;

const ABOVE_THE_LIMIT: u8 = 3;
const MAX_JSON_BYTES: u64 = 256 << 20;
/// How much of a file is looked at to tell a summary from a trace.
const HEAD_BYTES: u64 = 4096;
const NO_SUMMARY: &str = "it is no summary of a run";
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(clap::Args)]
pub struct Args {
    /// The baseline: a trace, or a JSON summary such as `smitap stat -r 10 -o a.json` writes
    #[arg(value_name = "A")]
    a: PathBuf,
    /// What to compare with it; each ratio is B over A
    #[arg(value_name = "B")]
    b: PathBuf,
    /// Exit with 3 if B's energy, or its joules for each unit of work, is surely more than this above A's, such as 1%
    #[arg(long, value_name = "PERCENT", allow_hyphen_values = true)]
    fail_above: Option<Limit>,
}

pub fn run(args: &Args, global: &Global) -> Result<ExitCode> {
    let side = |path: &Path| Side::read(&summary(path)?).context(NO_SUMMARY);
    let [a, b] = [&args.a, &args.b].map(|path| side(path).with_context(|| path.display().to_string()));
    let comparison = Comparison::new([a?, b?]);
    let outcome = args.fail_above.map(|limit| gate::judge(&comparison, limit));
    let gate =
        args.fail_above.zip(outcome.as_ref()).map(|(limit, own)| comparison::GateRecord::new(limit, own));
    let printed = if global.json {
        print_json(&comparison::ComparisonRecord::new(&comparison, gate.as_ref()))
    } else {
        let names = [&args.a, &args.b].map(|path| path.display().to_string());
        let table = comparison::table(&comparison, names, gate.as_ref())?;
        io::stdout().write_all(table.as_bytes())
    };
    // The gate comes first, because a closed pipe counts as success and must not let a build through.
    match outcome.zip(gate) {
        Some((Err(_), gate)) => bail!(gate.text),
        Some((Ok(excesses), _)) if !excesses.is_empty() => Ok(ExitCode::from(ABOVE_THE_LIMIT)),
        _ => Ok(printed.map(|()| ExitCode::SUCCESS)?),
    }
}

/// A trace starts with a newline and a length, which may be a brace. No quotation mark follows that.
fn is_json(head: &[u8]) -> bool {
    let members = head.trim_ascii_start().strip_prefix(b"{");
    members.is_some_and(|members| head[0] != b'\n' || members.trim_ascii_start().starts_with(b"\""))
}

fn summary(path: &Path) -> Result<Record<Number>> {
    let (mut file, mut head) = (File::open(path)?, Vec::new());
    (&mut file).take(HEAD_BYTES).read_to_end(&mut head)?;
    let head = head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&head);
    if is_json(head) {
        let mut text = Vec::new();
        if head.chain(file).take(MAX_JSON_BYTES + 1).read_to_end(&mut text)? as u64 > MAX_JSON_BYTES {
            bail!("a JSON summary has at most {} MiB", MAX_JSON_BYTES >> 20);
        }
        return serde_json::from_slice(&text).map_err(|error| {
            let cause = if error.is_data() { NO_SUMMARY } else { "it is not valid JSON in UTF-8" };
            anyhow::Error::new(error).context(cause)
        });
    }
    let summary = if path.is_file() {
        summary_of(&[path.to_owned()])
    } else {
        Job::of(&[StoredTraces::of_pipe(path, head.chain(file))?]).into_summary()
    };
    if summary.traces > 0 || head.starts_with(b"\n") {
        summary.warnings.iter().for_each(|warning| warn(warning));
    }
    if summary.traces == 0 {
        bail!("it is neither a trace nor a JSON summary in UTF-8; smitap stat -o FILE.json writes a summary");
    }
    Ok(serde_json::from_value(serde_json::to_value(SummaryRecord::new(&summary))?)?)
}
