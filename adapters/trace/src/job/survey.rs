//! Finds the traces in some files, and sorts them by node.

use std::collections::HashMap;

use smitap_regions::frame::Header;

use super::step::ReplayStep;
use super::trace_file::{TraceFile, read_at};
use super::trace_index::{Placement, TraceIndex};
use crate::format::totals::trace_starts;
use crate::format::{ReadError, Reader};

/// Where a trace is stored. Its header is read again when it is needed, because a job may have very many.
#[derive(Clone, Copy)]
pub struct Entry {
    pub file: usize,
    pub offset: u64,
    /// Where the file's next trace begins, or the file ends.
    pub end: u64,
    pub start_ns: u64,
}

/// The traces whose times are by one clock, the earliest first.
pub struct NodeTraces {
    pub placement: Placement,
    pub entries: Vec<Entry>,
}

/// A trace, or what is wrong with the rest of its file.
pub type Found = Result<(Entry, Header), ReadError>;

/// Shows each trace of the file with this number.
pub fn scan(input: &dyn TraceFile, file: usize, show: &mut dyn FnMut(Found)) {
    let mut found = |offset, end, header: Header| {
        show(Ok((Entry { file, offset, end, start_ns: header.start_ns }, header)));
    };
    let mut scan = || {
        let (size, mut offset) = (input.size()?, 0);
        // Finished traces say how long they are, which saves passing over their samples.
        let starts = trace_starts(&|offset, length| read_at(input, offset, length), size).unwrap_or_default();
        for end in starts.iter().skip(1).chain(starts.first().map(|_| &size)) {
            let header = Reader::new(input.open(offset)?).next_trace()?.ok_or(ReadError::Foreign)?;
            found(std::mem::replace(&mut offset, *end), *end, header);
        }
        if starts.is_empty() {
            let mut reader = Reader::new(input.open(0)?);
            while let Some(header) = reader.next_trace()? {
                let next = reader.skip_trace();
                found(offset, next.unwrap_or(size), header);
                let Some(next) = next else { break };
                offset = next;
            }
        }
        Ok(())
    };
    if let Err(error) = scan() {
        show(Err(error));
    }
}

/// The traces found so far.
#[derive(Default)]
pub struct Survey {
    index: TraceIndex,
    nodes: Vec<NodeTraces>,
    numbers: HashMap<(String, u64, bool), usize>,
}

impl Survey {
    /// Enters a trace of the file with this name, or says why it does not count.
    pub fn enter(&mut self, name: &str, found: Found) -> Option<ReplayStep> {
        let (entry, header) = match found {
            Ok(found) => found,
            Err(error) => return Some(ReplayStep::Lack(format!("{name}: {error}"))),
        };
        let Some(placement) = self.index.admit(&header) else {
            return Some(ReplayStep::Warning(format!(
                "{name}: the trace of {} counts only once",
                header.launch
            )));
        };
        let key = (placement.host.clone(), placement.shift_ns, header.simulated);
        let node = *self.numbers.entry(key).or_insert(self.nodes.len());
        if node == self.nodes.len() {
            self.nodes.push(NodeTraces { placement, entries: Vec::new() });
        }
        self.nodes[node].entries.push(entry);
        None
    }

    /// The nodes in order of first appearance, with the boots of one host together.
    pub fn nodes(mut self) -> Vec<NodeTraces> {
        let mut firsts = HashMap::new();
        for (number, node) in self.nodes.iter_mut().enumerate() {
            firsts.entry(node.placement.host.clone()).or_insert(number);
            node.entries.sort_by_key(|entry| entry.start_ns);
        }
        self.nodes.sort_by_key(|node| firsts[&node.placement.host]);
        self.nodes
    }
}
