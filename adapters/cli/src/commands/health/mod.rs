//! `smitap health`

mod require;
mod watch;

use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use smitap::Smitap;
use smitap_trace::rules::Grade;

use super::report::warn;
use crate::deadline::{Attempt, no_answer};
use crate::global::{Global, Usage};
use crate::monitor::{self, Alike, Check, census, grouped};
use crate::render::text::{note_simulation, print_json, ranges, table};

#[derive(clap::Args)]
pub struct Args {
    /// Fail if the node has fewer GPUs than this; a GPU's partitions count as one, and an MI250's dies as two
    #[arg(long, value_name = "N")]
    expect_gpus: Option<usize>,
    /// A formula that must hold on every GPU, such as 'power_cap >= 700000000'; may be repeated
    #[arg(long, value_name = "FORMULA")]
    require: Vec<String>,
}

/// Status 1 would drain the node, so an error that says nothing about the GPUs gets status 2.
fn unchecked(error: anyhow::Error) -> Usage {
    Usage(crate::hints::message(&error).trim_start_matches("smitap: ").into())
}

pub fn run(args: &Args, global: &Global) -> Result<ExitCode> {
    let mut options = global.options().map_err(unchecked)?;
    require::define(&mut options, &args.require)?;
    let node = match Smitap::open_with(&options) {
        Err(smitap::Error::NoDevice { .. }) => None,
        opened => Some(opened.map_err(|error| unchecked(error.into()))?),
    };
    let driverless = census::driverless(node.as_ref().is_some_and(|node| node.is_simulated()));
    let devices = node.as_ref().map_or(&[][..], |node| node.devices());
    let mut checks = vec![census::judge(devices, args.expect_gpus, &driverless)];
    if let Some(node) = &node {
        checks.extend(check_all(node, &args.require).map_err(unchecked)?);
    }

    let failures: Vec<_> = grouped(checks.iter().filter(|check| check.grade == Grade::Fail));
    // The status is the answer, so an output that cannot be written must not turn a failure into a success.
    let printed = print(&checks, node.as_ref(), global.json);
    if failures.is_empty() {
        return printed.map(|()| ExitCode::SUCCESS);
    }
    failures.iter().for_each(|failure| warn(&failure.message()));
    Ok(ExitCode::FAILURE)
}

/// Checks every GPU and every requirement at once, each on a thread of its own.
fn check_all(node: &Smitap, formulas: &[String]) -> Result<Vec<Check>> {
    let gpus = node.devices().chunk_by(|a, b| a.pci == b.pci).map(|partitions| {
        let (node, partitions) = (node.clone(), partitions.to_vec());
        Attempt::start(move || watch::gpu(&node, &partitions))
    });
    let requirements = formulas.iter().cloned().enumerate().map(|(number, formula)| {
        let node = node.clone();
        Attempt::start(move || require::check(&node, number, &formula))
    });
    let (gpus, requirements): (Vec<_>, Vec<_>) = (gpus.collect(), requirements.collect());

    let windows = gpus.into_iter().filter_map(Attempt::finish).collect::<Result<Vec<_>, _>>()?;
    let windows: Vec<_> = windows.iter().collect();
    let mut checks = monitor::checks(node, &windows, &monitor::figures(node, &windows));
    watch::explain(node, &mut checks);
    for (requirement, formula) in requirements.into_iter().zip(formulas) {
        let late =
            || vec![Check::new(None, "require", (Grade::Unknown, format!("{formula}: {}", no_answer())))];
        checks.extend(requirement.finish().unwrap_or_else(late));
    }
    Ok(checks)
}

#[derive(Serialize)]
struct Record<'a> {
    device: Option<usize>,
    check: &'a str,
    verdict: &'a str,
    text: &'a str,
    simulated: bool,
}

fn print<'a>(checks: &'a [Check], node: Option<&Smitap>, as_json: bool) -> Result<()> {
    if as_json {
        let record = |check: &'a Check| Record {
            device: check.device,
            check: check.name,
            verdict: check.grade.name(),
            text: &check.text,
            simulated: node.is_some_and(|node| node.is_simulated()),
        };
        return Ok(print_json(&Vec::from_iter(checks.iter().map(record)))?);
    }
    let row = |Alike { check, devices }: Alike| {
        let devices = if devices.is_empty() { "-".into() } else { ranges(&devices) };
        vec![check.grade.name().into(), check.name.into(), devices, check.text.clone()]
    };
    let mut out = std::io::stdout().lock();
    node.map(|node| note_simulation(&mut out, node)).transpose()?;
    Ok(table(&mut out, &["VERDICT", "CHECK", "GPU", "DETAIL"], grouped(checks.iter()).into_iter().map(row))?)
}
