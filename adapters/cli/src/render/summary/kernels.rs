//! The list of kernels, which follows a summary.

use anyhow::Result;

use super::layout::{digits, joules, margin, section};
use crate::kernels::{KernelReport, KernelSummary};

const MAX_ROWS: usize = 20;
const MAX_NAME_CHARS: usize = 100;

pub fn table(report: &KernelReport) -> Result<String> {
    let row = |kernel: &KernelSummary| {
        let mut name: String = kernel.name.chars().take(MAX_NAME_CHARS).collect();
        name.extend((name.len() < kernel.name.len()).then_some('…'));
        let word = |doubt| if doubt == "shared" && kernel.overlapped { "overlapped" } else { doubt };
        let doubts: Vec<_> = kernel.verdict.doubts().map(word).collect();
        let verdict =
            if doubts.is_empty() { kernel.quality().into() } else { doubts.join(", ").replace('_', " ") };
        [
            kernel.calls.to_string(),
            digits(kernel.ns as f64 / 1e9),
            joules(kernel.energy),
            margin(kernel.energy),
            verdict,
            name,
        ]
    };
    let mut out = Vec::new();
    section(
        &mut out,
        ["CALLS", "SECONDS", "JOULES", "± %", "VERDICT", "KERNEL"],
        report.kernels.iter().take(MAX_ROWS).map(row),
    )?;
    let mut text = String::from_utf8(out)?;
    if report.kernels.len() > MAX_ROWS {
        text += &format!("And {} more kernels, which --json lists.\n", report.kernels.len() - MAX_ROWS);
    }
    match report.ranges {
        0 => {}
        1 => text += "The last region above is a range in GPU time.\n",
        count => text += &format!("The last {count} regions above are ranges in GPU time.\n"),
    }
    Ok(text)
}
