//! What counts from the start of a set: hardware counters, and thermal notices.

use std::path::Path;

use rustix::fs::{Access, FileType};
use smitap_core::Gap;

use super::functions::Function;
use super::library::{Buffer, Handle, RECORDS, Turn};
use super::picks::member;
use super::site;
use super::structs::*;

const COMMAND_START: u64 = 0;
const COMMAND_STOP: u64 = 1;
const THERMAL_THROTTLE: i64 = 2;

/// Nothing is begun that the library has no function to finish.
pub(super) const COUNTER_CALLS: [Function; 4] =
    [Function::CounterCreate, Function::CounterControl, Function::CounterRead, Function::CounterDestroy];
pub(super) const NOTICE_CALLS: [Function; 4] =
    [Function::NoticesOpen, Function::NoticesMask, Function::NoticesRead, Function::NoticesClose];

/// A hardware counter that is running.
pub(super) struct Counter {
    handle: Handle,
    total: i64,
}

impl Counter {
    pub fn start(turn: &mut Turn<'_>, gpu: Handle, event: u64, buffer: &mut Buffer) -> Result<Self, Gap> {
        turn.fill(Function::CounterGroup, gpu, [0; 2], buffer)?;
        if turn.number(Function::CountersFree, gpu, [0; 2], buffer) == Ok(0) {
            return Err(Gap::Busy);
        }
        let handle = turn.number(Function::CounterCreate, gpu, [event, 0], buffer)? as Handle;
        let counter = Self { handle, total: 0 };
        match turn.fill(Function::CounterControl, handle, [COMMAND_START, 0], buffer) {
            Ok(_) => Ok(counter),
            Err(gap) => {
                counter.stop(turn, buffer);
                Err(gap)
            }
        }
    }

    /// The library gives the rise since its last read.
    pub fn read(&mut self, turn: &mut Turn<'_>, buffer: &mut Buffer) -> Result<i64, Gap> {
        turn.fill(Function::CounterRead, self.handle, [0; 2], buffer)?;
        let part = |part| member(buffer.bytes(), part, 0);
        let [rise, enabled, running] = [COUNTER_RISE, COUNTER_ENABLED, COUNTER_RUNNING].map(part);
        self.total = self.total.checked_add_unsigned(rise? as u64).ok_or(Gap::Malformed)?;
        // The kernel lent the counter to someone else for a while, so the count is short.
        if running? < enabled? { Err(Gap::Busy) } else { Ok(self.total) }
    }

    /// Nothing more can be done about a counter that will not stop or go.
    pub fn stop(&self, turn: &mut Turn<'_>, buffer: &mut Buffer) {
        let _ = turn.fill(Function::CounterControl, self.handle, [COMMAND_STOP, 0], buffer);
        let _ = turn.fill(Function::CounterDestroy, self.handle, [0; 2], buffer);
    }
}

/// A GPU's one subscription. The library has one queue for all GPUs and callers, so whoever reads it
/// counts for everyone.
pub(super) struct Subscription {
    gpu: Handle,
    sets: usize,
    notices: i64,
}

/// Whether notices could be had. Opening the compute driver to find out would make this a GPU process.
pub(super) fn notices_exist() -> Result<(), Gap> {
    let node = Path::new("/dev/kfd");
    let kind = rustix::fs::stat(node).map(|node| FileType::from_raw_mode(node.st_mode));
    if kind != Ok(FileType::CharacterDevice) {
        return Err(Gap::Unsupported);
    }
    site::opens(node, Access::READ_OK | Access::WRITE_OK)
}

fn position(turn: &Turn<'_>, gpu: Handle) -> Option<usize> {
    turn.pass.inner.subscriptions.iter().position(|subscription| subscription.gpu == gpu)
}

/// Joins the GPU's subscription, and returns the notices that it has had so far.
pub(super) fn subscribe(turn: &mut Turn<'_>, gpu: Handle, buffer: &mut Buffer) -> Result<i64, Gap> {
    if let Some(at) = position(turn, gpu) {
        let before = notices(turn, gpu, buffer)?;
        turn.pass.inner.subscriptions[at].sets += 1;
        return Ok(before);
    }
    notices_exist()?;
    turn.fill(Function::NoticesOpen, gpu, [0; 2], buffer)?;
    if let Err(gap) = turn.fill(Function::NoticesMask, gpu, [1 << (THERMAL_THROTTLE - 1), 0], buffer) {
        let _ = turn.fill(Function::NoticesClose, gpu, [0; 2], buffer);
        return Err(gap);
    }
    turn.pass.inner.subscriptions.push(Subscription { gpu, sets: 1, notices: 0 });
    Ok(0)
}

/// Empties the queue, and returns the notices that the GPU's subscription has had.
pub(super) fn notices(turn: &mut Turn<'_>, gpu: Handle, buffer: &mut Buffer) -> Result<i64, Gap> {
    let (_, size) = turn.symbols.find(Function::NoticesRead).ok_or(Gap::Unsupported)?;
    // What a flood leaves over is counted by the next read.
    for _ in 0..64 {
        let end = turn.fill(Function::NoticesRead, 0, [0; 2], buffer)?;
        if end == RECORDS {
            break;
        }
        for notice in buffer.bytes()[RECORDS..end].chunks_exact(size) {
            let at = position(turn, member(notice, NOTICE_GPU, 0)? as Handle);
            if let (Some(at), Ok(THERMAL_THROTTLE)) = (at, member(notice, NOTICE_KIND, 0)) {
                turn.pass.inner.subscriptions[at].notices += 1;
            }
        }
    }
    position(turn, gpu).map(|at| turn.pass.inner.subscriptions[at].notices).ok_or(Gap::Pending)
}

pub(super) fn unsubscribe(turn: &mut Turn<'_>, gpu: Handle, buffer: &mut Buffer) {
    let Some(at) = position(turn, gpu) else { return };
    let subscriptions = &mut turn.pass.inner.subscriptions;
    subscriptions[at].sets -= 1;
    if subscriptions[at].sets == 0 {
        subscriptions.swap_remove(at);
        let _ = turn.fill(Function::NoticesClose, gpu, [0; 2], buffer);
    }
}
