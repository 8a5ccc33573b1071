//! Makes up single calls for a recording that has only each region's stretches, as traces before format 3 do.
//!
//! A stretch counts as one call, whose parent is the stretch of its process that began last among those still open.

use crate::ordered::Ordered;

/// The made-up calls are numbered from here, apart from any real ones.
const FIRST_CALL: u64 = 1 << 63;

#[derive(Clone, Debug, Default)]
pub struct Inference {
    /// Each track's latest call.
    latest: Ordered<u32, u64>,
    /// The open calls, each with its process.
    open: Ordered<(u32, u64)>,
    count: u64,
}

impl Inference {
    /// The innermost open call of a process, other than this track's own.
    pub fn parent(&self, pid: u32, track: u32) -> Option<u64> {
        let calls = self.open.range((pid, 0)..=(pid, u64::MAX)).map(|((_, call), ())| call);
        calls.rev().find(|call| Some(*call) != self.latest(track))
    }

    pub fn is_open(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn latest(&self, track: u32) -> Option<u64> {
        self.latest.get(track).copied()
    }

    /// Gives the new call, unless the track has one open.
    pub fn begin(&mut self, pid: u32, track: u32) -> Option<u64> {
        if self.latest(track).is_some_and(|call| self.open.get((pid, call)).is_some()) {
            return None;
        }
        self.count += 1;
        self.latest.insert(track, FIRST_CALL + self.count);
        self.open.insert((pid, FIRST_CALL + self.count), ());
        self.latest(track)
    }

    /// Gives the call that has ended, if one was open.
    pub fn end(&mut self, pid: u32, track: u32) -> Option<u64> {
        self.latest(track).filter(|call| self.open.remove((pid, *call)).is_some())
    }
}
