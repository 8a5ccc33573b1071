//! `smitap compare`

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use smitap_tests::{json_of, stdout_of, workspace, write_steady_trace};

use crate::experiments::smitap;
use crate::measured_command::stderr;

fn compare(folder: &Path, files: &str) -> Value {
    json_of(&mut smitap(folder, &format!("compare --json {files}")))
}

fn kinds(comparison: &Value) -> Vec<&str> {
    comparison["notes"].as_array().unwrap().iter().map(|note| note["kind"].as_str().unwrap()).collect()
}

/// The count, mean and deviation of the energy. The time is 2 s with some noise.
fn series(name: &str, (count, mean, stddev): (u32, f64, f64)) -> Value {
    let seconds = json!({"mean": 2.0, "stddev": 0.1});
    json!({"name": name, "count": f64::from(count), "energy_j": {"mean": mean, "stddev": stddev}, "elapsed_s": seconds, "quality": "measured"})
}

#[test]
fn repeats_give_the_ratios_and_intervals_of_scipy_in_all_and_for_each_region() {
    let folder = tempfile::tempdir().unwrap();
    let [a, b, c] =
        [(6, 1006.2, 10.972328832112165), (4, 958.875, 23.92535266197764), (2, 1011.25, 11.667261889578034)];
    for (file, total, regions) in [
        ("a.json", a, [series("solve", a), series("old", a)]),
        ("b.json", b, [series("new", b), series("solve", c)]),
    ] {
        let mut repeats = series("", total);
        repeats["regions"] = json!(regions);
        // An editor may add a byte order mark and CRLF, and a script may write the counts with a point.
        let text = format!("\u{feff}\n{:#}", json!({"repeats": repeats})).replace('\n', "\r\n");
        fs::write(folder.path().join(file), text).unwrap();
    }
    let comparison = compare(folder.path(), "a.json b.json");
    // The ends are the r at which SciPy 1.17.1's `ttest_ind(b, r * a, equal_var=False)` gives p = 0.05.
    for (found, expected, difference) in [
        (&comparison["energy_j"], [0.9529666, 0.9169971, 0.9887685], "lower"),
        (&comparison["regions"][0]["energy_j"], [1.0050189, 0.9534575, 1.0525953], "within_noise"),
    ] {
        let figures = [&found["ratio"], &found["interval"][0], &found["interval"][1]]
            .map(|figure| figure.as_f64().unwrap());
        assert!(
            figures.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6)
                && found["difference"] == difference,
            "{found}"
        );
    }
    let table = stdout_of(&mut smitap(folder.path(), "compare a.json b.json"));
    for text in ["B's energy: 4.7 % less\n", "B's time: within the noise", "only A has it", "only B has it"] {
        assert!(table.contains(text), "{table}");
    }
}

#[test]
fn a_trace_and_its_summary_agree_and_one_run_has_no_interval() {
    let folder = tempfile::tempdir().unwrap();
    write_steady_trace(&folder.path().join("a.pftrace"), 0, 100, 400);
    write_steady_trace(&folder.path().join("b.pftrace"), 0, 100, 300);
    fs::write(
        folder.path().join("b.json"),
        smitap(folder.path(), "report --json b.pftrace").output().unwrap().stdout,
    )
    .unwrap();
    let comparison = compare(folder.path(), "a.pftrace b.pftrace");
    assert_eq!(comparison["energy_j"], compare(folder.path(), "a.pftrace b.json")["energy_j"]);
    let energy = &comparison["energy_j"];
    assert!(
        (energy["ratio"].as_f64().unwrap() - 0.75).abs() < 1e-6 && energy["interval"].is_null(),
        "{energy}"
    );
    assert_eq!((energy["difference"].as_str(), kinds(&comparison)[0]), (Some("one_run"), "one_run"));

    fs::copy(workspace().join("tests/data/format-1.pftrace"), folder.path().join("old.pftrace")).unwrap();
    assert_eq!(compare(folder.path(), "old.pftrace old.pftrace")["elapsed_s"]["ratio"], 1.0);
}

#[test]
fn it_says_when_the_hardware_the_settings_or_the_verdicts_differ() {
    let folder = tempfile::tempdir().unwrap();
    for options in ["-o a.json", "-o capped.json --set power_cap=400W", "-o other.json --sim mi100:1"] {
        stdout_of(&mut smitap(folder.path(), &format!("stat -r 2 {options} sleep 0.5")));
    }
    let said = |other: &str| stdout_of(&mut smitap(folder.path(), &format!("compare a.json {other}")));
    assert!(!said("a.json").contains("differ"), "{}", said("a.json"));
    assert!(
        said("capped.json").contains("power_cap is 750 W in A, and 400 W in B")
            && !said("capped.json").contains("hardware")
    );
    assert!(said("other.json").contains("A has 1 × AMD Instinct MI300X"), "{}", said("other.json"));

    for quality in ["measured", "estimated"] {
        fs::write(
            folder.path().join(quality),
            json!({"elapsed_s": 1, "energy_j": 5, "quality": quality}).to_string(),
        )
        .unwrap();
    }
    assert!(kinds(&compare(folder.path(), "measured estimated")).contains(&"verdicts"));
}

