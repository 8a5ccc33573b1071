//! Helpers for the tests and benchmarks that cross crates. They panic on any failure, with its cause.

mod allocations;
mod annotated;
mod c;
mod intercept;
pub mod loads;
mod nodes;
mod noisy;
mod noisy_trace;
mod perfetto;
mod process;
mod rig;
mod samplers;
mod server;
mod steps;
mod terminal;
pub mod traces;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

pub use allocations::{Counting, allocated_by_all, allocations};
pub use annotated::{annotations_library, roctx_flags};
pub use c::{CProgram, papi, static_library};
pub use intercept::{Ruling, Syscall, intercept};
pub use nodes::{BACKENDS, STANDARD_EVENTS, eventually, opened, read_once, simulated, standard_set};
pub use noisy::NoisyNode;
pub use noisy_trace::NoisyTrace;
pub use perfetto::{perfetto_rows, perfetto_tracks};
pub use process::{Background, data_pages, heed_signals, json_of, stdout_of};
pub use rig::Rig;
pub use samplers::{Watcher, segments};
pub use server::{Server, exchange, http_get, series_values};
pub use steps::{Step, steps_in};
pub use terminal::Terminal;
pub use traces::write_steady_trace;

const RECORDINGS: &str = "../shared/recordings";

/// The root of the workspace.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("tests/ is inside the workspace")
}

/// Whether this clone has the recordings. A folder that `SMITAP_RECORDINGS` names must exist.
pub fn has_recordings() -> bool {
    std::env::var_os("SMITAP_RECORDINGS").is_some() || workspace().join(RECORDINGS).exists()
}

/// The folder of data from real GPUs: `SMITAP_RECORDINGS`, or `../shared/recordings` beside the workspace.
pub fn recordings() -> PathBuf {
    let folder =
        std::env::var_os("SMITAP_RECORDINGS").map_or_else(|| workspace().join(RECORDINGS), PathBuf::from);
    folder.canonicalize().unwrap_or_else(|error| panic!("no recordings at {}: {error}", folder.display()))
}

/// The `smitap` command, built once per process: optimised if the caller is.
pub fn smitap_bin() -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| build("smitap-cli", "--bins", "/smitap"))
}

/// The `smitap` crate as `rustc` takes it.
pub fn rust_library() -> PathBuf {
    build("smitap", "--lib", "/libsmitap.rlib")
}

/// Builds a package's `--lib` or `--bins`, optimised if the caller is, and returns its product whose path has this ending.
fn build(package: &str, targets: &str, ending: &str) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(workspace());
    cargo.args(["build", "--quiet", targets, "--message-format=json-render-diagnostics"]);
    if cfg!(debug_assertions) {
        // With the whole workspace's features, the libraries that the tests were built with are used again.
        cargo.arg("--workspace");
    } else {
        // The profiles and the flags are those of install.sh.
        let library = ("CARGO_BUILD_RUSTFLAGS", "-Cforce-frame-pointers=yes");
        match package {
            "smitap-ffi" => cargo.envs([library]).args(["--profile", "library", "--features", "sealed"]),
            "smitap-annotations" => cargo.envs([library]).args(["--profile", "library"]),
            _ => cargo.arg("--release"),
        };
        cargo.args(["--package", package]);
    }
    stdout_of(&mut cargo)
        .lines()
        .filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok())
        .flat_map(|message| message["filenames"].as_array().cloned().unwrap_or_default())
        .find_map(|file| file.as_str().filter(|file| file.ends_with(ending)).map(PathBuf::from))
        .expect("cargo names the files that it built")
}
