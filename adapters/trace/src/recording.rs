//! What a recorder does under its lock: it takes frames from its supply, and decides when the sinks get them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use smitap_core::schedule::GRID_NS;
use smitap_node::gpus::Gpus;
use smitap_node::os::clock::now_ns;
use smitap_node::os::doorbell::Doorbell;
use smitap_regions::edges::Merger;
use smitap_regions::frame::{Ending, Header};
use smitap_regions::server::Server;

use super::job::Job;
use super::search::FeedSearch;
use super::sinks::Sinks;
use super::strangers::{self, Strangers};
use super::supply::{Supplied, Supply};

/// How often, and for how long at most, samples are taken to see the tables that follow a moment.
const TRAILING_PAUSE: Duration = Duration::from_millis(2);
pub const TRAILING_NS: u64 = 60_000_000;
/// With a period up to this, the next periodic frame comes about as soon as the next table.
const SHORT_PERIOD_NS: u64 = 15_000_000;
/// A feed that is silent for this long, and for ten periods, is asked whether its recorder lives.
const SILENCE_NS: u64 = 500_000_000;

/// So many frames may wait for the account. At 10 ms that covers the longest wait for a flood, and the work after it.
const WAITING_FRAMES: usize = 256;
/// How often to look for other users' processes. A job may have many followers, so each of those looks less often.
const WATCH_NS: u64 = 1_000_000_000;
const FOLLOWERS_WATCH_NS: u64 = 10 * WATCH_NS;

/// The state of a recorder.
pub struct RecorderState {
    node: Gpus,
    pub supply: Supply,
    /// The bell of its sampler, also if it starts one only later.
    pub doorbell: Arc<Doorbell>,
    /// While this lasts there is no supply, and the job has not begun.
    pub search: Option<Box<FeedSearch>>,
    pub sinks: Sinks,
    /// The frames that have left the supply, whose history is short, and that the account has yet to take.
    waiting: VecDeque<Supplied>,
    /// The devices that another user has been seen on, a bit for each, and the time of the last look for those.
    strangers: u128,
    watched_ns: u64,
    /// How the measured command ended, once it has.
    pub exit_status: Option<u8>,
}

impl RecorderState {
    /// It has neither a supply nor a search yet.
    pub fn new(node: &Gpus, mut header: Header, job: Job, doorbell: Arc<Doorbell>) -> Box<Self> {
        strangers::note(Strangers::OtherUsers, node, &mut header);
        let sinks = Sinks::new(header, job);
        Box::new(Self {
            node: node.clone(),
            supply: Supply::Ended,
            doorbell,
            search: None,
            exit_status: None,
            waiting: VecDeque::new(),
            strangers: 0,
            watched_ns: now_ns(),
            sinks,
        })
    }

    /// Begins the job, now that the header has the supply's columns.
    pub fn begin(&mut self) {
        self.sinks.begin();
        self.catch_up();
        // A parent's feed cannot be asked for samples, so a forked child takes only the past from it.
        if let Supply::Following { recorder: None, .. } = self.supply {
            self.supply.stop_following(&self.doorbell);
            self.catch_up();
        }
    }

    /// Goes on with the search for at most this long, and tells whether it is over. If it finds no supply, counts and
    /// times go on without energy.
    pub fn search_for(&mut self, patience: Duration) -> bool {
        let Some(search) = &mut self.search else { return true };
        let Poll::Ready(supply) = search.poll(&mut self.sinks.header, &self.doorbell, patience) else {
            return false;
        };
        (self.supply, self.search) = (supply.unwrap_or(Supply::Ended), None);
        self.begin();
        true
    }

    fn has_room(&self) -> bool {
        self.waiting.len() < WAITING_FRAMES
    }

    /// Takes the supply's frames out, and passes them on to the followers at once.
    fn receive(&mut self) {
        while let Some(frame) = self.supply.next_frame() {
            self.sinks.publish(&frame);
            self.waiting.push_back(frame);
        }
    }

    /// Gives the next frame to the account, and tells whether there was one.
    fn take_frame(&mut self) -> bool {
        if self.has_room() {
            self.receive();
        }
        self.waiting.pop_front().map(|frame| self.sinks.push(&frame)).is_some()
    }

    /// Takes the frames that have come. Those that come meanwhile are left, or a flood could hold the caller for ever.
    pub fn catch_up(&mut self) {
        self.receive();
        (0..self.waiting.len()).for_each(|_| _ = self.take_frame());
        self.set_pace();
    }

    /// Has the sampler read every 10 ms while some edges cannot wake it, or a slow counter's first change is due.
    pub fn set_pace(&self) {
        let Sinks { header, merger, last_ns, .. } = &self.sinks;
        let is_starting =
            *last_ns < header.start_ns + slow_counters_ns(header) && slow_counters_ns(header) > 0;
        self.supply.read_often(is_starting || merger.has_silent_edges());
    }

