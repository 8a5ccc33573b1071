//! The C API, from C, on simulated nodes.

use std::process::Command;

use smitap_tests::{CProgram, static_library, stdout_of, workspace};

#[test]
fn every_call_works_and_refuses_bad_input_in_silence() {
    let program = CProgram::new("tests/c/api.c");
    let scenarios =
        "devices options derived decoders codec events life_cycle writes missing_values history bad_input";
    for scenario in scenarios.split(' ') {
        let output = program.simulated("mi300x").arg(scenario).output().unwrap();
        let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success() && printed.is_empty(), "{scenario}: {}\n{printed}", output.status);
    }
}

#[test]
fn the_example_reads_both_ways() {
    let printed = stdout_of(&mut CProgram::new("ffi/examples/read.c").simulated("mi300x"));
    let shape: String = printed.chars().filter(|c| !c.is_ascii_digit()).collect();
    assert_eq!(shape, "direct:  W\ndirect:  degC\nsampled:  W\nsampled:  degC\n");
}

#[test]
fn the_shared_library_exports_the_headers_functions_and_nothing_else() {
    let library = static_library().with_file_name("libsmitap_ffi.so");
    let symbols =
        stdout_of(Command::new("nm").args(["-D", "--defined-only", "--format=just-symbols"]).arg(library));
    let mut exported: Vec<_> = symbols.lines().collect();
    let header = std::fs::read_to_string(workspace().join("ffi/include/smitap.h")).unwrap();
    let mut declared: Vec<_> = header
        .lines()
        .filter(|line| line.starts_with(char::is_alphabetic))
        .filter_map(|line| line.split_once('(')?.0.rsplit([' ', '*']).next())
        .collect();
    exported.sort_unstable();
    declared.sort_unstable();
    assert_eq!(exported, declared);
    assert!(exported.iter().all(|name| name.starts_with("smitap_")));
}

#[test]
fn a_sampled_read_through_dlopen_allocates_nothing_even_to_fail() {
    let library = static_library().with_file_name("libsmitap_ffi.so");
    stdout_of(CProgram::new("tests/c/loaded.c").simulated("mi300x:1").arg(library));
}

#[test]
fn the_header_is_c99_and_cpp17() {
    for (compiler, language, standard) in [("cc", "c", "-std=c99"), ("c++", "c++", "-std=c++17")] {
        let flags = [standard, "-Wall", "-Wextra", "-Werror", "-pedantic", "-fsyntax-only", "-Iffi/include"];
        let sources = ["-x", language, "ffi/examples/read.c", "tests/c/outside/main.c"];
        stdout_of(Command::new(compiler).current_dir(workspace()).args(flags).args(sources));
    }
}
