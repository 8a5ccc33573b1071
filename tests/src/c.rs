//! C programs over the static library.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use tempfile::TempDir;

use crate::{build, stdout_of, workspace};

/// The sealed `libsmitap.a`, built once per process: optimised if the caller is. `libsmitap_ffi.so` is beside it.
pub fn static_library() -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| sealed(&build("smitap-ffi", "--lib", "/libsmitap_ffi.a"), "libsmitap.a"))
}

/// Seals an archive of cargo's under this name, unless that has been done: a new file would relink PAPI.
fn sealed(archive: &Path, name: &str) -> PathBuf {
    let (script, sealed) = (workspace().join("ffi/seal.sh"), archive.with_file_name(name));
    let changed = |file: &Path| file.metadata().and_then(|file| file.modified()).ok();
    if changed(&sealed) <= changed(archive).max(changed(&script)) {
        stdout_of(Command::new(script).arg(archive).arg(&sealed));
    }
    sealed
}

/// The `src` folder of Debian's PAPI, built once per process with `adapters/papi` over [`static_library`].
pub fn papi() -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| {
        let mut script = Command::new(workspace().join("tests/papi/build.sh"));
        // Debug and release share the folder, so that PAPI itself is compiled once.
        script.arg(static_library()).arg(static_library().with_file_name("../papi"));
        stdout_of(&mut script).trim_end().into()
    })
}

/// An executable, which goes when this is dropped. Compile it outside the rig, and run it in or out.
pub struct CProgram {
    path: PathBuf,
    _folder: TempDir,
}

impl CProgram {
    /// Compiles a file of the workspace, such as `tests/c/api.c`, as C11 with warnings as errors.
    #[track_caller]
    pub fn new(source: &str) -> Self {
        Self::with_flags(source, &[])
    }

    /// As [`new`](Self::new), with more arguments for the compiler.
    #[track_caller]
    pub fn with_flags(source: &str, flags: &[&str]) -> Self {
        let library = static_library().to_str().expect("a path in UTF-8");
        Self::compile(source, &[flags, &["-Iffi/include", library, "-lpthread", "-ldl", "-lm"]].concat())
    }

    /// Compiles a file against [`papi`]'s `libpapi.a` or `libpapi.so`, with OpenMP and no flag for smitap.
    #[track_caller]
    pub fn over_papi(source: &str, library: &str) -> Self {
        let papi = papi().display();
        let flags = [format!("-I{papi}"), format!("{papi}/{library}"), format!("-Wl,-rpath,{papi}")];
        Self::compile(source, &[&flags[0], &flags[1], &flags[2], "-lpfm", "-fopenmp"])
    }

    #[track_caller]
    fn compile(source: &str, flags: &[&str]) -> Self {
        let folder = tempfile::Builder::new().prefix("smitap-c-").tempdir().expect("a temporary folder");
        let path = folder.path().join(Path::new(source).file_stem().expect("a file's name"));
        stdout_of(
            Command::new("cc")
                .current_dir(workspace())
                .args(["-std=c11", "-D_GNU_SOURCE", "-O2", "-g", "-Wall", "-Wextra", "-Werror"])
                .arg(source)
                .args(flags)
                .args(["-Wl,--gc-sections", "-o"])
                .arg(&path),
        );
        Self { path, _folder: folder }
    }

    /// The executable, for [`Rig::command`](crate::Rig::command).
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A command that runs it on a simulated node, such as `mi250x:4`.
    pub fn simulated(&self, model: &str) -> Command {
        let mut command = Command::new(&self.path);
        command.env("SMITAP_SIM", model).env_remove("SMITAP_SOURCE");
        command
    }
}
