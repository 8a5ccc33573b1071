//! Derived events against their inputs, and `smitap metrics eval` against the number of dispatches.

use std::fs::{self, File};
use std::hint::black_box;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use smitap::{Options, Smitap};
use smitap_tests::{Rig, recordings, smitap_bin};

use crate::measure::{Target, figure, interleaved, median, ratio, time};

const CAUSES: [&str; 5] = ["ppt_pwr", "socket_thrm", "vr_thrm", "hbm_thrm", "prochot"];

pub fn derived() {
    let node =
        Smitap::open_with(&Options::default().define("growth=rate(mem_usage_VRAM)")).expect("the rig's node");
    let set = |names: &[&str], per_cause: fn(&str) -> String| {
        let names: Vec<_> =
            names.iter().map(|name| (*name).to_owned()).chain(CAUSES.map(per_cause)).collect();
        node.set(&names).expect("known names")
    };
    // A rate on the caller's clock has a new result each time, so no read of its set can reuse the last.
    let [mut derived, mut anew] = ["vram_share", "growth"].map(|last| {
        set(&["power_from_energy", "xgmi_read_rate", last], |cause| format!("throttle_share_{cause}"))
    });
    let mut inputs = set(
        &[
            "energy_consumed",
            "firmware_timestamp",
            "xgmi_read_kb",
            "mem_usage_VRAM",
            "mem_total_VRAM",
            "accumulation_counter",
        ],
        |cause| format!("{cause}_violation_acc"),
    );
    // As on hardware, reads in a tight loop see each table many times.
    let _clock = Rig::current().expect("the rig").advance_in_background(0.01);
    let [of_inputs, of_derived, of_anew] = interleaved(
        501,
        [&mut || _ = black_box(inputs.read()), &mut || _ = black_box(derived.read()), &mut || {
            _ = black_box(anew.read())
        }],
    );
    figure("a read of the 11 inputs", &time(of_inputs));
    ratio(
        "a read of 8 derived events",
        &time(of_derived),
        of_derived / of_inputs,
        "their inputs",
        Target::AtMost(1.1),
    );
    ratio(
        "the same, with every formula worked out each time",
        &time(of_anew),
        of_anew / of_inputs,
        "their inputs",
        Target::None,
    );
}

/// The real run's 995 columns, with its three dispatches repeated. Returns the file's size.
fn write_run(folder: &Path, dispatches: usize) -> u64 {
    let real = recordings().join("rocprofiler/vcopy-mi100");
    fs::create_dir(folder).expect("a new folder");
    fs::copy(real.join("sysinfo.csv"), folder.join("sysinfo.csv")).expect("the recording");
    let text = fs::read_to_string(real.join("pmc_perf.csv")).expect("the recording");
    let mut out = BufWriter::new(File::create(folder.join("pmc_perf.csv")).expect("a new file"));
    for line in text.lines().take(1).chain(text.lines().skip(1).cycle().take(dispatches)) {
        writeln!(out, "{line}").expect("room on the disk");
    }
    out.into_inner().expect("room on the disk").metadata().expect("the file's size").len()
}

/// The time in ns and the peak resident memory in bytes.
fn evaluate(folder: &Path) -> (f64, f64) {
    let mut command = Command::new(smitap_bin());
    command.current_dir(recordings().join("rocprofiler")).stdout(Stdio::null());
    command.args(["metrics", "eval", "--counters", "counter_defs.yaml", "gfx908", "--data"]).arg(folder);
    let start = Instant::now();
    #[expect(clippy::zombie_processes, reason = "wait4 reaps it")]
    let child = command.spawn().expect("the command starts");
    // SAFETY: `rusage` is plain numbers, for which zero is valid.
    let (mut status, mut usage) = (-1, unsafe { std::mem::zeroed::<libc::rusage>() });
    // SAFETY: the child is ours and has not been waited for, and both outputs are live locals.
    unsafe { libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut usage) };
    assert_eq!(status, 0, "{command:?}");
    (start.elapsed().as_nanos() as f64, usage.ru_maxrss as f64 * 1024.0)
}

pub fn eval() {
    let scratch = tempfile::tempdir().expect("a temporary folder");
    let (small, large) = (scratch.path().join("small"), scratch.path().join("large"));
    write_run(&small, 10_000);
    let bytes = write_run(&large, 100_000) as f64;
    let runs: Vec<_> = (0..5).map(|_| (evaluate(&small), evaluate(&large))).collect();
    let (few, many) =
        (median(runs.iter().map(|run| run.0.0).collect()), median(runs.iter().map(|run| run.1.0).collect()));
    figure("three MI100 panels over 10,000 dispatches", &time(few));
    ratio("over 100,000", &time(many), many / few, "10,000", Target::AtMost(11.0));
    let peak = runs[0].1.1;
    ratio("its peak memory", &format!("{:.1} MB", peak / 1e6), peak / bytes, "the file's size", Target::None);
}
