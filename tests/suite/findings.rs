//! Each finding comes from its fault and from no sound run, in the summary, its JSON and the plot.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use smitap::findings::{FindingKind, GpuFigures, of_gpus};
use smitap::job::Launch;
use smitap::{Field, Reading};
use smitap_core::stats::Running;
use smitap_node::literal;
use smitap_regions::frame::{Column, Ending, Frame, Gpu, Header, Mark, MarkKind};
use smitap_tests::{Rig, json_of, read_once, recordings, simulated, smitap_bin, stdout_of};
use smitap_trace::format::Writer;
use smitap_trace::plan::RecordingPlan;
use smitap_trace::recorder::Recorder;

use crate::energy::report;

fn places(summary: &Value) -> Value {
    let findings = summary["findings"].as_array().unwrap().iter();
    findings.map(|finding| json!([finding["kind"], finding["device"], finding["rank"]])).collect()
}

/// A finding needs three samples, and at the default period a run this short may have only two.
fn stat(node: &str, options: &[&str]) -> String {
    let mut command = Command::new(smitap_bin());
    stdout_of(
        command
            .args(["--sim", node, "stat", "-i", "10ms", "-o", "-"])
            .args(options)
            .args(["--", "sleep", "0.3"]),
    )
}

fn plot(traces: &[&Path]) -> String {
    stdout_of(Command::new(smitap_bin()).args(["report", "--plot", "-"]).args(traces))
}

#[test]
fn a_throttled_and_an_idle_gpu_are_named_and_a_sound_node_has_no_finding() {
    let found = |node: &str| places(&serde_json::from_str(&stat(node, &["--json"])).unwrap());
    for model in ["mi300x:4", "mi300a", "mi250x:4", "mi100:4", "radeon:4"] {
        assert_eq!(found(model), json!([]), "{model}");
    }
    for model in ["mi300x:4", "mi250x:4"] {
        assert_eq!(
            found(&format!("{model},hot=1,idle=3")),
            json!([["throttled", 1, null], ["idle", 3, null]])
        );
    }
    let partitions = found("mi300x:2,partition=DPX,hot=0,idle=1");
    assert_eq!(partitions, json!([["throttled", 0, null], ["idle", 2, null], ["idle", 3, null]]));
}

#[test]
fn the_table_leads_with_energy_and_findings_and_has_a_line_for_each_gpu() {
    let table = stat("mi300x,hot=2,idle=5", &[]);
    let lines: Vec<_> = table.lines().filter(|line| !line.is_empty()).collect();
    assert!(lines[0].contains(" J ± ") && lines.len() < 18, "{table}");
    assert!(
        lines[1].starts_with("GPU 2 was throttled by its temperature 9") || lines[1].contains(" 89 %"),
        "{table}"
    );
    assert!(lines[2].starts_with("GPU 5 was idle"), "{table}");
    assert_eq!(table.matches("/192").count(), 8, "{table}");
    assert!(!table.contains("umc_activity") && stat("mi210", &["--statistics"]).contains("umc_activity"));
    let named = stat("mi210", &["-e", "umc_activity"]);
    assert!(named.contains("umc_activity") && !named.contains("gfx_activity"), "{named}");
}

#[test]
#[ignore = "needs the rig"]
fn errors_during_the_run_and_full_memory_are_found_live_and_in_the_trace() {
    let rig = Rig::new("mi300x", &["--gpus", "3"]);
    let (trace, file) = (rig.folder().join("run.pftrace"), |gpu, name| rig.gpu_folder(gpu).join(name));
    // Errors from before the run are not the run's.
    std::fs::write(file(0, "ras/umc_err_count"), "ue: 7\nce: 9\n").unwrap();
    std::fs::write(file(1, "ras/umc_err_count"), "ue: 1\nce: 0\n").unwrap();
    std::fs::copy(file(2, "mem_info_vram_total"), file(2, "mem_info_vram_used")).unwrap();
    let script = format!("printf 'ue: 35\\nce: 0\\n' > '{}'", file(1, "ras/umc_err_count").display());
    let mut command = rig.smitap();
    command.args(["stat", "--json", "-o", "-", "--"]).arg(smitap_bin()).args(["record", "-o"]).arg(&trace);
    for summary in [json_of(command.args(["--", "sh", "-c", &script])), report(&[&trace])] {
        assert_eq!(places(&summary), json!([["errors", 1, null], ["memory_full", 2, null]]));
        assert_eq!(summary["findings"][0]["text"], "GPU 1 had 34 uncorrectable errors.");
    }
}

