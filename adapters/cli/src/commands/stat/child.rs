//! Runs the measured command so that, to its caller, it behaves as if smitap were not there.

use std::io::{self, Read};
use std::os::fd::IntoRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::time::{Duration, Instant};

use libc::{SIG_DFL, c_int, c_void, sighandler_t, siginfo_t};
use smitap_node::os::signals::BlockedSignals;

use super::witness::Witness;
use crate::inherited::Signals;

/// What terminals, launchers and schedulers send to stop or warn a job.
const RELAYED: [c_int; 8] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
    libc::SIGXCPU,
];

/// How far apart the signals may be that a scheduler sends to each process of a job in turn.
const GRACE: Duration = Duration::from_millis(150);
/// Signals this close are one: `timeout` signals its child and then the whole group.
const SAME_SIGNAL: Duration = Duration::from_millis(20);
/// How often the witness is asked while no signal waits, so that one sent to it alone is soon forgotten.
const IDLE_CHECK: Duration = Duration::from_millis(250);
/// Added to a signal's number if a terminal sent it, to the whole process group.
const BY_TERMINAL: u8 = 0x80;

/// The command's process, once it has started.
static CHILD: AtomicI32 = AtomicI32::new(0);
/// The socket into which the handler writes the number of each signal.
static NOTICES: AtomicI32 = AtomicI32::new(-1);
/// The latest signal that asks for an end, or 0.
static ENDING: AtomicI32 = AtomicI32::new(0);
static LEADS_SESSION: AtomicBool = AtomicBool::new(false);

/// Passes on to the command the signals that it has not got by itself.
pub struct Relay {
    callers: Signals,
    notices: UnixStream,
    witness: Option<Witness>,
    /// Signals that smitap got and that the witness got, not yet matched, each with its time.
    received: Vec<(c_int, Instant)>,
    witnessed: Vec<(c_int, Instant)>,
    latest: Option<(c_int, Instant)>,
}

impl Relay {
    pub fn new() -> io::Result<Self> {
        let callers = Signals::of_caller();
        let (notices, sender) = UnixStream::pair()?;
        sender.set_nonblocking(true)?;
        // The handlers stay to the end, and so does their socket.
        NOTICES.store(sender.into_raw_fd(), SeqCst);
        // If this were ignored, the kernel would discard the status of each child.
        set_action(libc::SIGCHLD, notice as *const () as sighandler_t);
        let witness = Witness::start(true);
        Ok(Self { callers, notices, witness, received: Vec::new(), witnessed: Vec::new(), latest: None })
    }

    /// Starts the command. From here on, the signals that would end smitap go to the command instead.
    pub fn spawn(&mut self, command: &mut Command) -> io::Result<Child> {
        // SAFETY: both calls only return an id.
        LEADS_SESSION.store(unsafe { libc::getsid(0) == libc::getpid() }, SeqCst);
        // A limit on file size is then a failed write, which is reported.
        let handlers = RELAYED.map(|signal| (signal, notice as *const ())).into_iter();
        for (signal, handler) in handlers.chain([(libc::SIGXFSZ, pass_over as *const ())]) {
            // Under nohup, smitap ignores what the command ignores.
            if !self.callers.ignores(signal) {
                set_action(signal, handler as sighandler_t);
            }
        }
        self.callers.restore_for(command);
        let early = self.take_notices(Duration::ZERO);
        // Until the new process has the caller's settings again, smitap's handlers would swallow its signals.
        let blocked = BlockedSignals::new();
        let child = command.spawn();
        drop(blocked);
        let child = child?;
        CHILD.store(child.id() as i32, SeqCst);
        early.into_iter().for_each(|notice| send(&child, (notice & !BY_TERMINAL).into()));
        // Whatever its caller blocks, smitap must learn of the command's end at once.
        // SAFETY: all zeros is the empty signal set, and the pointers are to a live local or null.
        unsafe {
            let mut set = std::mem::zeroed();
            libc::sigaddset(&mut set, libc::SIGCHLD);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, std::ptr::null_mut());
        }
        Ok(child)
    }

    /// Waits for the command to end.
    pub fn wait(&mut self, mut child: Child) -> io::Result<ExitStatus> {
        loop {
            if let Some(status) = child.try_wait()? {
                // What is still due was meant for this run, and not for the next.
                self.received.clear();
                return Ok(status);
            }
            let notices = self.take_notices(if self.received.is_empty() { IDLE_CHECK } else { SAME_SIGNAL });
            // SAFETY: both calls only return an id.
            let in_group = unsafe { libc::getpgid(child.id() as i32) == libc::getpgrp() };
            let now = Instant::now();
            for notice in notices.into_iter().filter(|notice| notice & BY_TERMINAL == 0 || !in_group) {
                let signal = c_int::from(notice & !BY_TERMINAL);
                if !self.latest.is_some_and(|(latest, time)| latest == signal && now - time < SAME_SIGNAL) {
                    self.latest = Some((signal, now));
                    self.received.push((signal, now));
                }
            }
            self.ask_witness(in_group, now);
            self.witnessed.retain(|&(signal, time)| {
                let same = self.received.iter().rposition(|&(received, _)| received == signal);
                same.map(|index| self.received.remove(index)).is_none() && now - time < GRACE
            });
            let due =
                self.received.extract_if(.., |(_, time)| now - *time >= GRACE || self.witness.is_none());
            due.for_each(|(signal, _)| send(&child, signal));
        }
    }

    /// A witness speaks for the command only while both are in smitap's process group, or neither is.
    fn ask_witness(&mut self, in_group: bool, now: Instant) {
        let seen = |witness: &Witness| {
            let signals = witness.signals();
            RELAYED.into_iter().filter(move |signal| signals >> (signal - 1) & 1 == 1)
        };
        // Pending signals cannot be cleared from outside, so a new witness takes over before the old one is read.
        if let Some(old) = self.witness.take_if(|old| old.in_group != in_group || seen(old).next().is_some())
        {
            self.witness = Witness::start(in_group);
            self.witnessed
                .extend(seen(&old).filter(|_| old.in_group == in_group).map(|signal| (signal, now)));
        }
    }

    /// The signals that have come, or that come first within `time`. The end of a child only ends the wait.
    fn take_notices(&mut self, time: Duration) -> Vec<u8> {
        let mut notices = [0; 64];
        let socket = &mut self.notices;
        let prepared = socket.set_nonblocking(time.is_zero());
        let prepared =
            prepared.and_then(|()| socket.set_read_timeout(Some(time).filter(|time| !time.is_zero())));
        let count = prepared.and_then(|()| socket.read(&mut notices)).unwrap_or(0);
        notices[..count].iter().copied().filter(|&notice| c_int::from(notice) != libc::SIGCHLD).collect()
    }
}

