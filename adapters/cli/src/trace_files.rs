//! The files of traces that a command was given.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use smitap_trace::job::TraceFile;
use smitap_trace::output::content::Content;

use crate::progress::{Progress, Watched};

/// How many threads read traces: one for each CPU that this process may use.
pub fn threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The files that were named, with the files of each folder in its place. A folder that has none or cannot be listed
/// stays, and is named later like any file that cannot be read.
pub fn files_of(paths: &[PathBuf]) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for path in paths {
        let before = files.len();
        if add_folder(path, &mut files).is_err() || files.len() == before {
            files.push(path.clone());
        }
    }
    files
}

/// Adds the files in and below a folder, sorted. It leaves out hidden ones and those whose names promise another format.
fn add_folder(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    let mut entries = folder.read_dir()?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_cached_key(|entry| entry.file_name());
    for entry in entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
        let (path, kind) = (entry.path(), entry.file_type()?);
        if kind.is_dir() {
            add_folder(&path, files).unwrap_or_else(|_| files.push(path));
        } else if Content::Trace.suits(&path) && (kind.is_file() || path.is_file() || !path.exists()) {
            files.push(path);
        }
    }
    Ok(())
}

/// A file of traces. A job reads several traces side by side, so a pipe is copied to a temporary file first.
pub struct StoredTraces<'a> {
    path: &'a Path,
    copy: OnceLock<Arc<File>>,
    progress: Option<&'a Progress>,
}

impl<'a> StoredTraces<'a> {
    pub fn new(path: &'a Path, progress: Option<&'a Progress>) -> Self {
        Self { path, copy: OnceLock::new(), progress }
    }

    pub fn all(paths: &'a [PathBuf], progress: &'a Progress) -> Vec<Self> {
        paths.iter().map(|path| Self::new(path, Some(progress))).collect()
    }

    /// A pipe that has been opened already, with all that it has to give.
    pub fn of_pipe(path: &'a Path, input: impl Read) -> io::Result<Self> {
        Ok(Self { path, copy: copy_of(input)?.into(), progress: None })
    }

    fn file(&self) -> io::Result<Arc<File>> {
        if let Some(copy) = self.copy.get() {
            return Ok(copy.clone());
        }
        let file = open(self.path)?;
        let kind = file.metadata()?;
        if kind.is_file() {
            return Ok(file.into());
        }
        if kind.is_dir() {
            return Err(io::Error::other("the folder holds no trace"));
        }
        copy_of(file).map(|copy| self.copy.get_or_init(|| copy).clone())
    }
}

/// Each thread holds a descriptor only for a moment, so one that finds none free waits for another thread's.
fn open(path: &Path) -> io::Result<File> {
    for _ in 0..1000 {
        match File::open(path) {
            Err(error) if error.raw_os_error() == Some(libc::EMFILE) => {
                std::thread::sleep(Duration::from_millis(1))
            }
            opened => return opened,
        }
    }
    File::open(path)
}

fn copy_of(mut input: impl Read) -> io::Result<Arc<File>> {
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut input, &mut copy).map(|_| copy.into())
}

impl TraceFile for StoredTraces<'_> {
    fn name(&self) -> String {
        self.path.display().to_string()
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.file()?.metadata()?.len())
    }

    fn pass_over(&self, bytes: u64) {
        self.progress.inspect(|progress| progress.advance(bytes));
    }

    fn open(&self, offset: u64) -> io::Result<Box<dyn Read + '_>> {
        self.file()?;
        Ok(Box::new(Cursor { traces: self, offset }))
    }

    fn decode(&self, offset: u64) -> io::Result<Box<dyn Read + '_>> {
        let input = self.open(offset)?;
        Ok(if let Some(progress) = self.progress { Box::new(Watched(progress, input)) } else { input })
    }
}

/// A place in a file. It holds no descriptor between two reads, so any number of a node's traces can be read at once.
struct Cursor<'a> {
    traces: &'a StoredTraces<'a>,
    offset: u64,
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.traces.file()?.read_at(buffer, self.offset).inspect(|length| self.offset += *length as u64)
    }
}
