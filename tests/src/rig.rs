//! Nodes of `tests/rig`: the real AMD SMI library over a made-up or recorded `/sys`.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use serde_json::Value;
use tempfile::TempDir;

use crate::{Background, json_of, smitap_bin, stdout_of, workspace};

/// Set in a test that [`Rig::inside`] started again: the node's folder, and the call that is to run.
const NODE: &str = "SMITAP_RIG_NODE";
const CALL: &str = "SMITAP_RIG_CALL";

/// One node, in a temporary folder that goes with it.
pub struct Rig {
    folder: PathBuf,
    _temporary: Option<TempDir>,
}

fn rig_command(name: &str) -> Command {
    let mut command = Command::new(workspace().join("tests/rig/rig"));
    command.arg(name);
    command
}

impl Rig {
    /// The folder that holds AMD SMI's `bin`, `include` and `lib`. The first use on a machine downloads it.
    pub fn prefix() -> &'static Path {
        static PREFIX: OnceLock<PathBuf> = OnceLock::new();
        PREFIX.get_or_init(|| stdout_of(&mut rig_command("setup")).trim_end().into())
    }

    /// Writes a node. `model` is `mi300x`, `mi210`, `mi250x` or the folder of a recorded card, and
    /// `options` are those of `rig node`, such as `["--gpus", "2", "--partition", "CPX"]`.
    pub fn new(model: impl AsRef<OsStr>, options: &[&str]) -> Self {
        let temporary = tempfile::Builder::new().prefix("smitap-rig-").tempdir().expect("a temporary folder");
        stdout_of(rig_command("node").arg(model).arg(temporary.path()).args(options));
        Self { folder: temporary.path().into(), _temporary: Some(temporary) }
    }

    /// Runs `body` in a process that sees a new node as `/sys` and `/dev`, so that it can use the Rust API.
    ///
    /// Call it from a `#[test]`'s own thread: that test is started again inside the node, where this
    /// call runs `body`. A test may make several calls with different arguments, in a loop for example.
    /// What the test does outside `body` happens in both processes.
    #[track_caller]
    pub fn inside(model: impl AsRef<OsStr>, options: &[&str], body: impl FnOnce(&Rig)) {
        let call = format!("{} {:?} {options:?}", std::panic::Location::caller(), model.as_ref());
        let finished = format!("finished inside the rig: {call}");
        if let Some(node) = Self::current() {
            if env::var(CALL).is_ok_and(|wanted| wanted == call) {
                body(&node);
                println!("{finished}");
            }
            return;
        }
        let thread = std::thread::current();
        let test = thread.name().expect("the test harness names its threads");
        let output = stdout_of(
            Self::new(model, options)
                .command(env::current_exe().expect("the test's executable"))
                .args([test, "--exact", "--include-ignored", "--nocapture"])
                .env(CALL, &call)
                .env("SMITAP_RIG_OWN_IPC", "1"),
        );
        // The harness also succeeds when no test has that name.
        assert!(output.contains(&finished), "{test} did not run inside the rig:\n{output}");
    }

    /// The node that this process runs in, if [`Rig::command`] started it.
    pub fn current() -> Option<Self> {
        env::var_os(NODE).map(|folder| Self { folder: folder.into(), _temporary: None })
    }

    /// The node's folder, which holds its `sys` and `dev`.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// A command that runs `program` inside the node; add its arguments.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        if Self::current().is_some_and(|node| node.folder == self.folder) {
            return Command::new(program);
        }
        Self::prefix();
        let mut command = self.subcommand("run");
        command.arg("--").arg(program).env(NODE, &self.folder);
        command
    }

    /// A command that runs `smitap` inside the node.
    pub fn smitap(&self) -> Command {
        self.command(smitap_bin())
    }

    /// Moves the node's clock forward at once.
    pub fn advance(&self, seconds: f64) {
        stdout_of(self.subcommand("advance").arg(seconds.to_string()));
    }

    /// Keeps the node's clock in real time, in steps of `every` seconds, until the result is dropped.
    #[must_use = "the clock stops when this is dropped"]
    pub fn advance_in_background(&self, every: f64) -> Background {
        Background::spawn(self.subcommand("advance").args(["3600", "--every", &every.to_string()]))
    }

    /// Holds fields of one GPU's `gpu_metrics` at the given values; -1 is all ones, "not supported".
    pub fn pin(&self, gpu: usize, fields: &[(&str, i64)]) {
        let assignments = fields.iter().map(|(name, value)| format!("{name}={value}"));
        stdout_of(self.subcommand("pin").arg(gpu.to_string()).args(assignments));
    }

    /// What the node holds now: an array of `{"address", "sysfs", "gpu_metrics": {FIELD: value}}`.
    pub fn show(&self) -> Value {
        json_of(&mut self.subcommand("show"))
    }

    /// The PCI device folder of the node's `gpu`th GPU, as a path that works outside the node too.
    pub fn gpu_folder(&self, gpu: usize) -> PathBuf {
        let bound =
            std::fs::read_dir(self.folder.join("sys/bus/pci/drivers/amdgpu")).expect("the node has GPUs");
        let mut devices: Vec<_> = bound.map(|entry| entry.expect("a readable folder").path()).collect();
        devices.sort();
        devices[gpu].canonicalize().expect("the link leads to the device")
    }

    fn subcommand(&self, name: &str) -> Command {
        let mut command = rig_command(name);
        command.arg(&self.folder);
        command
    }
}
