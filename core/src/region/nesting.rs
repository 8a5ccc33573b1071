//! Which totals count a call, so that calls keep their ancestors when a flood has overwritten their edges.
//!
//! Each set of [`Totals`] in a queue is a *slot*. A region's id is also the slot of its outermost calls. A call within
//! another gets a nested slot, whose key says in which slot it lies and what its region is. A thread whose nested slots
//! are used up counts further calls by their region alone. Readers take a listed call's parent from the order of the
//! edges, and need the keys only for what they have missed.

use super::Totals;
use super::atomic::Ordering::Relaxed;
use super::log::*;

/// The first nested slot.
const FIRST_NESTED: u32 = MAX_NAMES as u32;
/// How many places are tried for a key.
const PROBES: usize = 16;

impl<'a, M: Memory> Part<'a, M> {
    /// The totals of any slot.
    #[inline(always)]
    pub fn slot_totals(&self, slot: u32) -> Option<Totals<'a>> {
        let Some(place) = slot.checked_sub(FIRST_NESTED) else { return self.totals(slot) };
        self.own[NESTED_TOTALS..KEYS].as_chunks().0.get(place as usize).map(Totals)
    }

    /// The slot within which a slot lies, and its region. It gives nothing for a nested slot that is not in use.
    #[inline(always)]
    pub fn key(&self, slot: u32) -> Option<(Option<u32>, u32)> {
        let Some(place) = slot.checked_sub(FIRST_NESTED) else { return Some((None, slot)) };
        let key = self.own[KEYS..][..NESTED_SLOTS].get(place as usize)?.load(Relaxed);
        Some((Some(((key >> 32) as u32).checked_sub(1)?), key as u32))
    }

    /// The nested slots that are in use, each with its region.
    pub fn nested_slots(self) -> impl Iterator<Item = (u32, u32)> + Clone {
        // An end on another thread than its begin searches every queue, and most have no nested slot.
        let count =
            if NESTED_SLOTS > 0 && self.own[HAS_NESTED].load(Relaxed) != 0 { NESTED_SLOTS } else { 0 };
        (FIRST_NESTED..).take(count).filter_map(move |slot| Some((slot, self.key(slot)?.1)))
    }

    /// Whether some call has been counted by its region alone, because no nested slot was free.
    pub fn lacks_nested_slots(&self) -> bool {
        self.own[LACKS_NESTED].load(Relaxed) != 0
    }

    /// A slot and those within which it lies, from the inside out, each with its region.
    pub fn outwards(self, slot: Option<u32>) -> impl Iterator<Item = (u32, u32)> {
        let mut next = slot;
        // The count ends the walk even if damaged keys form a circle.
        (0..=NESTED_SLOTS).map_while(move |_| {
            let (slot, (outer, region)) = next.and_then(|slot| Some((slot, self.key(slot)?)))?;
            next = outer;
            Some((slot, region))
        })
    }

    #[inline(always)]
    pub(super) fn innermost(&self) -> Option<u32> {
        (self.own[INNERMOST].load(Relaxed) as u32).checked_sub(1)
    }

    #[inline(always)]
    pub(super) fn set_innermost(&self, slot: Option<u32>) {
        self.own[INNERMOST].store(slot.map_or(0, |slot| u64::from(slot) + 1), Relaxed);
    }

    /// The slot for a call of a region that begins now within the slot `outer`, if there is room for one.
    #[inline]
    pub(super) fn slot_within(self, outer: Option<u32>, id: u32) -> Option<u32> {
        // The outer call may have ended out of order, or on another thread.
        let is_open = |(slot, _): &(u32, u32)| self.slot_totals(*slot).is_some_and(|totals| totals.is_open());
        let Some((outer, _)) = self.outwards(outer).find(is_open) else { return Some(id) };
        let slot = self.find_slot(outer, id, true);
        if slot.is_none() {
            self.own[LACKS_NESTED].store(1, Relaxed);
        }
        slot
    }

    /// The slot of a region within another slot. If it `adds`, a free one is taken for it.
    #[inline]
    fn find_slot(self, outer: u32, id: u32, adds: bool) -> Option<u32> {
        let key = (u64::from(outer) + 1) << 32 | u64::from(id);
        let first = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as usize;
        (first..first + PROBES).find_map(|probe| {
            let place = probe.checked_rem(NESTED_SLOTS)?;
            let word = &self.own[KEYS + place];
            match word.load(Relaxed) {
                0 if adds => {
                    self.own[HAS_NESTED].store(1, Relaxed);
                    word.store(key, Relaxed);
                }
                found if found != key => return None,
                _ => {}
            }
            Some(FIRST_NESTED + place as u32)
        })
    }

    /// The innermost slot of a region around this thread's position, or else the slot of its outermost calls.
    pub(super) fn slot_around(self, id: u32) -> u32 {
        self.outwards(self.innermost()).find(|(_, region)| *region == id).map_or(id, |(slot, _)| slot)
    }

    /// Ends a call of a region that is not the innermost, and gives its slot and the number of ends there.
    #[inline(never)]
    pub(super) fn end_outer(self, id: u32, time_ns: u64) -> Option<(u32, u64)> {
        let around =
            self.outwards(self.innermost()).filter(|(_, region)| *region == id).map(|(slot, _)| slot);
        // A leaf lies within the innermost call without having taken its place.
        let leaf = core::iter::once_with(|| self.find_slot(self.innermost()?, id, false)).flatten();
        // A task's call may lie anywhere, as other tasks have moved the thread's position since.
        let anywhere = self.nested_slots().filter(|(_, region)| *region == id).map(|(slot, _)| slot);
        leaf.chain(around).chain([id]).chain(anywhere).find_map(|slot| {
            let totals = self.slot_totals(slot)?;
            let count = totals.end_own(time_ns)?;
            totals.note_disorder();
            Some((slot, count))
        })
    }
}
