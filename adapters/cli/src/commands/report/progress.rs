//! Shows on a terminal how far a long reading has come.

use std::io::{self, IsTerminal, Read, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

const EVERY: Duration = Duration::from_millis(250);

pub struct Progress {
    activity: &'static str,
    done: u64,
    total: u64,
    /// When to draw next; never, off a terminal.
    due: Option<Instant>,
    drawn: bool,
}

impl Progress {
    pub fn new(activity: &'static str, files: &[PathBuf]) -> Self {
        let due = io::stderr().is_terminal().then(|| Instant::now() + EVERY);
        let sizes = files.iter().filter(|_| due.is_some()).filter_map(|file| file.metadata().ok());
        Self { activity, done: 0, total: sizes.map(|file| file.len()).sum(), due, drawn: false }
    }

    /// Counts what is read from `input`.
    pub fn watch<R: Read>(&mut self, input: R) -> impl Read {
        Watched { progress: self, input }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.drawn {
            write!(io::stderr(), "\r\x1b[K").ok();
        }
    }
}

struct Watched<'a, R> {
    progress: &'a mut Progress,
    input: R,
}

impl<R: Read> Read for Watched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        let Progress { activity, done, total, due, drawn } = &mut *self.progress;
        *done += length as u64;
        if due.is_some_and(|due| Instant::now() >= due) {
            write!(
                io::stderr(),
                "\r{activity}: {} of {} MB",
                *done / 1_000_000,
                *total.max(done) / 1_000_000
            )
            .ok();
            (*due, *drawn) = (Some(Instant::now() + EVERY), true);
        }
        Ok(length)
    }
}
