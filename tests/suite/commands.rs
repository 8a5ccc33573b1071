//! The commands that show and set single events, run as users run them.

use std::process::{Command, Output};

use serde_json::{Value, json};
use smitap_tests::{Rig, json_of, smitap_bin, stdout_of};

fn smitap(arguments: &str) -> Command {
    let mut command = Command::new(smitap_bin());
    command.args(arguments.split(' '));
    command
}

/// The exit status and standard error.
fn failure(command: &mut Command) -> (i32, String) {
    let Output { status, stderr, .. } = command.output().unwrap();
    (status.code().unwrap(), String::from_utf8(stderr).unwrap())
}

fn column<'a>(rows: &'a Value, key: &str) -> Vec<&'a Value> {
    rows.as_array().unwrap().iter().map(|row| &row[key]).collect()
}

#[test]
fn json_keeps_integers_and_tables_show_units() {
    let readings = json_of(&mut smitap("read power_cap NUMDevices --sim mi250x:2 --json"));
    assert_eq!(column(&readings, "value"), [&json!(560_000_000), &Value::Null, &json!(2)]);
    assert_eq!(column(&readings, "status"), ["ok", "shared", "ok"]);
    assert_eq!(column(&readings, "device"), [&json!(0), &json!(1), &Value::Null]);
    assert_eq!((&readings[0]["unit"], &readings[0]["simulated"]), (&json!("uW"), &json!(true)));
    let table = stdout_of(smitap("read power_cap pcie_speed vram_vendor_hash").env("SMITAP_SIM", "mi210:1"));
    assert!(["Simulated", "300 W", "16 GT/s", "SAMSUNG"].iter().all(|part| table.contains(part)), "{table}");
}

#[test]
fn devices_show_the_driver_and_the_vram() {
    let table = stdout_of(&mut smitap("--sim mi300x:1 devices"));
    assert!(
        ["0000:05:00.0", "gfx942", "192 GiB HBM3 samsung"].iter().all(|part| table.contains(part)),
        "{table}"
    );
    assert_eq!(column(&json_of(&mut smitap("--json --sim mi250x:4 devices")), "package"), [0, 0, 1, 1]);
}

#[test]
fn list_filters_in_any_letter_case() {
    let listed =
        json_of(&mut smitap("--sim mi250x:4 --json list ^POWER(_avERAGE|_current)?$ --category Power"));
    assert_eq!(column(&listed, "event"), ["power", "power_average"]);
    assert_eq!((&listed[0]["devices"], &listed[0]["kind"]), (&json!([0, 2]), &json!("gauge")));
    assert_eq!(json_of(&mut smitap("--sim mi210 --json list power --category FAN")), json!([]));
}

