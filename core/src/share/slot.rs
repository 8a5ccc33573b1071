//! One shared table: who reads it in this tick, and its bytes.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::AtomicU64;
use crate::schedule::Want;

/// The control words of a slot. They fill a cache line, and [`SharedSlot`] names those in use.
pub const CONTROL_WORDS: usize = 8;
/// The words before a table's bytes: when its read began and ended, its length in bytes, and the checksum.
pub const DATA_HEADER_WORDS: usize = 4;

/// A slot that nobody has claimed for this long may be given to another table.
const UNUSED_NS: u64 = 10_000_000_000;
/// Once a sampler has found another's claim, tables are stored in the slot for two of its periods and this much more.
const INTEREST_NS: u64 = 1_000_000_000;
/// How long a claim is waited for: half a period, within these bounds.
const PATIENCE_NS: (u64, u64) = (1_000_000, 5_000_000);
/// How often a sampler waits or loses a race before it reads without a claim.
const ROUNDS: usize = if cfg!(loom) { 3 } else { 8 };

/// A claim is the time at which a read began, with its two lowest bits replaced by these flags.
const FINISHED: u64 = 1;
const AWAITED: u64 = 2;
const FLAGS: u64 = FINISHED | AWAITED;

/// The clock and the waiting that the operating system brings.
pub trait Platform {
    /// The time on a clock that all who share have in common.
    fn now_ns(&self) -> u64;
    /// Sleeps for at most `timeout_ns` while the word holds `value`. It may return early.
    fn wait(&self, word: &AtomicU64, value: u64, timeout_ns: u64);
    /// Wakes all who wait on the word.
    fn wake(&self, word: &AtomicU64);
}

/// When a table was read from the driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReadSpan {
    /// When the read began.
    pub began_ns: u64,
    /// When it ended.
    pub ended_ns: u64,
}

/// One step of the checksum. It is a bijection of either argument, so one wrong word always shows.
#[inline]
pub fn mix(sum: u64, word: u64) -> u64 {
    (sum ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
}

#[inline]
pub fn read_alone<E>(
    host: &impl Platform,
    buffer: &mut [u8],
    read: impl FnOnce(&mut [u8]) -> Result<usize, E>,
) -> Result<(usize, ReadSpan), E> {
    let began_ns = host.now_ns();
    read(buffer).map(|length| (length, ReadSpan { began_ns, ended_ns: host.now_ns() }))
}

pub struct SharedSlot<'a> {
    key: &'a AtomicU64,
    /// When the latest read was claimed, with its flags.
    claim: &'a AtomicU64,
    /// Until when some sampler wants the tables that others read. After that none is stored, so a sampler that is alone
    /// never pays for a copy.
    wanted_until: &'a AtomicU64,
    header: &'a [AtomicU64; DATA_HEADER_WORDS],
    table: &'a [AtomicU64],
}

impl<'a> SharedSlot<'a> {
    #[inline]
    pub fn new(control: &'a [AtomicU64], data: &'a [AtomicU64]) -> Option<Self> {
        let ([key, claim, wanted_until], (header, table)) =
            (control.first_chunk()?, data.split_first_chunk()?);
        Some(Self { key, claim, wanted_until, header, table })
    }

    #[inline]
    pub fn key(&self) -> u64 {
        self.key.load(Relaxed)
    }

    /// Gives the slot to this key if it is free or has long been unused, and tells whether the slot now has this key.
    pub fn take_if_unused(&self, key: u64, host: &impl Platform) -> bool {
        let (owner, claim) = (self.key(), self.claim.load(Relaxed));
        if owner != 0 && host.now_ns().abs_diff(claim) < UNUSED_NS {
            return owner == key;
        }
        self.key.compare_exchange(owner, key, Relaxed, Relaxed).err().is_none_or(|found| found == key)
    }

