//! A file through which several processes share a simulated node's load.
//!
//! After its header, each line is one change: the time in ns since boot, the device and the watts. A writer takes the
//! time while it holds the file's lock. So a reader that takes the time first and the lock next has seen every change
//! up to that time, and all processes get the same joules. The file is opened for each use, because a lock on a
//! descriptor that threads and forked children share would keep none of them out.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, PoisonError};

use rustix::fs::{FlockOperation, MemfdFlags, Mode, OFlags, flock};

const HEADER: &[u8] = b"smitap-load 1\n";

/// A device draws these watts from this time on.
pub(super) struct LoadChange {
    pub since_ns: u64,
    pub device: usize,
    pub watts: f64,
}

impl LoadChange {
    fn parse(line: &str) -> Option<Self> {
        let mut words = line.split(' ');
        let (since_ns, device) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
        Some(Self { since_ns, device, watts: words.next()?.parse().ok()? })
    }
}

pub(super) struct Journal {
    pub path: String,
    /// How many of its bytes this process has taken in.
    taken: AtomicU64,
    taking: Mutex<()>,
    /// The file itself, if it is one in memory that lasts as long as this.
    _memory: Option<OwnedFd>,
}

/// The open file under its lock.
struct Locked(File);

impl Drop for Locked {
    /// Unlocks the file. Closing it would not be enough if another thread has forked meanwhile.
    fn drop(&mut self) {
        let _ = flock(&self.0, FlockOperation::Unlock);
    }
}

impl Locked {
    /// Whether it is a plain file that begins with the header, or that may yet get it.
    fn is_journal(&self) -> io::Result<bool> {
        let mut start = [0; HEADER.len()];
        Ok(self.0.metadata()?.is_file() && (self.0.read_at(&mut start, 0)? == 0 || start == HEADER))
    }
}

impl Journal {
    pub fn at(path: &str) -> Self {
        Self { path: path.into(), taken: 0.into(), taking: Mutex::new(()), _memory: None }
    }

    /// A journal that leaves no file behind, and that this user's processes can open while this one runs.
    pub fn in_memory() -> io::Result<Self> {
        let memory = rustix::fs::memfd_create("smitap-load", MemfdFlags::CLOEXEC)?;
        let path = format!("/proc/{}/fd/{}", std::process::id(), memory.as_raw_fd());
        Ok(Self { _memory: Some(memory), ..Self::at(&path) })
    }

    fn lock(&self, flags: OFlags, operation: FlockOperation) -> io::Result<Locked> {
        let flags = flags | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
        let file = File::from(rustix::fs::open(&self.path, flags, Mode::from(0o666))?);
        rustix::io::retry_on_intr(|| flock(&file, operation))?;
        Ok(Locked(file))
    }

    /// Adds a change that takes effect now.
    pub fn append(&self, device: usize, watts: f64, now_ns: impl FnOnce() -> u64) -> io::Result<()> {
        let mut file =
            self.lock(OFlags::RDWR | OFlags::APPEND | OFlags::CREATE, FlockOperation::LockExclusive)?;
        if !file.is_journal()? {
            return Err(io::Error::other("it holds something else; name a new file"));
        }
        let header = if file.0.metadata()?.len() == 0 { HEADER } else { &[] };
        file.0.write_all(&[header, format!("{} {device} {watts}\n", now_ns()).as_bytes()].concat())
    }

    /// Calls `each` with the changes that this process has not seen yet.
    pub fn take_new(&self, each: impl FnMut(LoadChange)) -> io::Result<()> {
        let file = self.lock(OFlags::RDONLY, FlockOperation::LockShared)?;
        let length = file.0.metadata()?.len();
        if length == self.taken.load(SeqCst) || !file.is_journal()? {
            return Ok(());
        }
        let _turn = self.taking.lock().unwrap_or_else(PoisonError::into_inner);
        // A file that has become shorter is a new one.
        let from = Some(self.taken.load(SeqCst)).filter(|taken| *taken <= length).unwrap_or(0);
        let mut bytes = vec![0; (length - from) as usize];
        file.0.read_exact_at(&mut bytes, from)?;
        String::from_utf8_lossy(&bytes).lines().filter_map(LoadChange::parse).for_each(each);
        self.taken.store(length, SeqCst);
        Ok(())
    }
}
