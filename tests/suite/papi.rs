//! Debian's PAPI, built with `adapters/papi`, in the rig.

use std::path::Path;
use std::process::Command;

use serde_json::Value;
use smitap_tests::{CProgram, Rig, papi, stdout_of, workspace};

use crate::energy::counters;

fn utility(name: &str) -> std::path::PathBuf {
    papi().join("utils").join(name)
}

#[test]
#[ignore = "needs the rig and PAPI's source"]
fn a_papi_program_reads_true_values_through_either_library() {
    let rig = Rig::new("mi300x", &["--gpus", "2"]);
    rig.pin(1, &[("curr_socket_power", 432), ("temperature_hotspot", 77), ("energy_accumulator", 5 << 16)]);
    let names = ["power_current", "temp_current_sensor=1", "lifetime_energy_consumed", "energy_consumed"];
    for (library, source) in [("libpapi.a", "auto"), ("libpapi.so", "amdsmi")] {
        let program = CProgram::over_papi("tests/papi/program.c", library);
        let mut command = rig.command(program.path());
        command.arg("values").args(names.map(|name| format!("amd_smi:::{name}:device=1")));
        assert_eq!(stdout_of(command.env("SMITAP_SOURCE", source)), "432\n77\n5000000\n0\n");
    }
}

#[test]
#[ignore = "needs the rig and PAPI's source"]
fn names_life_cycle_conflicts_writes_and_missing_values_are_as_papi_expects() {
    let (rig, program) =
        (Rig::new("mi300x", &["--gpus", "2"]), CProgram::over_papi("tests/papi/program.c", "libpapi.a"));
    stdout_of(&mut rig.command(program.path()));
    stdout_of(rig.command(program.path()).env("PAPI_AMDSMI_EXCLUSIVE", "1"));
    stdout_of(program.simulated("mi300x:1").arg("rate"));
    let emptied = rig.gpu_folder(0).join("mem_info_vram_used");
    stdout_of(rig.command(program.path()).arg("missing").arg(emptied).env("PAPI_AMDSMI_EXCLUSIVE", "1"));
}

#[test]
#[ignore = "needs the rig and PAPI's source"]
fn random_sequences_of_calls_add_up_to_the_counters_rise() {
    let (rig, program) =
        (Rig::new("mi210", &["--gpus", "1"]), CProgram::over_papi("tests/papi/sequences.c", "libpapi.a"));
    stdout_of(rig.command(program.path()).arg(rig.gpu_folder(0).join("gpu_metrics")).args(["1", "40"]));
}

/// Runs a scenario of `counting.c`.
fn counts_right(scenario: &str) {
    let (program, folder) =
        (CProgram::over_papi("tests/papi/counting.c", "libpapi.a"), tempfile::tempdir().unwrap());
    let model = format!("mi300x:1,load={}", folder.path().join("load").display());
    smitap_tests::simulated(&model).0.set_load(0, 400.0).unwrap();
    stdout_of(program.simulated(&model).arg(scenario));
}

macro_rules! counting {
    ($($test:ident: $scenario:literal,)*) => {$(
        #[test]
        #[ignore = "needs PAPI's source"]
        fn $test() {
            counts_right($scenario);
        }
    )*};
}

counting! {
    each_start_counts_from_zero: "start_and_stop",
    a_tight_loop_of_reads_and_resets_loses_nothing: "tight_loop",
    a_reset_after_a_slow_read_loses_nothing: "slow_reads",
    reading_and_resetting_a_rate_never_sleeps: "rate",
    an_overflow_fires_once_for_each_threshold_and_again_after_a_restart: "overflow",
    overflows_and_a_sum_of_resets_leave_each_other_whole: "accumulate_while_overflowing",
    a_multiplexed_set_gives_whole_counts: "multiplex",
    a_histogram_by_energy_gets_its_samples: "profile",
}

#[test]
#[ignore = "needs the rig and PAPI's source"]
fn every_openmp_thread_has_the_counters_rise_in_its_profile() {
    let (rig, program) =
        (Rig::new("mi300x", &["--gpus", "1"]), CProgram::over_papi("tests/papi/openmp.c", "libpapi.so"));
    let advance =
        format!("{} advance {} 2", workspace().join("tests/rig/rig").display(), rig.folder().display());
    let before = counters(&rig)[0];
    let mut command = rig.command(program.path());
    stdout_of(command.arg(advance).env("PAPI_EVENTS", "amd_smi:::energy_consumed").current_dir(rig.folder()));
    let (joules, threads) = (counters(&rig)[0] - before, &outputs(rig.folder())[0]["threads"]);
    assert_eq!(threads.as_object().unwrap().len(), 4);
    for thread in threads.as_object().unwrap().values() {
        let microjoules = number(&thread["regions"]["0"], "energy_consumed");
        assert!((microjoules as f64 / 1e6 - joules).abs() < 1e-3, "{microjoules} uJ for {joules} J");
    }
}

#[test]
#[ignore = "needs the rig and PAPI's source"]
fn a_counter_that_goes_missing_in_a_region_repeats_its_last_total() {
    let (rig, program) =
        (Rig::new("mi300x", &["--gpus", "1"]), CProgram::over_papi("tests/papi/profile.c", "libpapi.a"));
    let mut command = rig.command(program.path());
    command.arg(rig.gpu_folder(0).join("gpu_metrics")).env("PAPI_EVENTS", "amd_smi:::energy_consumed");
    stdout_of(command.current_dir(rig.folder()));
    assert_eq!(number(&profiles(rig.folder())[0], "energy_consumed"), 0);
}

