//! Sorts any number of spans by time, through a temporary file.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use tempfile::SpooledTempFile;

const SPAN_BYTES: usize = 24;
/// So many spans are sorted in memory at a time.
const RUN_SPANS: usize = 1 << 16;
/// What the buffers of a merge hold together, and each at least.
const BUFFERED_SPANS: usize = 1 << 13;
const LEAST_BUFFERED_SPANS: usize = 32;

/// One call of a kernel, a copy or a range. Its name and its lane are numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SpooledCall {
    pub begin_ns: u64,
    pub end_ns: u64,
    pub name: u32,
    pub lane: u32,
}

impl SpooledCall {
    fn to_words(self) -> [[u8; 8]; 3] {
        [self.begin_ns, self.end_ns, u64::from(self.name) << 32 | u64::from(self.lane)].map(u64::to_ne_bytes)
    }

    fn from_words(words: [[u8; 8]; 3]) -> Self {
        let [begin_ns, end_ns, numbers] = words.map(u64::from_ne_bytes);
        Self { begin_ns, end_ns, name: (numbers >> 32) as u32, lane: numbers as u32 }
    }

    /// The same on a clock that is `ns` ahead.
    pub fn shifted(self, ns: i64) -> Self {
        let [begin_ns, end_ns] = [self.begin_ns, self.end_ns].map(|time| time.saturating_add_signed(ns));
        Self { begin_ns, end_ns, ..self }
    }
}

/// The places of some sorted spans in the file.
pub type Run = Range<usize>;

pub struct Spool {
    file: RefCell<SpooledTempFile>,
    stored: usize,
    pending: Vec<SpooledCall>,
    runs: Vec<Run>,
}

impl Default for Spool {
    fn default() -> Self {
        let file = RefCell::new(SpooledTempFile::new(RUN_SPANS * SPAN_BYTES / 2));
        Self { file, stored: 0, pending: Vec::new(), runs: Vec::new() }
    }
}

impl Spool {
    pub fn push(&mut self, span: SpooledCall) -> io::Result<()> {
        self.pending.push(span);
        if self.pending.len() < RUN_SPANS { Ok(()) } else { self.store() }
    }

    /// The runs of all that was pushed since the last call.
    pub fn take_runs(&mut self) -> io::Result<Vec<Run>> {
        self.store()?;
        Ok(std::mem::take(&mut self.runs))
    }

    fn store(&mut self) -> io::Result<()> {
        self.pending.sort_unstable();
        let words: Vec<_> = self.pending.drain(..).map(SpooledCall::to_words).collect();
        let file = self.file.get_mut();
        file.seek(SeekFrom::End(0))?;
        file.write_all(words.as_flattened().as_flattened()).map_err(|error| {
            let folder = std::env::temp_dir();
            io::Error::other(format!("cannot sort it in {}, so set TMPDIR: {error}", folder.display()))
        })?;
        self.runs.push(self.stored..self.stored + words.len());
        self.stored += words.len();
        Ok(())
    }

    /// The spans of these runs in order of their begins, each shifted by the time that comes with its run.
    pub fn merge(&self, runs: Vec<(Run, i64)>) -> io::Result<Merge<'_>> {
        let buffered = (BUFFERED_SPANS / runs.len().max(1)).max(LEAST_BUFFERED_SPANS);
        let sources = runs.into_iter().map(|(rest, shift_ns)| Source { rest, shift_ns, buffer: Vec::new() });
        let mut merge = Merge { spool: self, buffered, sources: sources.collect(), heads: BinaryHeap::new() };
        (0..merge.sources.len()).try_for_each(|source| merge.advance(source))?;
        Ok(merge)
    }
}

struct Source {
    rest: Run,
    shift_ns: i64,
    /// Its next spans, the last first.
    buffer: Vec<[[u8; 8]; 3]>,
}

pub struct Merge<'a> {
    spool: &'a Spool,
    buffered: usize,
    sources: Vec<Source>,
    heads: BinaryHeap<Reverse<(SpooledCall, usize)>>,
}

impl Merge<'_> {
    fn advance(&mut self, number: usize) -> io::Result<()> {
        let Source { rest, shift_ns, buffer } = &mut self.sources[number];
        if buffer.is_empty() {
            buffer.resize(self.buffered.min(rest.len()), Default::default());
            let mut file = self.spool.file.borrow_mut();
            file.seek(SeekFrom::Start((rest.start * SPAN_BYTES) as u64))?;
            file.read_exact(buffer.as_flattened_mut().as_flattened_mut())?;
            rest.start += buffer.len();
            buffer.reverse();
        }
        self.heads.extend(
            buffer.pop().map(|words| Reverse((SpooledCall::from_words(words).shifted(*shift_ns), number))),
        );
        Ok(())
    }
}

impl Iterator for Merge<'_> {
    type Item = io::Result<SpooledCall>;

    fn next(&mut self) -> Option<Self::Item> {
        let Reverse((span, source)) = self.heads.pop()?;
        Some(self.advance(source).map(|()| span))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_of_several_runs_come_back_whole_and_in_order() {
        let (mut spool, count) = (Spool::default(), 2 * RUN_SPANS as u64 + 1);
        let span = |ns: u64| SpooledCall { begin_ns: ns, end_ns: ns + 5, name: ns as u32, lane: 7 };
        // The step has no factor in common with the count, so each time comes once.
        (0..count).for_each(|n| spool.push(span(n * 65_537 % count)).unwrap());
        let runs: Vec<_> = spool.take_runs().unwrap().into_iter().map(|run| (run, 0)).collect();
        assert_eq!(runs.len(), 3);
        assert!(spool.merge(runs).unwrap().map(Result::unwrap).eq((0..count).map(span)));
    }
}
