//! The bells that a process's edges ring: those of its recorders, and that of its own sampler.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use smitap_node::os::doorbell::Doorbell;

/// The most recorders, nested in one another, whose bells a process rings.
const MAX_RECORDERS: usize = 4;
/// An edge that follows a ring within this time does not ring again. The read for the first one serves it too, and a
/// flood then costs one comparison for each edge.
const GRAIN_NS: u64 = 200_000;

#[derive(Default)]
pub struct Bells {
    next_ns: AtomicU64,
    recorders: [OnceLock<Doorbell>; MAX_RECORDERS],
    own: OnceLock<Arc<Doorbell>>,
}

impl Bells {
    /// Tells whether there was room for it.
    pub fn add_recorders(&self, doorbell: Doorbell) -> bool {
        self.recorders
            .iter()
            .find(|place| place.get().is_none())
            .is_some_and(|place| place.set(doorbell).is_ok())
    }

    pub fn set_own(&self, doorbell: Arc<Doorbell>) {
        self.own.set(doorbell).ok();
    }

    /// Tells of an edge. Work has the time 0, and rings nothing.
    #[inline(always)]
    pub fn ring(&self, time_ns: u64) {
        if time_ns > self.next_ns.load(Relaxed) {
            self.ring_each(time_ns);
        }
    }

    #[cold]
    fn ring_each(&self, time_ns: u64) {
        self.next_ns.store(time_ns.saturating_add(GRAIN_NS), Relaxed);
        let own = self.own.get().map(|own| &**own);
        self.recorders
            .iter()
            .filter_map(OnceLock::get)
            .chain(own)
            .for_each(|doorbell| doorbell.ring(time_ns));
    }
}
