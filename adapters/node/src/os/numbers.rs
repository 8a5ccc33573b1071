//! Which numbers smitap's descriptors get.
//!
//! They are best kept far above those that the kernel hands out first. But the kernel's table of descriptors must grow
//! to hold such a number, and in a process with several threads that waits for every CPU to pass a quiet moment, which
//! takes many milliseconds. There, ours fill the present table from its top down for as long as it has room.
//!
//! The state is in atomics, because a lock could be lost to a fork.

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, fcntl_dupfd_cloexec};
use rustix::process::{Resource, getrlimit};

use super::fork::fork_generation;

/// Where far numbers begin, if the limit on open files allows it. The table grows to the highest number and is copied
/// by each fork, so this is no higher than it needs to be.
const FIRST_FAR: u64 = 4096;
const FIRST_AFTER_STANDARD_STREAMS: RawFd = 3;

/// A bit for each number that smitap has, even if the host has closed it. Were such a number given to another of our
/// files, the first owner would read that.
static TAKEN: [AtomicU64; 256] = [const { AtomicU64::new(0) }; 256];

/// The fork generation plus 1 in the high half. In the low half, the size of the table if it should not grow, or 0.
static TABLE: AtomicU64 = AtomicU64::new(0);

fn bit_of(number: RawFd) -> Option<(&'static AtomicU64, u64)> {
    Some((TAKEN.get(number as usize / 64)?, 1 << (number % 64)))
}

fn is_taken(number: RawFd) -> bool {
    bit_of(number).is_some_and(|(word, bit)| word.load(Relaxed) & bit != 0)
}

/// Lets a number from [`duplicate`] be used again.
pub(super) fn release(number: RawFd) {
    if let Some((word, bit)) = bit_of(number) {
        word.fetch_and(!bit, Relaxed);
    }
}

/// A duplicate with the lowest number from `first` on that is not taken.
fn duplicate_from(fd: BorrowedFd, mut first: RawFd) -> Result<OwnedFd, Errno> {
    loop {
        while is_taken(first) {
            first += 1;
        }
        let copy = fcntl_dupfd_cloexec(fd, first)?;
        first = copy.as_raw_fd();
        if bit_of(first).is_none_or(|(word, bit)| word.fetch_or(bit, Relaxed) & bit == 0) {
            return Ok(copy);
        }
    }
}

/// The size of this process's table of descriptors, if several threads share it.
fn shared_table_size() -> Option<u32> {
    // The folder has two links, and one for each thread.
    rustix::fs::stat(c"/proc/self/task").ok().filter(|folder| folder.st_nlink > 3)?;
    let status = rustix::fs::open(c"/proc/thread-self/status", OFlags::CLOEXEC, Mode::empty()).ok()?;
    let mut start = [0; 512];
    let length = rustix::io::read(status, &mut start).ok()?;
    let size = start[..length].split(|byte| *byte == b'\n').find_map(|line| line.strip_prefix(b"FDSize:"))?;
    str::from_utf8(size).ok()?.trim().parse().ok()
}

/// The highest free number in a table that should not grow. Its lowest quarter is left to the host.
fn free_within_table(first_far: RawFd) -> Option<RawFd> {
    let generation = (u64::from(fork_generation()) + 1) << 32;
    if TABLE.load(Relaxed) >> 32 != generation >> 32 {
        TABLE.store(generation | u64::from(shared_table_size().unwrap_or(0)), Relaxed);
    }
    let size = Some(TABLE.load(Relaxed) as RawFd).filter(|size| *size <= first_far)?;
    // SAFETY: the call only asks whether the number is open.
    let is_free = |number: &RawFd| !is_taken(*number) && unsafe { libc::fcntl(*number, libc::F_GETFD) } < 0;
    let free = (size / 4..size).rev().find(is_free);
    if free.is_none() {
        TABLE.store(generation, Relaxed);
    }
    free
}

/// A duplicate of a descriptor that smitap is to keep, and whether its number is far from the host's.
pub(super) fn duplicate(fd: BorrowedFd) -> Result<(OwnedFd, bool), Errno> {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let first_far = FIRST_FAR.min(limit - limit / 4) as RawFd;
    let mut first = free_within_table(first_far).unwrap_or(first_far);
    loop {
        match duplicate_from(fd, first.max(FIRST_AFTER_STANDARD_STREAMS)) {
            Ok(copy) => return Ok((copy, first == first_far)),
            // Every number from there to the limit is in use.
            Err(Errno::MFILE | Errno::INVAL) if first > FIRST_AFTER_STANDARD_STREAMS => first /= 2,
            Err(Errno::INVAL) => return Err(Errno::MFILE),
            Err(errno) => return Err(errno),
        }
    }
}
