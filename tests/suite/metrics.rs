//! `smitap metrics`, on small files of our own and on rocprofiler's real ones.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use smitap_tests::{json_of, recordings, smitap_bin, stdout_of};
use tempfile::TempDir;

const DEFINITIONS: &str = "\
rocprofiler-sdk:
  counters:
  - name: HITS
    definitions:
    - &everywhere {architectures: [gfx908, gfx942], block: TCC, event: 1}
  - name: SQ_WAVES
    definitions: [*everywhere]
  - name: TCC_EA_RDREQ
    definitions: [{<<: *everywhere, architectures: [gfx908]}]
  - name: HITS_sum
    definitions: [{architectures: [gfx908], expression: 'reduce(HITS,sum)'}]
  - name: HITS_F8
    definitions: [{architectures: [gfx942], expression: 2*HITS_sum}]
";
const SYSINFO: &str = "gpu_arch,cu_per_gpu,num_xcd,total_l2_chan\ngfx908,120,2,2\n";
const DISPATCHES: &str = "\
Dispatch_ID,Kernel_Name,HITS,SQ_WAVES,GRBM_GUI_ACTIVE,TCC_EA_RDREQ,HITS[0],HITS[1],Start_Timestamp,End_Timestamp
0,\"k(int, int)\",10.0,2,20,1,1,5,1700000000000000001,1700000000000000011
1,k,20.0,0,20,2,2,6,1700000000000000101,1700000000000000121
2,k,60.0,4,40,3,3,,1700000000000000201,1700000000000000231
";
const CHECK: [&str; 6] = ["check", "--arch", "gfx908", "--counters", "defs.yaml", "panel.yaml"];
const EVAL: [&str; 6] = ["eval", "--counters", "defs.yaml", "--data", ".", "panel.yaml"];

/// `metrics` are the lines under a table's `metric:`. The first is line 6 of the file.
fn panel(metrics: &str) -> String {
    let lines: String = metrics.lines().map(|line| format!("        {line}\n")).collect();
    format!("Panel Config:\n  data source:\n  - metric_table:\n      title: T\n      metric:\n{lines}")
}