fn send(child: &Child, signal: c_int) {
    // SAFETY: `kill` takes no pointer, and the id is the child's until it has been waited for.
    unsafe { libc::kill(child.id() as i32, signal) };
}

/// The signal by which smitap has been asked to end since a command was first started, if any.
pub fn ending_signal() -> Option<c_int> {
    Some(ENDING.load(SeqCst)).filter(|signal| *signal != 0)
}

/// Ends as the command did. Dying of its signal, not just exiting, is what stops a shell's loop on Ctrl-C.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else { return ExitCode::from(status_number(status)) };
    set_action(signal, SIG_DFL);
    // SAFETY: neither call takes a pointer. The first keeps smitap's core from replacing the command's.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong);
        libc::raise(signal);
    }
    ExitCode::from(status_number(status))
}

/// The status as a shell shows it, with 128 added for a signal.
pub fn status_number(status: ExitStatus) -> u8 {
    status.signal().map_or(status.code().unwrap_or(1), |signal| 128 + signal) as u8
}

fn set_action(signal: c_int, handler: sighandler_t) {
    // SAFETY: all zeros is a valid `sigaction`, it is a live local, and `handler` is a special value or one of
    // those below, which have the signature that `SA_SIGINFO` asks for and are async-signal-safe.
    unsafe {
        let mut new: libc::sigaction = std::mem::zeroed();
        (new.sa_sigaction, new.sa_flags) = (handler, libc::SA_SIGINFO | libc::SA_RESTART);
        libc::sigaction(signal, &new, std::ptr::null_mut());
    }
}

extern "C" fn pass_over(_: c_int, _: *mut siginfo_t, _: *mut c_void) {}

extern "C" fn notice(signal: c_int, info: *mut siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t`; `si_pid` reads an integer of it whatever the cause.
    let (code, sender) = unsafe { ((*info).si_code, (*info).si_pid()) };
    // Of a terminal's signals, only a hang-up may go to the session's leader alone.
    let by_terminal = code == libc::SI_KERNEL
        && (matches!(signal, libc::SIGINT | libc::SIGQUIT)
            || (signal == libc::SIGHUP && !LEADS_SESSION.load(SeqCst)));
    let by_command = sender != 0 && sender == CHILD.load(SeqCst);
    if signal == libc::SIGCHLD || !by_command {
        if matches!(signal, libc::SIGHUP | libc::SIGINT | libc::SIGQUIT | libc::SIGTERM) {
            ENDING.store(signal, SeqCst);
        }
        let notice = signal as u8 | if by_terminal { BY_TERMINAL } else { 0 };
        // SAFETY: `send` is async-signal-safe and reads one byte of a live local. The thread's `errno` is put back.
        unsafe {
            let errno = *libc::__errno_location();
            libc::send(NOTICES.load(SeqCst), (&raw const notice).cast(), 1, libc::MSG_NOSIGNAL);
            *libc::__errno_location() = errno;
        }
    }
}
