//! The one rule for the files that smitap writes. The GPUs are simulated.

use std::fs;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};
use smitap::RegionOptions;
use smitap_tests::{CProgram, eventually, smitap_bin, stdout_of, write_steady_trace};

use crate::energy::{each, report};
use crate::measured_command::{simulated, started, stderr};

/// Every command that writes a file, with `@` for the file. `input` is a trace.
const WRITERS: [&str; 6] = [
    "record -o @ -- true",
    "stat -o @ -- true",
    "report input --plot @",
    "report input --merge @",
    "doctor --dump @",
    "man @",
];

fn run(folder: &Path, arguments: &str) -> Output {
    simulated(folder, arguments).output().unwrap()
}

/// Runs a script in which `smitap` has simulated GPUs.
fn shell(folder: &Path, script: &str) -> Output {
    let script = format!(r#"smitap() {{ "$0" --sim mi250x:4 "$@"; }}; {script}"#);
    Command::new("sh").current_dir(folder).args(["-c", &script]).arg(smitap_bin()).output().unwrap()
}

fn folder_with_input() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    write_steady_trace(&folder.path().join("input"), 0, 11, 400);
    folder
}

fn names(folder: &Path) -> Vec<String> {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = entries.collect();
    names.sort();
    names
}

#[track_caller]
fn assert_refused(output: &Output, words: &[&str]) {
    assert_eq!(output.status.code(), Some(2), "{output:?}");
    assert!(words.iter().chain(&["instead"]).all(|word| stderr(output).contains(word)), "{output:?}");
}

#[test]
fn no_command_destroys_a_finished_or_cut_trace_under_any_of_its_names() {
    for (writer, name) in WRITERS.iter().flat_map(|writer| ["old", "link"].map(|name| (writer, name))) {
        let folder = folder_with_input();
        let (folder, arguments) = (folder.path(), writer.replace('@', name));
        let whole = fs::read(folder.join("input")).unwrap();
        let old = if name == "old" { &whole } else { &whole[..100] };
        fs::write(folder.join("old"), old).unwrap();
        std::os::unix::fs::symlink("old", folder.join("link")).unwrap();
        let output = run(folder, &arguments);
        let is_record = writer.starts_with("record");
        if !is_record && !writer.starts_with("man") {
            assert_refused(&output, &[name, "recording"]);
        }
        assert_eq!(output.status.success(), is_record, "{arguments}");
        assert_eq!(
            fs::read(folder.join(if is_record { "old.1" } else { "old" })).unwrap(),
            old,
            "{arguments}"
        );
    }
}

#[test]
fn no_command_disturbs_a_trace_that_is_being_recorded() {
    let folder = folder_with_input();
    let (folder, live) = (folder.path(), folder.path().join("live"));
    let recorder = started(simulated(folder, "record -o live"), "echo; cat");
    eventually("the header is written", || live.metadata().unwrap().len() > 0);
    for writer in WRITERS {
        let output = run(folder, &writer.replace('@', "live"));
        assert_eq!(output.status.success(), writer.starts_with("record"), "{writer}: {output:?}");
    }
    assert!(recorder.wait_with_output().unwrap().status.success());
    let summary = report(&[&live]);
    assert_eq!((&summary["complete"], each(&summary["runs"], "command")), (&json!(true), json!(["sh"])));
}

#[test]
fn no_command_writes_over_its_own_input() {
    let folder = folder_with_input();
    let folder = folder.path();
    stdout_of(&mut simulated(folder, "doctor --dump node"));
    fs::write(folder.join("app.sh"), "true").unwrap();
    let contents = || ["input", "node", "app.sh"].map(|name| fs::read(folder.join(name)).unwrap());
    let before = contents();
    for script in [
        "smitap report input --plot ./input",
        "smitap report input --merge input",
        "smitap report input --merge - >>input",
        "smitap record -o input -- cat ./input",
        "smitap record -o app.sh -- sh app.sh",
        "smitap stat -o app.sh -- sh <app.sh",
        r#""$0" --sim node doctor --dump node"#,
        r#"SMITAP_SIM=node "$0" stat -o node -- true"#,
    ] {
        assert_refused(&shell(folder, script), &["also an input"]);
        assert!(contents() == before, "{script}");
    }
}

#[test]
fn a_rerun_takes_the_name_and_keeps_each_earlier_trace() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    for (program, status) in [("true", 0), ("false", 1), ("no-such-program", 127), ("pwd", 0)] {
        assert_eq!(run(folder, &format!("record -o run.pftrace -- {program}")).status.code(), Some(status));
    }
    let (_simulation, node) = smitap_tests::simulated("mi300x:1");
    let options = RegionOptions { output: Some(folder.join("run.pftrace")), ..Default::default() };
    node.regions_with(&options).unwrap().finish().unwrap();
    assert_eq!(names(folder), ["run.pftrace", "run.pftrace.1", "run.pftrace.2", "run.pftrace.3"]);
    let command = |n| report(&[&folder.join(format!("run.pftrace.{n}"))])["runs"][0]["command"].clone();
    assert_eq!([1, 2, 3].map(command), ["true", "false", "pwd"]);
    assert_eq!(report(&[&folder.join("run.pftrace")])["packages"].as_array().unwrap().len(), 1);
}

#[test]
fn a_trace_outlasts_a_host_that_closes_and_reuses_its_descriptor() {
    let (program, folder) = (CProgram::new("tests/c/closed_trace.c"), tempfile::tempdir().unwrap());
    for _ in 0..2 {
        stdout_of(program.simulated("mi250x:2").current_dir(&folder).env("SMITAP_OUTPUT", "run"));
    }
    assert_eq!(fs::read_to_string(folder.path().join("own")).unwrap(), "minemine");
    for name in ["run", "run.1"] {
        let summary = report(&[&folder.path().join(name)]);
        assert!(summary["complete"] == true && summary["elapsed_s"].as_f64() > Some(0.6), "{summary}");
    }
}

