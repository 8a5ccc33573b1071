//! Where things are in a process's log. Every place is counted in words, and checked when it is followed.
//!
//! | Part | Words |
//! |---|---|
//! | header | as the constants below say |
//! | name | the place of the next name, the length in bytes, the bytes |
//! | queue | the head on a cache line of its own, the place of each block of totals, the entries |
//! | block | the [`Totals`] of 64 regions |

use std::num::NonZeroU32;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use smitap_core::MAX_DEVICES;
use smitap_core::region::{Queue, Totals};

use smitap_node::limits::MAX_REGION_NAMES;

/// The most that a log takes: 256 MiB of address space, of which a program with one thread uses under 1 MiB.
pub const MAX_WORDS: usize = 32 << 20;
pub const MAX_QUEUES: usize = 256;
pub const ENTRY_WORDS: usize = 2 * 16_384;
pub const BLOCK_REGIONS: usize = 64;
pub const BLOCK_WORDS: usize = BLOCK_REGIONS * Totals::WORDS;

/// The first words: a mark, the version of this layout, and its sizes.
pub const SIGNATURE: [u64; 4] = [u64::from_le_bytes(*b"smitapED"), 1, ENTRY_WORDS as u64, BLOCK_WORDS as u64];
/// The rank plus 1, or 0.
pub const RANK: usize = 4;
/// When the log was opened, and when it was closed or else 0.
pub const OPENED: usize = 5;
pub const CLOSED: usize = 6;
pub const FIRST_NAME: usize = 7;
/// The key of each of the process's devices, then zeros.
pub const DEVICES: usize = 8;
/// The place of each queue, then zeros.
pub const QUEUES: usize = DEVICES + MAX_DEVICES;
pub const HEADER_WORDS: usize = QUEUES + MAX_QUEUES;

/// Within a queue.
pub const BLOCKS: usize = 8;
const ENTRIES: usize = BLOCKS + MAX_REGION_NAMES / BLOCK_REGIONS;
pub const QUEUE_WORDS: usize = ENTRIES + ENTRY_WORDS;

/// One thread's part of a log.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    /// The whole log.
    pub all: &'a [AtomicU64],
    pub own: &'a [AtomicU64; QUEUE_WORDS],
}

impl<'a> Part<'a> {
    /// The part with this number, if there is one.
    #[inline]
    pub fn of(all: &'a [AtomicU64], number: u8) -> Option<Self> {
        Some(Self { all, own: follow(all, all.get(QUEUES + usize::from(number))?, 0)? })
    }

    #[inline]
    pub fn queue(self) -> Queue<'a, ENTRY_WORDS> {
        Queue { head: &self.own[0], entries: self.own.last_chunk().expect("a queue ends with its entries") }
    }

    #[inline]
    pub fn totals(self, region: u16) -> Option<Totals<'a>> {
        let region = usize::from(region);
        let block = &self.own[BLOCKS + region / BLOCK_REGIONS];
        follow(self.all, block, region % BLOCK_REGIONS * Totals::WORDS).map(Totals)
    }
}

/// The words at an offset from the place that `link` holds.
#[inline(always)]
fn follow<'a, const N: usize>(
    all: &'a [AtomicU64],
    link: &AtomicU64,
    offset: usize,
) -> Option<&'a [AtomicU64; N]> {
    // Every place fits 32 bits, and then no sum needs a check for overflow.
    let start = NonZeroU32::new(link.load(Relaxed) as u32)?.get() as usize + offset;
    all.get(start..start + N)?.first_chunk()
}
