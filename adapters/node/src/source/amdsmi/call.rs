//! One query of the library, and how it is run.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use smitap_core::decode::{Decoder, Field, Layout, Table, TableFile};
use smitap_core::{Gap, Response};

use super::counting::LinkCounter;
use super::functions::Function;
use super::gpu::GpuHandle;
use super::guards::PendingCall;
use super::library::{Buffer, LONG_WAIT, LibraryHandle, LibraryLock, SHORT_WAIT};
use super::load::Library;
use super::structs::{SECOND_U32, U64};
use super::subject::Subject;
use super::{library, locators, metrics};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum CallKind {
    /// One function, with its two numbers.
    Function(Function, [u64; 2]),
    /// One function, whose first number is the handle of this other GPU.
    Peer(Function, Subject),
    Table,
    /// How many peers each type of link reaches. The library's own count is 0 in ROCm 6.3, and overruns its
    /// list beyond 32 devices.
    Nearest,
    /// A number that was learnt when the library started.
    Known(i64),
    /// The hardware counter of this event type.
    Counter(u64),
}

#[derive(Default)]
enum CallState {
    #[default]
    New,
    /// It has given a response before.
    Answered,
    /// Why it could not start.
    Refused(Gap),
    Counting(LinkCounter),
}

/// Room for the responses of one thread's calls.
pub struct CallBuffers {
    buffer: Buffer,
    decoder: Decoder,
    layout: Layout,
}

impl Default for CallBuffers {
    fn default() -> Self {
        Self { buffer: Buffer::default(), decoder: Decoder::NEW, layout: Layout::EMPTY }
    }
}

/// A query. Equal calls give equal responses; a clone has not been started.
pub struct LibraryCall {
    library: &'static Library,
    /// The GPU that it is about, if any.
    target: Option<Arc<GpuHandle>>,
    subject: Subject,
    operation: CallKind,
    /// Whether the files answer for it when the library cannot, so that it need not wait for a stuck call.
    has_fallback: bool,
    state: CallState,
    /// What it had counted when it last started, and when it was last read: a count never falls.
    carried: i64,
    count: i64,
}

impl LibraryCall {
    pub(super) fn new(
        library: &'static Library,
        target: Option<Arc<GpuHandle>>,
        subject: Subject,
        operation: CallKind,
    ) -> Self {
        Self {
            library,
            target,
            subject,
            operation,
            has_fallback: false,
            state: CallState::New,
            carried: 0,
            count: 0,
        }
    }

    pub(crate) fn is_table(&self) -> bool {
        self.operation == CallKind::Table
    }

    /// Notes that the caller reads the driver's files when this gives `busy` or `lost`, so that it need not wait long.
    pub(crate) fn rely_on_fallback(&mut self) {
        self.has_fallback = true;
    }

    /// Runs the query, without allocating.
    pub(crate) fn fetch<'a>(&'a mut self, buffers: &'a mut CallBuffers) -> Result<Response<'a>, Gap> {
        let response = self.run(buffers);
        match (response, &self.state) {
            (Ok(_), CallState::New) => self.state = CallState::Answered,
            // The library reports the driver's refusal during a reset as "not supported".
            (Err(Gap::Unsupported), CallState::Answered) => return Err(Gap::Busy),
            _ => {}
        }
        response
    }

    /// Finds out whether the query has a response, without sleeping or changing anything. Where only that
    /// could tell, the response is made of zeros.
    pub(crate) fn probe<'a>(&'a mut self, buffers: &'a mut CallBuffers) -> Result<Response<'a>, Gap> {
        if library::forked() {
            return Err(Gap::Lost);
        }
        let buffer = &mut buffers.buffer;
        match self.operation {
            // The driver clears the errors that it reports.
            CallKind::Function(function @ Function::XgmiError, _) => {
                return self.guard(function, 0, buffer).and(Err(Gap::Pending));
            }
            CallKind::Counter(_) => drop(self.function(Function::CounterGroup, [0; 2], buffer)?),
            _ => return self.fetch(buffers),
        }
        Ok(Response::Bytes(&[0; 8]))
    }

