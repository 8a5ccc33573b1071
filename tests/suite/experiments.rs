//! Repeats, the idle baseline, `--set` and sweeps, through the command.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::{Value, json};
use smitap_tests::{Rig, Terminal, eventually, json_of, smitap_bin};

use crate::guard::{cap_file, watts};
use crate::measured_command::{started, stderr};

/// Shell code that prints a simulated event's value as the command's own node has it.
fn reading(event: &str) -> String {
    format!("$(\"$SMITAP\" read {event} --json | sed -n 's/.*\"value\": \\([0-9]*\\).*/\\1/p')")
}

pub fn smitap(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(smitap_bin());
    command
        .current_dir(folder)
        .env("SMITAP", smitap_bin())
        .env("SMITAP_SIM", "mi300x:1")
        .args(arguments.split(' '));
    command
}

/// Runs a script under `stat` with these options, and gives the summary.
fn stat(folder: &Path, options: &str, script: &str) -> (Output, Value) {
    let output = smitap(folder, &format!("stat -o s.json {options} -- sh -c")).arg(script).output().unwrap();
    let text = fs::read(folder.join("s.json")).unwrap_or_else(|_| panic!("{output:?}"));
    (output, serde_json::from_slice(&text).unwrap())
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

fn send(signal: libc::c_int, target: i64) {
    // SAFETY: the call takes only numbers, and the target is this test's child or its group.
    assert_eq!(unsafe { libc::kill(target as i32, signal) }, 0);
}

#[test]
fn repeats_leave_out_the_warm_up_and_show_the_energy_above_idle() {
    let folder = tempfile::tempdir().unwrap();
    let (output, summary) = stat(folder.path(), "-r 3 --warmup 2 --idle 200ms", "echo run; sleep 0.1");
    assert_eq!(
        (output.status.code(), &output.stdout[..], stderr(&output)),
        (Some(0), &b"run\n".repeat(5)[..], "")
    );
    let (repeats, idle_watts) = (&summary["repeats"], number(&summary["idle"]["mean_power_w"]));
    let each = |key: &str| {
        repeats["runs"].as_array().unwrap().iter().map(|run| number(&run[key])).collect::<Vec<_>>()
    };
    assert_eq!((&repeats["count"], &repeats["complete"]), (&json!(3), &json!(true)));
    for key in ["energy_j", "elapsed_s"] {
        let mean = each(key).iter().sum::<f64>() / 3.0;
        let stddev = (each(key).iter().map(|value| (value - mean).powi(2)).sum::<f64>() / 2.0).sqrt();
        // 4.302653 is Student's quantile for 2 degrees of freedom.
        let high = mean + 4.302653 * stddev / 3f64.sqrt();
        let found =
            [&repeats[key]["mean"], &repeats[key]["stddev"], &repeats[key]["interval"][1]].map(number);
        assert!(found.iter().zip([mean, stddev, high]).all(|(a, b)| (a - b).abs() < 1e-4), "{repeats}");
    }
    // The simulated GPU draws 520 W give or take a tenth, and is never idle.
    assert!((440.0..600.0).contains(&idle_watts), "{idle_watts}");
    let above = number(&repeats["energy_j"]["mean"]) - idle_watts * number(&repeats["elapsed_s"]["mean"]);
    assert!((number(&repeats["above_idle_j"]["mean"]) - above).abs() < 1e-4, "{repeats}");
    assert!(summary["warnings"][0].as_str().unwrap().contains("busy during --idle"), "{summary}");
}

#[test]
fn regions_and_the_rest_of_the_node_are_averaged_over_the_runs() {
    const ROLE: &str = "SMITAP_TEST_MEASURED";
    if std::env::var_os(ROLE).is_some() {
        let node = smitap::Smitap::open().unwrap();
        let _region = node.regions().unwrap().enter("solve").unwrap();
        return std::thread::sleep(std::time::Duration::from_millis(200));
    }
    let folder = tempfile::tempdir().unwrap();
    let mut command = smitap(
        folder.path(),
        "stat -o s.json -r 2 --idle 200ms --set power_cap=300W --sim mi300x:1,host=powercap --",
    );
    command.arg(std::env::current_exe().unwrap()).args([std::thread::current().name().unwrap(), "--exact"]);
    smitap_tests::stdout_of(command.env(ROLE, "1"));
    let summary: Value = serde_json::from_slice(&fs::read(folder.path().join("s.json")).unwrap()).unwrap();
    let (region, cpu) = (&summary["repeats"]["regions"][0], &summary["repeats"]["domains"][0]);
    // The simulated sockets draw 380 W whether a command runs or not.
    for (figures, name, watts) in [(region, &region["name"], 300.0), (cpu, &cpu["domain"], 380.0)] {
        let found = number(&figures["energy_j"]["mean"]) / number(&figures["elapsed_s"]["mean"]);
        assert!(figures["count"] == 2 && (found / watts - 1.0).abs() < 0.2, "{name}: {figures}");
    }
    assert!(number(&cpu["above_idle_j"]["mean"]).abs() < 0.3 * number(&cpu["energy_j"]["mean"]), "{cpu}");
}

#[test]
fn every_run_reads_its_input_file_from_the_start_and_a_terminal_shows_progress() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("input"), "line\n").unwrap();
    let input = fs::File::open(folder.path().join("input")).unwrap();
    let output = smitap(folder.path(), "stat -r 3 --format csv cat").stdin(input).output().unwrap();
    assert_eq!(output.stdout, b"line\n".repeat(3));
    assert!(stderr(&output).lines().any(|row| row.starts_with("mean,")), "{output:?}");
    assert!(!stderr(&output).contains('{'), "no cell holds JSON: {output:?}");

    let terminal = Terminal::start(smitap(folder.path(), "stat -r 2 -w 1 true"), 120, 50);
    let shown = || String::from_utf8_lossy(&terminal.written()).into_owned();
    eventually("the table is shown", || shown().contains("95 % INTERVAL"));
    assert!(
        ["warm-up run 1 of 1", "run 2 of 2", "the mean of 2 runs"].iter().all(|text| shown().contains(text)),
        "{}",
        shown()
    );
}

