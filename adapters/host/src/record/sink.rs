//! Takes a live recording's frames to its file.

use super::output::stream::Backlog;
use super::trace::{Ending, Frame, Header, Writer};

/// A killed recorder loses at most 0.1 s, a part of which is left for writing.
const LONGEST_WAIT_NS: u64 = 95_000_000;

/// The trace of a running recorder.
pub struct TraceSink {
    writer: Writer,
    backlog: Backlog,
    period_ns: u64,
    /// The times of the last frame, and of the last that was passed on to the file.
    newest_ns: u64,
    flushed_ns: u64,
}

impl TraceSink {
    /// `part` is the number of traces that the file holds already.
    pub fn new(header: &Header, part: u32, backlog: Backlog) -> Self {
        let writer = Writer::new(header, part, 0);
        Self { writer, backlog, period_ns: header.period_ns, newest_ns: 0, flushed_ns: 0 }
    }

    pub fn frame(&mut self, frame: &Frame) {
        self.writer.frame(frame);
        self.newest_ns = frame.time_ns;
    }

    /// Passes the frames on if they cannot wait for another. Call it after each frame, or after each batch of them.
    pub fn flush_if_due(&mut self) {
        if self.newest_ns.saturating_add(self.period_ns).saturating_sub(self.flushed_ns) > LONGEST_WAIT_NS {
            self.writer.flush();
            self.flushed_ns = self.newest_ns;
        }
        self.backlog.append(self.writer.bytes());
    }

    pub fn end(mut self, ending: Ending) {
        self.writer.end(ending);
        self.backlog.append(self.writer.bytes());
    }
}
