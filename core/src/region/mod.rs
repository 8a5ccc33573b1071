//! The edges of regions, on their way from the threads that make them to any number of readers.
//!
//! Each thread writes a [`Queue`] of its own, and keeps [`Totals`] for each region beside it. The writer never waits
//! and never looks at a reader, so a slow reader is lapped. That reader then takes from the totals what it has not
//! [`Seen`]: it loses slices, but no count and no time.
//!
//! A process's [`Log`] holds its queues, their totals and its regions' names, and a [`Writer`] adds to it.
//! The words hold no pointer, and readers use only relaxed loads and fences, so they can be in shared memory.

mod log;
#[cfg(all(test, loom))]
mod models;
mod names;
mod nesting;
mod queue;
mod seen;
#[cfg(all(test, not(loom)))]
mod tests;
mod totals;
mod writer;

#[cfg(not(loom))]
use core::sync::atomic;

#[cfg(loom)]
use loom::sync::atomic;

pub use log::{CHUNK_WORDS, Log, MAX_CHUNKS, MAX_NAMES, Memory, Part, QueueWords};
pub use names::{MAX_NAME_BYTES, Name};
pub use queue::{Edge, EdgeKind, Lapped, Note, Parent, Queue};
pub use seen::{Change, Seen};
pub use totals::Totals;
pub use writer::{Action, Growth, NoRoom, Writer};

/// The orderings of the queue and the log. They have names so that the loom models can leave out each in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fence {
    /// Pairs with `BeforeCheck`: whoever sees a word of a new entry also sees the head that has reached it.
    BeforeEntry,
    /// Pairs with `AfterHead`: whoever sees the new head also sees the entry, and the totals that it counts.
    BeforeHead,
    AfterHead,
    BeforeCheck,
    /// Pairs with `AfterLink`: whoever sees the place of a name or a queue also sees all that belongs to it.
    BeforeLink,
    AfterLink,
}

impl Fence {
    #[inline]
    fn apply(self) {
        #[cfg(all(test, loom))]
        if models::LEFT_OUT.get() == Some(self) {
            return;
        }
        match self {
            Self::BeforeEntry | Self::BeforeHead | Self::BeforeLink => {
                atomic::fence(atomic::Ordering::Release)
            }
            Self::AfterHead | Self::BeforeCheck | Self::AfterLink => atomic::fence(atomic::Ordering::Acquire),
        }
    }
}
