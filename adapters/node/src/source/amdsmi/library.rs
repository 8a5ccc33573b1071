//! The boundary with the library: its symbols, and the one place where it is called.

use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use smitap_core::Gap;

use super::functions::{Arg, CallOutput, Function, MAX_PAGES, gap};
use super::release::Release;
use super::structs::{PAGE, RECORDS, U64};
use super::timed_lock::{TimedLock, Turn};
use super::{locators, metrics};
use crate::os::files::PAGE as PAGE_BYTES;
use crate::os::fork::fork_generation;

/// One of the library's own pointers, which we only hand back.
pub(super) type LibraryHandle = usize;

/// Every function here takes at most five integers or pointers and returns a status.
pub(super) type EntryPoint = unsafe extern "C" fn(usize, usize, usize, usize, usize) -> u32;

/// How long a call may take before it counts as stuck. No call that we make sleeps, and the slowest take some
/// milliseconds.
pub(super) const CALL_LIMIT: Duration = Duration::from_secs(2);

/// How long a caller waits behind another's call: as long as that may take, or briefly if it has another
/// way to its response.
pub(super) const LONG_WAIT: Duration = Duration::MAX;
pub(super) const SHORT_WAIT: Duration = Duration::from_millis(10);

const MAX_STRING_BYTES: u32 = 255;

/// Follows what a call should fill. If the call disturbs it, the struct is not the one that we know.
const FENCE: [u8; 64] = [0xa5; 64];
/// What a buffer is filled with before a CPU call, to tell whether the call wrote anything. No answer is all ones.
const UNWRITTEN: u8 = 0xff;
/// A struct may grow by this much without harm.
const SLACK: usize = 64 << 10;

/// Room for any answer, aligned for any struct. It is reserved at once, so that a read allocates nothing,
/// and touched only as far as answers reach, so that a set that never calls the library pays nothing.
pub(super) struct Buffer(Vec<u8>);

impl Default for Buffer {
    fn default() -> Self {
        Self(Vec::with_capacity(RECORDS + MAX_PAGES as usize * usize::from(PAGE[0].1) + SLACK))
    }
}

impl Buffer {
    /// At least a file's length, and all that any call has filled.
    pub fn bytes(&mut self) -> &mut [u8] {
        self.reach(PAGE_BYTES)
    }

    fn reach(&mut self, length: usize) -> &mut [u8] {
        // The library is handed addresses in the whole allocation.
        let start = self.0.as_mut_ptr().expose_provenance().wrapping_neg() % 16;
        self.0.resize(self.0.len().max(start + length), 0);
        &mut self.0[start..]
    }
}

/// What the whole process shares.
pub(super) struct ProcessWide {
    called: [bool; Function::ALL.len()],
}

static LIBRARY_LOCK: TimedLock<ProcessWide> =
    TimedLock::new(ProcessWide { called: [false; Function::ALL.len()] });
/// One more than the fork generation of the process that first called a library; 0 until then.
static HOME: AtomicU32 = AtomicU32::new(0);
static EXITING: AtomicBool = AtomicBool::new(false);

/// Whether a library was in use before this process was forked. Its locks and ours may then be held by
/// threads that no longer exist.
pub(super) fn forked() -> bool {
    ![0, fork_generation().wrapping_add(1)].contains(&HOME.load(Ordering::Relaxed))
}

/// Waits for the right to call a library.
pub(super) fn enter(limit: Duration, wait: Duration) -> Result<Turn<'static, ProcessWide>, Gap> {
    if forked() {
        return Err(Gap::Lost);
    }
    HOME.store(fork_generation().wrapping_add(1), Ordering::Relaxed);
    // The lock orders this load after the store of an exit that has passed it.
    LIBRARY_LOCK
        .enter(limit, wait)
        .and_then(|pass| if EXITING.load(Ordering::Relaxed) { Err(Gap::Lost) } else { Ok(pass) })
}

/// Lets a call under way finish, and refuses later ones, before the library's C++ objects are destroyed.
extern "C" fn stop_calling() {
    if !EXITING.swap(true, Ordering::Relaxed) && !forked() {
        drop(LIBRARY_LOCK.enter(CALL_LIMIT, LONG_WAIT));
    }
}

