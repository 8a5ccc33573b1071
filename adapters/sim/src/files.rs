//! The files that a simulated GPU has.

use rustix::io::Errno;
use smitap_core::decode::Field::*;

use super::driver::{FABRIC, GRAPHICS, Knob, MEMORY};
use super::gpu::{AUTOSUSPEND_MS, Live, SimulatedGpu};
use super::models::Family;
use super::models::Linux;
use super::processes::{gpu_id, put_process};
use super::spec::Spec;
use super::{FileContent, NodeState, text};
use smitap_node::device::discover::{DRIVER, MODULE_VERSION};
use smitap_node::device::topology::KFD;

fn live(field: smitap_core::decode::Field, factor: u64) -> FileContent {
    FileContent::Live(Live::Scaled(field, factor))
}

fn knob(knob: Knob) -> FileContent {
    FileContent::Live(Live::Knob(knob))
}

pub(super) fn build(state: &mut NodeState, spec: Spec) {
    state.put(MODULE_VERSION.into(), None, text("simulated"));
    state.put(format!("{KFD}/topology/nodes/0/properties"), None, text("cpu_cores_count 64\nsimd_count 0"));
    state.put(format!("{KFD}/proc/"), None, FileContent::Folder);
    for index in 0..spec.gpus {
        let gpu = SimulatedGpu::new(spec, index);
        let id = 0x5151_0000_0000_0001 + index as u64;
        state.put(format!("{DRIVER}/{}/", gpu.address()), Some(index), FileContent::Folder);
        state.put(format!("{}/unique_id", gpu.folder()), Some(index), text(format!("{id:016x}")));
        (0..spec.partitions).for_each(|partition| put_partition(state, &gpu, partition, id));
        let device = [device_files(&gpu), memory_files(&gpu), error_files(&gpu)];
        for (name, content) in device.into_iter().flatten() {
            state.put(format!("{}/{name}", gpu.folder()), Some(index), content);
        }
        for (name, content) in hwmon_files(&gpu) {
            state.put(format!("{}/{name}", gpu.hwmon_folder()), Some(index), content);
        }
        state.gpus.push(gpu);
    }
    super::host::build(state, spec);
}

/// A partition's render node and its node in the compute topology. A cgroup makes the latter's files fail.
fn put_partition(state: &mut NodeState, gpu: &SimulatedGpu, partition: usize, id: u64) {
    let (Spec { model, partitions, allowed, .. }, address) = (gpu.spec, gpu.address());
    let device = gpu.index * partitions + partition;
    let minor = 128 + device;
    let properties = format!(
        "simd_count 416\ngfx_target_version {}\nlocation_id {}\ndomain {}\ndrm_render_minor {minor}\nunique_id {id}\nnum_xcc {}",
        model.gfx_target,
        usize::from(address.location()) | partition,
        address.domain,
        model.xcds / partitions,
    );
    let memory = format!("heap_type 1\nsize_in_bytes {}", model.memory / partitions as u64);
    if !gpu.is_unused() {
        put_process(state, gpu, device);
    }
    for (name, content) in [
        ("properties", properties),
        ("mem_banks/0/properties", memory),
        ("gpu_id", gpu_id(device).to_string()),
    ] {
        let content =
            if allowed >> device & 1 == 1 { text(content) } else { FileContent::Error(Errno::PERM) };
        state.put(format!("{KFD}/topology/nodes/{}/{name}", device + 1), Some(gpu.index), content);
    }
    state.put(format!("/sys/class/drm/renderD{minor}/"), Some(gpu.index), FileContent::Folder);
    if partition == 0 {
        state.put(format!("{}/drm/renderD{minor}/", gpu.folder()), Some(gpu.index), FileContent::Folder);
    }
}

