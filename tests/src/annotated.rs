//! Programs that are annotated with roctx or Kokkos, and the library that measures them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use crate::{build, stdout_of, workspace};

/// The annotations library, built once per process: optimised if the caller is.
pub fn annotations_library() -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| build("smitap-annotations", "--lib", "/libsmitap_annotations.so"))
}

/// The compiler's arguments for Debian's `libroctx64`: the header, then the library. The first use downloads it.
pub fn roctx_flags() -> [&'static str; 4] {
    static FLAGS: OnceLock<[String; 3]> = OnceLock::new();
    let [include, folder, run_path] = FLAGS.get_or_init(|| {
        let prefix = stdout_of(Command::new(workspace().join("tests/rig/rig")).arg("roctx"));
        let prefix = prefix.trim_end();
        [format!("-I{prefix}/include"), format!("-L{prefix}/lib"), format!("-Wl,-rpath,{prefix}/lib")]
    });
    [include, folder, run_path, "-lroctx64"]
}
