//! The C API, from C, on simulated nodes.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use smitap_tests::{CProgram, Rig, static_library, stdout_of, workspace};

use crate::energy::counters;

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

#[test]
fn a_tool_gets_the_jobs_gpus_units_every_frame_and_the_regions() {
    let program = CProgram::new("tests/c/tools.c");
    for scenario in ["job_gpus", "units", "long_history", "waits", "region_list"] {
        stdout_of(program.simulated("mi300x:4").arg(scenario));
    }
}

/// Runs a C++ program under the leak checker, on a simulated node of which the job has the devices 3 and 1.
fn run_cpp(source: &Path, standard: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("program");
    let mut compiler = Command::new("c++");
    compiler
        .args("-Wall -Wextra -Wshadow -Werror -pedantic -fsanitize=leak -Iffi/include".split(' '))
        .arg(standard);
    compiler.arg(source).arg(static_library()).args(["-lpthread", "-ldl", "-lm", "-o"]).arg(&program);
    stdout_of(compiler.current_dir(workspace()));
    stdout_of(Command::new(program).env("SMITAP_SIM", "mi300x:4").env("SMITAP_GPUS", "3,1"))
}

#[test]
fn the_cpp_handles_free_what_they_own_and_a_region_ends_with_its_scope() {
    run_cpp(Path::new("tests/c/classes.cpp"), "-std=c++11");
}

#[test]
fn the_manuals_cpp_example_prints_the_power_and_its_region() {
    let page = std::fs::read_to_string(workspace().join("docs/reference/c-api.md")).unwrap();
    let (code, _) = page.split_once("```cpp\n").unwrap().1.split_once("```").unwrap();
    let source = tempfile::Builder::new().suffix(".cpp").tempfile().unwrap();
    std::fs::write(&source, code).unwrap();
    let printed = run_cpp(source.path(), "-std=c++20");
    assert!(printed.contains(" W\nsolve: "), "{printed}");
}

#[test]
#[ignore = "needs the rig"]
fn the_example_profiler_charges_exactly_the_counters_rise() {
    let (rig, program) = (Rig::new("mi300x", &["--gpus", "1"]), CProgram::new("ffi/examples/profiler.c"));
    let before = counters(&rig)[0];
    let mut child = rig.command(program.path()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    for _ in 0..3 {
        // It is more than a pipe holds, so the program is at work by the time that it has been written.
        child.stdin.as_mut().unwrap().write_all(&vec![7; 1 << 20]).unwrap();
        rig.advance(0.5);
    }
    let printed = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    let joules =
        printed.lines().filter_map(|line| line.strip_suffix(" J")?.split_once(' ')?.1.parse::<f64>().ok());
    let (charged, rise) = (joules.sum::<f64>(), counters(&rig)[0] - before);
    assert!(rise > 600.0 && (charged - rise).abs() < 1e-3, "{printed} for {rise} J");
}

#[test]
#[ignore = "needs the rig"]
fn a_name_without_a_qualifier_means_hips_first_gpu_also_without_a_mask() {
    let rig = Rig::new("mi300x", &["--gpus", "2"]);
    let files =
        [2, 3].map(|node| rig.folder().join(format!("sys/class/kfd/kfd/topology/nodes/{node}/properties")));
    let texts = files.each_ref().map(|file| std::fs::read(file).unwrap());
    files.iter().zip(texts.iter().rev()).for_each(|(file, text)| std::fs::write(file, text).unwrap());
    stdout_of(rig.command(CProgram::new("tests/c/tools.c").path()).arg("first_gpu"));
}
