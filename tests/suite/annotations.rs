//! Unedited programs over Debian's roctx and Kokkos. Unless a test uses the rig, its two packages are simulated.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use smitap_tests::{Rig, annotations_library, roctx_flags, smitap_bin, static_library, stdout_of, workspace};
use tempfile::TempDir;

use crate::energy::{counters, each, report};
use crate::measured_command::{simulated, stderr};
use crate::tree_outputs::counts;

const KOKKOS: [&str; 4] = ["-isystem/usr/include/trilinos", "-ltrilinos_kokkoscore", "-ldl", "-O0"];
const SHARED: [&str; 2] = ["-shared", "-fPIC"];
const PHASES: [&str; 3] = ["outer", "inner", "across"];
const HOST_TIMES: &str = "ranges are host times";

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        annotations_library();
        Self(tempfile::tempdir().unwrap())
    }

    fn join(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Compiles a file of `tests/annotations` to this name.
    fn compile(&self, source: &str, name: &str, flags: &[&[&str]]) -> &Self {
        let mut compiler = Command::new(if source.ends_with(".cpp") { "c++" } else { "cc" });
        compiler.current_dir(workspace()).args(["-Wall", "-Wextra", "-Werror"]);
        compiler.arg(format!("tests/annotations/{source}")).args(flags.concat());
        stdout_of(compiler.arg("-o").arg(self.join(name)));
        self
    }

    /// `smitap stat` with these options, `--`, and a command.
    fn stat(&self, arguments: &str) -> Command {
        simulated(self.0.path(), &format!("stat -o summary.json {arguments}"))
    }

    /// The summary and what the program has printed. Nothing may go to standard error.
    #[track_caller]
    fn run(&self, command: &mut Command) -> (Value, String) {
        let printed = silently(command.current_dir(&self.0));
        (serde_json::from_slice(&std::fs::read(self.join("summary.json")).unwrap()).unwrap(), printed)
    }
}

#[track_caller]
fn silently(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn region<'a>(summary: &'a Value, name: &str) -> &'a Value {
    let mut regions = summary["regions"].as_array().unwrap().iter();
    regions.find(|region| region["name"] == name).unwrap_or_else(|| panic!("no {name} in {summary}"))
}

/// Each warning holds the words at its place.
#[track_caller]
fn assert_warnings(summary: &Value, expected: &[&str]) {
    let warnings = summary["warnings"].as_array().unwrap();
    let holds = |(warning, words): (&Value, &&str)| warning.as_str().unwrap().contains(words);
    assert!(warnings.len() == expected.len() && warnings.iter().zip(expected).all(holds), "{warnings:?}");
}

#[track_caller]
fn assert_phases(summary: &Value, calls: u64) {
    for region in PHASES.map(|name| region(summary, name)) {
        assert!(region["count"] == calls && region["unfinished"] == false, "{region}");
    }
}

/// In phase N, once every rank has arrived, the node runs for N × 10 s. The pauses keep that off the edges.
const WORK: &str = r#"set -e; touch "$MEETING/$PHASE.$$"
    if mkdir "$MEETING/leader$PHASE" 2>/dev/null; then
        until [ "$(ls "$MEETING" | grep -c "^$PHASE\.")" = "$RANKS" ]; do sleep 0.05; done
        sleep 0.3; "$RIG" advance "$NODE" "${PHASE}0"; "$RIG" show "$NODE" >"$MEETING/shown$PHASE"; sleep 0.3
        touch "$MEETING/done$PHASE"
    fi
    until [ -e "$MEETING/done$PHASE" ]; do sleep 0.05; done"#;

/// The joules of the three regions by the summary, and by the node's own counters.
fn joules_in_the_rig(folder: &Folder, options: &[&str], program: &str, ranks: u64) -> [[f64; 3]; 2] {
    let (rig, meeting) = (Rig::new("mi300x", &["--gpus", "2"]), tempfile::tempdir().unwrap());
    let before: f64 = counters(&rig).iter().sum();
    let mut stat = rig.smitap();
    stat.args(["stat", "-o", "summary.json"]).args(options).arg("--");
    if ranks > 1 {
        stat.args("mpirun --allow-run-as-root --oversubscribe --bind-to none".split(' '));
        stat.args(["--mca", "oob_tcp_if_include", "lo", "-n", &ranks.to_string()]);
    }
    stat.args(program.split(' ')).env("HWLOC_SYNTHETIC", "pack:1 core:4 pu:1");
    stat.env("WORK", WORK).env("RANKS", ranks.to_string()).env("MEETING", meeting.path());
    let (summary, _) =
        folder.run(stat.env("RIG", workspace().join("tests/rig/rig")).env("NODE", rig.folder()));
    assert_phases(&summary, ranks);
    let [first, second, third] = [1, 2, 3].map(|phase| {
        let shown = std::fs::read(meeting.path().join(format!("shown{phase}"))).unwrap();
        let count = |gpu: &Value| gpu["gpu_metrics"]["energy_accumulator"].as_f64().unwrap() / 65536.0;
        serde_json::from_slice::<Vec<Value>>(&shown).unwrap().iter().map(count).sum::<f64>()
    });
    let measured = PHASES.map(|name| region(&summary, name)["energy_j"].as_f64().unwrap());
    [measured, [second - before, second - first, third - second]]
}

