//! A call that has ended, and its figures once they are settled.

use std::sync::{Arc, OnceLock};

use pyo3::Python;
use smitap::job::CallSummary;
use smitap::{Call, Regions};

use crate::fork::generation;
use crate::session::Session;
use crate::settler::{self, Settle};

pub struct Ended {
    session: Arc<Session>,
    call: Call,
    generation: u32,
    /// Its figures and its fraction. Most calls are dropped before they get these, so they are boxed.
    settled: OnceLock<Box<(CallSummary, Option<f64>)>>,
}

impl Ended {
    pub fn new(py: Python<'_>, session: Arc<Session>, call: Call) -> Arc<Self> {
        let ended = Arc::new(Self { session, call, generation: generation(), settled: OnceLock::new() });
        settler::enqueue(py, Arc::<Self>::downgrade(&ended));
        ended
    }

    /// None if it cannot be measured, as in a child that was forked since.
    pub fn measure(&self, settle: bool) -> Option<CallSummary> {
        if let Some(settled) = self.settled.get() {
            return Some(settled.0.clone());
        }
        let regions = self.session.regions().filter(|_| self.generation == generation())?;
        if settle { regions.measure_settled(&self.call) } else { regions.measure(&self.call) }.ok()
    }

    /// Its share as a fraction of its energy.
    pub fn fraction(&self) -> Option<f64> {
        let regions = self.session.regions().filter(|_| self.generation == generation());
        self.settled.get().map_or_else(|| fraction_of(regions?, &self.call), |settled| settled.1)
    }
}

/// A call's share as a fraction of its energy. A share that is shown in this way agrees with the joules that the program
/// has already seen, although later tables have changed both a little.
pub fn fraction_of(regions: &Regions, call: &Call) -> Option<f64> {
    let (share, joules) = (regions.share(call).ok()??, regions.measure(call).ok()?.energy.joules()?);
    Some(if (share - joules).abs() <= 1e-4 * joules || joules == 0.0 { 1.0 } else { share / joules })
}

impl Settle for Ended {
    fn settle(&self) {
        if let Some(summary) = self.measure(true) {
            self.settled.set(Box::new((summary, self.fraction()))).ok();
        }
    }
}
