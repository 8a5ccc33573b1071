//! Debian's PAPI, built with `adapters/papi`, in the rig.

use std::process::Command;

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

#[test]
#[ignore = "needs PAPI's source, and a machine with no AMD GPU"]
fn with_no_gpu_the_component_is_disabled_with_the_reason() {
    let components = stdout_of(Command::new(utility("papi_component_avail")).env_remove("SMITAP_SIM"));
    let (_, ours) = components.split_once("amd_smi").unwrap();
    assert!(ours.lines().nth(1).unwrap().contains("Disabled: no AMD GPU found in /sys"), "{components}");
}