/// What is needed to call one library.
pub(super) struct Symbols {
    entries: [Option<EntryPoint>; Function::ALL.len()],
    /// It is known once the library has been started.
    release: OnceLock<Release>,
}

impl Symbols {
    /// Looks up every function. The library must stay loaded for good.
    pub fn of(library: &libloading::os::unix::Library) -> Self {
        let entries = std::array::from_fn(|index| {
            // SAFETY: the pointer is only stored here; `LibraryLock::fill` argues for its type.
            unsafe { library.get::<EntryPoint>(Function::ALL[index].symbol().to_bytes_with_nul()) }
                .ok()
                .map(|entry| *entry)
        });
        Self { entries, release: OnceLock::new() }
    }

    pub fn release(&self) -> Release {
        self.release.get().copied().unwrap_or_else(|| Release::reporting([0; 4]))
    }

    pub fn has_release(&self) -> bool {
        self.release.get().is_some()
    }

    pub fn set_release(&self, release: Release) {
        self.release.get_or_init(|| release);
    }

    /// An address that is the same however the library's file was named.
    pub fn identity(&self) -> Option<*const c_void> {
        self.entries[Function::Init as usize].map(|entry| entry as *const c_void)
    }

    /// The function, and the size of its response or of one record, if it may be called in this release.
    pub fn find(&self, function: Function) -> Option<(EntryPoint, usize)> {
        let size = match function.output() {
            CallOutput::One(sizes) | CallOutput::Cpu(sizes) | CallOutput::List(sizes, _) => {
                self.release().size(sizes)?
            }
            CallOutput::Metrics => self.release().rocm.map(|_| metrics::LARGEST)?,
            CallOutput::Code => 4,
        };
        Some((self.entries[function as usize]?, size))
    }
}

/// The right to call a library, until this is dropped.
pub(super) struct LibraryLock {
    symbols: &'static Symbols,
    pass: Turn<'static, ProcessWide>,
    /// Whether it has added a start to the library's count, which it must take back.
    counted: bool,
}

impl Drop for LibraryLock {
    fn drop(&mut self) {
        if let Some((shut_down, _)) = self.symbols.find(Function::ShutDown).filter(|_| self.counted) {
            // SAFETY: the function takes no argument, and the pass keeps other threads out.
            unsafe { shut_down(0, 0, 0, 0, 0) };
        }
    }
}

impl LibraryLock {
    pub fn new(symbols: &'static Symbols, pass: Turn<'static, ProcessWide>) -> Self {
        Self { symbols, pass, counted: false }
    }

    /// Keeps another thread's shutdown from taking effect while this lock is held. The library must be running,
    /// and of a release that counts its starts.
    pub fn keep_running(&mut self, buffer: &mut Buffer) {
        // SAFETY: the function takes no handle.
        self.counted = unsafe { self.fill(Function::Init, 0, [0; 2], buffer) }.is_ok();
    }

    /// Makes a call and returns the length of its response, which is at the start of the buffer.
    ///
    /// # Safety
    /// The subject, and each number that the function takes as a handle, is passed as a pointer. It must be a handle
    /// that this library gave out, and a counter's must not have been destroyed.
    pub unsafe fn fill(
        &mut self,
        function: Function,
        subject: LibraryHandle,
        numbers: [u64; 2],
        buffer: &mut Buffer,
    ) -> Result<usize, Gap> {
        // SAFETY: the caller's terms.
        unsafe { self.attempt(function, subject, numbers, buffer) }?.map_err(gap)
    }

    /// Makes a call that fills one number.
    ///
    /// # Safety
    /// As for [`fill`](Self::fill).
    pub unsafe fn number(
        &mut self,
        function: Function,
        subject: LibraryHandle,
        numbers: [u64; 2],
        buffer: &mut Buffer,
    ) -> Result<i64, Gap> {
        // SAFETY: the caller's terms.
        unsafe { self.fill(function, subject, numbers, buffer) }?;
        locators::member(buffer.bytes(), U64, 0)
    }

