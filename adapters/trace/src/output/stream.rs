//! A trace's file, written on a thread of its own so that a slow or full disk never delays a sample.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use super::file::{PATIENCE, PendingFile};
use smitap_node::os::thread::{Thread, lock, spawn};

/// The capacity that a buffer keeps. If a stall has made it grow beyond this, the rest is freed.
const BUFFER_BYTES: usize = 256 << 10;
/// The most bytes that may wait, which is half an hour of samples. A file server may stall that long, but memory must
/// not grow without end.
const MAX_BACKLOG_BYTES: usize = 64 << 20;

/// A reserved file with the thread that writes it.
pub struct Output {
    pub path: PathBuf,
    pub backlog: Backlog,
    thread: Thread<io::Result<PendingFile>>,
}

/// The bytes that wait to be written.
#[derive(Clone, Default)]
pub struct Backlog(Arc<(Mutex<Waiting>, Condvar)>);

#[derive(Default)]
struct Waiting {
    bytes: Vec<u8>,
    /// The provisional end of the file, if it has changed. It is written after the bytes, and the next write replaces
    /// it.
    tail: Option<Vec<u8>>,
    committed: bool,
    closed: bool,
    refusing: bool,
}

impl Output {
    /// Starts the thread. Nothing is written before [`commit`](Self::commit).
    pub fn start(mut file: PendingFile, append: bool) -> io::Result<Self> {
        let (path, backlog) = (file.path().to_owned(), Backlog::default());
        let source = backlog.clone();
        // Its signals are blocked, so a broken pipe or a limit on file size is an error like any other.
        let thread = spawn("smitap-trace", move || {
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
    pub fn close(self) -> io::Result<PendingFile> {
        self.backlog.signal(|waiting| waiting.closed = true);
        self.thread.join().unwrap_or_else(|_| Err(io::Error::other("the writing thread panicked")))
    }
}

/// Repeats an attempt that failed because the host closed the descriptor just after it was checked. The next attempt
/// opens the file again.
fn retry<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    match attempt() {
        Err(error) if matches!(error.raw_os_error(), Some(libc::EBADF | libc::EINTR)) => attempt(),
        result => result,
    }
}

impl Backlog {
    /// Takes `bytes`, without waiting for the disk. After a failure it drops all, so the file has no holes.
    ///
    /// A regular file also gets `tail`, which the next call replaces.
    pub fn append(&self, bytes: &mut Vec<u8>, tail: Vec<u8>) {
        if bytes.is_empty() && tail.is_empty() {
            return;
        }
        let mut waiting = lock(&self.0.0);
        waiting.refusing |= waiting.bytes.len() > MAX_BACKLOG_BYTES;
        if !waiting.refusing {
            waiting.bytes.extend_from_slice(bytes);
            waiting.tail = Some(tail);
        }
        bytes.clear();
        self.0.1.notify_one();
    }

    fn signal(&self, change: impl FnOnce(&mut Waiting)) {
        change(&mut lock(&self.0.0));
        self.0.1.notify_one();
    }

    /// Writes all of the bytes. A pipe's reader may stall for as long as the recording runs, but may not keep the
    /// program from ending.
    fn write(&self, file: &mut PendingFile, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let gives_up = |stalled| stalled > PATIENCE && lock(&self.0.0).closed;
            match retry(|| file.write_some(bytes, gives_up))? {
                0 => return Err(ErrorKind::WriteZero.into()),
                written => bytes = &bytes[written..],
            }
        }
        Ok(())
    }

    fn write_until_closed(&self, file: &mut PendingFile, append: bool) -> io::Result<()> {
        let (waiting, signal) = &*self.0;
        let undecided = |waiting: &mut Waiting| !waiting.committed && !waiting.closed;
        if !signal.wait_while(lock(waiting), undecided).unwrap_or_else(PoisonError::into_inner).committed {
            return Ok(());
        }
        retry(|| file.claim(append).map(drop))?;
        let (mut bytes, mut tail_start) = (Vec::new(), None);
        loop {
            let is_idle =
                |waiting: &mut Waiting| !waiting.closed && waiting.tail.is_none() && !waiting.refusing;
            let mut waiting =
                signal.wait_while(lock(waiting), is_idle).unwrap_or_else(PoisonError::into_inner);
            std::mem::swap(&mut bytes, &mut waiting.bytes);
            let (closed, overflowed) = (waiting.closed, waiting.refusing);
            let tail = waiting.tail.take().filter(|_| file.is_regular()).unwrap_or_default();
            drop(waiting);
            // The old tail is overwritten and not cut off first, so that a kill in between does not lose it.
            let replaced = tail_start.take().filter(|_| !(bytes.is_empty() && tail.is_empty()));
            replaced.map_or(Ok(()), |start| retry(|| file.go_back_to(start)))?;
            bytes.extend(&tail);
            self.write(file, &bytes)?;
            if replaced.is_some() || !tail.is_empty() {
                let end = retry(|| file.end_here())?;
                tail_start = end.checked_sub(tail.len() as u64).filter(|start| *start < end);
            }
            bytes.clear();
            bytes.shrink_to(BUFFER_BYTES);
            match (overflowed, closed) {
                (true, _) => return Err(io::Error::other("the disk fell 64 MiB behind the samples")),
                (false, true) => return retry(|| file.finish()),
                (false, false) => {}
            }
        }
    }
}
