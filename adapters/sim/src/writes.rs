//! What a write does to a simulated GPU, and the options that stand for writes.

use rustix::io::Errno;

use super::driver::Firmware;
use super::gpu::Fault;
use super::{FileContent, NodeState, Simulation};

const PERF_LEVEL: &str = "power_dpm_force_performance_level";

/// The settings by which a GPU really runs, whatever its files show, and how many it has been sent.
pub fn firmware(simulation: &Simulation, gpu: usize) -> (Firmware, u64) {
    let driver = &simulation.state().gpus[gpu].driver;
    (driver.firmware, driver.messages)
}

impl NodeState {
    pub(super) fn write(&mut self, path: &str, entry: usize, text: &str, now_ns: u64) -> Result<(), Errno> {
        let entry = &mut self.entries[entry];
        match (&entry.content, entry.gpu.map(|gpu| &mut self.gpus[gpu])) {
            (_, Some(gpu)) if gpu.fault == Some(Fault::ReadOnly) => return Err(Errno::ACCESS),
            (FileContent::Error(errno), _) => return Err(*errno),
            (FileContent::Live(live), Some(gpu)) => return gpu.write(*live, text.trim(), now_ns),
            // A dump's file, or one that a test has set, has no driver behind it. A list in it stays as it is.
            _ if path.contains("/pp_") => {}
            _ => entry.content = FileContent::Bytes(text.into()),
        }
        Ok(())
    }

    /// Makes the writes of an option, as if at boot.
    pub(super) fn set(&mut self, option: &str) -> Result<(), String> {
        let refusal = || {
            format!(
                "this node does not take {:?}; write cap=WATTS or clock=MHZ, and @3 for one device",
                option.trim()
            )
        };
        let number = |text: &str| text.trim().parse::<u32>().ok();
        let (name, value) = option.split_once('=').ok_or_else(refusal)?;
        let (value, chosen) = match value.split_once('@') {
            Some((value, device)) => {
                let gpu = number(device).ok_or_else(refusal)? as usize / self.gpus[0].spec.partitions;
                (value, gpu..gpu + 1)
            }
            None => (value, 0..self.gpus.len()),
        };
        let value = u64::from(number(value).filter(|value| *value > 0).ok_or_else(refusal)?);
        for index in chosen {
            let gpu = self.gpus.get(index).ok_or_else(refusal)?;
            let (folder, edit) = (gpu.folder(), "pp_od_clk_voltage");
            let writes = if name.trim().eq_ignore_ascii_case("clock") {
                let steps =
                    [(PERF_LEVEL, "manual".into()), (edit, format!("s 1 {value}")), (edit, "c".into())];
                steps.map(|(file, text)| (format!("{folder}/{file}"), text)).into()
            } else if value > gpu.spec.model.cap_watts {
                return Err(refusal());
            } else {
                let write = (format!("{}/power1_cap", gpu.hwmon_folder()), format!("{value}000000"));
                Vec::from_iter(gpu.has_power_sensor().then_some(write))
            };
            for (path, text) in writes {
                let entry = *self.paths.get(&path).ok_or_else(refusal)?;
                self.write(&path, entry, &format!("{text}\n"), 0).map_err(|_| refusal())?;
            }
        }
        Ok(())
    }
}
