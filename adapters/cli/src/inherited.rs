//! What smitap's caller has set up, and a measured command must find as it would under `env`.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use libc::{SIG_DFL, SIG_IGN, c_int};

static IGNORED_SIGPIPE: AtomicBool = AtomicBool::new(false);

/// The executable runs this before Rust's runtime, which ignores SIGPIPE and opens `/dev/null` on any closed standard
/// stream. A stream that is opened here in its place closes again when a command starts.
pub extern "C" fn before_runtime() {
    IGNORED_SIGPIPE.store(is_ignored(libc::SIGPIPE), Relaxed);
    for stream in 0..3 {
        // SAFETY: the path is a string. The streams below this one are open, so the file gets this one's number.
        unsafe {
            if libc::fcntl(stream, libc::F_GETFD) < 0 {
                libc::open(c"/dev/null".as_ptr(), libc::O_RDWR | libc::O_CLOEXEC);
            }
        }
    }
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction == SIG_IGN
    }
}

/// The standard signals that the caller ignores, and the signals that it blocks.
#[derive(Clone, Copy)]
pub struct Signals {
    /// Bit N stands for signal N.
    ignored: u32,
    blocked: libc::sigset_t,
}

impl Signals {
    /// Call it before smitap sets any handler.
    pub fn of_caller() -> Self {
        let by_caller =
            |signal| if signal == libc::SIGPIPE { IGNORED_SIGPIPE.load(Relaxed) } else { is_ignored(signal) };
        let ignored = (1..32).filter(|signal| by_caller(*signal)).fold(0, |bits, signal| bits | 1 << signal);
        // SAFETY: all zeros is a valid signal set, and the call only fills it in.
        unsafe {
            let mut blocked = std::mem::zeroed();
            libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut blocked);
            Self { ignored, blocked }
        }
    }

    pub fn ignores(&self, signal: c_int) -> bool {
        self.ignored >> signal & 1 == 1
    }

    /// Makes the command start with them. A command with such a step is started by `execvp`, as `env` does it, so a
    /// script without `#!` goes to the shell.
    pub fn restore_for(self, command: &mut Command) {
        // SAFETY: both calls are async-signal-safe, and the set is a copy that the closure owns.
        unsafe {
            command.pre_exec(move || {
                for signal in 1..32 {
                    libc::signal(signal, if self.ignores(signal) { SIG_IGN } else { SIG_DFL });
                }
                libc::sigprocmask(libc::SIG_SETMASK, &self.blocked, std::ptr::null_mut());
                Ok(())
            })
        };
    }
}
