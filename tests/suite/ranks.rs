//! Real `mpirun` ranks in the rig, and reports over many traces.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use smitap::job::Launch;
use smitap_tests::{Rig, json_of, smitap_bin, stdout_of, workspace, write_steady_trace};

use crate::energy::{assert_joules, counters, each, report};
use crate::measured_command::{simulated, stderr};

#[test]
#[ignore = "needs the rig and Open MPI"]
fn four_mpi_ranks_on_two_mi250x_packages_report_those_two_packages() {
    let (rig, folder) = (Rig::new("mi250x", &[]), tempfile::tempdir().unwrap());
    // Every rank records before the node moves. Rank 0 then leaves, and the node moves again.
    let app = r#"rank=$OMPI_COMM_WORLD_RANK; touch up$rank
        await() { for file; do for _ in $(seq 2000); do [ -e $file ] || sleep 0.01; done; done; }
        case $rank in
        0) await up1 up2 up3; "$RIG" advance "$NODE" 60; touch first ;;
        1) await first; sleep 0.1; "$RIG" advance "$NODE" 40; touch second ;;
        *) await first second ;;
        esac"#;
    let rank = r#"ROCR_VISIBLE_DEVICES=$((OMPI_COMM_WORLD_RANK + 2)) exec "$0" record -o "$1" -- sh -c "$2""#;
    let host = Launch::current().host;
    for (pattern, prefix) in [("run-%h-%r.pftrace", format!("run-{host}")), ("plain.pftrace", "plain".into())]
    {
        let before = counters(&rig);
        let folder = tempfile::tempdir_in(&folder).unwrap();
        let mut mpirun = rig.command("mpirun");
        mpirun.current_dir(&folder).env("RIG", workspace().join("tests/rig/rig")).env("NODE", rig.folder());
        // The rig's /sys describes no processors.
        mpirun.env("HWLOC_SYNTHETIC", "pack:1 core:4 pu:1");
        mpirun.args(
            "--allow-run-as-root --oversubscribe --bind-to none --mca oob_tcp_if_include lo".split(' '),
        );
        stdout_of(mpirun.args(["-n", "4", "sh", "-c", rank]).arg(smitap_bin()).args([pattern, app]));
        let after = counters(&rig);

        let traces = [0, 1, 2, 3].map(|rank| folder.path().join(format!("{prefix}-{rank}.pftrace")));
        let summary = report(&traces.each_ref().map(PathBuf::as_path));
        assert_joules(&summary, after[2] - before[2] + after[4] - before[4], 1e-6, "measured");
        assert_eq!(each(&summary["packages"], "devices"), json!([[2, 3], [4, 5]]));
        assert_eq!(each(&summary["nodes"], "host"), json!([host]));
    }
}

/// Sixteen ranks on two hosts, for one second at 400 W a package, but for one package at 250 W.
fn cluster(folder: &Path) -> String {
    let name = |rank| {
        let name = format!("{rank}.pftrace");
        write_steady_trace(&folder.join(&name), rank, 101, if rank / 2 == 5 { 250 } else { 400 });
        name
    };
    (0..16).map(name).collect::<Vec<_>>().join(" ")
}

const CLUSTER_JOULES: f64 = 7.0 * 400.0 + 250.0;

#[test]
fn a_cluster_gets_nodes_outliers_regions_and_a_merge_that_reads_the_same() {
    let folder = tempfile::tempdir().unwrap();
    let files = cluster(folder.path());
    let run = |arguments: &str| stdout_of(&mut simulated(folder.path(), arguments));
    let summary: Value = serde_json::from_str(&run(&format!("report --json --merge all {files}"))).unwrap();
    assert_joules(&summary, CLUSTER_JOULES, 1e-9, "measured");
    assert_eq!(each(&summary["nodes"], "energy_j"), json!([1600.0, 1450.0]));
    assert_eq!(each(&summary["spread"]["outliers"], "devices"), json!([[2, 3]]));
    assert_eq!(summary["regions"][0]["ranks"], 16);
    assert_joules(&summary["regions"][0], CLUSTER_JOULES / 2.0, 1e-9, "measured");
    let table = run(&format!("report {files}"));
    assert!(table.lines().any(|line| line.contains("outlier") && line.contains("node1")), "{table}");

    assert_eq!(report(&[&folder.path().join("all")]), summary);
    let repeated: Value =
        serde_json::from_str(&run(&format!("report --json 3.pftrace all {files}"))).unwrap();
    assert_joules(&repeated, CLUSTER_JOULES, 1e-9, "measured");
    assert_eq!(repeated["regions"][0]["count"], 16);
}

