//! A process as a row of `ps` and `top`.

use smitap::{Gap, Owner, Process};

use super::human;
use super::text::or_dash;

pub const HEADER: [&str; 8] = ["GPU", "PID", "USER", "JOB", "VRAM", "GTT", "CUS", "COMMAND"];

/// One process's use of one device.
pub struct ProcessRow {
    pub process: Process,
    pub owner: Option<Owner>,
    pub user: Option<String>,
}

impl ProcessRow {
    pub fn job(&self) -> Option<&str> {
        self.owner.as_ref()?.job.as_deref()
    }

    /// The cells under [`HEADER`]. They hold whatever characters the process has put in its name.
    pub fn cells(&self) -> [String; HEADER.len()] {
        let process = &self.process;
        let bytes = |figure: Result<i64, Gap>| or_dash(figure.ok().map(|bytes| human::value(bytes, "bytes")));
        let command = match (&self.owner, process.pid) {
            (Some(owner), _) if owner.command_line.is_empty() => format!("[{}]", owner.command),
            (Some(owner), _) => owner.command_line.clone(),
            // The host's number is kept out of the column of pids, from which people copy into `kill`.
            (None, None) => format!("(pid {} of the host)", process.host_pid),
            (None, Some(_)) => "-".into(),
        };
        [
            process.device.to_string(),
            or_dash(process.pid),
            or_dash(self.user.as_ref()),
            or_dash(self.job()),
            bytes(process.vram_bytes),
            bytes(process.gtt_bytes),
            or_dash(process.cu_occupancy.ok()),
            command,
        ]
    }
}
