//! Takes a live recording's frames to its file.

use super::job::{Budget, Thinner};
use super::output::stream::Backlog;
use smitap_regions::account::Account;
use smitap_regions::frame::{Ending, Frame, Header};

/// A killed recorder loses at most 0.1 s, a part of which is left for writing.
const LONGEST_WAIT_NS: u64 = 95_000_000;
/// A thinned trace's frames have already waited this long for the tables after them.
const METERING_NS: u64 = 40_000_000;
/// The tail of a thinned trace is written again and again, at no more than a megabyte a second.
const TAIL_NS_PER_BYTE: u64 = 1000;

/// The trace of a running recorder.
pub struct TraceSink {
    thinner: Thinner,
    backlog: Backlog,
    period_ns: u64,
    /// The time by which a frame must be passed on to the file.
    due_ns: u64,
}

impl TraceSink {
    /// `part` is the number of traces that the file holds already.
    pub fn new(header: &Header, part: u32, backlog: Backlog) -> Self {
        Self::with_budget(header, part, backlog, Budget::default())
    }

    fn with_budget(header: &Header, part: u32, backlog: Backlog, budget: Budget) -> Self {
        let thinner = Thinner::new(header, part, budget);
        Self { thinner, backlog, period_ns: header.period_ns, due_ns: 0 }
    }

    /// Adds a frame to the recording's account and to the trace, and passes the frames on if they cannot wait for another.
    pub fn frame(&mut self, frame: &Frame, account: &mut Account) {
        self.thinner.with_account(account, |thinner| thinner.frame(frame));
        if frame.time_ns.saturating_add(self.period_ns) <= self.due_ns {
            return;
        }
        self.thinner.writer().flush();
        let tail = self.thinner.with_account(account, |thinner| thinner.tail());
        let wait_ns = LONGEST_WAIT_NS - if self.thinner.left_out().is_some() { METERING_NS } else { 0 };
        self.due_ns = frame.time_ns.saturating_add(wait_ns.max(tail.len() as u64 * TAIL_NS_PER_BYTE));
        self.backlog.append(self.thinner.writer().bytes(), tail);
    }

    /// Ends the account and the trace. It gives the number of samples that were not stored, if the trace was thinned.
    pub fn end(mut self, ending: Ending, account: &mut Account) -> Option<u64> {
        self.thinner.with_account(account, |thinner| thinner.end(ending));
        self.backlog.append(self.thinner.writer().bytes(), Vec::new());
        self.thinner.left_out()
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use smitap_core::Reading;

    use super::*;
    use crate::format::tests::{MS, header};
    use crate::job::{Job, Summary};
    use crate::output::file::PendingFile;
    use crate::output::stream::Output;

    #[test]
    fn the_file_of_a_thinned_recording_is_never_more_than_a_tenth_of_a_second_behind() {
        let folder = tempfile::tempdir().unwrap();
        let (path, header) = (
            folder.path().join("run"),
            smitap_node::literal!(Header { thins: true, ..header("n1", 0, &[0, 1]) }),
        );
        let output = Output::start(PendingFile::new(&path).unwrap(), false).unwrap();
        output.commit();
        let budget = Budget { values: [100.0, 3000.0], ..Budget::default() };
        let mut sink = TraceSink::with_budget(&header, 0, output.backlog.clone(), budget);
        let mut account = Account::default();
        account.join(&header);
        let summary = || -> Summary { Job::of(&[("run", &std::fs::read(&path).unwrap()[..])]).summary() };
        for n in 0..500 {
            let readings = &[Reading::ok(n as i64 * 1_000_000), Reading::ok(100_000_000 + n as i64)];
            sink.frame(&Frame { time_ns: n * 10 * MS, readings, ..Frame::default() }, &mut account);
            let began = Instant::now();
            while n % 7 == 0 && summary().samples + 10 <= n {
                assert!(began.elapsed() < Duration::from_secs(20), "sample {n}: {:?}", summary().warnings);
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        let left_out = sink.end(Ending::default(), &mut account);
        output.close().unwrap();
        let summary = summary();
        assert_eq!((summary.complete, summary.samples, summary.energy.joules()), (true, 500, Some(499.0)));
        assert!(summary.stored_samples < 50 && left_out == Some(500 - summary.stored_samples));
    }
}
