//! Reads stored traces into a job, node by node.

use std::sync::atomic::{AtomicUsize, Ordering};

use smitap_regions::frame::Header;

use super::frames;
use super::node::{FrameFilter, NodeReader, Opener};
use super::step::Step;
use super::summary::Summary;
use super::survey::{Entry, Survey, scan};
use super::totals::Job;
use super::trace_file::TraceFile;
use super::workers::in_order;

/// A smaller trace is decoded before a thread for it would have started.
const WORTH_A_THREAD_BYTES: u64 = 1 << 16;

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
        Self::on_this_thread(files, true, &mut |entry| {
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
        mut filter_of: impl FnMut(&Header) -> Option<FrameFilter<'a>>,
    ) -> Self {
        Self::on_this_thread(files, false, &mut |entry| {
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

    /// Shows the totals of these files part by part. The job that it gives has only what is wrong with the files.
    pub fn in_parts(files: &[impl TraceFile + Sync], threads: usize, mut show: impl FnMut(Part)) -> Self {
        let (mut faults, mut part, mut headers) = (Self::default(), Self::default(), Vec::new());
        read_on_threads(files, threads, &mut |step| match step {
            Step::Warning(_) | Step::Lack(_) => faults.take(step),
            Step::Header(header, host) => {
                part.note_header(&header, &host);
                headers.push(Header { columns: Vec::new(), ..*header });
            }
            Step::Ending(_) => part.take(step),
            Step::Totals(totals, mut traces) => {
                traces.iter_mut().for_each(|trace| trace.file = None);
                part.add(*totals, traces);
                show(Part { summary: std::mem::take(&mut part).summary(), headers: &headers });
                headers.clear();
            }
        });
        faults
    }

    fn on_this_thread(files: &[impl TraceFile], uses_stored_totals: bool, open: Opener) -> Self {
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
            }
            .read();
        }
        job
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Warning(warning) => self.warn(warning),
            Step::Lack(reason) => self.lacks(reason),
            Step::Header(header, host) => self.note_header(&header, &host),
            Step::Ending(ending) => self.note_ending(ending),
            Step::Totals(totals, traces) => self.add(*totals, traces),
        }
    }
}

/// Each thread reads whole nodes. With fewer nodes than threads, traces are decoded on threads of their own.
fn read_on_threads(files: &[impl TraceFile + Sync], threads: usize, take: &mut dyn FnMut(Step)) {
    let mut survey = Survey::default();
    in_order(
        threads,
        files.len(),
        &|number, show| scan(&files[number], number, show),
        &mut |number, found| {
            survey.enter(&files[number].name(), found).into_iter().for_each(&mut *take);
        },
    );
    let nodes = survey.nodes();
    let spare = AtomicUsize::new(if nodes.len() < threads { 2 * threads } else { 0 });
    let claim =
        || spare.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |count| count.checked_sub(1)).is_ok();
    let read = |number: usize, take: &mut dyn FnMut(Step)| {
        std::thread::scope(|scope| {
            let open = &mut |entry: &Entry| {
                let file = &files[entry.file];
                let opened = if entry.end - entry.offset >= WORTH_A_THREAD_BYTES && claim() {
                    frames::open_ahead(scope, file, *entry, || _ = spare.fetch_add(1, Ordering::Relaxed))
                } else {
                    frames::open(file, entry)
                };
                Ok(Some((opened?, None)))
            };
            NodeReader { files, node: &nodes[number], open, uses_stored_totals: true, take }.read();
        });
    };
    in_order(threads, nodes.len(), &read, &mut |_, step| take(step));
}
