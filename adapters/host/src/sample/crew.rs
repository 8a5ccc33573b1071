//! The sampler's threads.
//!
//! The *leader* reads each lane in turn and publishes the frame. A *worker* reads one slow lane on the same
//! grid of ticks. The *watchdog* looks in on the leader: if that is stuck in the driver, the watchdog starts
//! a new leader, and the old one becomes the worker of the lane that held it.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use smitap_core::ring::{Word, Writer};
use smitap_core::{Pace, Reading};

use super::Observer;
use super::lane::{Grace, Lane};
use crate::event::derived::Program;
use crate::os::clock::now_ns;
use crate::os::thread::{lock, spawn};
use crate::source::route::Buffers;

/// The watchdog's looks are half a period apart, within these bounds. Each costs about as much as a tick.
const LOOK_NS: (u64, u64) = (60_000_000, 200_000_000);
/// A read that it has seen is stuck if it is still there this much later. During a stop all looks are so close.
const STUCK_NS: u64 = 25_000_000;
/// A lane that takes longer than this is waiting for firmware, so a thread of its own will help.
const SLOW_NS: u64 = 50_000;
/// Lanes leave after this many crowded ticks in a row, and one comes back after this many quick reads.
const CROWDED_TICKS: u32 = 4;
const QUICK_READS: u32 = 200;
/// The longest that a frame waits for a worker.
const PATIENCE_NS: u64 = 20_000_000;
/// A plain sleep costs less than one that can be cut short, and with this period a stop can wait for its end. So
/// can the first request for a sample, after which more are likely.
const SHORT_PERIOD_NS: u64 = 2_000_000;
const STOP_WAIT: Duration = Duration::from_millis(500);
/// In `Crew::reading`: the leader is in no read.
const IDLE: u64 = 0;

struct Publisher {
    /// With derived events, the lanes read their inputs and this gives the frame.
    program: Option<Box<Program>>,
    writer: Writer<Arc<[Word]>>,
    /// None once the sampler has stopped.
    observer: Option<Observer>,
    pace: Pace,
}

#[derive(Default)]
struct State {
    started: bool,
    /// When the stop was asked for.
    stopping: Option<u64>,
    /// When a sample between ticks was last asked for, and when the last one that has been taken was.
    asked_ns: u64,
    answered_ns: u64,
    finished: bool,
    running: usize,
    threads: Vec<JoinHandle<()>>,
}

pub(super) struct Crew {
    lanes: Vec<Lane>,
    /// A frame with the readings that never change.
    blank: Vec<Reading>,
    period_ns: u64,
    publisher: Mutex<Publisher>,
    missed: AtomicU64,
    /// The read that the leader is in: its start time, with the lane's number plus 1 in the low 16 bits.
    reading: AtomicU64,
    /// Whether a leader has been replaced since the last frame.
    replaced: AtomicBool,
    state: Mutex<State>,
    changed: Condvar,
}

/// Counts a thread out even if an observer's panic ends it.
struct OnDuty(Arc<Crew>);

impl Drop for OnDuty {
    fn drop(&mut self) {
        self.0.update(|state| {
            state.running -= 1;
            state.finished |= std::thread::panicking();
        });
    }
}

impl Crew {
    pub fn start(
        lanes: Vec<Lane>,
        blank: Vec<Reading>,
        period_ns: u64,
        program: Option<Box<Program>>,
        writer: Writer<Arc<[Word]>>,
        observer: Observer,
    ) -> io::Result<Arc<Self>> {
        let pace = Pace::new(now_ns(), period_ns);
        let crew = Arc::new(Self {
            lanes,
            blank,
            period_ns,
            publisher: Mutex::new(Publisher { program, writer, observer: Some(observer), pace }),
            missed: AtomicU64::new(0),
            reading: AtomicU64::new(IDLE),
            replaced: AtomicBool::new(false),
            state: Mutex::default(),
            changed: Condvar::new(),
        });
        let mut sleeping = (0..crew.lanes.len()).filter(|lane| crew.lanes[*lane].sleeps);
        sleeping
            .try_for_each(|lane| crew.send_away(lane, pace))
            .and_then(|()| crew.spawn("smitap-sampler", Self::lead))
            .and_then(|()| crew.spawn("smitap-watchdog", Self::watch))
            .inspect_err(|_| crew.stop())?;
        drop(crew.wait(Duration::MAX, |state| state.started || state.finished));
        Ok(crew)
    }