/// A folder with a sound set of files, and then the `others`.
fn folder(metrics: &str, others: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let panel = panel(metrics);
    let usual = [
        ("defs.yaml", DEFINITIONS),
        ("sysinfo.csv", SYSINFO),
        ("pmc_perf.csv", DISPATCHES),
        ("panel.yaml", &panel),
    ];
    for (name, text) in usual.iter().chain(others) {
        fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

fn metrics(folder: impl AsRef<Path>, args: &[&str]) -> Command {
    let mut command = Command::new(smitap_bin());
    command.current_dir(folder).arg("metrics").args(args);
    command
}

fn findings(mut command: Command) -> Vec<Value> {
    let output = command.arg("--json").output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

#[track_caller]
fn assert_refused(mut command: Command, cause: &str) {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(2) && message.contains(cause), "{}: {message}", output.status);
}

#[track_caller]
fn assert_near(value: &Value, expected: f64) {
    assert!(value.as_f64().is_some_and(|value| (value - expected).abs() < 5e-5), "{value} is not {expected}");
}

#[test]
fn functions_give_what_pandas_gives() {
    let cases = [
        ("AVG(HITS)", 30.0),
        ("SUM(HITS) + MIN(HITS) + MAX(HITS)", 160.0),
        ("MEDIAN(HITS)", 20.0),
        ("STD(HITS)", 26.457513),
        ("STD(Start_Timestamp)", 100.0),
        ("QUANTILE(HITS, 0.75)", 40.0),
        ("AVG(HITS / SQ_WAVES if SQ_WAVES != 0 else None)", 10.0),
        ("AVG(HITS / SQ_WAVES if SQ_WAVES != 0 else 1)", 7.0),
        ("AVG(MAX(HITS, 30))", 40.0),
        ("AVG(HITS[1])", 5.5),
        ("AVG(End_Timestamp - Start_Timestamp)", 20.0),
        ("MAX(HITS / AVG(HITS / MIN(SQ_WAVES + 2)))", 4.0),
        ("MIN($GRBM_GUI_ACTIVE_PER_XCD) * $cu_per_gpu", 1200.0),
    ];
    let lines: String =
        cases.iter().enumerate().map(|(n, (text, _))| format!("m{n}: {{avg: '{text}'}}\n")).collect();
    let folder = folder(&(lines + "text: {value: 'CONCAT(CONCAT(MAX(HITS), \"/\"), $cu_per_gpu)'}"), &[]);
    let results = json_of(metrics(&folder, &EVAL).arg("--json"));
    for (n, (_, expected)) in cases.iter().enumerate() {
        assert_near(&results[n]["values"]["avg"], *expected);
    }
    assert_eq!(results[cases.len()]["values"]["value"], "60/120");
}

#[test]
fn each_normalisation_divides_and_names_the_unit() {
    let folder = folder("Hits: {avg: AVG(HITS / $denom), unit: (Req  + $normUnit)}", &[]);
    for (option, unit, expected) in [
        (&[][..], "Req per kernel", 30.0),
        (&["-n", "per_wave"], "Req per wave", 10.0),
        (&["-n", "per_cycle"], "Req per cycle", 2.0),
        (&["-n", "per_second"], "Req per second", 4e9 / 3.0),
    ] {
        let results = json_of(metrics(&folder, &EVAL).args(option).arg("--json"));
        assert_eq!(results[0]["unit"], unit);
        assert_near(&results[0]["values"]["avg"], expected);
    }
}

#[test]
fn what_was_not_recorded_is_named_and_the_rest_is_computed() {
    let lines = "Lacking: {avg: AVG(HITS if 1 else HITS_sum * $max_sclk), peak: 100}\n\
                 Renamed: {avg: AVG(TCC_EA0_RDREQ)}\n\
                 Level: {avg: AVG(HITS / $GRBM_GUI_ACTIVE_PER_XCD), coll_level: SQ_LEVEL}\n\
                 No file: {avg: AVG(HITS), coll_level: SQ_OTHER}\n\
                 Rows: {avg: HITS}\n\
                 Foreign: {avg: AVG(HITS_F8)}";
    let folder = folder(lines, &[("SQ_LEVEL.csv", "HITS\n100\n100\n200\n")]);
    let results = json_of(metrics(&folder, &EVAL).arg("--json"));
    assert_eq!(results[0]["values"], json!({"avg": null, "peak": 100}));
    assert_eq!(results[0]["missing"], json!(["$max_sclk", "HITS_sum"]));
    assert_eq!(results[1]["renamed"], json!({"TCC_EA0_RDREQ": "TCC_EA_RDREQ"}));
    assert_eq!([&results[1]["values"]["avg"], &results[2]["values"]["avg"]], [2.0, 10.0]);
    assert_eq!(results[3]["note"], "not recorded: HITS; no such file: SQ_OTHER.csv");
    assert_eq!(results[4]["note"], "needs AVG or another aggregate: avg");
    assert_eq!(results[5]["note"], "not recorded: HITS_F8; not defined on this architecture: HITS_F8");
    assert!((3..6).all(|n| results[n]["values"]["avg"].is_null()));
    assert!(stdout_of(&mut metrics(&folder, &EVAL)).contains("TCC_EA0_RDREQ was read from TCC_EA_RDREQ"));
}

#[test]
fn a_placeholder_makes_a_metric_per_channel() {
    let folder = folder("'::_1':\n  expr: HITS[::_1]\nplaceholder_range: {'::_1': $total_l2_chan}", &[]);
    let results = json_of(metrics(&folder, &EVAL).arg("--json"));
    assert_eq!((results.as_array().unwrap().len(), &results[1]["metric"]), (2, &json!("1")));
    assert_eq!(results[1]["values"], json!({"min": 5, "q1": 5.25, "median": 5.5, "q3": 5.75, "max": 6}));
    assert_eq!(json_of(metrics(&folder, &CHECK).arg("--json")), json!([]));
}

#[test]
fn check_suggests_only_the_same_counter() {
    let lines =
        "M: {avg: 'AVG(TCC_EA0_RDREQ[3] + SQ_WAVSE + HITS_F8 + SGPR) / $cu_per_gpus', max: MAX(HITS_F8)}";
    let folder = folder(lines, &[]);
    let found = findings(metrics(&folder, &CHECK));
    let pairs: Vec<_> = found.iter().map(|found| json!([found["name"], found["suggestion"]])).collect();
    let expected = json!([
        ["TCC_EA0_RDREQ[3]", "TCC_EA_RDREQ[3]"],
        ["SQ_WAVSE", "SQ_WAVES"],
        ["HITS_F8", null],
        ["$cu_per_gpus", "$cu_per_gpu"]
    ]);
    assert_eq!(json!(pairs), expected);

    let own = findings(metrics(&folder, &["check", "--arch", "GFX942", "--counters", "defs.yaml"]));
    assert_eq!(
        json!([own[0]["file"], own[0]["metric"], own[0]["name"]]),
        json!(["defs.yaml", "HITS_F8", "HITS_sum"])
    );
}

#[test]
fn files_as_people_save_them_give_the_same_result() {
    let lines = "M:\n  avg: AVG(HITS * $cu_per_gpu\n    / (End_Timestamp - Start_Timestamp))";
    let changes: [fn(&str) -> String; 7] = [
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")),
        |text| format!("\n{}\n", text.replace('\n', "\n\n,,,\n")),
        |text| text.replace(',', ";"),
        |text| text.replace(',', "\t").trim_end().into(),
        |text| text.replace('\n', "\r"),
        |text| text.replacen('\n', &(" ".repeat(20_000) + "\r"), 1).replace('\n', "\r"),
        |text| text.to_uppercase(),
    ];
    for change in changes {
        let files = [
            ("pmc_perf.csv", &*change(DISPATCHES)),
            ("sysinfo.csv", &*change(SYSINFO)),
            ("panel.yaml", &*changes[0](&panel(lines))),
            ("defs.yaml", &*changes[0](DEFINITIONS)),
        ];
        let folder = folder("", &files);
        assert_near(&json_of(metrics(&folder, &EVAL).arg("--json"))[0]["values"]["avg"], 160.0);
    }
}

#[test]
fn bad_input_is_refused_with_its_place_and_cause() {
    let laughs: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    let cycle = DEFINITIONS.replace("reduce(HITS,sum)", "HITS_F8").replace("[gfx942]", "[gfx908]");
    let formula = |text: String| panel(&format!("M:\n  avg: {text}"));
    for (file, text, cause) in [
        ("panel.yaml", formula("AVG(HITS +\n    * 2)".into()), "panel.yaml:8:13: expected a number"),
        ("panel.yaml", formula("1+".repeat(2048) + "1"), "panel.yaml:7:16: the formula is longer than 4096"),
        ("panel.yaml", formula("(".repeat(65) + "1" + &")".repeat(65)), "more than 64 levels deep"),
        ("panel.yaml", formula("rate(HITS)".into()), "a panel cannot use delta, rate"),
        ("panel.yaml", "a: [1,\nb: }".into(), "panel.yaml:2:"),
        ("panel.yaml", "a:\u{a0}1\nb: 2".into(), "no-break space"),
        ("panel.yaml", DEFINITIONS.into(), "expected 'Panel Config'"),
        ("panel.yaml", "- ".repeat(100_000), "more than 64 levels deep"),
        ("defs.yaml", format!("a0: &a0 lol\n{laughs}"), "over 16 MB with its aliases expanded"),
        ("defs.yaml", "#".repeat((16 << 20) + 1), "defs.yaml: the file is over 16 MB"),
        ("defs.yaml", cycle, "a cycle: HITS_F8 -> HITS_sum -> HITS_F8"),
        (
            "sysinfo.csv",
            SYSINFO.replace("908", "909"),
            "unknown architecture 'gfx909'; defs.yaml has gfx908, gfx942",
        ),
        (
            "pmc_perf.csv",
            "HITS;SGPR\r\n1;2\r\n\r\n1,5;2\r\n".into(),
            "pmc_perf.csv:4: '1,5' in column HITS is not a",
        ),
        ("pmc_perf.csv", "HITS\n1.41E+15\n".into(), "has lost its last digits"),
        ("pmc_perf.csv", DISPATCHES[..DISPATCHES.len() - 30].into(), "pmc_perf.csv:4: the row has 9 fields"),
        (
            "pmc_perf.csv",
            "Dispatch_ID,HITS\n0,1\nTotal,1\n".into(),
            "pmc_perf.csv:3: 'Total' is not a Dispatch_ID",
        ),
        ("pmc_perf.csv", "HITS;SGPR\n1.502;1\n".into(), "'1.502' in column HITS is ambiguous"),
        ("pmc_perf.csv", "HITS,HITS\n1,2\n".into(), "columns 1 and 2 are both named HITS"),
        ("pmc_perf.csv", format!("My run,,\n{DISPATCHES}"), "pmc_perf.csv:1: expected a header"),
        ("pmc_perf.csv", "HITS\n".into(), "no row below the header"),
    ] {
        let folder = folder("M: {avg: AVG(HITS)}", &[(file, &text)]);
        assert_refused(metrics(&folder, &EVAL), cause);
    }
}

fn real(args: &[&str]) -> Command {
    let mut command = metrics(recordings().join("rocprofiler"), args);
    command.args(["--counters", "counter_defs.yaml"]);
    command
}

#[test]
#[ignore = "needs the recordings"]
fn all_797_real_counters_load() {
    let message = String::from_utf8(real(&["list", "--arch", "none"]).output().unwrap().stderr).unwrap();
    let architectures: Vec<_> = message.rsplit_once(" has ").unwrap().1.trim().split(", ").collect();
    let mut names = BTreeSet::new();
    for arch in &architectures {
        let listed = json_of(&mut real(&["list", "--json", "--arch", arch]));
        names.extend(listed.as_array().unwrap().iter().map(|counter| counter["name"].to_string()));
    }
    assert_eq!((architectures.len(), names.len()), (21, 797));
}

#[test]
#[ignore = "needs the recordings"]
fn the_mi100_panels_use_four_names_that_gfx908_lacks() {
    for panels in ["gfx908/1700_l2_cache.yaml", "gfx908"] {
        let found = findings(real(&["check", "--arch", "gfx908", panels]));
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let pairs: BTreeSet<_> =
            found.iter().map(|found| (text(&found["name"]), text(&found["suggestion"]))).collect();
        let expected = ["RDREQ", "RDREQ_32B", "WRREQ", "WRREQ_64B"];
        assert_eq!(
            pairs,
            expected.map(|end| (format!("TCC_EA0_{end}_sum"), format!("TCC_EA_{end}_sum"))).into()
        );
    }
}

#[test]
#[ignore = "needs the recordings"]
fn the_mi100_run_has_its_known_latencies() {
    let results = json_of(&mut real(&["eval", "--json", "--data", "vcopy-mi100", "gfx908"]));
    let find =
        |name: &str| results.as_array().unwrap().iter().find(|result| result["metric"] == name).unwrap();
    for (name, expected) in [
        ("Read Latency", [923.5624, 829.0044, 994.6495]),
        ("Write and Atomic Latency", [528.9637, 477.4502, 563.4407]),
    ] {
        for (key, expected) in ["avg", "min", "max"].into_iter().zip(expected) {
            assert_near(&find(name)["values"][key], expected);
        }
    }
    assert_eq!(find("Read Latency")["renamed"]["TCC_EA0_RDREQ_sum"], "TCC_EA_RDREQ_sum");
    assert_eq!(find("Atomic Latency")["values"], json!({"avg": null, "min": null, "max": null}));
    assert_eq!(find("L1I Fetch Latency")["missing"], json!(["SQ_ACCUM_PREV_HIRES", "SQ_IFETCH"]));
}

/// Two runs of three dispatches, one run after the other. The second has times of its own, and lacks a value.
const LONG_DISPATCHES: &str = "\
GPU_ID,Dispatch_ID,Grid_Size,Kernel_Name,Start_Timestamp,End_Timestamp,Counter_Name,Counter_Value
2,0,64,\"k(int, int)\",100,110,HITS,10.0
2,0,64,\"k(int, int)\",100,110,HITS[1],4.0
2,1,64,k,200,220,HITS,20.0
2,1,128,k,300,330,HITS,60.0
2,0,64,\"k(int, int)\",1100,1190,SQ_WAVES,2.0
2,0,64,\"k(int, int)\",1100,1190,SQ_LEVEL_WAVES_ACCUM,7.0
2,1,128,k,1300,1390,SQ_WAVES,4.0
2,1,128,k,1300,1390,UNUSED,many
";

#[test]
fn a_file_with_a_row_for_each_counter_gives_each_dispatch_once() {
    let panel = "\
A: {hits: AVG(HITS), time: SUM(End_Timestamp - Start_Timestamp), per_wave: AVG(HITS / SQ_WAVES), channel: 'SUM(HITS[1])'}
B: {level: SUM(SQ_ACCUM_PREV_HIRES / SQ_WAVES), coll_level: SQ_LEVEL_WAVES}
C: {level: SUM(SQ_ACCUM_PREV_HIRES), coll_level: SQ_INST_LEVEL_LDS}";
    let recorded = folder(panel, &[("pmc_perf.csv", LONG_DISPATCHES)]);
    let found = json_of(metrics(&recorded, &EVAL).arg("--json"));
    for (column, expected) in [("hits", 30.0), ("time", 60.0), ("per_wave", 10.0), ("channel", 4.0)] {
        assert_near(&found[0]["values"][column], expected);
    }
    assert_near(&found[1]["values"]["level"], 3.5);
    assert_eq!(found[2]["missing"], json!(["SQ_INST_LEVEL_LDS_ACCUM"]));

    let used = folder("A: {value: SUM(UNUSED)}", &[("pmc_perf.csv", LONG_DISPATCHES)]);
    assert_refused(metrics(&used, &EVAL), "pmc_perf.csv:9: 'many'");
    let damaged = folder(panel, &[("pmc_perf.csv", &LONG_DISPATCHES.replacen("HITS", "HITS.", 1))]);
    assert_refused(metrics(&damaged, &EVAL), "pmc_perf.csv:2: 'HITS.' is not a Counter_Name");
    let renamed = folder(panel, &[("pmc_perf.csv", &LONG_DISPATCHES.replace("Counter_Value", "Value"))]);
    assert_refused(metrics(&renamed, &EVAL), "needs Dispatch_ID, Counter_Name and Counter_Value");
}

#[test]
fn noise_is_clamped_and_an_unknown_function_costs_only_its_metric() {
    let folder =
        folder("A: {value: 'SUM(NOISE_CLAMP(HITS - 15, HITS))'}\nB: {value: AVG(SMOOTH (HITS))}", &[]);
    let found = json_of(metrics(&folder, &EVAL).arg("--json"));
    assert_near(&found[0]["values"]["value"], 50.0);
    assert_eq!(
        (&found[1]["values"]["value"], &found[1]["note"]),
        (&Value::Null, &json!("unknown function: SMOOTH"))
    );
    let names: Vec<_> =
        findings(metrics(&folder, &CHECK)).iter().map(|found| found["name"].clone()).collect();
    assert_eq!(names, ["SMOOTH"]);
}
