//! An event set's life cycle, and its claims on devices.

use core::ops::Deref;

use spin::mutex::SpinMutex;

use crate::DeviceMask;

/// How often to try the lock before giving up. It is held for nanoseconds, but in a forked child its holder may be a thread
/// that no longer exists.
const LOCK_TRIES: u32 = 1 << 24;

/// Why a set refuses a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Refusal {
    /// The call needs a set that is running.
    NotRunning,
    /// The call needs a set that is not.
    Running,
    /// Another set has claimed this device.
    Conflict(usize),
}

/// The devices that sets have claimed. A read never looks at it.
#[derive(Debug, Default)]
pub struct Claims(SpinMutex<DeviceMask>);

impl Claims {
    /// No claim.
    pub const fn new() -> Self {
        Self(SpinMutex::new(DeviceMask(0)))
    }

    fn with<T>(&self, change: impl FnOnce(&mut u128) -> T) -> Option<T> {
        let lock = (0..LOCK_TRIES).find_map(|_| self.0.try_lock().ok_or_else(core::hint::spin_loop).ok());
        lock.map(|mut claimed| change(&mut claimed.0))
    }

    /// Claims all of the wanted devices, or none if one of them is taken.
    fn take(&self, wanted: u128) -> Result<(), Refusal> {
        let taken = self.with(|claimed| {
            let taken = *claimed & wanted;
            *claimed |= if taken == 0 { wanted } else { 0 };
            taken
        });
        match taken.unwrap_or(wanted) {
            0 => Ok(()),
            taken => Err(Refusal::Conflict(taken.trailing_zeros() as usize)),
        }
    }
}

/// Whether a set runs, and which devices it holds. Stopping or dropping it gives them back.
#[derive(Debug)]
pub struct LifeCycle<C: Deref<Target = Claims>> {
    claims: C,
    /// The devices that `start` claims: those with hardware counters, or all of an exclusive set's.
    needed: DeviceMask,
    held: DeviceMask,
    running: bool,
}

impl<C: Deref<Target = Claims>> LifeCycle<C> {
    /// A set that is open and not running.
    pub const fn new(claims: C, needed: DeviceMask) -> Self {
        Self { claims, needed, held: DeviceMask(0), running: false }
    }

    /// Whether it has been started and not stopped.
    #[inline]
    pub const fn is_running(&self) -> bool {
        self.running
    }

    /// The check before a read, a reset or a stop.
    #[inline]
    pub const fn require_running(&self) -> Result<(), Refusal> {
        if self.running { Ok(()) } else { Err(Refusal::NotRunning) }
    }

    /// Starts the set. A conflict leaves it as it was.
    pub fn start(&mut self) -> Result<(), Refusal> {
        if self.running {
            return Err(Refusal::Running);
        }
        self.claim(self.needed)?;
        self.running = true;
        Ok(())
    }

    /// Claims devices while a write changes their settings. If the write succeeds, they stay claimed until the set
    /// stops.
    pub fn change<E: From<Refusal>>(
        &mut self,
        devices: DeviceMask,
        change: impl FnOnce() -> Result<(), E>,
    ) -> Result<(), E> {
        let before = self.held;
        self.claim(devices)?;
        change().inspect_err(|_| self.release_all_but(before))
    }

    fn claim(&mut self, devices: DeviceMask) -> Result<(), Refusal> {
        let new = devices.0 & !self.held.0;
        if new != 0 {
            self.claims.take(new)?;
            self.held.0 |= new;
        }
        Ok(())
    }

    /// Stops the set, which may be started again.
    pub fn stop(&mut self) -> Result<(), Refusal> {
        self.require_running()?;
        self.running = false;
        self.release_all_but(DeviceMask(0));
        Ok(())
    }

    fn release_all_but(&mut self, kept: DeviceMask) {
        let held = core::mem::replace(&mut self.held, kept).0 & !kept.0;
        if held != 0 {
            self.claims.with(|claimed| *claimed &= !held);
        }
    }
}

impl<C: Deref<Target = Claims>> Drop for LifeCycle<C> {
    fn drop(&mut self) {
        self.release_all_but(DeviceMask(0));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_in_the_wrong_state_are_refused() {
        let claims = Claims::new();
        let mut set = LifeCycle::new(&claims, DeviceMask(0));
        assert_eq!((set.require_running(), set.stop()), (Err(Refusal::NotRunning), Err(Refusal::NotRunning)));
        assert_eq!((set.start(), set.start()), (Ok(()), Err(Refusal::Running)));
        assert_eq!((set.stop(), set.start()), (Ok(()), Ok(())));
    }

    #[test]
    fn a_claim_is_whole_and_lasts_until_stop_or_drop() {
        let claims = Claims::new();
        let mut first = LifeCycle::new(&claims, DeviceMask(0b010));
        let mut second = LifeCycle::new(&claims, DeviceMask(0b110));
        first.start().unwrap();
        assert_eq!(second.start(), Err(Refusal::Conflict(1)));
        assert_eq!(first.claim(DeviceMask(0b110)), Ok(()), "the refused start kept device 2");
        first.stop().unwrap();
        second.start().unwrap();
        assert_eq!(first.start(), Err(Refusal::Conflict(1)));
        drop(second);
        assert_eq!(first.start(), Ok(()));
    }
}
