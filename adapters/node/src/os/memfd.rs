//! Memory that another process can be given to read.
//!
//! Its file has no name, so only a process that is handed its descriptor sees it, and it goes with its last mapping.
//! It is sealed against shrinking and is not in `/dev/shm`, so no access can raise SIGBUS.

use std::ffi::c_void;
use std::os::fd::OwnedFd;
use std::ptr::null_mut;
use std::sync::atomic::AtomicU64;

use rustix::fs::{self, MemfdFlags, SealFlags};
use rustix::io::Errno;
use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use rustix::param::page_size;
use rustix::process::{Resource, getrlimit};
use smitap_core::ring::Word;

pub(super) const WORD_BYTES: usize = size_of::<AtomicU64>();

/// The size of the largest file that this process may make. A larger one would raise SIGXFSZ.
pub(super) fn largest_file_bytes() -> usize {
    getrlimit(Resource::Fsize).current.map_or(usize::MAX, |limit| limit.try_into().unwrap_or(usize::MAX))
}

/// A new file of zeros. It takes no memory until it is written.
pub(super) fn sealed_file(bytes: usize) -> Result<OwnedFd, Errno> {
    if bytes > largest_file_bytes() {
        return Err(Errno::FBIG);
    }
    let file = fs::memfd_create(c"smitap", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    fs::ftruncate(&file, bytes as u64)?;
    fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(file)
}

/// The size of another process's file, which must be sealed so that it keeps that size.
pub(super) fn sealed_bytes(file: &OwnedFd) -> Result<usize, Errno> {
    let is_sealed = fs::fcntl_get_seals(file)?.contains(SealFlags::SHRINK);
    if is_sealed { Ok(fs::fstat(file)?.st_size as usize) } else { Err(Errno::INVAL) }
}

/// Maps the start of a file, and keeps it out of core dumps.
pub(super) fn map_file(file: &OwnedFd, bytes: usize, is_writable: bool) -> Result<*mut c_void, Errno> {
    let protection = if is_writable { ProtFlags::READ | ProtFlags::WRITE } else { ProtFlags::READ };
    // SAFETY: the kernel chooses the address, so nothing is replaced, and the advice changes no content.
    unsafe {
        let start = mm::mmap(null_mut(), bytes, protection, MapFlags::SHARED, file, 0)?;
        mm::madvise(start, bytes, Advice::LinuxDontDump).ok();
        Ok(start)
    }
}

/// Gets the pages of these words now, so that a lack of memory is an error here and not a fault at a later store.
pub(super) fn populate(words: &[AtomicU64]) -> Result<(), Errno> {
    let (start, lead) = (words.as_ptr().cast::<c_void>().cast_mut(), words.as_ptr().addr() % page_size());
    // SAFETY: the range is the pages that hold the words, and the advice changes no content.
    match unsafe {
        mm::madvise(start.wrapping_byte_sub(lead), lead + size_of_val(words), Advice::LinuxPopulateWrite)
    } {
        // Linux before 5.14 lacks this advice, and finds each page when it is first touched.
        Err(Errno::INVAL) => Ok(()),
        other => other,
    }
}

/// A whole file as atomic words.
#[derive(Debug)]
pub struct Mapping {
    start: *mut c_void,
    bytes: usize,
}

// SAFETY: the mapping belongs to no thread, and is reached only as atomics.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// This many words of zeros, with the descriptor by which others can read them.
    pub fn shared(words: usize) -> Result<(Self, OwnedFd), Errno> {
        let bytes = words * WORD_BYTES;
        let file = sealed_file(bytes)?;
        let mapping = Self { start: map_file(&file, bytes, true)?, bytes };
        populate(mapping.words()).map(|()| (mapping, file))
    }

    /// Maps another process's memory of at most `max_words`, for relaxed loads only.
    pub fn read_only(file: &OwnedFd, max_words: usize) -> Result<Self, Errno> {
        let bytes = sealed_bytes(file)?.min(max_words * WORD_BYTES);
        Ok(Self { start: map_file(file, bytes, false)?, bytes })
    }

    #[inline]
    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: they are mapped and aligned for as long as this lives, and any bits are a valid atomic.
        unsafe { std::slice::from_raw_parts(self.start.cast(), self.bytes / WORD_BYTES) }
    }

    /// The same words, as a ring takes them.
    pub fn ring_words(&self) -> &[Word] {
        // SAFETY: as in `words`; a `Word` is eight bytes of atomics.
        unsafe { std::slice::from_raw_parts(self.start.cast(), self.words().len()) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and no borrow of it is left.
        unsafe { mm::munmap(self.start, self.bytes).ok() };
    }
}
