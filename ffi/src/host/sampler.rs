//! Samplers. What is marked async-signal-safe does not run under `guard`, because a message would go
//! to a thread-local, which a library loaded by `dlopen` allocates at its first use.

use std::ffi::c_char;
use std::time::Duration;

use smitap::{FrameError, Gpus, Sampler};
use smitap_node::sample::wait_for_frame;

use super::event::{EventInfo, hand_out_event};
use super::node::{Node, opened};
use super::{entry, events};
use crate::boundary::{
    Failure, borrow, fail, frame, guard, hand_out, is_usable, offer, shield, store, take_back,
};
use crate::result::*;
use crate::ring::SMITAP_LATEST;

/// Events that a thread of smitap's reads at a fixed period.
pub struct Sampling {
    sampler: Sampler,
    /// Keeps the node's library loaded after `smitap_close`.
    _opened: Gpus,
}

/// How far a sampler has come. Frames are numbered from 1.
#[repr(C)]
pub struct Progress {
    /// The oldest frame in the history, which is the next to be overwritten.
    pub oldest: u64,
    /// The newest frame.
    pub latest: u64,
    /// How many periods passed without a sample, because the machine or the driver was too slow.
    pub missed: u64,
}

fn result_of(error: FrameError) -> Outcome {
    match error {
        FrameError::NotYet => SMITAP_ERROR_NOT_YET,
        FrameError::Overwritten => SMITAP_ERROR_OVERWRITTEN,
        FrameError::Length => SMITAP_ERROR_COUNT,
        FrameError::Forked => SMITAP_ERROR_FORKED,
        // A sampler that was stopped has no handle, so it can only have died.
        _ => SMITAP_ERROR_DIED,
    }
}

impl From<FrameError> for Failure {
    fn from(error: FrameError) -> Self {
        fail(result_of(error), error)
    }
}

/// Copies a frame. It has no panic guard, which would move its arguments out of the registers and slow it. The ring needs
/// none: the bare-metal build links only if that code cannot panic.
#[inline(always)]
unsafe fn copy(
    sampler: *const Sampling,
    number: Option<u64>,
    (values, statuses, count): (*mut i64, *mut u8, usize),
    time_ns: *mut u64,
) -> Outcome {
    if !is_usable(sampler) {
        return SMITAP_ERROR_NULL;
    }
    // SAFETY: the caller's terms, and `count` is checked before it is used.
    unsafe {
        let sampler = &(*sampler).sampler;
        if count != sampler.events().len() {
            return SMITAP_ERROR_COUNT;
        }
        let Some((values, statuses)) = frame(values, statuses, count) else { return SMITAP_ERROR_NULL };
        sampler.flat(number, values, statuses).map_or_else(result_of, |stamp| {
            offer(time_ns, stamp.time_ns);
            if stamp.complete { SMITAP_OK } else { SMITAP_PARTIAL }
        })
    }
}

/// Starts sampling names, as `smitap_set_create` takes them, every `period_ns`, from 100 microseconds to a day. It
/// returns once the first frame is published. The sampler's threads block all signals.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_sampler_start(
    node: *const Node,
    names: *const *const c_char,
    count: usize,
    period_ns: u64,
    out: *mut *mut Sampling,
) -> Outcome {
    // SAFETY: the header's terms.
    unsafe { smitap_sampler_start_with_history(node, names, count, period_ns, 0, out) }
}

/// As `smitap_sampler_start`, but the history holds the periodic frames of at least `history_ns`, and not only of 0.4 s,
/// or as many as fit in 16 MB.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_sampler_start_with_history(
    node: *const Node,
    names: *const *const c_char,
    count: usize,
    period_ns: u64,
    history_ns: u64,
    out: *mut *mut Sampling,
) -> Outcome {
    let [period, history] = [period_ns, history_ns].map(Duration::from_nanos);
    // SAFETY: the header's terms.
    guard(|| unsafe {
        hand_out(out, || {
            let opened = opened(node)?;
            let sampler = opened.sampler_with_history(events(opened, names, count)?, period, history)?;
            Ok(Sampling { sampler, _opened: Gpus::clone(opened) })
        })
    })
}

/// Copies the newest frame, as `smitap_set_read` would fill it, and its time on `CLOCK_BOOTTIME`. `statuses`
/// and `time_ns` may be NULL. Async-signal-safe: it takes no lock, allocates nothing and makes no system call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_sampler_latest(
    sampler: *const Sampling,
    values: *mut i64,
    statuses: *mut u8,
    count: usize,
    time_ns: *mut u64,
) -> Outcome {
    // SAFETY: the header's terms.
    unsafe { copy(sampler, None, (values, statuses, count), time_ns) }
}

