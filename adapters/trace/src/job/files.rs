//! Reads stored traces into a job, node by node.

use smitap_node::literal;
use smitap_regions::frame::Header;

use super::frames::{self, DecodedFrames, Decoders};
use super::node::{FrameFilter, NodeReader, Onlooker, Opener};
use super::step::ReplayStep;
use super::summary::Summary;
use super::survey::{Entry, NodeTraces, Survey, scan};
use super::totals::Job;
use super::trace_file::TraceFile;
use super::trace_index::Placement;
use super::workers::in_order;

/// A compact job keeps the events of up to this many hosts as they are. A table has a line for each GPU of so few.
const PLAIN_HOSTS: usize = 16;

/// The totals of some traces that one node recorded at the same time.
pub struct Part<'a> {
    /// Its warnings are those of the recordings, and not those about the files or the ranks that are elsewhere.
    pub summary: Summary,
    /// The headers of those traces.
    pub headers: &'a [Header],
}

impl Job {
    /// Adds up the traces of these files. What is wrong with a file becomes a warning that begins with its name.
    pub fn of(files: &[impl TraceFile]) -> Self {
        Self::on_this_thread(files, true, None, &mut |entry| {
            Ok(Some((frames::open(&files[entry.file], entry)?, None)))
        })
    }

    /// The same from the samples alone, without the totals that the traces carry.
    pub fn of_samples(files: &[impl TraceFile]) -> Self {
        Self::of_filtered(files, |_| Some(Box::new(|frame, add| add(frame))))
    }

    /// The same, but only of the traces for which `filter_of` gives a filter, and with their frames passed through that.
    pub fn of_filtered<'a>(
        files: &'a [impl TraceFile],
        filter_of: impl FnMut(&Header) -> Option<FrameFilter<'a>>,
    ) -> Self {
        Self::read(files, filter_of, None)
    }

    /// The same, with an onlooker for the accounts.
    pub(super) fn read<'a>(
        files: &'a [impl TraceFile],
        mut filter_of: impl FnMut(&Header) -> Option<FrameFilter<'a>>,
        onlooker: Option<Onlooker>,
    ) -> Self {
        Self::on_this_thread(files, false, onlooker, &mut |entry| {
            let opened = frames::open(&files[entry.file], entry)?;
            Ok(filter_of(&opened.0).map(|filter| (opened, Some(filter))))
        })
    }

    /// As [`of`](Self::of), on so many threads. The result does not depend on their number.
    pub fn on_threads(files: &[impl TraceFile + Sync], threads: usize) -> Self {
        let mut job = Self::default();
        read_on_threads(files, threads, &mut |step| job.take(step));
        job
    }

    /// The same in little memory. The summary of many hosts then has its events only in
    /// [`events_by_host`](super::events_by_host).
    pub fn compact(files: &[impl TraceFile + Sync], threads: usize) -> Self {
        let (mut job, mut domains, mut hosts, mut latest) = (Self::default(), Vec::new(), 0, None);
        read_on_threads(files, threads, &mut |step| {
            if let ReplayStep::Header(_, host) = &step
                && latest.replace(host.clone()).as_ref() != Some(host)
            {
                hosts += 1;
                if hosts > PLAIN_HOSTS {
                    domains.extend(job.close_hosts());
                }
            }
            job.take(step);
        });
        if hosts > PLAIN_HOSTS {
            job.close_all(domains);
        }
        job
    }

    /// Shows the totals of these files part by part. The job that it gives has only what is wrong with the files.
    pub fn in_parts(files: &[impl TraceFile + Sync], threads: usize, mut show: impl FnMut(Part)) -> Self {
        let (mut faults, mut part, mut headers) = (Self::default(), Self::default(), Vec::new());
        read_on_threads(files, threads, &mut |step| match step {
            ReplayStep::Warning(_) | ReplayStep::Lack(_) => faults.take(step),
            ReplayStep::Header(header, host) => {
                part.note_header(&header, &host);
                headers.push(literal!(Header { columns: Vec::new(), ..*header }));
            }
            ReplayStep::Ending(_) => part.take(step),
            ReplayStep::Totals(totals, mut traces) => {
                traces.iter_mut().for_each(|trace| trace.file = None);
                part.add(*totals, traces);
                show(Part { summary: std::mem::take(&mut part).into_summary(), headers: &headers });
                headers.clear();
            }
        });
        faults
    }

    fn on_this_thread(
        files: &[impl TraceFile],
        uses_stored_totals: bool,
        mut onlooker: Option<Onlooker>,
        open: Opener,
    ) -> Self {
        let (mut job, mut survey) = (Self::default(), Survey::default());
        for (number, file) in files.iter().enumerate() {
            scan(file, number, &mut |found| {
                survey.enter(&file.name(), found).into_iter().for_each(|step| job.take(step))
            });
        }
        for node in &survey.nodes() {
            NodeReader {
                files,
                node,
                open: &mut *open,
                uses_stored_totals,
                take: &mut |step| job.take(step),
                onlooker: onlooker.as_mut().map(|look| &mut **look as Onlooker),
            }
            .read();
        }
        job
    }

    fn take(&mut self, step: ReplayStep) {
        match step {
            ReplayStep::Warning(warning) => self.warn(warning),
            ReplayStep::Lack(reason) => self.lacks(reason),
            ReplayStep::Header(header, host) => self.note_header(&header, &host),
            ReplayStep::Ending(ending) => self.note_ending(ending),
            ReplayStep::Totals(totals, traces) => self.add(*totals, traces),
        }
    }
}

