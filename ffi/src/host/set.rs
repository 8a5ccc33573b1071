//! Event sets: direct reads and writes.

use std::ffi::c_char;
use std::sync::{Mutex, MutexGuard, TryLockError};

use smitap::{Access, Error, EventSet};

use super::event::{EventInfo, hand_out_event};
use super::node::{Node, opened};
use super::{entry, events};
use crate::boundary::{Fallible, borrow, fail, frame, guard, hand_out, store, take_back};
use crate::result::*;

/// Events that are read together, on the caller's thread.
pub struct Set(Mutex<EventSet>);

/// Never waits: the holder may be the code that a signal interrupted, or a thread that a fork left behind.
#[inline]
unsafe fn enter<'a>(set: *mut Set) -> Fallible<MutexGuard<'a, EventSet>> {
    // SAFETY: the caller's terms.
    unsafe { borrow(set, "set") }?.0.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => {
            fail(SMITAP_ERROR_IN_USE, "another call is using the set, or was when the process forked")
        }
        TryLockError::Poisoned(_) => fail(SMITAP_ERROR_INTERNAL, "an earlier fault in smitap broke this set"),
    })
}

unsafe fn create(
    node: *const Node,
    names: *const *const c_char,
    count: usize,
    access: Access,
    out: *mut *mut Set,
) -> Outcome {
    // SAFETY: the caller's terms.
    guard(|| unsafe {
        hand_out(out, || {
            let opened = opened(node)?;
            Ok(Set(Mutex::new(opened.create_set(events(opened, names, count)?, access)?)))
        })
    })
}

/// Makes a set of up to 4,096 events, not yet started. Each name is one event, but one with `:visible=all` is one for each
/// of the job's GPUs. Any number of sets may read a device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_set_create(
    node: *const Node,
    names: *const *const c_char,
    count: usize,
    out: *mut *mut Set,
) -> Outcome {
    // SAFETY: the header's terms.
    unsafe { create(node, names, count, Access::Shared, out) }
}

/// As `smitap_set_create`, but the set claims its devices while it runs: the start
/// of another exclusive set, or a write, then gives `SMITAP_ERROR_CONFLICT`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_set_create_exclusive(
    node: *const Node,
    names: *const *const c_char,
    count: usize,
    out: *mut *mut Set,
) -> Outcome {
    // SAFETY: the header's terms.
    unsafe { create(node, names, count, Access::Exclusive, out) }
}

/// Starts a set that is not running.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_set_start(set: *mut Set) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| Ok(unsafe { enter(set) }?.start()?))
}

/// Reads every event of a running set now, without allocating. `count` is the number of its events, and
/// `statuses` may be NULL. If any value is missing, it is `SMITAP_NO_VALUE` and the result is `SMITAP_PARTIAL`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_set_read(
    set: *mut Set,
    values: *mut i64,
    statuses: *mut u8,
    count: usize,
) -> Outcome {
    guard(|| {
        // SAFETY: the header's terms.
        let mut set = unsafe { enter(set) }?;
        let events = set.events().len();
        if count != events {
            return Err(fail(SMITAP_ERROR_COUNT, format_args!("the set has {events} events, not {count}")));
        }
        // SAFETY: the header's terms, and `count` has been checked.
        let (values, statuses) = unsafe { frame(values, statuses, count) }
            .ok_or_else(|| fail(SMITAP_ERROR_NULL, "`values` is null or misaligned"))?;
        if !set.is_running() {
            return Err(Error::NotRunning.into());
        }
        let readings = set.read();
        let (statuses, mut complete) = (statuses.unwrap_or_default(), true);
        for (at, (value, reading)) in values.iter_mut().zip(readings).enumerate() {
            *value = reading.value_or_marker();
            complete &= reading.status().has_value();
            if let Some(status) = statuses.get_mut(at) {
                *status = reading.status() as u8;
            }
        }
        let missing = || readings.iter().position(|reading| reading.value().is_none());
        let Some(at) = (!complete).then(missing).flatten() else { return Ok(()) };
        let status = readings[at].status();
        Err(fail(SMITAP_PARTIAL, format_args!("{} is {status}", set.events()[at])))
    })
}

/// Sets the control that is the set's `index`th event, in the event's unit, and claims its GPU until the set
/// stops or is destroyed. The setting outlasts the process. A refused write changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_set_write(set: *mut Set, index: usize, value: i64) -> Outcome {
    guard(|| {
        // SAFETY: the header's terms.
        let mut set = unsafe { enter(set) }?;
        entry(set.events(), index)?;
        Ok(set.write(index, value)?)
    })
}

/// Zeroes the counters of a running set. Within 1 ms of a read they count from that read, so a loop that reads, resets and
/// adds up loses nothing. Other sets are not affected.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_set_reset(set: *mut Set) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| Ok(unsafe { enter(set) }?.reset()?))
}

/// Stops a running set and gives back its claims. It can be started again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_set_stop(set: *mut Set) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| Ok(unsafe { enter(set) }?.stop()?))
}

/// How many events a set has, which is the `count` of its reads.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_set_count(set: *mut Set, count: *mut usize) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe { store(count, "count", || Ok(enter(set)?.events().len())) })
}

/// Describes the set's `index`th event, with its device and source. Free the result with `smitap_event_free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_set_event(set: *mut Set, index: usize, out: *mut *mut EventInfo) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe {
        hand_out_event(out, || {
            let set = enter(set)?;
            Ok((entry(set.events(), index)?.clone(), Some(set.sources()[index])))
        })
    })
}

/// Frees a set, running or not, or does nothing for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_set_destroy(set: *mut Set) {
    // SAFETY: the header's terms.
    unsafe { take_back(set) }
}
