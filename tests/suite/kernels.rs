//! `smitap report --kernels`

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use smitap::Reading;
use smitap::job::Launch;
use smitap_node::literal;
use smitap_regions::frame::{Column, Ending, Frame, Gpu, Header, Mark, MarkKind};
use smitap_tests::{json_of, perfetto_rows, recordings, stdout_of};
use smitap_trace::job::{Budget, Thinner};
use tempfile::TempDir;

use crate::measured_command::{simulated, stderr};

const MS: u64 = 1_000_000;
const BOOT_NS: u64 = 5_000_000_000_000;
const BASE_NS: u64 = 1_798_746_264_000_000_000;
/// The recordings begin this long after the base of PyTorch's times.
const START_US: u64 = 7_000_000_000_000;

fn header(gpus: usize) -> Header {
    let gpu = |device| {
        literal!(Gpu {
            device,
            pci: format!("0000:{:02x}:00.0", 0x10 + device),
            // The compute driver's order need not be that of the addresses.
            kfd_node: Some(9 - device as u32),
            package_owner: device,
            in_job: true,
            rated_watts: 560
        })
    };
    let column = |device| literal!(Column { event: "energy".into(), device: Some(device) });
    literal!(Header {
        launch: literal!(Launch { host: "n".into(), pid: 1 }),
        // Its tables are exact at their frames.
        simulated: true,
        period_ns: 10 * MS,
        start_ns: BOOT_NS,
        realtime_ns: BASE_NS + START_US * 1000,
        gpus: (0..gpus).map(gpu).collect(),
        columns: (0..gpus).map(column).collect()
    })
}

/// Records so many seconds, with the region `host` from 0.5 s to 1.5 s. GPU 0 draws 100 W for a second and then
/// 400 W, and GPU 1 twice that.
fn record(path: &Path, header: &Header, seconds: u64) {
    let mut thinner = Thinner::new(header, 0, Budget { values: [1000.0, 20_000.0], ..Budget::default() });
    let mut tracks = vec!["host".into()];
    for n in 0..=seconds * 100 {
        let (time_ns, joules) = (header.start_ns + n * 10 * MS, n + 3 * n.saturating_sub(100));
        let reading = |gpu: usize| Reading::ok((joules * 1_000_000) as i64 * (gpu as i64 + 1));
        let edge = [(50, MarkKind::Begin), (150, MarkKind::End)].into_iter().find(|(at, _)| *at == n);
        thinner.frame(&Frame {
            time_ns,
            readings: &(0..header.columns.len()).map(reading).collect::<Vec<_>>(),
            new_regions: &std::mem::take(&mut tracks),
            marks: edge.map(|(_, kind)| Mark { time_ns, region: 0, kind }).as_slice(),
            ..Frame::default()
        });
    }
    thinner.end(Ending::default());
    fs::write(path, thinner.writer().bytes()).unwrap();
}

/// A folder with the recording `run`, of four seconds.
fn folder_with(header: &Header) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    record(&folder.path().join("run"), header, 4);
    folder
}

/// A category, a name, a device, and a begin and a length in milliseconds of the recording.
type Event<'a> = (&'a str, &'a str, u64, f64, f64);
const RANGE: &str = "gpu_user_annotation";

fn pytorch(events: &[Event]) -> Value {
    let event = |&(cat, name, device, begin_ms, ms): &Event| {
        let args = if cat == RANGE { json!({}) } else { json!({"device": device, "stream": 3}) };
        let ts = START_US as f64 + begin_ms * 1e3;
        json!({"ph": "X", "cat": cat, "name": name, "pid": device, "tid": 3, "ts": ts, "dur": ms * 1e3, "args": args})
    };
    json!({"traceEvents": events.iter().map(event).collect::<Value>(), "baseTimeNanoseconds": BASE_NS})
}

