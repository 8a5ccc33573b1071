//! What a region costs, and how recording and reporting grow with frames and ranks.

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::time::{ClockId, clock_gettime};
use smitap::{RegionOptions, Smitap};
use smitap_tests::{allocations, simulated, smitap_bin, stdout_of, write_steady_trace};

use crate::measure::{Target, figure, interleaved, ratio, resident_bytes, time, usage_of};

const MILLION: u64 = 1_000_000;

pub fn region_cost() {
    let (node, exact_node) =
        (Smitap::open().expect("the rig's node"), Smitap::open().expect("the rig's node"));
    let regions = node.regions().expect("regions");
    let exact =
        exact_node.regions_with(&RegionOptions { exact: true, ..RegionOptions::default() }).expect("regions");
    let [clock, guard, named, exact] = interleaved(
        201,
        [
            &mut || {
                black_box(clock_gettime(ClockId::Monotonic));
            },
            &mut || drop(regions.enter(black_box("assemble matrix")).expect("a begin")),
            &mut || {
                regions.begin(black_box("assemble matrix")).expect("a begin");
                regions.end(black_box("assemble matrix")).expect("an end");
            },
            &mut || drop(exact.enter("assemble matrix").expect("a begin")),
        ],
    );
    figure("clock_gettime", &time(clock));
    ratio("begin and end, as a guard", &time(guard), guard / clock, "clock_gettime", Target::AtMost(6.0));
    ratio("begin and end, by name", &time(named), named / clock, "clock_gettime", Target::AtMost(6.0));
    figure("begin and end in exact mode, 8 GPUs", &time(exact));
    let count = allocations(|| (0..MILLION).for_each(|_| drop(regions.enter("assemble matrix"))));
    figure("allocations in a million calls", &count.to_string());
}

/// Each exact edge takes a frame, so a million come sooner than at the shortest period.
pub fn level_memory() {
    let (_, node) = simulated("mi250x:2");
    let options = RegionOptions { exact: true, output: Some("/dev/null".into()), ..RegionOptions::default() };
    let regions = node.regions_with(&options).expect("regions");
    let [early, late] = [MILLION / 10, MILLION * 9 / 10].map(|frames| {
        (0..frames / 2).for_each(|_| drop(regions.enter("step").expect("a begin")));
        resident_bytes()
    });
    regions.finish().expect("a whole trace");
    figure("resident memory after 100,000 frames", &megabytes(early));
    ratio("after a million frames", &megabytes(late), late / early, "that", Target::AtMost(1.1));
}

pub fn report_scaling() {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let write = |name: String, rank, frames| {
        write_steady_trace(&folder.path().join(&name), rank, frames, 400);
        folder.path().join(name)
    };
    let [short, long] = [MILLION / 10, MILLION].map(|frames| [write(format!("{frames}-frames"), 0, frames)]);
    compare(("100,000 frames", &short), ("a million frames", &long));
    let [short_peak, long_peak] =
        [&short, &long].map(|files| peak_with_plot(files, &folder.path().join("plot.svg")));
    figure("peak memory with --plot, 100,000 frames", &megabytes(short_peak));
    ratio("a million frames", &megabytes(long_peak), long_peak / short_peak, "that", Target::AtMost(1.1));

    let ranks: Vec<_> = (0..1024).map(|rank| write(format!("rank-{rank}"), rank, 1000)).collect();
    compare(("102 ranks of 1,000 frames", &ranks[..102]), ("1,024 ranks", &ranks));
    figure(
        "peak memory with --plot, 1,024 ranks",
        &megabytes(peak_with_plot(&ranks, &folder.path().join("plot.svg"))),
    );
}

fn report(files: &[PathBuf]) -> Command {
    let mut command = Command::new(smitap_bin());
    command.arg("report").args(files);
    command
}

/// The second job is ten times the first.
fn compare((small, few): (&str, &[PathBuf]), (large, many): (&str, &[PathBuf])) {
    // Ten of the small to one of the large, so that both are equally likely to be disturbed.
    let mut ten_small = || (0..10).for_each(|_| drop(stdout_of(&mut report(few))));
    let [ten, one] = interleaved(15, [&mut ten_small, &mut || drop(stdout_of(&mut report(many)))]);
    figure(&format!("report, {small}"), &time(ten / 10.0));
    ratio(large, &time(one), one / (ten / 10.0), "that", Target::AtMost(11.0));
}

fn peak_with_plot(files: &[PathBuf], plot: &Path) -> f64 {
    usage_of(report(files).arg("--plot").arg(plot)).peak_bytes
}

fn megabytes(bytes: f64) -> String {
    format!("{:.1} MB", bytes / 1e6)
}