#[test]
fn error_counts_are_not_read_with_each_sample() {
    let (simulation, node) = simulated("mi210:1");
    let period = std::time::Duration::from_millis(1);
    let plan = RecordingPlan::new(&node, None, smitap_trace::plan::Depth::Summary, &[], period).unwrap();
    let recorder = Recorder::start(&node, plan, Default::default(), None).unwrap();
    let (counts, table) =
        (|| simulation.reads(0, "ras/umc_err_count"), || simulation.reads(0, "gpu_metrics"));
    let before = (counts(), table());
    smitap_tests::eventually("20 samples are taken", || table() > before.1 + 20);
    assert_eq!(counts(), before.0);
    recorder.finish().unwrap();
    assert_eq!(counts(), before.0 + 1);
}

#[test]
fn a_radeons_junction_bit_counts_only_near_the_cards_own_critical_mark() {
    for (critical, degrees, expected) in
        [(110, 41, 0), (110, 96, 0), (110, 104, 0), (110, 108, 100), (100, 96, 100)]
    {
        let (simulation, node) = simulated("radeon");
        simulation.set_file(0, "hwmon/temp2_crit", format!("{critical}000\n"));
        simulation.pin(0, Field::indep_throttle_status, Some(1 << 36));
        simulation.pin(0, Field::temperature_hotspot, Some(degrees));
        assert_eq!(read_once(&node, "throttled_by_heat").value(), Some(expected), "{degrees} of {critical}");
    }
}

/// The trace of an MI300X whose firmware counts every cycle as throttled by its power, its socket and its memory.
fn write_always_throttled(path: &Path, [activity, watts, junction, memory]: [i64; 4]) {
    let gauges = [
        ("activity", activity),
        ("power", watts * 1_000_000),
        ("power_cap", 750_000_000),
        ("temperature", junction * 1000),
        ("temp_critical_sensor=1", 100),
        ("temp_current_sensor=2", memory),
        ("temp_critical_sensor=2", 95),
    ];
    let counters = [
        "accumulation_counter",
        "ppt_pwr_violation_acc",
        "socket_thrm_violation_acc",
        "hbm_thrm_violation_acc",
    ];
    let column = |event: &str, counter| literal!(Column { event: event.into(), device: Some(0), counter });
    let columns =
        gauges.iter().map(|(event, _)| column(event, false)).chain(counters.map(|event| column(event, true)));
    let gpus = vec![literal!(Gpu { in_job: true })];
    let header = literal!(Header { period_ns: 100_000_000, gpus, columns: columns.collect() });
    let mut writer = Writer::new(&header, 0, 0);
    for n in 0..10 {
        let readings: Vec<_> =
            gauges.iter().map(|(_, value)| *value).chain([100 * n; 4]).map(Reading::ok).collect();
        writer.frame(&Frame {
            time_ns: n as u64 * header.period_ns,
            readings: &readings,
            ..Frame::default()
        });
    }
    writer.end(Ending::default());
    std::fs::write(path, writer.bytes()).unwrap();
}

#[test]
fn the_firmwares_count_of_throttling_needs_a_second_sensor_to_agree() {
    let trace = tempfile::NamedTempFile::new().unwrap();
    for (sensors, cause) in [
        ([1, 120, 42, 36], None),
        ([100, 400, 75, 60], None),
        ([100, 745, 75, 60], Some("its power cap")),
        ([100, 400, 99, 60], Some("its temperature")),
        ([100, 400, 75, 94], Some("the memory's temperature")),
    ] {
        write_always_throttled(trace.path(), sensors);
        let summary = report(&[trace.path()]);
        let texts =
            summary["findings"].as_array().unwrap().iter().map(|finding| finding["text"].as_str().unwrap());
        let expected = cause
            .map(|cause| format!("GPU 0 was throttled by {cause} 100 % of the time ({} °C).", sensors[2]));
        assert_eq!(Vec::from_iter(texts), expected.as_slice(), "{sensors:?}");
    }
}

#[test]
fn a_gpu_that_fails_is_an_error() {
    let mut gpu = GpuFigures::new("node0", 0);
    gpu.add_status(smitap::Status::Busy);
    assert_eq!(of_gpus(std::slice::from_ref(&gpu)), []);
    gpu.add_status(smitap::Status::Failed);
    assert_eq!(of_gpus(&[gpu])[0].kind, FindingKind::Errors);
}