fn assert_joules_of_own_calls(source: &str, flags: &[&str], annotations: &str, arguments: &str) {
    let (folder, library) = (Folder::new(), static_library().to_str().unwrap());
    folder.compile(source, "annotated", &[flags]);
    folder.compile(
        source,
        "own",
        &[flags, &["-DOWN_CALLS", "-Iffi/include", library, "-lpthread", "-ldl", "-lm"]],
    );
    for ranks in [1, 4] {
        let [own, _] = joules_in_the_rig(&folder, &[], &format!("./own{arguments}"), ranks);
        let program = format!("./annotated{arguments}");
        let [annotated, counted] =
            joules_in_the_rig(&folder, &["--annotations", annotations], &program, ranks);
        for expected in [own, counted] {
            let is_close = annotated.iter().zip(expected).all(|(a, b)| (a / b - 1.0).abs() < 0.01);
            assert!(
                is_close,
                "{ranks} ranks: {annotated:?} J, with own calls {own:?}, by the counters {counted:?}"
            );
        }
    }
}

#[test]
#[ignore = "needs the rig, roctx and Open MPI"]
fn roctx_ranges_get_the_joules_of_smitaps_own_calls() {
    assert_joules_of_own_calls("ranges.c", &roctx_flags(), "roctx", " phases");
}

#[test]
#[ignore = "needs the rig, Kokkos and Open MPI"]
fn kokkos_regions_sections_and_kernels_get_the_joules_of_smitaps_own_calls() {
    assert_joules_of_own_calls("kokkos.cpp", &KOKKOS, "roctx,kokkos", "");
}

#[test]
#[ignore = "needs Kokkos"]
fn a_kernel_without_a_label_has_the_readable_name_of_its_functor() {
    let folder = Folder::new();
    folder.compile("kokkos.cpp", "app", &[&KOKKOS]);
    let (summary, _) = folder.run(folder.stat("--annotations kokkos -- ./app").env("FUNCTORS", "1"));
    let calls: Value =
        summary["regions"].as_array().unwrap().iter().map(|r| json!([r["name"], r["count"]])).collect();
    assert_eq!(
        calls,
        json!([["heat::Stencil<3>", 2], ["heat::Stencil<3>/heat::Edge", 1], ["5point", 1], ["Norm", 1]])
    );
}

#[test]
#[ignore = "needs roctx"]
fn each_call_reaches_the_old_or_the_new_roctx_also_from_a_private_module() {
    let folder = Folder::new();
    let new = folder.join("librocprofiler-sdk-roctx.so.1");
    folder.compile("new_roctx.c", new.to_str().unwrap(), &[&SHARED]).compile("host.c", "host", &[&["-ldl"]]);
    let new = [roctx_flags()[0], new.to_str().unwrap()];
    let calls = "push outer,push inner,mark,start across,pop,pop,stop 77,";
    for (flags, expected) in [(&roctx_flags()[..], "1103224"), (&new[..], calls)] {
        folder.compile("ranges.c", "app", &[flags]).compile("ranges.c", "module.so", &[&SHARED, flags]);
        for program in ["./app", "./host ./module.so"] {
            let (summary, printed) =
                folder.run(&mut folder.stat(&format!("--annotations roctx -- {program} traced")));
            assert_eq!(printed, expected);
            assert_phases(&summary, 1);
            assert_warnings(&summary, &[HOST_TIMES]);
        }
    }
    let (summary, printed) = folder.run(&mut folder.stat("--annotations kokkos -- ./app traced"));
    assert_eq!((printed.as_str(), &summary["regions"]), (calls, &json!([])));
    assert_warnings(&summary, &["no kokkos range has come"]);
}

