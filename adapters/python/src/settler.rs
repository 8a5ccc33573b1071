//! The thread that measures ended calls which the program still holds, before the library's history of them grows
//! coarse. So a notebook's next cell, or a list of steps that is read after hours, gets the same figures as an early
//! question.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use pyo3::Python;
use smitap_node::os::futex::Notifier;
use smitap_node::os::thread::{Thread, spawn};

use crate::fork::{PerProcess, lock};

/// By then the tables after a call's end have come.
const DELAY: Duration = Duration::from_millis(100);

/// A call whose figures can be worked out and kept.
pub trait Settle: Send + Sync {
    fn settle(&self);
}

#[derive(Default)]
struct Waiting {
    calls: Vec<Weak<dyn Settle>>,
    /// The thread, and what tells it to stop.
    settler: Option<(Thread, Arc<AtomicBool>)>,
}

#[derive(Default)]
struct Queue {
    waiting: Mutex<Waiting>,
    /// Tells of a first call in the queue, and of the stop.
    changed: Notifier,
}

static QUEUE: PerProcess<Queue> = PerProcess::new();

/// Has a call settled soon, if it is still held then. The first call starts the thread.
pub fn enqueue(py: Python<'_>, call: Weak<dyn Settle>) {
    let queue = QUEUE.get(py);
    let mut waiting = lock(&queue.waiting);
    if waiting.settler.is_none() {
        let is_stopping = Arc::new(AtomicBool::new(false));
        let own = is_stopping.clone();
        let Ok(thread) = spawn("smitap-settle", move || queue.run(|| own.load(SeqCst))) else { return };
        waiting.settler = Some((thread, is_stopping));
    }
    let was_empty = waiting.calls.is_empty();
    // In a loop that keeps no results, this leaves only the latest call.
    while waiting.calls.pop_if(|call| call.strong_count() == 0).is_some() {}
    waiting.calls.push(call);
    drop(waiting);
    if was_empty {
        queue.changed.notify();
    }
}

/// Ends the thread. The history of finished regions no longer changes, so their calls need no settling.
pub fn stop(py: Python<'_>) {
    let queue = QUEUE.get(py);
    let Some((thread, is_stopping)) = std::mem::take(&mut *lock(&queue.waiting)).settler else { return };
    is_stopping.store(true, SeqCst);
    queue.changed.notify();
    py.detach(|| thread.join().ok());
}

impl Queue {
    fn run(&self, is_stopping: impl Fn() -> bool) {
        while !is_stopping() {
            self.changed.wait_until(Duration::MAX, || is_stopping() || !lock(&self.waiting).calls.is_empty());
            if is_stopping() {
                return;
            }
            let calls = std::mem::take(&mut lock(&self.waiting).calls);
            self.changed.wait_until(DELAY, &is_stopping);
            calls
                .iter()
                .take_while(|_| !is_stopping())
                .filter_map(Weak::upgrade)
                .for_each(|call| call.settle());
        }
    }
}
