//! Readings for a plan's events while AMD SMI cannot give them.
//!
//! The library serves one call at a time, knows a GPU by a card number that may change, and wakes every GPU
//! when it starts. None of that may cost more events than it must.

use std::collections::BTreeMap;
use std::sync::Arc;

use smitap_core::{Key, Reading, Status};

use super::plan::OpenPlan;
use crate::error::Result;
use crate::source::node::{Node, Source};
use crate::source::route::{Buffers, Request, Reserve, Route, Router};

/// How often to look whether the library can be started.
const LOOK_NS: u64 = 100_000_000;

/// A second plan for some events of the first.
struct Annex {
    /// Their places in the first.
    slots: Vec<usize>,
    plan: OpenPlan,
    readings: Vec<Reading>,
}

impl Annex {
    fn new(node: &Arc<Node>, routes: impl IntoIterator<Item = (usize, Route)>) -> Result<Self> {
        let (slots, routes): (Vec<_>, Vec<_>) = routes.into_iter().unzip();
        Ok(Self { readings: vec![Reading::PENDING; slots.len()], slots, plan: OpenPlan::new(node, routes)? })
    }

    fn read(&mut self, buffers: &mut Buffers) -> impl Iterator<Item = (usize, Reading)> + use<'_> {
        self.plan.read(buffers, &mut self.readings);
        self.slots.iter().copied().zip(self.readings.iter().copied())
    }
}

pub(crate) struct Reserves {
    node: Arc<Node>,
    /// For each device, the files that hold what the library is asked for.
    standbys: Vec<Annex>,
    /// The slot, key and device of each event that waits for the library to be started.
    waiting: Vec<(usize, Key, Option<usize>)>,
    looked_ns: u64,
    /// Whether their counters are to count from their first value.
    zeroed: bool,
    /// Those events, once it has been.
    late: Option<Annex>,
}

impl Reserves {
    /// None if no route has a reserve.
    pub fn take_from(node: &Arc<Node>, routes: &mut [Route]) -> Result<Option<Box<Self>>> {
        let (mut files, mut waiting) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for (slot, route) in routes.iter_mut().enumerate() {
            match std::mem::take(&mut route.reserve) {
                Reserve::None => {}
                Reserve::Later(key) => waiting.push((slot, key, route.device)),
                Reserve::Standby(file, extractor) => {
                    let live = Some((Request::File(file), extractor));
                    let standby =
                        Route { live, ..Route::fixed(route.device, Reading::PENDING, Source::Sysfs) };
                    files.entry(route.device).or_default().push((slot, standby));
                }
            }
        }
        if files.is_empty() && waiting.is_empty() {
            return Ok(None);
        }
        let standbys = files.into_values().map(|routes| Annex::new(node, routes)).collect::<Result<_>>()?;
        Ok(Some(Box::new(Self {
            node: node.clone(),
            standbys,
            waiting,
            looked_ns: 0,
            zeroed: false,
            late: None,
        })))
    }

    pub fn start(&mut self) {
        self.late.iter_mut().for_each(|late| late.plan.start());
    }

    pub fn stop(&mut self) {
        self.late.iter_mut().for_each(|late| late.plan.stop());
    }

    pub fn zero(&mut self) {
        self.zeroed = true;
        self.late.iter_mut().for_each(|late| late.plan.zero());
    }

    /// Completes the first plan's readings. `substitute` makes that plan's reading of a number from a file.
    pub fn fill_in(
        &mut self,
        buffers: &mut Buffers,
        now_ns: u64,
        readings: &mut [Reading],
        mut substitute: impl FnMut(usize, i64) -> Reading,
    ) {
        let failed = |reading: Reading| matches!(reading.status(), Status::Busy | Status::Lost);
        for standby in &mut self.standbys {
            if standby.slots.iter().any(|slot| failed(readings[*slot])) {
                for (slot, from_file) in standby.read(buffers) {
                    if failed(readings[slot]) {
                        readings[slot] = from_file.value().map_or(from_file, |value| substitute(slot, value));
                    }
                }
            }
        }
        if self.late.is_none() && !self.waiting.is_empty() && now_ns.abs_diff(self.looked_ns) >= LOOK_NS {
            (self.late, self.looked_ns) = (self.route_once_started(), now_ns);
        }
        if let Some(late) = &mut self.late {
            late.read(buffers).for_each(|(slot, reading)| readings[slot] = reading);
        }
    }

    #[cold]
    fn route_once_started(&self) -> Option<Annex> {
        if self.node.library_delay().is_some() {
            return None;
        }
        let mut router = Router::new(&self.node);
        let routes =
            self.waiting.iter().map(|&(slot, key, device)| (slot, router.route_for_reading(key, device)));
        let mut late = Annex::new(&self.node, routes).ok()?;
        late.plan.start();
        if self.zeroed {
            late.plan.zero();
        }
        Some(late)
    }
}
