//! How a process finds the recorders of its job, and how the two exchange their shared memory.
//!
//! A recorder listens on an abstract socket with a random name, which leaves nothing in any file system. The name
//! travels in the environment, so it also reaches processes behind a launcher that closes descriptors. Each request
//! is one message and one reply on a connection of its own, and each side checks that the other is the same user.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use smitap_node::os::clock::now_ns;
use smitap_node::os::descriptor::Descriptor;
use smitap_node::os::env::variable;
use smitap_node::os::socket::{accept, connect, peer_if_same_user, receive, send, shut_down};
use smitap_node::os::thread;

/// The variable that lists the recorders around a process, the innermost first.
pub const RECORDERS: &str = "SMITAP_RECORDERS";
/// A recorder that is stopped or stuck holds up a process for no longer than this.
const PATIENCE: Duration = Duration::from_secs(2);
/// The most connections that may have sent nothing yet. The oldest gives way to a new one.
const MAX_SILENT: usize = 128;
const JOIN: u8 = b'j';
const SAMPLE: u8 = b's';

/// Where a recorder listens. Every user can list the names of sockets, so a request also needs the token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    name: u64,
    token: u64,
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

    fn socket_name(self) -> String {
        format!("smitap-{:016x}", self.name)
    }

    fn connect(self) -> io::Result<UnixStream> {
        connect(self.socket_name().as_bytes(), PATIENCE)
    }

    fn ask(self, request: u8, file: Option<BorrowedFd>) -> io::Result<Option<OwnedFd>> {
        let socket = self.connect()?;
        let is_trusted = peer_if_same_user(&socket).is_some();
        let mut message = [request; 9];
        message[1..].copy_from_slice(&self.token.to_le_bytes());
        send(&socket, &message, file.filter(|_| is_trusted))?;
        match receive(&socket, &mut [0])? {
            (1, file) if is_trusted => Ok(file),
            _ => Err(io::ErrorKind::ConnectionRefused.into()),
        }
    }

    /// Hands over this process's log, or tells that it has none to give. The reply is the recorder's feed.
    pub fn join(self, log: Option<&OwnedFd>) -> Option<OwnedFd> {
        self.ask(JOIN, log.map(AsFd::as_fd)).ok().flatten()
    }

    /// Has the recorder take a sample and publish it.
    pub fn sample(self) -> io::Result<()> {
        self.ask(SAMPLE, None).map(drop)
    }
}

/// What a process asks of a recorder.
pub enum Request {
    /// It has this id, and its regions are in this log.
    Join(u32, OwnedFd),
    /// It uses regions, but cannot hand them over.
    Lost,
    Sample,
}

/// The thread that answers a recorder's socket. Dropping it answers what has come so far, and closes the socket.
pub struct Listener {
    pub address: Address,
    stopping: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Listener {
    /// Each process that joins is given `feed`.
    pub fn start(feed: Option<OwnedFd>, answer: impl Fn(Request) + Send + 'static) -> io::Result<Self> {
        // The standard hasher's keys are secret and random. A forked child has its parent's, but not its time.
        let [name, token] = [0, 1].map(|n| RandomState::new().hash_one((n, now_ns(), std::process::id())));
        let address = Address { name, token };
        let socket = UnixListener::bind_addr(&SocketAddr::from_abstract_name(address.socket_name())?)?;
        socket.set_nonblocking(true)?;
        let feed = feed.map(Descriptor::new).transpose()?;
        let mut server = Server { socket: Descriptor::new(socket)?, feed, token, silent: Vec::new() };
        let stopping = Arc::new(AtomicBool::new(false));
        let stops = stopping.clone();
        let thread = thread::spawn("smitap-listener", move || {
            loop {
                let is_last = stops.load(SeqCst);
                if server.answer_all(&answer).is_none() || is_last {
                    // A forked child has the socket too, and must not keep it open for nobody.
                    return server.socket.file().into_iter().for_each(shut_down);
                }
                if !stops.load(SeqCst) {
                    server.wait();
                }
            }
        })?;
        Ok(Self { address, stopping, thread: Some(thread) })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stopping.store(true, SeqCst);
        let _waking = self.address.connect();
        self.thread.take().map(JoinHandle::join);
    }
}

struct Server {
    socket: Descriptor,
    feed: Option<Descriptor>,
    token: u64,
    silent: Vec<Descriptor>,
}

impl Server {
    /// The time limit notices a stop after the host has closed the socket.
    fn wait(&self) {
        let sockets = self.silent.iter().chain([&self.socket]).filter_map(|socket| socket.file().ok());
        let mut sockets: Vec<_> = sockets.map(|socket| PollFd::new(socket, PollFlags::IN)).collect();
        poll(&mut sockets, Some(&Timespec { tv_sec: 1, tv_nsec: 0 })).ok();
    }

    /// Gives `None` if the host has closed the socket.
    fn answer_all(&mut self, answer: &impl Fn(Request)) -> Option<()> {
        let mut silent = std::mem::take(&mut self.silent);
        silent.retain(|connection| self.is_silent(connection, answer));
        for _ in 0..4096 {
            match accept(self.socket.file().ok()?) {
                Ok(connection) => {
                    silent.extend(Descriptor::new(connection).ok().filter(|new| self.is_silent(new, answer)));
                    silent.drain(..silent.len().saturating_sub(MAX_SILENT));
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                // Without a free descriptor the socket stays ready, and waiting for it would not sleep.
                Err(_) => {
                    std::thread::sleep(Duration::from_millis(10));
                    break;
                }
            }
        }
        self.silent = silent;
        Some(())
    }

    /// Answers the connection's request, unless that has not come yet.
    fn is_silent(&self, connection: &Descriptor, answer: &impl Fn(Request)) -> bool {
        let (Ok(connection), mut message) = (connection.file(), [0; 9]) else { return false };
        let log = match receive(connection, &mut message) {
            Ok((9, log)) if message[1..] == self.token.to_le_bytes() => log,
            other => return other.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock),
        };
        let peer = peer_if_same_user(connection);
        answer(match (message[0], peer, log) {
            (SAMPLE, Some(_), _) => Request::Sample,
            (JOIN, Some(pid), Some(log)) => Request::Join(pid, log),
            _ => Request::Lost,
        });
        let feed = self.feed.as_ref().filter(|_| peer.is_some() && message[0] == JOIN);
        send(connection, &[0], feed.and_then(|feed| feed.file().ok()).map(AsFd::as_fd)).ok();
        false
    }
}
