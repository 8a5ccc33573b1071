//! The atomics under the ring: the machine's own, a pair of 32-bit ones, or loom's.

#[cfg(not(loom))]
use core::sync::atomic;
use core::sync::atomic::Ordering::{self, Relaxed};

#[cfg(loom)]
use loom::sync::atomic;

#[cfg(target_has_atomic = "64")]
mod native {
    use super::*;

    /// 64 bits of a ring.
    #[derive(Debug, Default)]
    #[repr(transparent)]
    pub struct Word(atomic::AtomicU64);

    impl Word {
        /// What a ring starts as.
        #[cfg(not(loom))]
        pub const fn new() -> Self {
            Self(atomic::AtomicU64::new(0))
        }

        #[inline]
        pub(crate) fn get(&self) -> u64 {
            self.0.load(Relaxed)
        }

        #[inline]
        pub(crate) fn set(&self, value: u64) {
            self.0.store(value, Relaxed);
        }

        /// As much of the word as one load gives whole.
        #[inline]
        pub(crate) fn tag(&self) -> u64 {
            self.get()
        }
    }

    /// The bits of a frame's number that a tag holds.
    pub const TAG_MASK: u64 = u64::MAX;
}

#[cfg(not(target_has_atomic = "64"))]
mod native {
    use super::*;

    /// 64 bits of a ring, the low half first. A frame's stamp shows whether the halves belong together.
    #[derive(Debug, Default)]
    #[repr(C, align(8))]
    pub struct Word([atomic::AtomicU32; 2]);

    impl Word {
        /// What a ring starts as.
        pub const fn new() -> Self {
            Self([atomic::AtomicU32::new(0), atomic::AtomicU32::new(0)])
        }

        #[inline]
        pub(crate) fn get(&self) -> u64 {
            self.tag() | u64::from(self.0[1].load(Relaxed)) << 32
        }

        #[inline]
        pub(crate) fn set(&self, value: u64) {
            self.0[0].store(value as u32, Relaxed);
            self.0[1].store((value >> 32) as u32, Relaxed);
        }

        /// As much of the word as one load gives whole.
        #[inline]
        pub(crate) fn tag(&self) -> u64 {
            self.0[0].load(Relaxed).into()
        }
    }

    /// The bits of a frame's number that a tag holds.
    pub const TAG_MASK: u64 = u32::MAX as u64;
}

pub use native::{TAG_MASK, Word};

/// The ring's four orderings. They have names so that the loom models can leave out each in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fence {
    /// Pairs with `BeforeCheck`: whoever sees a new word of a slot also sees its new stamp.
    AfterStamp,
    /// Pairs with `AfterHead`: whoever sees the new head also sees the whole frame.
    BeforeHead,
    AfterHead,
    BeforeCheck,
}

impl Fence {
    #[inline]
    pub fn apply(self) {
        #[cfg(all(test, loom))]
        if super::models::LEFT_OUT.get() == Some(self) {
            return;
        }
        match self {
            Self::AfterStamp | Self::BeforeHead => atomic::fence(Ordering::Release),
            Self::AfterHead | Self::BeforeCheck => atomic::fence(Ordering::Acquire),
        }
    }
}
