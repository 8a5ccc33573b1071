//! What `stat` and `record` do when the command, the recorder or the disk fails. The GPUs are simulated.

use std::io::{BufRead, BufReader};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use smitap_tests::{heed_signals, smitap_bin, stdout_of};

use crate::energy::{each, report};

pub fn simulated(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(smitap_bin());
    command.current_dir(folder).args(["--sim", "mi250x:4"]).args(arguments.split(' '));
    command
}

pub fn stderr(output: &Output) -> &str {
    std::str::from_utf8(&output.stderr).unwrap()
}

/// Starts `script` under smitap, in a process group of its own, and returns once it has printed a line.
pub fn started(mut smitap: Command, script: &str) -> Child {
    heed_signals(&mut smitap).args(["--", "sh", "-c", script]).process_group(0);
    let mut child =
        smitap.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    child
}

fn signal(name: &str, target: i64) {
    stdout_of(Command::new("sh").arg("-c").arg(format!("kill -s {name} -- {target}")));
}

#[test]
fn the_command_keeps_its_output_and_status_and_the_summary_says_simulated() {
    let folder = tempfile::tempdir().unwrap();
    for verb in ["stat", "record -o run.pftrace"] {
        let output =
            simulated(folder.path(), verb).args(["--", "sh", "-c", "echo hi; exit 7"]).output().unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(7), &b"hi\n"[..]));
        assert!(stderr(&output).contains("simulated"), "{}", stderr(&output));
    }
}

#[test]
fn a_signal_reaches_the_command_and_still_gives_a_summary() {
    let folder = tempfile::tempdir().unwrap();
    // Ctrl-C goes to the whole group, and a scheduler's signal may go to smitap alone.
    for (name, number, sign) in [("INT", 2, -1), ("TERM", 15, 1), ("USR1", 10, 1)] {
        let child = started(simulated(folder.path(), "record --json -o run.pftrace"), "echo; exec sleep 20");
        signal(name, sign * i64::from(child.id()));
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.signal(), Some(number));
        let summary: Value = serde_json::from_slice(&output.stderr).unwrap();
        assert!(summary["elapsed_s"].as_f64().unwrap() < 20.0);
        assert_eq!(report(&[&folder.path().join("run.pftrace")]), summary);
    }
}

#[test]
fn a_signal_reaches_the_command_once_whoever_else_gets_it() {
    // The wake-up descriptor gets a byte for each delivery, which a handler's count might merge.
    let counter = "import os, signal, sys, time
read, write = os.pipe2(os.O_NONBLOCK)
signal.set_wakeup_fd(write)
signal.signal(signal.SIGTERM, lambda *_: None)
if sys.argv[1] == 'apart': os.setpgid(0, 0)
time.sleep(0.6)
print(flush=True)
time.sleep(1.5)
print(len(os.read(read, 9)))";
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("count.py"), counter).unwrap();
    let check = |place: &str, targets: &str| {
        let child =
            started(simulated(folder.path(), "stat -i 1s"), &format!("exec python3 count.py {place}"));
        let id = child.id();
        let children = std::fs::read_to_string(format!("/proc/{id}/task/{id}/children")).unwrap();
        let list = targets.replace("smitap", &id.to_string()).replace("children", &children);
        stdout_of(Command::new("sh").arg("-c").arg(format!("kill -s TERM -- {list}")));
        assert_eq!(child.wait_with_output().unwrap().stdout, b"1\n", "{place} {targets}");
    };
    std::thread::scope(|scope| {
        for place in ["together", "apart"] {
            for targets in ["smitap", "-smitap", "smitap children", "children smitap"] {
                scope.spawn(move || check(place, targets));
            }
        }
    });
}

