//! What a roctx range or a Kokkos callback costs, against a region by name in the same process.

use std::process::Command;

use serde_json::Value;
use smitap_tests::{CProgram, annotations_library, roctx_flags, smitap_bin, stdout_of};

use crate::measure::{Target, figure, median, ratio, time};

const KINDS: [&str; 4] = [
    "roctx push and pop, with the real library's part",
    "roctx start and stop, with the real library's part",
    "Kokkos' region",
    "Kokkos' kernel",
];

pub fn ranges() {
    let program = CProgram::with_flags("tests/bench/annotations.c", &roctx_flags());
    let folder = tempfile::tempdir().expect("a temporary folder");
    let mut stat = Command::new(smitap_bin());
    stat.current_dir(&folder).args(["--sim", "mi300x", "stat", "-o", "summary.json", "--", "env"]);
    let rounds =
        stdout_of(stat.arg(format!("LD_PRELOAD={}", annotations_library().display())).arg(program.path()));

    let summary = std::fs::read(folder.path().join("summary.json")).expect("a summary");
    let summary: Value = serde_json::from_slice(&summary).expect("JSON");
    let calls = |n: usize| summary["regions"][n]["count"].as_u64().expect("both regions have calls");
    assert_eq!(calls(0).max(calls(1)), 4 * calls(0).min(calls(1)), "each range was recorded");

    let column = |n| median(rounds.lines().filter_map(|line| line.split(' ').nth(n)?.parse().ok()).collect());
    let by_name = column(0);
    figure("a region by name, from C", &time(by_name));
    for (kind, ns) in KINDS.into_iter().zip((1..).map(column)) {
        ratio(kind, &time(ns), ns / by_name, "that", Target::AtMost(1.25));
    }
}
