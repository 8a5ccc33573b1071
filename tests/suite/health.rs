//! `smitap health`: each check fails on its fault, and passes on a sound node.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use smitap::{Field, Simulation};
use smitap_tests::{Rig, Ruling, Server, intercept, json_of, recordings, simulated, smitap_bin};

use crate::top::{showing, top};

/// The exit status, and the rows.
fn health(mut command: Command, options: &[&str]) -> (i32, Vec<Value>) {
    let output = command.args(["health", "--json"]).args(options).output().unwrap();
    (
        output.status.code().unwrap(),
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}")),
    )
}

fn on(node: impl AsRef<Path>) -> Command {
    let mut command = Command::new(smitap_bin());
    command.arg("--sim").arg(node.as_ref());
    command
}

/// The device, check and verdict of the rows that have one of these verdicts.
fn with(rows: &[Value], verdicts: &[&str]) -> Value {
    let rows = rows.iter().filter(|row| verdicts.iter().any(|verdict| row["verdict"] == *verdict));
    rows.map(|row| json!([row["device"], row["check"], row["verdict"]])).collect()
}

/// The dump of a simulated node that has been damaged.
fn dump_of(model: &str, damage: impl FnOnce(&Simulation)) -> tempfile::NamedTempFile {
    let ((simulation, node), dump) = (simulated(model), tempfile::NamedTempFile::new().unwrap());
    damage(&simulation);
    fs::write(&dump, node.dump().unwrap()).unwrap();
    dump
}

fn damaged(model: &str, damage: impl FnOnce(&Simulation)) -> (i32, Vec<Value>) {
    let dump = dump_of(model, damage);
    health(on(dump.path()), &[])
}

/// The rows that warn or fail, as [`with`] gives them, from the page of `serve`.
fn served(node: &Path) -> Value {
    let page = Server::start(on(node), &[]).scrape();
    let row = |line: &str| {
        let label = |name: &str| line.split(&format!("{name}=\"")).nth(1)?.split('"').next();
        let verdict = ["pass", "warn", "fail"][line.rsplit(' ').next()?.parse::<usize>().ok()?];
        let device = label("device").map(|device| device.parse::<usize>().unwrap());
        (verdict != "pass").then(|| json!([device, label("check"), verdict]))
    };
    page.lines().filter(|line| line.starts_with("smitap_health{")).filter_map(row).collect()
}

fn findings_of_a_run(node: &Path) -> Vec<Value> {
    let run = ["stat", "--json", "-o", "-", "-i", "1ms", "--", "sleep", "0.1"];
    json_of(on(node).args(run))["findings"].as_array().unwrap().clone()
}

#[test]
fn a_sound_node_passes_every_check() {
    let (status, rows) = health(on("mi300x:2"), &["--expect-gpus", "2", "--require", "power < power_cap"]);
    assert_eq!((status, rows.len(), with(&rows, &["warn", "fail", "unknown"])), (0, 1 + 2 * 10, json!([])));
    for model in
        ["mi300a", "mi355x:1", "mi300x-vf", "mi250x:2", "mi100", "radeon", "apu", "mi300x:1,partition=CPX"]
    {
        let (status, rows) = health(on(model), &[]);
        assert_eq!((status, with(&rows, &["warn", "fail"])), (0, json!([])), "{model}");
    }
}

