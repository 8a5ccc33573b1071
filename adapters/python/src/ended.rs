//! A call that has ended, and its figures once they are settled.

use std::sync::{Arc, OnceLock};

use pyo3::Python;
use smitap::Call;
use smitap::job::CallSummary;

use crate::fork::generation;
use crate::session::Session;
use crate::settler::{self, Settle};

pub struct Ended {
    session: Arc<Session>,
    call: Call,
    generation: u32,
    settled: OnceLock<CallSummary>,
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
            return Some(settled.clone());
        }
        let regions = self.session.regions().filter(|_| self.generation == generation())?;
        if settle { regions.measure_settled(&self.call) } else { regions.measure(&self.call) }.ok()
    }
}

impl Settle for Ended {
    fn settle(&self) {
        if let Some(summary) = self.measure(true) {
            self.settled.get_or_init(|| summary);
        }
    }
}
