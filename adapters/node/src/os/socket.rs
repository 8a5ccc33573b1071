//! What the standard library lacks for Unix sockets: descriptors in messages, the peer, and a time limit on connecting.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::io::retry_on_intr;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, Shutdown, SocketAddrUnix, SocketFlags, SocketType,
};

const ONE_DESCRIPTOR: usize = rustix::cmsg_space!(ScmRights(1));

/// Connects to an abstract name. No call on the socket waits for longer than `patience`.
pub fn connect(name: &[u8], patience: Duration) -> io::Result<UnixStream> {
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    let (socket, address) = (UnixStream::from(socket), SocketAddrUnix::new_abstract_name(name)?);
    socket.set_read_timeout(Some(patience))?;
    socket.set_write_timeout(Some(patience))?;
    retry_on_intr(|| net::connect(&socket, &address))?;
    Ok(socket)
}

/// The next connection to a listening socket.
pub fn accept(socket: &impl AsFd) -> io::Result<OwnedFd> {
    Ok(retry_on_intr(|| net::accept_with(socket, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK))?)
}

/// Ends the socket for every process that has it.
pub fn shut_down(socket: &impl AsFd) {
    net::shutdown(socket, Shutdown::Both).ok();
}

/// The process at the other end, by its id in this namespace or else 0, if it is this user's.
pub fn peer_if_same_user(socket: &impl AsRawFd) -> Option<u32> {
    // rustix holds the id in a type that cannot be 0.
    let (mut peer, mut size) =
        (libc::ucred { pid: 0, uid: 0, gid: 0 }, size_of::<libc::ucred>() as libc::socklen_t);
    let (fd, level) = (socket.as_raw_fd(), libc::SOL_SOCKET);
    // SAFETY: the pointers are to live locals of the size given.
    let failed = unsafe { libc::getsockopt(fd, level, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut size) };
    (failed == 0 && peer.uid == rustix::process::geteuid().as_raw()).then_some(peer.pid as u32)
}

/// Sends a few bytes, and a descriptor with them.
pub fn send(socket: &impl AsFd, bytes: &[u8], file: Option<BorrowedFd>) -> io::Result<()> {
    let mut room = [MaybeUninit::uninit(); ONE_DESCRIPTOR];
    let mut control = SendAncillaryBuffer::new(&mut room);
    if file.is_some() {
        control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
    }
    retry_on_intr(|| net::sendmsg(socket, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL))?;
    Ok(())
}

/// Gives how many bytes came, and the first descriptor among them. Any others are closed.
pub fn receive(socket: &impl AsFd, bytes: &mut [u8]) -> io::Result<(usize, Option<OwnedFd>)> {
    let mut room = [MaybeUninit::uninit(); ONE_DESCRIPTOR];
    let (mut control, mut data) = (RecvAncillaryBuffer::new(&mut room), [IoSliceMut::new(bytes)]);
    let received = retry_on_intr(|| net::recvmsg(socket, &mut data, &mut control, RecvFlags::CMSG_CLOEXEC))?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    Ok((received.bytes, file))
}
