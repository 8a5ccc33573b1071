//! What regions need in each process that uses them: a log, and an account for the process's own totals.
//!
//! A forked child gets each when it first needs it. An edge by id needs only the log, which is opened without the
//! allocator and without a thread, so that edge is as safe in a signal handler as it was in the parent.

use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

use smitap_node::error::{Error, RegionError, Result};
use smitap_node::gpus::Gpus;
use smitap_node::os::clock::now_ns;
use smitap_node::os::fork::fork_generation;
use smitap_node::os::pages::PageArc;
use smitap_node::os::signals::{BlockedSignals, ForkSafeLock};
use smitap_regions::edges::{Identity, ProcessLog};
use smitap_regions::handover::{Address, Joined, join};

use super::account::{self, AccountSetup, ProcessAccount};
use super::options::RegionOptions;
use super::own_trace;
use crate::recorder::Recorder;

/// Whether a program can ask for its own figures. One that cannot needs no account, and so no thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OwnTotals {
    Kept,
    NotKept,
}

/// The log and the account of this process, or else those of its parent, which it never changes or frees.
pub struct Attached {
    /// From [`PageArc::into_raw`].
    log: AtomicPtr<ProcessLog>,
    /// A box, or null.
    account: AtomicPtr<ProcessAccount>,
    /// The last fork generation that has all that it needs.
    ready_in: AtomicU32,
    is_recorded: AtomicBool,
    is_finished: AtomicBool,
    /// Held to open a child's log. Its holder never uses the allocator, so a signal handler may wait for it.
    opening: ForkSafeLock,
    /// Held to start a child's account, and to finish. It is taken first.
    starting: ForkSafeLock,
    /// The recorders that a forked child is to join, the innermost first.
    around: Vec<Address>,
    own_totals: OwnTotals,
    gpus: Gpus,
    pub options: RegionOptions,
}

impl Attached {
    /// `inherited` is the trace that the environment asks for.
    pub fn new(
        gpus: &Gpus,
        options: &RegionOptions,
        inherited: Option<&PathBuf>,
        own_totals: OwnTotals,
    ) -> Result<Self> {
        let _signals = BlockedSignals::new();
        let header = account::header(gpus, options)?;
        let destination = own_trace::destination(&header, options.output.as_ref(), inherited)?;
        let (identity, around) = (account::identity(&header), Address::inherited());
        let Joined { log, is_recorded } =
            join(&around, &|memory| ProcessLog::open(memory, Some(&identity), None, now_ns()))
                .map_err(|errno| Error::System("cannot get memory for regions".into(), errno.into()))?;
        let mut attached = Self {
            log: AtomicPtr::new(log.clone().into_raw()),
            account: AtomicPtr::new(null_mut()),
            ready_in: fork_generation().into(),
            is_recorded: is_recorded.into(),
            is_finished: false.into(),
            opening: ForkSafeLock::default(),
            starting: ForkSafeLock::default(),
            around,
            own_totals,
            gpus: gpus.clone(),
            options: RegionOptions { output: None, ..options.clone() },
        };
        if own_totals == OwnTotals::Kept || destination.is_some() {
            let start =
                AccountSetup { gpus, options, log, around: &attached.around, is_recorded, late_after: None };
            let account = Box::new(start.account(header, destination)?);
            attached.around.splice(..0, account.recorder.address());
            *attached.account.get_mut() = Box::into_raw(account);
        }
        Ok(attached)
    }

    /// This process's log, or else its parent's.
    #[inline(always)]
    pub fn latest_log(&self) -> &ProcessLog {
        // SAFETY: the share that the pointer stands for is dropped only with `self`.
        unsafe { &*self.log.load(Acquire) }
    }

    fn latest_account(&self) -> Option<&ProcessAccount> {
        // SAFETY: it is null, or a box that is dropped only with `self`.
        unsafe { self.account.load(Acquire).as_ref() }
    }

