//! Tells whether a reset belongs to the read before it, as in a loop that adds up, or opens an interval of its own.

use rustix::time::{ClockId, clock_gettime};

use crate::os::clock::now_ns;
use crate::os::files::Files;
use crate::os::thread::ThreadId;

/// The firmware takes a sample each millisecond, so no counter can tell two moments apart that are closer.
const CLOSE_NS: u64 = 1_000_000;

/// What a thread had used at one time.
#[derive(Clone, Copy)]
struct ThreadUsage {
    thread: ThreadId,
    time_ns: u64,
    cpu_ns: u64,
    sleeps: libc::c_long,
}

impl ThreadUsage {
    fn now() -> Self {
        // SAFETY: the struct is plain data, for which zero is valid, and the pointer is to a live local.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
            usage
        };
        let cpu = clock_gettime(ClockId::ThreadCPUTime);
        let cpu_ns = cpu.tv_sec as u64 * 1_000_000_000 + cpu.tv_nsec as u64;
        Self { thread: ThreadId::current(), time_ns: now_ns(), cpu_ns, sleeps: usage.ru_nvcsw }
    }

    /// Whether the thread has neither slept nor worked since `before`, so that it can only have waited for a CPU.
    fn only_waited_since(&self, before: &Self) -> bool {
        (self.thread, self.sleeps) == (before.thread, before.sleeps)
            && self.cpu_ns.abs_diff(before.cpu_ns) <= CLOSE_NS
    }
}

#[derive(Default)]
pub(super) struct ReadTimer {
    /// The last read's time on the node's clock, and its end on the machine's. Some reads take a second.
    read_ns: Option<(u64, u64)>,
    /// Asking for a thread's usage takes system calls, so that is done at each reset and never in a read.
    at_last_reset: Option<ThreadUsage>,
}

impl ReadTimer {
    /// Call it when a read is over, with the time that the read gave.
    #[inline]
    pub fn mark_read(&mut self, node_ns: u64) {
        self.read_ns = Some((node_ns, now_ns()));
    }

    /// Gives the time of the last read, if this reset follows it closely.
    pub fn mark_reset(&mut self, files: &Files) -> Option<u64> {
        let (reset_ns, usage) = (now_ns(), ThreadUsage::now());
        let before = self.at_last_reset.replace(usage);
        let stopped_clock = files.simulation.as_ref().filter(|simulation| simulation.is_stopped());
        self.read_ns = self.read_ns.filter(|&(node_ns, ended_ns)| match stopped_clock {
            Some(simulation) => simulation.now_ns().abs_diff(node_ns) <= CLOSE_NS,
            None => {
                reset_ns.saturating_sub(ended_ns) <= CLOSE_NS
                    || before
                        .is_some_and(|before| before.time_ns <= ended_ns && usage.only_waited_since(&before))
            }
        });
        self.read_ns.map(|(node_ns, _)| node_ns)
    }
}