#[test]
fn watch_prints_as_many_samples_as_asked_in_each_format() {
    let watch = |format| {
        stdout_of(&mut smitap(&format!("--sim mi210 watch -e power -e energy -i 5ms -n 3 --format {format}")))
    };
    let samples: Vec<Value> =
        watch("jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(samples.len(), 3);
    assert!(samples.is_sorted_by_key(|sample| sample["time_ns"].as_u64().unwrap()));
    assert_eq!(column(&samples[2]["readings"], "event"), ["power", "power", "energy", "energy"]);
    assert_eq!(
        watch("csv")
            .lines()
            .filter(|line| line.contains(",power,1,") && line.ends_with(",uW,ok,sim"))
            .count(),
        3
    );
    assert_eq!(watch("table").lines().filter(|line| line.contains(" W ") && line.ends_with(" J")).count(), 6);
}

#[test]
fn each_kind_of_failure_has_its_status_and_its_message() {
    for (arguments, status, words) in [
        ("--sim mi210 read power temprature", 2, "temperature"),
        ("--sim mi210 read power:device=1x", 2, "device=1x"),
        ("--sim mi210 read power:device=7", 2, "0 to 1"),
        ("--sim mi210 list (", 2, "REGEX"),
        ("--sim mi210 list --category heat", 2, "temperature"),
        ("--sim mi210 watch -i 0ms", 2, "period"),
        ("--sim mi999 devices", 2, "mi300x"),
        ("--sim mi210:0 devices", 2, "1 to 128"),
        ("--sim mi210 write power_cap 900W", 2, "1 W to 300 W"),
        ("--sim mi210 write power 1", 2, "read-only"),
        ("--sim mi210 write fan_speed_sensor=0 1", 1, "unsupported"),
        ("--sim mi210 read power power_current", 1, "power_current on device 0-1 is unsupported"),
        ("--sim mi210 watch -n 1 -e power_current", 1, "unsupported"),
        ("--sim mi250x read power:device=1", 1, "device 0 reports it"),
    ] {
        let (found, message) = failure(&mut smitap(arguments));
        assert!(found == status && message.contains(words), "{arguments}: {found}, {message}");
    }
}

#[test]
#[ignore = "needs the rig"]
fn no_gpu_and_no_library_say_where_smitap_looked() {
    let (status, message) = failure(Rig::new("mi210", &["--gpus", "0"]).smitap().args(["read", "power"]));
    assert!(
        status == 1 && message.contains("/sys/bus/pci/drivers/amdgpu") && message.contains("--sim"),
        "{message}"
    );
    let rig = Rig::new("mi210", &[]);
    for arguments in [["read", "power", "--source=amdsmi"], ["read", "power", "uuid_hash"]] {
        let (status, message) =
            failure(rig.smitap().args(arguments).env("SMITAP_AMDSMI_LIB", "/nowhere/lib.so"));
        assert!(status == 1 && message.contains("/nowhere/lib.so") && message.contains("--sim"), "{message}");
    }
}

#[test]
#[ignore = "needs the rig"]
fn a_write_sets_each_package_once_through_either_backend() {
    let rig = Rig::new("mi250x", &["--gpus", "4"]);
    let cap = |gpu: usize| {
        std::fs::read_to_string(rig.gpu_folder(gpu).join(format!("hwmon/hwmon{}/power1_cap", gpu + 2)))
            .unwrap()
    };
    for (source, watts) in [("sysfs", "400"), ("amdsmi", "450")] {
        stdout_of(rig.smitap().args(["write", "power_cap", &format!("{watts}W"), "--source", source]));
        assert_eq!(
            [0, 1, 2].map(|gpu| cap(gpu).trim().to_owned()),
            [format!("{watts}000000"), "0".into(), format!("{watts}000000")]
        );
    }
}

#[test]
fn doctor_measures_how_often_the_table_changes_and_the_counter_against_the_sensor() {
    let report = json_of(Command::new(smitap_bin()).args(["--sim", "mi300x:1,hz=100", "doctor", "--json"]));
    let number = |key: &str| report["measured"][0][key].as_f64().unwrap();
    // At HZ=100 the driver's cache expires in the second tick.
    assert!((19.0..40.0).contains(&number("refresh_ms")), "{}", report["measured"]);
    assert!((number("counter_j") / number("integrated_j") - 1.0).abs() < 0.01 && number("counter_j") > 100.0);
}

#[test]
#[ignore = "needs the rig"]
fn doctor_reports_the_library_and_finds_a_difference_between_the_backends() {
    let rig = Rig::new("mi210", &["--gpus", "1"]);
    let report = json_of(rig.smitap().args(["doctor", "--json"]));
    assert_eq!(
        (&report["driver"]["version"], &report["tables"][0]["version"]),
        (&json!("6.14.14"), &json!("1.3"))
    );
    assert!(report["library"]["path"].as_str().unwrap().contains("libamd_smi.so"));
    assert!(report["backends"]["compared"].as_u64().unwrap() > 150, "{}", report["backends"]);
    assert!(column(&report["missing"], "category").contains(&&json!("fan")));

    let only = report["backends"]["only"].as_array().unwrap();
    assert!(only.contains(&json!({"event": "uuid_hash", "devices": [0], "source": "amdsmi"})), "{only:?}");
    assert!(report["measured"][0]["refresh_ms"].is_null() && report["measured"][0]["read_us"].is_f64());

    // A block that the library does not know counts in one total and not in the other.
    std::fs::write(rig.gpu_folder(0).join("ras/extra_err_count"), "ue: 5\nce: 5\n").unwrap();
    let output = rig.smitap().arg("doctor").output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(
        output.status.code() == Some(1)
            && text.contains("ecc_total_correctable:device=0: sysfs 2805, amdsmi 2800"),
        "{text}"
    );
}

#[test]
#[ignore = "needs the rig"]
fn a_dump_replays_every_value_and_holds_no_serial_number() {
    for (model, options) in [
        ("mi250x", &["--gpus", "2"][..]),
        ("mi300x", &["--gpus", "1", "--partition", "DPX", "--metrics", "1.9"]),
    ] {
        let rig = Rig::new(model, options);
        let file = rig.folder().join("node.dump");
        stdout_of(rig.smitap().args(["doctor", "--dump"]).arg(&file));
        let text = std::fs::read_to_string(&file).unwrap();
        for private in [
            "69240000",
            "9c3e51a7",
            &0x9c3e_51a7_d246_0b10_u64.to_string(),
            &0x5a17_c3e9_d2b4_0681_u64.to_string(),
        ] {
            assert!(!text.contains(private), "{private}");
        }
        let values = |command: &mut Command| {
            let all = json_of(command.args(["read", "--all", "--json", "--source", "sysfs"]));
            let public = all.as_array().unwrap().iter().filter(|row| {
                !["board_serial_hash", "board_fru_id_hash", "xgmi_hive_id", "xgmi_node_id"]
                    .contains(&row["event"].as_str().unwrap())
            });
            public
                .map(|row| format!("{} {} {} {}", row["event"], row["device"], row["value"], row["status"]))
                .collect::<Vec<_>>()
        };
        let real = values(&mut rig.smitap());
        assert!(real.len() > 300);
        assert_eq!(values(smitap("--sim").arg(&file)), real);
    }
}

#[test]
fn a_dump_of_version_1_opens_however_it_was_saved() {
    let (folder, clean) = (tempfile::tempdir().unwrap(), include_str!("../data/version-1.dump"));
    let replay = |text: &str| {
        std::fs::write(folder.path().join("saved"), text).unwrap();
        let mut command = smitap("read power_cap temp_current_sensor=7 --json --sim");
        command.arg(folder.path().join("saved"));
        command
    };
    for text in
        [clean.into(), clean.replace('\n', "\r"), format!("\u{feff}{}", clean.replace('\n', " \r\n\r\n"))]
    {
        assert_eq!(column(&json_of(&mut replay(&text)), "value"), [300_000_000, 43]);
    }
    for (text, words) in [
        (&clean[..clean.len() - 4], "cut short"),
        (&clean.replace("dump 1", "dump 2"), "newer"),
        ("{}", "no dump"),
    ] {
        assert!(failure(&mut replay(text)).1.contains(words));
    }
}