#[test]
fn a_plot_merge_summary_or_dump_can_be_made_again() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    write_steady_trace(&folder.join("a.pftrace"), 0, 11, 400);
    write_steady_trace(&folder.join("b.pftrace"), 2, 11, 400);
    let script = "smitap report *.pftrace --merge job.pftrace --plot job.svg && smitap stat -o s -- true &&
        smitap doctor --dump d";
    for _ in 0..3 {
        let output = shell(folder, script);
        assert!(output.status.success(), "{output:?}");
    }
    assert_eq!(names(folder), ["a.pftrace", "b.pftrace", "d", "job.pftrace", "job.svg", "s"]);
    // The merge may be the only copy left of the other trace.
    stdout_of(&mut simulated(folder, "report a.pftrace --merge job.pftrace"));
    let traces = ["job.pftrace", "job.pftrace.1"].map(|name| report(&[&folder.join(name)])["traces"].clone());
    assert_eq!(traces, [1, 2]);
}

#[test]
fn a_report_that_fails_leaves_no_file() {
    let folder = folder_with_input();
    for arguments in ["report missing --merge all --plot all.svg", "report input --merge all --plot all"] {
        assert!(!run(folder.path(), arguments).status.success());
        assert_eq!(names(folder.path()), ["input"]);
    }
}

#[test]
fn standard_output_is_appended_to() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["-", "/dev/stdout", "/dev/fd/1", "log"] {
        shell(
            folder.path(),
            &format!("{{ echo first; smitap stat --json -o {name} -- true; echo last; }} >log"),
        );
        let log = fs::read_to_string(folder.path().join("log")).unwrap();
        let summary = log.strip_prefix("first\n").and_then(|log| log.strip_suffix("last\n")).expect(&log);
        assert_eq!(serde_json::from_str::<Value>(summary).unwrap()["complete"], true);
    }
    assert_eq!(names(folder.path()), ["log"]);
}

#[test]
fn a_trace_has_standard_output_to_itself_or_is_refused() {
    let folder = folder_with_input();
    let folder = folder.path();
    for script in [
        "smitap record -o /dev/stdout -- echo hello >out",
        "smitap record -o - -- echo hello | cat >out",
        "smitap report input --merge - | cat >out",
    ] {
        assert_eq!(stderr(&shell(folder, script)).contains("hello"), script.contains("hello"));
        assert_eq!(report(&[&folder.join("out")])["complete"], true, "{script}");
    }
    for script in [
        "{ echo first; smitap record -o - -- true; } >log",
        "smitap record -o /dev/stderr -- true",
        "PMI_RANK=1 smitap record -o - -- true",
    ] {
        assert_refused(&shell(folder, script), &["run.pftrace"]);
    }
    let (_simulation, node) = smitap_tests::simulated("mi300x:1");
    let options = RegionOptions { output: Some("/dev/stdout".into()), ..Default::default() };
    assert!(node.regions_with(&options).unwrap_err().to_string().contains("instead"));
}

#[test]
fn a_pipe_that_nobody_reads_is_an_error_and_one_that_is_read_gets_the_trace() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    stdout_of(Command::new("mkfifo").current_dir(folder).args(["unopened", "unread", "read"]));
    let reader =
        fs::File::options().read(true).custom_flags(libc::O_NONBLOCK).open(folder.join("unread")).unwrap();
    // SAFETY: the call takes only numbers. A pipe of one page is full long before the run ends.
    assert!(unsafe { libc::fcntl(reader.as_raw_fd(), libc::F_SETPIPE_SZ, 4096) } > 0);
    let recorders = ["unopened", "unread"].map(|name| {
        let mut record = simulated(folder, &format!("record -i 1ms -o {name} -- sleep 1"));
        record.stderr(Stdio::piped()).spawn().unwrap()
    });
    shell(folder, "cat read >copy & smitap record -i 1ms -o read -- sleep 0.3; wait");
    assert_eq!(report(&[&folder.join("copy")])["complete"], true);
    let [unopened, unread] = recorders.map(|recorder| recorder.wait_with_output().unwrap());
    assert!(
        !unopened.status.success() && stderr(&unopened).contains("unopened: nobody reads"),
        "{unopened:?}"
    );
    assert!(unread.status.success() && stderr(&unread).contains("stopped reading"), "{unread:?}");
}

#[test]
fn a_name_gives_the_format_that_it_says_or_a_refusal_with_the_way() {
    let folder = folder_with_input();
    let folder = folder.path();
    for (arguments, words) in [
        ("report input --plot p.PNG", &["p.PNG", "p.svg"][..]),
        ("report input --merge all.json", &["all.pftrace", "--format json"]),
        ("record -o run.csv -- touch ran", &["run.pftrace", "--format csv"]),
        ("stat -o s.pftrace -- touch ran", &["s.txt", "smitap record"]),
        ("stat --format csv -o s.json -- touch ran", &["s.csv"]),
        ("doctor --dump node.json", &["node.dump"]),
    ] {
        assert_refused(&run(folder, arguments), words);
    }
    assert_eq!(names(folder), ["input"]);
    for (name, start) in [("s.json", "{"), ("s.CSV", "kind,host")] {
        stdout_of(&mut simulated(folder, &format!("stat -o {name} -- true")));
        assert!(fs::read_to_string(folder.join(name)).unwrap().starts_with(start));
    }
    assert!(stderr(&run(folder, "stat -i 0.5 -- true")).contains("0.5s for seconds"));
    stdout_of(&mut simulated(folder, "stat -i 0.5s -- true"));
}
