//! The simulated models, and the files that each has.

use smitap_core::decode::Field::*;

use super::gpu::{AUTOSUSPEND_MS, Gpu, Live};
use super::{Content, State};
use crate::sysfs::{DRIVER, KFD, MODULE_VERSION};

pub(super) struct Model {
    pub word: &'static str,
    name: &'static str,
    device_id: u16,
    gfx_target: u32,
    pub table: [u8; 2],
    pub gpus: usize,
    /// PCI devices on one package.
    pub dies: usize,
    pub vram: u64,
    pub watts: f64,
    cap_watts: u64,
    pub counts_per_joule: Option<f64>,
    pub top_mhz: f64,
    pub pcie_gt: f64,
}

const MI210: Model = Model {
    word: "mi210",
    name: "AMD Instinct MI210",
    device_id: 0x740f,
    gfx_target: 90010,
    table: [1, 3],
    gpus: 2,
    dies: 1,
    vram: 64 << 30,
    watts: 190.0,
    cap_watts: 300,
    counts_per_joule: Some(65536.0),
    top_mhz: 1700.0,
    pcie_gt: 16.0,
};

#[rustfmt::skip]
pub(super) static MODELS: [Model; 5] = [
    Model { word: "mi300x", name: "AMD Instinct MI300X", device_id: 0x74a1, gfx_target: 90402, table: [1, 8], gpus: 8, vram: 192 << 30, watts: 520.0, cap_watts: 750, top_mhz: 2100.0, pcie_gt: 32.0, ..MI210 },
    Model { word: "mi250x", name: "AMD Instinct MI250X", device_id: 0x7408, gpus: 8, dies: 2, watts: 410.0, cap_watts: 560, ..MI210 },
    MI210,
    Model { word: "mi100", name: "AMD Instinct MI100", device_id: 0x738c, gfx_target: 90008, vram: 32 << 30, watts: 170.0, counts_per_joule: Some(1.0), top_mhz: 1502.0, ..MI210 },
    Model { word: "radeon", name: "AMD Radeon RX 7900 XTX", device_id: 0x744c, gfx_target: 110000, gpus: 1, vram: 24 << 30, watts: 240.0, cap_watts: 339, counts_per_joule: None, top_mhz: 2500.0, ..MI210 },
];

fn text(value: impl std::fmt::Display) -> Content {
    Content::Bytes(format!("{value}\n").into_bytes())
}

fn live(field: smitap_core::decode::Field, factor: u64) -> Content {
    Content::Live(Live::Scaled(field, factor))
}

pub(super) fn build(state: &mut State, model: &'static Model, count: usize) {
    state.put(MODULE_VERSION.into(), None, text("simulated"));
    state.put(format!("{KFD}/topology/nodes/0/properties"), None, text("cpu_cores_count 64\nsimd_count 0"));
    for index in 0..count {
        let gpu = Gpu {
            model,
            index,
            fault: None,
            returns: 0,
            started_ns: 0,
            touched_ns: 0.into(),
            pinned: Vec::new(),
        };
        let (address, id) = (gpu.address(), 0x5151_0000_0000_0001 + index as u64);
        let properties = format!(
            "simd_count 416\ngfx_target_version {}\nlocation_id {}\ndomain {}\ndrm_render_minor {}\nunique_id {id}\nnum_xcc {}",
            model.gfx_target,
            address.location(),
            address.domain,
            128 + index,
            if model.table == MI210.table { 1 } else { 8 },
        );
        state.put(format!("{DRIVER}/{address}/"), Some(index), Content::Folder);
        state.put(format!("{KFD}/topology/nodes/{}/properties", index + 1), Some(index), text(properties));
        state.put(format!("{}/unique_id", gpu.folder()), Some(index), text(format!("{id:016x}")));
        for (folder, files) in [(gpu.folder(), device_files(&gpu)), (gpu.hwmon_folder(), hwmon_files(&gpu))] {
            files
                .into_iter()
                .for_each(|(name, content)| state.put(format!("{folder}/{name}"), Some(index), content));
        }
        state.gpus.push(gpu);
    }
}