    /// As `fill`, with the library's own status for a call that it refused.
    ///
    /// # Safety
    /// As for [`fill`](Self::fill).
    pub unsafe fn attempt(
        &mut self,
        function: Function,
        subject: LibraryHandle,
        [a, b]: [u64; 2],
        buffer: &mut Buffer,
    ) -> Result<Result<usize, u32>, Gap> {
        let (entry, size) = self.symbols.find(function).ok_or(Gap::Unsupported)?;
        let output = function.output();
        let (end, room) = match output {
            CallOutput::One(_) | CallOutput::Cpu(_) | CallOutput::Code => (size, MAX_STRING_BYTES),
            CallOutput::List(_, room) => (RECORDS + size * room as usize, room),
            CallOutput::Metrics => (size, 0),
        };
        let bytes = buffer.reach(end + FENCE.len());
        match output {
            // Some calls add to what is there, and others fill only a part.
            CallOutput::One(_) | CallOutput::Code => bytes[..end].fill(0),
            CallOutput::Cpu(_) => bytes[..end].fill(UNWRITTEN),
            CallOutput::List(..) => bytes[..RECORDS].fill(0),
            CallOutput::Metrics => bytes[..end].fill(FENCE[0]),
        }
        bytes[end..][..FENCE.len()].copy_from_slice(&FENCE);
        if function.args().iter().any(|arg| matches!(arg, Arg::Room)) {
            bytes[..4].copy_from_slice(&room.to_ne_bytes());
        }

        let (out, mut words) = (bytes.as_mut_ptr().expose_provenance(), [0; 5]);
        for (word, arg) in words.iter_mut().zip(function.args()) {
            *word = match arg {
                Arg::H => subject,
                Arg::A => a as usize,
                Arg::B => b as usize,
                Arg::Zero => 0,
                Arg::Out | Arg::Room => out,
                Arg::Out8 => out + 8,
                Arg::Out16 => out + 16,
                Arg::Len => MAX_STRING_BYTES as usize,
            };
        }
        // SAFETY: the function's row gives its arguments, all integers or pointers. The 64-bit ABIs that
        // the library is built for pass those in registers, and ignore any left over. The pointers are
        // into an aligned buffer with `SLACK` beyond the largest known answer. The caller vouches for the handles. The
        // library is never unloaded, and the pass keeps other threads out. The library asserts on
        // `errno` without clearing it first.
        let code = unsafe {
            *libc::__errno_location() = 0;
            entry(words[0], words[1], words[2], words[3], words[4])
        };
        if !std::mem::replace(&mut self.pass.inner.called[function as usize], true) {
            // A function's first call builds its static objects. Exit handlers run last first, so one that
            // is added now runs before those objects are destroyed.
            // SAFETY: the handler is a plain function that cannot unwind.
            unsafe { libc::atexit(stop_calling) };
        }

        // A longer record would shift the rest of a list, and a longer table may have longer blocks in its middle.
        let may_be_longer = matches!(output, CallOutput::One(_) | CallOutput::Cpu(_))
            && self.symbols.release().may_have_grown();
        if bytes[end..][..FENCE.len()] != FENCE && !may_be_longer {
            return Err(Gap::Unsupported);
        }
        if !function.answers_with(code) {
            return Ok(Err(code));
        }
        Ok(Ok(match output {
            CallOutput::Cpu(_) if bytes[..end].iter().all(|byte| *byte == UNWRITTEN) => {
                return Err(Gap::Busy);
            }
            CallOutput::One(_) | CallOutput::Cpu(_) => end,
            CallOutput::List(..) => RECORDS + size * locators::list_length(bytes).min(room) as usize,
            CallOutput::Metrics => {
                let written = bytes[..end].iter().rposition(|byte| *byte != FENCE[0]);
                written.map_or(0, |last| (last + 1).next_multiple_of(8))
            }
            CallOutput::Code => {
                bytes[..end].copy_from_slice(&code.to_ne_bytes());
                end
            }
        }))
    }
}
