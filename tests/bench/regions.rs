//! What a region costs from C, and what a job of several processes with regions costs its node.

use std::process::Stdio;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use smitap_tests::{CProgram, Rig, Ruling, intercept, simulated, smitap_bin, stdout_of};

use crate::measure::{Target, figure, median, ratio, time};

const PROGRAM: &str = "tests/bench/regions.c";

pub fn edges_from_c() {
    let rounds = stdout_of(CProgram::new(PROGRAM).simulated("mi300x").arg("cost"));
    let column = |n| rounds.lines().filter_map(|line| line.split(' ').nth(n)?.parse().ok()).collect();
    let [clocks, by_id, by_name, stacked, beside] = [0, 1, 2, 3, 4].map(column).map(median);
    figure("two clock reads", &time(clocks));
    ratio("begin and end, by id", &time(by_id), by_id / clocks, "those", Target::AtMost(1.25));
    ratio("begin and end, by name", &time(by_name), by_name / clocks, "those", Target::AtMost(1.6));
    ratio("push and pop", &time(stacked), stacked / clocks, "those", Target::None);
    ratio(
        "by id, beside a second thread in that region",
        &time(beside),
        beside / by_id,
        "one",
        Target::AtMost(1.15),
    );

    let (_, node) = simulated("mi300x");
    let regions = node.regions().expect("regions");
    let measured = |_| {
        let region = regions.enter("step").expect("a begin");
        std::thread::sleep(Duration::from_millis(7));
        let (call, start) = (region.end().expect("an end"), Instant::now());
        regions.measure(&call).expect("a call's joules");
        start.elapsed().as_nanos() as f64
    };
    figure("one call's joules at once, 8 GPUs, from Rust", &time(median((0..201).map(measured).collect())));
}

/// The kernel shows each read and each write of the command and of all its processes.
pub fn eight_processes() {
    static TABLE_READS: AtomicU64 = AtomicU64::new(0);
    static FILE_WRITES: AtomicU64 = AtomicU64::new(0);
    let (rig, program, smitap) = (Rig::new("mi300x", &[]), CProgram::new(PROGRAM), smitap_bin());
    let watched = move || {
        let writes = [libc::SYS_write, libc::SYS_pwrite64, libc::SYS_writev];
        intercept(&[&writes[..], &[libc::SYS_read, libc::SYS_pread64]].concat(), move |call| {
            let file = call.file().unwrap_or_default();
            match writes.contains(&call.number) {
                true => FILE_WRITES.fetch_add((file.is_file() && !file.starts_with("/proc")).into(), Relaxed),
                false => TABLE_READS.fetch_add(file.ends_with("gpu_metrics").into(), Relaxed),
            };
            Ruling::Allow
        });
        let run = |verb: &str| {
            let script = r#"echo; for n in 1 2 3 4 5 6 7 8; do "$0" worker & done; wait"#;
            let mut command = rig.command(smitap);
            // Shared tables would hide a process that samples for itself.
            command.env("SMITAP_SHARE", "0").args(verb.split(' ')).args(["--", "sh", "-c", script]);
            command.arg(program.path()).stdout(Stdio::piped()).stderr(Stdio::null());
            let (mut child, writes) = (command.spawn().expect("smitap starts"), FILE_WRITES.load(Relaxed));
            std::io::Read::read_exact(child.stdout.as_mut().expect("a pipe"), &mut [0])
                .expect("the first line");
            std::thread::sleep(Duration::from_secs(1));
            let (start, reads) = (Instant::now(), TABLE_READS.load(Relaxed));
            std::thread::sleep(Duration::from_secs(3));
            let per_tick =
                (TABLE_READS.load(Relaxed) - reads) as f64 / 8.0 / (start.elapsed().as_secs_f64() * 100.0);
            assert!(child.wait().expect("smitap ends").success());
            ((per_tick * 100.0).round() / 100.0, FILE_WRITES.load(Relaxed) - writes)
        };
        let (per_tick, _) = run("record -o /dev/null");
        let what = "table reads per GPU and tick, 8 processes under record";
        ratio(what, &format!("{per_tick:.2}"), per_tick, "one read", Target::AtMost(1.0));
        let (_, writes) = run("stat");
        let verdict = if writes == 0 { "met" } else { "MISSED" };
        figure("writes to files by stat and its 8 processes", &format!("{writes} (target 0: {verdict})"));
    };
    // The filter stays with its thread, and must not slow the sections that follow.
    std::thread::spawn(watched).join().expect("the section works");
}
