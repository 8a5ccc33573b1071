//! Ranks of each launcher, and reports over several runs. The GPUs are simulated.

use std::path::Path;
use std::process::{Command, Output};

use serde_json::{Value, json};
use smitap_tests::{smitap_bin, stdout_of};

use crate::energy::{each, report};
use crate::measured_command::{simulated, stderr};

/// Records with variables given as `NAME=value NAME=value`.
fn record(folder: &Path, environment: &str, arguments: &str) -> Output {
    let variables = environment.split_whitespace().filter_map(|pair| pair.split_once('='));
    simulated(folder, &format!("record {arguments} -- sleep 0.05")).envs(variables).output().unwrap()
}

/// The exit status and summary of a report.
fn judged(folder: &Path, files: &str) -> (Option<i32>, Value) {
    let output = simulated(folder, &format!("report --json {files}")).output().unwrap();
    (output.status.code(), serde_json::from_slice(&output.stdout).unwrap())
}

#[test]
fn ranks_of_each_launcher_get_their_own_files_and_gpus() {
    let srun = "SLURM_JOB_ID=70 SLURM_STEP_ID=2";
    let outer = format!("{srun} SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_STEP_NUM_TASKS=1");
    for (environment, prefix) in [
        (format!("{outer} RANK=@ LOCAL_RANK=@ WORLD_SIZE=2 TORCHELASTIC_RUN_ID=none"), "70-2"),
        ("FLUX_TASK_RANK=@ FLUX_TASK_LOCAL_ID=@ FLUX_JOB_SIZE=2 FLUX_JOB_ID=ƒ2x".into(), "ƒ2x-0"),
        ("PALS_RANKID=@ PALS_LOCAL_RANKID=@ PALS_APID=c0de".into(), "c0de-0"),
        (format!("{srun} SLURM_PROCID=@ SLURM_LOCALID=@ SLURM_STEP_NUM_TASKS=2"), "70-2"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        for rank in ["0", "1"] {
            record(folder.path(), &environment.replace('@', rank), "--gpus local -o %j-%s");
        }
        let (status, summary) = judged(folder.path(), &format!("{prefix}-0 {prefix}-1"));
        assert_eq!((status, each(&summary["runs"], "traces")), (Some(0), json!([2])), "{environment}");
        assert_eq!(each(&summary["packages"], "devices"), json!([[0, 1]]), "{environment}");
    }
}

#[test]
fn a_lone_rank_and_one_left_from_another_step_are_incomplete() {
    let folder = tempfile::tempdir().unwrap();
    for (step, rank) in [(0, 0), (0, 1), (1, 0)] {
        let environment =
            format!("SLURM_JOB_ID=7 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_ID={step} SLURM_PROCID={rank}");
        assert!(!stderr(&record(folder.path(), &environment, "-o run")).contains("INCOMPLETE"));
    }
    let (status, alone) = judged(folder.path(), "run-1");
    assert_eq!((status, &alone["complete"]), (Some(1), &json!(false)));
    let (status, mixed) = judged(folder.path(), "run-0 run-1");
    assert_eq!((status, each(&mixed["runs"], "step")), (Some(1), json!(["0", "1"])));
    let (_, all) = judged(folder.path(), "run-0 run-1 run-0.1");
    assert_eq!(each(&all["runs"], "complete"), json!([true, false]));
}

#[test]
fn two_runs_without_a_launcher_are_shown_apart() {
    let folder = tempfile::tempdir().unwrap();
    let alone = ["before", "after"].map(|name| {
        record(folder.path(), "", &format!("-o {name}"));
        report(&[&folder.path().join(name)])["energy_j"].clone()
    });
    let (status, both) = judged(folder.path(), "after before");
    assert_eq!((status, each(&both["runs"], "energy_j")), (Some(0), json!(alone)));
    let table = stdout_of(&mut simulated(folder.path(), "report after before"));
    assert!(["2 runs", "\nbefore ", "\nafter "].iter().all(|text| table.contains(text)), "{table}");
    let csv = stdout_of(&mut simulated(folder.path(), "report after before --format csv"));
    assert_eq!(csv.matches("\nrun,").count(), 2);
}

#[test]
#[ignore = "needs Open MPI"]
fn mpi_ranks_that_see_all_gpus_say_shared_and_their_job_does_not() {
    for (gpus, own_quality) in [("all", "shared"), ("local", "measured")] {
        let folder = tempfile::tempdir().unwrap();
        let mut mpirun = Command::new("mpirun");
        mpirun.current_dir(&folder).env("SMITAP_SIM", "mi300x:2").env("SMITAP_GPUS", gpus);
        mpirun.args(
            "--allow-run-as-root --oversubscribe --bind-to none --mca oob_tcp_if_include lo".split(' '),
        );
        let rank = r#""$0" record --json -o run -- sleep 0.1 2>own-$OMPI_COMM_WORLD_RANK"#;
        stdout_of(mpirun.args(["-n", "2", "sh", "-c", rank]).arg(smitap_bin()));
        let own: Value =
            serde_json::from_slice(&std::fs::read(folder.path().join("own-0")).unwrap()).unwrap();
        assert_eq!((&own["quality"], &own["complete"]), (&json!(own_quality), &json!(true)), "{own}");
        let (status, job) = judged(folder.path(), "run-0 run-1");
        assert_eq!((status, each(&job["runs"], "quality")), (Some(0), json!(["measured"])), "{job}");
        assert_eq!(each(&job["packages"], "devices"), json!([[0], [1]]));
    }
}

#[test]
fn a_trace_holds_all_of_128_gpus() {
    let folder = tempfile::tempdir().unwrap();
    let trace = folder.path().join("run");
    let mut command = Command::new(smitap_bin());
    stdout_of(command.args(["--sim", "mi300x:128", "record", "-i", "1s", "-o"]).arg(&trace).arg("true"));
    let summary = report(&[&trace]);
    assert_eq!((summary["packages"].as_array().unwrap().len(), &summary["complete"]), (128, &json!(true)));
}