#[test]
fn a_missing_cut_or_foreign_file_is_named_and_makes_the_total_incomplete() {
    let folder = tempfile::tempdir().unwrap();
    let files = cluster(folder.path());
    let whole = std::fs::read(folder.path().join("4.pftrace")).unwrap();
    std::fs::write(folder.path().join("cut"), &whole[..whole.len() / 2]).unwrap();
    std::fs::write(folder.path().join("foreign"), "time,watts\n").unwrap();
    std::fs::write(folder.path().join("empty"), "").unwrap();
    std::fs::create_dir(folder.path().join("folder")).unwrap();
    for bad in ["missing", "cut", "foreign", "empty", "folder"] {
        let arguments = format!("report --json {}", files.replace(" 4.pftrace", &format!(" {bad}")));
        let output = simulated(folder.path(), &arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(stderr(&output).contains(&format!(" {bad}: ")), "{}", stderr(&output));
        let summary: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(summary["complete"], false);
        // Rank 5 watched the same package throughout.
        assert_joules(&summary, CLUSTER_JOULES, 1e-9, "interrupted");
    }
}

#[test]
fn report_holds_one_trace_open_at_a_time() {
    let folder = tempfile::tempdir().unwrap();
    let script = format!(r#"ulimit -n 6; "$0" report --merge all --plot all.svg {}"#, cluster(folder.path()));
    let table = stdout_of(Command::new("sh").current_dir(&folder).args(["-c", &script]).arg(smitap_bin()));
    assert!(table.contains("16 traces"), "{table}");
}

#[test]
fn an_output_never_replaces_an_input() {
    let folder = tempfile::tempdir().unwrap();
    let files = cluster(folder.path());
    for option in ["--merge", "--plot"] {
        let output =
            simulated(folder.path(), &format!("report {option} ./2.pftrace {files}")).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{}", stderr(&output));
    }
    assert_eq!(report(&[&folder.path().join("2.pftrace")])["complete"], true);
}

/// The devices of the rows that `smitap read` gives for a name, on rank 3 of a node with these variables.
fn devices_of(name: &str, variables: &[(&str, &str)]) -> Value {
    let mut command = Command::new(smitap_bin());
    command.args(["--sim", "mi300x", "read", "--json", name]).envs(variables.iter().copied());
    command.envs([
        ("OMPI_COMM_WORLD_RANK", "3"),
        ("OMPI_COMM_WORLD_LOCAL_RANK", "3"),
        ("OMPI_COMM_WORLD_SIZE", "4"),
    ]);
    each(&json_of(&mut command), "device")
}

#[test]
fn the_qualifier_visible_counts_in_the_gpus_that_smitap_gpus_names() {
    assert_eq!(devices_of("energy:visible=0", &[("SMITAP_GPUS", "local")]), json!([3]));
    assert_eq!(
        devices_of("energy:visible=0", &[("SMITAP_GPUS", "local"), ("HIP_VISIBLE_DEVICES", "4,5,6,7")]),
        json!([7])
    );
    assert_eq!(devices_of("energy:visible=1", &[("SMITAP_GPUS", "6,2")]), json!([2]));
    assert_eq!(devices_of("energy:visible=all", &[("ROCR_VISIBLE_DEVICES", "1,5")]), json!([1, 5]));
}

#[test]
fn the_qualifier_visible_counts_in_the_gpus_that_stat_is_given() {
    let mut command = Command::new(smitap_bin());
    command.args("--sim mi300x stat --json -o - --gpus 5,2 -e vram_share:visible=0 -- true".split(' '));
    let summary = json_of(&mut command);
    let rows = summary["gauges"].as_array().unwrap().iter().filter(|row| row["event"] == "vram_share");
    assert_eq!(rows.map(|row| &row["device"]).collect::<Vec<_>>(), [5], "{summary}");
}
