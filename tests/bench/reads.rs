//! The standard set by every way to read it, and the commands that touch every event.

use std::collections::HashMap;
use std::process::{Command, Stdio};
use std::time::Instant;

use smitap_tests::{CProgram, Rig, stdout_of};

use crate::measure::{Target, figure, median, ratio, time};

const STARTS: usize = 15;

/// The times that `reads.c` prints, by name.
pub fn times(rig: &Rig, program: &CProgram, arguments: &[&str]) -> HashMap<String, f64> {
    let text = stdout_of(rig.command(program.path()).args(arguments));
    text.lines()
        .filter_map(|line| line.split_once(' '))
        .map(|(name, ns)| (name.into(), ns.parse().expect("a time")))
        .collect()
}

/// For each node and way, the median time to the first read of a new process.
pub fn starts<const N: usize>(program: &CProgram, ways: [(&Rig, &str); N]) -> [f64; N] {
    let rounds: Vec<_> =
        (0..STARTS).map(|_| ways.map(|(rig, way)| times(rig, program, &["first", way])[way])).collect();
    std::array::from_fn(|way| median(rounds.iter().map(|round| round[way]).collect()))
}

pub fn standard_set() {
    let program = CProgram::with_flags(
        "tests/bench/reads.c",
        &["-I", &Rig::prefix().join("include").to_string_lossy()],
    );
    let [eight, eighty] = ["8", "80"].map(|gpus| Rig::new("mi300x", &["--gpus", gpus]));

    let read = times(&eight, &program, &["steady", "library"]);
    let against = |what, way: &str, base: &str, name, target| {
        ratio(what, &time(read[way]), read[way] / read[base], name, target)
    };
    figure("the floor: 16 preads", &time(read["floor"]));
    against("AMD SMI, one call per event", "per_event", "floor", "the floor", Target::None);
    against("AMD SMI at its best", "best", "floor", "the floor", Target::None);
    against("smitap, direct", "direct", "floor", "the floor", Target::AtMost(1.25));
    against(
        "smitap, direct, source amdsmi",
        "through_library",
        "best",
        "AMD SMI at its best",
        Target::AtMost(1.15),
    );
    against("smitap, sampled at 1 kHz", "sampled", "floor", "the floor", Target::AtMost(1.0 / 200.0));

    let added = times(&eight, &program, &["memory"])["memory"];
    let what = "memory added by an open node and its sampler";
    ratio(what, &format!("{:.0} KB", added / 1e3), added / 2e6, "2 MB", Target::AtMost(1.0));

    let ways =
        [(&eight, "floor"), (&eight, "amdsmi"), (&eight, "smitap"), (&eighty, "floor"), (&eighty, "smitap")];
    let [floor, library, first, floor_of_80, first_of_80] = starts(&program, ways);
    figure("to the first read: the floor", &time(floor));
    figure("to the first read: AMD SMI", &time(library));
    ratio("to the first read: smitap", &time(first), first / library, "AMD SMI", Target::AtMost(0.2));

    // The floor itself can grow by more than ten, when the files no longer fit a cache.
    let growth = |floors: f64| Target::AtMost(f64::max(12.0, 1.25 * floors));
    let of_80 = times(&eighty, &program, &["steady"]);
    let floors = of_80["floor"] / read["floor"];
    ratio("80 GPUs: the floor", &time(of_80["floor"]), floors, "8 GPUs", Target::None);
    ratio(
        "80 GPUs: smitap, direct",
        &time(of_80["direct"]),
        of_80["direct"] / read["direct"],
        "8 GPUs",
        growth(floors),
    );
    ratio(
        "80 GPUs: to the first read",
        &time(first_of_80),
        first_of_80 / first,
        "8 GPUs",
        growth(floor_of_80 / floor),
    );
}

/// Runs inside the node, so that entering it is in no figure.
pub fn whole_commands() {
    let rig = Rig::current().expect("a node");
    let wall = |command: &mut Command| {
        let start = Instant::now();
        let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status();
        assert!(status.is_ok_and(|status| status.success()), "{command:?}");
        start.elapsed().as_nanos() as f64
    };
    let round = |_| {
        [
            wall(rig.command("amd-smi").arg("metric")),
            wall(rig.smitap().arg("list")),
            wall(rig.smitap().args(["read", "--all"])),
            wall(rig.smitap().args(["read", "--all", "--complete"])),
        ]
    };
    let rounds: Vec<_> = (0..7).map(round).collect();
    let [theirs, list, all, complete] =
        [0, 1, 2, 3].map(|command| median(rounds.iter().map(|round| round[command]).collect()));
    figure("amd-smi metric", &time(theirs));
    ratio("smitap list", &time(list), list / theirs, "that", Target::AtMost(1.0 / 30.0));
    ratio("smitap read --all", &time(all), all / theirs, "that", Target::AtMost(1.0 / 30.0));
    ratio("smitap read --all --complete", &time(complete), complete / theirs, "that", Target::AtMost(0.25));
}
