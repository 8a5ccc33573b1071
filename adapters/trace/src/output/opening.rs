//! The one rule for every file that smitap writes.
//!
//! Nothing replaces a recording or an input, nothing changes before the work has begun, a name never promises
//! another format than the file has, and a standard stream is appended to.

use std::fmt::Display;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, IsTerminal};
use std::os::fd::BorrowedFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;
use std::time::Instant;

use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;

use super::content::{Content, recording_in};
use super::file::{PATIENCE, POLL_EVERY, PendingFile, leads_to, options, path_of_stream};
use smitap_node::error::{Error, Result};
use smitap_node::os::descriptor::Descriptor;
use smitap_node::os::launch::Launch;
use smitap_node::os::output_name::{STDERR, STDOUT, stream_named, with_suffix};

/// Opens a pipe or a device. It waits a moment for a named pipe's reader, which is often started together with its
/// writer.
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
    /// The reason for a refusal, which completes the message "cannot write X to FILE, ".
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
    /// Opens the file for the trace of this process, which keeps its standard output to itself.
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
                Ok(file) => return Ok(file),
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
                File::open(path_of_stream(stream)).and_then(|file| recording_in(&file)).unwrap_or(None)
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
            } else if this.stream == Some(STDERR) || leads_to(&path_of_stream(STDERR), &found) {
                return refuse("which messages go to");
            } else if this.stream.is_some() && this.is_regular && found.len() > 0 && recording.is_none() {
                return refuse("which holds other output already");
            }
        }
        if recording.is_some() && is_named_file { Ok(this.successor(&found)?) } else { Ok(this) }
    }

    fn unchecked(path: &Path, content: Content) -> io::Result<Self> {
        let found = path.metadata().ok();
        // A file that the shell has redirected to is written through a duplicate of the descriptor. That shares its
        // position, from which the next command goes on.
        let redirected =
            |found| [STDOUT, STDERR].into_iter().find(|&stream| leads_to(&path_of_stream(stream), found));
        let stream = stream_named(path).or_else(|| found.as_ref().and_then(redirected));
        let (file, location) = match (stream, &found) {
            (Some(stream), _) => {
                // SAFETY: the number is not negative, and is only duplicated, which fails if it is not open.
                let copy = unsafe { BorrowedFd::borrow_raw(stream) }.try_clone_to_owned()?;
                (File::from(copy), path_of_stream(stream))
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
}