#[test]
fn a_failing_command_stops_the_repeats_and_keeps_what_was_measured() {
    let folder = tempfile::tempdir().unwrap();
    let (output, summary) = stat(folder.path(), "-r 5", "echo >>count; [ $(wc -l <count) -lt 3 ] || exit 7");
    assert_eq!((output.status.code(), fs::read(folder.path().join("count")).unwrap().len()), (Some(7), 3));
    assert_eq!(
        ["count", "planned", "complete"].map(|key| summary["repeats"][key].clone()),
        [json!(2), json!(5), json!(false)]
    );
    assert!(
        summary["warnings"][0].as_str().unwrap().starts_with("run 3 of 5 ended with exit status: 7"),
        "{summary}"
    );

    let (output, summary) = stat(folder.path(), "-r 2 --warmup 1", "exit 3");
    assert_eq!((output.status.code(), &summary["repeats"]["energy_j"]["mean"]), (Some(3), &Value::Null));
}

#[test]
fn ctrl_c_stops_the_repeats_even_if_the_command_catches_it() {
    let folder = tempfile::tempdir().unwrap();
    let script = "trap 'exit 0' INT; echo >>count; echo ready; while :; do sleep 0.1; done";
    let child = started(smitap(folder.path(), "stat -r 3"), script);
    send(libc::SIGINT, -i64::from(child.id()));
    let output = child.wait_with_output().unwrap();
    assert_eq!(
        (output.status.signal(), fs::read(folder.path().join("count")).unwrap().len()),
        (Some(libc::SIGINT), 1)
    );
}

/// A simulated GPU's work takes the least energy at 3/8 of its usual 520 W, and the least time without a cap.
#[test]
fn a_sweep_takes_turns_and_finds_the_best_cap_of_a_simulated_gpu() {
    let folder = tempfile::tempdir().unwrap();
    let script = format!("mhz={}; echo $mhz; sleep $((800000 / mhz))e-3", reading("clk_sys_current"));
    let (output, summary) =
        stat(folder.path(), "-r 2 --set power_cap=135W,195W,max --plot sweep.svg", &script);
    let clocks = String::from_utf8(output.stdout).unwrap();
    let order: Vec<_> = clocks.lines().map(|mhz| mhz.parse::<u32>().unwrap() / 700).collect();
    assert_eq!(order, [0, 1, 2, 2, 1, 0]);
    let best = |goal: &str| summary["best"][goal]["settings"].clone();
    assert_eq!(
        [best("energy_j"), best("elapsed_s")],
        [json!({"power_cap": 195_000_000}), json!({"power_cap": 750_000_000})],
        "{summary:#}"
    );
    assert_ne!(best("energy_delay_js"), json!({"power_cap": 135_000_000}));
    let point = &summary["sweep"][1];
    assert!((number(&point["energy_j"]) / number(&point["elapsed_s"]) / 195.0 - 1.0).abs() < 0.03, "{point}");
    let plot = fs::read_to_string(folder.path().join("sweep.svg")).unwrap();
    assert!(plot.matches("<circle").count() == 3 && plot.contains("least energy: power_cap=195W"), "{plot}");
}

