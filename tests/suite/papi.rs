//! Debian's PAPI, built with `adapters/papi`, in the rig.

use std::path::Path;
use std::process::Command;

use serde_json::Value;
use smitap_tests::{CProgram, Rig, papi, stdout_of};

fn utility(name: &str) -> std::path::PathBuf {
    papi().join("utils").join(name)
}

#[test]
#[ignore = "needs the rig and PAPI's source"]
fn a_papi_program_reads_true_values_through_either_library() {
    let rig = Rig::new("mi300x", &["--gpus", "2"]);
    rig.pin(1, &[("curr_socket_power", 432), ("temperature_hotspot", 77), ("energy_accumulator", 5 << 16)]);
    let names = ["power_current", "temp_current_sensor=1", "energy_consumed"];
    for (library, source) in [("libpapi.a", "auto"), ("libpapi.so", "amdsmi")] {
        let program = CProgram::over_papi("tests/papi/program.c", library);
        let mut command = rig.command(program.path());
        command.arg("values").args(names.map(|name| format!("amd_smi:::{name}:device=1")));
        assert_eq!(stdout_of(command.env("SMITAP_SOURCE", source)), "432\n77\n5000000\n");
    }
}

#[test]
#[ignore = "needs the rig and PAPI's source"]
fn names_life_cycle_conflicts_writes_and_missing_values_are_as_papi_expects() {
    let (rig, program) =
        (Rig::new("mi300x", &["--gpus", "2"]), CProgram::over_papi("tests/papi/program.c", "libpapi.a"));
    stdout_of(&mut rig.command(program.path()));
    stdout_of(program.simulated("mi300x:1").arg("rate"));
    stdout_of(rig.command(program.path()).arg("missing").arg(rig.gpu_folder(0).join("mem_info_vram_used")));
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

/// The values of the one region in each profile that the high-level API left in `folder`, by rank.
fn profiles(folder: &Path) -> Vec<Value> {
    let files = folder.join("papi_hl_output").read_dir().unwrap();
    let mut files: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    files.sort();
    let parse = |file| serde_json::from_slice::<Value>(&std::fs::read(file).unwrap()).unwrap();
    files.iter().map(|file| parse(file)["threads"]["0"]["regions"]["0"].clone()).collect()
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
    mpirun.args(["sh", "-c", "ROCR_VISIBLE_DEVICES=$OMPI_COMM_WORLD_LOCAL_RANK exec $0"]).arg(program.path());
    stdout_of(mpirun.env("PAPI_EVENTS", events).current_dir(rig.folder()));
    let profiles = profiles(rig.folder());
    let each = |event| profiles.iter().map(|profile| number(profile, event)).collect::<Vec<_>>();
    assert_eq!(each("power:visible.0"), [432_000_000, i64::MIN]);
    assert_eq!(each("package_power:visible.0"), [432_000_000; 2]);
    assert!(each("package_energy:visible.0").iter().all(|energy| *energy >= 0));
    assert_eq!(each("energy:visible=0").len(), 2);
}

#[test]
#[ignore = "needs PAPI's source, and a machine with no AMD GPU"]
fn with_no_gpu_the_component_is_disabled_with_the_reason() {
    let components = stdout_of(Command::new(utility("papi_component_avail")).env_remove("SMITAP_SIM"));
    let (_, ours) = components.split_once("amd_smi").unwrap();
    assert!(ours.lines().nth(1).unwrap().contains("Disabled: no AMD GPU found in /sys"), "{components}");
}
