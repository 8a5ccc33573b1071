//! One recorder for the regions of many processes. Unless a test uses the rig, its two packages are simulated.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use smitap_tests::{CProgram, Rig, smitap_bin, stdout_of};
use tempfile::TempDir;

use crate::energy::{each, report};
use crate::measured_command::{simulated, stderr};

struct Job {
    program: CProgram,
    folder: TempDir,
}

impl Job {
    fn new() -> Self {
        Self { program: CProgram::new("tests/c/region_jobs.c"), folder: tempfile::tempdir().unwrap() }
    }

    /// `script` finds the program in `$APP`, and the command in `$SMITAP`.
    fn command(&self, verb: &str, script: &str) -> Command {
        let mut command = simulated(self.folder.path(), &format!("{verb} --json -- sh -c"));
        command.arg(script).env("APP", self.program.path()).env("SMITAP", smitap_bin());
        command.env("TMPDIR", "/dev/full");
        command
    }

    /// The summary, and what the script has printed.
    #[track_caller]
    fn run(&self, verb: &str, script: &str) -> (Value, String) {
        summary_of(&mut self.command(verb, script))
    }

    fn alone(&self, scenario: &str) -> Command {
        let mut command = self.program.simulated("mi250x:4");
        command.current_dir(&self.folder).arg(scenario);
        command
    }

    fn report(&self, name: &str) -> Value {
        report(&[&self.folder.path().join(name)])
    }
}

#[track_caller]
fn summary_of(command: &mut Command) -> (Value, String) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let summary = serde_json::from_str(stderr(&output)).unwrap_or_else(|_| panic!("{}", stderr(&output)));
    (summary, String::from_utf8(output.stdout).unwrap())
}

fn number(record: &Value, key: &str) -> f64 {
    record[key].as_f64().unwrap_or_else(|| panic!("no {key} in {record}"))
}

#[track_caller]
fn assert_packages(region: &Value, packages: f64) {
    let watts = number(region, "energy_j") / number(region, "elapsed_s") / packages;
    assert!((300.0..520.0).contains(&watts), "{region}");
}

#[test]
fn a_measured_process_has_one_thread_writes_nothing_and_still_gets_its_own_joules() {
    let job = Job::new();
    let (summary, printed) = job.run("stat -i 5ms", "exec $APP guest");
    let (joules, interval) = printed.trim().split_once(' ').unwrap();
    let ratio = joules.parse::<f64>().unwrap() / number(&summary["regions"][0], "energy_j");
    assert!((ratio - 1.0).abs() < 0.02 && interval == "5000000ns", "{printed} {summary}");
    assert_eq!(job.folder.path().read_dir().unwrap().count(), 0);
    // With a long period, the recorder takes a sample when it is asked to.
    let (summary, _) = job.run("stat -i 1h", "exec $APP guest");
    assert_packages(&summary["regions"][0], 2.0);
}

#[test]
fn misuse_is_an_error_and_threads_and_signal_handlers_lose_no_call() {
    let job = Job::new();
    for scenario in ["misuse", "threads_and_handlers"] {
        stdout_of(&mut job.alone(scenario));
    }
    let refused = job.alone("step").env("SMITAP_INTERVAL", "10").output().unwrap();
    assert!(stderr(&refused).contains("SMITAP_INTERVAL is \"10\""), "{refused:?}");
}

#[test]
fn forked_workers_that_leave_by_exit_lose_no_call() {
    let job = Job::new();
    stdout_of(&mut job.alone("forked_workers"));
    stdout_of(job.alone("forked_workers").env("SMITAP_OUTPUT", "own"));
    for summary in [job.run("stat", "$APP forked_workers").0, job.report("own")] {
        assert_eq!((each(&summary["regions"], "count"), &summary["complete"]), (json!([40]), &json!(true)));
    }
}

#[test]
fn regions_reach_each_of_two_nested_recorders_and_the_programs_own_trace() {
    let job = Job::new();
    let (outer, inner) = job.run("stat", "SMITAP_OUTPUT=own $SMITAP stat --json -o - -- $APP step");
    for summary in [outer, serde_json::from_str(&inner).unwrap(), job.report("own")] {
        let step = &summary["regions"][0];
        assert_packages(step, 2.0);
        assert!((number(step, "joules_per_work") * 100.0 - number(step, "energy_j")).abs() < 1e-3, "{step}");
    }
}

#[test]
fn the_time_and_the_energy_of_processes_in_turn_cover_the_same_span() {
    let job = Job::new();
    let (summary, _) = job.run("record -o run", "for n in 1 2 3 4; do $APP step; done");
    let step = &summary["regions"][0];
    assert!(number(step, "elapsed_s") >= 1.0 && step["ranks"] == 4 && step["work"] == 400.0, "{step}");
    assert_packages(step, 2.0);
    assert_eq!(job.report("run"), summary);
}

#[test]
fn a_region_has_only_the_gpus_of_its_processes() {
    let job = Job::new();
    for (gpus, packages, shared) in
        [(["2-3", "2-3"], 1.0, false), (["0", "1"], 1.0, false), (["0", "2"], 2.0, true)]
    {
        let script = gpus.map(|gpus| format!("SMITAP_GPUS={gpus} $APP step & ")).concat() + "wait";
        let step = &job.run("stat", &script).0["regions"][0];
        let joules = number(step, "energy_j") / number(&step["rank_energy_j"], "mean");
        assert!(joules > packages * 0.99 && (packages == 2.0 || number(step, "elapsed_s") > 0.25), "{step}");
        assert!(
            number(&step["rank_energy_j"], "max") < 520.0 * number(&step["rank_elapsed_s"], "max"),
            "{step}"
        );
        assert_eq!(step["doubts"].as_array().unwrap().contains(&json!("shared")), shared, "{step}");
    }
}

