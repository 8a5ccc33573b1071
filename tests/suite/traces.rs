//! Traces as Perfetto's own protos see them, and a stored one that every later version must open.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use serde_json::{Value, json};
use smitap_tests::{Rig, json_of, stdout_of, workspace, write_steady_trace};

use crate::energy::{assert_joules, counters, each, report};
use crate::measured_command::simulated;

/// The tracks of a trace. The first use installs the `perfetto` package under `target/`.
fn tracks(trace: &Path) -> Vec<Value> {
    static PYTHON: OnceLock<PathBuf> = OnceLock::new();
    let python = PYTHON.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("perfetto");
        if !folder.join("bin/pip").exists() {
            stdout_of(Command::new("python3").args(["-m", "venv"]).arg(&folder));
        }
        stdout_of(Command::new(folder.join("bin/pip")).args(["install", "--quiet", "perfetto", "protobuf"]));
        folder.join("bin/python")
    });
    let dump = json_of(Command::new(python).arg(workspace().join("tests/perfetto/dump.py")).arg(trace));
    serde_json::from_value(dump).unwrap()
}

#[track_caller]
fn named<'a>(tracks: &'a [Value], name: &str) -> &'a Value {
    tracks.iter().find(|track| track["name"] == name).unwrap_or_else(|| panic!("no track {name}"))
}

#[test]
#[ignore = "needs the rig and the perfetto package"]
fn perfetto_finds_rocprofilers_tracks_with_the_rigs_values_and_gaps() {
    let rig = Rig::new("mi300x", &["--gpus", "2"]);
    let (trace, before) = (rig.folder().join("run.pftrace"), counters(&rig));
    let script = r#""$0" advance "$1" 2; "$0" pin "$1" 1 average_gfx_activity=-1; sleep 0.1"#;
    let mut record = rig.smitap();
    record
        .args(["record", "-e", "temp_current_sensor=2", "-o"])
        .arg(&trace)
        .args(["--", "sh", "-ec", script]);
    stdout_of(record.arg(workspace().join("tests/rig/rig")).arg(rig.folder()));

    let (tracks, used) = (tracks(&trace), counters(&rig)[0] - before[0]);
    // What the rig holds for GPU 0 at 2 s.
    for (name, unit, value) in [
        ("GPU GFX Busy [0] (S)", "%", 89.0),
        ("GPU UMC Busy [0] (S)", "%", 28.0),
        ("GPU Temperature [0] (S)", "deg C", 71.0),
        ("GPU Current Power [0] (S)", "watts", 556.0),
        ("GPU Memory Usage [0] (S)", "megabytes", ((20u64 << 30) + (20 << 20)) as f64 / 1e6),
        ("GPU [0] VCN Activity [03] (S)", "%", 38.0),
        ("GPU [0] JPEG Activity [31] (S)", "%", 32.0),
        ("GPU Energy [0] (S)", "joules", used),
        ("GPU Power from Energy [0] (S)", "watts", used / 2.0),
        ("GPU GFX Clock [0] (S)", "MHz", 1905.0),
        ("GPU Power Throttling [0] (S)", "%", 5.0),
        ("GPU temp_current_sensor=2 [0] (S)", "degC", 57.0),
    ] {
        let track = named(&tracks, name);
        let last = track["events"].as_array().unwrap().last().unwrap()["value"].as_f64().unwrap();
        assert!(track["unit"] == unit && (last - value).abs() < 1e-3, "{name}: {last} {}", track["unit"]);
    }
    let from_the_top = [
        "Notes",
        "GPU Temperature [1] (S)",
        "GPU Power Throttling [0] (S)",
        "GPU [0] JPEG Activity [00] (S)",
    ];
    assert!(
        from_the_top.map(|name| named(&tracks, name)["rank"].as_i64().unwrap()).is_sorted_by(|a, b| a < b)
    );
    let count = |name| named(&tracks, name)["events"].as_array().unwrap().len();
    assert!(
        count("GPU GFX Busy [1] (S)") < count("Samples") && count("GPU GFX Busy [0] (S)") == count("Samples")
    );
    let notes = &named(&tracks, "Notes")["events"];
    assert_eq!(
        each(notes, "name"),
        json!([
            "smitap",
            "GPU Activity [1] (S): unsupported",
            "GPU GFX Busy [1] (S): unsupported",
            "end of trace"
        ])
    );
    let (header, host) = (&notes[0]["notes"], std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap());
    assert_eq!(
        json!([header["host"], header["driver"], header["gpus"][1]["pci"], header["gpus"][1]["vram_bytes"]]),
        json!([host.trim(), "6.14.14", "0000:25:00.0", 206_141_652_992u64])
    );
}

#[test]
#[ignore = "needs the perfetto package"]
fn perfetto_sees_the_regions_of_merged_hosts_as_slices_on_one_clock() {
    let folder = tempfile::tempdir().unwrap();
    [0, 8]
        .into_iter()
        .for_each(|rank| write_steady_trace(&folder.path().join(rank.to_string()), rank, 101, 400));
    stdout_of(&mut simulated(folder.path(), "report 0 8 --merge all"));
    let tracks = tracks(&folder.path().join("all"));
    let slices: Vec<_> =
        tracks.iter().filter(|track| track["name"] == "solve").map(|t| &t["events"]).collect();
    assert_eq!((slices.len(), slices[0]), (2, slices[1]));
    assert_eq!(each(slices[0], "type"), json!(["TYPE_SLICE_BEGIN", "TYPE_SLICE_END"]));
    assert_eq!(
        each(slices[0], "time_ns"),
        json!([1_800_000_000_250_000_000u64, 1_800_000_000_750_000_000u64])
    );
    assert!(
        named(&tracks, "Regions")["rank"].as_i64().unwrap()
            < named(&tracks, "Notes")["rank"].as_i64().unwrap()
    );
    assert!(named(&tracks, "node1 rank 8 pid 1008 (simulated)")["unit"].is_null());
}

/// smitap 0.1.0 wrote this file on a simulated MI250X whose counter a test set. Never write it again.
#[test]
fn a_trace_of_format_1_still_opens() {
    let summary = report(&[&workspace().join("tests/data/format-1.pftrace")]);
    assert_joules(&summary, 2063.0, 1e-9, "measured");
    assert_eq!((&summary["complete"], &summary["simulated"]), (&json!(true), &json!(true)));
    assert_eq!(each(&summary["packages"], "devices"), json!([[0, 1]]));
    assert_eq!(each(&summary["regions"], "name"), json!(["outer", "inner", "late"]));
    assert_eq!(each(&summary["regions"], "count"), json!([1, 4, 1]));
    assert_eq!(each(&summary["regions"], "energy_j"), json!([15.0, 6.0, 56.0]));
}

#[test]
fn a_plot_has_a_line_for_each_gpu_and_a_bar_for_the_region() {
    let folder = tempfile::tempdir().unwrap();
    [0, 2]
        .into_iter()
        .for_each(|rank| write_steady_trace(&folder.path().join(rank.to_string()), rank, 5001, 400));
    stdout_of(&mut simulated(folder.path(), "report 0 2 --plot run.svg"));
    let svg = std::fs::read_to_string(folder.path().join("run.svg")).unwrap();
    assert_eq!(svg.matches("<polyline").count(), 3 * 2);
    // The middle half of 840 pixels that begin at 110.
    assert!(svg.contains(r#"<rect x="320" y="62" width="421" height="13"/>"#), "{svg}");
}
