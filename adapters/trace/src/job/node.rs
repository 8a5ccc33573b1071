//! Turns the traces of one node into totals: those that they carry if those can be added, or else an account's.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};

use smitap_regions::account::Account;
use smitap_regions::frame::{Frame, Header};

use super::frames::{self, DecodedFrames, Opened};
use super::runs::TraceTotals;
use super::step::ReplayStep;
use super::survey::{Entry, NodeTraces};
use super::trace_file::{TraceFile, read_at};
use crate::format::ReadError;
use crate::format::totals::{self, Stored};

/// Takes each frame of one trace, and hands on the frame that is to be added in its place.
pub type FrameFilter<'a> = Box<dyn FnMut(&Frame, &mut dyn FnMut(&Frame)) + 'a>;

/// Takes a node's account after each frame, with the header of each of its recordings and the offset from their clock to
/// Unix time. It tells whether to go on.
pub type Onlooker<'a> = &'a mut dyn FnMut(&mut Account, &[Header], u64) -> bool;

/// A trace that is being read, at its next frame.
struct OpenTrace<'a> {
    frames: Box<dyn DecodedFrames + 'a>,
    header: Header,
    filter: Option<FrameFilter<'a>>,
    name: String,
    /// Its number in the account, once it has joined that.
    number: Option<usize>,
}

/// Opens a trace for its samples, with the filter that they pass through, or leaves it out.
pub type Opener<'a, 'f> =
    &'a mut dyn FnMut(&Entry) -> Result<Option<(Opened<'f>, Option<FrameFilter<'f>>)>, ReadError>;

pub struct NodeReader<'a, 'f, F> {
    pub files: &'a [F],
    pub node: &'a NodeTraces,
    pub open: Opener<'a, 'f>,
    pub uses_stored_totals: bool,
    pub take: &'a mut dyn FnMut(ReplayStep),
    /// With one, the accounts keep their calls, and give no totals.
    pub onlooker: Option<Onlooker<'a>>,
}

impl<F: TraceFile> NodeReader<'_, '_, F> {
    pub fn read(mut self) {
        let mut waiting = &self.node.entries[..];
        while !waiting.is_empty() {
            let stored = self.uses_stored_totals.then(|| self.add_stored(waiting)).flatten();
            waiting = &waiting[stored.unwrap_or_else(|| self.add_samples(waiting))..];
        }
    }

    /// Adds the stored totals of the first trace and of those that overlap it in time, and tells how many they are.
    /// It adds nothing unless all have totals, and none has measured what another has.
    fn add_stored(&mut self, entries: &[Entry]) -> Option<usize> {
        let (mut group, mut end_ns, mut measured) = (Vec::new(), entries[0].start_ns, HashSet::new());
        let mut has_regions = false;
        for entry in entries {
            if entry.start_ns > end_ns {
                break;
            }
            let file = &self.files[entry.file];
            let read = |offset, length| read_at(file, offset, length);
            let (totals, ending) = match totals::load(&read, entry.offset, entry.end) {
                Stored::Whole(stored) => *stored,
                Stored::Nothing => return None,
                Stored::Damaged => {
                    let warning =
                        format!("{}: its stored totals are damaged, so its samples are read", file.name());
                    (self.take)(ReplayStep::Warning(warning));
                    return None;
                }
            };
            let header = frames::header(file, entry).ok()?;
            // A region's time on a node is that in which any rank was in it, which only the calls' edges can tell.
            has_regions |= !totals.regions.is_empty() || header.regions_only;
            // The host's own counters have no device, and so count as one.
            let own: HashSet<_> = header.gpus.iter().map(|gpu| Some(gpu.device)).collect();
            let own = header.columns.iter().map(|column| column.device).chain(own).collect::<HashSet<_>>();
            if !group.is_empty() && (has_regions || !own.is_disjoint(&measured)) {
                return None;
            }
            measured.extend(own);
            end_ns = totals.recordings[0].span_ns.map_or(end_ns, |(_, last_ns)| end_ns.max(last_ns));
            group.push((entry, header, totals, ending));
        }
        let (count, placement) = (group.len(), &self.node.placement);
        for (entry, header, mut totals, ending) in group {
            let file = &self.files[entry.file];
            file.pass_over(entry.end - entry.offset);
            totals.name_host(&placement.host);
            let mut trace = TraceTotals::new(&header, placement, Some(&file.name()));
            trace.exit_status = ending.exit_status;
            (self.take)(ReplayStep::Header(header.into(), placement.host.clone()));
            (self.take)(ReplayStep::Ending(ending));
            (self.take)(ReplayStep::Totals(totals.into(), vec![trace]));
        }
        Some(count)
    }

