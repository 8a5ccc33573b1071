//! Sees a test's own system calls, and can fail or hold them as the driver would. It works alike for
//! smitap, which calls the kernel directly, and for AMD SMI, which goes through the C++ library.

use std::sync::Arc;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

/// A system call that is about to be made.
pub struct Syscall {
    /// Its number.
    pub number: i64,
    /// The thread that makes it.
    pub thread: u32,
    first_argument: u64,
}

impl Syscall {
    /// The file that its first argument is a descriptor of.
    pub fn file(&self) -> Option<std::path::PathBuf> {
        std::fs::read_link(format!("/proc/{}/fd/{}", self.thread, self.first_argument)).ok()
    }
}

/// What becomes of a system call.
#[derive(Clone, Copy)]
pub enum Ruling {
    /// It is made.
    Allow,
    /// It fails with this `errno`.
    Fail(i32),
    /// It is made after this long.
    Hold(Duration),
}

/// From now on `judge` sees these system calls, or all for an empty list, of this thread and those that it starts.
pub fn intercept(numbers: &[i64], judge: impl Fn(&Syscall) -> Ruling + Send + 'static) {
    let instruction =
        |code: u32, jt: usize, k: u32| libc::sock_filter { code: code as u16, jt: jt as u8, jf: 0, k };
    let mut filter = vec![instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    let compare = |(at, number): (usize, &i64)| {
        instruction(libc::BPF_JMP | libc::BPF_JEQ, numbers.len() - at, *number as u32)
    };
    filter.extend(numbers.iter().enumerate().map(compare));
    filter.extend(numbers.first().map(|_| instruction(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW)));
    filter.push(instruction(libc::BPF_RET, 0, libc::SECCOMP_RET_USER_NOTIF));

    // The judge's thread starts first, so it is not filtered, and it learns of the listener without a system call.
    let listener = Arc::new(AtomicI32::new(-1));
    let shared = listener.clone();
    std::thread::spawn(move || {
        crate::eventually("the filter is installed", || shared.load(SeqCst) >= 0);
        serve(shared.load(SeqCst), &judge);
    });
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: `program` and its instructions outlive the calls, and the kernel copies them.
    let fd = unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            libc::SECCOMP_FILTER_FLAG_NEW_LISTENER,
            &program,
        )
    };
    assert!(fd >= 0, "seccomp: {}", std::io::Error::last_os_error());
    listener.store(fd as i32, SeqCst);
}

fn serve(listener: i32, judge: &dyn Fn(&Syscall) -> Ruling) {
    loop {
        let mut waiting = libc::pollfd { fd: listener, events: libc::POLLIN, revents: 0 };
        // SAFETY: the notice is plain data, for which zero is valid, and both pointers are to live locals.
        let (notice, received) = unsafe {
            let mut notice: libc::seccomp_notif = std::mem::zeroed();
            if libc::poll(&mut waiting, 1, -1) == 1 && waiting.revents & libc::POLLHUP != 0 {
                return;
            }
            let received = libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice);
            (notice, received == 0)
        };
        let answer = move |errno: i32| {
            let flags = if errno == 0 { libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32 } else { 0 };
            let mut response = libc::seccomp_notif_resp { id: notice.id, val: 0, error: -errno, flags };
            // SAFETY: the pointer is to a live local. It fails only if the caller has ended, which is harmless.
            unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) };
        };
        let call = Syscall {
            number: notice.data.nr.into(),
            thread: notice.pid,
            first_argument: notice.data.args[0],
        };
        match received.then(|| judge(&call)) {
            None => {}
            Some(Ruling::Allow) => answer(0),
            Some(Ruling::Fail(errno)) => answer(errno),
            Some(Ruling::Hold(time)) => drop(std::thread::spawn(move || {
                std::thread::sleep(time);
                answer(0);
            })),
        }
    }
}
