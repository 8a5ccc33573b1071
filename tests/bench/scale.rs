//! How the commands and the regions grow with the devices, the names and the processes.

use std::process::Command;

use smitap_tests::{CProgram, Rig, smitap_bin, stdout_of};

use crate::measure::{Target, Usage, figure, median, ratio, time, usage_of};

/// Growth may be this much steeper than the work's, because caches hold less of a large input.
const SLACK: f64 = 1.25;

/// Each node's devices, and the options that make it. The second is the one that the others are held against.
const NODES: [(&str, &[&str]); 4] = [
    ("1 GPU", &["--gpus", "1"]),
    ("8 GPUs", &[]),
    ("64 partitions", &["--partition", "CPX"]),
    ("120 GPUs", &["--gpus", "120"]),
];

/// Each command, and whether it has a value for every pair of devices.
const COMMANDS: [(&str, bool); 9] = [
    ("devices", false),
    ("ps", false),
    ("read power", false),
    ("list", true),
    ("read --all", true),
    ("watch -n 20 -i 10ms", false),
    ("stat -- sleep 0.2", false),
    ("record -o /dev/null -- sleep 0.2", false),
    ("job begin 1 --gpus all", false),
];

/// Runs inside a node, so that entering it is in no figure, and prints each command's CPU time.
pub fn time_commands() {
    for (words, _) in COMMANDS {
        let run = |_| {
            let jobs = tempfile::tempdir().expect("a temporary folder");
            usage_of(Command::new(smitap_bin()).args(words.split(' ')).env("SMITAP_JOBS_DIR", jobs.path()))
                .cpu_ns
        };
        println!("{}", median((0..5).map(run).collect()));
    }
}

pub fn devices() {
    // What is linked inside the node may not start outside.
    smitap_bin();
    let times = NODES.map(|(_, options)| {
        let (rig, benchmark) = (Rig::new("mi300x", options), std::env::current_exe().expect("its own path"));
        let printed = stdout_of(rig.command(benchmark).arg("--time-commands"));
        printed.lines().map(|line| line.parse().expect("a time")).collect::<Vec<f64>>()
    });
    for (command, (words, has_pairs)) in COMMANDS.into_iter().enumerate() {
        println!("  CPU time of smitap {words}");
        for ((node, _), own) in NODES.iter().zip(&times) {
            let devices: f64 = node.split(' ').next().and_then(|count| count.parse().ok()).expect("a count");
            let work = (devices / 8.0).powi(if has_pairs { 2 } else { 1 });
            let target = if devices > 8.0 { Target::AtMost(work * SLACK) } else { Target::None };
            ratio(
                &format!("  {node}"),
                &time(own[command]),
                own[command] / times[1][command],
                "8 GPUs",
                target,
            );
        }
    }
}

fn simulated(words: &str) -> Command {
    let mut command = Command::new(smitap_bin());
    command.env("SMITAP_SIM", "mi300x").args(words.split(' '));
    command
}

/// Prints what something takes for each size, as the median of some rounds in which the sizes take turns. The last size
/// is about `times` the one before it.
fn growth(what: &str, sizes: &[&str], times: f64, rounds: usize, usage: impl Fn(&str, usize) -> Usage) {
    println!("  {what}");
    let rounds: Vec<Vec<_>> =
        (0..rounds).map(|round| sizes.iter().map(|size| usage(size, round)).collect()).collect();
    let mut before = None;
    for (place, size) in sizes.iter().enumerate() {
        let middle = |of: fn(Usage) -> f64| median(rounds.iter().map(|round| of(round[place])).collect());
        let own =
            Usage { cpu_ns: middle(|usage| usage.cpu_ns), peak_bytes: middle(|usage| usage.peak_bytes) };
        match before.replace(own.cpu_ns).filter(|_| place + 1 == sizes.len()) {
            Some(ns) => {
                let target = Target::AtMost(times * SLACK);
                ratio(&format!("  {size}"), &own.to_string(), own.cpu_ns / ns, "the one before", target)
            }
            None => figure(&format!("  {size}"), &own.to_string()),
        }
    }
}

pub fn names() {
    const COUNTS: [&str; 3] = ["10", "6554", "65536"];
    let (program, folder) = (CProgram::new("tests/bench/names.c"), tempfile::tempdir().expect("a folder"));
    for count in COUNTS {
        let printed = stdout_of(program.simulated("mi300x").arg(count));
        let ways = ["a name's first call", "a call by name", "a call by id"].iter().zip(printed.split(' '));
        ways.for_each(|(way, ns)| {
            figure(&format!("{count} names: {way}"), &time(ns.parse().expect("a time")))
        });
    }
    let trace = |count: &str, round: usize| folder.path().join(format!("{count}-{round}"));
    growth("16 calls of each name, with the recorder", &COUNTS, 10.0, 7, |count, round| {
        usage_of(
            simulated("record -o").arg(trace(count, round)).arg("--").arg(program.path()).args([count, "16"]),
        )
    });
    for words in ["report", "report --json", "report --plot /dev/null", "export --what regions"] {
        growth(words, &COUNTS, 10.0, 7, |count, round| usage_of(simulated(words).arg(trace(count, round))));
    }
}

pub fn processes() {
    let program = CProgram::new("tests/bench/regions.c");
    let script = r#"for n in $(seq "$1"); do "$0" worker & done; wait"#;
    growth(
        "stat of processes that each make 1,000 calls a second for 5 s",
        &["1", "8", "64"],
        8.0,
        1,
        |count, _| usage_of(simulated("stat -- sh -c").arg(script).arg(program.path()).arg(count)),
    );
}
