//! Joins a recorder's frames with the edges of each process, and passes them on.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use smitap_core::{Gap, Reading};
use smitap_node::os::clock::now_ns;
use smitap_regions::edges::{LogReader, Merger};
use smitap_regions::feed::{Feed, device_key};
use smitap_regions::frame::{Frame, Header, RegionProcess};
use smitap_regions::limits::Limits;
use smitap_regions::server::{Arrival, Server};

use super::job::Job;
use super::supply::Supplied;
use super::trace_sink::TraceSink;

/// Where each frame goes, and where its marks come from.
pub struct Sinks {
    pub header: Header,
    pub merger: Merger,
    pub server: Option<Server>,
    /// These two are large, and would be copied several times on a caller's small stack.
    pub job: Box<Job>,
    pub trace: Option<Box<TraceSink>>,
    pub feed: Option<Feed>,
    /// Whether the job measures single calls, as it does for a process's own regions.
    measures_calls: bool,
    /// A time that the frames must reach back to, because this process has made edges since then.
    edges_since_ns: Option<u64>,
    /// The time of the last frame, and whether the recording has ended there.
    pub last_ns: u64,
    pub ended: bool,
    /// Whether the recorder is being dropped. It is set without the lock, which a thread that is far behind holds for long.
    pub is_dropped: Arc<AtomicBool>,
}

impl Sinks {
    pub fn new(header: Header, job: Job) -> Self {
        Self {
            header,
            merger: Merger::default(),
            server: None,
            job: job.into(),
            trace: None,
            feed: None,
            measures_calls: false,
            edges_since_ns: None,
            last_ns: 0,
            ended: false,
            is_dropped: Arc::default(),
        }
    }

    /// Adds the log of this process's own regions, which may have edges already if the recording `is_late`.
    pub fn add_own(&mut self, log: LogReader, exact: bool, is_late: bool) {
        (self.measures_calls, self.edges_since_ns) = (true, is_late.then(|| log.opened_ns()));
        self.merger.add(log, None);
        self.merger.exact = exact;
    }

    pub fn begin(&mut self) {
        self.job.begin(&self.header);
        if self.measures_calls {
            self.job.measure_calls();
        }
    }

    /// Adds the last logs that have been sent, and takes no more.
    pub fn close_server(&mut self) {
        if let Some(server) = self.server.take() {
            server.close(&mut |arrival| admit(arrival, &self.header, &mut self.merger, self.last_ns));
        }
    }

    /// Adds the logs that processes have sent.
    pub fn take_requests(&mut self) {
        if let Some(server) = &mut self.server {
            server.take_requests(&mut |arrival| admit(arrival, &self.header, &mut self.merger, self.last_ns));
        }
    }

    /// Whether anyone can still learn its figures. If not, a program that closes does not wait for them.
    pub fn is_wanted(&self) -> bool {
        self.trace.is_some() || !self.is_dropped.load(Relaxed)
    }

    pub fn empty_frame(&self, time_ns: u64) -> Supplied {
        Supplied {
            time_ns,
            readings: vec![Reading::missing(Gap::Lost); self.header.columns.len()],
            is_extra: false,
        }
    }

    pub fn publish(&mut self, frame: &Supplied) {
        if let Some(feed) = self.feed.as_mut().filter(|_| frame.time_ns >= self.last_ns) {
            feed.publish(frame.time_ns, &frame.readings);
        }
    }

    pub fn push(&mut self, &Supplied { time_ns, ref readings, is_extra }: &Supplied) {
        if let Some(since_ns) = self.edges_since_ns.take().filter(|since_ns| *since_ns < time_ns) {
            self.push(&self.empty_frame(since_ns));
        }
        if time_ns < self.last_ns || !self.is_wanted() {
            return;
        }
        // A process sends its log before its first edge, so every edge up to this frame is in a log that has come.
        self.take_requests();
        self.last_ns = time_ns;
        // The recording ends with a sample, whatever that was read for.
        let trailing = self.ended || is_extra && !self.merger.closing;
        let mut frame = Frame { time_ns, readings, trailing, ..Frame::default() };
        if !self.ended {
            (frame.new_regions, frame.marks) = self.merger.frame(time_ns, &now_ns);
        }
        match &mut self.trace {
            Some(trace) => trace.frame(&frame, self.job.live_account()),
            None => self.job.push(&frame),
        }
    }
}

/// Adds a process to a recording whose last frame was at `last_ns`.
fn admit(arrival: Arrival, header: &Header, merger: &mut Merger, last_ns: u64) {
    match arrival {
        Arrival::Lost(limits) => {
            merger.lost_processes += 1;
            merger.limits |= limits;
        }
        Arrival::Joined { pid, log, was_delayed } => {
            // Its calls before that frame still count, but their times cannot.
            if was_delayed && log.opened_ns() < last_ns {
                merger.limits |= Limits::DESCRIPTORS;
            }
            let own = header.gpus.iter().filter(|gpu| log.has_device(device_key(header, gpu)));
            let devices = own.map(|gpu| gpu.device).collect();
            let process = RegionProcess { pid, rank: log.rank(), devices, ..RegionProcess::default() };
            merger.add(log, Some(process));
        }
    }
}
