//! Linking the static library changes nothing else in a program.

use std::path::Path;
use std::process::Command;

use smitap_tests::{CProgram, static_library, stdout_of, workspace};

/// The global symbols that a file defines, other than smitap's.
fn foreign_symbols(table: &str, file: &Path) -> Vec<String> {
    let listed =
        stdout_of(Command::new("nm").args([table, "--defined-only", "--format=just-symbols"]).arg(file));
    assert!(listed.lines().any(|name| name == "smitap_open"), "{listed}");
    listed.lines().filter(|name| !name.starts_with("smitap_")).map(Into::into).collect()
}

#[test]
fn only_smitaps_functions_are_global() {
    assert_eq!(foreign_symbols("--extern-only", static_library()), [""; 0]);
}

#[test]
fn libm_gives_the_same_bits_and_errors_with_and_without_smitap() {
    let folder = tempfile::tempdir().unwrap();
    let alone = folder.path().join("alone");
    stdout_of(
        Command::new("cc")
            .current_dir(workspace())
            .args(["-fno-builtin", "tests/c/maths.c", "-lm", "-o"])
            .arg(&alone),
    );
    let linked = CProgram::with_flags("tests/c/maths.c", &["-fno-builtin", "-DWITH_SMITAP"]);
    let (expected, found) =
        (stdout_of(&mut Command::new(alone)), stdout_of(&mut linked.simulated("mi300x:1")));
    assert_eq!(expected.lines().count(), found.lines().count());
    assert_eq!(expected.lines().zip(found.lines()).find(|(expected, found)| expected != found), None);
}

#[test]
fn a_program_links_a_second_rust_library_before_or_after_it() {
    let folder = tempfile::tempdir().unwrap();
    let [source, other, main] = ["other.rs", "libother.a", "main.c"].map(|name| folder.path().join(name));
    let unwinds = r#"#[no_mangle] pub extern "C" fn other() -> bool {
        std::panic::catch_unwind(|| std::panic::resume_unwind(Box::new(()))).is_err()
    }"#;
    let calls_both = "#include <smitap.h>
        bool other(void);
        int main(void) { smitap *node; return smitap_open(NULL, &node) || !other(); }";
    std::fs::write(&source, unwinds).unwrap();
    std::fs::write(&main, calls_both).unwrap();
    // With link-time optimisation the library's own object defines the symbols of Rust's runtime.
    let mut rustc = Command::new(Path::new(env!("CARGO")).with_file_name("rustc"));
    stdout_of(rustc.args(["--crate-type=staticlib", "-Clto", "-o"]).arg(&other).arg(source));
    let (ours, other) = (static_library().to_str().unwrap(), other.to_str().unwrap());
    for order in [[ours, other], [other, ours]] {
        stdout_of(&mut CProgram::with_flags(main.to_str().unwrap(), &order).simulated("mi300x:1"));
    }
}

#[test]
fn a_plugin_exports_nothing_of_smitaps_dependencies() {
    let plugin = CProgram::with_flags("ffi/examples/read.c", &["-shared", "-fPIC"]);
    assert_eq!(foreign_symbols("--dynamic", plugin.path()), ["main"]);
}

#[test]
fn a_plugin_with_the_manuals_flags_hides_smitap_and_goes_on_sampling_after_dlclose() {
    let flags = ["-DPLUGIN", "-shared", "-fPIC", "-Wl,-z,nodelete", "-Wl,--exclude-libs,ALL"];
    let plugin = CProgram::with_flags("tests/c/plugin.c", &flags);
    stdout_of(CProgram::new("tests/c/plugin.c").simulated("mi300x:1").arg(plugin.path()));
}

#[test]
fn only_a_program_with_regions_links_the_recorder() {
    let has_recorder = |source| {
        let program = CProgram::new(source);
        stdout_of(Command::new("nm").arg("--demangle").arg(program.path())).contains("smitap_trace::recorder")
    };
    assert_eq!(
        ["tests/bench/footprint.c", "tests/bench/footprint_regions.c"].map(has_recorder),
        [false, true]
    );
}
