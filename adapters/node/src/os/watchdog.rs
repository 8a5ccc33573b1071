//! A process that writes to some files once this one has ended, however that happens.
//!
//! It is a shell, so that it shares no memory with the host and `killall` of the host misses it. It has a session of
//! its own and is not the host's child: the host gets no SIGCHLD from it, and `wait` never finds it. It learns of the
//! end by the closing of a socket.

use std::ffi::c_void;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::Once;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicU64};

use super::descriptor::Descriptor;
use super::files::FileWrite;

/// The watchdog's script. Its arguments are pairs of a path and a text, then `--` and the files to remove once all are
/// written. A GPU refuses writes while it is reset, so they are tried again.
const SCRIPT: &str = r#"trap '' HUP INT QUIT PIPE ALRM TERM USR1 USR2 XCPU TSTP TTOU
echo
read -r _ && exit
write() {
    failed=
    while [ "$1" != -- ]; do echo "$2" >"$1" || failed=$1; shift 2; done 2>/dev/null
    [ -n "$failed" ] || command -p rm -f "$@"
}
tries=30
while write "$@"; [ -n "$failed" ] && [ $((tries -= 1)) -gt 0 ]; do sleep 1; done
[ -z "$failed" ] || echo "$0: cannot write the old value to $failed" >&2"#;
const NAME: &str = "restore-gpu-settings";
const STACK_BYTES: usize = 256 << 10;

/// The host's end of a watchdog's socket. A forked child must close it, or it would keep the watchdog waiting.
struct WatchdogSocket {
    /// 0 while the slot is free.
    inode: AtomicU64,
    number: AtomicI32,
}

/// The sockets of this process's watchdogs. They are in atomics, because a fork could leave a lock held.
static LINKS: [WatchdogSocket; 512] =
    [const { WatchdogSocket { inode: AtomicU64::new(0), number: AtomicI32::new(-1) } }; 512];

extern "C" fn close_links() {
    for link in LINKS.iter().filter(|link| link.inode.load(SeqCst) != 0) {
        let (inode, number) = (link.inode.swap(0, SeqCst), link.number.swap(-1, SeqCst));
        // SAFETY: both calls are async-signal-safe, zero is a valid `stat`, and the number is closed only if it still
        // stands for the socket. Its `Descriptor` checks the same before any use.
        unsafe {
            let mut status: libc::stat = std::mem::zeroed();
            let is_socket =
                libc::fstat(number, &mut status) == 0 && status.st_mode & libc::S_IFMT == libc::S_IFSOCK;
            if is_socket && status.st_ino == inode {
                libc::close(number);
            }
        }
    }
}

/// Dropping it makes the watchdog write at once.
#[derive(Debug)]
pub(crate) struct Watchdog {
    socket: Descriptor,
    inode: u64,
}

impl Watchdog {
    /// Returns once the watchdog is waiting. It keeps the files of `held` open, with their locks, for as long as it lives.
    pub fn start(writes: &[&FileWrite], removed: &[&str], held: &[BorrowedFd]) -> io::Result<Self> {
        let (own, other) = UnixStream::pair()?;
        let watchdog = Self::register(own)?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", SCRIPT, NAME]).args(writes.iter().flat_map(|write| [&write.path, &write.text]));
        command.arg("--").args(removed);
        command.env_clear().stdin(OwnedFd::from(other.try_clone()?)).stdout(OwnedFd::from(other));
        // Numbers 0 and 1 are about to be replaced, and a host that has closed them may have given them to these.
        let held = held
            .iter()
            .map(|file| rustix::io::fcntl_dupfd_cloexec(file, 3))
            .collect::<Result<Vec<_>, _>>()?;
        spawn_detached(command, held.iter().map(AsRawFd::as_raw_fd).collect())?;
        watchdog.socket.file()?.read_exact(&mut [0]).map(|()| watchdog)
    }

    fn register(socket: UnixStream) -> io::Result<Self> {
        static WATCHING: Once = Once::new();
        // SAFETY: the handler does only what is allowed in a forked child.
        WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(close_links)) });
        let socket = Descriptor::new(socket)?;
        let file = socket.file()?;
        let inode = rustix::fs::fstat(file)?.st_ino;
        let link = LINKS.iter().find(|link| link.inode.compare_exchange(0, inode, SeqCst, SeqCst).is_ok());
        link.ok_or(rustix::io::Errno::MFILE)?.number.store(file.as_raw_fd(), SeqCst);
        Ok(Self { socket, inode })
    }

    /// Whether the host has closed the socket, so that the watchdog has done its work already.
    pub fn has_fired(&self) -> bool {
        self.socket.file().is_err()
    }

    /// Ends it without a write.
    pub fn dismiss(self) {
        if let Ok(socket) = self.socket.file() {
            // SAFETY: the call reads one byte of a constant. The flag spares the host a SIGPIPE.
            unsafe { libc::send(socket.as_raw_fd(), c"\n".as_ptr().cast(), 1, libc::MSG_NOSIGNAL) };
        }
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        if let Some(link) = LINKS.iter().find(|link| link.inode.load(SeqCst) == self.inode) {
            link.number.store(-1, SeqCst);
            link.inode.store(0, SeqCst);
        }
    }
}

struct Spawn {
    command: Command,
    /// The descriptors that the program gets, beside its standard streams.
    kept: Vec<RawFd>,
    result: io::Result<()>,
}

/// Starts a program from a go-between that ends at once. The go-between borrows this thread's memory as `vfork` does,
/// so no page is copied and no fork handler runs, and it sends no signal when it ends.
fn spawn_detached(command: Command, kept: Vec<RawFd>) -> io::Result<()> {
    let mut spawn = Spawn { command, kept, result: Ok(()) };
    let mut stack = Vec::<u128>::with_capacity(STACK_BYTES / size_of::<u128>());
    let _signals = super::signals::BlockedSignals::new();
    // SAFETY: the stack is aligned and unused, and it and `spawn` outlive the go-between, since this thread is
    // suspended until that has ended. No handler of the host's can run in it, as all signals are blocked.
    unsafe {
        let top = stack.as_mut_ptr().add(stack.capacity()).cast();
        let pid = libc::clone(go_between, top, libc::CLONE_VM | libc::CLONE_VFORK, (&raw mut spawn).cast());
        if pid < 0 {
            return Err(io::Error::last_os_error());
        }
        libc::waitpid(pid, std::ptr::null_mut(), libc::__WCLONE);
    }
    spawn.result
}

extern "C" fn go_between(spawn: *mut c_void) -> libc::c_int {
    // SAFETY: this is the pointer of `spawn_detached`, whose thread does not run now.
    let spawn = unsafe { &mut *spawn.cast::<Spawn>() };
    // The table of descriptors and the folder are copies. The watchdog must not keep the host's pipes and mounts in use.
    let open = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open = open.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    for number in open.chain(spawn.kept.iter().copied()).filter(|number| *number > 2) {
        let flags = if spawn.kept.contains(&number) { 0 } else { libc::FD_CLOEXEC };
        // SAFETY: the call takes only numbers, and changes only this process's table.
        unsafe { libc::fcntl(number, libc::F_SETFD, flags) };
    }
    let _ = (rustix::process::chdir("/"), rustix::process::setsid());
    spawn.result = spawn.command.spawn().map(drop);
    0
}
