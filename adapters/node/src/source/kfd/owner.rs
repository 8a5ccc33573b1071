//! What `/proc` says about a process that uses a GPU.

use super::Process;
use crate::os::files::{Files, PAGE};
use crate::os::launchers::JOB_IDS;

/// A process's variables are searched up to this size.
const MAX_ENVIRONMENT_BYTES: usize = 1 << 20;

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
    /// The scheduler's job that it belongs to.
    pub job: Option<String>,
}

fn text(files: &Files, pid: u32, name: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&files.read(&format!("/proc/{pid}/{name}")).ok()?).into_owned())
}

/// A process's real user id.
pub(super) fn uid(files: &Files, pid: u32) -> Option<u32> {
    let status = text(files, pid, "status")?;
    status.lines().find_map(|line| line.strip_prefix("Uid:"))?.split_whitespace().next()?.parse().ok()
}

/// None unless it is certain which process of `/proc` this is, and that one still runs.
pub(crate) fn owner(files: &Files, process: &Process) -> Option<Owner> {
    let pid = process.pid?;
    let text = |name| text(files, pid, name);
    let command = text("comm")?;
    Some(Owner {
        command: command.strip_suffix('\n').unwrap_or(&command).into(),
        command_line: text("cmdline").unwrap_or_default().trim_end_matches('\0').replace('\0', " "),
        uid: uid(files, pid),
        job: text("cgroup").and_then(|groups| slurm_job(&groups)).or_else(|| named_job(files, pid)),
    })
}

/// Slurm names a job's control group `job_1234`. Everyone may read that, and the process cannot choose it.
fn slurm_job(groups: &str) -> Option<String> {
    let folders = groups.lines().filter(|line| line.contains("slurm")).flat_map(|line| line.split('/'));
    folders
        .filter_map(|folder| folder.strip_prefix("job_"))
        .find(|id| id.parse::<u64>().is_ok())
        .map(Into::into)
}

/// The job that a process's variables name. Only its own user and root may read them.
fn named_job(files: &Files, pid: u32) -> Option<String> {
    let mut file = files.open(&format!("/proc/{pid}/environ")).ok()?;
    let (mut bytes, mut page) = (Vec::new(), vec![0; PAGE]);
    while bytes.len() < MAX_ENVIRONMENT_BYTES
        && let Ok(length @ 1..) = file.read_at(&mut page, bytes.len() as u64)
    {
        bytes.extend_from_slice(&page[..length]);
    }
    let text = String::from_utf8_lossy(&bytes);
    let value = |name: &&str| text.split('\0').find_map(|pair| pair.strip_prefix(*name)?.strip_prefix('='));
    JOB_IDS.iter().filter_map(value).find(|id| !id.is_empty()).map(Into::into)
}
