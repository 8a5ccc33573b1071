//! Turns sorted spans into their begins and ends, in order of time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;

use super::spool::SpooledCall;

pub struct KernelEdge {
    pub time_ns: u64,
    pub is_begin: bool,
    pub span: SpooledCall,
}

pub struct Edges<'a> {
    spans: Box<dyn Iterator<Item = io::Result<SpooledCall>> + 'a>,
    next: Option<SpooledCall>,
    open: BinaryHeap<Reverse<(u64, SpooledCall)>>,
}

impl<'a> Edges<'a> {
    pub fn new(mut spans: impl Iterator<Item = io::Result<SpooledCall>> + 'a) -> io::Result<Self> {
        Ok(Self { next: spans.next().transpose()?, spans: Box::new(spans), open: BinaryHeap::new() })
    }

    /// The next edge that is not later than `until_ns`. A span that begins as another ends does not overlap it.
    pub fn next_until(&mut self, until_ns: u64) -> io::Result<Option<KernelEdge>> {
        let begin_ns = self.next.map_or(u64::MAX, |span| span.begin_ns);
        if let Some(&Reverse((time_ns, span))) = self.open.peek()
            && time_ns <= begin_ns.min(until_ns)
        {
            self.open.pop();
            return Ok(Some(KernelEdge { time_ns, is_begin: false, span }));
        }
        let Some(span) = self.next.filter(|span| span.begin_ns <= until_ns) else { return Ok(None) };
        self.open.push(Reverse((span.end_ns, span)));
        self.next = self.spans.next().transpose()?;
        Ok(Some(KernelEdge { time_ns: span.begin_ns, is_begin: true, span }))
    }
}
