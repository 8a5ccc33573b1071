//! Spreads numbered tasks over threads, and hands their results on in the order of the tasks.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};

/// A task waits once it has this many results that have not been taken, so memory does not grow with the input.
const WAITING_RESULTS: usize = 16;
/// For each thread, this many tasks may be begun ahead of the one whose results are being taken.
const TASKS_AHEAD: usize = 4;

/// Calls `work` for each number below `tasks`, and `take` on this thread for each result that it shows.
pub fn in_order<T: Send>(
    threads: usize,
    tasks: usize,
    work: &(impl Fn(usize, &mut dyn FnMut(T)) + Sync),
    take: &mut dyn FnMut(usize, T),
) {
    let (begun, in_turn) = sync_channel::<Receiver<T>>(TASKS_AHEAD * threads);
    let (begun, next) = (Arc::new(Mutex::new(begun)), AtomicUsize::new(0));
    // A task gets its number and its place in the queue under one lock, so the queue is in the order of the numbers.
    let claim = |begun: &Mutex<SyncSender<Receiver<T>>>| -> Option<(usize, SyncSender<T>)> {
        let begun = begun.lock().unwrap_or_else(PoisonError::into_inner);
        let task = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|task| *task < tasks)?;
        let (sender, results) = sync_channel(WAITING_RESULTS);
        begun.send(results).ok().map(|()| (task, sender))
    };
    let worker = |begun: Arc<_>| {
        while let Some((task, sender)) = claim(&begun) {
            work(task, &mut |result| drop(sender.send(result)));
        }
    };
    std::thread::scope(|scope| {
        let wanted = if threads > 1 && tasks > 1 { threads.min(tasks) } else { 0 };
        // Only the workers keep the queue open, so it ends even if they all panic.
        let start = |begun| std::thread::Builder::new().spawn_scoped(scope, move || worker(begun)).ok();
        let started = std::iter::repeat_n(begun, wanted).filter_map(start);
        if started.count() == 0 {
            return (0..tasks).for_each(|task| work(task, &mut |result| take(task, result)));
        }
        for (task, results) in (0..tasks).zip(in_turn) {
            results.into_iter().for_each(|result| take(task, result));
        }
    });
}
