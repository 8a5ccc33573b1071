//! Memory that grows in place, and that another process can be given to read.
//!
//! It has no name, so only a process that is handed its descriptor sees it, and it goes with its last mapping. It is
//! sealed against shrinking and is not in `/dev/shm`, so no access can raise SIGBUS.

use std::ffi::c_void;
use std::io;
use std::os::fd::OwnedFd;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use rustix::fs::{self, MemfdFlags, SealFlags};
use rustix::io::Errno;
use rustix::mm::{self, Advice, MapFlags, MprotectFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};
use smitap_core::ring::Word;

const WORD: usize = size_of::<AtomicU64>();

/// A mapping of atomic words, which start as zeros.
#[derive(Debug)]
pub struct Memory {
    start: *mut c_void,
    bytes: usize,
    /// The words that may be touched. The rest is only address space, which even `mlockall` leaves alone.
    reserved: AtomicUsize,
    is_shared: bool,
}

// SAFETY: the mapping belongs to no thread, and is reached only as atomics.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}

impl Memory {
    fn map(bytes: usize, protection: ProtFlags, file: Option<&OwnedFd>) -> io::Result<Self> {
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let start = unsafe {
            match file {
                Some(file) => mm::mmap(null_mut(), bytes, protection, MapFlags::SHARED, file, 0)?,
                None => mm::mmap_anonymous(null_mut(), bytes, protection, MapFlags::PRIVATE)?,
            }
        };
        // SAFETY: this is the new mapping, and the advice only keeps it out of core dumps.
        unsafe { mm::madvise(start, bytes, Advice::LinuxDontDump).ok() };
        Ok(Self { start, bytes, reserved: AtomicUsize::new(0), is_shared: file.is_some() })
    }

    /// Room for `words` that only this process sees.
    pub fn private(words: usize) -> io::Result<Self> {
        Self::map(words * WORD, ProtFlags::empty(), None)
    }

    /// Room for `words`, with the descriptor by which others can read them.
    pub fn shared(words: usize) -> io::Result<(Self, OwnedFd)> {
        let bytes = (words * WORD).next_multiple_of(rustix::param::page_size());
        // Passing the limit on file size would raise SIGXFSZ.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < bytes as u64) {
            return Err(Errno::FBIG.into());
        }
        let file = fs::memfd_create("smitap", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        fs::ftruncate(&file, bytes as u64)?;
        fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        Ok((Self::map(bytes, ProtFlags::empty(), Some(&file))?, file))
    }

    /// Maps another process's memory of at most `max_words`, for relaxed loads only.
    pub fn read_only(file: &OwnedFd, max_words: usize) -> io::Result<Self> {
        let is_sealed = fs::fcntl_get_seals(file)?.contains(SealFlags::SHRINK);
        let bytes = fs::fstat(file)?.st_size as usize;
        if !is_sealed || bytes > max_words * WORD {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let memory = Self::map(bytes, ProtFlags::READ, Some(file))?;
        memory.reserved.store(bytes / WORD, Release);
        Ok(memory)
    }

    /// Makes the first `words` usable, or fails if there is no memory for them. Only one thread may call it at a time.
    pub fn reserve(&self, words: usize) -> io::Result<()> {
        let from = self.words().len() * WORD;
        let to = (words * WORD).next_multiple_of(rustix::param::page_size());
        if to > self.bytes.next_multiple_of(rustix::param::page_size()) {
            return Err(Errno::NOMEM.into());
        }
        if to > from {
            // SAFETY: the range is inside the mapping, and nothing refers to it yet.
            unsafe {
                let start = self.start.byte_add(from);
                mm::mprotect(start, to - from, MprotectFlags::READ | MprotectFlags::WRITE)?;
                // Linux before 5.14 lacks this advice, and finds each page when it is first touched.
                match self.is_shared.then(|| mm::madvise(start, to - from, Advice::LinuxPopulateWrite)) {
                    Some(Err(errno)) if errno != Errno::INVAL => return Err(errno.into()),
                    _ => self.reserved.store(to / WORD, Release),
                }
            }
        }
        Ok(())
    }

    /// The words that have been reserved.
    #[inline]
    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: they are mapped and aligned for as long as this lives, and any bits are a valid atomic.
        unsafe { std::slice::from_raw_parts(self.start.cast(), self.reserved.load(Acquire)) }
    }

    /// The same words, as a ring takes them.
    pub fn ring_words(&self) -> &[Word] {
        // SAFETY: as in `words`; a `Word` is eight bytes of atomics.
        unsafe { std::slice::from_raw_parts(self.start.cast(), self.words().len()) }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and no borrow of it is left.
        unsafe { mm::munmap(self.start, self.bytes).ok() };
    }
}