#[test]
#[ignore = "needs PAPI's source"]
fn only_a_counter_that_the_driver_keeps_has_a_lifetime_total() {
    for (model, is_kept) in [("mi250x:2", true), ("radeon", false)] {
        let mut list = Command::new(utility("papi_native_avail"));
        let events = stdout_of(list.args(["-i", "amd_smi"]).env("SMITAP_SIM", model));
        assert!(events.contains("amd_smi:::energy "), "{events}");
        assert_eq!(events.contains("amd_smi:::lifetime_energy "), is_kept, "{model}");
    }
}

#[test]
#[ignore = "needs the rig and PAPI's source"]
fn papis_utilities_show_the_component_its_events_and_a_value() {
    let rig = Rig::new("mi300x", &["--gpus", "2"]);
    rig.pin(1, &[("curr_socket_power", 432)]);
    let components = stdout_of(&mut rig.command(utility("papi_component_avail")));
    let (_, active) = components.split_once("Active components").unwrap();
    let (_, ours) = active.split_once("amd_smi").expect("the component is active");
    assert!(!ours.lines().nth(1).unwrap().contains("Native: 0,"), "{components}");

    let events = stdout_of(rig.command(utility("papi_native_avail")).args(["-i", "amd_smi"]));
    let (_, entry) = events.split_once("amd_smi:::power_current ").expect("the event is listed");
    let entry = entry.split("-----").next().unwrap();
    assert!(entry.contains(":device=0") && entry.contains("[0,1]"), "{entry}");

    let name = "amd_smi:::power_current:device=1";
    let printed = stdout_of(rig.command(utility("papi_command_line")).arg(name));
    assert!(printed.lines().any(|line| line.split_whitespace().take(3).eq([name, ":", "432"])), "{printed}");
}

/// The files that the high-level API left in `folder`, by rank.
fn outputs(folder: &Path) -> Vec<Value> {
    let files = folder.join("papi_hl_output").read_dir().unwrap();
    let mut files: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    files.sort();
    let parse = |file| serde_json::from_slice::<Value>(&std::fs::read(file).unwrap()).unwrap();
    files.iter().map(parse).collect()
}

/// The values of the first thread's one region in each of those.
fn profiles(folder: &Path) -> Vec<Value> {
    outputs(folder).iter().map(|output| output["threads"]["0"]["regions"]["0"].clone()).collect()
}

fn number(profile: &Value, event: &str) -> i64 {
    profile[format!("amd_smi:::{event}")].as_str().unwrap_or_else(|| panic!("{profile}")).parse().unwrap()
}

#[test]
#[ignore = "needs the rig and PAPI's source"]
fn a_value_that_goes_missing_leaves_the_rest_of_a_high_level_profile() {
    let (rig, program) =
        (Rig::new("mi300x", &["--gpus", "2"]), CProgram::over_papi("tests/papi/profile.c", "libpapi.a"));
    rig.pin(1, &[("temperature_hotspot", 77)]);
    let events = "amd_smi:::mem_usage_VRAM:device.0=instant,amd_smi:::temp_current_sensor.1:device.1=instant";
    let mut command = rig.command(program.path());
    command.arg(rig.gpu_folder(0).join("mem_info_vram_used")).env("PAPI_EVENTS", events);
    stdout_of(command.current_dir(rig.folder()));
    let profile = &profiles(rig.folder())[0];
    assert_eq!(number(profile, "mem_usage_VRAM:device.0"), i64::MIN);
    assert_eq!(number(profile, "temp_current_sensor.1:device.1"), 77);
}

#[test]
#[ignore = "needs the rig, PAPI's source and Open MPI"]
fn every_rank_gets_a_profile_with_one_rank_to_a_die() {
    let (rig, program) =
        (Rig::new("mi250x", &["--gpus", "2"]), CProgram::over_papi("tests/papi/profile.c", "libpapi.so"));
    rig.pin(0, &[("average_socket_power", 432)]);
    let events = "amd_smi:::energy:visible=0,amd_smi:::package_energy:visible.0=instant,\
                  amd_smi:::power:visible.0=instant,amd_smi:::package_power:visible.0=instant";
    let mut mpirun = rig.command("mpirun");
    mpirun.args(["--allow-run-as-root", "--oversubscribe", "--mca", "oob_tcp_if_include", "lo", "-n", "2"]);
    stdout_of(
        mpirun
            .arg(program.path())
            .env("SMITAP_GPUS", "local")
            .env("PAPI_EVENTS", events)
            .current_dir(rig.folder()),
    );
    let profiles = profiles(rig.folder());
    let each = |event| profiles.iter().map(|profile| number(profile, event)).collect::<Vec<_>>();
    assert_eq!(each("power:visible.0"), [432_000_000, i64::MIN]);
    assert_eq!(each("package_power:visible.0"), [432_000_000; 2]);
    assert_eq!(each("package_energy:visible.0"), [0; 2]);
    assert_eq!(each("energy:visible=0").len(), 2);
}

#[test]
#[ignore = "needs PAPI's source, and a machine with no AMD GPU"]
fn with_no_gpu_the_component_is_disabled_with_the_reason() {
    let components = stdout_of(Command::new(utility("papi_component_avail")).env_remove("SMITAP_SIM"));
    let (_, ours) = components.split_once("amd_smi").unwrap();
    assert!(ours.lines().nth(1).unwrap().contains("Disabled: no AMD GPU found in /sys"), "{components}");
}
