//! A measured program stays the same program, and a limit that smitap meets costs it nothing. The GPUs are simulated.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Output};

use serde_json::{Value, json};
use smitap_tests::{CProgram, heed_signals, smitap_bin, stdout_of};
use tempfile::TempDir;

use crate::energy::{each, report};
use crate::measured_command::stderr;

struct Guest {
    program: CProgram,
    folder: TempDir,
}

impl Guest {
    fn new() -> Self {
        let wraps =
            "-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=posix_memalign,--wrap=pthread_create";
        Self {
            program: CProgram::with_flags("tests/c/guest.c", &[wraps]),
            folder: tempfile::tempdir().unwrap(),
        }
    }

    /// `script` finds the program in `$APP`, and the command in `$SMITAP`.
    fn shell(&self, script: &str) -> Command {
        let mut shell = Command::new("sh");
        shell.current_dir(&self.folder).args(["-ec", script]).env("SMITAP_SIM", "mi250x:4");
        shell.env("APP", self.program.path()).env("SMITAP", smitap_bin());
        shell
    }

    /// The summary of `smitap stat` with these arguments, and what its command has printed.
    #[track_caller]
    fn stat(&self, arguments: &str) -> (Value, String) {
        summary_of(&self.shell(&format!("exec $SMITAP stat --json {arguments}")).output().unwrap())
    }
}

#[track_caller]
fn summary_of(output: &Output) -> (Value, String) {
    assert!(output.status.success(), "{output:?}");
    let summary = serde_json::from_str(stderr(output)).unwrap_or_else(|_| panic!("{}", stderr(output)));
    (summary, String::from_utf8_lossy(&output.stdout).into())
}

#[track_caller]
fn assert_all_calls(summary: &Value, counts: Value) {
    assert_eq!(
        (each(&summary["regions"], "count"), &summary["complete"]),
        (counts, &json!(true)),
        "{summary}"
    );
}

fn names_a_limit(summary: &Value, limit: &str) -> bool {
    summary["complete"] == false && summary["warnings"].to_string().contains(limit)
}

fn elapsed_s(summary: &Value) -> f64 {
    summary["regions"][0]["elapsed_s"].as_f64().unwrap()
}

#[test]
fn a_forked_childs_edges_by_id_allocate_nothing_and_start_no_thread_and_still_get_their_joules() {
    let guest = Guest::new();
    stdout_of(&mut guest.shell("$APP handler_after_fork; SMITAP_OUTPUT=own $APP handler_after_fork"));
    assert_all_calls(&report(&[&guest.folder.path().join("own")]), json!([5]));
    assert_all_calls(&guest.stat("-- $APP handler_after_fork").0, json!([5]));
}

#[test]
fn address_space_grows_with_use_in_the_program_and_in_its_recorder() {
    let guest = Guest::new();
    assert_all_calls(&guest.stat("-- $APP growth").0, json!([10, 41]));
    let ranks = "ulimit -v 4000000; $SMITAP stat --json -- sh -c 'for n in $(seq 32); do $APP ten_calls & done; wait'";
    assert_all_calls(&summary_of(&guest.shell(ranks).output().unwrap()).0, json!([320]));
}

#[test]
fn a_recorder_without_address_space_or_a_log_without_room_says_which_limit_it_met() {
    let guest = Guest::new();
    let (summary, _) = guest.stat("-- sh -c 'ulimit -f 0; $APP ten_calls'");
    assert!(names_a_limit(&summary, "ulimit -f"), "{summary}");
    // The recorder may keep the address space that it has, and take no more.
    let size = "$(($(awk \"/VmSize/ {print \\$2}\" /proc/$PPID/status) * 1024 + 1000000))";
    let (summary, _) =
        guest.stat(&format!("-- sh -c 'sleep 0.2; prlimit -p $PPID --as={size}; $APP ten_calls'"));
    assert!(names_a_limit(&summary, "ulimit -v"), "{summary}");
}

#[test]
fn a_recorder_near_its_limit_of_descriptors_has_every_call_or_names_the_limit() {
    let (guest, mut whole) = (Guest::new(), Vec::new());
    let ranks = "for n in 1 2 3 4 5 6 7 8; do $APP ten_calls & done; wait";
    for free in [0, 1, 2, 3, 40] {
        // The limit is set just above the recorder's lowest free numbers, once it has closed those of the start.
        let unused = "$(for n in $(seq 0 63); do [ -e /proc/$PPID/fd/$n ] || echo $n; done)";
        let limit = format!("sleep 0.2; set -- {unused}; prlimit -p $PPID --nofile=${{{}}}", free + 1);
        let (summary, _) = guest.stat(&format!("-- sh -c '{limit}; {ranks}'"));
        if !names_a_limit(&summary, "ulimit -n") {
            assert_all_calls(&summary, json!([80]));
            whole.push(free);
        }
    }
    assert!(!whole.contains(&0) && whole.contains(&40), "{whole:?}");
}