#[test]
fn a_recorded_sweep_has_a_trace_for_each_combination_with_the_settings_in_force() {
    let folder = tempfile::tempdir().unwrap();
    let arguments = "record -o run.pftrace --set power_cap=300W,400W --set clk_sys_limit=1500MHz true";
    let output = smitap(folder.path(), arguments).output().unwrap();
    assert!(output.status.success() && stderr(&output).contains("rests on one run"), "{output:?}");
    for (name, cap) in [("run-300W-1500MHz.pftrace", 300_000_000), ("run-400W-1500MHz.pftrace", 400_000_000)]
    {
        let settings = &json_of(smitap(folder.path(), "report --json").arg(name))["settings"][0];
        assert_eq!(
            ["power_cap", "clk_sys_limit", "perf_level"].map(|key| settings[key].clone()),
            [cap, 1500, 3].map(Value::from)
        );
    }
}

#[test]
#[ignore = "needs the rig"]
fn every_value_is_checked_before_any_is_set_or_the_command_runs() {
    let rig = Rig::new("mi300x", &["--gpus", "1"]);
    let written = || fs::metadata(cap_file(&rig, 0)).unwrap().modified().unwrap();
    let before = written();
    for (options, hint) in [
        ("--set power_cap=400W,9000W", "1 W to"),
        ("--set power_cap=400W,fast", "not \"fast\""),
        ("--set power_cap=400W,,500W", "NAME=VALUE"),
        ("--set power_cap=400W --set clk_sys_limit=1500,9000", "MHz, not 9000"),
        ("--set power_cap=400W --set power_cap=500W", "set twice"),
        ("--set power_cap=400W --set power=1", "read-only"),
        ("--set power_cap=400W --plot a.svg", "draws a sweep"),
        ("--set power_cap=400W -r 0", "--repeat"),
    ] {
        let output =
            rig.smitap().arg("stat").args(options.split(' ')).args(["echo", "ran"]).output().unwrap();
        assert!(
            output.status.code() == Some(2) && output.stdout.is_empty() && stderr(&output).contains(hint),
            "{output:?}"
        );
    }
    assert_eq!(written(), before);
}

fn capped(rig: &Rig, cap: &str) -> Command {
    let mut command = rig.smitap();
    command.args(["stat", "--set", &format!("power_cap={cap}")]);
    command
}

#[test]
#[ignore = "needs the rig"]
fn the_old_caps_are_back_however_the_run_ends() {
    use libc::{SIGALRM, SIGHUP, SIGINT, SIGKILL, SIGPROF, SIGTERM, SIGUSR1};
    let rig = Rig::new("mi300x", &["--gpus", "2"]);
    fs::write(cap_file(&rig, 1), "600000000\n").unwrap();
    let caps = || [watts(&rig, 0), watts(&rig, 1)];
    for (command, status) in [("true", 0), ("false", 1), ("./missing", 127)] {
        let output = capped(&rig, "400W").arg(command).output().unwrap();
        assert_eq!((output.status.code(), caps()), (Some(status), [740, 600]), "{output:?}");
    }
    // The first kind is passed on to the command, and smitap restores before it ends. The second kills smitap.
    let passed_on = [SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGALRM].map(|signal| (signal, false, true));
    let fatal =
        [(SIGINT, true, true), (SIGKILL, false, false), (SIGKILL, true, false), (SIGPROF, false, false)];
    for (signal, to_group, is_at_once) in passed_on.into_iter().chain(fatal) {
        let mut child = started(capped(&rig, "400W"), "echo ready; read -r _");
        let _keeps_the_command_waiting = child.stdin.take();
        assert_eq!(caps(), [400; 2]);
        send(signal, i64::from(child.id()) * if to_group { -1 } else { 1 });
        assert_eq!(child.wait().unwrap().signal(), Some(signal));
        assert!(!is_at_once || caps() == [740, 600], "signal {signal}");
        eventually("the caps are back", || caps() == [740, 600]);
    }
}

#[test]
#[ignore = "needs the rig"]
fn of_two_overlapping_runs_the_second_is_refused_unless_its_gpus_are_others() {
    let rig = Rig::new("mi300x", &["--gpus", "2"]);
    let on = |gpus, cap| {
        let mut command = capped(&rig, cap);
        command.args(["--gpus", gpus]);
        command
    };
    let mut first = started(on("1", "400W"), "echo ready; read -r _");
    let second = on("0,1", "500W").args(["echo", "ran"]).output().unwrap();
    assert!(
        second.status.code() == Some(1)
            && second.stdout.is_empty()
            && stderr(&second).contains("another run"),
        "{second:?}"
    );
    assert!(on("0", "500W").arg("true").output().unwrap().status.success());
    assert_eq!([watts(&rig, 0), watts(&rig, 1)], [740, 400]);
    // A run that starts right after a kill must not take the dead run's value for the old one.
    first.kill().unwrap();
    assert!(on("0,1", "500W").arg("true").output().unwrap().status.success());
    first.wait().unwrap();
    assert_eq!([watts(&rig, 0), watts(&rig, 1)], [740; 2]);
}