/// The nodes of some files. `take` learns of what is wrong with those.
fn survey_on_threads(
    files: &[impl TraceFile + Sync],
    threads: usize,
    take: &mut dyn FnMut(ReplayStep),
) -> Vec<NodeTraces> {
    let mut survey = Survey::default();
    in_order(
        threads,
        files.len(),
        &|number, show| scan(&files[number], number, show),
        &mut |number, found| {
            survey.enter(&files[number].name(), found).into_iter().for_each(&mut *take);
        },
    );
    survey.nodes()
}

/// Each thread reads whole nodes.
fn read_on_threads(files: &[impl TraceFile + Sync], threads: usize, take: &mut dyn FnMut(ReplayStep)) {
    let nodes = survey_on_threads(files, threads, take);
    let decoders = Decoders::beside(nodes.len(), threads);
    let read = |number: usize, take: &mut dyn FnMut(ReplayStep)| {
        std::thread::scope(|scope| {
            let open =
                &mut |entry: &Entry| Ok(Some((decoders.open(scope, &files[entry.file], *entry)?, None)));
            NodeReader { files, node: &nodes[number], open, uses_stored_totals: true, take, onlooker: None }
                .read();
        });
    };
    in_order(threads, nodes.len(), &read, &mut |_, step| take(step));
}

/// Has `work` go through each trace that a job of these files counts, on so many threads. `take` gets the results in an
/// order that does not depend on the threads. What cannot be read is passed over.
pub fn each_trace<T: Send>(
    files: &[impl TraceFile + Sync],
    threads: usize,
    work: impl Fn(&Header, &Placement, &mut dyn DecodedFrames) -> T + Sync,
    mut take: impl FnMut(T),
) {
    let nodes = survey_on_threads(files, threads, &mut drop);
    let traces: Vec<_> =
        nodes.iter().flat_map(|node| node.entries.iter().map(|entry| (&node.placement, *entry))).collect();
    let decoders = Decoders::beside(traces.len(), threads);
    let read = |number: usize, show: &mut dyn FnMut(T)| {
        let (placement, entry) = traces[number];
        std::thread::scope(|scope| {
            if let Ok((header, mut frames)) = decoders.open(scope, &files[entry.file], entry) {
                show(work(&header, placement, &mut *frames));
            }
        });
    };
    in_order(threads, traces.len(), &read, &mut |_, result| take(result));
}
