//! What a write does to a simulated GPU, and the options that stand for writes.

use rustix::io::Errno;

use super::files::select_level;
use super::gpu::{Fault, Live};
use super::models::Family;
use super::{Content, State};

const PERF_LEVEL: &str = "power_dpm_force_performance_level";

impl State {
    fn is_manual(&self, gpu: usize) -> bool {
        let level = self.paths.get(&format!("{}/{PERF_LEVEL}", self.gpus[gpu].folder()));
        level.is_some_and(|&entry| match &self.entries[entry].content {
            Content::Bytes(level) => level.starts_with(b"manual") || level.starts_with(b"perf_determinism"),
            _ => false,
        })
    }

    pub(super) fn write(&mut self, path: &str, entry: usize, text: &str, now_ns: u64) -> Result<(), Errno> {
        let gpu = self.entries[entry].gpu;
        if gpu.is_some_and(|gpu| self.gpus[gpu].fault == Some(Fault::ReadOnly)) {
            return Err(Errno::ACCESS);
        }
        let content = match &self.entries[entry].content {
            Content::Error(errno) => return Err(*errno),
            Content::Live(Live::ClockRange) => Content::Live(Live::ClockRange),
            Content::Bytes(levels) if path.contains("/pp_dpm_") => {
                Content::Bytes(select_level(levels, text.trim()))
            }
            _ => Content::Bytes(text.into()),
        };
        if let Some(gpu) = gpu {
            let (mut limits, model) = (self.gpus[gpu].limits, self.gpus[gpu].spec.model);
            match path.rsplit('/').next().unwrap_or_default() {
                "power1_cap" => {
                    limits.cap_watts = text.trim().parse::<f64>().ok().map(|microwatts| microwatts / 1e6)
                }
                "pp_od_clk_voltage" if !self.is_manual(gpu) => return Err(Errno::INVAL),
                "pp_od_clk_voltage" => limits.edit(text, model.top_mhz as u64)?,
                PERF_LEVEL if text.trim() == "auto" && model.family != Family::Radeon => limits.mhz = None,
                _ => {}
            }
            self.gpus[gpu].set_limits(limits, now_ns);
        }
        self.entries[entry].content = content;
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
