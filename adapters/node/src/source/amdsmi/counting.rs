//! XGMI hardware counters, which count from the start of a set.

use smitap_core::Gap;

use super::functions::Function;
use super::library::{Buffer, LibraryHandle, LibraryLock};
use super::locators::member;
use super::structs::*;

const COMMAND_START: u64 = 0;
const COMMAND_STOP: u64 = 1;

/// The functions that a counter needs. None is started unless the library has them all, so that it can be stopped.
pub(super) const COUNTER_CALLS: [Function; 4] =
    [Function::CounterCreate, Function::CounterControl, Function::CounterRead, Function::CounterDestroy];

/// A hardware counter that is running.
pub(super) struct LinkCounter {
    handle: LibraryHandle,
    total: i64,
}

impl LinkCounter {
    /// # Safety
    /// `gpu` is a handle that the locked library gave out.
    pub unsafe fn start(
        locked: &mut LibraryLock,
        gpu: LibraryHandle,
        event: u64,
        buffer: &mut Buffer,
    ) -> Result<Self, Gap> {
        // SAFETY: the caller's terms.
        unsafe { locked.fill(Function::CounterGroup, gpu, [0; 2], buffer) }?;
        // SAFETY: the caller's terms.
        if unsafe { locked.number(Function::CountersFree, gpu, [0; 2], buffer) } == Ok(0) {
            return Err(Gap::Busy);
        }
        // SAFETY: the caller's terms.
        let handle =
            unsafe { locked.number(Function::CounterCreate, gpu, [event, 0], buffer) }? as LibraryHandle;
        let counter = Self { handle, total: 0 };
        // SAFETY: the library made this counter, and it has not been destroyed.
        match unsafe { locked.fill(Function::CounterControl, handle, [COMMAND_START, 0], buffer) } {
            Ok(_) => Ok(counter),
            Err(gap) => {
                counter.stop(locked, buffer);
                Err(gap)
            }
        }
    }

    /// The library gives the rise since its last read.
    pub fn read(&mut self, locked: &mut LibraryLock, buffer: &mut Buffer) -> Result<i64, Gap> {
        // SAFETY: the library made this counter, and it has not been destroyed.
        unsafe { locked.fill(Function::CounterRead, self.handle, [0; 2], buffer) }?;
        let part = |part| member(buffer.bytes(), part, 0);
        let [rise, enabled, running] = [COUNTER_RISE, COUNTER_ENABLED, COUNTER_RUNNING].map(part);
        self.total = self.total.checked_add_unsigned(rise? as u64).ok_or(Gap::Malformed)?;
        // The kernel lent the counter to someone else for a while, so the count is short.
        if running? < enabled? { Err(Gap::Busy) } else { Ok(self.total) }
    }

    /// Stops and destroys the counter. A failure is ignored, since nothing more could be done about it.
    pub fn stop(self, locked: &mut LibraryLock, buffer: &mut Buffer) {
        // SAFETY: the library made this counter, and it has not been destroyed.
        let _ = unsafe { locked.fill(Function::CounterControl, self.handle, [COMMAND_STOP, 0], buffer) };
        // SAFETY: the library made this counter, and it has not been destroyed.
        let _ = unsafe { locked.fill(Function::CounterDestroy, self.handle, [0; 2], buffer) };
    }
}
