//! The one rule for every file that smitap writes.
//!
//! Nothing replaces a recording or an input, nothing changes before the work has begun, a name never promises
//! another format than the file has, and a standard stream is appended to.

use std::fmt::Display;
use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind, IsTerminal, Seek, SeekFrom, Write};
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FlockOperation, OFlags, fcntl_getfl, flock};
use rustix::io::Errno;

use super::content::{Content, recording_in};
use super::naming::{STDERR, STDOUT, stream_named, with_suffix};
use crate::error::{Error, Result};
use crate::os::descriptor::Descriptor;
use crate::os::launch::Launch;

/// How long a pipe may be without a reader, or its reader may take nothing once the work is over.
pub(super) const PATIENCE: Duration = Duration::from_secs(2);
const POLL_EVERY: Duration = Duration::from_millis(20);

/// A file that is open for writing, and stays as it was until it is [claimed](Self::claim).
/// If it was created and is never claimed, it is removed again.
#[derive(Debug)]
pub struct PendingFile {
    descriptor: Descriptor,
    content: Content,
    path: PathBuf,
    /// Where the open file is, whatever the working directory becomes.
    location: PathBuf,
    /// The descriptor that it is a copy of.
    stream: Option<RawFd>,
    is_regular: bool,
    created: bool,
    /// The recording that has the name now. It stays locked while the new file waits under a hidden name.
    earlier: Option<Box<PendingFile>>,
    kept: Option<PathBuf>,
}

fn path_of(stream: RawFd) -> PathBuf {
    format!("/proc/self/fd/{stream}").into()
}

/// Whether `path` leads to this file. Devices do not count, since everybody shares `/dev/null`.
fn leads_to(path: &Path, file: &Metadata) -> bool {
    !file.file_type().is_char_device()
        && path.metadata().is_ok_and(|other| (other.dev(), other.ino()) == (file.dev(), file.ino()))
}

