//! Goes through stored traces sample by sample or call by call, in memory that does not grow with their length.

use std::cell::RefCell;
use std::io::{self, Read};

use smitap_core::Reading;
use smitap_core::energy::Energy;
use smitap_regions::account::{Account, ChargedCall};
use smitap_regions::frame::{Column, Header};

use super::node::FrameFilter;
use super::totals::Job;
use super::trace_file::TraceFile;
use super::trace_index::TraceIndex;
use crate::format::Reader;

/// One reading of one stored sample.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct SampleRow<'a> {
    /// Its trace.
    pub header: &'a Header,
    /// Its column.
    pub column: &'a Column,
    /// When it was taken, by the recording host's `CLOCK_BOOTTIME`.
    pub time_ns: u64,
    /// The same in nanoseconds since 1970.
    pub unix_ns: u64,
    /// Its value and status.
    pub reading: Reading,
}

/// One call of a region, or several that cannot be told apart because they were folded, or overlapped before format 3.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CallRow<'a> {
    /// Its trace.
    pub header: &'a Header,
    /// The region's name.
    pub name: &'a str,
    /// The names of its ancestors and its own, joined by `;`. A `;` within a name is `\x3b`, and a line break `\n`.
    pub path: &'a str,
    /// The rank of its process.
    pub rank: Option<u32>,
    /// The id of its process.
    pub pid: u32,
    /// When it began, by the recording host's `CLOCK_BOOTTIME`.
    pub begin_ns: u64,
    /// When it ended, by the same clock.
    pub end_ns: u64,
    /// Its begin in nanoseconds since 1970.
    pub unix_ns: u64,
    /// How many calls began in it.
    pub calls: u64,
    /// Whether its process or its trace ended first.
    pub unfinished: bool,
    /// What its process's packages used.
    pub energy: Energy,
    /// Its own amount of work.
    pub work: Option<f64>,
    /// The joules of its share, which add up over calls that have no common ancestor.
    pub share: Option<f64>,
}

/// Reads files in turn. A trace that an earlier file had too is left out.
#[derive(Default)]
pub struct Rows {
    /// How many traces have been read.
    pub traces: usize,
    /// What was wrong with the files, or left out.
    pub warnings: Vec<String>,
    /// Whether any file was cut, damaged or no trace.
    pub incomplete: bool,
    index: TraceIndex,
}

impl Rows {
    /// Visits a file's readings in order. Only `visit` can make it fail; warnings begin with `name`.
    pub fn samples(
        &mut self,
        name: &str,
        input: impl Read,
        mut visit: impl FnMut(&SampleRow) -> io::Result<()>,
    ) -> io::Result<()> {
        self.read(name, input, |reader, header, shift_ns| {
            let mut thinned = false;
            while let Some(frame) = reader.next_frame() {
                thinned |= frame.digest.is_some();
                if frame.trailing || header.regions_only {
                    continue;
                }
                let (time_ns, unix_ns) = (frame.time_ns, frame.time_ns.wrapping_add(shift_ns));
                for (column, &reading) in header.columns.iter().zip(frame.readings) {
                    visit(&SampleRow { header, column, time_ns, unix_ns, reading })?;
                }
            }
            Ok(thinned)
        })
    }

    /// Visits a file's region calls, each soon after its end, as [`samples`](Self::samples) does. Shares are
    /// divided among the calls of each trace alone.
    pub fn calls(
        &mut self,
        name: &str,
        input: impl Read,
        mut visit: impl FnMut(&CallRow) -> io::Result<()>,
    ) -> io::Result<()> {
        self.read(name, input, |reader, header, shift_ns| {
            let (mut account, mut thinned, mut at_end) = (Account::new(&header.launch.host), false, false);
            let number = account.join(header);
            account.keep_calls();
            while !at_end {
                let frame = reader.next_frame();
                (at_end, thinned) =
                    (frame.is_none(), thinned || frame.is_some_and(|frame| frame.digest.is_some()));
                match frame {
                    Some(frame) => account.push(number, &frame),
                    None => account.leave(number),
                }
                visit_calls(&mut account, std::slice::from_ref(header), shift_ns, &mut visit)?;
            }
            Ok(thinned)
        })
    }

    /// Visits the calls of all traces of some files, node by node. Shares are divided among all calls on a package,
    /// whichever trace has them.
    pub fn calls_of(
        &mut self,
        files: &[impl TraceFile],
        mut visit: impl FnMut(&CallRow) -> io::Result<()>,
    ) -> io::Result<()> {
        let (mut outcome, thinned) = (Ok(()), &RefCell::new(Vec::new()));
        let filter_of = |header: &Header| -> Option<FrameFilter> {
            self.traces += 1;
            let mut remark = Some(format!("the trace of {} is thinned", header.launch));
            Some(Box::new(move |frame, add| {
                thinned.borrow_mut().extend(remark.take_if(|_| frame.digest.is_some()));
                add(frame)
            }))
        };
        let mut onlooker = |account: &mut Account, headers: &[Header], shift_ns| {
            if outcome.is_ok() {
                outcome = visit_calls(account, headers, shift_ns, &mut visit);
            }
            outcome.is_ok()
        };
        let (warnings, is_incomplete) = Job::read(files, filter_of, Some(&mut onlooker)).into_complaints();
        self.warnings.extend(warnings.into_iter().chain(thinned.take()));
        self.incomplete |= is_incomplete;
        outcome
    }

    /// Calls `each` with every trace and the offset from its boot clock to Unix time. It returns whether the trace was thinned.
    fn read<R: Read>(
        &mut self,
        name: &str,
        input: R,
        mut each: impl FnMut(&mut Reader<R>, &Header, u64) -> io::Result<bool>,
    ) -> io::Result<()> {
        let mut reader = Reader::new(input);
        while let Some(header) = reader.next_trace().transpose() {
            let outcome = match header {
                Ok(header) => {
                    let placement = self.index.admit(&header);
                    self.traces += usize::from(placement.is_some());
                    let remark = match placement {
                        Some(placement) => {
                            each(&mut reader, &header, placement.shift_ns)?.then_some("is thinned")
                        }
                        None => Some("counts only once"),
                    };
                    self.warnings.extend(
                        remark.map(|remark| format!("{name}: the trace of {} {remark}", header.launch)),
                    );
                    reader.outcome().map(drop)
                }
                Err(error) => Err(error),
            };
            self.incomplete |= outcome.is_err();
            self.warnings.extend(outcome.err().map(|error| format!("{name}: {error}")));
        }
        Ok(())
    }
}

/// Visits the calls that an account has finished with. `headers` are those of its recordings.
fn visit_calls(
    account: &mut Account,
    headers: &[Header],
    shift_ns: u64,
    visit: &mut impl FnMut(&CallRow) -> io::Result<()>,
) -> io::Result<()> {
    account.take_calls().into_iter().try_for_each(|call| {
        let ChargedCall { rank, pid, begin_ns, end_ns, calls, unfinished, energy, work, share, .. } = call;
        let (header, name, path) =
            (&headers[call.recording], account.name(call.region), &account.path(call.path));
        let unix_ns = begin_ns.wrapping_add(shift_ns);
        visit(&CallRow {
            header,
            name,
            path,
            rank,
            pid,
            begin_ns,
            end_ns,
            unix_ns,
            calls,
            unfinished,
            energy,
            work,
            share,
        })
    })
}
