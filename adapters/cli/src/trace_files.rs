//! The files of traces that a command was given.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use smitap_trace::job::TraceFile;

use crate::progress::{Progress, Watched};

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

    /// A pipe that has been opened already, with all that it has to give.
    pub fn of_pipe(path: &'a Path, input: impl Read) -> io::Result<Self> {
        Ok(Self { path, copy: copy_of(input)?.into(), progress: None })
    }

    fn file(&self) -> io::Result<Arc<File>> {
        if let Some(copy) = self.copy.get() {
            return Ok(copy.clone());
        }
        let file = File::open(self.path)?;
        if file.metadata()?.is_file() {
            return Ok(file.into());
        }
        copy_of(file).map(|copy| self.copy.get_or_init(|| copy).clone())
    }
}

fn copy_of(mut input: impl Read) -> io::Result<Arc<File>> {
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut input, &mut copy).map(|_| copy.into())
}

impl TraceFile for StoredTraces<'_> {
    fn name(&self) -> String {
        self.path.display().to_string()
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
