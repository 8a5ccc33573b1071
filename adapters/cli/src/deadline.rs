//! How long any command waits for a GPU. A read that is stuck in the driver never returns.

use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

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

/// What is said of a GPU that has missed the deadline.
pub fn no_answer() -> String {
    format!("no answer within {} s", GPU_DEADLINE.as_secs())
}