#[test]
fn a_program_that_has_used_up_its_descriptors_keeps_them_and_its_calls_count() {
    assert_all_calls(&Guest::new().stat("-- $APP no_descriptors").0, json!([10]));
}

#[test]
fn a_stopped_recorder_holds_up_no_edge_and_gets_the_calls_with_their_times() {
    let (summary, printed) = Guest::new().stat("-- $APP stopped_recorder");
    let [start_s, calls_s] = [0, 1].map(|n| printed.split(' ').nth(n).unwrap().parse::<f64>().unwrap());
    assert_all_calls(&summary, json!([10]));
    assert!(start_s < 0.9 && (0.2..=calls_s).contains(&elapsed_s(&summary)), "{printed} {summary}");
}

#[test]
fn a_call_ends_when_its_process_dies_and_not_when_that_is_waited_for() {
    let guest = Guest::new();
    for period in ["10ms", "1h"] {
        let (summary, printed) = guest.stat(&format!("-i {period} -- $APP zombie"));
        // It is waited for 1.5 s later, and a busy machine may notice its death late.
        let late_s = elapsed_s(&summary) - printed.parse::<f64>().unwrap();
        assert!((0.0..0.7).contains(&late_s) && summary["regions"][0]["unfinished"] == true, "{summary}");
    }
}

#[test]
fn no_thread_and_no_blocked_signal_outlives_the_close() {
    let guest = Guest::new();
    stdout_of(
        &mut guest.shell("$APP no_thread_after_the_close; SMITAP_OUTPUT=own $APP no_thread_after_the_close"),
    );
    assert_all_calls(&guest.stat("-- $APP no_thread_after_the_close").0, json!([50]));
}

#[test]
fn the_threads_of_a_pinned_rank_run_on_any_cpu_or_on_those_that_are_listed() {
    let guest = Guest::new();
    stdout_of(
        &mut guest.shell("$APP pinned; CHOOSE=1 SMITAP_OUTPUT=own $APP pinned; SMITAP_CPUS=1023 $APP pinned"),
    );
    for list in ["x", "3-1", "0,,1", "99999"] {
        let refused = guest.shell("$APP ten_calls").env("SMITAP_CPUS", list).output().unwrap();
        assert!(stderr(&refused).contains(&format!("SMITAP_CPUS is {list:?}")), "{refused:?}");
    }
}

#[test]
#[ignore = "needs root"]
fn a_privileged_program_takes_no_file_library_or_simulation_from_its_callers_variables() {
    let guest = Guest::new();
    let mut command = guest.program.simulated("mi250x:4");
    let names = ["SMITAP_AMDSMI_LIB", "ROCM_PATH", "PAPI_AMDSMI_ROOT", "SMITAP_DEFINITIONS", "SMITAP_OUTPUT"];
    command.current_dir(&guest.folder).arg("privileged").envs(names.map(|name| (name, "callers")));
    // SAFETY: the call is async-signal-safe. Real and effective groups that differ are what setgid brings about.
    unsafe {
        command.pre_exec(|| {
            libc::syscall(libc::SYS_setresgid, 65534, 0, 0);
            Ok(())
        })
    };
    stdout_of(&mut command);
    assert_eq!(guest.folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn the_command_starts_as_it_would_under_env() {
    let folder = tempfile::tempdir().unwrap();
    let script = folder.path().join("script");
    // It has no `#!`, and writes which standard streams it has.
    let text = "for n in 0 1 2; do [ -e /proc/$$/fd/$n ] && open=$open$n; done; echo \"$1 $open\" >>seen";
    std::fs::write(&script, text).unwrap();
    std::fs::set_permissions(&script, std::fs::Permissions::from_mode(0o755)).unwrap();
    let stat = "$SMITAP --sim mi210 stat -r 2 -o summary";
    for (setting, command) in [
        ("", "./script word"),
        ("", "./script word <&-"),
        ("", "./script word >&- 2>&-"),
        ("", "grep ^Sig[IB] /proc/self/status >>seen"),
        ("--ignore-signal=PIPE,CHLD,HUP,XFSZ", "grep ^Sig[IB] /proc/self/status >>seen"),
        ("--block-signal=CHLD,USR1", "grep ^Sig[IB] /proc/self/status >>seen"),
    ] {
        let [under_env, under_stat] = ["env", stat].map(|wrapper| {
            let mut shell = Command::new("sh");
            heed_signals(&mut shell).current_dir(&folder).env("SMITAP", smitap_bin()).arg("-ec");
            stdout_of(shell.arg(format!(": >seen; env {setting} {wrapper} -- {command}; cat seen")))
        });
        assert!(!under_env.is_empty() && under_stat == under_env.repeat(2), "{under_env}{under_stat}");
    }
}