type FileList = Vec<(&'static str, FileContent)>;

fn device_files(gpu: &SimulatedGpu) -> FileList {
    let model = gpu.spec.model;
    let mut files = vec![
        ("vendor", text("0x1002")),
        ("class", text(if model.is_partitionable() { "0x120000" } else { "0x038000" })),
        ("device", text(format!("{:#06x}", model.device_id))),
        ("product_name", text(format!("{} (simulated)", model.name))),
        ("serial_number", text(format!("SIM{:08}", gpu.index))),
        ("numa_node", text(gpu.index % 8 / 4)),
        ("max_link_width", text(16)),
        ("max_link_speed", text(format!("{:.1} GT/s PCIe", model.pcie_gt))),
        ("gpu_metrics", FileContent::Live(Live::Table)),
        ("gpu_busy_percent", live(average_gfx_activity, 1)),
        ("pp_dpm_sclk", knob(Knob::Levels(GRAPHICS))),
        ("pp_dpm_mclk", knob(Knob::Levels(MEMORY))),
        ("power_dpm_force_performance_level", knob(Knob::PerfLevel)),
        ("power/runtime_status", FileContent::Live(Live::RuntimeStatus)),
    ];
    files.extend((model.family != Family::Apu).then(|| ("mem_busy_percent", live(average_umc_activity, 1))));
    files.extend((model.family == Family::Apu).then(|| ("pp_dpm_fclk", knob(Knob::Levels(FABRIC)))));
    if !matches!(model.family, Family::Mi100 | Family::VirtualFunction) {
        files.push(("pp_od_clk_voltage", FileContent::Live(Live::Overdrive)));
    }
    let hides_mode = model.family == Family::VirtualFunction && gpu.spec.linux == Some(Linux::V6_12);
    files.extend(
        (model.is_partitionable() && !hides_mode).then(|| ("current_compute_partition", text(gpu.spec.mode))),
    );
    files.extend(match model.family {
        Family::Radeon => vec![
            ("power/control", text("auto")),
            ("power/autosuspend_delay_ms", text(AUTOSUSPEND_MS)),
            ("power/runtime_suspended_time", text(60_000)),
        ],
        _ => vec![("power/control", text("on"))],
    });
    files
}

fn memory_files(gpu: &SimulatedGpu) -> FileList {
    let (model, in_use) = (gpu.spec.model, || FileContent::Live(Live::MemoryUsed));
    let vram = |total: u64, used: &dyn Fn() -> FileContent| {
        vec![
            ("mem_info_vram_total", text(total)),
            ("mem_info_vram_used", used()),
            ("mem_info_vis_vram_total", text(total)),
            ("mem_info_vis_vram_used", used()),
        ]
    };
    // Each APU of a node states the limit of the whole node as its GTT.
    let (mut files, gtt_total) = match model.family {
        Family::Mi300A => (vram(0, &|| text(0)), model.memory * gpu.spec.gpus as u64),
        Family::Apu => (vram(512 << 20, &|| text(150 << 20)), model.memory),
        _ => (vram(model.memory, &in_use), 256 << 30),
    };
    files.push(("mem_info_gtt_total", text(gtt_total)));
    if model.has_unified_memory() {
        files.push(("mem_info_gtt_used", in_use()));
    } else {
        files.extend([("mem_info_gtt_used", text(24 << 20)), ("mem_info_vram_vendor", text("samsung"))]);
    }
    files
}

fn error_files(gpu: &SimulatedGpu) -> FileList {
    let Spec { model, linux, .. } = gpu.spec;
    let counts = |correctable, rest| text(format!("ue: 0\nce: {correctable}{rest}"));
    let mut files = match (model.family, linux) {
        (Family::Radeon | Family::Apu, _) | (Family::VirtualFunction, Some(Linux::V6_12)) => {
            return Vec::new();
        }
        (Family::Mi300 | Family::Mi300A, Some(Linux::V7_2)) => {
            vec![("ras/aca_umc", counts(gpu.index, "\nde: 0")), ("ras/aca_gfx", counts(0, "\nde: 0"))]
        }
        _ => vec![
            ("ras/umc_err_count", counts(gpu.index, if linux == Some(Linux::V6_1) { "" } else { "\nde: 0" })),
            ("ras/gfx_err_count", counts(0, "")),
        ],
    };
    files.push(("ras/features", text("feature mask: 0x00000005")));
    if model.family != Family::Mi300A {
        files.push(("ras/gpu_vram_bad_pages", FileContent::Bytes(Vec::new())));
    }
    files
}

fn hwmon_files(gpu: &SimulatedGpu) -> FileList {
    let (model, sensor) = (gpu.spec.model, gpu.has_power_sensor());
    let edge = || [("temp1_label", text("edge")), ("temp1_input", live(temperature_edge, 1000))];
    let mut files = vec![("freq1_input", live(current_gfxclk, 1_000_000))];
    if model.family == Family::Apu {
        files.extend(edge());
        files.extend(["power1_average", "power1_input"].map(|name| (name, live(apu_socket_power, 1000))));
        files.push(("in1_label", text("vddnb")));
        return files;
    }
    let cap = if sensor { model.cap_watts * 1_000_000 } else { 0 };
    files.extend([
        ("power1_cap", knob(Knob::Cap)),
        ("power1_cap_min", text(0)),
        ("power1_cap_max", text(cap)),
        ("power1_cap_default", text(cap)),
        ("temp2_label", text("junction")),
        ("temp2_input", live(temperature_hotspot, 1000)),
        ("temp2_crit", text(1000 * model.critical_celsius())),
        ("temp2_emergency", text(1000 * (model.critical_celsius() + 10).min(115))),
        ("temp3_label", text("mem")),
        ("temp3_input", live(temperature_mem, 1000)),
        ("freq2_input", live(current_uclk, 1_000_000)),
    ]);
    if model.is_partitionable() {
        files.push(("power1_input", live(curr_socket_power, 1_000_000)));
    } else {
        files.extend(edge());
        files.extend(match (sensor, gpu.spec.linux) {
            (true, _) | (false, Some(Linux::V6_1)) => {
                Some(("power1_average", live(average_socket_power, 1_000_000)))
            }
            (false, Some(Linux::V6_12)) => Some(("power1_average", FileContent::Error(Errno::OPNOTSUPP))),
            (false, _) => None,
        });
    }
    if model.family == Family::Radeon {
        files.extend([
            ("fan1_input", text(1200)),
            ("pwm1", knob(Knob::FanDuty)),
            ("pwm1_max", text(255)),
            ("pwm1_enable", knob(Knob::FanMode)),
        ]);
    }
    files
}
