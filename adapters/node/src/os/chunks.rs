//! The memory of a log of regions, which takes address space one chunk at a time.
//!
//! A log's file has its full size from the start, but only the chunks in use are mapped. Neither side keeps the
//! descriptor. Each maps one page beyond its last chunk instead, and `mremap` extends that page into the next chunk.
//! No call here uses the allocator, so a signal handler may make and grow a log.

use std::ffi::c_void;
use std::os::fd::OwnedFd;
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicPtr, AtomicU64};

use rustix::io::Errno;
use rustix::mm::{self, MremapFlags};
use rustix::param::page_size;
use smitap_core::region::{CHUNK_WORDS, MAX_CHUNKS, Memory};

use super::memfd::{WORD_BYTES, largest_file_bytes, map_file, populate, sealed_bytes, sealed_file};
use super::pages::map_private;
use super::thread::lock;

const CHUNK_BYTES: usize = CHUNK_WORDS * WORD_BYTES;

/// Chunks of atomic words, which start as zeros.
#[derive(Debug)]
pub struct Chunks {
    /// Where each chunk is mapped, or null.
    starts: [AtomicPtr<AtomicU64>; MAX_CHUNKS],
    /// How many chunks are mapped, and how many there can be.
    mapped: Mutex<usize>,
    most: usize,
    /// The error number of the latest failure to grow, or 0.
    refusal: AtomicI32,
}

impl Chunks {
    /// `first` is a mapping of a chunk and a page.
    fn new(first: *mut c_void, most: usize) -> Self {
        let mut starts = [const { AtomicPtr::new(null_mut()) }; MAX_CHUNKS];
        starts[0] = AtomicPtr::new(first.cast());
        Self { starts, mapped: Mutex::new(1), most, refusal: AtomicI32::new(0) }
    }

    /// Memory that only this process sees.
    pub fn private() -> Result<Self, Errno> {
        Ok(Self::new(map_private(CHUNK_BYTES + page_size())?, MAX_CHUNKS))
    }

    /// Memory with the descriptor by which others can read it. A limit on file size may allow fewer chunks.
    pub fn shared() -> Result<(Self, OwnedFd), Errno> {
        let most = (largest_file_bytes() / CHUNK_BYTES).clamp(1, MAX_CHUNKS);
        let file = sealed_file(most * CHUNK_BYTES)?;
        Ok((Self::new(map_file(&file, CHUNK_BYTES + page_size(), true)?, most), file))
    }

    /// Another process's memory, for relaxed loads only.
    pub fn read_only(file: &OwnedFd) -> Result<Self, Errno> {
        match (sealed_bytes(file)? / CHUNK_BYTES).min(MAX_CHUNKS) {
            0 => Err(Errno::INVAL),
            most => Ok(Self::new(map_file(file, CHUNK_BYTES + page_size(), false)?, most)),
        }
    }

    /// Why the system last refused to let it grow, if it has.
    pub fn refusal(&self) -> Option<Errno> {
        Some(self.refusal.load(Relaxed)).filter(|number| *number != 0).map(Errno::from_raw_os_error)
    }

    /// Maps every chunk up to this one.
    fn map_up_to(&self, chunk: usize) -> Result<(), Errno> {
        if chunk >= self.most {
            return Err(Errno::FBIG);
        }
        let mut mapped = lock(&self.mapped);
        while *mapped <= chunk {
            let page = self.starts[*mapped - 1].load(Relaxed).wrapping_add(CHUNK_WORDS).cast();
            // SAFETY: this is the page beyond the last chunk, to which nothing refers, so it may move.
            let start =
                unsafe { mm::mremap(page, page_size(), CHUNK_BYTES + page_size(), MremapFlags::MAYMOVE)? };
            self.starts[*mapped].store(start.cast(), Release);
            *mapped += 1;
        }
        Ok(())
    }

    /// Maps the chunk of this place, to which the process that writes the memory has moved on.
    pub fn follow_to(&self, place: usize) -> bool {
        place / CHUNK_WORDS < self.most && self.succeeded(self.map_up_to(place / CHUNK_WORDS))
    }

    fn succeeded(&self, result: Result<(), Errno>) -> bool {
        result.inspect_err(|errno| self.refusal.store(errno.raw_os_error(), Relaxed)).is_ok()
    }
}

impl Memory for Chunks {
    #[inline(always)]
    fn words(&self, place: usize, count: usize) -> Option<&[AtomicU64]> {
        // Most logs have one chunk. With a branch of its own, its address can be loaded before the place is known.
        let (start, offset) = if place.checked_add(count)? <= CHUNK_WORDS {
            (self.starts[0].load(Relaxed), place)
        } else if place % CHUNK_WORDS + count <= CHUNK_WORDS {
            (
                Some(self.starts.get(place / CHUNK_WORDS)?.load(Acquire)).filter(|start| !start.is_null())?,
                place % CHUNK_WORDS,
            )
        } else {
            return None;
        };
        // SAFETY: the words lie in a chunk that stays mapped for as long as this lives, and any bits are a valid atomic.
        Some(unsafe { std::slice::from_raw_parts(start.add(offset), count) })
    }

    fn reserve(&self, place: usize, count: usize) -> bool {
        let mapped = self.map_up_to(place / CHUNK_WORDS);
        self.succeeded(mapped.and_then(|()| populate(self.words(place, count).ok_or(Errno::INVAL)?)))
    }
}

impl Drop for Chunks {
    fn drop(&mut self) {
        let mapped = *lock(&self.mapped);
        for (chunk, start) in self.starts[..mapped].iter().enumerate() {
            let bytes = CHUNK_BYTES + if chunk + 1 == mapped { page_size() } else { 0 };
            // SAFETY: this is the whole mapping, and no borrow of it is left.
            unsafe { mm::munmap(start.load(Relaxed).cast(), bytes).ok() };
        }
    }
}
