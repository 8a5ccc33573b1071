//! Every descriptor that smitap keeps open in the host's process.
//!
//! A host may close descriptors that it did not open, as `closefrom(3)` does, and then get the same numbers for
//! files of its own. So ours lie above the numbers that the kernel hands out first, and each remembers
//! which file it stands for. One that is no longer ours is never written to, closed, or read for a value.

use std::fs::{File, OpenOptions};
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, retry_on_intr};

use super::numbers;

/// How often a descriptor was found closed or replaced. Each loss casts doubt on all the others.
static LOSSES: AtomicU32 = AtomicU32::new(0);

/// Opens a file for the length of one call. What stays open for longer is a [`Descriptor`].
pub(crate) fn open(path: &str, flags: OFlags) -> Result<OwnedFd, Errno> {
    retry_on_intr(|| rustix::fs::open(path, flags | OFlags::CLOEXEC, Mode::empty()))
}

/// Which file it is, whatever its path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Inode {
    pub device: u64,
    pub number: u64,
}

impl Inode {
    fn of(fd: impl AsFd) -> Result<Self, Errno> {
        rustix::fs::fstat(fd).map(|status| Self { device: status.st_dev, number: status.st_ino })
    }
}

/// An open file with a high number, which is closed on `exec`, and when this is dropped if it is still ours.
#[derive(Debug)]
pub struct Descriptor {
    file: ManuallyDrop<File>,
    inode: Inode,
    /// Whether its number is one that a host would neither reach nor pick for `dup2`.
    is_far: bool,
}

impl Descriptor {
    /// Moves a file that has just been opened to a number of smitap's.
    pub fn new(file: impl Into<OwnedFd>) -> Result<Self, Errno> {
        Self::copy_of(file.into().as_fd())
    }

    /// Keeps a duplicate.
    pub fn copy_of(fd: BorrowedFd) -> Result<Self, Errno> {
        let inode = Inode::of(fd)?;
        let (copy, is_far) = numbers::duplicate(fd)?;
        Ok(Self { file: ManuallyDrop::new(copy.into()), inode, is_far })
    }

    /// The file, or `EBADF` if the host has closed or replaced it. This takes a system call. Ask before each use.
    pub fn file(&self) -> Result<&File, Errno> {
        match Inode::of(&*self.file) {
            Ok(inode) if inode == self.inode => Ok(&self.file),
            Ok(_) | Err(Errno::BADF) => {
                LOSSES.fetch_add(1, Relaxed);
                Err(Errno::BADF)
            }
            Err(errno) => Err(errno),
        }
    }

    /// Opens the same file again after `EBADF`. It fails if `path` has come to name another. The old position
    /// and locks are gone.
    pub fn reopen(&mut self, path: &Path, options: &OpenOptions) -> io::Result<&File> {
        let again = Self::new(options.open(path)?)?;
        if again.inode != self.inode {
            return Err(io::Error::other("the program closed the file, and another now has its name"));
        }
        *self = again;
        Ok(&self.file)
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        let number = self.file.as_raw_fd();
        if !matches!(self.file(), Err(Errno::BADF)) {
            // SAFETY: the file is not used again.
            unsafe { ManuallyDrop::drop(&mut self.file) };
        }
        numbers::release(number);
    }
}

/// What one pass over a set's files has learned. A host that closes descriptors that it does not know closes all of
/// them, so one far descriptor that proves to be ours speaks for the other far ones.
#[derive(Debug, Default)]
pub struct Pass {
    proven: bool,
}

/// One of the driver's files, which opens itself again when its descriptor is lost.
///
/// A `pread` changes nothing in a file of the host's, so the read comes first, and the descriptor is checked only if
/// the bytes leave a doubt. They leave none if they are a metrics table, if they are what the last check saw, or if
/// the [`Pass`] is proven, the descriptor is far and their length has not changed.
#[derive(Debug)]
pub struct HeldFile {
    descriptor: Descriptor,
    /// The value of [`LOSSES`] when the descriptor was last known to be ours.
    losses: u32,
    /// The length of the last read that was accepted.
    length: Option<usize>,
    /// The digest of the last read that was checked.
    digest: Option<u64>,
    path: Box<str>,
}

/// Whether the bytes begin as a metrics table does, with its own length and a format revision. No text does.
#[inline]
fn is_table(bytes: &[u8]) -> bool {
    matches!(*bytes, [low, high, 1..=3, _, _, ..] if usize::from(u16::from_ne_bytes([low, high])) == bytes.len())
}

/// FNV-1a.
fn digest(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3))
}

impl HeldFile {
    pub fn open(path: &str) -> Result<Self, Errno> {
        let losses = LOSSES.load(Relaxed);
        let descriptor = Descriptor::new(open(path, OFlags::RDONLY)?)?;
        Ok(Self { descriptor, losses, length: None, digest: None, path: path.into() })
    }

    #[inline]
    pub fn inode(&self) -> Inode {
        self.descriptor.inode
    }

    #[inline]
    fn pread(&self, buffer: &mut [u8], offset: u64) -> Result<usize, Errno> {
        retry_on_intr(|| rustix::io::pread(&*self.descriptor.file, &mut *buffer, offset))
    }

    #[inline]
    pub fn read_at(&mut self, buffer: &mut [u8], offset: u64, pass: &mut Pass) -> Result<usize, Errno> {
        let result = self.pread(buffer, offset);
        if let Ok(length) = result
            && self.losses == LOSSES.load(Relaxed)
            && self.length.is_none_or(|last| last == length)
        {
            let is_proven = pass.proven && self.descriptor.is_far || is_table(&buffer[..length]);
            pass.proven |= is_proven && self.descriptor.is_far;
            if is_proven || self.digest == Some(digest(&buffer[..length])) {
                self.length = Some(length);
                return result;
            }
        }
        self.check(result, buffer, offset, pass)
    }

    /// Gives the result of a read that was in doubt, or that of a new one if the descriptor is lost.
    #[cold]
    fn check(
        &mut self,
        mut result: Result<usize, Errno>,
        buffer: &mut [u8],
        offset: u64,
        pass: &mut Pass,
    ) -> Result<usize, Errno> {
        let losses = LOSSES.load(Relaxed);
        if matches!(self.descriptor.file(), Err(Errno::BADF)) {
            // The file was there before, so if it is missing now its device has gone.
            *self = Self::open(&self.path)
                .map_err(|errno| if errno == Errno::NOENT { Errno::NODEV } else { errno })?;
            result = self.pread(buffer, offset);
        } else {
            self.losses = losses;
        }
        let length = result?;
        (self.length, self.digest) = (Some(length), Some(digest(&buffer[..length])));
        pass.proven |= self.descriptor.is_far;
        result
    }
}
