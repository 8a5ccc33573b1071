//! `stat` and `report` give the counter's joules with the right verdict, for the right GPUs.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use smitap_tests::{Rig, json_of, recordings, smitap_bin, stdout_of, workspace};

/// The joules on each GPU's counter, as the rig holds them.
pub fn counters(rig: &Rig) -> Vec<f64> {
    let count = |gpu: &Value| gpu["gpu_metrics"]["energy_accumulator"].as_f64().unwrap();
    rig.show().as_array().unwrap().iter().map(|gpu| count(gpu) / 65536.0).collect()
}

#[track_caller]
pub fn assert_joules(record: &Value, expected: f64, tolerance: f64, quality: &str) {
    let joules = record["energy_j"].as_f64().unwrap_or(f64::NAN);
    assert!((joules - expected).abs() <= tolerance * expected, "expected {expected} J in {record}");
    assert_eq!(record["quality"], quality, "{record}");
}

pub fn report(files: &[&Path]) -> Value {
    json_of(Command::new(smitap_bin()).args(["report", "--json"]).args(files))
}

/// One key of each record in an array.
pub fn each(records: &Value, key: &str) -> Value {
    records.as_array().unwrap().iter().map(|record| record[key].clone()).collect()
}

/// Runs a shell script under `record` under `stat`, and gives the summaries of `stat` and `report`.
/// In the script, `node VERB ARGUMENT...` is the rig's command.
fn measure(rig: &Rig, environment: &[(&str, &str)], script: &str) -> [Value; 2] {
    let trace = rig.folder().join("run.pftrace");
    let script = format!(r#"node() {{ verb=$1; shift; "$RIG" "$verb" "$NODE" "$@"; }}; {script}"#);
    let mut command = rig.smitap();
    command.envs(environment.iter().copied());
    command.env("RIG", workspace().join("tests/rig/rig")).env("NODE", rig.folder());
    let summary = rig.folder().join("stat.json");
    command.args(["stat", "--json", "-o"]).arg(&summary).arg("--").arg(smitap_bin());
    stdout_of(command.args(["record", "-o"]).arg(&trace).args(["--", "sh", "-ec", &script]));
    [serde_json::from_slice(&std::fs::read(summary).unwrap()).unwrap(), report(&[&trace])]
}

/// Lets the node run for longer than the test takes, and expects these packages, each as its reporting GPU and the job's devices.
#[track_caller]
fn expect(rig: &Rig, environment: &[(&str, &str)], packages: &[(usize, &[usize])], quality: &str) -> Value {
    let before = counters(rig);
    let summaries = measure(rig, environment, "node advance 0.2 --every 0.02; node advance 60");
    let after = counters(rig);
    let used: Vec<_> = packages.iter().map(|&(gpu, _)| after[gpu] - before[gpu]).collect();
    for summary in &summaries {
        let devices: Value = packages.iter().map(|(_, devices)| json!(devices)).collect();
        assert_eq!((each(&summary["packages"], "devices"), &summary["simulated"]), (devices, &json!(false)));
        assert_joules(summary, used.iter().sum(), 1e-6, quality);
        used.iter()
            .enumerate()
            .for_each(|(n, &used)| assert_joules(&summary["packages"][n], used, 1e-6, quality));
    }
    summaries[1].clone()
}

#[test]
#[ignore = "needs the rig"]
fn mi300x_gives_the_counters_joules_for_all_gpus_and_for_a_masked_job() {
    let rig = Rig::new("mi300x", &[]);
    let devices = [0, 1, 2, 3, 4, 5, 6, 7];
    expect(&rig, &[], &devices.chunks(1).enumerate().collect::<Vec<_>>(), "measured");
    // The second entry is GPU 2's unique id.
    let masks = [("ROCR_VISIBLE_DEVICES", "6,GPU-9c3e51a9d4480d12,1"), ("HIP_VISIBLE_DEVICES", "1,0")];
    expect(&rig, &masks, &[(2, &[2]), (6, &[6])], "measured");
}

#[test]
#[ignore = "needs the rig"]
fn mi250x_counts_each_package_once_for_all_gpus_and_for_a_masked_job() {
    let rig = Rig::new("mi250x", &[]);
    expect(&rig, &[], &[(0, &[0, 1]), (2, &[2, 3]), (4, &[4, 5]), (6, &[6, 7])], "measured");
    expect(&rig, &[("ROCR_VISIBLE_DEVICES", "5,4")], &[(4, &[4, 5])], "measured");
}

#[test]
#[ignore = "needs the rig and the recordings"]
fn an_mi100_is_estimated_from_its_power() {
    let (rig, tables) = (Rig::new("mi210", &["--gpus", "1"]), recordings().join("mi100"));
    let (gpu, kfd) = (rig.gpu_folder(0), rig.folder().join("sys/class/kfd/kfd/topology/nodes/2/properties"));
    for file in [gpu.join("device"), gpu.join("uevent"), kfd] {
        let ids = [("740f", "738c"), ("740F", "738C"), ("29711", "29580"), ("90010", "90008")];
        let text = std::fs::read_to_string(&file).unwrap();
        std::fs::write(file, ids.iter().fold(text, |text, (mi210, mi100)| text.replace(mi210, mi100)))
            .unwrap();
    }
    std::fs::write(gpu.join("gpu_metrics"), std::fs::read(tables.join("gpu_metrics.first")).unwrap())
        .unwrap();
    // A run of under 5 ms would rightly be below resolution.
    let script = format!(
        "sleep 0.02; dd status=none conv=notrunc if={tables:?}/gpu_metrics.second of={gpu:?}/gpu_metrics"
    );
    for summary in measure(&rig, &[], &script) {
        assert_joules(&summary, 365.0, 0.05, "estimated");
    }
}

#[test]
#[ignore = "needs the rig"]
fn a_counter_that_freezes_under_load_is_flagged() {
    let rig = Rig::new("mi300x", &["--gpus", "2"]);
    let frozen = (counters(&rig)[1] * 65536.0) as i64;
    rig.pin(1, &[("energy_accumulator", frozen), ("curr_socket_power", 400)]);
    for summary in measure(&rig, &[], "node advance 50") {
        assert_eq!(summary["packages"][0]["quality"], "measured");
        assert_joules(&summary["packages"][1], 50.0 * 400.0, 0.1, "interrupted");
        assert_eq!(summary["doubts"], json!(["interrupted", "estimated"]));
    }
}

#[test]
#[ignore = "needs the rig"]
fn a_counter_that_restarts_is_flagged_and_makes_no_huge_step() {
    let rig = Rig::new("mi300x", &["--gpus", "1"]);
    let script =
        "node advance 20; node pin 0 energy_accumulator=65536; node pin 0 energy_accumulator=6619136000";
    let summaries = measure(&rig, &[], script);
    // The last step would be 101 kJ in no time. The node's power is 520 W and a sine of 40 W.
    for summary in summaries {
        assert_joules(&summary, 20.0 * 520.0 + 40.0 * (1.0 - 20f64.cos()), 0.25, "interrupted");
    }
}

#[test]
#[ignore = "needs the rig"]
fn a_run_within_one_sensor_update_is_below_resolution() {
    let rig = Rig::new("mi300x", &["--gpus", "1"]);
    let stat =
        |seconds| json_of(rig.smitap().args(["stat", "--json", "-o", "/dev/stdout", "sleep", seconds]));
    assert_eq!(stat("0")["quality"], "below_resolution");
    // After this long, a table that stands still is a frozen one.
    assert_eq!(stat("1.1")["quality"], "interrupted");
}

#[test]
#[ignore = "needs the rig"]
fn a_second_die_gets_its_packages_energy_as_shared() {
    let rig = Rig::new("mi250x", &[]);
    let summary = expect(&rig, &[("ROCR_VISIBLE_DEVICES", "3")], &[(2, &[3])], "shared");
    let samples = stdout_of(rig.smitap().arg("export").arg(rig.folder().join("run.pftrace")));
    assert!(samples.contains(",firmware_timestamp,2,"), "the first die's clock dates the energy");
    assert_eq!(summary["packages"][0]["shared_with"], json!([2]));
    let power = summary["gauges"].as_array().unwrap().iter().find(|gauge| gauge["event"] == "power").unwrap();
    assert!(power["min"].as_f64().unwrap() > 370e6, "{power}");
}

#[test]
#[ignore = "needs the rig"]
fn eight_partitions_count_their_card_once() {
    let rig = Rig::new("mi300x", &["--gpus", "2", "--partition", "CPX"]);
    let devices: Vec<_> = (0..16).collect();
    let summary = expect(&rig, &[], &[(0, &devices[..8]), (1, &devices[8..])], "measured");
    for (event, scope) in [("power", "package"), ("mem_usage_VRAM", "device")] {
        let gauges = summary["gauges"].as_array().unwrap().iter().filter(|gauge| gauge["event"] == event);
        let gauges: Value = gauges.map(|gauge| json!([gauge["device"], gauge["scope"]])).collect();
        assert_eq!(gauges, json!([[0, scope], [8, scope]]));
    }
    expect(&rig, &[("ROCR_VISIBLE_DEVICES", "10,11")], &[(1, &[10, 11])], "shared");
}

#[test]
#[ignore = "needs the rig"]
fn visible_0_is_the_gpu_that_hip_visible_devices_names() {
    let rig = Rig::new("mi300x", &[]);
    let read =
        json_of(rig.smitap().env("HIP_VISIBLE_DEVICES", "1").args(["read", "--json", "power:visible=0"]));
    assert_eq!((&read[0]["device"], &read[0]["value"]), (&json!(1), &json!(523_000_000)));
}

#[test]
#[ignore = "needs the rig and the recordings"]
fn the_jobs_gpus_are_mapped_through_a_recorded_kfd_order() {
    // The recorded nodes are on buses 63, 43, 03, 26, e3, c3, 83 and a3, so these are their places by address.
    let places = [3, 2, 0, 1, 7, 6, 4, 5];
    let rig = Rig::new("mi210", &["--gpus", "8"]);
    for (node, place) in (2..).zip(places) {
        let recorded = recordings().join(format!("kfd/mi210-8/nodes/{node}/properties"));
        let line = |line: &str| match line.split_once(' ') {
            Some(("location_id", _)) => format!("location_id {}\n", (0x05 + 0x20 * place) << 8),
            Some(("drm_render_minor", _)) => format!("drm_render_minor {}\n", 128 + place),
            _ => format!("{line}\n"),
        };
        let text: String = std::fs::read_to_string(recorded).unwrap().lines().map(line).collect();
        let file = format!("sys/class/kfd/kfd/topology/nodes/{node}/properties");
        std::fs::write(rig.folder().join(file), text).unwrap();
    }
    expect(&rig, &[("HIP_VISIBLE_DEVICES", "0,4")], &[(3, &[3]), (7, &[7])], "measured");
}

#[test]
#[ignore = "needs the rig"]
fn slurm_job_gpus_alone_finds_the_jobs_gpus() {
    let rig = Rig::new("mi300x", &[]);
    expect(&rig, &[("SLURM_JOB_GPUS", "2,5")], &[(2, &[2]), (5, &[5])], "measured");
}

#[test]
#[ignore = "needs the rig"]
fn a_mask_counts_only_the_gpus_that_a_container_was_given() {
    let rig = Rig::new("mi300x", &["--gpus", "2"]);
    std::fs::remove_file(rig.folder().join("dev/dri/renderD128")).unwrap();
    expect(&rig, &[("ROCR_VISIBLE_DEVICES", "0")], &[(1, &[1])], "measured");
}