#[test]
#[ignore = "needs roctx"]
fn sync_waits_at_each_edge_through_the_programs_hip_or_says_that_it_could_not() {
    let folder = Folder::new();
    folder.compile("hip.c", "libamdhip64.so.6", &[&SHARED]).compile("host.c", "host", &[&["-ldl"]]);
    folder.compile("ranges.c", "module.so", &[&SHARED, &roctx_flags()]);
    let run = |options: &str, hip: &str| {
        folder
            .run(&mut folder.stat(&format!("--annotations roctx{options} -- ./host {hip}./module.so phases")))
    };
    let (summary, printed) = run(" --sync", "./libamdhip64.so.6 ");
    assert_eq!(printed, "SSSSSS");
    assert_warnings(&summary, &[]);
    // The waits before the next begin and before its own end lie within it.
    assert!(region(&summary, "inner")["elapsed_s"].as_f64() >= Some(0.1), "{summary}");
    assert_eq!(run("", "./libamdhip64.so.6 ").1, "");
    assert_warnings(&run(" --sync", "").0, &["host times at 6 edges"]);
}

#[test]
#[ignore = "needs roctx"]
fn bad_calls_are_counted_and_odd_names_stay_distinct_in_the_summary_and_the_trace() {
    let folder = Folder::new();
    folder.compile("ranges.c", "app", &[&roctx_flags()]);
    // The inner command's library must not count each range again.
    let mut command = folder.stat("--annotations roctx --");
    command.arg(smitap_bin()).args("record -o run --annotations roctx -- ./app misuse".split(' '));
    let output = command.output().unwrap();
    assert!(output.status.success() && stderr(&output).contains(HOST_TIMES), "{output:?}");
    assert!(!stderr(&output).contains('\x1b'), "{output:?}");
    let live = serde_json::from_slice(&std::fs::read(folder.join("summary.json")).unwrap()).unwrap();
    for summary in [live, report(&[&folder.join("run")])] {
        assert_warnings(
            &summary,
            &[HOST_TIMES, "3 pops or stops with no push", "3 ranges with a null or empty"],
        );
        assert_eq!(each(&summary["regions"], "count"), json!([1, 2, 1, 1, 1, 1, 1]));
        let names: Vec<String> = serde_json::from_value(each(&summary["regions"], "name")).unwrap();
        assert!(names[1..3].iter().all(|name| name.len() <= 1024 && name.starts_with(&"é".repeat(500))));
        assert_eq!(names[3..], ["caf\\xe9", "caf\\xe8", "=1+1,\"\x1b[2J\n<b>", "child"]);
        // Neither the pops of the unnamed ranges nor that of the child have ended it.
        assert!(region(&summary, "kept")["elapsed_s"].as_f64() >= Some(0.2), "{summary}");
    }
}

#[test]
#[ignore = "needs roctx"]
fn ranges_beyond_the_limit_on_names_are_counted_together() {
    let folder = Folder::new();
    folder.compile("ranges.c", "app", &[&roctx_flags()]);
    let (summary, _) = folder.run(&mut folder.stat("-i 1s --annotations roctx -- ./app names"));
    assert_warnings(&summary, &[HOST_TIMES, "limit on names"]);
    assert_eq!(["0", "(other names)"].map(|name| &region(&summary, name)["count"]), [2, 70]);
    assert_eq!((summary["regions"].as_array().unwrap().len(), &summary["complete"]), (65_531, &json!(true)));
}

#[test]
#[ignore = "needs roctx"]
fn pytorchs_serial_numbers_are_no_part_of_a_name() {
    let folder = Folder::new();
    folder.compile("ranges.c", "app", &[&roctx_flags()]);
    let (summary, _) = folder.run(&mut folder.stat("--annotations roctx -- ./app operators"));
    let sized = "aten::mm, sizes = [[2, 8], []]";
    let names = ["aten::mm", "aten::empty", "MmBackward", "a, seq = 3b, op_id = ", sized, "evaluate"];
    assert_eq!(names.map(|name| &region(&summary, name)["count"]), [70_000, 1, 1, 1, 1, 1]);
    assert_eq!(summary["regions"].as_array().unwrap().len(), names.len());
}

#[test]
#[ignore = "needs roctx"]
fn an_annotated_program_gets_no_thread_and_keeps_its_address_space_and_its_descriptors() {
    let folder = Folder::new();
    folder.compile("ranges.c", "app", &[&roctx_flags()]);
    let run = |script: &str| folder.run(folder.stat("--annotations roctx -- sh -c").arg(script)).0;
    for (script, counts) in
        [("ulimit -v 1000000; ./app demanding", json!([1, 1])), ("./app no_descriptors", json!([1]))]
    {
        let summary = run(script);
        assert_eq!((each(&summary["regions"], "count"), &summary["complete"]), (counts, &json!(true)));
    }
    let summary = run("./app no_address_space");
    assert_warnings(&summary, &[HOST_TIMES, "ulimit -v", "limit on names"]);
    let counts: Vec<u64> = serde_json::from_value(each(&summary["regions"], "count")).unwrap();
    assert!(
        counts.iter().sum::<u64>() == 2001 && region(&summary, "(other names)")["count"].as_u64() > Some(1)
    );
    // A process that cannot open the node is missed.
    let summary = run("SMITAP_SIM=unknown ./app phases");
    assert_warnings(&summary, &["regions of 1 process are missing", "no roctx range has come"]);
}

