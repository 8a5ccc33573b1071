//! Reads stored traces into a job, node by node.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::io::{self, Read};

use smitap_regions::account::Account;
use smitap_regions::frame::{Frame, Header};

use super::runs::Trace;
use super::totals::Job;
use super::trace_index::{Placement, TraceIndex};
use crate::format::{ReadError, Reader};

/// A file of traces, which can be read at several places at once.
pub trait TraceFile {
    /// What messages call it.
    fn name(&self) -> String;
    /// Its bytes from this place on.
    fn open(&self, offset: u64) -> io::Result<Box<dyn Read + '_>>;
    /// The same, for a reader that decodes every sample, which is what takes time.
    fn decode(&self, offset: u64) -> io::Result<Box<dyn Read + '_>> {
        self.open(offset)
    }
}

impl TraceFile for (&str, &[u8]) {
    fn name(&self) -> String {
        self.0.into()
    }

    fn open(&self, offset: u64) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(self.1.get(offset as usize..).unwrap_or_default()))
    }
}

/// Takes each frame of one trace, and hands on the frame that is to be added in its place.
pub type FrameFilter<'a> = Box<dyn FnMut(&Frame, &mut dyn FnMut(&Frame)) + 'a>;

/// Where a trace is stored. Its header is read again when it is needed, because a job may have very many.
struct Entry {
    file: usize,
    offset: u64,
    /// Where the file's next trace begins.
    end: u64,
    start_ns: u64,
}

/// The traces whose times are by one clock.
struct Node {
    placement: Placement,
    entries: Vec<Entry>,
}

/// A trace that is being read, whose reader holds its next frame.
struct Open<'a> {
    reader: Reader<io::Take<Box<dyn Read + 'a>>>,
    header: Header,
    filter: FrameFilter<'a>,
    name: String,
    /// Its number in the account, once it has joined that.
    number: Option<usize>,
}

impl Job {
    /// Adds up the traces of these files. What is wrong with a file becomes a warning that begins with its name.
    pub fn of(files: &[impl TraceFile]) -> Self {
        Self::of_filtered(files, |_| Some(Box::new(|frame, add| add(frame))))
    }

    /// The same, but only of the traces for which `filter_of` gives a filter, and with their frames passed through that.
    pub fn of_filtered<'a>(
        files: &'a [impl TraceFile],
        mut filter_of: impl FnMut(&Header) -> Option<FrameFilter<'a>>,
    ) -> Self {
        let mut job = Self::default();
        for mut node in job.find_traces(files) {
            node.entries.sort_by_key(|entry| entry.start_ns);
            job.read_node(
                &node,
                &mut |entry| {
                    let file = &files[entry.file];
                    let mut reader = Reader::new(file.decode(entry.offset)?.take(entry.end - entry.offset));
                    let header = reader.next_trace()?.ok_or(ReadError::Foreign)?;
                    Ok(filter_of(&header).map(|filter| Open {
                        reader,
                        header,
                        filter,
                        name: file.name(),
                        number: None,
                    }))
                },
                |entry| files[entry.file].name(),
            );
        }
        job
    }

    fn find_traces(&mut self, files: &[impl TraceFile]) -> Vec<Node> {
        let (mut index, mut nodes, mut numbers) = (TraceIndex::default(), Vec::<Node>::new(), HashMap::new());
        for (file, input) in files.iter().enumerate() {
            let mut scan = || {
                let (mut reader, mut next) = (Reader::new(input.open(0)?), Some(0));
                while let Some(offset) = next {
                    let Some(header) = reader.next_trace()? else { break };
                    next = reader.skip_trace();
                    let Some(placement) = index.admit(&header) else {
                        self.warn(format!(
                            "{}: the trace of {} counts only once",
                            input.name(),
                            header.launch
                        ));
                        continue;
                    };
                    let node = *numbers
                        .entry((placement.host.clone(), placement.shift_ns, header.simulated))
                        .or_insert(nodes.len());
                    if node == nodes.len() {
                        nodes.push(Node { placement, entries: Vec::new() });
                    }
                    nodes[node].entries.push(Entry {
                        file,
                        offset,
                        end: next.unwrap_or(u64::MAX),
                        start_ns: header.start_ns,
                    });
                }
                Ok::<_, ReadError>(())
            };
            if let Err(error) = scan() {
                self.lacks(format!("{}: {error}", input.name()));
            }
        }
        nodes
    }

    /// Adds a node's frames in the order of their times. Only the traces that overlap in time are open together.
    fn read_node<'a>(
        &mut self,
        node: &Node,
        open: &mut dyn FnMut(&Entry) -> Result<Option<Open<'a>>, ReadError>,
        name: impl Fn(&Entry) -> String,
    ) {
        let (mut account, mut traces) = (Account::new(&node.placement.host), Vec::new());
        let (mut waiting, mut opened) = (node.entries.iter().peekable(), Vec::new());
        // The time of each open trace's next frame, and that trace's place.
        let mut due = BinaryHeap::<Reverse<(u64, usize)>>::new();
        loop {
            while let Some(entry) =
                waiting.next_if(|entry| due.peek().is_none_or(|next| entry.start_ns <= next.0.0))
            {
                match open(entry) {
                    Ok(Some(mut trace)) => {
                        due.push(Reverse((
                            trace.reader.next_frame().map_or(entry.start_ns, |frame| frame.time_ns),
                            opened.len(),
                        )));
                        opened.push(Some(Box::new(trace)));
                    }
                    Ok(None) => {}
                    Err(error) => self.lacks(format!("{}: {error}", name(entry))),
                }
            }
            let Some(Reverse((_, place))) = due.pop() else { return };
            let Some(Open { reader, header, filter, name, number }) = opened[place].as_deref_mut() else {
                continue;
            };
            let number = *number.get_or_insert_with(|| {
                traces.push(Trace::new(header, &node.placement, Some(name)));
                self.note_header(header, &node.placement.host);
                account.join(header)
            });
            if let Some(frame) = reader.frame() {
                filter(&frame, &mut |frame| account.push(number, frame));
            }
            if let Some(frame) = reader.next_frame() {
                due.push(Reverse((frame.time_ns, place)));
                continue;
            }
            // Whatever follows a trace's ending, and does not begin another trace, is damage.
            match reader.outcome().and_then(|ending| reader.next_trace().map(|_| ending)) {
                Ok(ending) => {
                    account.note_strangers(ending.strangers);
                    traces[number].exit_status = ending.exit_status;
                    self.note_ending(ending);
                }
                Err(error) if header.regions_only => {
                    self.warn(format!(
                        "{name}: the record of process {}'s regions is {error}",
                        header.launch.pid
                    ));
                }
                Err(error) => {
                    traces[number].is_cut = true;
                    self.lacks(format!("{name}: {error}"));
                }
            }
            opened[place] = None;
            account.leave(number);
            if !account.is_active() {
                let finished = std::mem::replace(&mut account, Account::new(&node.placement.host));
                self.add(finished.totals(), std::mem::take(&mut traces));
            }
        }
    }
}
