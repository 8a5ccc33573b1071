//! A lock on one of the driver's files, which every process that sees the file respects. It leaves nothing behind.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::fs::{FlockOperation, OFlags, flock};
use rustix::io::Errno;

use super::descriptor::open;
use super::files::{Files, VirtualFiles};
use super::thread::lock;

/// How long a lock is waited for. The watchdog of a run that has just ended holds it for a moment more.
const PATIENCE: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(5);

/// The locked files of simulated nodes, each by its node's address and its path.
static SIMULATED: Mutex<Vec<(usize, String)>> = Mutex::new(Vec::new());

#[derive(Debug)]
pub(crate) enum FileLock {
    Real(OwnedFd),
    Simulated((usize, String)),
}

/// The key of a simulated file's lock. Clones of a simulation are one node, which the address of their claims
/// identifies.
fn key(simulation: &dyn VirtualFiles, path: &str) -> (usize, String) {
    (Arc::as_ptr(&simulation.claims()).addr(), path.to_owned())
}

impl FileLock {
    /// Takes the lock. It fails with `WOULDBLOCK` if the file stays locked, and as a write would if it may not be
    /// written.
    pub fn new(files: &Files, path: &str) -> Result<Self, Errno> {
        let Some(simulation) = &files.simulation else {
            let (file, deadline) = (open(path, OFlags::WRONLY)?, Instant::now() + PATIENCE);
            return loop {
                match flock(&file, FlockOperation::NonBlockingLockExclusive) {
                    Err(Errno::WOULDBLOCK) if Instant::now() < deadline => std::thread::sleep(RETRY),
                    result => break result.map(|()| Self::Real(file)),
                }
            };
        };
        let (key, mut held) = (key(&**simulation, path), lock(&SIMULATED));
        if held.contains(&key) {
            return Err(Errno::WOULDBLOCK);
        }
        held.push(key.clone());
        Ok(Self::Simulated(key))
    }

    /// Whether somebody has the lock. Anyone who may read the file can ask.
    pub fn is_held(files: &Files, path: &str) -> bool {
        match &files.simulation {
            Some(simulation) => lock(&SIMULATED).contains(&key(&**simulation, path)),
            None => {
                let shared = open(path, OFlags::RDONLY)
                    .and_then(|file| flock(&file, FlockOperation::NonBlockingLockShared));
                shared == Err(Errno::WOULDBLOCK)
            }
        }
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