/// The trace of a rank on a host of its own, which lasts and spends in `solve` these many tenths of a second.
fn write_rank(path: &Path, rank: u32, lasts: u64, solves: u64, activity: i64) {
    let column = |event: &str| literal!(Column { event: event.into(), device: Some(0) });
    let header = literal!(Header {
        launch: literal!(Launch { host: format!("node{rank}"), rank: Some(rank) }),
        period_ns: 100_000_000,
        gpus: vec![literal!(Gpu { in_job: true })],
        columns: ["energy", "activity"].map(column).into()
    });
    let (mut writer, mut names) = (Writer::new(&header, 0, 0), vec!["solve".into()]);
    for n in 0..=lasts {
        let (time_ns, readings) = (n * header.period_ns, [n as i64 * 30_000_000, activity].map(Reading::ok));
        let edge = [(0, MarkKind::Begin), (solves, MarkKind::End)].into_iter().find(|(at, _)| *at == n);
        let mark = edge.map(|(_, kind)| Mark { time_ns, region: 0, kind });
        let new_regions = &std::mem::take(&mut names);
        writer.frame(&Frame {
            time_ns,
            readings: &readings,
            new_regions,
            marks: mark.as_slice(),
            ..Frame::default()
        });
    }
    writer.end(Ending::default());
    std::fs::write(path, writer.bytes()).unwrap();
}

#[test]
fn a_slow_rank_is_named_by_its_number_in_the_summary_and_the_plot() {
    let folder = tempfile::tempdir().unwrap();
    let paths: Vec<_> = (0..12).map(|rank| folder.path().join(format!("{rank}.pftrace"))).collect();
    let paths: Vec<_> = paths.iter().map(|path| path.as_path()).collect();
    (0..12).for_each(|rank| write_rank(paths[rank], rank as u32, 50, 20 + rank as u64 % 3, 80));
    assert_eq!(places(&report(&paths)), json!([]));
    // First it is slow in the region, and then only its whole trace is longer.
    for (lasts, solves, sentence) in
        [(50, 42, "Rank 7 spent 4.20 s in the region solve"), (90, 21, "Rank 7 ran for 9.00 s")]
    {
        write_rank(paths[7], 7, lasts, solves, 80);
        let summary = report(&paths);
        assert_eq!(
            (places(&summary), &summary["findings"][0]["host"]),
            (json!([["straggler", 0, 7]]), &json!("node7"))
        );
        let svg = plot(&paths);
        assert!(svg.contains(sentence) && svg.contains(">node7:0<"), "{summary}");
    }
}

#[test]
fn a_run_that_uses_no_gpu_is_told_so_only_if_it_is_long() {
    let trace = tempfile::NamedTempFile::new().unwrap();
    for (lasts, activity, expected) in
        [(20, 0, json!([])), (200, 30, json!([])), (200, 0, json!([["idle", 0, null]]))]
    {
        write_rank(trace.path(), 0, lasts, 1, activity);
        assert_eq!(places(&report(&[trace.path()])), expected);
    }
}

#[test]
fn the_plot_has_clocks_and_throttling_and_names_the_gpu() {
    let trace = tempfile::Builder::new().suffix(".pftrace").tempfile().unwrap();
    let mut record = Command::new(smitap_bin());
    stdout_of(
        record
            .args(["--sim", "mi300x:2,hot=1", "record", "-o"])
            .arg(trace.path())
            .args(["--", "sleep", "0.5"]),
    );
    let svg = plot(&[trace.path()]);
    assert!(
        ["GFX clock (MHz)", "Throttled, by", "GPU 1 was throttled"].iter().all(|text| svg.contains(text)),
        "{svg}"
    );
}

#[test]
#[ignore = "needs the recordings"]
fn of_four_recorded_mi300a_only_the_two_that_never_worked_are_idle() {
    let samples = std::fs::read_to_string(recordings().join("mi300a/samples.csv")).unwrap();
    let mut activity = [Running::default(); 4];
    for row in samples.lines().skip(1).map(|line| line.split(',').collect::<Vec<_>>()) {
        activity[row[1].parse::<usize>().unwrap()].push(row[4].parse().unwrap());
    }
    let mut gpus = [0, 1, 2, 3].map(|device| GpuFigures::new("node0", device));
    gpus.iter_mut().zip(&activity).for_each(|(gpu, values)| gpu.add_values("activity", values));
    // Device 1 works for only a fifth of the run. Devices 2 and 3 never pass 3 %.
    let found: Vec<_> = of_gpus(&gpus).iter().map(|finding| (finding.kind, finding.device)).collect();
    assert_eq!(found, [2, 3].map(|device| (FindingKind::Idle, Some(device))));
}