#[test]
fn floods_from_killed_processes_lose_no_call_and_never_exceed_the_job() {
    let job = Job::new();
    let (summary, _) =
        job.run("record -o run", "exec 2>/dev/null; for n in 1 2 3 4; do $APP flood & done; wait");
    let region =
        |name: &str| summary["regions"].as_array().unwrap().iter().find(|r| r["name"] == name).unwrap();
    assert_eq!((&region("hot")["count"], &region("whole")["count"]), (&json!(1_200_000), &json!(4)));
    for key in ["energy_j", "elapsed_s"] {
        assert!(
            number(region("hot"), key) > 0.0 && number(region("hot"), key) <= number(&summary, key),
            "{summary}"
        );
    }
    assert_packages(region("hot"), 2.0);
    assert_eq!(job.report("run"), summary);
}

#[test]
fn a_killed_recorder_leaves_the_calls_in_its_trace_and_the_program_measuring() {
    let job = Job::new();
    let output = job.command("record -o run", "exec $APP orphan").output().unwrap();
    assert_eq!(output.stdout, b"done\n", "{output:?}");
    let stored = simulated(job.folder.path(), "report --json run").output().unwrap();
    let stored: Value = serde_json::from_slice(&stored.stdout).unwrap();
    assert_eq!((each(&stored["regions"], "count"), &stored["complete"]), (json!([11]), &json!(false)));
}

#[test]
fn exit_in_a_handler_that_interrupts_a_read_or_an_exact_edge_completes_the_trace() {
    let job = Job::new();
    for round in 0..10 {
        let mut command = Command::new("timeout");
        command.args(["-s", "KILL", "60"]).arg(job.program.path()).arg("exit_in_a_handler");
        let trace = job.folder.path().join(round.to_string());
        stdout_of(command.env("SMITAP_SIM", "mi250x:4").env("SMITAP_OUTPUT", &trace));
        assert_eq!(report(&[&trace])["complete"], true);
    }
}

#[test]
fn a_summary_that_lacks_a_process_says_so() {
    let job = Job::new();
    // Its memory is overwritten, or cannot be made because files may have no size.
    for lost in ["$APP scribble", "(ulimit -f 0; $APP step)"] {
        let (summary, _) = job.run("record -o run", &format!("{lost} && $APP step"));
        assert!(
            summary["complete"] == false && summary["regions"][0]["quality"] == "interrupted",
            "{summary}"
        );
        assert!(summary["warnings"][0].as_str().unwrap().contains("regions of 1 process are missing"));
        let stored = simulated(job.folder.path(), "report --json run").output().unwrap();
        assert_eq!(serde_json::from_slice::<Value>(&stored.stdout).unwrap(), summary);
    }
    // A recorder that is gone, or a variable that makes no sense, leaves a process to sample for itself.
    stdout_of(job.alone("forked_workers").env("SMITAP_RECORDERS", "1.2,,x.y,\u{fc}"));
}

#[test]
#[ignore = "needs root"]
fn another_users_process_measures_for_itself_and_the_summary_says_that_it_is_missing() {
    let (summary, _) = Job::new().run("stat", "$APP step_as_nobody && $APP step");
    assert_eq!((each(&summary["regions"], "count"), &summary["complete"]), (json!([1]), &json!(false)));
    assert!(summary["warnings"][0].as_str().unwrap().contains("regions of 1 process are missing"));
}

#[test]
fn a_soak_of_killed_stopped_and_forked_processes_loses_no_count_and_piles_nothing_up() {
    let (summary, printed) = Job::new().run("stat", "exec $APP soak");
    let [ended, killed] = [0, 1].map(|n| printed.split_whitespace().nth(n).unwrap().parse::<f64>().unwrap());
    let step = &summary["regions"][0];
    // Each killed worker may have been inside one more call.
    assert!(killed > 20.0 && (ended..=ended + killed).contains(&number(step, "count")), "{printed} {step}");
    assert!(
        summary["complete"] == true && number(step, "energy_j") <= number(&summary, "energy_j"),
        "{summary}"
    );
}

#[test]
#[ignore = "needs the rig and Open MPI"]
fn mpi_ranks_under_one_recorder_keep_their_ranks_and_read_no_table() {
    let (rig, job) = (Rig::new("mi250x", &[]), Job::new());
    let mut record = rig.command(smitap_bin());
    record.current_dir(&job.folder).env("HWLOC_SYNTHETIC", "pack:1 core:4 pu:1");
    record
        .args("record --json -o run -- mpirun --allow-run-as-root --oversubscribe --bind-to none".split(' '));
    record
        .args("--mca oob_tcp_if_include lo -n 4".split(' '))
        .arg(job.program.path())
        .arg("step_without_a_table");
    let (summary, _) = summary_of(&mut record);
    assert_eq!((&summary["regions"][0]["ranks"], &summary["regions"][0]["count"]), (&json!(4), &json!(4)));
    assert_eq!(ranks_in(&job.folder.path().join("run")), [0, 1, 2, 3]);
}

fn ranks_in(trace: &Path) -> Vec<u32> {
    let (mut reader, mut ranks) =
        (smitap_trace::format::Reader::new(std::fs::File::open(trace).unwrap()), Vec::new());
    reader.next_trace().unwrap();
    while let Some(frame) = reader.next_frame() {
        ranks.extend(frame.new_regions.iter().filter_map(|track| track.process.as_ref()?.rank));
    }
    ranks.sort();
    ranks
}
