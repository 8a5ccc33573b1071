//! `smitap export`

use std::path::Path;

use serde_json::{Value, json};
use smitap::Reading;
use smitap::job::Launch;
use smitap_node::literal;
use smitap_regions::frame::{Column, Frame, Gpu, Header, Mark, MarkKind, RegionProcess, RegionTrack};
use smitap_tests::{stdout_of, workspace, write_steady_trace};
use smitap_trace::format::Writer;

use crate::measured_command::simulated;

const MS: u64 = 1_000_000;

fn rows(folder: &Path, arguments: &str) -> Vec<Value> {
    let lines = stdout_of(&mut simulated(folder, &format!("export --format jsonl {arguments}")));
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn cells(rows: &[Value], keys: &[&str]) -> Value {
    rows.iter().map(|row| keys.iter().map(|key| row[key].clone()).collect::<Value>()).collect()
}

#[test]
fn samples_of_a_part_of_two_hosts_come_as_csv() {
    let folder = tempfile::tempdir().unwrap();
    [0, 8]
        .into_iter()
        .for_each(|rank| write_steady_trace(&folder.path().join(rank.to_string()), rank, 101, 400));
    let csv = stdout_of(&mut simulated(folder.path(), "export 0 8 0 --from 0.5s --to 510ms"));
    let lines: Vec<_> = csv.lines().collect();
    assert_eq!(lines.len(), 1 + 2 * 2 * 4);
    assert_eq!(lines[0], "host,time_ns,event,device,value,unit,status,source,unix_ns,rank,job,step");
    assert_eq!(lines[1], "node0,3600500000000,energy,0,200000000,uJ,ok,sim,1800000000500000000,0,,");
    assert_eq!(lines[15], "node1,7200510000000,gfx_activity,0,51,%,ok,sim,1800000000510000000,8,,");
}

/// One second, cut short, of two GPUs at 100 W and 300 W. The second is rank 5's.
fn write_calls(path: &Path) {
    let gpu = |device| literal!(Gpu { device, package_owner: device, in_job: true, rated_watts: 300 });
    let column = |device| literal!(Column { event: "energy".into(), device: Some(device) });
    let header = literal!(Header {
        launch: literal!(Launch { host: "n".into(), pid: 1 }),
        simulated: true,
        period_ns: 10 * MS,
        gpus: vec![gpu(0), gpu(1)],
        columns: vec![column(0), column(1)]
    });
    let process = RegionProcess { pid: 9, rank: Some(5), devices: vec![1], shares_gpus: false };
    let mut tracks =
        vec!["=1+1,\"a\"\n".into(), RegionTrack { name: "step".into(), process: Some(process.into()) }];
    let marks = [
        (105, 0, MarkKind::Begin),
        (200, 1, MarkKind::Begin),
        (300, 0, MarkKind::Joined(2)),
        (605, 0, MarkKind::End),
        (700, 1, MarkKind::End),
        (711, 1, MarkKind::Begin),
        (712, 1, MarkKind::End),
        (800, 0, MarkKind::Folded { stretches: 70, ns: 5 * MS }),
        (810, 1, MarkKind::Begin),
    ];
    let mut marks = marks.map(|(ms, region, kind)| Mark { time_ns: ms * MS, region, kind }).to_vec();
    let mut writer = Writer::new(&header, 0, 0);
    for ms in (0..=1000).step_by(10) {
        let marks = &marks.extract_if(.., |mark| mark.time_ns <= ms * MS).collect::<Vec<_>>();
        let (readings, new_regions) =
            (&[100, 300].map(|watts| Reading::ok(watts * 1000 * ms as i64)), &std::mem::take(&mut tracks));
        writer.frame(&Frame { time_ns: ms * MS, readings, new_regions, marks, ..Frame::default() });
    }
    writer.flush();
    std::fs::write(path, writer.bytes()).unwrap();
}

#[test]
fn each_call_has_the_joules_of_its_own_gpus_and_a_verdict() {
    let folder = tempfile::tempdir().unwrap();
    write_calls(&folder.path().join("run"));
    let calls = rows(folder.path(), "run --what regions");
    assert_eq!(
        cells(&calls, &["rank", "begin_ns", "end_ns", "energy_j", "quality", "calls", "unfinished"]),
        json!([
            [null, 105 * MS, 605 * MS, 200.0, "measured", 3, false],
            [5, 200 * MS, 700 * MS, 150.0, "measured", 1, false],
            [5, 711 * MS, 712 * MS, 0.3, "below_resolution", 1, false],
            [null, 790 * MS, 800 * MS, 2.0, "below_resolution", 70, false],
            [5, 810 * MS, 1000 * MS, 57.0, "measured", 1, true],
        ])
    );
    assert_eq!(calls[0]["name"], "=1+1,\"a\"\n");
    assert_eq!(rows(folder.path(), "run --what regions --from 650ms --to 720ms"), calls[1..3]);
    let csv = stdout_of(&mut simulated(folder.path(), "export run --what regions"));
    assert_eq!(
        csv.lines().nth(1).unwrap(),
        r#"n,,"'=1+1,""a""\n",105000000,605000000,200.0,measured,3,false,1,105000000,197.5,202.5,,,"'=1+1,""a""\n",,139.25"#
    );
}

#[test]
fn the_calls_of_a_format_1_trace_add_up_to_its_regions() {
    let calls = rows(&workspace().join("tests/data"), "format-1.pftrace --what regions");
    let joules = |name| {
        calls.iter().filter(|call| call["name"] == name).map(|c| c["energy_j"].as_f64().unwrap()).sum()
    };
    assert_eq!(["outer", "inner", "late"].map::<_, f64>(joules), [15.0, 6.0, 56.0]);
}

#[test]
fn an_output_follows_the_rule_for_all_files() {
    let folder = tempfile::tempdir().unwrap();
    let read = |name| std::fs::read(folder.path().join(name)).unwrap();
    ["a", "b"].into_iter().for_each(|name| write_steady_trace(&folder.path().join(name), 0, 3, 400));
    std::fs::write(folder.path().join("old.csv"), "old").unwrap();
    std::fs::copy(workspace().join("tests/data/format-1.pftrace"), folder.path().join("c")).unwrap();
    let trace = read("a");
    for (arguments, status) in [
        ("a -o a", 2),
        ("a -o b", 2),
        ("a -o c", 2),
        ("a -o rows.json", 2),
        ("a --format csv -o rows.jsonl", 2),
        ("a --from 2s --to 1s", 2),
        ("absent -o old.csv", 1),
        ("a absent -o part.csv", 1),
        ("a -o rows.jsonl", 0),
    ] {
        let output = simulated(folder.path(), &format!("export {arguments}")).output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(status), 0), "{arguments}");
    }
    assert!(read("a") == trace && read("b") == trace && read("old.csv") == b"old");
    assert!(read("rows.jsonl").starts_with(br#"{"host":"node0","time_ns":"#));
}