fn write(folder: &TempDir, name: &str, content: impl ToString) {
    fs::write(folder.path().join(name), content.to_string()).unwrap();
}

fn report(folder: &TempDir, arguments: &str) -> Command {
    simulated(folder.path(), &format!("report {arguments}"))
}

/// For each name in a list of the summary, its count, milliseconds, whole joules and quality.
fn figures(list: &Value) -> Value {
    let figures = |item: &Value| {
        let whole = |key: &str, scale: f64| item[key].as_f64().map(|value| (value * scale).round() as u64);
        let figures =
            json!([item["count"], whole("elapsed_s", 1e3), whole("energy_j", 1.0), item["quality"]]);
        (item["name"].as_str().unwrap().to_owned(), figures)
    };
    json!(list.as_array().unwrap().iter().map(figures).collect::<BTreeMap<_, _>>())
}

#[track_caller]
fn assert_refused(folder: &TempDir, arguments: &str, words: &[&str]) {
    let output = report(folder, arguments).output().unwrap();
    let message = stderr(&output);
    assert!(
        matches!(output.status.code(), Some(1 | 2)) && output.stdout.is_empty(),
        "{arguments}: {message}"
    );
    assert!(
        words.iter().all(|word| message.contains(word)) && !message.contains('\x1b'),
        "{arguments}: {message}"
    );
}

#[test]
fn a_copy_with_the_cpus_number_makes_no_gpu() {
    let (kernel, copy) = (("kernel", "k", 3, 1200.0, 500.0), ("gpu_memcpy", "Memcpy DtoH", 0, 1300.0, 200.0));
    let folder = folder_with(&header(1));
    write(&folder, "p", pytorch(&[kernel, copy]));
    let summary = json_of(&mut report(&folder, "--json run --kernels p --merge all"));
    assert_eq!(figures(&summary["kernels"]), json!({"k": [1, 500, null, "shared"]}));

    // Both GPUs have a stream with the copy's number, so nothing tells whose it is.
    let folder = folder_with(&header(2));
    write(&folder, "p", pytorch(&[kernel, copy, ("kernel", "other", 4, 1200.0, 500.0)]));
    let output =
        report(&folder, "--json run --kernels p --kernel-gpus 3=0,4=1 --merge all").output().unwrap();
    let summary: Value = serde_json::from_slice(&output.stdout).unwrap();
    let expected = json!({"k": [1, 500, 200, "measured"], "other": [1, 500, 400, "measured"]});
    assert_eq!(figures(&summary["kernels"]), expected);
    assert!(stderr(&output).contains("copies of memory are left out"), "{output:?}");
}

#[test]
fn ranges_become_regions_and_only_long_lone_kernels_get_joules() {
    let folder = folder_with(&header(1));
    let events = [
        ("kernel", "long", 2, 2500.0, 500.0),
        ("kernel", "long", 2, 200.0, 500.0),
        ("kernel", "tiny", 2, 699.995, 0.01),
        ("kernel", "brief", 2, 802.0, 3.0),
        ("kernel", "left", 2, 1200.0, 500.0),
        ("kernel", "right", 2, 1500.0, 500.0),
        ("kernel", "copied over", 2, 3100.0, 400.0),
        ("gpu_memcpy", "Memcpy", 2, 3200.0, 200.0),
        ("kernel", "late", 2, 3800.0, 400.0),
        ("cpu_op", "ignored", 2, 0.0, 4000.0),
        (RANGE, "step", 2, 200.0, 1800.0),
        (RANGE, "step", 2, 1500.0, 1000.0),
        (RANGE, "host", 2, 2000.0, 1000.0),
        (RANGE, "tail", 2, 3500.0, 1000.0),
    ];
    write(&folder, "k.json", pytorch(&events));
    let summary = json_of(&mut report(&folder, "run --json --kernels k.json --kernels k.json"));
    let kernels = json!({
        "brief": [1, 3, null, "below_resolution"],
        "copied over": [1, 400, null, "shared"],
        "late": [1, 400, null, "interrupted"],
        "left": [1, 500, null, "shared"],
        "long": [2, 1000, 50 + 200, "measured"],
        "right": [1, 500, null, "shared"],
        "tiny": [1, 0, null, "below_resolution"],
    });
    assert_eq!(figures(&summary["kernels"]), kernels);
    let regions = json!({
        "host": [1, 1000, 50 + 200, "measured"],
        "host (GPU)": [1, 1000, 400, "measured"],
        "step": [2, 2300, 80 + 600, "measured"],
        "tail": [1, 500, 200, "interrupted"],
    });
    assert_eq!(figures(&summary["regions"]), regions);
    assert_eq!([0, 1].map(|n| summary["regions"][n]["gpu_time"].as_bool()), [Some(false), Some(true)]);
    assert_eq!((&summary["kernels"][0]["name"], &summary["energy_j"]), (&json!("long"), &json!(1300.0)));
    let warnings = summary["warnings"].to_string();
    assert!(warnings.contains("only once") && warnings.contains("2 of its 13 calls"), "{warnings}");
}