    /// Programs a hardware counter. Other calls need no start.
    pub(crate) fn start(&mut self) -> Result<(), Gap> {
        let CallKind::Counter(event) = self.operation else { return Ok(()) };
        self.stop();
        if let CallState::Counting(_) = self.state {
            return Err(if library::forked() { Gap::Lost } else { Gap::Busy });
        }
        self.carried = self.count;
        let buffer = &mut Buffer::default();
        // SAFETY: the handle is from the library, under this lock, and the numbers are no handles.
        let started = self
            .acquire(buffer)
            .and_then(|(mut locked, gpu)| unsafe { LinkCounter::start(&mut locked, gpu, event, buffer) });
        self.state = started.map_or_else(CallState::Refused, CallState::Counting);
        if let CallState::Refused(gap) = self.state { Err(gap) } else { Ok(()) }
    }

    /// Releases what `start` took. While the library is stuck it is kept, for a later stop or the drop.
    pub(crate) fn stop(&mut self) {
        if !matches!(self.state, CallState::Counting(_)) {
            return;
        }
        let buffer = &mut Buffer::default();
        let Ok((mut locked, _)) = self.library.acquire(Subject::Nothing, LONG_WAIT, buffer) else { return };
        if let CallState::Counting(counter) = std::mem::take(&mut self.state) {
            counter.stop(&mut locked, buffer);
        }
    }

    fn target(&self) -> Result<&GpuHandle, Gap> {
        self.target.as_deref().ok_or(Gap::Unsupported)
    }

    fn acquire(&self, buffer: &mut Buffer) -> Result<(LibraryLock, LibraryHandle), Gap> {
        let wait = if self.has_fallback { SHORT_WAIT } else { LONG_WAIT };
        self.library.acquire(self.subject, wait, buffer)
    }

