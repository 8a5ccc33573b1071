//! The recorder's side of the [handover](crate::handover).

use std::hash::{BuildHasher, RandomState};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::io::{Errno, fcntl_dupfd_cloexec};
use smitap_node::os::chunks::Chunks;
use smitap_node::os::clock::now_ns;
use smitap_node::os::descriptor::Descriptor;
use smitap_node::os::doorbell::Doorbell;
use smitap_node::os::socket::{accept, listen, peer_if_same_user, receive, send, shut_down, wait_for_any};

use crate::edges::LogReader;
use crate::handover::{Address, FEED, JOIN, LOST, MESSAGE_BYTES, SAMPLE};
use crate::limits::Limits;

/// The most connections that may have sent nothing yet. The oldest gives way to a new one.
const MAX_SILENT: usize = 128;
/// The most connections to take at once, so that a flood of them cannot keep the recorder from its frames.
const MAX_AT_ONCE: usize = 8192;
/// How soon to try again when requests wait and no descriptor is free.
const STARVED_PAUSE: Duration = Duration::from_millis(5);

/// A process that uses regions.
pub enum Arrival {
    /// Its regions are in this log. It `was_delayed` if it had to wait for a free descriptor.
    Joined { pid: u32, log: LogReader, was_delayed: bool },
    /// Its regions cannot be had, perhaps because of these limits.
    Lost(Limits),
}

/// A recorder's socket. No method waits, so the recorder can take the requests before each frame.
pub struct Server {
    pub address: Address,
    socket: Arc<Descriptor>,
    feed: Option<Descriptor>,
    /// Connections that have sent nothing yet, and those that wait for a sample.
    silent: Vec<Arc<Descriptor>>,
    askers: Vec<Descriptor>,
    /// Whether requests were left waiting, because no descriptor was free.
    is_starved: bool,
}

/// The processes that have asked for a sample. Dropping this tells them that it has been published.
pub struct Askers(Vec<Descriptor>);

impl Drop for Askers {
    fn drop(&mut self) {
        // A forked child may have the connection too, so closing it would tell nothing.
        self.0
            .iter()
            .for_each(|connection| _ = connection.file().and_then(|socket| send(socket, &[0], None)));
    }
}

/// The sockets on which a [`Server`] expects requests, for a thread that waits without holding the server.
pub struct Expected(Vec<Arc<Descriptor>>);

impl Expected {
    /// Returns once a request has come, the server has closed, or the time has passed.
    pub fn wait(&self, timeout: Duration) {
        let sockets = self.0.iter().filter_map(|socket| Some(socket.file().ok()?.as_fd()));
        wait_for_any(sockets, if self.0.is_empty() { STARVED_PAUSE } else { timeout });
    }
}

impl Server {
    /// Opens a socket with a new name. Each process that asks is given `feed`, and each finds the bell by the name.
    pub fn open(feed: Option<OwnedFd>, doorbell: &Doorbell) -> Result<Self, Errno> {
        // The standard hasher's keys are secret and random. A forked child has its parent's, but not its time.
        let [name, token] = [0, 1].map(|n| RandomState::new().hash_one((n, now_ns(), std::process::id())));
        let address =
            Address { name: name << 32 | u64::from(doorbell.publish(token).unwrap_or(u32::MAX)), token };
        let feed = feed.and_then(|feed| Descriptor::new(feed).ok());
        let socket = Descriptor::new(listen(&address.socket_name())?)?.into();
        Ok(Self { address, socket, feed, silent: Vec::new(), askers: Vec::new(), is_starved: false })
    }

    pub fn expected(&self) -> Expected {
        // A socket whose requests cannot be taken stays ready, and waiting for it would not sleep.
        Expected(self.silent.iter().chain([&self.socket]).filter(|_| !self.is_starved).cloned().collect())
    }

    /// Takes every request that has been sent so far.
    pub fn take_requests(&mut self, arrive: &mut dyn FnMut(Arrival)) {
        for connection in std::mem::take(&mut self.silent) {
            if connection.file().is_ok_and(|socket| self.is_silent(socket.as_fd(), arrive)) {
                self.silent.push(connection);
            }
        }
        let listening = self.socket.clone();
        let Ok(socket) = listening.file() else { return };
        for _ in 0..MAX_AT_ONCE {
            if !wait_for_any([socket.as_fd()], Duration::ZERO) {
                return self.is_starved = false;
            }
            // The kernel drops a log that arrives while no descriptor is free, so one is kept for it.
            let Ok(connection) = fcntl_dupfd_cloexec(socket, 0).and_then(|_kept| accept(socket)) else {
                return self.is_starved = true;
            };
            if self.is_silent(connection.as_fd(), arrive) {
                // A process whose connection is dropped before it has sent anything connects again.
                self.silent.extend(Descriptor::new(connection).ok().map(Arc::new));
                self.silent.drain(..self.silent.len().saturating_sub(MAX_SILENT));
            }
        }
    }

    /// Takes the connection's request, unless that has not come yet.
    fn is_silent(&mut self, connection: BorrowedFd, arrive: &mut dyn FnMut(Arrival)) -> bool {
        let mut message = [0; MESSAGE_BYTES];
        let received = match receive(&connection, &mut message) {
            Ok(received)
                if received.bytes == MESSAGE_BYTES && message[1..] == self.address.token.to_le_bytes() =>
            {
                received
            }
            other => return other.err() == Some(Errno::AGAIN),
        };
        match (message[0], peer_if_same_user(&connection), received.file) {
            (FEED, Some(_), _) => {
                let feed = self.feed.as_ref().and_then(|feed| feed.file().ok());
                send(&connection, &[0], feed.map(AsFd::as_fd)).ok();
            }
            (SAMPLE, Some(_), _) => self.askers.extend(Descriptor::copy_of(connection)),
            (FEED | SAMPLE, None, _) => {}
            (JOIN, Some(pid), Some(file)) => {
                arrive(match Chunks::read_only(&file).map(LogReader::of_anothers) {
                    Ok(Some(log)) => Arrival::Joined { pid, log, was_delayed: self.is_starved },
                    other => Arrival::Lost(other.err().map_or(Limits::NONE, Limits::of)),
                })
            }
            (LOST.., ..) => arrive(Arrival::Lost(Limits::from_bits(message[0].into()))),
            _ if received.lost_a_file => arrive(Arrival::Lost(Limits::DESCRIPTORS)),
            _ => arrive(Arrival::Lost(Limits::NONE)),
        }
        false
    }

    /// The processes that have asked for a sample since the last call, if any.
    pub fn take_askers(&mut self) -> Option<Askers> {
        (!self.askers.is_empty()).then(|| Askers(std::mem::take(&mut self.askers)))
    }

    /// Takes the last requests, and refuses all further ones.
    pub fn close(mut self, arrive: &mut dyn FnMut(Arrival)) {
        // Their descriptors may be just what the last requests need.
        (self.feed, self.askers) = Default::default();
        self.take_requests(arrive);
        if self.is_starved {
            arrive(Arrival::Lost(Limits::DESCRIPTORS));
        }
        // A forked child has the socket too, and must not keep it open for nobody.
        self.socket.file().into_iter().for_each(shut_down);
    }
}
