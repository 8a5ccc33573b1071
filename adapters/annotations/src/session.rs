//! This process's regions, which start at its first range.

use std::ffi::{CStr, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use smitap::{Call, Error, RegionError, RegionId, Regions};
use smitap_node::os::cancel::DeferredCancel;
use smitap_regions::stack;
use smitap_trace::job::AnnotationCounter;
use smitap_trace::region::known_id;

use crate::hip;
use crate::names::{usable_name, without_serial_numbers};
use crate::table::IdTable;

/// Stands for a range that is not recorded, where a table has a region's id.
const NO_REGION: u32 = u32::MAX;
/// The ranges that any thread may end. Each has its region, and for roctx the time of its begin, which tells it from
/// others of its name.
static STARTED: IdTable<2> = IdTable::new();

#[derive(Clone, Copy)]
pub enum Annotator {
    Roctx,
    Kokkos,
}

/// What a pop must match. Each kind nests by itself.
#[derive(Clone, Copy)]
pub enum Nesting {
    Roctx,
    KokkosRegion,
    KokkosKernel(u64),
    KokkosCopy,
    KokkosFence,
}

impl From<Nesting> for stack::StackKey {
    #[inline(always)]
    fn from(key: Nesting) -> Self {
        match key {
            Nesting::Roctx => (0, 0),
            Nesting::KokkosRegion => (1, 0),
            Nesting::KokkosKernel(id) => (2, id),
            Nesting::KokkosCopy => (3, 0),
            Nesting::KokkosFence => (4, 0),
        }
    }
}

pub struct Session {
    regions: &'static Regions,
    /// Whether each [`Annotator`] is wanted.
    sources: [bool; 2],
    /// Whether each edge waits for the GPU.
    pub syncs: bool,
    has_ranges: AtomicBool,
}

fn variable(name: &str) -> Option<String> {
    Some(std::env::var_os(name)?.to_string_lossy().trim().to_lowercase()).filter(|value| !value.is_empty())
}

/// The session, if this source is to be recorded.
#[inline]
pub fn of(source: Annotator) -> Option<&'static Session> {
    static SESSION: OnceLock<Option<Session>> = OnceLock::new();

    /// The start is outside the `OnceLock`: a fork during it would leave the child waiting for ever.
    #[cold]
    fn start() -> &'static Option<Session> {
        static STARTER: AtomicU32 = AtomicU32::new(0);
        let _cancel = DeferredCancel::new();
        // SAFETY: the C library gives the place of this thread's `errno`.
        let errno = unsafe { *libc::__errno_location() };
        if STARTER.swap(std::process::id(), SeqCst) != std::process::id() {
            // This library has its own copy of the standard library, and so its own hook.
            std::panic::set_hook(Box::new(|_| ()));
            SESSION.set(catch_unwind(Session::open).unwrap_or(None)).ok();
        }
        // The wait must end, as a signal handler may have interrupted the start on this very thread.
        for _ in (0..30_000).take_while(|_| SESSION.get().is_none()) {
            std::thread::sleep(Duration::from_millis(1));
        }
        // SAFETY: as above.
        unsafe { *libc::__errno_location() = errno };
        SESSION.get().unwrap_or(&None)
    }
    SESSION.get().unwrap_or_else(start).as_ref().filter(|session| session.sources[source as usize])
}

/// A panic must not end the program.
#[inline(always)]
fn shield<T: Default>(work: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_default()
}

/// A region as 32 bits of a table's value.
pub fn packed(region: Option<RegionId>) -> u64 {
    region.map_or(NO_REGION, u32::from).into()
}

pub fn unpacked(value: u64) -> Option<RegionId> {
    Some(value as u32).filter(|id| *id != NO_REGION).map(RegionId::from)
}

impl Session {
    fn open() -> Option<Self> {
        let regions = crate::start::regions()?;
        let wanted = variable("SMITAP_ANNOTATIONS");
        let sources = ["roctx", "kokkos"].map(|name| wanted.as_ref().is_none_or(|list| list.contains(name)));
        let syncs =
            variable("SMITAP_SYNC").is_some_and(|value| !["0", "false", "no", "off"].contains(&&*value));
        // The counters get their names while there is room for them.
        AnnotationCounter::ALL.iter().try_for_each(|counter| regions.id(counter.name()).map(drop)).ok()?;
        Some(Self { regions, sources, syncs, has_ranges: AtomicBool::new(false) })
    }