#[test]
fn health_top_and_serve_catch_each_fault_by_the_same_check_on_its_own_gpu() {
    const PAGES: &str = "ras/gpu_vram_bad_pages";
    type Damage = fn(&Simulation);
    let faults: [(&str, &str, Damage); 16] = [
        ("errors", "fail", |node| node.set_file(1, "ras/umc_err_count", "ue: 34\nce: 0\n")),
        ("errors", "warn", |node| node.set_file(1, "ras/umc_err_count", "ue: 0\nce: 0\nde: 1\n")),
        ("retired_pages", "warn", |node| node.set_file(1, PAGES, "0x00000001 : 0x00001000 : R\n")),
        ("retired_pages", "fail", |node| node.set_file(1, PAGES, "0x00000001 : 0x00001000 : P\n")),
        ("pcie_link", "fail", |node| node.pin(1, Field::pcie_link_width, Some(8))),
        ("pcie_link", "warn", |node| node.pin(1, Field::pcie_link_speed, Some(80))),
        ("xgmi_links", "fail", |node| node.pin(1, Field::xgmi_link_status, Some(0))),
        ("xgmi_links", "fail", |node| node.pin(1, Field::xgmi_link_width, Some(8))),
        ("temperature", "fail", |node| node.pin(1, Field::temperature_hotspot, Some(112))),
        ("temperature", "warn", |node| node.pin(1, Field::temperature_hotspot, Some(96))),
        ("temperature", "fail", |node| node.pin(1, Field::temperature_mem, Some(112))),
        // Firmware holds a GPU under full load at its critical mark, which is 100 °C. It shuts down at 110 °C.
        ("temperature", "warn", |node| node.pin(1, Field::temperature_hotspot, Some(100))),
        ("temperature", "warn", |node| node.pin(1, Field::temperature_hotspot, Some(109))),
        ("temperature", "fail", |node| {
            node.set_file(1, "hwmon/temp3_crit", "94000\n");
            node.set_file(1, "hwmon/temp3_emergency", "99000\n");
            node.pin(1, Field::temperature_mem, Some(99));
        }),
        ("slow_clock", "warn", |node| node.pin(1, Field::current_gfxclk, Some(60))),
        ("responds", "fail", |node| node.fail_file(1, "gpu_metrics", libc::EREMOTEIO)),
    ];
    for (check, verdict, damage) in faults {
        let (dump, expected) = (dump_of("mi300x:2", damage), json!([[1, check, verdict]]));
        let (status, rows) = health(on(&dump), &[]);
        assert_eq!((status, &with(&rows, &["warn", "fail"])), ((verdict == "fail").into(), &expected));
        assert_eq!(served(dump.path()), expected);
        let line = match (check, verdict) {
            ("slow_clock", _) => "GPU 1 had a slow clock".into(),
            ("responds", _) => "GPU 1 failed".into(),
            (_, "warn") => format!("{check} warns on GPU 1"),
            _ => format!("{check} failed on GPU 1"),
        };
        showing(&top(dump.path().to_str().unwrap(), &[]), &[&line]);
    }
}

#[test]
fn three_faults_at_once_all_show_on_a_small_screen_and_the_links_in_a_run() {
    let dump = dump_of("mi300x", |node| {
        node.pin(1, Field::xgmi_link_status, Some(0));
        node.pin(2, Field::pcie_link_width, Some(4));
        node.set_file(3, "ras/umc_err_count", "ue: 2\nce: 0\n");
    });
    let lines =
        ["xgmi_links failed on GPU 1", "pcie_link failed on GPU 2: only 4 of 16", "errors failed on GPU 3"];
    let shown = showing(&top(dump.path().to_str().unwrap(), &[]), &lines);
    assert_eq!(shown.matches("/750W").count(), 8, "{shown}");
    let found = findings_of_a_run(dump.path());
    assert_eq!(
        Value::from_iter(found.iter().map(|f| json!([f["kind"], f["device"]]))),
        json!([["link", 1], ["link", 2]])
    );
}

#[test]
fn a_busy_gpu_at_a_fraction_of_its_clock_is_slow_unless_a_limit_explains_that() {
    // Each node, the clock of its last GPU, and the devices that are slow.
    let nodes: [(&str, u64, &[usize]); 10] = [
        ("mi300x:2", 60, &[1]),
        ("mi300x:1", 500, &[0]),
        ("mi250x:2", 500, &[1]),
        ("radeon", 41, &[0]),
        ("mi300x:1,partition=DPX", 60, &[0, 1]),
        ("mi300x:2", 1400, &[]),
        ("mi300x:2,idle=1", 130, &[]),
        ("mi300x:2,clock=600@1", 600, &[]),
        ("mi300x:1,partition=DPX,clock=600", 600, &[]),
        ("mi250x:2,cap=110@0", 400, &[]),
    ];
    for (model, mhz, slow) in nodes {
        let dump =
            dump_of(model, |node| node.pin(model.contains(":2").into(), Field::current_gfxclk, Some(mhz)));
        let mut found = findings_of_a_run(dump.path());
        found.retain(|finding| finding["kind"] == "slow_clock");
        assert_eq!(
            Value::from_iter(found.iter().map(|finding| finding["device"].clone())),
            json!(slow),
            "{model}"
        );
        let warnings = Value::from_iter(slow.first().map(|device| json!([device, "slow_clock", "warn"])));
        assert_eq!(with(&health(on(&dump), &[]).1, &["warn", "fail"]), warnings, "{model}");
    }
}

#[test]
fn a_mistake_in_the_set_up_is_no_failure_of_the_node() {
    let output = on("mi210").args(["health", "--definitions", "no-such-file.toml"]).output().unwrap();
    assert_eq!(output.status.code(), Some(2), "{output:?}");
}

#[test]
fn throttling_by_heat_is_a_warning_on_both_generations() {
    for model in ["mi300x:2,hot=1", "mi210:2,hot=1"] {
        let (_, mut rows) = health(on(model), &[]);
        rows.retain(|row| row["check"] == "throttling");
        assert_eq!(
            with(&rows, &["pass", "warn"]),
            json!([[0, "throttling", "pass"], [1, "throttling", "warn"]])
        );
    }
}

