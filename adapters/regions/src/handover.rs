//! How a process reaches the recorders of its job, to hand over its log and to get their feed.
//!
//! A recorder listens on an abstract socket with a random name, which leaves nothing in any file system. The name
//! travels in the environment, so it also reaches processes behind a launcher that closes descriptors. Each request
//! is one message on a connection of its own, and each side checks that the other is the same user.
//!
//! Handing a log over has no reply and uses no allocator. The kernel keeps the message, and with it the log, until the
//! recorder takes it, so a recorder that is stopped holds up no edge and loses none.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::task::Poll;
use std::time::Duration;

use rustix::io::Errno;
use smitap_node::os::chunks::Chunks;
use smitap_node::os::descriptor::Descriptor;
use smitap_node::os::doorbell::Doorbell;
use smitap_node::os::env::variable;
use smitap_node::os::pages::PageArc;
use smitap_node::os::socket::{connect, peer_if_same_user, receive, send, wait_for_any};
use smitap_node::os::spare_table::{lacks_descriptors, with_two_descriptors};

use crate::edges::ProcessLog;
use crate::limits::Limits;

/// The variable that lists the recorders around a process, the innermost first.
pub const RECORDERS: &str = "SMITAP_RECORDERS";
/// How long a process waits for a sample, or for room among the thousands of requests that a socket can queue.
const PATIENCE: Duration = Duration::from_secs(2);

/// A message is one of these bytes, and the token.
pub(crate) const JOIN: u8 = b'j';
pub(crate) const FEED: u8 = b'f';
pub(crate) const SAMPLE: u8 = b's';
/// The process has regions that it cannot hand over. The low bits are the [`Limits`] that are to blame.
pub(crate) const LOST: u8 = 0x80;
pub(crate) const MESSAGE_BYTES: usize = 9;

/// Where a recorder listens. Every user can list the names of sockets, so a request also needs the token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    /// Its low half is the number of the recorder's bell.
    pub(crate) name: u64,
    pub(crate) token: u64,
}

impl Address {
    /// Those that the environment names.
    pub fn inherited() -> Vec<Self> {
        let parse = |text: &str| {
            let (name, token) = text.split_once('.')?;
            Some(Self {
                name: u64::from_str_radix(name, 16).ok()?,
                token: u64::from_str_radix(token, 16).ok()?,
            })
        };
        variable(RECORDERS).unwrap_or_default().to_string_lossy().split(',').filter_map(parse).collect()
    }

    /// The value of [`RECORDERS`] for a command that this recorder measures.
    pub fn for_command(self) -> String {
        let all = [self].into_iter().chain(Self::inherited());
        all.map(|Self { name, token }| format!("{name:x}.{token:x}")).collect::<Vec<_>>().join(",")
    }

    pub(crate) fn socket_name(self) -> [u8; 23] {
        let mut text = *b"smitap-0000000000000000";
        for (digit, place) in text.iter_mut().rev().take(16).enumerate() {
            *place = b"0123456789abcdef"[(self.name >> (4 * digit)) as usize % 16];
        }
        text
    }

    /// Gives the connection, unless the recorder is another user's. That one is only told of the loss.
    fn request(self, request: u8, file: Option<BorrowedFd>) -> Result<OwnedFd, Errno> {
        // A recorder that is short of descriptors drops connections on which nothing has come yet.
        let mut tries = (0..8).map(|_| self.request_once(request, file));
        tries
            .find(|result| !matches!(result, Err(Errno::PIPE | Errno::CONNRESET)))
            .unwrap_or(Err(Errno::MFILE))
    }

    fn request_once(self, request: u8, file: Option<BorrowedFd>) -> Result<OwnedFd, Errno> {
        let socket = connect(&self.socket_name(), PATIENCE)?;
        let is_trusted = peer_if_same_user(&socket).is_some();
        let mut message = [request; MESSAGE_BYTES];
        message[1..].copy_from_slice(&self.token.to_le_bytes());
        send(&socket, &message, file.filter(|_| is_trusted))?;
        if is_trusted { Ok(socket) } else { Err(Errno::ACCESS) }
    }

    fn tell_of_loss(self, limits: Limits) {
        self.request(LOST | limits.bits() as u8, None).ok();
    }

    /// Asks for the recorder's feed, without waiting for it.
    pub fn ask_for_feed(self) -> Option<FeedRequest> {
        Some(FeedRequest { recorder: self, socket: Descriptor::new(self.request(FEED, None).ok()?).ok()? })
    }

    /// Has the recorder take a sample, and returns once that is published or the recorder has failed to answer.
    pub fn sample(self) {
        self.request(SAMPLE, None).and_then(|socket| receive(&socket, &mut [0])).ok();
    }
}

/// A request for a feed, whose reply may be yet to come.
pub struct FeedRequest {
    pub recorder: Address,
    socket: Descriptor,
}

impl FeedRequest {
    /// Waits at most this long for the reply, which is the feed's file unless the recorder has none to give.
    pub fn reply(&self, patience: Duration) -> Poll<Option<OwnedFd>> {
        let Ok(socket) = self.socket.file() else { return Poll::Ready(None) };
        if !wait_for_any([socket.as_fd()], patience) {
            return Poll::Pending;
        }
        Poll::Ready(receive(socket, &mut [0]).ok().and_then(|received| received.file))
    }
}

/// A log that has just been opened.
pub struct Joined {
    pub log: PageArc<ProcessLog>,
    /// Whether a recorder has been sent it.
    pub is_recorded: bool,
}

/// Has `open` make a log, and hands that to each of the recorders. If it cannot be shared, they are told why, and the
/// log is this process's alone.
pub fn join(
    recorders: &[Address],
    open: &dyn Fn(Chunks) -> Result<PageArc<ProcessLog>, Errno>,
) -> Result<Joined, Errno> {
    let mut joined = None;
    let mut share = || {
        let (log, file) = match Chunks::shared().and_then(|(memory, file)| Ok((open(memory)?, file))) {
            Ok(shared) => shared,
            Err(errno) => {
                return recorders.iter().for_each(|recorder| recorder.tell_of_loss(Limits::of(errno)));
            }
        };
        let mut is_recorded = false;
        for recorder in recorders {
            match recorder.request(JOIN, Some(file.as_fd())).map_err(Limits::of) {
                Ok(_) => {
                    is_recorded = true;
                    log.ring_recorders(Doorbell::find(recorder.name as u32, recorder.token));
                }
                Err(Limits::NONE) => {}
                Err(limits) => recorder.tell_of_loss(limits),
            }
        }
        joined = Some(Joined { log, is_recorded });
    };
    if !recorders.is_empty() {
        with_two_descriptors(&mut share);
    }
    joined.map_or_else(|| Ok(Joined { log: open(Chunks::private()?)?, is_recorded: false }), Ok)
}

/// Tells the recorders that this process has regions, and has failed before it could open a log for them.
pub fn tell_of_failure(recorders: &[Address]) {
    let limits = if lacks_descriptors() { Limits::DESCRIPTORS } else { Limits::NONE };
    with_two_descriptors(&mut || recorders.iter().for_each(|recorder| recorder.tell_of_loss(limits)));
}