    /// Adds the frames of the first trace and of those that overlap it in time, in the order of their times, and
    /// tells how many traces those are. Only the traces that overlap are open together.
    fn add_samples(&mut self, entries: &[Entry]) -> usize {
        let placement = &self.node.placement;
        let (mut account, mut traces) = (Account::new(&placement.host), Vec::new());
        let (mut begun, mut opened, mut headers) = (0, Vec::new(), Vec::new());
        // The time of each open trace's next frame, and that trace's place.
        let mut due = BinaryHeap::<Reverse<(u64, usize)>>::new();
        loop {
            while let Some(entry) = entries.get(begun)
                && due.peek().map_or(begun == 0, |next| entry.start_ns <= next.0.0)
            {
                let name = self.files[entry.file].name();
                match (self.open)(entry) {
                    Ok(Some(((header, mut frames), filter))) => {
                        due.push(Reverse((frames.advance().unwrap_or(entry.start_ns), opened.len())));
                        opened.push(Some(Box::new(OpenTrace { frames, header, filter, name, number: None })));
                    }
                    Ok(None) => {}
                    Err(error) => (self.take)(ReplayStep::Lack(format!("{name}: {error}"))),
                }
                begun += 1;
            }
            let Some(Reverse((_, place))) = due.pop() else { return begun };
            let Some(OpenTrace { frames, header, filter, name, number }) = opened[place].as_deref_mut()
            else {
                continue;
            };
            let number = *number.get_or_insert_with(|| {
                traces.push(TraceTotals::new(header, placement, Some(name)));
                (self.take)(ReplayStep::Header(header.clone().into(), placement.host.clone()));
                if self.onlooker.is_some() {
                    headers.push(header.clone());
                    account.keep_calls();
                }
                account.join(header)
            });
            match (frames.current(), filter) {
                (Some(frame), Some(filter)) => filter(&frame, &mut |frame| account.push(number, frame)),
                (Some(frame), None) => account.push(number, &frame),
                (None, _) => {}
            }
            if self.onlooker.as_mut().is_some_and(|look| !look(&mut account, &headers, placement.shift_ns)) {
                return entries.len();
            }
            if let Some(time_ns) = frames.advance() {
                due.push(Reverse((time_ns, place)));
                continue;
            }
            (self.take)(match frames.ending() {
                Ok(ending) => {
                    account.note_strangers(ending.strangers);
                    traces[number].exit_status = ending.exit_status;
                    ReplayStep::Ending(ending)
                }
                Err(error) if header.regions_only => {
                    let pid = header.launch.pid;
                    ReplayStep::Warning(format!("{name}: the record of process {pid}'s regions is {error}"))
                }
                Err(error) => {
                    traces[number].is_cut = true;
                    ReplayStep::Lack(format!("{name}: {error}"))
                }
            });
            opened[place] = None;
            account.leave(number);
            self.onlooker.iter_mut().for_each(|look| _ = look(&mut account, &headers, placement.shift_ns));
            if !account.is_active() {
                headers.clear();
                let finished = std::mem::replace(&mut account, Account::new(&placement.host));
                let traces = std::mem::take(&mut traces);
                if self.onlooker.is_none() {
                    (self.take)(ReplayStep::Totals(finished.totals().into(), traces));
                }
            }
        }
    }
}