    fn run<'a>(&mut self, buffers: &'a mut CallBuffers) -> Result<Response<'a>, Gap> {
        let buffer = &mut buffers.buffer;
        let number = match self.operation {
            CallKind::Function(function, numbers) => {
                let end = self.function(function, numbers, buffer)?;
                let bytes = &buffers.buffer.bytes()[..end];
                return Ok(match function {
                    Function::EnergyCount => {
                        Response::Table(Table::with_layout(bytes, &metrics::ENERGY_COUNT))
                    }
                    _ => Response::Bytes(bytes),
                });
            }
            CallKind::Peer(function, peer) => {
                self.guard(function, 0, buffer)?;
                let (mut locked, gpu) = self.acquire(buffer)?;
                let peer = self.library.handle(&mut locked, peer, buffer)?;
                // SAFETY: both handles are from the library, under this lock.
                let end = unsafe { locked.fill(function, gpu, [peer as u64, 0], buffer) }?;
                return Ok(Response::Bytes(&buffers.buffer.bytes()[..end]));
            }
            CallKind::Table => return self.table(buffers).map(Response::Table),
            CallKind::Nearest => {
                let counts = self.nearest(buffer)?;
                return Ok(put(&mut buffers.buffer, counts.map(u32::to_ne_bytes).as_flattened()));
            }
            CallKind::Known(number) => number,
            CallKind::Counter(_) => {
                let (mut locked, _) = self.acquire(buffer)?;
                let since_start = match &mut self.state {
                    CallState::Counting(counter) => counter.read(&mut locked, buffer)?,
                    CallState::Refused(gap) => return Err(*gap),
                    CallState::New | CallState::Answered => return Err(Gap::Pending),
                };
                self.count = self.carried.saturating_add(since_start);
                self.count
            }
        };
        Ok(put(&mut buffers.buffer, &number.to_ne_bytes()))
    }

    fn guard(&self, function: Function, first: u64, buffer: &mut Buffer) -> Result<(), Gap> {
        self.target
            .as_deref()
            .map_or(Ok(()), |target| function.guard()(PendingCall { target, first, room: buffer.bytes() }))
    }

    /// Calls a function behind its guard. The guard runs before the library is locked, so that a GPU whose driver
    /// blocks holds up no other.
    fn function(&self, function: Function, numbers: [u64; 2], buffer: &mut Buffer) -> Result<usize, Gap> {
        self.guard(function, numbers[0], buffer)?;
        let (mut locked, subject) = self.acquire(buffer)?;
        // SAFETY: the handle is from the library, under this lock, and the numbers are no handles.
        unsafe { locked.fill(function, subject, numbers, buffer) }
    }

    /// The library's copy of the table, which is checked against the driver's own.
    fn table<'a>(&self, buffers: &'a mut CallBuffers) -> Result<Table<'a>, Gap> {
        let CallBuffers { buffer, decoder, layout } = buffers;
        let target = self.target()?;
        let file = target.by_address(|files| files.table(buffer.bytes()))?;
        let header @ [.., format, content] = *file.first_chunk::<4>().ok_or(Gap::Malformed)?;
        let (driver, stamp) = match decoder.decode(TableFile::Device, file) {
            Ok(table) => (Some(table.layout().clone()), table.get(Field::firmware_timestamp).ok()),
            // The library may know a version that we do not.
            Err(_) if format == 1 && content > 9 => (None, None),
            Err(gap) => return Err(gap),
        };
        // A table that we can decode is sound, and only newer than the library.
        let unread = if driver.is_some() { Gap::Unsupported } else { Gap::Malformed };
        let wait = if self.has_fallback && driver.is_some() { SHORT_WAIT } else { LONG_WAIT };
        target.card.has("")?;
        let (mut locked, gpu) = self.library.acquire(self.subject, wait, buffer)?;
        // SAFETY: the handle is from the library, under this lock, and the numbers are no handles.
        let size =
            unsafe { locked.fill(Function::Metrics, gpu, [0; 2], buffer) }.map_err(|gap| match gap {
                Gap::Malformed | Gap::Unsupported => unread,
                gap => gap,
            })?;
        drop(locked);
        let bytes = buffer.bytes();
        if !bytes.starts_with(&header) {
            return Err(unread);
        }
        match &driver {
            Some(driver) if format > 1 => metrics::follow_apu(bytes, size, driver, layout)?,
            driver => metrics::describe(size, driver.as_ref(), layout)?,
        }
        metrics::restore_timestamp(bytes, layout, stamp);
        Ok(Table::with_layout(&bytes[..layout.size.into()], layout))
    }

    /// How many peers each type of link reaches, in the order of a name's link types:
    /// internal, XGMI, PCIe, not applicable, unknown.
    fn nearest(&self, buffer: &mut Buffer) -> Result<[u32; 5], Gap> {
        let ((mut locked, gpu), mut counts) = (self.acquire(buffer)?, [0; 5]);
        for peer in (0..).map_while(|n| self.library.gpu(n)).filter(|peer| *peer != gpu) {
            let peer = [peer as u64, 0];
            // SAFETY: both handles are from the library, under this lock.
            match unsafe { locked.fill(Function::PeerLink, gpu, peer, buffer) } {
                Err(Gap::Unsupported) => continue,
                other => other?,
            };
            // This call has numbered PCIe 1 and XGMI 2 in every release.
            match locators::member(buffer.bytes(), SECOND_U32, 0)? {
                2 => counts[1] += 1,
                kind => {
                    // SAFETY: both handles are from the library, under this lock.
                    unsafe { locked.fill(Function::PeerAccess, gpu, peer, buffer) }?;
                    let reached = locators::member(buffer.bytes(), U64, 0)? != 0;
                    counts[if kind == 1 { 2 } else { kind.min(4) as usize }] += u32::from(reached);
                }
            }
        }
        Ok(counts)
    }
}

fn put<'a>(buffer: &'a mut Buffer, bytes: &[u8]) -> Response<'a> {
    let response = &mut buffer.bytes()[..bytes.len()];
    response.copy_from_slice(bytes);
    Response::Bytes(response)
}

impl Drop for LibraryCall {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Clone for LibraryCall {
    fn clone(&self) -> Self {
        let state =
            if matches!(self.state, CallState::Answered) { CallState::Answered } else { CallState::New };
        Self { target: self.target.clone(), state, carried: 0, count: 0, ..*self }
    }
}

impl PartialEq for LibraryCall {
    fn eq(&self, other: &Self) -> bool {
        (self.subject, self.operation) == (other.subject, other.operation)
    }
}

impl Eq for LibraryCall {}

impl Hash for LibraryCall {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.subject, self.operation).hash(hasher);
    }
}

impl std::fmt::Debug for LibraryCall {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} of {:?}", self.operation, self.subject)
    }
}
