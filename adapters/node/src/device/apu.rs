//! What sets an APU apart: its memory is the host's, and its power sensor may include another GPU.

use smitap_core::decode::Field;

use super::Device;
use super::sleep::from_table_if_awake;
use super::topology::KfdNode;
use crate::os::files::Files;

/// The fields of a [`Device`] with these names. The default is a discrete GPU's.
#[derive(Default)]
pub(super) struct Apu {
    pub unified_bytes: Option<u64>,
    pub ryzen: bool,
    pub meters_discrete_gpu: bool,
}

impl Apu {
    pub fn of(files: &Files, gpu: &Device, nodes: &[&KfdNode], partitions: u8, is_only_gpu: bool) -> Self {
        if gpu.instinct && gpu.vram_bytes.is_some() {
            return Self::default();
        }
        let gtt = files.number(&gpu.path("mem_info_gtt_total")).and_then(|bytes| u64::try_from(bytes).ok());
        let offered = nodes.first().and_then(|node| node.memory_bytes(files));
        if gpu.instinct {
            // Each MI300A states the limit of the whole node as its GTT, and offers the runtime its own part.
            let own = offered.map(|bytes| bytes.saturating_mul(partitions.into()));
            return Self { unified_bytes: gtt.map(|gtt| own.unwrap_or(gtt)), ..Self::default() };
        }
        let offers_gtt = gtt.is_some() && offered == gtt && gtt != gpu.vram_bytes;
        if !offers_gtt && !has_northbridge_rail(files, gpu) {
            return Self::default();
        }
        let discrete = from_table_if_awake(files, gpu, |table| table.get(Field::average_dgpu_power).ok());
        Self {
            // The driver gives compute the carve-out where that is the larger pool, but Linux 6.12 never does.
            unified_bytes: gtt.filter(|_| offers_gtt || gpu.vram_bytes < gtt),
            ryzen: true,
            // A discrete GPU that sleeps draws nothing now, and will draw later.
            meters_discrete_gpu: discrete.flatten().is_some_and(|milliwatts| milliwatts > 0 || !is_only_gpu),
        }
    }
}

/// Only APUs have this rail, and no cgroup hides it.
fn has_northbridge_rail(files: &Files, gpu: &Device) -> bool {
    let label = |hwmon: String| files.line(&gpu.path(&format!("hwmon/{hwmon}/in1_label")));
    files.list(&gpu.path("hwmon")).into_iter().filter_map(label).any(|label| label == "vddnb")
}
