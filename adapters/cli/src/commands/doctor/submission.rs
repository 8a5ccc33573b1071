//! The file that `doctor --check` leaves: a dump, and after it the results as JSON in comments. It is meant to be sent
//! to strangers, so only what is named here gets into it.

use std::io::Write;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use smitap::Smitap;
use smitap_trace::output::file::PendingFile;

/// Whether a line of a dump is about a process, whose folder is named by its id.
fn is_of_process(line: &str) -> bool {
    let path = line.split(' ').next().unwrap_or_default();
    path.split_once("/proc/").is_some_and(|(_, rest)| rest.starts_with(|first: char| first.is_ascii_digit()))
}

pub(super) struct Submission(PendingFile);

impl Submission {
    /// Writes the dump.
    pub fn begin(mut file: PendingFile, dump: &str) -> Result<Self> {
        let public: String = dump.split_inclusive('\n').filter(|line| !is_of_process(line)).collect();
        let written = file.claim(false).and_then(|file| file.write_all(public.as_bytes()));
        written.with_context(|| format!("cannot write {}", file.path().display()))?;
        Ok(Self(file))
    }

    /// Adds the public parts of `doctor`'s JSON. The library's path may name a user, and a value on which the backends
    /// differ may be a serial number's hash.
    pub fn finish(self, node: &Smitap, report: &Value) -> Result<()> {
        let devices = node.devices().iter().map(|device| {
            json!({"device": device.index, "name": device.name, "arch": device.arch, "partition": device.partition})
        });
        let differences =
            report["backends"]["differences"].as_array().into_iter().flatten().map(|difference| {
                let event = difference["event"].as_str().unwrap_or_default();
                let is_private = event.ends_with("_hash") || event.ends_with("_id");
                if is_private {
                    json!({"event": event, "device": difference["device"]})
                } else {
                    difference.clone()
                }
            });
        let results = json!({
            "version": env!("CARGO_PKG_VERSION"),
            "kernel": rustix::system::uname().release().to_string_lossy(),
            "driver": report["driver"]["version"],
            "library": report["library"]["version"],
            "source": node.source().name(),
            "simulated": report["simulated"],
            "devices": Vec::from_iter(devices),
            "tables": report["tables"],
            "measured": report["measured"],
            "backends": {"compared": report["backends"]["compared"], "differences": Vec::from_iter(differences)},
            "checks": report["checks"],
        });
        let comments: String = format!("{results:#}").lines().map(|line| format!("# {line}\n")).collect();
        let Self(mut file) = self;
        let written = file.write_all(comments.as_bytes()).and_then(|()| file.finish());
        written.with_context(|| format!("cannot write {}", file.path().display()))
    }
}
