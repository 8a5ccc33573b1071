//! What the installed archives add to a program.

use std::path::Path;
use std::process::Command;

use smitap_tests::{stdout_of, workspace};

use crate::measure::{Target, ratio};

/// The bytes of a stripped program, which is linked as the manual says.
fn linked_bytes(source: &Path, prefix: &Path, archive: &str) -> f64 {
    let program = prefix.join("program");
    let mut cc = Command::new("cc");
    cc.args(["-O2", "-s", "-Wl,--gc-sections", "-I"]).arg(prefix.join("include")).arg(source);
    stdout_of(
        cc.arg(prefix.join("lib").join(archive)).args(["-lpthread", "-ldl", "-lm", "-o"]).arg(&program),
    );
    program.metadata().expect("the program").len() as f64
}

pub fn archives() {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let prefix = folder.path();
    stdout_of(Command::new(workspace().join("install.sh")).arg(prefix));
    let empty = prefix.join("empty.c");
    std::fs::write(&empty, "int main(void) { return 0; }").expect("a file");
    for (archive, program, what, megabytes) in [
        ("libsmitap.a", "footprint.c", "reads one set", 1.0),
        ("libsmitap.a", "footprint_regions.c", "has regions", 1.65),
        ("libsmitap-lite.a", "footprint.c", "reads one set", 0.7),
    ] {
        let source = workspace().join("tests/bench").join(program);
        let added = (linked_bytes(&source, prefix, archive) - linked_bytes(&empty, prefix, archive)) / 1e6;
        let what = format!("{archive} adds to a program that {what}");
        ratio(&what, &format!("{added:.3} MB"), added, "1 MB", Target::AtMost(megabytes));
    }
}
