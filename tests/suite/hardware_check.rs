//! `doctor --check` as a command. Its verdicts on each cache and each fault are tested beside it, on a made-up clock.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use smitap_tests::{Rig, json_of, smitap_bin};

/// The text of the file to send, and the results in it.
fn submission(file: &Path) -> (String, Value) {
    let text = fs::read_to_string(file).unwrap();
    let results: String = text.lines().filter_map(|line| line.strip_prefix("# ")).collect();
    (text, serde_json::from_str(&results).unwrap())
}

fn doctor(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(smitap_bin());
    command.current_dir(folder).arg("doctor").args(arguments.split(' '));
    command
}

#[test]
fn the_check_leaves_one_file_that_replays_and_names_no_process() {
    let folder = tempfile::tempdir().unwrap();
    let arguments = "--sim mi300x:2,hz=250,idle=1 --check --seconds 2 --json";
    let report = json_of(&mut doctor(folder.path(), arguments));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    let (text, results) = submission(&folder.path().join("smitap-check.dump"));
    assert_eq!(results["checks"], report["checks"]);
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    assert_eq!(
        (&results["kernel"], &results["tables"][0]["version"]),
        (&json!(kernel.trim()), &json!("1.8"))
    );
    assert!(results["devices"][0]["name"].as_str().unwrap().contains("MI300X"));
    assert!(!text.contains("/proc/5000000"), "{text}");

    let checks = results["checks"].as_array().unwrap();
    let names: Vec<_> = checks.iter().map(|check| check["check"].as_str().unwrap()).collect();
    assert_eq!(names[3..], ["counter", "caches", "freshness", "power_cap", "clk_sys_limit"]);
    for (checks, verdict, cause) in
        [(&checks[3..6], "cannot_tell", "idle"), (&checks[6..], "skipped", "--allow-writes as root")]
    {
        let fits =
            |check: &Value| check["verdict"] == verdict && check["message"].to_string().contains(cause);
        assert!(checks.iter().all(fits), "{checks:?}");
    }
    // At HZ=250 the driver keeps a table for three ticks at most.
    assert!(checks[1]["measured"]["longest_ms"].as_f64().unwrap() <= 12.0, "{}", checks[1]);

    let replayed = json_of(&mut doctor(folder.path(), "--sim smitap-check.dump --json"));
    assert_eq!((&replayed["tables"], replayed.get("checks")), (&report["tables"], None));
    let refused =
        doctor(folder.path(), "--sim smitap-check.dump --check --dump again.dump").output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("stand still"), "{refused:?}");
}

#[test]
fn a_check_that_cannot_start_leaves_the_earlier_file() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("smitap-check.dump");
    fs::write(&file, "earlier").unwrap();
    for arguments in ["--check --gpus 9", "--check --seconds 0", "--allow-writes", "--check --dump a.json"] {
        let output = doctor(folder.path(), arguments).env("SMITAP_SIM", "mi300x:1").output().unwrap();
        assert_eq!((output.status.code(), fs::read_to_string(&file).unwrap().as_str()), (Some(2), "earlier"));
    }
}

/// The rig's clock stands still, which on a real driver is a fault, and its GPUs do not follow their settings.
#[test]
#[ignore = "needs the rig"]
fn in_the_rig_a_table_that_stands_still_fails_and_the_cap_comes_back() {
    let rig = Rig::new("mi300x", &["--gpus", "1"]);
    let file = rig.folder().join("check.dump");
    let arguments = ["doctor", "--check", "--allow-writes", "--seconds", "2", "--dump"];
    let output = rig.smitap().args(arguments).arg(&file).output().unwrap();
    let shown = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(1), "{shown}");
    for check in ["caches", "freshness"] {
        assert!(shown.contains(&format!("device 0 {check}: FAIL")), "{shown}");
    }
    let (text, results) = submission(&file);
    let cap = &results["checks"][3];
    if rustix::process::geteuid().is_root() {
        let [before, during, after] = ["before", "during", "after"]
            .map(|phase| cap["measured"][phase]["settings"]["power_cap"].as_i64());
        assert!(during < before && after == before && cap["verdict"] == "cannot_tell", "{cap}");
    } else {
        assert_eq!(cap["verdict"], "skipped");
    }
    assert!(results["library"].is_string() && results["backends"]["compared"].as_u64() > Some(100));
    let serial = fs::read_to_string(rig.gpu_folder(0).join("serial_number")).unwrap();
    let unique_id = fs::read_to_string(rig.gpu_folder(0).join("unique_id")).unwrap();
    for private in [&serial, &unique_id, Rig::prefix().to_str().unwrap(), rig.folder().to_str().unwrap()] {
        assert!(!text.contains(private.trim()), "{private}");
    }
}
