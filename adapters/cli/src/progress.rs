//! Shows on a terminal how far a long reading has come.

use std::io::{self, IsTerminal, Read, Write};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use smitap_node::os::thread::lock;

const EVERY: Duration = Duration::from_millis(250);

pub struct Progress {
    activity: &'static str,
    total: u64,
    state: Mutex<State>,
}

struct State {
    done: u64,
    /// When to draw next; never, off a terminal.
    due: Option<Instant>,
    drawn: bool,
}

impl Progress {
    pub fn new(activity: &'static str, files: &[PathBuf]) -> Self {
        let due = (io::stderr().is_terminal() && !files.is_empty()).then(|| Instant::now() + EVERY);
        let sizes = files.iter().filter(|_| due.is_some()).filter_map(|file| file.metadata().ok());
        Self {
            activity,
            total: sizes.map(|file| file.len()).sum(),
            state: State { done: 0, due, drawn: false }.into(),
        }
    }

    /// Counts bytes that have been read.
    pub fn advance(&self, bytes: u64) {
        let State { done, due, drawn } = &mut *lock(&self.state);
        *done += bytes;
        if due.is_some_and(|due| Instant::now() >= due) {
            write!(
                io::stderr(),
                "\r{}: {} of {} MB",
                self.activity,
                *done / 1_000_000,
                self.total.max(*done) / 1_000_000
            )
            .ok();
            (*due, *drawn) = (Some(Instant::now() + EVERY), true);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if lock(&self.state).drawn {
            write!(io::stderr(), "\r\x1b[K").ok();
        }
    }
}

/// Counts what is read from its input.
pub struct Watched<'a, R>(pub &'a Progress, pub R);

impl<R: Read> Read for Watched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.read(buffer).inspect(|length| self.0.advance(*length as u64))
    }
}
