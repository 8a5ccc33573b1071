//! Reports and exports at the size of a large site.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use smitap_tests::{NoisyNode, NoisyTrace, smitap_bin};

use crate::measure::{Target, figure, median, ratio, time, usage_of};

fn smitap(words: &str, input: &Path) -> Command {
    let mut command = Command::new(smitap_bin());
    command.args(words.split(' ')).arg(input);
    command
}

/// Writes a trace for each of so many nodes into a new folder.
fn nodes(count: u32, trace: &NoisyTrace) -> tempfile::TempDir {
    let (folder, fresh) = (tempfile::tempdir().expect("a folder"), NoisyNode::default());
    for node in 0..count {
        let bytes = NoisyTrace { node, rank: node, seed: node.into(), ..trace.clone() }.of(fresh.clone());
        std::fs::write(folder.path().join(format!("{node}.pftrace")), bytes).expect("room for the traces");
    }
    folder
}

/// A report's time on the clock, on these CPUs.
fn elapsed_ns(cpus: &str, input: &Path) -> f64 {
    let run = |_| {
        let began = Instant::now();
        usage_of(Command::new("taskset").args(["-c", cpus]).arg(smitap_bin()).arg("report").arg(input));
        began.elapsed().as_nanos() as f64
    };
    median((0..3).map(run).collect())
}

pub fn many_nodes() {
    let folders =
        [1000, 10_000].map(|count| nodes(count, &NoisyTrace { samples: 10, ..NoisyTrace::default() }));
    for words in ["report", "report --json", "export --what totals --format parquet"] {
        // Five short runs on each side of the long one meet the same changes in the machine's speed as it does.
        let usage = |size: usize| usage_of(&mut smitap(words, folders[size].path()));
        let five_ns = || (0..5).map(|_| usage(0).cpu_ns).sum::<f64>();
        let (before_ns, many) = (five_ns(), usage(1));
        let few_ns = (before_ns + five_ns()) / 10.0;
        let what = format!("{words}: 10,000 nodes");
        ratio(&what, &time(many.cpu_ns), many.cpu_ns / few_ns, "1,000", Target::AtMost(11.0));
        let megabytes = many.peak_bytes / 1e6;
        ratio(
            "  its peak memory",
            &format!("{megabytes:.0} MB"),
            megabytes / 200.0,
            "200 MB",
            Target::AtMost(1.0),
        );
    }
}

pub fn samples() {
    // Ranks that share their GPUs must be read sample by sample.
    let trace = NoisyTrace { samples: 15_000, calls: 1, ..NoisyTrace::default() };
    let folder = nodes(4, &trace);
    for node in 0..4 {
        let bytes = NoisyTrace { node, rank: 4 + node, seed: node.into(), ..trace.clone() }.bytes();
        std::fs::write(folder.path().join(format!("{node}-b.pftrace")), bytes).expect("room for the traces");
    }
    if std::thread::available_parallelism().is_ok_and(|cpus| cpus.get() > 1) {
        let [one, two] = ["0", "0,1"].map(|cpus| elapsed_ns(cpus, folder.path()));
        ratio(
            "report from samples, on two cores",
            &time(two),
            two / one,
            "one core",
            Target::AtMost(1.0 / 1.7),
        );
    }

    let (trace, table) = (folder.path().join("0.pftrace"), folder.path().join("samples.parquet"));
    let cpu_ns = |command: &mut Command| median((0..5).map(|_| usage_of(command).cpu_ns).collect());
    let export = cpu_ns(smitap("export", &trace).arg("-o").arg(&table));
    let plot = cpu_ns(&mut smitap("report --plot /dev/null", &trace));
    ratio("samples as Parquet", &time(export), export / plot, "report --plot", Target::AtMost(2.0));
    let [trace, table] = [trace, table].map(|path| path.metadata().expect("a file").len() as f64);
    ratio("  their size", &format!("{:.1} MB", table / 1e6), table / trace, "the trace", Target::AtMost(2.0));
    figure("  the trace", &format!("{:.1} MB", trace / 1e6));
}