fn options() -> OpenOptions {
    let mut options = OpenOptions::new();
    // Otherwise opening a named pipe waits for a reader.
    options.write(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
    options
}

/// The reader of a named pipe is often started at the same moment as its writer.
fn open_special(path: &Path, file: &Metadata) -> io::Result<File> {
    let began = Instant::now();
    loop {
        match options().open(path) {
            Err(error) if file.file_type().is_fifo() && error.raw_os_error() == Some(libc::ENXIO) => {
                if began.elapsed() > PATIENCE {
                    return Err(io::Error::other(
                        "nobody reads this pipe; start its reader first, or name a file",
                    ));
                }
                std::thread::sleep(POLL_EVERY);
            }
            result => return result,
        }
    }
}

/// What stands in the way of an output.
enum Obstacle {
    /// Completes "cannot write X to FILE, ".
    Refusal(String),
    /// Another smitap is writing to the file, and this one takes another name.
    Taken,
    /// The name has come to stand for another file.
    Moved,
    System(io::Error),
}

impl<E: Into<io::Error>> From<E> for Obstacle {
    fn from(error: E) -> Self {
        Self::System(error.into())
    }
}

impl PendingFile {
    /// Opens the file for the trace of this process, which keeps its standard output to itlaunch.
    pub fn for_trace(launch: &Launch, pattern: &Path) -> Result<Self> {
        Self::for_rank(launch, pattern, Content::Trace, &[])?.unless_standard_output()
    }

    /// Opens this process's own file of that [name](Launch::output_path), without changing it yet.
    pub fn for_rank(launch: &Launch, pattern: &Path, content: Content, inputs: &[&Path]) -> Result<Self> {
        let file = Self::open(&launch.output_path(pattern).map_err(Error::Option)?, content, inputs)?;
        if content == Content::Trace && launch.is_parallel() && file.is_standard_output() {
            return Err(Self::refusal(file.path(), content, "which all ranks share"));
        }
        Ok(file)
    }

    /// A file for the trace of a program that keeps its standard output to itself.
    pub fn new(path: &Path) -> Result<Self> {
        Self::open(path, Content::Trace, &[])?.unless_standard_output()
    }

    pub(crate) fn unless_standard_output(self) -> Result<Self> {
        if !self.is_standard_output() {
            return Ok(self);
        }
        Err(Self::refusal(&self.path, self.content, "which the program's own output goes to"))
    }

    /// A file for `content`, which is made from `inputs`. `-` is standard output.
    ///
    /// If another smitap is writing to `path`, a trace or summary adds this process's id to the name.
    pub fn open(path: &Path, content: Content, inputs: &[&Path]) -> Result<Self> {
        let mut path = path.to_owned();
        loop {
            match Self::attempt(&path, content, inputs) {
                Ok(reservation) => return Ok(reservation),
                Err(Obstacle::Moved) => {}
                Err(Obstacle::Taken) => path = with_suffix(&path, format_args!("pid{}", std::process::id())),
                Err(Obstacle::Refusal(reason)) => {
                    return Err(Self::refusal(&path, content, reason));
                }
                Err(Obstacle::System(error)) => {
                    let advice = match error.kind() {
                        ErrorKind::NotFound | ErrorKind::NotADirectory => {
                            "; name a file in a folder that exists"
                        }
                        ErrorKind::IsADirectory => "; add the name of a file",
                        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
                            "; name a file that you may write"
                        }
                        _ => "",
                    };
                    let error = if advice.is_empty() {
                        error
                    } else {
                        io::Error::new(error.kind(), format!("{error}{advice}"))
                    };
                    return Err(Error::System(format!("cannot write {}", path.display()), error));
                }
            }
        }
    }

    pub(crate) fn refusal(path: &Path, content: Content, reason: impl Display) -> Error {
        let (noun, advice) = (content.noun(), content.advice(path));
        let way = if content.suits(path) || path.exists() { "" } else { content.way_to(path) };
        Error::Option(format!("cannot write {noun} to {}, {reason}; {advice}{way}", path.display()))
    }

    fn attempt(path: &Path, content: Content, inputs: &[&Path]) -> Result<Self, Obstacle> {
        let refuse = |reason: &str| Err(Obstacle::Refusal(reason.into()));
        let mut this = Self::unchecked(path, content)?;
        let file = this.descriptor.file()?;
        let found = file.metadata()?;
        // Every rank may add its summary to one stream. Any other failure means a file system without locks.
        let needs_lock = (this.stream.is_none() || content.is_trace()) && !found.file_type().is_char_device();
        let is_taken =
            needs_lock && flock(file, FlockOperation::NonBlockingLockExclusive) == Err(Errno::WOULDBLOCK);
        let is_named_file = this.is_regular && this.stream.is_none();
        let is_moved = is_named_file && !leads_to(path, &found);
        this.created &= !is_taken && !is_moved && found.len() == 0;
        if is_moved {
            return Err(Obstacle::Moved);
        }
        let recording = match (this.is_regular && found.len() > 0, this.stream) {
            (false, _) => None,
            (true, None) => recording_in(file)?,
            (true, Some(stream)) => {
                File::open(path_of(stream)).and_then(|file| recording_in(&file)).unwrap_or(None)
            }
        };

        // `report *.pftrace --merge all.pftrace` reads its own result the second time, and loses none of it.
        let is_merge_again = (content, recording) == (Content::Merge, Some(Content::Merge)) && is_named_file;
        let own_inputs = inputs.iter().filter(|input| this.is_regular && leads_to(input, &found)).count();
        if own_inputs > 0 && !(is_merge_again && own_inputs < inputs.len()) {
            return refuse("which is also an input");
        }
        let may_follow = content == Content::Trace && this.stream.is_none_or(|stream| stream > STDERR);
        if recording.is_some() && !may_follow && !is_merge_again {
            return refuse("which holds a recording");
        }
        if this.stream.is_none() && !content.suits(path) {
            return refuse("whose name says another format");
        }
        if is_taken {
            let may_rename = is_named_file && (content == Content::Trace || content.is_summary());
            return if may_rename { Err(Obstacle::Taken) } else { refuse("which smitap is writing already") };
        }
        if content.is_trace() {
            if file.is_terminal() {
                return refuse("which is a terminal");
            } else if this.stream == Some(STDERR) || leads_to(&path_of(STDERR), &found) {
                return refuse("which messages go to");
            } else if this.stream.is_some() && this.is_regular && found.len() > 0 && recording.is_none() {
                return refuse("which holds other output already");
            }
        }
        if recording.is_some() && is_named_file { Ok(this.successor(&found)?) } else { Ok(this) }
    }

    fn unchecked(path: &Path, content: Content) -> io::Result<Self> {
        let found = path.metadata().ok();
        // A file that the shell has opened has a position, which the next command goes on from.
        let redirected =
            |found| [STDOUT, STDERR].into_iter().find(|&stream| leads_to(&path_of(stream), found));
        let stream = stream_named(path).or_else(|| found.as_ref().and_then(redirected));
        let (file, location) = match (stream, &found) {
            (Some(stream), _) => {
                // SAFETY: the number is not negative, and is only duplicated, which fails if it is not open.
                let copy = unsafe { BorrowedFd::borrow_raw(stream) }.try_clone_to_owned()?;
                (File::from(copy), path_of(stream))
            }
            (None, Some(found)) if !found.is_file() => {
                (open_special(path, found)?, std::path::absolute(path)?)
            }
            (None, _) => {
                let file = options().read(true).create(true).open(path)?;
                (file, path.canonicalize().or_else(|_| std::path::absolute(path))?)
            }
        };
        Ok(Self {
            is_regular: file.metadata()?.is_file(),
            descriptor: Descriptor::new(file)?,
            content,
            path: path.into(),
            location,
            stream,
            created: stream.is_none() && found.is_none(),
            earlier: None,
            kept: None,
        })
    }

    /// A new file beside this recording, which takes its name later.
    fn successor(self, found: &Metadata) -> io::Result<Self> {
        let location =
            self.location.with_file_name(format!(".smitap-{}-{}", found.ino(), std::process::id()));
        fs::remove_file(&location).ok();
        let file = options().read(true).create_new(true).open(&location).map_err(|error| {
            io::Error::other(format!(
                "its recording cannot be kept beside it: {error}; name a file in another folder"
            ))
        })?;
        file.set_permissions(found.permissions()).ok();
        flock(&file, FlockOperation::NonBlockingLockExclusive).ok();
        Ok(Self {
            descriptor: Descriptor::new(file)?,
            content: self.content,
            path: self.path.clone(),
            location,
            stream: None,
            is_regular: true,
            created: true,
            earlier: Some(Box::new(self)),
            kept: None,
        })
    }

    /// The file's name.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the file is this process's standard output, to which nothing else should then be written.
    pub fn is_standard_output(&self) -> bool {
        let found = self.descriptor.file().ok().and_then(|file| file.metadata().ok());
        self.stream == Some(STDOUT) || found.is_some_and(|found| leads_to(&path_of(STDOUT), &found))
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
        // A merge is of no use unless it is finished, whereas a trace counts from its first sample.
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

    /// Moves the earlier recording to the first free name of `NAME.1`, `NAME.2` and so on, unless this is its copy.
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
                // With a link the name is never missing, so no other recorder can create it meanwhile.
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

    /// Writes some of `bytes`. While a pipe is full, `gives_up` is asked with the time that it has been so.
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
        // A pager may take as long as it likes, but a measured command's caller is waiting for its status.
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
        // A forked child may hold the descriptor, and with it the lock, for much longer.
        if let Ok(file) = self.descriptor.file() {
            flock(file, FlockOperation::Unlock).ok();
        }
    }
}
