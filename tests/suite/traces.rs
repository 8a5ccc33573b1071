//! Traces as Perfetto's own trace processor sees them, and stored ones that every later version must open.

use serde_json::{Value, json};
use smitap_regions::frame::{Ending, Frame};
use smitap_tests::{NoisyNode, Rig, perfetto_tracks, stdout_of, workspace, write_steady_trace};
use smitap_trace::format::{Reader, Writer};

use crate::energy::{assert_joules, counters, each, report};
use crate::measured_command::simulated;

#[track_caller]
fn named<'a>(tracks: &'a [Value], name: &str) -> &'a Value {
    tracks.iter().find(|track| track["name"] == name).unwrap_or_else(|| panic!("no track {name}"))
}

#[test]
#[ignore = "needs the rig and Perfetto"]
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

    let (tracks, used) = (perfetto_tracks(&trace), counters(&rig)[0] - before[0]);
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
        let last = track["values"].as_array().unwrap().last().unwrap()[1].as_f64().unwrap();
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
    let count = |name| named(&tracks, name)["values"].as_array().unwrap().len();
    assert!(count("GPU GFX Busy [1] (S)") < count("GPU GFX Busy [0] (S)"));
    assert_eq!(count("GPU Current Power [0] (S)"), count("Samples"));
    let notes = &named(&tracks, "Notes")["slices"];
    assert_eq!(
        each(notes, "name"),
        json!([
            "smitap",
            "header",
            "GPU Activity [1] (S): unsupported",
            "GPU GFX Busy [1] (S): unsupported",
            "end of trace"
        ])
    );
    let (header, host) = (&notes[1]["notes"], std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap());
    assert_eq!(
        ["host", "driver", "gpus[1].pci", "gpus[1].vram_bytes"].map(|key| &header[format!("debug.{key}")]),
        [host.trim(), "6.14.14", "0000:25:00.0", "206141652992"]
    );
}

#[test]
#[ignore = "needs Perfetto"]
fn perfetto_sees_the_regions_of_merged_hosts_as_slices_on_one_clock() {
    let folder = tempfile::tempdir().unwrap();
    [0, 8]
        .into_iter()
        .for_each(|rank| write_steady_trace(&folder.path().join(rank.to_string()), rank, 101, 400));
    stdout_of(&mut simulated(folder.path(), "report 0 8 --merge all"));
    let tracks = perfetto_tracks(&folder.path().join("all"));
    let slices: Vec<_> =
        tracks.iter().filter(|track| track["name"] == "solve").map(|t| &t["slices"]).collect();
    assert_eq!((slices.len(), slices[0]), (2, slices[1]));
    assert_eq!(each(slices[0], "time_ns"), json!([1_800_000_000_250_000_000u64]));
    assert_eq!(each(slices[0], "ns"), json!([500_000_000]));
    for device in ["GPU Energy [0] (S)", "GPU Current Power [0] (S)", "Samples"] {
        let tracks = tracks.iter().filter(|track| track["name"] == device);
        assert_eq!(
            tracks.map(|track| track["values"].as_array().unwrap().len()).collect::<Vec<_>>(),
            [101; 2]
        );
    }
    assert!(
        named(&tracks, "Regions")["rank"].as_i64().unwrap_or(0)
            < named(&tracks, "Notes")["rank"].as_i64().unwrap()
    );
    assert!(named(&tracks, "node1 rank 8 pid 1008 (simulated)")["unit"].is_null());
}

/// A time and its values.
type Sample = (u64, Vec<i64>);

/// A trace of the noisy node, flushed as a recorder does it, and its samples.
fn noisy_trace(samples: usize) -> (NoisyNode, Vec<u8>, Vec<Sample>) {
    let (mut node, mut frames) = (NoisyNode::default(), Vec::new());
    let mut writer = Writer::new(&node.header, 0, 0);
    for sample in 0..samples {
        let time_ns = node.sample();
        writer.frame(&Frame { time_ns, readings: &node.readings, ..Frame::default() });
        frames.push((time_ns, node.readings.iter().map(|reading| reading.value().unwrap()).collect()));
        if sample % 9 == 0 {
            writer.flush();
        }
    }
    writer.end(Ending::default());
    (node, writer.bytes().clone(), frames)
}

#[test]
fn a_sample_of_eight_noisy_gpus_takes_at_most_270_bytes_and_loses_nothing() {
    let (_, bytes, frames) = noisy_trace(2000);
    let mut reader = Reader::new(&bytes[..]);
    reader.next_trace().unwrap();
    for (time_ns, values) in &frames {
        let frame = reader.next_frame().unwrap();
        assert_eq!(frame.time_ns, *time_ns);
        assert!(frame.readings.iter().map(|reading| reading.value().unwrap()).eq(values.iter().copied()));
    }
    assert!(bytes.len() <= 270 * frames.len(), "{} bytes a sample", bytes.len() / frames.len());
}

#[test]
#[ignore = "needs Perfetto"]
fn perfetto_shows_every_value_of_every_sample() {
    let ((node, bytes, frames), file) = (noisy_trace(200), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, bytes).unwrap();
    let tracks = perfetto_tracks(file.path());
    // A column's number is in the low bits of its rank, and the bands 2 and 4 hold the columns.
    let rank = |track: &Value| track["rank"].as_u64().unwrap_or(0) as usize;
    let columns: Vec<_> = tracks.iter().filter(|track| [2, 4].contains(&(rank(track) >> 20))).collect();
    assert_eq!(columns.len(), node.header.columns.len());
    for track in columns {
        let (index, values) = (rank(track) % (1 << 20), track["values"].as_array().unwrap());
        let (factor, origin) = match track["unit"].as_str().unwrap() {
            "joules" => (1e6, frames[0].1[index]),
            "watts" | "megabytes" => (1e6, 0),
            "deg C" => (1e3, 0),
            _ => (1.0, 0),
        };
        for (time_ns, expected) in &frames {
            let held = &values[values.partition_point(|value| value[0].as_u64() <= Some(*time_ns)) - 1];
            let shown = (held[1].as_f64().unwrap() * factor).round() as i64;
            assert_eq!(shown + origin, expected[index], "{} at {time_ns}", track["name"]);
        }
    }
    assert_eq!(named(&tracks, "Samples")["values"][199], json!([frames[199].0, 200.0]));
    assert_eq!(named(&tracks, "GPU Power from Energy [7] (S)")["values"].as_array().unwrap().len(), 199);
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
    // The middle half of 840 pixels that begin at 180.
    assert!(svg.contains(r#"<rect x="390" y="62" width="421" height="13"/>"#), "{svg}");
}
