//! Divides a package's energy among the jobs that hold it, so that their shares add up to its counter.
//!
//! Each device that is held has an equal part of the package, and jobs on one device split that part evenly. These
//! fractions change only when a job begins or ends. That job's command then reads the counter, and settles the share of
//! every job on the package up to that reading.

use std::collections::BTreeMap;

use smitap_core::energy::Checkpoint;

use super::ledger::{Entry, Held, Share};

impl Share {
    fn until(&self, end: &Checkpoint) -> f64 {
        self.settled_uj + self.fraction * end.microjoules.saturating_sub(self.counter_uj) as f64
    }
}

impl Held {
    /// A job that has always been alone has all of the package, also if an earlier release wrote its file.
    fn known_share(&self) -> Option<Share> {
        let begin = self.begin.as_ref().ok()?;
        let whole =
            Share { settled_uj: 0.0, counter_uj: begin.microjoules, time_ns: begin.time_ns, fraction: 1.0 };
        self.share.or((!self.overlapped).then_some(whole))
    }

    /// The job's share in joules up to a later checkpoint, which the caller has checked.
    pub fn share_until(&self, end: &Checkpoint) -> Option<f64> {
        let rise_uj = end.microjoules.checked_sub(self.begin.as_ref().ok()?.microjoules)?;
        // A share above the whole shows that the counter was wrong when another job began or ended.
        Some(self.known_share()?.until(end)).filter(|uj| *uj <= rise_uj as f64 + 1.0).map(|uj| uj / 1e6)
    }
}

/// Settles the shares of the jobs that hold a package from now on. Without a reading they become unknown.
pub fn settle(jobs: &mut [Entry], pci: &str, now: Option<&Checkpoint>) {
    let mut holders: Vec<_> =
        jobs.iter_mut().flat_map(|job| &mut job.packages).filter(|held| held.pci == pci).collect();
    let mut jobs_on = BTreeMap::<usize, f64>::new();
    for device in holders.iter().flat_map(|held| &held.devices) {
        *jobs_on.entry(*device).or_default() += 1.0;
    }
    let is_overlap = holders.len() > 1;
    for held in &mut holders {
        let parts: f64 = held.devices.iter().map(|device| 1.0 / jobs_on[device]).sum();
        held.share = held.known_share().zip(now).map(|(share, now)| Share {
            settled_uj: share.until(now),
            counter_uj: now.microjoules,
            time_ns: now.time_ns,
            fraction: parts / jobs_on.len() as f64,
        });
        held.overlapped |= is_overlap;
    }
}
