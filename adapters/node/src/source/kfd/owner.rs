//! What `/proc` says about a process that uses a GPU.

use super::Process;
use crate::os::files::Files;

/// Who runs a process, and what. The process chooses its own names, so they may hold any character.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Owner {
    /// The program's name as the kernel keeps it, in at most 15 bytes.
    pub command: String,
    /// Its arguments with blanks between them, up to 4 KiB. A process that is ending has none.
    pub command_line: String,
    /// Its real user id.
    pub uid: Option<u32>,
}

/// None unless it is certain which process of `/proc` this is, and that one still runs.
pub(crate) fn owner(files: &Files, process: &Process) -> Option<Owner> {
    let pid = process.pid?;
    let text =
        |name| Some(String::from_utf8_lossy(&files.read(&format!("/proc/{pid}/{name}")).ok()?).into_owned());
    let uid = |status: String| {
        status.lines().find_map(|line| line.strip_prefix("Uid:"))?.split_whitespace().next()?.parse().ok()
    };
    let command = text("comm")?;
    Some(Owner {
        command: command.strip_suffix('\n').unwrap_or(&command).into(),
        command_line: text("cmdline").unwrap_or_default().trim_end_matches('\0').replace('\0', " "),
        uid: text("status").and_then(uid),
    })
}
