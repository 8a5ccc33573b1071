//! Memory that the processes of one user find and share without a name, a file or a daemon.
//!
//! It is a System V segment that is marked for removal as soon as it is made. Linux still lists such a segment and
//! lets others attach it, and frees it with its last user, however that ends. It has no name that another user could
//! take first, it needs no descriptor and no `/dev/shm`, and its size is reserved and cannot change, so a read of it
//! never raises SIGBUS.

use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU64;

/// Commands of `shmctl` that only Linux has.
const SHM_STAT: i32 = 13;
const SHM_INFO: i32 = 14;
/// Only the owner may read and write.
const MODE: i32 = 0o600;
/// Segments are recognised by their size before anything in them is touched, so ours have an unlikely one.
const EXTRA_BYTES: usize = 1789;

/// Runs a command that fills in a segment's status, and gives its result too.
fn status(id: i32, command: i32) -> Option<(i32, libc::shmid_ds)> {
    // SAFETY: the struct is plain data, for which zero is valid, and no command writes more than its size.
    unsafe {
        let mut status = std::mem::zeroed();
        let result = libc::shmctl(id, command, &mut status);
        (result >= 0).then_some((result, status))
    }
}

/// Whether this user made it, owns it and is the only one to have access.
fn is_ours(status: &libc::shmid_ds, words: usize) -> bool {
    let (user, access) = (rustix::process::geteuid().as_raw(), &status.shm_perm);
    (access.cuid, access.uid, access.mode as i32 & 0o777) == (user, user, MODE)
        && status.shm_segsz == 8 * words + EXTRA_BYTES
}

/// An attached segment. A forked child does not inherit it, and must neither use nor drop it.
#[derive(Debug)]
pub(crate) struct Segment {
    id: i32,
    start: NonNull<AtomicU64>,
    words: usize,
}

// SAFETY: the memory is reached only as atomics, and any thread may detach it.
unsafe impl Send for Segment {}
// SAFETY: as above.
unsafe impl Sync for Segment {}

impl Segment {
    /// The user's oldest segment of this length that `adopt` accepts, or else a new one, which is all zeros.
    /// None if the system has no room for one, or forbids it.
    pub fn join(words: usize, adopt: impl Fn(&[AtomicU64]) -> bool) -> Option<Self> {
        Self::oldest(words, &adopt).or_else(|| {
            // Processes that start together may each make one. All of them then find the same one to be the oldest.
            let own = Self::create(words);
            Self::oldest(words, &adopt).or(own.filter(|own| adopt(own.words())))
        })
    }

    /// A new segment of zeros.
    pub(super) fn create(words: usize) -> Option<Self> {
        // SAFETY: the call takes only numbers.
        let id = unsafe { libc::shmget(libc::IPC_PRIVATE, 8 * words + EXTRA_BYTES, MODE) };
        (id >= 0).then(|| {
            let segment = Self::attach(id, words);
            status(id, libc::IPC_RMID);
            segment
        })?
    }

    /// The oldest segment that fits, which is the one with the lowest id. This also marks for removal any segment whose
    /// process was killed in `create`.
    fn oldest(words: usize, adopt: impl Fn(&[AtomicU64]) -> bool) -> Option<Self> {
        let (last_index, _) = status(0, SHM_INFO)?;
        (0..=last_index)
            .filter_map(|index| status(index, SHM_STAT))
            .filter(|(_, status)| is_ours(status, words))
            .filter_map(|(id, _)| Self::attach(id, words))
            .filter(|segment| adopt(segment.words()))
            .inspect(|segment| _ = status(segment.id, libc::IPC_RMID))
            .min_by_key(|segment| segment.id)
    }

    /// The segment with this id, if it is this user's and has this length.
    pub(super) fn attach(id: i32, words: usize) -> Option<Self> {
        // SAFETY: the kernel chooses the address, so no other mapping is touched.
        let address = unsafe { libc::shmat(id, ptr::null(), 0) };
        let start = NonNull::new(address.cast()).filter(|_| address as isize != -1)?;
        let segment = Self { id, start, words };
        // Only now is it certain that the id stands for the segment that was looked at.
        status(id, libc::IPC_STAT).filter(|(_, status)| is_ours(status, words))?;
        // SAFETY: the range is the mapping. A child may become another user, and so must not keep it.
        unsafe { libc::madvise(address, 8 * words + EXTRA_BYTES, libc::MADV_DONTFORK) };
        Some(segment)
    }

    pub(super) fn id(&self) -> i32 {
        self.id
    }

    #[inline]
    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: `attach` checked the size, the mapping is aligned to a page and lasts as long as `self`, and atomics
        // may hold any bits and change at any time.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.words) }
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: nothing borrows the words any more.
        unsafe { libc::shmdt(self.start.as_ptr().cast()) };
    }
}
