//! Runs the measured command so that, to its caller, it behaves as if smitap were not there.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};

use libc::{SIG_DFL, SIG_IGN, c_int, c_void, sighandler_t, siginfo_t};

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

/// The command's process: 0 until it has started, and -1 once it has ended.
static CHILD: AtomicI32 = AtomicI32::new(0);
/// A signal that came before there was a command to pass it to.
static EARLY: AtomicI32 = AtomicI32::new(0);
static LEADS_SESSION: AtomicBool = AtomicBool::new(false);

/// Starts the command. From here on, the signals that would end smitap go to the command instead.
pub fn spawn(command: &mut Command) -> io::Result<Child> {
    // SAFETY: both calls only return an id.
    LEADS_SESSION.store(unsafe { libc::getsid(0) == libc::getpid() }, SeqCst);
    for signal in RELAYED {
        // Under nohup, the command must inherit the ignoring.
        if set_action(signal, relay as *const () as sighandler_t) == SIG_IGN {
            set_action(signal, SIG_IGN);
        }
    }
    // If this were ignored, the kernel would discard the command's status.
    set_action(libc::SIGCHLD, SIG_DFL);
    let child = command.spawn()?;
    CHILD.store(child.id() as i32, SeqCst);
    pass_on_early_signal();
    // A limit on file size is then a failed write, which is reported.
    set_action(libc::SIGXFSZ, SIG_IGN);
    Ok(child)
}

/// Waits for the command to end.
pub fn wait(mut child: Child) -> io::Result<ExitStatus> {
    let status = child.wait();
    CHILD.store(-1, SeqCst);
    status
}

/// Ends as the command did. Dying of its signal, not just exiting, is what stops a shell's loop on Ctrl-C.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else { return ExitCode::from(status.code().unwrap_or(1) as u8) };
    set_action(signal, SIG_DFL);
    // SAFETY: neither call takes a pointer. The first keeps smitap's core from replacing the command's.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong);
        libc::raise(signal);
    }
    ExitCode::from(128 + signal as u8)
}

/// Returns the previous handler.
fn set_action(signal: c_int, handler: sighandler_t) -> sighandler_t {
    // SAFETY: all zeros is a valid `sigaction`, both are live locals, and `handler` is a special value or
    // `relay`, which has the signature that `SA_SIGINFO` asks for and is async-signal-safe.
    unsafe {
        let [mut new, mut old]: [libc::sigaction; 2] = std::mem::zeroed();
        (new.sa_sigaction, new.sa_flags) = (handler, libc::SA_SIGINFO | libc::SA_RESTART);
        libc::sigaction(signal, &new, &mut old);
        old.sa_sigaction
    }
}

extern "C" fn relay(signal: c_int, info: *mut siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t`; `si_pid` reads an integer of it whatever the cause.
    let (code, sender) = unsafe { ((*info).si_code, (*info).si_pid()) };
    // A terminal signals the whole process group, so the command has this one already; a second Ctrl-C
    // would cut its clean-up short. Only a hang-up goes to the session's leader alone.
    let by_terminal = code == libc::SI_KERNEL
        && (matches!(signal, libc::SIGINT | libc::SIGQUIT)
            || (signal == libc::SIGHUP && !LEADS_SESSION.load(SeqCst)));
    let child = CHILD.load(SeqCst);
    if child == 0 || !(by_terminal || sender == child) {
        EARLY.store(signal, SeqCst);
        pass_on_early_signal();
    }
}

fn pass_on_early_signal() {
    let child = CHILD.load(SeqCst);
    if child > 0
        && let signal @ 1.. = EARLY.swap(0, SeqCst)
    {
        // SAFETY: `kill` takes no pointer and is async-signal-safe.
        unsafe { libc::kill(child, signal) };
    }
}