/// As `smitap_sampler_latest`, for a frame of the history, or the newest for `SMITAP_LATEST`. After
/// `SMITAP_ERROR_OVERWRITTEN` or `SMITAP_ERROR_NOT_YET` the arrays hold nothing of use. Async-signal-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_sampler_frame(
    sampler: *const Sampling,
    number: u64,
    values: *mut i64,
    statuses: *mut u8,
    count: usize,
    time_ns: *mut u64,
) -> Outcome {
    // SAFETY: the header's terms.
    unsafe {
        copy(
            sampler,
            Some(number).filter(|number| *number != SMITAP_LATEST),
            (values, statuses, count),
            time_ns,
        )
    }
}

/// Copies the time of each value of a frame, or of the newest for `SMITAP_LATEST`.
/// That is the frame's own time, except for a value that a slow GPU or a query that sleeps gave earlier.
/// Async-signal-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_sampler_times(
    sampler: *const Sampling,
    number: u64,
    times_ns: *mut u64,
    count: usize,
) -> Outcome {
    if !is_usable(sampler) || !is_usable(times_ns) {
        return SMITAP_ERROR_NULL;
    }
    // SAFETY: the header's terms, neither is null, and `count` is checked before it is used.
    shield(|| unsafe {
        let sampler = &(*sampler).sampler;
        if count != sampler.events().len() {
            return SMITAP_ERROR_COUNT;
        }
        let number = match number {
            SMITAP_LATEST => sampler.latest_stamp().map(|stamp| stamp.number),
            _ => Ok(number),
        };
        let times_ns = std::slice::from_raw_parts_mut(times_ns, count);
        number.and_then(|number| sampler.times(number, times_ns)).map_or_else(result_of, |()| SMITAP_OK)
    })
}

/// Which frames the history holds. Async-signal-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_sampler_progress(
    sampler: *const Sampling,
    progress: *mut Progress,
) -> Outcome {
    if !is_usable(sampler) || !is_usable(progress) {
        return SMITAP_ERROR_NULL;
    }
    // SAFETY: the header's terms, and neither is null.
    shield(|| unsafe {
        let sampler = &(*sampler).sampler;
        sampler.latest_stamp().map_or_else(result_of, |stamp| {
            let oldest = stamp.number.saturating_sub(sampler.history() as u64) + 1;
            offer(progress, Progress { oldest, latest: stamp.number, missed: sampler.missed() });
            SMITAP_OK
        })
    })
}

/// Waits until the frame of this number is published, or for `SMITAP_LATEST` the one after the newest. It gives
/// `SMITAP_ERROR_NOT_YET` once `timeout_ns` have passed; `UINT64_MAX` is as good as no limit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_sampler_wait(
    sampler: *const Sampling,
    number: u64,
    timeout_ns: u64,
) -> Outcome {
    guard(|| {
        // SAFETY: the header's terms.
        let sampler = &unsafe { borrow(sampler, "sampler") }?.sampler;
        let number = match number {
            SMITAP_LATEST => sampler.latest_stamp()?.number + 1,
            _ => number,
        };
        Ok(wait_for_frame(sampler, number, Duration::from_nanos(timeout_ns))?)
    })
}

/// Takes a sample between the periodic ones, and returns once its frame is published.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_sampler_sample(sampler: *const Sampling) -> Outcome {
    guard(|| {
        // SAFETY: the header's terms.
        let sampler = &unsafe { borrow(sampler, "sampler") }?.sampler;
        sampler.sample_now();
        Ok(sampler.latest_stamp().map(drop)?)
    })
}

/// How many events a sampler has, which is the `count` of its reads.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_sampler_count(sampler: *const Sampling, count: *mut usize) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe { store(count, "count", || Ok(borrow(sampler, "sampler")?.sampler.events().len())) })
}

/// As `smitap_set_event`, for a sampler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_sampler_event(
    sampler: *const Sampling,
    index: usize,
    out: *mut *mut EventInfo,
) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe {
        hand_out_event(out, || {
            let sampler = &borrow(sampler, "sampler")?.sampler;
            Ok((entry(sampler.events(), index)?.clone(), Some(sampler.sources()[index])))
        })
    })
}

/// Ends a sampler's threads and frees it, or does nothing for NULL. No thread or signal handler may still
/// read it. A process may also exit without this call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_sampler_stop(sampler: *mut Sampling) {
    // SAFETY: the header's terms.
    unsafe { take_back(sampler) }
}
