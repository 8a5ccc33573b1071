//! Abstract Unix sockets that carry descriptors. Only [`wait_for_any`] uses the allocator.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags,
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, Shutdown, SocketAddrUnix, SocketFlags, SocketType,
};

const ONE_DESCRIPTOR: usize = rustix::cmsg_space!(ScmRights(1));

/// Listens on an abstract name, with the longest queue that the system allows. No call on the socket waits.
pub fn listen(name: &[u8]) -> Result<OwnedFd, Errno> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    net::bind(&socket, &SocketAddrUnix::new_abstract_name(name)?)?;
    net::listen(&socket, i32::MAX).map(|()| socket)
}

/// Connects to an abstract name. No call on the socket waits for longer than `patience`.
pub fn connect(name: &[u8], patience: Duration) -> Result<OwnedFd, Errno> {
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    let address = SocketAddrUnix::new_abstract_name(name)?;
    set_socket_timeout(&socket, Timeout::Recv, Some(patience))?;
    set_socket_timeout(&socket, Timeout::Send, Some(patience))?;
    retry_on_intr(|| net::connect(&socket, &address)).map(|()| socket)
}

/// The next connection to a listening socket.
pub fn accept(socket: &impl AsFd) -> Result<OwnedFd, Errno> {
    retry_on_intr(|| net::accept_with(socket, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK))
}

/// Waits at most this long until one of the sockets has something to take or has ended, and tells whether one has.
pub fn wait_for_any<'a>(sockets: impl IntoIterator<Item = BorrowedFd<'a>>, timeout: Duration) -> bool {
    let mut sockets: Vec<_> =
        sockets.into_iter().map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
    poll(&mut sockets, timeout.try_into().ok().as_ref()).is_ok_and(|ready| ready > 0)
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
pub fn send(socket: &impl AsFd, bytes: &[u8], file: Option<BorrowedFd>) -> Result<(), Errno> {
    let mut room = [MaybeUninit::uninit(); ONE_DESCRIPTOR];
    let mut control = SendAncillaryBuffer::new(&mut room);
    if file.is_some() {
        control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
    }
    retry_on_intr(|| net::sendmsg(socket, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL))
        .map(drop)
}

/// What came in one message.
pub struct Received {
    pub bytes: usize,
    /// The first descriptor in it. Any others are closed.
    pub file: Option<OwnedFd>,
    /// Whether it had a descriptor for which this process had no room.
    pub lost_a_file: bool,
}

/// Takes one message into `bytes`.
pub fn receive(socket: &impl AsFd, bytes: &mut [u8]) -> Result<Received, Errno> {
    let mut room = [MaybeUninit::uninit(); ONE_DESCRIPTOR];
    let (mut control, mut data) = (RecvAncillaryBuffer::new(&mut room), [IoSliceMut::new(bytes)]);
    let received = retry_on_intr(|| net::recvmsg(socket, &mut data, &mut control, RecvFlags::CMSG_CLOEXEC))?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    Ok(Received { bytes: received.bytes, file, lost_a_file: received.flags.contains(ReturnFlags::CTRUNC) })
}
