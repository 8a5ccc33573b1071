//! An output from its opening on: how it takes its name, is written and is kept.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::os::fd::RawFd;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FlockOperation, OFlags, fcntl_getfl, flock};
use rustix::io::Errno;

use super::content::{Content, recording_in};
use smitap_node::error::{Error, Result};
use smitap_node::os::descriptor::Descriptor;
use smitap_node::os::output_name::STDOUT;

/// How long to wait for a pipe to get a reader, and for a full pipe to drain once the work is over.
pub(super) const PATIENCE: Duration = Duration::from_secs(2);
pub(super) const POLL_EVERY: Duration = Duration::from_millis(20);

/// A file that is open for writing, and stays as it was until it is [claimed](Self::claim).
/// If it was created and is never claimed, it is removed again.
#[derive(Debug)]
pub struct PendingFile {
    pub(super) descriptor: Descriptor,
    pub(super) content: Content,
    pub(super) path: PathBuf,
    /// Where the open file is, whatever the working directory becomes.
    pub(super) location: PathBuf,
    /// The descriptor that it duplicates, if it is a stream such as standard output.
    pub(super) stream: Option<RawFd>,
    pub(super) is_regular: bool,
    pub(super) created: bool,
    /// An earlier recording that still has this file's name. It stays locked while the new file is written under a
    /// hidden name.
    pub(super) earlier: Option<Box<PendingFile>>,
    pub(super) kept: Option<PathBuf>,
}

pub(super) fn path_of_stream(stream: RawFd) -> PathBuf {
    format!("/proc/self/fd/{stream}").into()
}

/// Whether `path` leads to this file. Devices do not count, since everybody shares `/dev/null`.
pub(super) fn leads_to(path: &Path, file: &Metadata) -> bool {
    !file.file_type().is_char_device()
        && path.metadata().is_ok_and(|other| (other.dev(), other.ino()) == (file.dev(), file.ino()))
}

