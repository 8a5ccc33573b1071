//! The limits that can cost a recording some of its regions.

use std::ops::BitOrAssign;

use rustix::io::Errno;

/// A set of limits. Logs and traces store its bits, so they never change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits(u8);

/// The region that has the calls of all names for which a process had no room.
pub const OTHER_NAMES: &str = "(other names)";

/// Each limit, and what a summary says of it.
const WARNINGS: [(Limits, &str); 5] = [
    (
        Limits::DESCRIPTORS,
        "the limit on open files (ulimit -n) was reached, so calls of regions are missing or late",
    ),
    (Limits::ADDRESS_SPACE, "the limit on address space (ulimit -v) was reached, so regions are missing"),
    (Limits::FILE_SIZE, "the limit on file size (ulimit -f) was reached, so regions are missing"),
    (
        Limits::NAMES,
        "a process reached its limit on names of regions, which is 65,536 at most, so the calls of further names \
        are counted together as \"(other names)\"",
    ),
    (
        Limits::NESTED_PATHS,
        "a thread with about 1,000 nested paths made calls too fast to be listed, so the tree may lack their parents",
    ),
];

impl Limits {
    pub const NONE: Self = Self(0);
    pub const DESCRIPTORS: Self = Self(1);
    pub const ADDRESS_SPACE: Self = Self(2);
    pub const FILE_SIZE: Self = Self(4);
    pub const NAMES: Self = Self(8);
    pub const NESTED_PATHS: Self = Self(16);

    /// The limit that makes a system call fail in this way, if any.
    pub fn of(errno: Errno) -> Self {
        match errno {
            Errno::MFILE | Errno::NFILE | Errno::TOOMANYREFS => Self::DESCRIPTORS,
            Errno::NOMEM => Self::ADDRESS_SPACE,
            Errno::FBIG => Self::FILE_SIZE,
            _ => Self::NONE,
        }
    }

    /// Bits that stand for no limit are dropped.
    pub fn from_bits(bits: u64) -> Self {
        Self(WARNINGS.iter().fold(0, |known, (limit, _)| known | limit.0) & bits as u8)
    }

    pub fn bits(self) -> u64 {
        self.0.into()
    }

    /// Whether a summary that met them cannot be complete. The limits on names and paths lose no call.
    pub fn lose_calls(self) -> bool {
        self.0 & !(Self::NAMES.0 | Self::NESTED_PATHS.0) != 0
    }

    /// A sentence for each, with the limit's name and what it has cost.
    pub fn warnings(self) -> impl Iterator<Item = &'static str> {
        WARNINGS.into_iter().filter(move |(limit, _)| self.0 & limit.0 != 0).map(|(_, warning)| warning)
    }
}

impl BitOrAssign for Limits {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}
