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
struct Queue {
    calls: Mutex<Vec<Weak<dyn Settle>>>,
    is_stopping: AtomicBool,
    /// Tells of a first call in the queue, and of the stop.
    changed: Notifier,
}

type Running = Option<(Arc<Queue>, Thread)>;

static RUNNING: PerProcess<Mutex<Running>> = PerProcess::new();

/// Has a call settled soon, if it is still held then. The first call starts the thread.
pub fn enqueue(py: Python<'_>, call: Weak<dyn Settle>) {
    let mut running = lock(RUNNING.get(py));
    if running.is_none() {
        let queue = Arc::new(Queue::default());
        let own = queue.clone();
        *running = spawn("smitap-settle", move || own.run()).ok().map(|thread| (queue, thread));
    }
    let Some((queue, _)) = &*running else { return };
    let mut calls = lock(&queue.calls);
    let was_empty = calls.is_empty();
    // In a loop that keeps no results, this leaves only the latest call.
    while calls.pop_if(|call| call.strong_count() == 0).is_some() {}
    calls.push(call);
    drop(calls);
    if was_empty {
        queue.changed.notify();
    }
}

/// Ends the thread. The history of finished regions no longer changes, so their calls need no settling.
pub fn stop(py: Python<'_>) {
    let Some((queue, thread)) = lock(RUNNING.get(py)).take() else { return };
    queue.is_stopping.store(true, SeqCst);
    queue.changed.notify();
    py.detach(|| thread.join().ok());
}

impl Queue {
    fn run(&self) {
        let is_stopping = || self.is_stopping.load(SeqCst);
        while !is_stopping() {
            self.changed.wait_until(Duration::MAX, || is_stopping() || !lock(&self.calls).is_empty());
            let calls = std::mem::take(&mut *lock(&self.calls));
            self.changed.wait_until(DELAY, is_stopping);
            calls
                .iter()
                .take_while(|_| !is_stopping())
                .filter_map(Weak::upgrade)
                .for_each(|call| call.settle());
        }
    }
}