#[test]
fn a_merge_keeps_both_kinds_of_region_also_where_the_trace_is_thinned() {
    let folder = tempfile::tempdir().unwrap();
    record(&folder.path().join("run"), &literal!(Header { thins: true, ..header(2) }), 30);
    write(&folder, "k.json", pytorch(&[("kernel", "k", 0, 20e3, 5e3), (RANGE, "step", 0, 20e3, 5e3)]));
    let first = json_of(&mut report(&folder, "run --json --kernels k.json --kernel-gpus 0=1 --merge all"));
    let again = json_of(&mut report(&folder, "all --json"));
    assert_eq!((&again["thinned"], &again["complete"]), (&json!(true), &json!(true)));
    let expected = json!({"host": [1, 1000, 250 * 3, "measured"], "step": [1, 5000, 4000, "measured"]});
    assert_eq!([figures(&first["regions"]), figures(&again["regions"])], [expected.clone(), expected]);
}

#[test]
fn gpus_are_matched_only_where_that_is_certain() {
    let folder = folder_with(&header(2));
    write(
        &folder,
        "k.json",
        pytorch(&[("kernel", "a", 8, 2000.0, 1000.0), ("kernel", "b", 9, 2000.0, 1000.0)]),
    );
    let hint = ["for certain", "--kernel-gpus 8=DEVICE,9=DEVICE", "1 (0000:11:00.0, KFD node 8)"];
    assert_refused(&folder, "run --kernels k.json --merge all", &hint);
    assert!(!folder.path().join("all").exists());
    assert_refused(&folder, "run --kernels k.json --kernel-gpus 8=1,9=5", &["a recorded device for each"]);
    assert_refused(&folder, "run --kernels k.json --kernel-gpus 8=1,9=1", &["twice"]);
    for map in ["8=1,9=0", "kfd"] {
        let summary =
            json_of(&mut report(&folder, &format!("run --json --kernels k.json --kernel-gpus {map}")));
        let expected = json!({"a": [1, 1000, 800, "measured"], "b": [1, 1000, 400, "measured"]});
        assert_eq!(figures(&summary["kernels"]), expected);
    }

    let single = folder_with(&header(1));
    for device in [2, 3] {
        write(&single, &device.to_string(), pytorch(&[("kernel", "a", device, 0.0, 1.0)]));
    }
    assert_refused(&single, "run --kernels 2 --kernels 3", &["only one GPU was recorded"]);
}

