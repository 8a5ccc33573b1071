//! `smitap health`

mod census;
mod check;
mod gpu;
mod require;

use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::Result;
use check::{Check, Verdict};
use serde_json::json;
use smitap::Smitap;

use super::report::warn;
use crate::global::Global;
use crate::render::text::{note_simulation, print_json, ranges, table};

/// A read that is stuck in the driver never returns, and a scheduler must still get its answer.
const TIME_LIMIT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// Fail if the node has fewer GPUs than this; a GPU's partitions count as one, and an MI250's dies as two
    #[arg(long, value_name = "N")]
    expect_gpus: Option<usize>,
    /// A formula that must hold on every GPU, such as 'power_cap >= 700000000'; may be repeated
    #[arg(long, value_name = "FORMULA")]
    require: Vec<String>,
}

pub fn run(args: &Args, global: &Global) -> Result<ExitCode> {
    let mut options = global.options()?;
    require::define(&mut options, &args.require)?;
    let node = match Smitap::open_with(&options) {
        Err(smitap::Error::NoDevice { .. }) => None,
        opened => Some(opened?),
    };
    let simulated = node.as_ref().is_some_and(|node| node.is_simulated());
    let driverless = if simulated { Vec::new() } else { census::driverless() };
    let devices = node.as_ref().map_or(&[][..], |node| node.devices());
    let mut checks = vec![Check::new(None, "gpus", census::judge(devices, args.expect_gpus, &driverless))];
    checks.extend(node.iter().flat_map(|node| check_all(node, &args.require)));

    let failures: Vec<_> = grouped(checks.iter().filter(|check| check.verdict == Verdict::Fail));
    // The status is the answer, so an output that cannot be written must not turn a failure into a success.
    let printed = print(&checks, node.as_ref(), global.json);
    if failures.is_empty() {
        return printed.map(|()| ExitCode::SUCCESS);
    }
    for (check, devices) in failures {
        let place = if devices.is_empty() { String::new() } else { format!(" on GPU {}", ranges(&devices)) };
        warn(&format!("{} failed{place}: {}", check.name, check.text));
    }
    Ok(ExitCode::FAILURE)
}

/// Checks every GPU and every requirement at once, each on a thread of its own.
fn check_all(node: &Smitap, formulas: &[String]) -> Vec<Check> {
    fn spawn(
        node: &Smitap,
        work: impl FnOnce(&Smitap) -> Vec<Check> + Send + 'static,
    ) -> Receiver<Vec<Check>> {
        let (node, (sender, receiver)) = (node.clone(), mpsc::channel());
        std::thread::spawn(move || sender.send(work(&node)).ok());
        receiver
    }
    let (deadline, late) =
        (Instant::now() + TIME_LIMIT, format!("no answer within {} s", TIME_LIMIT.as_secs()));
    let gpus = node.devices().chunk_by(|a, b| a.pci == b.pci).map(|partitions| {
        let device = partitions[0].clone();
        let if_late = Check::new(Some(device.index), "responds", (Verdict::Fail, late.clone()));
        (spawn(node, move |node| gpu::check(node, &device)), if_late)
    });
    let requirements = formulas.iter().cloned().enumerate().map(|(number, formula)| {
        let if_late = Check::new(None, "require", (Verdict::Unknown, format!("{formula}: {late}")));
        (spawn(node, move |node| require::check(node, number, &formula)), if_late)
    });
    let running: Vec<_> = gpus.chain(requirements).collect();
    let wait = |(receiver, if_late): (Receiver<_>, _)| {
        receiver
            .recv_timeout(deadline.saturating_duration_since(Instant::now()))
            .unwrap_or_else(|_| vec![if_late])
    };
    running.into_iter().flat_map(wait).collect()
}

/// Each distinct result once, with the devices that have it, the worst first.
fn grouped<'a>(checks: impl Iterator<Item = &'a Check>) -> Vec<(&'a Check, Vec<usize>)> {
    let mut groups = Vec::<(&Check, Vec<_>)>::new();
    for check in checks {
        match groups.iter_mut().find(|(first, _)| (first.name, &first.text) == (check.name, &check.text)) {
            Some((_, devices)) => devices.extend(check.device),
            None => groups.push((check, check.device.into_iter().collect())),
        }
    }
    groups.sort_by_key(|(check, _)| std::cmp::Reverse(check.verdict));
    groups
}

fn print(checks: &[Check], node: Option<&Smitap>, as_json: bool) -> Result<()> {
    if as_json {
        let describe = |check: &Check| {
            json!({
                "device": check.device,
                "check": check.name,
                "verdict": check.verdict.name(),
                "text": check.text,
                "simulated": node.is_some_and(|node| node.is_simulated()),
            })
        };
        return Ok(print_json(&checks.iter().map(describe).collect())?);
    }
    let row = |(check, devices): (&Check, Vec<usize>)| {
        let devices = if devices.is_empty() { "-".into() } else { ranges(&devices) };
        vec![check.verdict.name().into(), check.name.into(), devices, check.text.clone()]
    };
    let mut out = std::io::stdout().lock();
    node.map(|node| note_simulation(&mut out, node)).transpose()?;
    Ok(table(&mut out, &["VERDICT", "CHECK", "GPU", "DETAIL"], grouped(checks.iter()).into_iter().map(row))?)
}