pub(super) fn options() -> OpenOptions {
    let mut options = OpenOptions::new();
    // Without `O_NONBLOCK`, opening a named pipe waits for a reader.
    options.write(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
    options
}

impl PendingFile {
    /// The file's name.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the file is this process's standard output, to which nothing else should then be written.
    pub fn is_standard_output(&self) -> bool {
        let found = self.descriptor.file().ok().and_then(|file| file.metadata().ok());
        self.stream == Some(STDOUT) || found.is_some_and(|found| leads_to(&path_of_stream(STDOUT), &found))
    }

    /// The new name of the recording that had this file's name before.
    pub fn kept(&self) -> Option<&Path> {
        self.kept.as_deref()
    }

    /// Makes the file ready for writing: at its end if `append`, and else empty.
    pub fn claim(&mut self, append: bool) -> io::Result<&mut Self> {
        if let Some(earlier) = self.earlier.take_if(|_| append) {
            *self = *earlier;
        }
        // A trace is useful from its first sample, so it takes its name now. A merge does so only when it is finished.
        if self.content == Content::Trace {
            self.take_name()?;
        }
        if self.is_regular {
            let is_emptied = !append && self.stream.is_none();
            let mut file = self.file()?;
            if is_emptied && file.metadata()?.len() > 0 {
                if recording_in(file)?.is_some() {
                    return Err(io::Error::other("it has come to hold a recording"));
                }
                file.set_len(0)?;
            }
            file.seek(SeekFrom::End(0))?;
        }
        Ok(self)
    }

    /// Keeps what has been written for good.
    pub fn finish(&mut self) -> io::Result<()> {
        // A file server may report a full disk only now.
        if self.is_regular && self.stream.is_none() {
            self.file()?.sync_data()?;
        }
        self.take_name()
    }

    /// Claims the file, writes all of it and finishes it.
    pub fn write_whole(mut self, bytes: &[u8]) -> Result<()> {
        let written = self.claim(false).and_then(|file| file.write_all(bytes)).and_then(|()| self.finish());
        written.map_err(|error| Error::System(format!("cannot write {}", self.path.display()), error))
    }

    /// Gives this file its name. The earlier recording moves to the first free one of `NAME.1`, `NAME.2` and so on,
    /// unless the two are identical.
    fn take_name(&mut self) -> io::Result<()> {
        if let Some(earlier) = &self.earlier {
            let name = &earlier.location;
            if !has_same_bytes(earlier.descriptor.file().ok(), self.descriptor.file().ok())? {
                let numbered = |number: u64| {
                    let mut numbered = name.clone().into_os_string();
                    numbered.push(format!(".{number}"));
                    PathBuf::from(numbered)
                };
                let free =
                    (1..).map(numbered).find(|kept| kept.symlink_metadata().is_err()).unwrap_or_default();
                // A hard link keeps the name in use throughout, so that no other recorder can create it meanwhile.
                fs::hard_link(name, &free).or_else(|error| match error.kind() {
                    ErrorKind::AlreadyExists => Err(error),
                    _ => fs::rename(name, &free),
                })?;
                self.kept = Some(free);
            }
            fs::rename(&self.location, name)?;
            self.location = name.clone();
        }
        (self.earlier, self.created) = (None, false);
        Ok(())
    }

    /// The file, opened again if the host has closed it.
    fn file(&mut self) -> io::Result<&File> {
        if matches!(self.descriptor.file(), Err(Errno::BADF)) {
            let file =
                self.descriptor.reopen(&self.location, options().read(self.is_regular).append(true))?;
            flock(file, FlockOperation::NonBlockingLockExclusive).ok();
        }
        Ok(self.descriptor.file()?)
    }

    pub(super) fn is_regular(&self) -> bool {
        self.is_regular
    }

    /// Makes the next write to a regular file replace what it has from `position` on.
    pub(super) fn go_back_to(&mut self, position: u64) -> io::Result<()> {
        let mut file = self.file()?;
        if fcntl_getfl(file)?.contains(OFlags::APPEND) {
            file.set_len(position)?;
        }
        file.seek(SeekFrom::Start(position)).map(drop)
    }

    /// Cuts a regular file off after the last write, and gives its length.
    pub(super) fn end_here(&mut self) -> io::Result<u64> {
        let mut file = self.file()?;
        // A file that had to be opened again is at its start, but is only ever appended to.
        if fcntl_getfl(file)?.contains(OFlags::APPEND) {
            return file.seek(SeekFrom::End(0));
        }
        let end = file.stream_position()?;
        file.set_len(end).map(|()| end)
    }

    /// Writes some of `bytes`. While a pipe is full, `gives_up` is called with the time that it has been so, and can
    /// end the wait.
    pub(super) fn write_some(
        &mut self,
        bytes: &[u8],
        gives_up: impl Fn(Duration) -> bool,
    ) -> io::Result<usize> {
        if self.is_regular {
            return self.file()?.write(bytes);
        }
        let (began, pause) =
            (Instant::now(), Timespec { tv_sec: 0, tv_nsec: POLL_EVERY.subsec_nanos().into() });
        while !gives_up(began.elapsed()) {
            if poll(&mut [PollFd::new(self.file()?, PollFlags::OUT)], Some(&pause))? > 0 {
                // An inherited pipe cannot be made non-blocking, but one that is ready has room for this much.
                match self.file()?.write(&bytes[..bytes.len().min(libc::PIPE_BUF)]) {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    result => return result,
                }
            }
        }
        Err(io::Error::new(ErrorKind::TimedOut, "the pipe's reader has stopped reading"))
    }
}

fn has_same_bytes(a: Option<&File>, b: Option<&File>) -> io::Result<bool> {
    const BLOCK: u64 = 1 << 16;
    let Some((a, b)) = a.zip(b) else { return Ok(false) };
    let length = a.metadata()?.len();
    let (mut same, mut offset) = (length == b.metadata()?.len(), 0);
    while same && offset < length {
        let block = |file: &File| {
            let mut block = vec![0; BLOCK.min(length - offset) as usize];
            file.read_exact_at(&mut block, offset).map(|()| block)
        };
        same = block(a)? == block(b)?;
        offset += BLOCK;
    }
    Ok(same)
}

impl Write for PendingFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A full pipe is waited for without limit, as its reader may be a pager. Traces and summaries are the
        // exception, because the caller of a measured command is waiting for its exit status.
        let is_awaited =
            self.content == Content::Trace || (self.content.is_summary() && self.stream.is_none());
        self.write_some(bytes, |stalled| is_awaited && stalled > PATIENCE)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for PendingFile {
    fn drop(&mut self) {
        if self.created {
            fs::remove_file(&self.location).ok();
        }
        // The lock is released explicitly, because a forked child may keep the descriptor open for much longer.
        if let Ok(file) = self.descriptor.file() {
            flock(file, FlockOperation::Unlock).ok();
        }
    }
}
