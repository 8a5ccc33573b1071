//! Regions from C, and the ways in which a program's regions reach a trace.

use std::process::Command;

use serde_json::{Value, json};
use smitap_tests::{CProgram, stdout_of};

use crate::energy::{each, report};
use crate::measured_command::{simulated, stderr};

fn succeeds_in_silence(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success() && output.stdout.is_empty() && output.stderr.is_empty(), "{output:?}");
}

#[test]
fn the_calls_give_totals_refuse_bad_input_and_leave_no_file() {
    let (program, folder) = (CProgram::new("tests/c/regions.c"), tempfile::tempdir().unwrap());
    for scenario in ["totals", "bad_input", "latest_frame"] {
        succeeds_in_silence(program.simulated("mi250x:2").current_dir(&folder).arg(scenario));
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn smitap_output_gets_a_whole_trace_through_forks_exit_and_reopening() {
    let program = CProgram::new("tests/c/regions.c");
    for (scenario, names) in [
        ("fork_and_exit", json!(["before", "spin", "child", "after"])),
        ("reopen", json!(["first", "second"])),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let mut command = program.simulated("mi250x:2");
        succeeds_in_silence(
            command.env("SMITAP_OUTPUT", folder.path().join("run")).env("PMI_RANK", "3").arg(scenario),
        );
        let summary = report(&[&folder.path().join("run-3")]);
        assert_eq!((each(&summary["regions"], "name"), &summary["complete"]), (names, &json!(true)));
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}

#[test]
fn neither_a_refused_start_nor_a_living_set_cuts_the_trace() {
    let program = CProgram::new("tests/c/regions.c");
    for scenario in ["refused_start", "close_beside_a_set"] {
        let folder = tempfile::tempdir().unwrap();
        let mut command = program.simulated("mi250x:2");
        succeeds_in_silence(command.current_dir(&folder).env("SMITAP_OUTPUT", "run").arg(scenario));
        let summary = report(&[&folder.path().join("run")]);
        // The package draws over 300 W, for 0.3 s or more.
        assert!(summary["complete"] == true && summary["energy_j"].as_f64() > Some(90.0), "{summary}");
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}

#[test]
fn smitap_output_concerns_only_the_node_that_has_regions() {
    let (program, folder) = (CProgram::new("tests/c/regions.c"), tempfile::tempdir().unwrap());
    for (scenario, output) in
        [("unwritable_output", "no/folder"), ("latest_frame", "run"), ("reader_first", "run")]
    {
        assert_eq!(folder.path().read_dir().unwrap().count(), 0, "before {scenario}");
        let mut command = program.simulated("mi250x:2");
        succeeds_in_silence(command.current_dir(&folder).env("SMITAP_OUTPUT", output).arg(scenario));
    }
    assert_eq!(each(&report(&[&folder.path().join("run")])["regions"], "name"), json!(["own"]));
}

#[test]
fn a_programs_regions_reach_stat_and_record_without_counting_its_packages_twice() {
    let (program, folder) = (CProgram::new("tests/c/regions.c"), tempfile::tempdir().unwrap());
    let summaries = ["stat", "record -o run"].map(|verb| {
        let mut command = simulated(folder.path(), &format!("{verb} --json --gpus 2-3 --"));
        let output = command.arg(program.path()).arg("reopen").env("TMPDIR", folder.path()).output().unwrap();
        serde_json::from_str::<Value>(stderr(&output)).unwrap()
    });
    for summary in &summaries {
        assert_eq!(each(&summary["regions"], "name"), json!(["first", "second"]));
        for record in [summary, &summary["regions"][0], &summary["regions"][1]] {
            let watts = record["energy_j"].as_f64().unwrap() / record["elapsed_s"].as_f64().unwrap();
            assert!((300.0..520.0).contains(&watts), "{record}");
        }
    }
    assert_eq!(report(&[&folder.path().join("run")]), summaries[1]);
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn the_command_leaves_smitap_output_to_the_program() {
    let folder = tempfile::tempdir().unwrap();
    stdout_of(simulated(folder.path(), "read power").env("SMITAP_OUTPUT", "run"));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
