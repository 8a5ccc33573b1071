//! What the standard library lacks for Unix sockets: descriptors in messages, the peer, and a time limit on connecting.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

/// Room for exactly one descriptor, laid out as `CMSG_DATA` expects.
#[repr(C)]
struct Control {
    header: libc::cmsghdr,
    fds: [RawFd; 1],
}

// SAFETY: it only computes a size.
const CONTROL_LENGTH: usize = unsafe { libc::CMSG_LEN(size_of::<RawFd>() as u32) } as usize;

fn retried(mut call: impl FnMut() -> isize) -> io::Result<usize> {
    loop {
        match usize::try_from(call()).map_err(|_| io::Error::last_os_error()) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

/// Connects to an abstract name. No call on the socket waits for longer than `patience`.
pub(crate) fn connect(name: &[u8], patience: Duration) -> io::Result<UnixStream> {
    // SAFETY: the new descriptor has no other owner, zero is a valid address, and the length lies within it.
    unsafe {
        let fd = retried(|| libc::socket(libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_CLOEXEC, 0) as isize)?;
        let socket = UnixStream::from_raw_fd(fd as RawFd);
        socket.set_read_timeout(Some(patience))?;
        socket.set_write_timeout(Some(patience))?;
        let mut address = libc::sockaddr_un { sun_family: libc::AF_UNIX as _, ..std::mem::zeroed() };
        address.sun_path[1..=name.len()].iter_mut().zip(name).for_each(|(to, from)| *to = *from as _);
        let length = (std::mem::offset_of!(libc::sockaddr_un, sun_path) + 1 + name.len()) as libc::socklen_t;
        retried(|| libc::connect(socket.as_raw_fd(), (&raw const address).cast(), length) as isize)?;
        Ok(socket)
    }
}

/// The next connection to a listening socket.
pub(crate) fn accept(socket: &impl AsRawFd) -> io::Result<OwnedFd> {
    let (nowhere, flags) = (std::ptr::null_mut(), libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK);
    // SAFETY: null asks for no address, and the new descriptor has no other owner.
    unsafe {
        let fd = retried(|| libc::accept4(socket.as_raw_fd(), nowhere, nowhere.cast(), flags) as isize)?;
        Ok(OwnedFd::from_raw_fd(fd as RawFd))
    }
}

/// Ends the socket for every process that has it.
pub(crate) fn shut_down(socket: &impl AsRawFd) {
    // SAFETY: the call takes only numbers.
    unsafe { libc::shutdown(socket.as_raw_fd(), libc::SHUT_RDWR) };
}

/// The process at the other end, by its id in this namespace or else 0, if it is this user's.
pub(crate) fn peer_if_same_user(socket: &impl AsRawFd) -> Option<u32> {
    let (mut peer, mut size) =
        (libc::ucred { pid: 0, uid: 0, gid: 0 }, size_of::<libc::ucred>() as libc::socklen_t);
    let (fd, level) = (socket.as_raw_fd(), libc::SOL_SOCKET);
    // SAFETY: the pointers are to live locals of the size given.
    let failed = unsafe { libc::getsockopt(fd, level, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut size) };
    (failed == 0 && peer.uid == rustix::process::geteuid().as_raw()).then_some(peer.pid as u32)
}

/// Sends a few bytes, and a descriptor with them.
pub(crate) fn send(socket: &impl AsRawFd, bytes: &[u8], file: Option<BorrowedFd>) -> io::Result<()> {
    let mut data = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
    // SAFETY: zero is valid for both structs, and the message points to live locals of the sizes given.
    unsafe {
        let (mut message, mut control): (libc::msghdr, Control) = std::mem::zeroed();
        (message.msg_iov, message.msg_iovlen) = (&mut data, 1);
        if let Some(file) = file {
            (control.header.cmsg_level, control.header.cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
            (control.header.cmsg_len, control.fds) = (CONTROL_LENGTH as _, [file.as_raw_fd()]);
            (message.msg_control, message.msg_controllen) = ((&raw mut control).cast(), CONTROL_LENGTH as _);
        }
        retried(|| libc::sendmsg(socket.as_raw_fd(), &message, libc::MSG_NOSIGNAL)).map(drop)
    }
}

/// Gives how many bytes came, and the first descriptor among them. The kernel closes any others.
pub(crate) fn receive(socket: &impl AsRawFd, bytes: &mut [u8]) -> io::Result<(usize, Option<OwnedFd>)> {
    let mut data = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    // SAFETY: as in `send`. A descriptor that the kernel has put in the message has no other owner.
    unsafe {
        let (mut message, mut control): (libc::msghdr, Control) = std::mem::zeroed();
        (message.msg_iov, message.msg_iovlen) = (&mut data, 1);
        (message.msg_control, message.msg_controllen) = ((&raw mut control).cast(), CONTROL_LENGTH as _);
        let length = retried(|| libc::recvmsg(socket.as_raw_fd(), &mut message, libc::MSG_CMSG_CLOEXEC))?;
        let has_file = control.header.cmsg_type == libc::SCM_RIGHTS
            && control.header.cmsg_len as u64 == CONTROL_LENGTH as u64;
        Ok((length, has_file.then(|| OwnedFd::from_raw_fd(control.fds[0]))))
    }
}
