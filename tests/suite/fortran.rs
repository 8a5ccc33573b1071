//! The Fortran module, compiled by gfortran and run in the rig.

use std::path::Path;
use std::process::Command;

use serde_json::json;
use smitap_tests::{Rig, json_of, static_library, stdout_of, workspace};

use crate::energy::{assert_joules, counters, each, report};

/// Compiles a program with the module, and gives the command that runs it in the node's folder.
fn program(rig: &Rig, source: &Path, flags: &[&str]) -> Command {
    let mut compiler = Command::new("gfortran");
    compiler.current_dir(rig.folder()).args("-std=f2008 -Wall -Wextra -Werror -fcheck=bounds".split(' '));
    compiler.args(flags).arg(workspace().join("ffi/fortran/smitap.f90")).arg(source).arg(static_library());
    stdout_of(compiler.args(["-lpthread", "-ldl", "-lm", "-o", "program"]));
    let mut command = rig.command(rig.folder().join("program"));
    command.current_dir(rig.folder()).env("RIG", workspace().join("tests/rig/rig"));
    command
}

#[test]
#[ignore = "needs the rig and gfortran"]
fn sets_and_regions_give_the_nodes_values_with_either_size_of_integer() {
    for flags in [&["-O2"][..], &["-fdefault-integer-8"]] {
        let rig = Rig::new("mi300x", &["--gpus", "2"]);
        rig.pin(0, &[("curr_socket_power", 432)]);
        let before = counters(&rig)[0];
        let total = json_of(&mut program(&rig, &workspace().join("tests/c/fortran.f90"), flags));
        let regions = &report(&[&rig.folder().join("run.pftrace")])["regions"];
        assert_joules(&total, counters(&rig)[0] - before, 0.01, regions[0]["quality"].as_str().unwrap());
        assert_eq!(
            (each(regions, "name"), each(regions, "count")),
            (json!(["solve", "step"]), json!([1, 2]))
        );
        assert_eq!((&total["count"], &regions[1]["work"]), (&json!(1), &json!(512.0)));
    }
}

#[test]
#[ignore = "needs the rig and gfortran"]
fn the_manuals_example_prints_the_power() {
    let rig = Rig::new("mi300x", &["--gpus", "1"]);
    rig.pin(0, &[("curr_socket_power", 432)]);
    for (_, code) in crate::examples::examples("fortran") {
        std::fs::write(rig.folder().join("main.f90"), code).unwrap();
        let printed = stdout_of(&mut program(&rig, Path::new("main.f90"), &[]));
        assert!(printed.contains("432 W"), "{printed}");
    }
}
