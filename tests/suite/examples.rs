//! Runs the examples in the README and the docs, and those of the released manual, in the rig.
//!
//! A block marked `sh checkout` builds or installs. The scripts in `.ci/checks` run those.
//! One marked `sh hardware` needs a GPU that really runs.

use std::collections::HashSet;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use smitap_tests::{CProgram, Rig, recordings, smitap_bin, stdout_of};

use crate::manual;
use crate::released::releases;

/// The page and the text of each block in a language.
pub fn examples(language: &str) -> Vec<(PathBuf, String)> {
    let pages = manual::pages().into_iter().chain(releases().map(|folder| folder.join("examples.md")));
    let blocks = |page: PathBuf| {
        let text = std::fs::read_to_string(&page).unwrap();
        let fenced = text.split("\n```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
        fenced
            .filter(|(tag, _)| *tag == language)
            .map(|(_, code)| (page.clone(), format!("{code}\n")))
            .collect::<Vec<_>>()
    };
    let mut seen = HashSet::new();
    let found: Vec<_> = pages.flat_map(blocks).filter(|(_, code)| seen.insert(code.clone())).collect();
    assert!(!found.is_empty(), "no example in {language}");
    found
}

/// The recorded files that examples name, and where they are among rocprofiler's recordings.
const RECORDED: [(&str, &str); 3] = [
    ("counter_defs.yaml", "counter_defs.yaml"),
    ("gfx908", "gfx908"),
    ("workloads/vcopy/MI100", "vcopy-mi100"),
];

fn names_a_recording(script: &str) -> bool {
    RECORDED.iter().any(|(name, _)| script.contains(name))
}

/// A node whose folder holds the program that the examples measure.
fn stage() -> Rig {
    let rig = Rig::new("mi300x", &["--gpus", "2"]);
    symlink("/bin/true", rig.folder().join("app")).unwrap();
    rig
}

fn shell(rig: &Rig, script: &str) -> Command {
    let path = format!("{}:{}", smitap_bin().parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut command = rig.command("bash");
    command
        .args(["-ec", &format!("trap 'jobs -p | xargs -r kill' EXIT\n{script}")])
        .current_dir(rig.folder())
        .env("PATH", path);
    command.envs([
        ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
        ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
        ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
        ("OMPI_MCA_oob_tcp_if_include", "lo"),
        ("no_proxy", "127.0.0.1"),
    ]);
    command
}

/// Runs the shell examples that name a recording, or those that name none.
fn run_shell_examples(rig: &Rig, recorded: bool) {
    let chosen = |language| {
        examples(language).into_iter().filter(move |(_, code)| names_a_recording(code) == recorded)
    };
    for (_, script) in chosen("sh") {
        stdout_of(&mut shell(rig, &script));
    }
    for (page, transcript) in chosen("console") {
        let (typed, shown) = transcript.trim_start_matches("$ ").split_once('\n').unwrap();
        let printed =
            String::from_utf8(shell(rig, &format!("{typed} 2>&1")).output().unwrap().stdout).unwrap();
        for line in shown.lines().filter(|line| *line != "...") {
            assert!(printed.contains(line), "{}: {line:?} is not in\n{printed}", page.display());
        }
    }
}

#[test]
#[ignore = "needs the rig and the recordings"]
fn examples_over_rocprofilers_files_succeed() {
    let rig = stage();
    std::fs::create_dir_all(rig.folder().join("workloads/vcopy")).unwrap();
    for (name, file) in RECORDED {
        symlink(recordings().join("rocprofiler").join(file), rig.folder().join(name)).unwrap();
    }
    run_shell_examples(&rig, true);
}

#[test]
#[ignore = "needs the rig, Open MPI and curl"]
fn shell_examples_succeed_and_print_what_the_page_shows() {
    let rig = stage();
    run_shell_examples(&rig, false);
    for (_, definitions) in examples("toml") {
        std::fs::write(rig.folder().join("events.toml"), definitions).unwrap();
        stdout_of(&mut shell(&rig, "smitap read --all --definitions events.toml"));
    }
}

#[test]
#[ignore = "needs the rig"]
fn c_examples_compile_and_succeed() {
    let rig = stage();
    for (_, code) in examples("c") {
        let file = rig.folder().join("example.c");
        std::fs::write(&file, &code).unwrap();
        let program = if code.contains("int main(") {
            CProgram::new(file.to_str().unwrap())
        } else {
            CProgram::with_flags("tests/c/example.c", &["-Wno-unused", &format!("-DEXAMPLE={file:?}")])
        };
        stdout_of(&mut rig.command(program.path()));
    }
}

#[test]
#[ignore = "needs the rig"]
fn rust_examples_compile_and_succeed() {
    let (rig, library) = (stage(), smitap_tests::rust_library());
    for (_, mut code) in examples("rust") {
        if !code.contains("fn main(") {
            code = format!("fn main() -> Result<(), Box<dyn std::error::Error>> {{\n{code}Ok(())\n}}");
        }
        let (file, program) = (rig.folder().join("example.rs"), rig.folder().join("example"));
        std::fs::write(&file, code).unwrap();
        let mut rustc = Command::new(Path::new(env!("CARGO")).with_file_name("rustc"));
        rustc.args(["--edition=2024", "-Dwarnings", &format!("--extern=smitap={}", library.display())]);
        stdout_of(rustc.arg("-L").arg(library.with_file_name("deps")).arg(&file).arg("-o").arg(&program));
        stdout_of(&mut rig.command(program));
    }
}
