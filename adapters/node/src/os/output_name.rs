//! The names of outputs: placeholders, a name for each rank, and the names of standard streams.

use std::ffi::OsString;
use std::fmt;
use std::os::fd::RawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use crate::os::launch::Launch;

pub const STDOUT: RawFd = 1;
pub const STDERR: RawFd = 2;

impl Launch {
    /// Fills in `%h` (host), `%r` (rank), `%j` (job), `%s` (step), `%p` (process) and `%%`. In a parallel job,
    /// a name without `%r` gets the rank before its extension, unless it names a device or a pipe.
    pub fn output_path(&self, pattern: &Path) -> Result<PathBuf, String> {
        let (mut name, mut has_rank) = (Vec::new(), false);
        let mut bytes = pattern.as_os_str().as_bytes().iter();
        while let Some(&byte) = bytes.next() {
            if byte != b'%' {
                name.push(byte);
                continue;
            }
            let placeholder = bytes.next();
            has_rank |= placeholder == Some(&b'r');
            let value = match placeholder {
                Some(b'h') => self.host.clone(),
                Some(b'r') => self.rank.unwrap_or(0).to_string(),
                Some(b'j') => self.job.clone().unwrap_or_else(|| "0".into()),
                Some(b's') => self.step.clone().unwrap_or_else(|| "0".into()),
                Some(b'p') => self.pid.to_string(),
                Some(b'%') => "%".into(),
                _ => return Err(format!("{pattern:?} has a % that is not one of %h, %r, %j, %s, %p and %%")),
            };
            name.extend(value.replace('/', "_").bytes());
        }
        let path = PathBuf::from(OsString::from_vec(name));
        let special = is_stream(&path) || path.metadata().is_ok_and(|found| !found.is_file());
        let shared = self.is_parallel() && !has_rank && !special;
        Ok(if shared { with_suffix(&path, self.rank.unwrap_or(0)) } else { path })
    }
}

/// `run.pftrace` becomes `run-SUFFIX.pftrace`.
pub fn with_suffix(path: &Path, suffix: impl fmt::Display) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{suffix}"));
    if let Some(extension) = path.extension() {
        name.push(".");
        name.push(extension);
    }
    path.with_file_name(name)
}

/// Whether `path` is a name for a descriptor that is open already.
pub fn is_stream(path: &Path) -> bool {
    stream_named(path).is_some()
}

pub fn stream_named(path: &Path) -> Option<RawFd> {
    let names = [("-", STDOUT), ("/dev/stdout", STDOUT), ("/dev/stderr", STDERR)];
    let number =
        |folder| path.strip_prefix(folder).ok()?.to_str()?.parse().ok().filter(|number| *number >= 0);
    let named = names.iter().find(|(name, _)| path == Path::new(name)).map(|&(_, number)| number);
    named.or_else(|| ["/dev/fd", "/proc/self/fd"].into_iter().find_map(number))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(environment: &str, pattern: &str) -> Result<String, String> {
        let launch = crate::os::launchers::tests::launch(environment);
        let path = Launch { host: "n1".into(), pid: 77, ..launch }.output_path(Path::new(pattern))?;
        Ok(path.display().to_string())
    }

    #[test]
    fn each_launcher_gives_each_rank_its_own_file() {
        for (environment, pattern, expected) in [
            ("", "a/%h-%r-%j-%p-%%.t", "a/n1-0-0-77-%.t"),
            ("", "run-%s.t", "run-0.t"),
            ("SLURM_PROCID=1 SLURM_JOB_ID=9 SLURM_STEP_ID=4", "%j.%s.t", "9.4-1.t"),
            ("OMPI_COMM_WORLD_RANK=3 SLURM_PROCID=0 SLURM_JOB_ID=9", "%j-%r", "9-3"),
            ("OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2", "a.b/run-%h.t", "a.b/run-n1-0.t"),
            ("OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1", "run.t", "run.t"),
            ("PMI_RANK=5 PMI_JOBID=x/y", "%j", "x_y-5"),
            ("PMI_RANK=5", "100%%r.t", "100%r-5.t"),
            ("PMIX_RANK=2", "/dev/null", "/dev/null"),
            ("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4", "run", "run-0"),
            ("SLURM_PROCID=0 SLURM_NTASKS=4", "batch-script.t", "batch-script.t"),
        ] {
            assert_eq!(named(environment, pattern).unwrap(), expected, "{environment}");
        }
    }

    #[test]
    fn an_unknown_placeholder_is_refused() {
        assert!(named("", "run-%q").is_err() && named("", "run%").is_err());
    }
}