fn device_files(gpu: &Gpu) -> Vec<(&'static str, Content)> {
    let model = gpu.model;
    let mut files = vec![
        ("vendor", text("0x1002")),
        ("device", text(format!("{:#06x}", model.device_id))),
        ("product_name", text(format!("{} (simulated)", model.name))),
        ("serial_number", text(format!("SIM{:08}", gpu.index))),
        ("numa_node", text(gpu.index % 8 / 4)),
        ("max_link_width", text(16)),
        ("max_link_speed", text(format!("{:.1} GT/s PCIe", model.pcie_gt))),
        ("gpu_metrics", Content::Live(Live::Table)),
        ("gpu_busy_percent", live(average_gfx_activity, 1)),
        ("mem_busy_percent", live(average_umc_activity, 1)),
        ("mem_info_vram_total", text(model.vram)),
        ("mem_info_vram_used", Content::Live(Live::VramUsed)),
        ("mem_info_vis_vram_total", text(model.vram)),
        ("mem_info_vis_vram_used", Content::Live(Live::VramUsed)),
        ("mem_info_gtt_total", text(256u64 << 30)),
        ("mem_info_gtt_used", text(24 << 20)),
        ("mem_info_vram_vendor", text("samsung")),
        ("pp_dpm_sclk", text(format!("0: 500Mhz \n1: {}Mhz *", model.top_mhz))),
        ("pp_dpm_mclk", text("0: 900Mhz \n1: 1100Mhz \n2: 1300Mhz *")),
        ("power_dpm_force_performance_level", text("auto")),
        ("power/runtime_status", Content::Live(Live::RuntimeStatus)),
    ];
    files.extend(match model.counts_per_joule {
        Some(_) => vec![
            ("power/control", text("on")),
            ("ras/features", text("feature mask: 0x00000005")),
            ("ras/umc_err_count", text(format!("ue: 0\nce: {}\nde: 0", gpu.index))),
            ("ras/gfx_err_count", text("ue: 0\nce: 0")),
            ("ras/gpu_vram_bad_pages", Content::Bytes(Vec::new())),
        ],
        None => vec![
            ("power/control", text("auto")),
            ("power/autosuspend_delay_ms", text(AUTOSUSPEND_MS)),
            ("power/runtime_suspended_time", text(60_000)),
        ],
    });
    files
}

fn hwmon_files(gpu: &Gpu) -> Vec<(&'static str, Content)> {
    let (model, sensor) = (gpu.model, gpu.has_power_sensor());
    let cap = if sensor { model.cap_watts * 1_000_000 } else { 0 };
    let mut files = vec![
        ("power1_cap", text(cap)),
        ("power1_cap_min", text(0)),
        ("power1_cap_max", text(cap)),
        ("power1_cap_default", text(cap)),
        ("temp2_label", text("junction")),
        ("temp2_input", live(temperature_hotspot, 1000)),
        ("temp2_crit", text(100_000)),
        ("temp3_label", text("mem")),
        ("temp3_input", live(temperature_mem, 1000)),
        ("freq1_input", live(current_gfxclk, 1_000_000)),
        ("freq2_input", live(current_uclk, 1_000_000)),
    ];
    if model.table == MI210.table {
        files.extend([("temp1_label", text("edge")), ("temp1_input", live(temperature_edge, 1000))]);
        files.extend(sensor.then(|| ("power1_average", live(average_socket_power, 1_000_000))));
    } else {
        files.push(("power1_input", live(curr_socket_power, 1_000_000)));
    }
    if model.counts_per_joule.is_none() {
        files.extend([
            ("fan1_input", text(1200)),
            ("pwm1", text(90)),
            ("pwm1_max", text(255)),
            ("pwm1_enable", text(2)),
        ]);
    }
    files
}

/// A list of levels with its star moved, as after a write of a level's number.
pub(super) fn select_level(levels: &[u8], number: &str) -> Vec<u8> {
    let restar = |line: &str| {
        let star = if line.split(':').next() == Some(number) { "*" } else { "" };
        format!("{}{star}\n", line.trim_end_matches('*'))
    };
    String::from_utf8_lossy(levels).lines().map(restar).collect::<String>().into_bytes()
}