    /// Takes the frames that have come unless they had better wait, and notices other users, and a recorder that no
    /// longer feeds this process.
    pub fn keep_up(&mut self) {
        self.search_for(Duration::ZERO);
        let follows = matches!(self.supply, Supply::Following { .. });
        if now_ns() > self.watched_ns + if follows { FOLLOWERS_WATCH_NS } else { WATCH_NS } {
            self.watch();
        }
        self.receive();
        if self.has_room() && self.sinks.merger.should_wait(now_ns()) {
            return;
        }
        self.catch_up();
        if let Supply::Following { follower, .. } = &self.supply {
            let silence_ns = follower.period_ns.saturating_mul(10).max(SILENCE_NS);
            if follower.has_ended() || now_ns().saturating_sub(self.sinks.last_ns) > silence_ns {
                self.reach(now_ns());
            }
        }
    }

    /// Makes sure of a frame at `time_ns` or later. If none can be had, it has no values, and so counts and times
    /// go on while the energy is in doubt.
    pub fn reach(&mut self, time_ns: u64) {
        self.catch_up();
        if self.sinks.ended || self.sinks.last_ns >= time_ns {
            return;
        }
        self.supply.sample_now();
        self.catch_up();
        if self.sinks.last_ns < time_ns {
            let empty = self.sinks.empty_frame(time_ns);
            self.sinks.publish(&empty);
            self.sinks.push(&empty);
            self.supply.stop_following(&self.doorbell);
            self.catch_up();
        }
    }

    /// Takes a sample for the processes that have asked for one. Requests are taken before any frame, so whoever has
    /// held the lock must call this last.
    pub fn answer_askers(&mut self) {
        while let Some(_askers) = self.sinks.server.as_mut().and_then(Server::take_askers) {
            self.reach(now_ns());
        }
    }

    /// Looks for other users' processes on the job's devices.
    fn watch(&mut self) {
        self.watched_ns = now_ns();
        if !self.sinks.ended {
            self.strangers |= strangers::devices_with(Strangers::OtherUsers, &self.node, &self.sinks.header);
            self.sinks.job.live_account().note_strangers(self.strangers);
        }
    }

    /// What the recording's ending would say now.
    pub fn ending(&mut self) -> Ending {
        self.watch();
        let Merger { lost_processes, limits, .. } = self.sinks.merger;
        Ending {
            missed: self.supply.missed(),
            lost_processes,
            limits,
            strangers: self.strangers,
            exit_status: self.exit_status,
        }
    }

    /// Takes the last samples, and ends the job and the trace.
    pub fn finish(&mut self) {
        if self.sinks.ended {
            return;
        }
        self.sinks.close_server();
        if !self.sinks.is_wanted() {
            (self.supply, self.search, self.sinks.feed, self.sinks.ended) = (Supply::Ended, None, None, true);
            return;
        }
        self.search.iter_mut().for_each(|search| search.hurry(TRAILING_NS));
        self.search_for(Duration::MAX);
        self.catch_up();
        let (asked_ns, follows) = (now_ns(), matches!(self.supply, Supply::Following { .. }));
        // The ranks of a job close together, and should not each have the tables read.
        if follows && self.sinks.header.period_ns <= SHORT_PERIOD_NS {
            while self.sinks.last_ns < asked_ns && now_ns() < asked_ns + TRAILING_NS {
                std::thread::sleep(TRAILING_PAUSE);
                self.catch_up();
            }
        }
        self.sinks.merger.closing = true;
        // The frames that come while the rare columns are read are left for the trailing ones.
        let last_ns = self.supply.sample_last().unwrap_or(0);
        while self.sinks.last_ns < last_ns && self.take_frame() {}
        if self.sinks.last_ns < asked_ns {
            self.reach(asked_ns);
        }
        let ending = self.ending();
        self.sinks.ended = true;

        // The tables that follow let the last edge be interpolated.
        let end_ns = self.sinks.last_ns;
        while !follows && !self.sinks.job.has_passed(end_ns) && now_ns() < end_ns + TRAILING_NS {
            std::thread::sleep(TRAILING_PAUSE);
            self.supply.sample_now();
            self.catch_up();
        }
        while !follows && now_ns() < end_ns + slow_counters_ns(&self.sinks.header) {
            std::thread::sleep(Duration::from_nanos(GRID_NS));
            self.supply.sample_now();
            self.catch_up();
        }
        (self.supply, self.sinks.feed, self.waiting) = (Supply::Ended, None, VecDeque::new());
        self.sinks.merger.release();
        let Sinks { trace, job, .. } = &mut self.sinks;
        if let Some(left_out) = trace.take().and_then(|trace| trace.end(ending, job.live_account())) {
            job.note_thinning(left_out);
        }
        job.end(ending);
    }
}

/// For how long to read often at each end of a recording, or 0. Cray's counters change only every 100 ms, and only
/// frequent reads show when they did.
fn slow_counters_ns(header: &Header) -> u64 {
    let refreshes_ns = header.host.counters.iter().map(|counter| counter.refresh_ns);
    refreshes_ns.filter(|ns| *ns > TRAILING_NS).max().unwrap_or(0)
}
