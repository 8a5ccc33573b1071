//! The power that a test or a program makes a simulated GPU draw, and the joules that it has truly used.

use std::ops::{Range, RangeInclusive};

use smitap_node::error::{Error, Result};

use super::gpu::SimulatedGpu;
use super::journal::{Journal, LoadChange};
use super::{NodeState, Simulation};

/// The table holds watts in 16 bits.
const WATTS: RangeInclusive<f64> = 0.0..=65_000.0;

impl NodeState {
    /// The GPU that reports the power of a device's package.
    fn metered(&self, device: usize) -> Result<&SimulatedGpu> {
        let dump = || Error::Option("a dump's values stand still, so it has no load".into());
        let spec = self.gpus.first().ok_or_else(dump)?.spec;
        let gpu = device / spec.partitions;
        if gpu >= self.gpus.len() {
            return Err(Error::UnknownDevice(format!("this node has no device {device}")));
        }
        Ok(&self.gpus[gpu - gpu % spec.model.dies])
    }
}

impl Simulation {
    /// Makes a device's package draw a steady power from now on, or less if a cap or a clock limit that was written
    /// holds it back. With the option `load=FILE`, and under `smitap stat` or `record`, other processes see it too.
    pub fn set_load(&self, device: usize, watts: f64) -> Result<()> {
        if !WATTS.contains(&watts) {
            return Err(Error::Option(format!("a load is 0 to {} W, not {watts}", WATTS.end())));
        }
        let state = self.state();
        let gpu = state.metered(device)?;
        let Some(journal) = self.0.journal.get() else {
            gpu.set_load(watts, || self.now_ns());
            return Ok(());
        };
        let failure = |error| Error::System(format!("cannot share the load through {}", journal.path), error);
        journal.append(device, watts, || self.now_ns()).map_err(failure)
    }

    /// The joules that a device's package has truly used since boot, with no cache, rounding or reset.
    pub fn true_joules(&self, device: usize) -> Result<f64> {
        self.true_joules_during(device, 0..self.now_ns())
    }

    /// The same between two times of [`now_ns`](Self::now_ns).
    pub fn true_joules_during(&self, device: usize, time_ns: Range<u64>) -> Result<f64> {
        self.catch_up();
        let state = self.state();
        let gpu = state.metered(device)?;
        Ok(gpu.joules(time_ns.end) - gpu.joules(time_ns.start))
    }

    /// Takes in the loads that were set through the journal, and returns a time up to which all are known.
    pub(super) fn catch_up(&self) -> u64 {
        let now_ns = self.now_ns();
        if let Some(journal) = self.0.journal.get() {
            let state = self.state();
            // The file does not exist until the first load is set.
            let _ = journal.take_new(|LoadChange { since_ns, device, watts }| {
                if let (Ok(gpu), true) = (state.metered(device), WATTS.contains(&watts)) {
                    gpu.set_load(watts, || since_ns);
                }
            });
        }
        now_ns
    }
}

/// Lets other processes set this node's load. Returns the option for their `SMITAP_SIM`, unless the node had one
/// already or is a dump.
pub fn share_load(simulation: &Simulation) -> Option<String> {
    simulation.state().gpus.first()?;
    simulation.0.journal.set(Journal::in_memory().ok()?).ok()?;
    Some(format!(",load={}", simulation.0.journal.get()?.path))
}
