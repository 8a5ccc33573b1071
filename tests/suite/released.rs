//! What earlier releases stored, and their C ABI. `tests/data/README.md` says how the files were written.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use smitap_tests::{CProgram, Rig, json_of, smitap_bin, stdout_of, workspace};

use crate::energy::{assert_joules, counters, each, report};

pub fn releases() -> [PathBuf; 2] {
    ["2db6c5b", "a513e72"].map(|commit| workspace().join("tests/data").join(commit))
}

fn smitap(folder: &Path, words: &str) -> Value {
    json_of(Command::new(smitap_bin()).current_dir(folder).args(words.split(' ')).arg("--json"))
}

fn stored(file: PathBuf) -> Value {
    serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
}

#[test]
fn traces_and_summaries_add_up_to_the_counters_rise() {
    // The rig's counter before the first run and after the second, in units of 2⁻¹⁶ J.
    let rise = (122_824_041_808.0 - 122_683_392_000.0) / 65536.0;
    for folder in releases() {
        let summary = report(&[&folder.join("run.pftrace")]);
        assert_eq!(json!([summary["complete"], each(&summary["regions"], "name")]), json!([true, ["work"]]));
        let comparison = smitap(&folder, "compare run.pftrace summary.json");
        let [a, b] = ["a", "b"].map(|side| comparison["energy_j"][side].as_f64().unwrap());
        assert!((a + b - rise).abs() < 1e-3, "{comparison}");
        let region = &stored(folder.join("summary.json"))["regions"][0];
        assert_eq!(comparison["regions"][0]["energy_j"]["b"], region["energy_j"]);
    }
}

#[test]
fn dumps_and_definitions_give_what_they_gave() {
    for folder in releases() {
        let events = "hottest power power_cap temperature vram_share";
        let now = smitap(&folder, &format!("--sim node.dump --definitions events.toml read {events}"));
        let then = stored(folder.join("read.json"));
        for key in ["event", "value", "unit", "status"] {
            assert_eq!(each(&now, key), each(&then, key), "{}", folder.display());
        }
    }
}

#[test]
#[ignore = "needs the rig"]
fn a_job_that_began_before_an_upgrade_ends_after_it() {
    let ([_, folder], rig) = (releases(), Rig::new("mi300x", &["--gpus", "1"]));
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap();
    let mut job = stored(folder.join("4711023.job"));
    // The two times count from the boot.
    let now = json!(smitap::now_ns());
    (job["boot"], job["time_ns"], job["packages"][0][5][0]) = (boot.trim().into(), now.clone(), now);
    let jobs = tempfile::tempdir().unwrap();
    fs::write(jobs.path().join("4711023.job"), job.to_string()).unwrap();
    rig.advance(4.0);
    let before = counters(&rig)[0];
    rig.advance(100.0);
    let record =
        json_of(rig.smitap().env("SMITAP_JOBS_DIR", jobs.path()).args(["job", "end", "4711023", "--json"]));
    assert_joules(&record, counters(&rig)[0] - before, 1e-6, "measured");
    let logged = &smitap(&folder, "compare jobs.jsonl jobs.jsonl")["energy_j"]["a"];
    assert_joules(&record, logged.as_f64().unwrap(), 1e-6, "measured");
}

/// A program that prints the value of each of the header's constants and the place of each field. It declares the
/// header's functions again, which does not compile where their types have changed.
fn abi_probe(header: &str) -> String {
    let (mut functions, mut prints, mut within) = (String::new(), String::new(), None);
    let mut print =
        |value: String| writeln!(prints, r#"printf("{value} %lld\n", (long long)({value}));"#).unwrap();
    for line in header.lines().filter(|line| !line.trim_start().starts_with(['/', '*'])) {
        match (line.split_whitespace().collect::<Vec<_>>().as_slice(), within) {
            (["#define", name, value], _) if value.parse::<i64>().is_ok() => print((*name).into()),
            (["typedef", "struct", name, "{"], _) => within = Some(*name),
            (["}", _], Some(name)) => {
                // Only the library makes an event, and it hands them out one by one, so they may grow at their end.
                if name != "smitap_event" {
                    print(format!("sizeof({name})"));
                }
                within = None;
            }
            ([.., field], Some(name)) if !field.starts_with("reserved") => {
                let field = field.trim_start_matches('*').split(['[', ';']).next().unwrap();
                print(format!("offsetof({name}, {field})"));
                print(format!("sizeof((({name} *)0)->{field})"));
            }
            ([first, ..], None)
                if !first.starts_with(['#', '}']) && !["extern", "typedef"].contains(first) =>
            {
                writeln!(functions, "{line}").unwrap();
            }
            _ => {}
        }
    }
    let calls = functions.split('(').filter_map(|text| text.rsplit([' ', '*']).next());
    let linked: Vec<_> = calls.filter(|name| name.starts_with("smitap_")).collect();
    format!(
        "#include <stdio.h>\n#include HEADER\n{functions}void *linked[] = {{{}}};\nint main(void) {{\n{prints}}}\n",
        linked.join(", ")
    )
}

/// When this fails on purpose, raise `abi` in `ffi/Cargo.toml`.
#[test]
fn the_c_abi_is_still_that_of_the_soname() {
    let [_, released] = releases().map(|folder| folder.join("smitap.h"));
    let source = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    fs::write(&source, abi_probe(&fs::read_to_string(&released).unwrap())).unwrap();
    let [then, now] = [released, workspace().join("ffi/include/smitap.h")].map(|header| {
        let flags = ["-Wno-pedantic", &format!("-DHEADER={header:?}")];
        stdout_of(&mut Command::new(CProgram::with_flags(source.path().to_str().unwrap(), &flags).path()))
    });
    assert!(then.contains("SMITAP_PARTIAL") && then.contains("sizeof(smitap_region_total)"), "{then}");
    assert_eq!(now, then);
}