    pub fn missed(&self) -> u64 {
        self.missed.load(Relaxed)
    }

    pub fn sample_now(&self) {
        let mut asked_ns = 0;
        self.update(|state| {
            asked_ns = now_ns();
            state.asked_ns = asked_ns;
        });
        drop(self.wait(Duration::MAX, |state| state.answered_ns >= asked_ns || state.finished));
    }

    pub fn stop(&self) {
        self.update(|state| state.stopping = Some(now_ns()));
        let mut state = self.wait(STOP_WAIT, |state| state.running == 0);
        let (threads, all_ended) = (std::mem::take(&mut state.threads), state.running == 0);
        state.finished = true;
        drop(state);
        self.changed.notify_all();
        threads
            .into_iter()
            .filter(|thread| all_ended || thread.is_finished())
            .for_each(|thread| drop(thread.join()));
        let observer = lock(&self.publisher).observer.take();
        drop(observer);
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut lock(&self.state));
        self.changed.notify_all();
    }

    fn wait(&self, time: Duration, until: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let waited = self.changed.wait_timeout_while(lock(&self.state), time, |state| !until(state));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    /// Sleeps until the next tick and takes it, unless a stop comes first or a request later than `last_ns`.
    /// Returns the time, and the times of the stop and of the request.
    fn next_tick(&self, pace: &mut Pace, last_ns: u64) -> (u64, Option<u64>, Option<u64>) {
        let mut state = lock(&self.state);
        loop {
            let now = now_ns();
            let asked = Some(state.asked_ns).filter(|asked_ns| *asked_ns > last_ns);
            if pace.take(now) || state.stopping.or(asked).is_some() {
                return (now, state.stopping, asked);
            }
            let time = Duration::from_nanos(pace.due_ns() - now);
            if self.period_ns <= SHORT_PERIOD_NS && state.asked_ns == 0 {
                drop(state);
                std::thread::sleep(time);
                state = lock(&self.state);
            } else {
                state = self.changed.wait_timeout(state, time).unwrap_or_else(PoisonError::into_inner).0;
            }
        }
    }

    fn spawn(self: &Arc<Self>, name: &str, job: impl FnOnce(&Arc<Self>) + Send + 'static) -> io::Result<()> {
        lock(&self.state).running += 1;
        let duty = OnDuty(self.clone());
        let thread = spawn(name, move || job(&{ duty }.0))?;
        let threads = &mut lock(&self.state).threads;
        threads.retain(|thread| !thread.is_finished());
        threads.push(thread);
        Ok(())
    }

    fn send_away(self: &Arc<Self>, lane: usize, pace: Pace) -> io::Result<()> {
        self.lanes[lane].away.store(true, Relaxed);
        let worker =
            self.spawn("smitap-worker", move |crew| crew.work(&crew.lanes[lane], pace, &mut Box::default()));
        worker.inspect_err(|_| self.lanes[lane].away.store(false, Relaxed))
    }

    fn lead(self: &Arc<Self>) {
        let (mut buffers, mut frame) = (Box::<Buffers>::default(), self.blank.clone());
        let (mut pace, mut crowded) = (lock(&self.publisher).pace, 0);
        // How long each lane took in this tick; none for one that is away.
        let mut took = vec![None; self.lanes.len()];
        let mut answered_ns = 0;
        loop {
            let (time_ns, stopping, asked) = self.next_tick(&mut pace, answered_ns);
            let mut began = time_ns;
            for (number, lane) in self.lanes.iter().enumerate() {
                took[number] = None;
                if lane.is_away() {
                    continue;
                }
                let ticket = began << 16 | (number as u64 + 1);
                self.reading.store(ticket, Relaxed);
                lane.read_into(&mut buffers, began, &mut frame);
                if self.reading.compare_exchange(ticket, IDLE, Relaxed, Relaxed).is_err() {
                    lane.deliver_last(began);
                    return self.work(lane, pace, &mut buffers);
                }
                // Lanes are timed only once a tick has been crowded.
                let ended = if crowded > 0 { now_ns() } else { began };
                took[number] = Some(ended - std::mem::replace(&mut began, ended));
            }
            let read_ns = now_ns() - time_ns;
            let tick_ns = stopping.or(asked).unwrap_or(pace.due_ns() - self.period_ns);
            let patience = if stopping.or(asked).is_some() {
                PATIENCE_NS
            } else {
                PATIENCE_NS.min(self.period_ns * 3 / 4)
            };
            let mut grace = Grace::default();
            for (lane, _) in self.lanes.iter().zip(&took).filter(|(_, took)| took.is_none()) {
                lane.collect(tick_ns, tick_ns + patience, self.period_ns, &mut grace, &mut frame);
            }
            if !self.publish(time_ns, &frame, pace) || stopping.is_some() {
                return self.update(|state| state.finished = true);
            }
            if let Some(asked_ns) = asked {
                answered_ns = asked_ns;
                self.update(|state| state.answered_ns = asked_ns);
            }
            crowded = if read_ns > self.period_ns / 2 { crowded + 1 } else { 0 };
            if crowded >= CROWDED_TICKS {
                self.send_slow_lanes_away(&took, pace);
            }
        }
    }

    fn send_slow_lanes_away(self: &Arc<Self>, took: &[Option<u64>], pace: Pace) {
        for (number, (lane, took)) in self.lanes.iter().zip(took).enumerate() {
            if let Some(took) = took.filter(|ns| *ns > SLOW_NS && lane.gains_from_a_thread) {
                lane.deliver_last(now_ns() - took);
                // Without another thread the lane stays with the leader, and samples are missed.
                let _ = self.send_away(number, pace);
            }
        }
    }

    /// False once the sampler has been stopped.
    fn publish(&self, time_ns: u64, frame: &[Reading], pace: Pace) -> bool {
        let mut publisher = lock(&self.publisher);
        let Publisher { program, writer, observer: Some(observer), .. } = &mut *publisher else {
            return false;
        };
        let frame = program.as_mut().map_or(frame, |program| program.update(frame, time_ns));
        let Ok(stamp) = writer.publish(time_ns, frame) else { return false };
        observer(stamp, frame);
        publisher.pace = pace;
        drop(publisher);
        self.missed.store(pace.missed(), Relaxed);
        self.replaced.store(false, Relaxed);
        if stamp.number == 1 {
            self.update(|state| state.started = true);
        }
        true
    }

    fn work(&self, lane: &Lane, mut pace: Pace, buffers: &mut Buffers) {
        let (mut quick, mut answered_ns) = (0, 0);
        while quick < QUICK_READS {
            let (_, stopping, asked) = self.next_tick(&mut pace, answered_ns);
            answered_ns = asked.unwrap_or(answered_ns);
            if stopping.is_some() && lane.sleeps {
                return;
            }
            let took = lane.read_and_deliver(buffers);
            if stopping.is_some() {
                return;
            }
            quick = if took < SLOW_NS / 2 && !lane.sleeps { quick + 1 } else { 0 };
        }
        lane.away.store(false, Relaxed);
    }

    fn watch(self: &Arc<Self>) {
        let (mut seen, mut stopping) = (IDLE, false);
        loop {
            let hurried = stopping || seen != IDLE;
            let look_ns = if hurried { STUCK_NS } else { (self.period_ns / 2).clamp(LOOK_NS.0, LOOK_NS.1) };
            let state = self.wait(Duration::from_nanos(look_ns), |state| {
                state.finished || !hurried && state.stopping.is_some()
            });
            if state.finished {
                return;
            }
            stopping = state.stopping.is_some();
            drop(state);
            let ticket = self.reading.load(Relaxed);
            if ticket != IDLE && ticket == seen {
                self.replace_leader(ticket);
            }
            seen = ticket;
        }
    }

    /// The new thread takes the lead itself, so that the old leader keeps it if no thread can be started.
    fn replace_leader(self: &Arc<Self>, ticket: u64) {
        let _ = self.spawn("smitap-sampler", move |crew| {
            if crew.reading.compare_exchange(ticket, IDLE, Relaxed, Relaxed).is_ok() {
                crew.lanes[(ticket & 0xffff) as usize - 1].away.store(true, Relaxed);
                if crew.replaced.swap(true, Relaxed) {
                    crew.send_all_lanes_away();
                }
                crew.lead();
            }
        });
    }

    /// When two lanes are stuck at once, more may be: a whole hive resets together. Finding them one leader at a
    /// time would hold up the frame for each.
    fn send_all_lanes_away(self: &Arc<Self>) {
        let pace = lock(&self.publisher).pace;
        for lane in (0..self.lanes.len()).filter(|lane| !self.lanes[*lane].is_away()) {
            let _ = self.send_away(lane, pace);
        }
    }
}
