//! Which rank of which job this process is.

use std::fmt;

/// Where a process runs, and as what part of a parallel job.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launch {
    /// The host's name.
    pub host: String,
    /// The process.
    pub pid: u32,
    /// Its rank, if a launcher started it.
    pub rank: Option<u32>,
    /// How many ranks there are.
    pub ranks: Option<u32>,
    /// Whether its launcher starts several ranks without saying how many.
    pub uncounted: bool,
    /// Its rank among those on its node.
    pub local_rank: Option<u32>,
    /// How many ranks its node has at least.
    pub local_ranks: Option<u32>,
    /// The scheduler's name for the job, or else the launcher's.
    pub job: Option<String>,
    /// The name of this launch within the job, such as Slurm's step.
    pub step: Option<String>,
}

impl Launch {
    /// Whether other ranks run beside this one.
    pub fn is_parallel(&self) -> bool {
        self.rank > Some(0) || self.ranks > Some(1) || self.uncounted
    }
}

impl fmt::Display for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.host)?;
        if let Some(rank) = self.rank {
            write!(f, " rank {rank}")?;
        }
        write!(f, " pid {}", self.pid)
    }
}