#[test]
#[ignore = "needs Kokkos"]
fn kokkos_does_not_fence_without_sync_and_the_users_tool_gets_the_same_calls() {
    let folder = Folder::new();
    folder.compile("kokkos.cpp", "app", &[&KOKKOS]).compile("tool.c", "tool.so", &[&SHARED]);
    let alone = |arguments: &[&str]| {
        silently(Command::new("./app").current_dir(&folder.0).args(arguments).env("FENCES", "1"))
    };
    let run = |arguments: &str, variables: &[(&str, &str)]| {
        folder.run(
            folder.stat(&format!("--annotations {arguments}")).env("FENCES", "1").envs(variables.to_vec()),
        )
    };
    let (summary, fences) = run("kokkos -- ./app kernels", &[]);
    assert_eq!(fences, alone(&["kernels"]));
    assert_warnings(&summary, &[HOST_TIMES, "1 pop or stop with no push"]);
    let synced = run("kokkos --sync -- ./app kernels", &[]).1;
    assert!(synced.parse::<u32>().unwrap() > fences.parse().unwrap(), "{synced} fences against {fences}");

    // The tool has no callback for scans, so Kokkos does not fence those for it alone.
    let calls = |printed: &str| {
        printed.lines().filter(|line| !line.starts_with(char::is_numeric)).collect::<Vec<_>>().join(",")
    };
    let expected = alone(&["--kokkos-tools-library=./tool.so", "kernels"]);
    assert!(expected.contains("copy Host copy Host data 1 16") && expected.contains("stop 97"), "{expected}");
    for (arguments, variable) in [
        ("kokkos -- ./app kernels", "KOKKOS_PROFILE_LIBRARY"),
        ("kokkos -- ./app kernels", "KOKKOS_TOOLS_LIBS"),
        ("kokkos -- ./app --kokkos-tools-library=./tool.so kernels", "UNUSED"),
    ] {
        let (summary, printed) = run(arguments, &[(variable, "./tool.so")]);
        assert!(
            calls(&printed) == calls(&expected) && printed.ends_with("finalize\n"),
            "{printed}\n{expected}"
        );
        assert_phases(&summary, 1);
        assert_eq!(["sum", "scan"].map(|name| &region(&summary, name)["count"]), [1, 1]);
    }
    assert_eq!(run("roctx -- ./app kernels", &[("KOKKOS_PROFILE_LIBRARY", "./tool.so")]).1, expected);
    let (summary, _) = run("kokkos -- ./app", &[("KOKKOS_TOOLS_LIBS", "./missing.so")]);
    assert_warnings(&summary, &[HOST_TIMES, "could not be loaded"]);
}

#[test]
#[ignore = "needs roctx and Kokkos"]
fn the_variables_alone_give_a_trace_and_a_failure_to_write_it_is_one_line() {
    let folder = Folder::new();
    folder.compile("ranges.c", "roctx", &[&roctx_flags()]).compile("kokkos.cpp", "kokkos", &[&KOKKOS]);
    for (script, variable) in
        [("./roctx phases; true", "LD_PRELOAD"), ("./kokkos; true", "KOKKOS_PROFILE_LIBRARY")]
    {
        let run = |variables: &[(&str, &str)]| {
            let mut shell = Command::new("sh");
            shell.current_dir(&folder.0).args(["-ec", script]).env(variable, annotations_library());
            shell.envs([
                ("SMITAP_SIM", "mi250x:4"),
                ("SMITAP_OUTPUT", variable),
                ("SMITAP_DEFINITIONS", "missing"),
            ]);
            let output = shell.envs(variables.to_vec()).output().unwrap();
            assert!(output.status.success() && output.stdout.is_empty(), "{output:?}");
            stderr(&output).to_owned()
        };
        for (broken, cause) in [
            (("SMITAP_OUTPUT", "no/folder"), "No such file"),
            (("SMITAP_OUTPUT", "/dev/full"), "No space"),
            (("SMITAP_SIM", "unknown"), "unknown"),
            (("SMITAP_SIM", ""), "GPU"),
        ] {
            let said = run(&[broken]);
            assert!(
                said.lines().count() == 1 && said.starts_with("smitap: ") && said.contains(cause),
                "{said}"
            );
        }
        assert_eq!(run(&[("SMITAP_OUTPUT", "")]), "");
        assert!(!folder.join(variable).exists());
        assert_eq!(run(&[]), "");
        let summary = report(&[&folder.join(variable)]);
        assert_phases(&summary, 1);
        assert_warnings(&summary, &[HOST_TIMES]);
        assert_eq!((&summary["complete"], &summary["traces"]), (&json!(true), &json!(1)));
    }
}