    #[cold]
    pub fn count(&self, counter: AnnotationCounter) {
        shield(|| self.regions.id(counter.name()).and_then(|id| self.regions.work(id, 1.0)).ok());
    }

    /// The region of a name, which is null or a string.
    #[inline]
    pub unsafe fn region(&self, name: *const c_char) -> Option<RegionId> {
        // SAFETY: the caller's terms.
        let name = if name.is_null() { &[] } else { unsafe { CStr::from_ptr(name) }.to_bytes() };
        shield(|| known_id(self.regions, name).or_else(|| self.new_region(name)))
    }

    /// The region of a name that no region has as it stands.
    #[cold]
    fn new_region(&self, name: &[u8]) -> Option<RegionId> {
        let shorter = without_serial_numbers(name);
        let name = shorter.as_deref().unwrap_or(name);
        self.regions.id(name).map_or_else(|error| self.refused(name, error), Some)
    }

    #[cold]
    fn refused(&self, name: &[u8], error: Error) -> Option<RegionId> {
        match error {
            _ if name.is_empty() => self.count(AnnotationCounter::Unnamed),
            Error::Region(RegionError::BadName) => {
                let id = self.regions.id(usable_name(name));
                return id.inspect_err(|_| self.count(AnnotationCounter::OverLimit)).ok();
            }
            _ => self.count(AnnotationCounter::OverLimit),
        }
        None
    }

    #[inline]
    fn wait(&self) {
        if self.syncs && !hip::synchronize() {
            self.count(AnnotationCounter::FailedWaits);
        }
    }

    #[inline]
    fn prepare_to_begin(&self) {
        if !self.syncs && !self.has_ranges.load(Relaxed) && !self.has_ranges.swap(true, Relaxed) {
            self.count(AnnotationCounter::HostTimes);
        }
        self.wait();
    }

    /// Gives the region back if it has begun.
    #[inline]
    fn begin(&self, region: Option<RegionId>) -> Option<RegionId> {
        let region = region?;
        self.prepare_to_begin();
        self.regions.begin_id(region).ok().map(|()| region)
    }

    /// `open` is `None` if nothing was begun, and `Some(None)` if it was not recorded.
    #[inline]
    fn end(&self, open: Option<Option<RegionId>>) {
        match open {
            None => self.count(AnnotationCounter::Unmatched),
            Some(None) => {}
            Some(Some(region)) => {
                self.wait();
                // It fails only for a range from before a fork, and once the trace is complete.
                self.regions.end_id(region).ok();
            }
        }
    }

    /// Begins a range on this thread's stack. One that is not recorded has an entry too, so that its pop ends no other.
    #[inline]
    pub fn push(&self, key: Nesting, region: Option<RegionId>) {
        shield(|| stack::push(key.into(), packed(self.begin(region)) as u32));
    }

    #[inline]
    pub fn pop(&self, key: Nesting) {
        shield(|| self.end(stack::pop(key.into()).map(|id| unpacked(id.into()))));
    }

    /// Begins a range that any thread may stop by this id.
    #[inline]
    pub fn start(&self, id: u64, region: Option<RegionId>) {
        self.note_start(id, || [packed(self.begin(region)), 0]);
    }

    /// The same for a range that is no parent of later ones, as those of requests that overlap are not.
    #[inline]
    pub fn start_leaf(&self, id: u64, region: Option<RegionId>) {
        self.note_start(id, || {
            let call = region.and_then(|region| {
                self.prepare_to_begin();
                self.regions.begin_call(region).ok()
            });
            [packed(call.map(|call| call.id)), call.map_or(0, |call| call.begin_ns)]
        });
    }

    #[inline(always)]
    fn note_start(&self, id: u64, begin: impl FnOnce() -> [u64; 2]) {
        if !shield(|| STARTED.insert(id, begin)) {
            self.count(AnnotationCounter::OverLimit);
        }
    }

    pub fn is_started(&self, id: u64) -> bool {
        STARTED.get(id).is_some()
    }

    pub fn stop(&self, id: u64) {
        shield(|| self.end(STARTED.remove(id).map(|[region, _]| unpacked(region))));
    }

    #[inline]
    pub fn stop_leaf(&self, id: u64) {
        shield(|| match STARTED.remove_only(id).map(|[region, begin_ns]| (unpacked(region), begin_ns)) {
            Some((Some(id), begin_ns)) => {
                self.wait();
                self.regions.end_call(&mut Call { id, begin_ns, end_ns: None }).ok();
            }
            open => self.end(open.map(|_| None)),
        });
    }
}