    #[inline]
    pub fn fetch<E>(
        &self,
        key: u64,
        host: &impl Platform,
        want: Want,
        buffer: &mut [u8],
        read: impl FnOnce(&mut [u8]) -> Result<usize, E>,
    ) -> Result<(usize, ReadSpan), E> {
        let patience_ns = (want.period_ns / 2).clamp(PATIENCE_NS.0, PATIENCE_NS.1);
        for _ in 0..ROUNDS {
            // This pairs with the release in `read_for_all`: whoever sees a claim finished also sees its table.
            let claim = self.claim.load(Acquire);
            let (claimed_ns, now_ns) = (claim & !FLAGS, host.now_ns());
            if (want.since_ns & !FLAGS..=now_ns).contains(&claimed_ns) {
                self.show_interest(now_ns, want.period_ns);
                if let Some(found) = self.copy(key, want.since_ns, now_ns, buffer) {
                    return Ok(found);
                }
                let left_ns = patience_ns.saturating_sub(now_ns - claimed_ns);
                if claim & FINISHED == 0 && left_ns > 0 {
                    if self.claim.compare_exchange(claim, claim | AWAITED, Relaxed, Relaxed).is_ok() {
                        host.wait(self.claim, claim | AWAITED, left_ns);
                    }
                    continue;
                }
            }
            // A claim that is taken over keeps its flag, so that its waiters are woken when this read ends.
            let mine = now_ns & !FLAGS | claim & AWAITED;
            if self.claim.compare_exchange(claim, mine, Relaxed, Relaxed).is_ok() {
                return self.read_for_all(key, host, now_ns, buffer, read);
            }
        }
        read_alone(host, buffer, read)
    }

    fn show_interest(&self, now_ns: u64, period_ns: u64) {
        let needed_ns = now_ns.saturating_add(period_ns.saturating_mul(2));
        if self.wanted_until.load(Relaxed) < needed_ns.saturating_add(INTEREST_NS / 2) {
            self.wanted_until.store(needed_ns.saturating_add(INTEREST_NS), Relaxed);
        }
    }

    /// Reads the table from the driver under a claim, and stores it for the other samplers. An error is not shared,
    /// since it may be this process's alone. The next sampler then asks the driver itself.
    #[inline]
    fn read_for_all<E>(
        &self,
        key: u64,
        host: &impl Platform,
        began_ns: u64,
        buffer: &mut [u8],
        read: impl FnOnce(&mut [u8]) -> Result<usize, E>,
    ) -> Result<(usize, ReadSpan), E> {
        let result = read(buffer).map(|length| (length, ReadSpan { began_ns, ended_ns: host.now_ns() }));
        if let Ok((length, span)) = result
            && began_ns < self.wanted_until.load(Relaxed)
        {
            self.store(key, span, buffer.get(..length).unwrap_or_default());
        }
        let mine = began_ns & !FLAGS;
        let finish = |claim| (claim & !FLAGS == mine).then_some(mine | FINISHED);
        // A claim that was taken over is left as it is, but its waiters can use this table too.
        let (Ok(claim) | Err(claim)) = self.claim.fetch_update(Release, Relaxed, finish);
        if claim & AWAITED != 0 {
            host.wake(self.claim);
        }
        result
    }

    /// Stores a table with its checksum. A process can be stopped in here for any time, and then go on writing over a
    /// newer table. A sequence number could not show that to readers, but the checksum does.
    fn store(&self, key: u64, span: ReadSpan, bytes: &[u8]) {
        let [began, ended, length, checksum] = self.header;
        let superseded = (span.began_ns..=span.ended_ns).contains(&began.load(Relaxed));
        if superseded || bytes.len().div_ceil(8) > self.table.len() {
            return;
        }
        let header = [span.began_ns, span.ended_ns, bytes.len() as u64];
        let (whole, rest) = bytes.as_chunks();
        let mut last = [0; 8];
        last.iter_mut().zip(rest).for_each(|(place, byte)| *place = *byte);
        let words =
            whole.iter().chain((!rest.is_empty()).then_some(&last)).map(|word| u64::from_ne_bytes(*word));
        let mut sum = header.into_iter().fold(key, mix);
        for (place, word) in self.table.iter().zip(words) {
            place.store(word, Relaxed);
            sum = mix(sum, word);
        }
        checksum.store(sum, Relaxed);
        [began, ended, length].into_iter().zip(header).for_each(|(place, word)| place.store(word, Relaxed));
    }

    fn copy(&self, key: u64, since_ns: u64, now_ns: u64, buffer: &mut [u8]) -> Option<(usize, ReadSpan)> {
        let [began_ns, ended_ns, length, checksum] = self.header.each_ref().map(|word| word.load(Relaxed));
        if ![since_ns, began_ns, ended_ns, now_ns].is_sorted() {
            return None;
        }
        let bytes = usize::try_from(length).ok()?;
        let words = self.table.get(..bytes.div_ceil(8))?;
        let places = buffer.as_chunks_mut::<8>().0.get_mut(..words.len())?;
        let mut sum = [began_ns, ended_ns, length].into_iter().fold(key, mix);
        for (place, word) in places.iter_mut().zip(words) {
            let word = word.load(Relaxed);
            (*place, sum) = (word.to_ne_bytes(), mix(sum, word));
        }
        (sum == checksum).then_some((bytes, ReadSpan { began_ns, ended_ns }))
    }
}