#[test]
fn a_failed_start_names_its_cause_and_leaves_the_output_as_it_was() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("old"), "precious").unwrap();
    let failures = [
        ("-- no-such-program", 127, "no-such-program"),
        ("-- ./old", 127, "./old"),
        ("-e powr -- touch ran", 2, "power"),
        ("--gpus 2-9 -- touch ran", 2, "no GPU 9"),
    ];
    for (arguments, status, cause) in failures {
        for verb in ["stat -o old", "stat -o new", "record -o old", "record -o new"] {
            let output = simulated(folder.path(), &format!("{verb} {arguments}")).output().unwrap();
            assert_eq!(output.status.code(), Some(status), "{verb} {arguments}: {}", stderr(&output));
            assert!(stderr(&output).contains(cause), "{}", stderr(&output));
        }
    }
    for verb in ["stat", "record"] {
        let output = simulated(folder.path(), &format!("{verb} -o no/folder -- touch ran")).output().unwrap();
        assert!(!output.status.success() && stderr(&output).contains("no/folder"));
    }
    assert_eq!(std::fs::read_to_string(folder.path().join("old")).unwrap(), "precious");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn gpus_overrides_the_environment_and_a_job_without_gpus_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let run =
        |arguments| simulated(folder.path(), arguments).env("ROCR_VISIBLE_DEVICES", "").output().unwrap();
    let refused = run("stat -- true");
    assert!(!refused.status.success() && stderr(&refused).contains("ROCR_VISIBLE_DEVICES"));
    let summary: Value = serde_json::from_slice(&run("stat --json --gpus 0,2-3 -- true").stderr).unwrap();
    assert_eq!(each(&summary["packages"], "devices"), json!([[0], [2, 3]]));
}

#[track_caller]
fn assert_cut_but_readable(folder: &Path) {
    let output = simulated(folder, "report --json run.pftrace").output().unwrap();
    let summary: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(output.status.success() && stderr(&output).contains("run.pftrace: cut short"), "{output:?}");
    assert!(summary["energy_j"].as_f64().unwrap() > 0.0 && summary["complete"] == false, "{summary}");
}

#[test]
fn a_killed_recorder_leaves_a_readable_trace() {
    let folder = tempfile::tempdir().unwrap();
    let mut recorder = simulated(folder.path(), "record -o run.pftrace");
    recorder.env("TMPDIR", folder.path());
    let mut child = started(recorder, "echo; read -r line");
    let deadline = Instant::now() + Duration::from_secs(20);
    while folder.path().join("run.pftrace").metadata().unwrap().len() < 40_000 && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(20));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    assert_cut_but_readable(folder.path());
}

#[test]
fn a_full_disk_is_reported_and_never_stops_the_command() {
    let folder = tempfile::tempdir().unwrap();
    for (file, cause) in [("run.pftrace", "too large"), ("/dev/full", "No space")] {
        let script = r#"ulimit -f 64; "$0" --sim mi250x:4 record -i 1ms -o "$1" -- timeout 60 sh -c '
            until [ "$(stat -c %s run.pftrace)" -ge 32768 ]; do sleep 0.1; done; echo done'"#;
        let mut command = Command::new("sh");
        let output =
            command.current_dir(&folder).args(["-c", script]).arg(smitap_bin()).arg(file).output().unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(0), &b"done\n"[..]));
        assert!(stderr(&output).contains(file) && stderr(&output).contains(cause), "{}", stderr(&output));
    }
    assert_cut_but_readable(folder.path());
}

#[test]
fn two_recorders_of_an_unknown_launcher_do_not_share_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let recorders = [(); 2].map(|()| started(simulated(folder.path(), "record -o run.pftrace"), "echo; cat"));
    let second = folder.path().join(format!("run-pid{}.pftrace", recorders[1].id()));
    recorders.into_iter().for_each(|child| assert!(child.wait_with_output().unwrap().status.success()));
    let summary = report(&[&folder.path().join("run.pftrace"), &second]);
    assert_eq!((&summary["traces"], &summary["complete"]), (&json!(2), &json!(true)));
}
