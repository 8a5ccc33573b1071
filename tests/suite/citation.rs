//! What a summary has so that it can be cited: its origin, kWh, and the facility's energy and CO2.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use smitap_tests::{json_of, stdout_of, write_steady_trace};

use crate::experiments::smitap;
use crate::measured_command::stderr;

fn stored(folder: &Path, name: &str) -> Value {
    serde_json::from_slice(&fs::read(folder.join(name)).unwrap()).unwrap()
}

#[track_caller]
fn assert_close(found: &Value, expected: f64) {
    assert!((found.as_f64().unwrap() / expected - 1.0).abs() < 1e-5, "{found} is not {expected}");
}

#[test]
fn the_sites_factors_give_the_facilitys_energy_and_co2() {
    let folder = tempfile::tempdir().unwrap();
    write_steady_trace(&folder.path().join("run"), 0, 100, 400);
    let report = |options: &str| smitap(folder.path(), &format!("report run {options}"));
    let plain = json_of(&mut report("--json"));
    let kwh = plain["energy_j"].as_f64().unwrap() / 3600.0 / 1000.0;
    assert!(plain.get("co2_g").is_none());
    let summary = json_of(report("--json --pue 1.5").env("SMITAP_PUE", "9").env("SMITAP_CARBON", "400"));
    assert_close(&summary["facility_kwh"], 1.5 * kwh);
    assert_close(&summary["co2_g"], 600.0 * kwh);
    assert_eq!(summary["footprint"]["covers"], json!(["gpus"]));
    assert_close(&json_of(report("--json --carbon 400").env("SMITAP_PUE", ""))["co2_g"], 400.0 * kwh);
    assert!(stdout_of(&mut report("--carbon 400")).contains("Footprint of the GPUs only: "));
    assert!(stdout_of(&mut report("--carbon 400 --format csv")).contains("footprint,,,co2_g,"));
}

#[test]
fn the_footprint_covers_the_most_of_the_node_that_is_the_jobs_own() {
    let folder = tempfile::tempdir().unwrap();
    for (options, covers) in
        [("--sim mi250x:4,host=cray", json!(["node"])), ("--sim mi300a:1", json!(["gpus", "cpu", "memory"]))]
    {
        stdout_of(&mut smitap(folder.path(), &format!("stat {options} --pue 2 -o a.json sleep 0.3")));
        let summary = stored(folder.path(), "a.json");
        let node = summary["domains"].as_array().unwrap().iter().find(|part| part["domain"] == "node");
        // A job that may not run on every CPU shares the domains, which leaves the GPUs.
        if summary["domains"].to_string().contains("shared") {
            assert_eq!(summary["footprint"]["covers"][0], "gpus");
            continue;
        }
        assert_eq!(summary["footprint"]["covers"], covers);
        assert_close(
            &summary["facility_kwh"],
            node.unwrap_or(&summary)["energy_j"].as_f64().unwrap() / 1.8e6,
        );
    }
    stdout_of(&mut smitap(
        folder.path(),
        "stat --sim mi250x:4,host=cray --gpus 0,1 --pue 2 -o a.json sleep 0.3",
    ));
    assert_eq!(stored(folder.path(), "a.json")["footprint"]["covers"][0], "gpus");
}

#[test]
fn a_factor_that_cannot_be_right_is_refused_by_name_before_the_run() {
    let folder = tempfile::tempdir().unwrap();
    for (option, variable) in [("--pue", "SMITAP_PUE"), ("--carbon", "SMITAP_CARBON")] {
        for value in ["-1", "1,2", "nan", "inf", "1.2x"] {
            let given = smitap(folder.path(), &format!("stat {option} {value} touch ran")).output();
            let inherited = smitap(folder.path(), "record -o run touch ran").env(variable, value).output();
            for (output, name) in [(given.unwrap(), option), (inherited.unwrap(), variable)] {
                let is_named = stderr(&output).contains(&format!("{name} is \"{value}\""));
                assert!(output.status.code() == Some(2) && is_named, "{output:?}");
            }
        }
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn a_run_has_its_date_versions_status_and_command_but_no_secret() {
    let folder = tempfile::tempdir().unwrap();
    let now = || stdout_of(Command::new("date").args(["-u", "+%FT%TZ"])).trim().to_owned();
    let record = || {
        let mut command = smitap(folder.path(), "record -o run sh -c");
        command.args(["exit 7", "--lr=0.1", "--hub-token", "hunter2"]);
        command
    };
    let (before, output, after) = (now(), record().output().unwrap(), now());
    let (table, report) = (stderr(&output), || json_of(&mut smitap(folder.path(), "report --json run")));
    assert!(table.contains("FAILED with exit status 7"), "{table}");
    assert!(table.contains(": sh -c 'exit 7' --lr=0.1 --hub-token '***'\n"), "{table}");
    let summary = report();
    let run = &summary["runs"][0];
    assert_eq!(run["argv"], json!(["sh", "-c", "exit 7", "--lr=0.1", "--hub-token", "***"]));
    assert_eq!([&summary["exit_status"], &run["exit_status"]], [7, 7]);
    assert!((before..=after).contains(&run["started"].as_str().unwrap().to_owned()), "{run}");
    assert!(run["version"] == env!("CARGO_PKG_VERSION") && run["driver"].is_string(), "{run}");

    record().env("SMITAP_ARGV", "0").output().unwrap();
    assert_eq!(report()["runs"][0]["argv"], json!(["sh"]));
}

#[test]
fn a_large_energy_is_also_shown_in_kwh() {
    let folder = tempfile::tempdir().unwrap();
    // 360 s at 500 W.
    write_steady_trace(&folder.path().join("run"), 0, 36_001, 500);
    assert!(stdout_of(&mut smitap(folder.path(), "report run")).contains(" (0.05000 kWh) in 360.0 s"));
}