    /// This process's log. It is safe in a signal handler.
    pub fn log(&self) -> Result<&ProcessLog> {
        let latest = self.latest_log();
        if latest.generation == fork_generation() { Ok(latest) } else { self.open_after_fork(None) }
    }

    /// This process's log, once it has its account too.
    #[inline(always)]
    pub fn ready_log(&self) -> Result<&ProcessLog> {
        if self.ready_in.load(Acquire) != fork_generation() {
            self.start_after_fork()?;
        }
        Ok(self.latest_log())
    }

    /// The recorder of this process's own totals.
    pub fn recorder(&self) -> Result<&Recorder> {
        self.ready_log()?;
        let own = self.latest_account().filter(|account| account.generation == fork_generation());
        Ok(&own.ok_or(RegionError::Forked)?.recorder)
    }

    /// Without an identity of its own, the child is taken to have its parent's rank and GPUs.
    #[cold]
    fn open_after_fork(&self, identity: Option<&Identity>) -> Result<&ProcessLog> {
        let _opening = self.opening.lock();
        let parents = self.latest_log();
        if parents.generation != fork_generation() {
            if self.is_finished.load(Relaxed) {
                return Err(RegionError::Finished.into());
            }
            let joined =
                join(&self.around, &|memory| ProcessLog::open(memory, identity, Some(parents), now_ns()));
            let Joined { log, is_recorded } = joined.map_err(|_| RegionError::NoRoom)?;
            self.is_recorded.store(is_recorded, Relaxed);
            self.log.store(log.into_raw(), Release);
        }
        Ok(self.latest_log())
    }

    #[cold]
    fn start_after_fork(&self) -> Result<()> {
        let _starting = self.starting.lock();
        if self.ready_in.load(Acquire) == fork_generation() {
            return Ok(());
        }
        let header = account::header(&self.gpus, &self.options)?;
        let is_late = self.latest_log().generation == fork_generation();
        self.open_after_fork(Some(&account::identity(&header)))?;
        if self.own_totals == OwnTotals::Kept {
            // SAFETY: the pointer came from `into_raw`, and its own share is not dropped here.
            let log =
                PageArc::clone(&ManuallyDrop::new(unsafe { PageArc::from_raw(self.log.load(Acquire)) }));
            let (is_recorded, late_after) =
                (self.is_recorded.load(Relaxed), self.latest_account().filter(|_| is_late));
            let start = AccountSetup {
                gpus: &self.gpus,
                options: &self.options,
                log,
                around: &self.around,
                is_recorded,
                late_after,
            };
            let account = Box::new(start.account(header, None)?);
            // The child has made edges by id and finished, and only now asks for its totals.
            if self.is_finished.load(Relaxed) {
                account.recorder.finish()?;
            }
            self.account.store(Box::into_raw(account), Release);
        }
        self.ready_in.store(fork_generation(), Release);
        Ok(())
    }

    /// Refuses further edges, and ends the account's threads and its trace.
    pub fn finish(&self) -> Result<()> {
        {
            // Each guard restores the signal mask that it found, so they must be dropped in reverse order.
            let _starting = self.starting.lock();
            let _opening = self.opening.lock();
            self.is_finished.store(true, Relaxed);
        }
        if self.latest_log().generation == fork_generation() {
            self.latest_log().close(now_ns());
        }
        let own = self.latest_account().filter(|account| account.generation == fork_generation());
        own.map_or(Ok(()), |account| account.recorder.finish().map(drop))
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        if self.latest_log().generation == fork_generation() {
            // SAFETY: it came from `into_raw`, and is not used again.
            unsafe { PageArc::from_raw(*self.log.get_mut()) }.close(now_ns());
        }
        if self.latest_account().is_some_and(|account| account.generation == fork_generation()) {
            // SAFETY: as above.
            drop(unsafe { Box::from_raw(*self.account.get_mut()) });
        }
    }
}
