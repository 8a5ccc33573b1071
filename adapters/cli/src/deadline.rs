//! How long any command waits for a GPU. A read that is stuck in the driver never returns.

use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use smitap::Smitap;
use smitap_node::gpus::names_of;
use smitap_node::source::knock::knock;

/// A GPU that has given no answer for this long counts as stuck. The driver itself waits 2 s or more for firmware that
/// has hung, and this leaves it the time to say so.
pub const GPU_DEADLINE: Duration = Duration::from_secs(5);

/// Work on a thread of its own, which is left behind if it misses the deadline.
pub struct Attempt<T> {
    result: Receiver<T>,
    due: Instant,
}

impl<T: Send + 'static> Attempt<T> {
    /// Start all attempts before waiting for any, so that a stuck GPU costs the others nothing.
    pub fn start(work: impl FnOnce() -> T + Send + 'static) -> Self {
        let (sender, result) = mpsc::channel();
        std::thread::spawn(move || sender.send(work()).is_ok());
        Self { result, due: Instant::now() + GPU_DEADLINE }
    }

    /// The result, unless it is late.
    pub fn finish(self) -> Option<T> {
        self.result.recv_timeout(self.due.saturating_duration_since(Instant::now())).ok()
    }
}

/// Waits until every GPU has answered, or has missed the deadline. Sets and samplers can then be made without waiting for
/// a stuck GPU, whose events are `busy` until it answers.
pub fn await_gpus(node: &Smitap) {
    let knocks = node.devices().chunk_by(|a, b| a.pci == b.pci).map(|partitions| {
        let (node, gpu) = (node.clone(), partitions[0].clone());
        Attempt::start(move || knock(&names_of(&node).node, &gpu))
    });
    Vec::from_iter(knocks).into_iter().for_each(|knock| _ = knock.finish());
}

/// What is said of a GPU that has missed the deadline.
pub fn no_answer() -> String {
    format!("no answer within {} s", GPU_DEADLINE.as_secs())
}
