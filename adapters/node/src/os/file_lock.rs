//! A lock on one of the driver's files, which every process that sees the file respects. It leaves nothing behind.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex};

use rustix::fs::{FlockOperation, OFlags, flock};
use rustix::io::Errno;

use super::descriptor::open;
use super::files::Files;
use super::thread::lock;

/// The locked files of simulated nodes, each by its node's address and its path.
static SIMULATED: Mutex<Vec<(usize, String)>> = Mutex::new(Vec::new());

#[derive(Debug)]
pub(crate) enum FileLock {
    Real(OwnedFd),
    Simulated((usize, String)),
}

impl FileLock {
    /// It fails with `WOULDBLOCK` if the file is locked, and as a write would if it may not be written.
    pub fn try_new(files: &Files, path: &str) -> Result<Self, Errno> {
        let Some(simulation) = &files.simulation else {
            let file = open(path, OFlags::WRONLY)?;
            return flock(&file, FlockOperation::NonBlockingLockExclusive).map(|()| Self::Real(file));
        };
        // Clones of a simulation are one node, and have the same claims.
        let (key, mut held) = ((Arc::as_ptr(&simulation.claims()).addr(), path.to_owned()), lock(&SIMULATED));
        if held.contains(&key) {
            return Err(Errno::WOULDBLOCK);
        }
        held.push(key.clone());
        Ok(Self::Simulated(key))
    }

    /// The lock lasts for as long as any copy of this descriptor.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        if let Self::Real(file) = self { Some(file.as_fd()) } else { None }
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        if let Self::Simulated(key) = self {
            lock(&SIMULATED).retain(|held| held != key);
        }
    }
}
