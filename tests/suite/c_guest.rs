//! The library in a host that closes its descriptors, or gives it little stack.

use smitap_tests::{CProgram, Rig, stdout_of, workspace};

#[test]
#[ignore = "needs the rig"]
fn reads_go_on_and_the_hosts_files_are_left_alone_whatever_it_closes() {
    let (rig, program) = (Rig::new("mi300x", &["--gpus", "2"]), CProgram::new("tests/c/descriptors.c"));
    (0..2).for_each(|gpu| rig.pin(gpu, &[("average_gfx_activity", 10 + gpu as i64)]));
    for source in ["sysfs", "amdsmi"] {
        for scenario in
            ["closed", "replaced", "sampled", "low_numbers_stay_free", "low_limit", "second_thread"]
        {
            stdout_of(rig.command(program.path()).arg(scenario).env("SMITAP_SOURCE", source));
        }
    }
}

#[test]
fn input_at_its_limits_fits_a_stack_of_64_kb() {
    let (program, folder) = (CProgram::new("tests/c/stack.c"), tempfile::tempdir().unwrap());
    for scenario in ["definitions", "formulas", "files", "whole_node"] {
        stdout_of(program.simulated("mi300x:2").current_dir(&folder).arg(scenario));
    }
    let dump = workspace().join("tests/data/version-1.dump");
    stdout_of(program.simulated(dump.to_str().unwrap()).current_dir(&folder).arg("whole_node"));
}

/// Regions over the source `amdsmi` fit only an optimised build, which `.ci/checks/install.sh` tries.
#[test]
#[ignore = "needs the rig"]
fn both_backends_fit_a_stack_of_64_kb() {
    let (rig, program) = (Rig::new("mi300x", &["--gpus", "2"]), CProgram::new("tests/c/stack.c"));
    stdout_of(rig.command(program.path()).current_dir(rig.folder()).arg("whole_node"));
}