#[test]
fn kernels_on_two_dies_of_a_package_are_not_alone() {
    let mut dies = header(2);
    dies.gpus[1].package_owner = 0;
    let folder = folder_with(&dies);
    let events =
        [("kernel", "a", 9, 2000.0, 1000.0), ("kernel", "b", 8, 2000.0, 1000.0), (RANGE, "r", 8, 2e3, 1e3)];
    write(&folder, "k.json", pytorch(&events));
    let summary = json_of(&mut report(&folder, "run --json --kernels k.json --kernel-gpus kfd"));
    assert_eq!(
        figures(&summary["kernels"]),
        json!({"a": [1, 1000, null, "shared"], "b": [1, 1000, null, "shared"]})
    );
    assert_eq!(figures(&summary["regions"])["r"], json!([1, 1000, 400, "shared"]));
}

#[test]
fn rocprofs_agents_are_matched_by_their_addresses() {
    let folder = folder_with(&header(2));
    let agents = "Node_Id,Logical_Node_Id,Agent_Type,Location_Id,Domain\n0,0,CPU,0,0\n4,1,GPU,4352,0\n5,2,GPU,4096,0\n";
    write(&folder, "7_agent_info.csv", agents);
    let table = |agent: &str| {
        let (start, end) = (BOOT_NS + 2000 * MS, BOOT_NS + 3000 * MS);
        format!("Agent_Id,Kernel_Name,Start_Timestamp,End_Timestamp\n{agent},\"f(int, int)\",{start},{end}\n")
    };
    for (agent, joules) in [("Agent 4", 800), ("Agent 2", 400), ("GPU 0", 800), ("5", 400)] {
        write(&folder, "7_kernel_trace.csv", table(agent));
        let summary = json_of(&mut report(&folder, "run --json --kernels 7_kernel_trace.csv"));
        assert_eq!(
            figures(&summary["kernels"]),
            json!({"f(int, int)": [1, 1000, joules, "measured"]}),
            "{agent}"
        );
    }
    write(&folder, "7_kernel_trace.csv", table("Agent 3"));
    assert_refused(
        &folder,
        "run --kernels 7_kernel_trace.csv",
        &["agent_info.csv", "--kernel-gpus 3=DEVICE"],
    );
}

#[test]
fn each_ranks_kernels_go_to_its_own_trace() {
    let folder = tempfile::tempdir().unwrap();
    for rank in 0..2 {
        let launch = literal!(Launch { host: format!("n{rank}"), rank: Some(rank), ranks: Some(2) });
        // The second host booted an hour earlier, and begins to record a second later.
        let (start_ns, later_ns) = (BOOT_NS + u64::from(rank) * 3_600_000 * MS, u64::from(rank) * 1000 * MS);
        let header =
            literal!(Header { launch, start_ns, realtime_ns: header(1).realtime_ns + later_ns, ..header(1) });
        record(&folder.path().join(format!("run{rank}")), &header, 4);
    }
    let mut profile = pytorch(&[("kernel", "k", 2, 1200.0, 500.0), (RANGE, "step", 2, 1200.0, 500.0)]);
    write(&folder, "plain", &profile);
    profile["distributedInfo"] = json!({"rank": 1, "world_size": 2});
    write(&folder, "ranked", &profile);
    assert_refused(&folder, "run0 run1 --kernels plain", &["n0 rank 0", "n1 rank 1", "--kernel-ranks"]);
    assert_refused(&folder, "run0 --kernels ranked", &["rank 1, which has no trace"]);
    for (arguments, calls, joules) in [
        ("ranked", 1, 50),
        ("plain --kernel-ranks 0", 1, 200),
        ("plain --kernels plain --kernel-ranks 0,1", 2, 250),
    ] {
        let summary = json_of(&mut report(&folder, &format!("run0 run1 --json --kernels {arguments}")));
        assert_eq!(figures(&summary["kernels"])["k"], json!([calls, 500 * calls, joules, "measured"]));
        assert_eq!(figures(&summary["regions"])["step"], json!([calls, 500, joules, "measured"]));
    }
}