#[test]
fn a_file_that_is_no_summary_is_named_with_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("good.json"), r#"{"elapsed_s": 1, "energy_j": 5}"#).unwrap();
    for (text, cause) in [
        ("", "neither a trace nor"),
        ("520.0 J in 1.000 s: measured\n", "neither a trace nor"),
        (r#"[{"device": 0}]"#, "neither a trace nor"),
        (r#"{"elapsed_s": 1, "ener"#, "line 1"),
        (r#"{"driver": "6.12"}"#, "has no energy_j"),
        (r#"{"elapsed_s": 1, "energy_j": "5,0"}"#, "energy_j is \"5,0\""),
        (r#"{"elapsed_s": -1, "energy_j": 5}"#, "elapsed_s is -1"),
        (r#"{"elapsed_s": 1, "energy_j": 5, "sweep": []}"#, "holds a sweep"),
    ] {
        fs::write(folder.path().join("bad.json"), text).unwrap();
        let output = smitap(folder.path(), "compare good.json bad.json").output().unwrap();
        let is_named = stderr(&output).starts_with("smitap: bad.json: ") && stderr(&output).contains(cause);
        assert!(output.status.code() == Some(1) && output.stdout.is_empty() && is_named, "{output:?}");
    }
}

/// Ten runs of this mean energy, with bounds so wide and all of it in the region `step`, which has this much work.
fn write_runs(path: &Path, joules: f64, bounds: f64, work: f64) {
    let mut repeats = series("step", (10, joules, joules / 1000.0));
    repeats["energy_bounds_j"] = json!([joules * (1.0 - bounds), joules * (1.0 + bounds)]);
    let mut region = repeats.clone();
    region["work"] = json!({"mean": work, "stddev": 0});
    region["joules_per_work"] = json!({"mean": joules / work, "stddev": joules / work / 1000.0});
    repeats["regions"] = json!([region]);
    fs::write(path, json!({"repeats": repeats}).to_string()).unwrap();
}

#[test]
fn the_gate_judges_joules_for_each_unit_of_work_within_their_bounds() {
    let folder = tempfile::tempdir().unwrap();
    write_runs(&folder.path().join("a"), 1000.0, 0.001, 50.0);
    for (joules, bounds, work, ratio, difference, status) in [
        (1000.0, 0.001, 100.0, 0.5, "lower", 0),
        (2000.0, 0.001, 100.0, 1.0, "within_noise", 0),
        (1000.0, 0.001, 25.0, 2.0, "higher", 3),
        (1005.0, 0.001, 50.0, 1.005, "higher", 0),
        (1030.0, 0.001, 50.0, 1.03, "higher", 3),
        (1030.0, 0.05, 50.0, 1.03, "within_noise", 0),
    ] {
        write_runs(&folder.path().join("b"), joules, bounds, work);
        let output = smitap(folder.path(), "compare --json --fail-above 1% a b").output().unwrap();
        let comparison: Value = serde_json::from_slice(&output.stdout).unwrap();
        let figure = &comparison["regions"][0]["joules_per_work"];
        assert!((figure["ratio"].as_f64().unwrap() - ratio).abs() < 1e-9, "{figure}");
        assert_eq!(
            (&figure["difference"], output.status.code()),
            (&json!(difference), Some(status)),
            "{figure}"
        );
    }
    for limit in ["1,2%", "1,2", "-1%", "nan%", "inf%", "many", "%", "0.05"] {
        let output = smitap(folder.path(), &format!("compare --fail-above {limit} a b")).output().unwrap();
        assert!(output.status.code() == Some(2) && stderr(&output).contains("--fail-above"), "{output:?}");
    }
}

#[test]
fn a_side_that_failed_gets_no_verdict_and_does_not_pass_the_gate() {
    let folder = tempfile::tempdir().unwrap();
    let run = |options: &str, script: &str| {
        smitap(folder.path(), &format!("{options} sh -c")).arg(script).output().unwrap();
    };
    run("stat -r 2 -o a.json", "sleep 0.05");
    run("stat -r 2 -o first.json", "exit 1");
    run("stat -r 3 -o third.json", "echo >>count; [ $(wc -l <count) -lt 3 ] || kill -9 $$");
    run("record -o killed.pftrace", "kill $$");
    for (file, status) in [("first.json", 1), ("third.json", 137), ("killed.pftrace", 143)] {
        let comparison = compare(folder.path(), &format!("a.json {file}"));
        let energy = &comparison["energy_j"];
        assert!(energy["difference"] == "failed" && energy["ratio"].is_null(), "{file}: {energy}");
        let gated =
            smitap(folder.path(), &format!("compare --fail-above 1% a.json {file}")).output().unwrap();
        let table = String::from_utf8_lossy(&gated.stdout);
        assert!(
            table.contains(&format!("B failed with exit status {status},")) && !table.contains("% less"),
            "{table}"
        );
        assert_eq!(gated.status.code(), Some(1));
    }
    run("stat -o once.json", "sleep 0.05");
    let gated = smitap(folder.path(), "compare --fail-above 1% a.json once.json").output().unwrap();
    assert!(gated.status.code() == Some(1) && stderr(&gated).contains("B rests on one run"), "{gated:?}");
}

#[test]
fn a_summary_of_the_first_release_opens_whole() {
    let data = workspace().join("tests/data");
    let stored: Value = serde_json::from_slice(&fs::read(data.join("summary-1.json")).unwrap()).unwrap();
    let comparison = compare(&data, "--fail-above 1% summary-1.json summary-1.json");
    assert_eq!(comparison["energy_j"]["a"], stored["repeats"]["energy_j"]["mean"]);
    assert_eq!(
        comparison["regions"][0]["energy_j"]["b"],
        stored["repeats"]["regions"][0]["energy_j"]["mean"]
    );
    assert_eq!((kinds(&comparison), &comparison["gate"]["result"]), (vec!["simulated"], &json!("passed")));
}
