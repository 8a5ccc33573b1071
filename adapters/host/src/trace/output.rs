//! A trace's file, written on a thread of its own so that a slow or full disk never delays a sample.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;

use crate::job::with_suffix;
use crate::process::{self, lock};

/// The most that a killed recorder loses.
const FLUSH_EVERY: Duration = Duration::from_millis(100);
/// A fast recording is written sooner, so that its buffers are no larger than a slow one's.
const FLUSH_BYTES: usize = 256 << 10;
/// Minutes of samples: a file server may stall that long, but memory must not grow without end.
const MAX_BACKLOG_BYTES: usize = 64 << 20;

/// A file that is open for writing, and keeps its old content until it is [claimed](Self::claim).
/// If it was created and is never claimed, it is removed again.
#[derive(Debug)]
pub struct Reservation {
    file: File,
    path: PathBuf,
    created: bool,
}

impl Reservation {
    /// If another smitap is writing to `path`, this one adds its process id to the name.
    pub fn new(path: &Path) -> io::Result<Self> {
        let (file, created) = match OpenOptions::new().write(true).create_new(true).open(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                (OpenOptions::new().write(true).create(true).truncate(false).open(path)?, false)
            }
            new => (new?, true),
        };
        // Any other failure means a file system without locks.
        let is_taken = || flock(&file, FlockOperation::NonBlockingLockExclusive) == Err(Errno::WOULDBLOCK);
        // `/dev/stdout` may lead to a file that every rank is meant to write to.
        if file.metadata()?.is_file() && !is_stream(path) && is_taken() {
            return Self::new(&with_suffix(path, format_args!("pid{}", std::process::id())));
        }
        Ok(Self { file, path: path.into(), created })
    }

    /// The file's name.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Keeps the file for good, and empties it unless `append`.
    pub fn claim(&mut self, append: bool) -> io::Result<&File> {
        self.created = false;
        if self.file.metadata()?.is_file() {
            if !append && !is_stream(&self.path) {
                self.file.set_len(0)?;
            }
            self.file.seek(SeekFrom::End(0))?;
        }
        Ok(&self.file)
    }
}

/// Whether `path` is a name for a descriptor that is open already.
pub(crate) fn is_stream(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"].iter().any(|name| path.starts_with(name))
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.created {
            std::fs::remove_file(&self.path).ok();
        }
        // A forked child may hold the descriptor, and with it the lock, for much longer.
        flock(&self.file, FlockOperation::Unlock).ok();
    }
}

/// A reserved file with the thread that writes it.
pub struct Output {
    pub path: PathBuf,
    pub backlog: Backlog,
    thread: JoinHandle<io::Result<Reservation>>,
}

/// The bytes that wait to be written.
#[derive(Clone, Default)]
pub struct Backlog(Arc<(Mutex<Waiting>, Condvar)>);

#[derive(Default)]
struct Waiting {
    bytes: Vec<u8>,
    committed: bool,
    closed: bool,
    refusing: bool,
}

impl Output {
    /// Nothing is written before [`commit`](Self::commit).
    pub fn start(mut file: Reservation, append: bool) -> io::Result<Self> {
        let (path, backlog) = (file.path.clone(), Backlog::default());
        let source = backlog.clone();
        // Its signals are blocked, so a broken pipe or a limit on file size is an error like any other.
        let thread = process::spawn("smitap-trace", move || {
            let result = source.write_until_closed(&mut file, append);
            source.signal(|waiting| (waiting.refusing, waiting.bytes) = (true, Vec::new()));
            result.map(|()| file)
        })?;
        Ok(Self { path, backlog, thread })
    }

    pub fn commit(&self) {
        self.backlog.signal(|waiting| waiting.committed = true);
    }

    /// Writes what is left, and hands the file back.
    pub fn close(self) -> io::Result<Reservation> {
        self.backlog.signal(|waiting| waiting.closed = true);
        self.thread.join().unwrap_or_else(|_| Err(io::Error::other("the writing thread panicked")))
    }
}

impl Backlog {
    /// Takes `bytes`, without waiting for the disk. After a failure it drops all, so the file has no holes.
    pub fn append(&self, bytes: &mut Vec<u8>) {
        let mut waiting = lock(&self.0.0);
        waiting.refusing |= waiting.bytes.len() > MAX_BACKLOG_BYTES;
        if !waiting.refusing {
            waiting.bytes.extend_from_slice(bytes);
        }
        bytes.clear();
        if waiting.bytes.len() >= FLUSH_BYTES {
            self.0.1.notify_one();
        }
    }

    fn signal(&self, change: impl FnOnce(&mut Waiting)) {
        change(&mut lock(&self.0.0));
        self.0.1.notify_one();
    }

    fn write_until_closed(&self, file: &mut Reservation, append: bool) -> io::Result<()> {
        let (waiting, signal) = &*self.0;
        let undecided = |waiting: &mut Waiting| !waiting.committed && !waiting.closed;
        if !signal.wait_while(lock(waiting), undecided).unwrap_or_else(PoisonError::into_inner).committed {
            return Ok(());
        }
        let (mut file, mut bytes, mut pause) = (file.claim(append)?, Vec::new(), Duration::ZERO);
        loop {
            let woken = signal.wait_timeout_while(lock(waiting), pause, |waiting| {
                !waiting.closed && waiting.bytes.len() < FLUSH_BYTES
            });
            let (mut waiting, _) = woken.unwrap_or_else(PoisonError::into_inner);
            std::mem::swap(&mut bytes, &mut waiting.bytes);
            let (closed, overflowed) = (waiting.closed, waiting.refusing);
            drop(waiting);
            file.write_all(&bytes)?;
            // What a stall made the buffer grow by is given back.
            bytes.clear();
            bytes.shrink_to(2 * FLUSH_BYTES);
            match (overflowed, closed) {
                (true, _) => return Err(io::Error::other("the disk fell 64 MiB behind the samples")),
                // A file server may report a full disk only now. Pipes cannot be synchronised.
                (false, true) if file.metadata()?.is_file() => return file.sync_data(),
                (false, true) => return Ok(()),
                (false, false) => pause = FLUSH_EVERY,
            }
        }
    }
}
