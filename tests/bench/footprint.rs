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
    for (archive, megabytes) in [("libsmitap.a", 1.2), ("libsmitap-lite.a", 0.7)] {
        let reads = workspace().join("tests/bench/footprint.c");
        let added = (linked_bytes(&reads, prefix, archive) - linked_bytes(&empty, prefix, archive)) / 1e6;
        let what = format!("{archive} adds to a program that reads one set");
        ratio(&what, &format!("{added:.3} MB"), added, "1 MB", Target::AtMost(megabytes));
    }
}
