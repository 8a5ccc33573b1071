//! What smitap takes from the process that it lives in: address space, and time at the start.

use std::process::Command;

use smitap_tests::{CProgram, Rig, smitap_bin, stdout_of};

use crate::measure::{Target, figure, median, ratio, time};

pub fn costs() {
    let (rig, program) = (Rig::new("mi300x", &[]), CProgram::new("tests/bench/guest.c"));
    // One process starts them in turn, so that whatever else the machine does falls on both alike.
    let script = r#"for round in $(seq 41); do "$0" one_thread; "$0" second_thread; done"#;
    let printed = stdout_of(rig.command("sh").args(["-c", script]).arg(program.path()));
    let times =
        |first| printed.lines().skip(first).step_by(2).map(|ns| ns.parse().expect("a time")).collect();
    let [alone, beside] = [0, 1].map(times).map(median);
    figure("open to first read of the standard set", &time(alone));
    ratio(
        "the same in a process with a second thread",
        &time(beside),
        beside / alone,
        "without",
        Target::AtMost(2.0),
    );

    let megabytes = |variables: &[(&str, &str)]| -> Vec<f64> {
        let mut stat = Command::new(smitap_bin());
        stat.args("--sim mi300x stat --".split(' ')).arg(program.path()).arg("address_space");
        let printed = stdout_of(stat.envs(variables.iter().copied()));
        printed.split_whitespace().map(|bytes| bytes.parse::<f64>().expect("a size") / 1e6).collect()
    };
    // With one arena, the C library reserves nothing for smitap's thread.
    let (usual, one_arena) = (megabytes(&[]), megabytes(&[("MALLOC_ARENA_MAX", "1")]));
    for (what, size) in [
        ("address space that smitap reserves in a process", one_arena[0]),
        ("the same in its recorder", usual[2]),
    ] {
        ratio(what, &format!("{size:.1} MB"), size, "1 MB", Target::AtMost(16.0));
    }
    figure("in the process, its log and the recorder's feed", &format!("{:.1} MB", usual[1]));
    figure("with the C library's arena for smitap's thread", &format!("{:.1} MB", usual[0]));
}
