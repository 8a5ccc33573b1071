//! The clocks.

use rustix::time::{ClockId, clock_gettime};

/// The time in ns on the clock of every stamp: `CLOCK_BOOTTIME`, which the driver and Perfetto use too.
#[inline]
pub fn now_ns() -> u64 {
    clock_ns(ClockId::Boottime)
}

/// About how long the machine has been suspended since it booted.
pub(crate) fn suspended_ns() -> u64 {
    let running = clock_ns(ClockId::Monotonic);
    now_ns().saturating_sub(running)
}

#[inline]
fn clock_ns(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
