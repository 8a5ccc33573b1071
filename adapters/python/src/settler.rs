//! Measures ended calls that the program still holds, before the library's history of them grows coarse. So a
//! notebook's next cell, or a list of steps that is read after hours, gets the same figures as an early question.

use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread::{self, Thread};
use std::time::Duration;

use pyo3::Python;
use smitap::Call;
use smitap::job::CallSummary;

use crate::fork::{PerProcess, generation, lock};
use crate::session::Session;

/// By then the tables after a call's end have come.
const DELAY: Duration = Duration::from_millis(100);

/// A call that has ended.
pub struct Ended {
    session: Arc<Session>,
    call: Call,
    generation: u32,
    settled: OnceLock<CallSummary>,
}

impl Ended {
    pub fn new(py: Python<'_>, session: Arc<Session>, call: Call) -> Arc<Self> {
        static QUEUE: PerProcess<Mutex<Queue>> = PerProcess::new();
        let ended = Arc::new(Self { session, call, generation: generation(), settled: OnceLock::new() });
        enqueue(QUEUE.get(py), &ended);
        ended
    }

    /// None if it cannot be measured, as in a child that was forked since.
    pub fn measure(&self, settle: bool) -> Option<CallSummary> {
        if let Some(settled) = self.settled.get() {
            return Some(settled.clone());
        }
        let regions = self.session.regions().filter(|_| self.generation == generation())?;
        if settle { regions.measure_settled(&self.call) } else { regions.measure(&self.call) }.ok()
    }
}

#[derive(Default)]
struct Queue {
    calls: Vec<Weak<Ended>>,
    thread: Option<Thread>,
    is_parked: bool,
}

fn enqueue(queue: &'static Mutex<Queue>, ended: &Arc<Ended>) {
    let mut locked = lock(queue);
    // In a loop that keeps no results, this leaves only the latest call.
    while locked.calls.pop_if(|call| call.strong_count() == 0).is_some() {}
    locked.calls.push(Arc::downgrade(ended));
    let is_parked = std::mem::take(&mut locked.is_parked);
    match &locked.thread {
        Some(thread) if is_parked => thread.unpark(),
        Some(_) => {}
        None => {
            let builder = thread::Builder::new().name("smitap-settle".into());
            locked.thread = builder.spawn(|| run(queue)).ok().map(|handle| handle.thread().clone());
        }
    }
}

fn run(queue: &Mutex<Queue>) {
    // SAFETY: zero is a valid signal set, and the pointers are to a live local or null.
    unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&mut all);
        // The program's signals must reach its own threads.
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, std::ptr::null_mut());
    }
    loop {
        let calls = {
            let mut locked = lock(queue);
            locked.is_parked = locked.calls.is_empty();
            std::mem::take(&mut locked.calls)
        };
        if calls.is_empty() {
            thread::park()
        } else {
            thread::sleep(DELAY)
        }
        for ended in calls.iter().filter_map(Weak::upgrade) {
            if let Some(summary) = ended.measure(true) {
                ended.settled.get_or_init(|| summary);
            }
        }
    }
}