#[test]
#[ignore = "needs roctx"]
fn an_installation_works_with_a_space_in_its_path_and_for_a_sanitised_program() {
    let folder = Folder::new();
    folder.compile("ranges.c", "app", &[&roctx_flags(), &["-fsanitize=address"]]);
    let install = |file: &Path, name: &str| {
        std::fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
        stdout_of(Command::new("cp").arg(file).arg(folder.join(name)));
    };
    install(smitap_bin(), "my tools/bin/smitap");
    let mut stat = Command::new(folder.join("my tools/bin/smitap"));
    stat.args("--sim mi300x:1 stat -o summary.json --annotations roctx -- ./app phases".split(' '));
    let refused = stat.current_dir(&folder.0).env("ASAN_OPTIONS", "detect_leaks=0").output().unwrap();
    assert!(!refused.status.success() && stderr(&refused).contains("install.sh"), "{refused:?}");
    install(annotations_library(), "my tools/lib/libsmitap-annotations.so");
    assert_phases(&folder.run(&mut stat).0, 1);
}

#[test]
fn only_an_old_kokkos_gets_the_variable_that_a_new_one_would_warn_of() {
    let folder = Folder::new();
    folder.compile("variables.c", "old", &[]).compile("variables.c", "new", &[&["-DNEW"]]);
    // An old Kokkos stops if the variable differs from the option, which a script hides from the command.
    for (script, expected) in [("./old", "old"), ("./new", "new"), ("./old --kokkos-tools-library=x", "")] {
        assert_eq!(folder.run(folder.stat("--annotations kokkos -- sh -c").arg(script)).1, expected);
    }
}

/// Each path of the reports of Teuchos' stacked timers in a folder, with its count in all of them.
fn own_timers(folder: &Path) -> BTreeMap<String, u64> {
    let (mut counts, mut path) = (BTreeMap::new(), Vec::new());
    let files = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let reports = files.filter(|file| file.file_stem().is_some_and(|stem| stem == "timers"));
    for line in reports.map(|file| std::fs::read_to_string(file).unwrap()).collect::<String>().lines() {
        let Some((timer, rest)) = line.split_once(" [") else { continue };
        path.truncate((timer.len() - timer.trim_start().len()) / 3);
        path.push(timer.trim_start().split(':').next().unwrap().to_owned());
        *counts.entry(path.join(";")).or_default() += rest.split(']').next().unwrap().parse::<u64>().unwrap();
    }
    counts
}

#[test]
#[ignore = "needs Trilinos and Open MPI"]
fn a_trilinos_programs_tree_has_the_nesting_and_counts_of_its_own_timers() {
    let (built, mpi) = (
        Folder::new(),
        stdout_of(Command::new("pkg-config").args(["--cflags", "--libs", "ompi"])).replace("-I", "-isystem"),
    );
    let teuchos = ["-DOMPI_SKIP_MPICXX", "-ltrilinos_teuchoscomm", "-ltrilinos_teuchoscore"];
    built.compile("timers.cpp", "app", &[&KOKKOS, &teuchos, &mpi.split_whitespace().collect::<Vec<_>>()]);
    for (launcher, ranks) in [("", 1), ("mpirun --allow-run-as-root --oversubscribe --bind-to none -n 3 ", 3)]
    {
        let folder = Folder::new();
        let (summary, _) = folder.run(
            folder.stat(format!("--annotations kokkos -- {launcher}").trim_end()).arg(built.join("app")),
        );
        let (mut found, expected) = (counts(&summary["tree"]), own_timers(folder.0.path()));
        assert_eq!(found["main;solve;sweep;stencil"], 3000 * ranks);
        assert_eq!(found["main;setup;halo;Kokkos::deep_copy"], 2 * ranks);
        found.retain(|path, _| !path.contains("Kokkos::") && !path.ends_with("stencil"));
        assert_eq!((expected.len(), found), (7, expected));
    }
}