#[test]
fn what_cannot_be_checked_is_unknown() {
    let (status, rows) = health(on("apu"), &["--require", "ecc_total_uncorrectable == 0"]);
    assert_eq!(
        (status, with(&rows, &["pass"])),
        (0, json!([[0, "responds", "pass"], [0, "slow_clock", "pass"], [0, "settings", "pass"]]))
    );
    assert_eq!(rows.last().unwrap()["verdict"], "unknown");
    let (_, rows) =
        damaged("mi300x:1", |node| node.set_file(0, "ras/gfx_err_count", "Query currently inaccessible\n"));
    assert!(rows.iter().any(|row| row["check"] == "errors" && row["verdict"] == "unknown"), "{rows:?}");
}

#[test]
fn partitions_do_not_make_up_for_a_missing_gpu() {
    let (status, rows) = health(on("mi300x:1,partition=CPX"), &["--expect-gpus", "8"]);
    assert_eq!((status, with(&rows, &["fail"])), (1, json!([[null, "gpus", "fail"]])));
}

#[test]
fn a_requirement_fails_where_it_does_not_hold_and_a_malformed_one_is_refused() {
    let (status, rows) =
        health(on("mi250x:4"), &["--require", "ecc_total_correctable < 3", "--require", "power > 0"]);
    assert_eq!((status, with(&rows, &["fail"])), (1, json!([[3, "require", "fail"]])));
    // The first holds for each die and the second for each package.
    assert_eq!(rows.iter().filter(|row| row["check"] == "require").count(), 4 + 2);
    assert!(rows.iter().any(|row| row["text"].as_str().unwrap().contains("ecc_total_correctable is 3")));
    for formula in ["power <", "powr > 1", ""] {
        let output = on("mi210").args(["health", "--require", formula]).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && message.contains("--require"), "{output:?}");
    }
}

#[test]
#[ignore = "needs the rig"]
fn a_gpu_that_the_driver_has_not_taken_is_missing() {
    let rig = Rig::new("mi300x", &["--gpus", "2"]);
    assert_eq!(health(rig.smitap(), &["--expect-gpus", "2"]).1[0]["verdict"], "pass");
    for _ in 0..2 {
        let folder = rig.gpu_folder(0);
        let address = folder.file_name().unwrap().to_str().unwrap();
        fs::remove_file(rig.folder().join("sys/bus/pci/drivers/amdgpu").join(address)).unwrap();
        fs::remove_file(folder.join("driver")).unwrap();
        let (status, rows) = health(rig.smitap(), &[]);
        assert_eq!((status, with(&rows[..1], &["fail"])), (1, json!([[null, "gpus", "fail"]])));
        assert!(rows[0]["text"].as_str().unwrap().contains(address));
    }
}

#[test]
#[ignore = "needs the rig and the recordings"]
fn recorded_radeons_raise_no_alarm_and_no_finding() {
    let entries = fs::read_dir(recordings().join("radeon")).unwrap().map(|entry| entry.unwrap().path());
    for card in entries.filter(|path| path.is_dir()) {
        let rig = Rig::new(&card, &[]);
        let (status, rows) = health(rig.smitap(), &["--expect-gpus", "1"]);
        assert_eq!((status, with(&rows, &["warn", "fail"])), (0, json!([])), "{}", card.display());
        let summary =
            smitap_tests::json_of(rig.smitap().args(["stat", "--json", "-o", "-", "--", "sleep", "0.1"]));
        assert_eq!(summary["findings"], json!([]), "{}", card.display());
    }
}

#[test]
#[ignore = "needs the rig"]
fn a_stuck_gpu_fails_at_the_deadline_and_the_others_are_still_checked() {
    let rig = Rig::new("mi300x", &["--gpus", "2"]);
    let table = Path::new(rig.gpu_folder(1).file_name().unwrap()).join("gpu_metrics");
    intercept(&[libc::SYS_pread64], move |call| {
        match call.file().is_some_and(|file| file.ends_with(&table)) {
            true => Ruling::Hold(std::time::Duration::MAX),
            false => Ruling::Allow,
        }
    });
    let (status, mut rows) = health(rig.smitap(), &[]);
    rows.retain(|row| row["check"] == "responds" || row["check"] == "pcie_link");
    let expected = json!([[0, "responds", "pass"], [0, "pcie_link", "pass"], [1, "responds", "fail"]]);
    assert_eq!((status, with(&rows, &["pass", "fail"])), (1, expected));
    assert!(rows[2]["text"].as_str().unwrap().starts_with("no answer within 5 s"), "{rows:?}");
}