#[test]
fn a_file_of_another_time_or_kind_is_refused_with_its_cause() {
    let folder = folder_with(&header(1));
    let at = |begins: &[f64]| {
        pytorch(&Vec::from_iter(begins.iter().map(|&ms| ("kernel", "k", 0, ms, 1.0)))).to_string()
    };
    let columns = "Agent_Id,Kernel_Name,Start_Timestamp,End_Timestamp";
    for (content, cause) in [
        (at(&[64_000.0]), "another time: its kernels ran 1m after"),
        (at(&[-5000.0, 9000.0]), "another time"),
        (at(&[1.0])[..60].into(), "cut short"),
        (at(&[]), "no kernels"),
        (at(&[1.0]).replace("\"dur\":", "\"dur\":-"), "has a dur of -1e3"),
        (format!("{columns}\n1,k,5,6\n"), "another node or boot"),
        (format!("{columns}\n1,k,6,5\n"), "k:2: a call ends before it begins"),
        (format!("{columns}\n1,k,1.55015E+15,1.55015E+15\n"), "lost its last digits"),
        (format!("{columns}\n\x1b[2J,k,5,6\n"), "is not an Agent_Id"),
        (format!("{columns},Counter_Name\n1,k,5,6,SQ_WAVES\n"), "a row for each counter"),
        ("Name,Calls\nk,1\n".into(), "no column Kernel_Name"),
        ("SQLite format 3\0".into(), "rocpd convert -i "),
        (r#"{"traceEvents": [{"cat": "python_function", "name": "f("x")"}]}"#.into(), "with_stack=True"),
        (r#"{"traceEvents": [{"cat": "python_function", "name": "C:\x.py"}]}"#.into(), "with_stack=True"),
        (pytorch(&[("gpu_memcpy", "Memcpy DtoH", 0, 100.0, 1.0)]).to_string(), "has no kernels"),
        (r#"{"rocprofiler-sdk-tool": []}"#.into(), "--output-format csv"),
        (String::new(), "empty"),
    ] {
        write(&folder, "k", content);
        assert_refused(&folder, "run --kernels k", &[cause]);
    }
    assert_refused(&folder, "run --kernels run", &["neither"]);
    write(&folder, "k", at(&[1.0]));
    assert_refused(&folder, "run --kernels k --merge k", &["k"]);
    assert_eq!(fs::read_to_string(folder.path().join("k")).unwrap(), at(&[1.0]));
}

#[test]
fn names_stay_text_in_every_output() {
    let (folder, name) = (folder_with(&header(1)), "=1+1,\"<script>\x1b[2J\n");
    let long = ["a", "b"].map(|end| "é".repeat(600) + end);
    let mut events = vec![("kernel", name, 0, 100.0, 1.0), (RANGE, name, 0, 100.0, 2000.0)];
    events.extend(long.iter().map(|name| (RANGE, name.as_str(), 0, 100.0, 1.0)));
    write(&folder, "k", pytorch(&events));
    let summary = json_of(&mut report(&folder, "run --kernels k --json --plot p.svg"));
    assert_eq!([&summary["kernels"][0]["name"], &summary["regions"][1]["name"]], [name, name]);
    let [a, b] = [2, 3].map(|n| summary["regions"][n]["name"].as_str().unwrap());
    assert!(a != b && a.len() <= 1024 && a.starts_with("éé"), "{a} {b}");
    let table = stdout_of(&mut report(&folder, "run --kernels k"));
    assert_eq!(table.matches(r#"=1+1,"<script>\u{1b}[2J\n"#).count(), 2, "{table}");
    let csv = stdout_of(&mut report(&folder, "run --kernels k --format csv"));
    assert!(csv.contains(r#"kernel,,,"'=1+1,""<script>\u{1b}[2J\n",0.001,,"#), "{csv}");
    let plot = fs::read_to_string(folder.path().join("p.svg")).unwrap();
    assert!(plot.contains("&lt;script") && !plot.contains("<script") && !plot.contains('\x1b'));
}

/// A recording that begins a second before the first kernel of a real trace, which is copied to `k`.
fn around_real(file: &str, start_ns: u64, realtime_ns: u64) -> TempDir {
    let folder = folder_with(&literal!(Header { start_ns, realtime_ns, ..header(1) }));
    fs::copy(recordings().join("kernels").join(file), folder.path().join("k")).unwrap();
    folder
}

const MI300X_FIRST_NS: u64 = 1_751_410_836_000_000_000 + 2_204_338_330_237_582;
const MI210_FIRST_NS: u64 = 1_759_300_074_000_000_000 + 6_869_181_218_039_954;
const ROCPROF_FIRST_NS: u64 = 1_550_151_853_029_637;

#[test]
#[ignore = "needs the recordings"]
fn real_traces_give_their_known_answers() {
    for (file, start_ns, realtime_ns, count, microseconds) in [
        ("pytorch-mi300x.json.gz", BOOT_NS, MI300X_FIRST_NS - 1000 * MS, 60, 388.3),
        ("pytorch-mi210.json.gz", BOOT_NS, MI210_FIRST_NS - 1000 * MS, 562, 5343.4),
        ("rocprofv3-kernel_trace.csv", ROCPROF_FIRST_NS - 1000 * MS, BASE_NS, 9, 96.2),
    ] {
        let summary =
            json_of(&mut report(&around_real(file, start_ns, realtime_ns), "run --json --kernels k"));
        let kernels = summary["kernels"].as_array().unwrap();
        let sum = |key: &str| kernels.iter().map(|kernel| kernel[key].as_f64().unwrap()).sum::<f64>();
        assert_eq!(
            (sum("count"), (sum("elapsed_s") * 1e7).round() / 10.0),
            (count.into(), microseconds),
            "{file}"
        );
        assert!(kernels.iter().all(|kernel| kernel["energy_j"].is_null()), "{file}");
        if count == 60 {
            let range = &summary["regions"][1];
            assert_eq!(
                (&range["name"], &range["elapsed_s"]),
                (&json!("ProfilerStep#6"), &json!(0.003495978))
            );
        }
    }
}

#[test]
#[ignore = "needs the recordings and Perfetto's trace processor"]
fn perfetto_has_the_kernels_and_the_power_on_one_clock() {
    let folder = around_real("pytorch-mi300x.json.gz", BOOT_NS, MI300X_FIRST_NS - 1000 * MS);
    write(&folder, "more", {
        let mut crossing = pytorch(&[("kernel", "x", 2, 0.0, 20.0), ("kernel", "y", 2, 10.0, 20.0)]);
        crossing["baseTimeNanoseconds"] = (MI300X_FIRST_NS + 1000 * MS - START_US * 1000).into();
        crossing
    });
    stdout_of(&mut report(&folder, "run --kernels k --kernels more --merge all"));
    let sql = format!(
        "select json_array(track.name, count(*), min(ts) - {MI300X_FIRST_NS}, sum(dur), count(distinct slice.name))
            from slice join track on track.id = track_id where track.name glob '[GP]*' group by track.name
        union all select json_array(name, min(ts) - {MI300X_FIRST_NS})
            from counter join track on track.id = track_id where name glob '*Power*' and value > 399"
    );
    let expected = [
        json!(["GPU Copies [0] stream 0", 1, 298_485, 2404, 1]),
        json!(["GPU Kernels [0] stream 0", 60, 0, 388_344, 11]),
        json!(["GPU Kernels [0] stream 3", 2, 1000 * MS, 40 * MS, 2]),
        json!(["ProfilerStep#6", 1, -1, 3_495_978, 1]),
        // The recording's power rises just as the first kernel begins.
        json!(["GPU Power from Energy [0] (S)", 0]),
    ];
    assert_eq!(perfetto_rows(&folder.path().join("all"), &sql), expected);
}
