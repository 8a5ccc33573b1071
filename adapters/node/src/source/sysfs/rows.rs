//! Bindings from metrics to the driver's text files. Those to `gpu_metrics` are in the core.

use smitap_core::Metric::*;
use smitap_core::Scale::{self, One, Over, Times};
use smitap_core::decode::{levels, ras, text};
use smitap_core::{Gap, Key, LEAST_SOCKET_MILLIWATTS, Metric, Raw, TextFn};

use super::levels::{self as selectable, LEVEL_FILES};
use super::{clock_limit, overdrive, settings};
use crate::device::discover::MODULE_VERSION;

/// Which file a metric is in.
#[derive(Clone, Copy)]
pub(super) enum File {
    /// Below the PCI device's folder, unless the path is absolute.
    At(&'static str),
    /// The name's first index chooses one. An empty name has no file.
    Among(&'static [&'static str]),
    /// The name's first index, as a word, chooses one.
    ByWord(&'static [(&'static str, &'static str)]),
    /// The two parts, with that word in lower case between them.
    Around(&'static str, &'static str),
    /// The hwmon channel of this kind that has this label, and an attribute of it.
    Channel(&'static str, fn(Key) -> Option<(&'static str, &'static str)>),
}
use File::*;

/// How the value comes out of it.
#[derive(Clone, Copy)]
pub(super) enum Parse {
    /// With a fixed argument.
    Number(fn(&[u8], u32) -> Raw, u32),
    /// With an argument from the name's indices.
    Indexed(fn(&[u8], u32) -> Raw, fn([u16; 3]) -> u16),
    /// With the argument for a clock's levels.
    Levels(fn(&[u8], u32) -> Raw),
    /// With the number of the partition.
    OfPartition(fn(&[u8], u32) -> Raw),
    Text(TextFn),
}
use Parse::*;

const PLAIN: Parse = Number(text::number, 0);
const SENSOR: Parse = Number(text::sensor, 0);
/// The driver shows 0 for a sensor or a limit that is not there, and for firmware that is not loaded.
const NONZERO: Parse = Number(text::nonzero, 0);
const LABEL: Parse = Text(text::label);
/// The first two indices, a byte each.
const BOTH: fn([u16; 3]) -> u16 = |[first, second, _]| second << 8 | first;
const MIB: Scale = Over(1 << 20);
const MEGA: Scale = Times(1_000_000);

const SENSOR_LABELS: [&str; 3] = ["edge", "junction", "mem"];
const TEMP_LIMITS: [&str; 14] = [
    "max",
    "min",
    "max_hyst",
    "min_hyst",
    "crit",
    "crit_hyst",
    "emergency",
    "emergency_hyst",
    "lcrit",
    "lcrit_hyst",
    "offset",
    "lowest",
    "highest",
    "shutdown",
];
const RAIL_STATS: [&str; 8] = ["input", "max", "lcrit", "min", "crit", "average", "lowest", "highest"];
pub(crate) const PERF_LEVELS: [&str; 9] = [
    "auto",
    "low",
    "high",
    "manual",
    "profile_standard",
    "profile_peak",
    "profile_min_mclk",
    "profile_min_sclk",
    "perf_determinism",
];
const LEVELS: File = Among(&LEVEL_FILES);
const MAIN_LEVELS: File = Among(&["pp_dpm_sclk", "pp_dpm_mclk"]);
/// Of these, [`Form::Joined`](super::Form::Joined) takes one file of counts for each block.
pub(super) const ERROR_FILES: &str = "ras/*";
/// The driver clears the errors that this file reports, so only a real read may touch it.
pub const LINK_ERRORS: &str = "xgmi_error";
const OVERDRIVE: File = At(overdrive::FILE);
const BAD_PAGES: File = At("ras/gpu_vram_bad_pages");

#[rustfmt::skip]
const FIRMWARE_FILES: File = ByWord(&[
    ("asd", "asd"), ("cp_ce", "ce"), ("cp_me", "me"), ("cp_mec1", "mec"), ("cp_mec2", "mec2"), ("cp_mes", "mes"),
    ("cp_pfp", "pfp"), ("dmcu", "dmcu"), ("mc", "mc"), ("mes_kiq", "mes_kiq"), ("pm", "smc"), ("psp_sosdrv", "sos"),
    ("rlc", "rlc"), ("rlc_restore_list_cntl", "rlc_srlc"), ("rlc_restore_list_gpm_mem", "rlc_srlg"),
    ("rlc_restore_list_srm_mem", "rlc_srls"), ("sdma0", "sdma"), ("sdma1", "sdma2"), ("ta_ras", "ta_ras"),
    ("ta_xgmi", "ta_xgmi"), ("uvd", "uvd"), ("vce", "vce"), ("vcn", "vcn"),
]);

/// A PCIe link's width. 255 is the PCI core's "unknown".
fn link_width(file: &[u8], _: u32) -> Raw {
    text::nonzero(file, 0).and_then(|lanes| if lanes == 255 { Err(Gap::Unsupported) } else { Ok(lanes) })
}

/// The socket's power in µW. A figure that is impossibly low has no value: the firmware has given it in the wrong unit.
pub(super) fn socket_power(file: &[u8], _: u32) -> Raw {
    let is_possible = |microwatts: &i64| !(1..1000 * LEAST_SOCKET_MILLIWATTS).contains(microwatts);
    Some(text::number(file, 0)?).filter(is_possible).ok_or(Gap::Malformed)
}

fn perf_level(file: &[u8], _: u32) -> Raw {
    if text::trim(file) == b"unknown" { Err(Gap::Unsupported) } else { text::choice(file, &PERF_LEVELS) }
}

fn throughput(file: &[u8], position: u32) -> Raw {
    text::label(file, 0).and_then(|line| text::nth_number(line, position))
}

/// A metric's rows are tried in order.
#[rustfmt::skip]
pub(super) static ROWS: &[(Metric, File, Parse, Scale)] = &[
    (Power, At("hwmon/*/power1_input"), Number(socket_power, 0), One),
    (Power, At("hwmon/*/power1_average"), Number(socket_power, 0), One),
    (PowerCurrent, At("hwmon/*/power1_input"), Number(socket_power, 0), Over(1_000_000)),
    (PowerAverage, At("hwmon/*/power1_average"), Number(socket_power, 0), Over(1_000_000)),
    (PowerLimit, At("hwmon/*/power1_cap"), NONZERO, One),
    (PowerCap, At("hwmon/*/power1_cap"), NONZERO, One),
    (PowerCapMin, At("hwmon/*/power1_cap_min"), PLAIN, One),
    (PowerCapMax, At("hwmon/*/power1_cap_max"), NONZERO, One),
    (PowerCapDefault, At("hwmon/*/power1_cap_default"), NONZERO, One),
    (PowerCapFast, At("hwmon/*/power2_cap"), NONZERO, One),
    (PowerCapDpm, At("pp_dpm_sclk"), Levels(selectable::last_number), One),
    (PowerProfiles, At("pp_power_profile_mode"), Number(levels::profile_count, 0), One),
    (PowerProfile, At("pp_power_profile_mode"), Number(levels::profile_in_use, 0), One),
    (PowerManaged, At("pp_features"), Number(settings::any_feature, 0), One),
    (SocPstate, At("pm_policy/soc_pstate"), Number(settings::policy_in_use, 0), One),
    (SocPstates, At("pm_policy/soc_pstate"), Number(settings::policy_count, 0), One),

    (Temperature, Channel("temp", |_| Some(("junction", "input"))), NONZERO, One),
    (Temperature, Channel("temp", |_| Some(("edge", "input"))), NONZERO, One),
    (Temp, Channel("temp", |key| Some((SENSOR_LABELS.get(usize::from(key.indices()[0]))?, "input"))), NONZERO, Over(1000)),
    (TempLimit, Channel("temp", |key| {
        let [limit, sensor, _] = key.indices().map(usize::from);
        Some((SENSOR_LABELS.get(sensor)?, TEMP_LIMITS.get(limit)?))
    }), PLAIN, Over(1000)),
    (Voltage, Channel("in", |key| Some((key.word(0), RAIL_STATS.get(usize::from(key.indices()[1]))?))), PLAIN, One),

    (FanRpm, At("hwmon/*/fan1_input"), SENSOR, One),
    (FanSpeed, At("hwmon/*/pwm1"), PLAIN, One),
    (FanSpeedMax, At("hwmon/*/pwm1_max"), PLAIN, One),
    (FanMode, At("hwmon/*/pwm1_enable"), PLAIN, One),
    (FanTarget, At("hwmon/*/fan1_target"), SENSOR, One),
    (FanLimit, Around("hwmon/*/fan1_", ""), PLAIN, One),

    (GfxActivity, At("gpu_busy_percent"), SENSOR, One),
    (UmcActivity, At("mem_busy_percent"), SENSOR, One),

    (Clock, Among(&["hwmon/*/freq1_input"]), PLAIN, Over(1_000_000)),
    (Clock, Among(&["", "hwmon/*/freq2_input"]), NONZERO, Over(1_000_000)),
    (Clock, MAIN_LEVELS, Number(levels::current, 0), One),
    (ClockMin, MAIN_LEVELS, Number(levels::bound, 0), One),
    (ClockMax, MAIN_LEVELS, Number(levels::bound, 1), One),
    (ClockLimit, OVERDRIVE, Number(clock_limit::upper_end, 0), One),
    (ClockSleep, MAIN_LEVELS, Number(levels::sleep, 0), One),
    (ClockLevels, LEVELS, Levels(selectable::count), One),
    (ClockLevelCurrent, LEVELS, Number(levels::current, 0), MEGA),
    (ClockLevel, LEVELS, Levels(selectable::level), MEGA),
    (ClockLevelSelected, LEVELS, Levels(selectable::current_number), One),
    (PerfLevel, At("power_dpm_force_performance_level"), Number(perf_level, 0), One),
    (Overdrive, At("pp_sclk_od"), PLAIN, One),
    (MemOverdrive, At("pp_mclk_od"), PLAIN, One),
    (OdRange, OVERDRIVE, Indexed(overdrive::setting, BOTH), MEGA),
    (OdLimit, OVERDRIVE, Indexed(overdrive::limit, BOTH), MEGA),
    (CurveRegions, OVERDRIVE, Number(overdrive::region_count, 0), One),
    (CurveRegionClock, OVERDRIVE, Indexed(overdrive::region::<0>, BOTH), MEGA),
    (CurveRegionVoltage, OVERDRIVE, Indexed(overdrive::region::<1>, BOTH), One),
    (CurvePointClock, OVERDRIVE, Indexed(overdrive::point::<0>, BOTH), MEGA),
    (CurvePointVoltage, OVERDRIVE, Indexed(overdrive::point::<1>, BOTH), One),

    (MemTotal, Around("mem_info_", "_total"), PLAIN, One),
    (MemUsed, Around("mem_info_", "_used"), PLAIN, One),
    (MemPreemptUsed, At("mem_info_preempt_used"), PLAIN, One),
    (VramSize, At("mem_info_vram_total"), PLAIN, One),
    (VramTotalMib, At("mem_info_vram_total"), PLAIN, MIB),
    (VramUsedMib, At("mem_info_vram_used"), PLAIN, MIB),
    (VramVendor, At("mem_info_vram_vendor"), Text(text::vram_vendor), One),
    (VramVendorId, At("mem_info_vram_vendor"), Number(text::vram_vendor_id, 0), One),

    (PcieMaxWidth, At("max_link_width"), Number(link_width, 0), One),
    (PcieMaxSpeed, At("max_link_speed"), Number(text::link_speed, 0), One),
    (PcieGeneration, At("max_link_speed"), Number(text::link_generation, 0), One),
    // Not `current_link_*`: from Vega on, that is the link to a bridge inside the GPU.
    (PcieWidth, At("pp_dpm_pcie"), Number(levels::link_lanes, 0), One),
    (PcieSpeed, At("pp_dpm_pcie"), Number(levels::link_rate, 0), One),
    (PciLevels, At("pp_dpm_pcie"), Number(levels::count, 0), One),
    (PciLevelRate, At("pp_dpm_pcie"), Number(levels::link_rate, 0), MEGA),
    (PciLevelLanes, At("pp_dpm_pcie"), Number(levels::link_lanes, 0), One),
    (PciReceived, At("pcie_bw"), Number(throughput, 0), One),
    (PciSent, At("pcie_bw"), Number(throughput, 1), One),
    (PciMaxPacket, At("pcie_bw"), Number(throughput, 2), One),
    (PciReplays, At("pcie_replay_count"), PLAIN, One),
    (PcieSlot, At("board_info"), Number(settings::board_form, 0), One),
    // A Radeon has no `board_info`. One that has a link is a PCIe card.
    (PcieSlot, At("max_link_speed"), Number(|file, _| text::link_speed(file, 0).map(|_| 0), 0), One),

    (XgmiNode, At("xgmi_device_id"), PLAIN, One),
    (XgmiIndex, At("xgmi_physical_id"), PLAIN, One),
    (XgmiErrors, At(LINK_ERRORS), PLAIN, One),
    (XgmiPolicy, At("pm_policy/xgmi_plpd"), Number(settings::policy_in_use, 0), One),
    (XgmiPolicies, At("pm_policy/xgmi_plpd"), Number(settings::policy_count, 0), One),

    (EccTotal, At(ERROR_FILES), Indexed(ras::error_total, |[class, ..]| class), One),
    (EccCount, Around("ras/aca_", ""), Indexed(ras::error_count, |[_, class, _]| class), One),
    (EccCount, Around("ras/", "_err_count"), Indexed(ras::error_count, |[_, class, _]| class), One),
    (EccStatus, At("ras/features"), Indexed(ras::block_state, |[block, ..]| block), One),
    (RasState, At("ras/features"), Indexed(ras::block_state, |[block, ..]| block), One),
    (EccEnabled, At("ras/features"), Number(text::last_number, 0), One),
    (EccSchema, At("ras/schema"), Number(text::last_number, 0), One),
    (EepromVersion, At("ras/version"), Number(text::last_number, 0), One),
    (BadPages, BAD_PAGES, Number(ras::bad_page_count, 0), One),
    (ReservedPages, BAD_PAGES, Number(ras::bad_page_count, 1), One),
    (BadPageAddress, BAD_PAGES, Indexed(ras::bad_page_part, |[page, ..]| 4 * page), One),
    (BadPageSize, BAD_PAGES, Indexed(ras::bad_page_part, |[page, ..]| 4 * page + 1), One),
    (BadPageStatus, BAD_PAGES, Indexed(ras::bad_page_part, |[page, ..]| 4 * page + 2), One),

    (Firmware, FIRMWARE_FILES, NONZERO, One),
    (Vbios, At("vbios_version"), LABEL, One),
    (NumaNode, At("numa_node"), SENSOR, One),
    (GpuId, At("device"), PLAIN, One),
    (GpuRevision, At("revision"), PLAIN, One),
    (GpuSubsystem, At("subsystem_device"), PLAIN, One),
    (AsicVendor, At("vendor"), PLAIN, One),
    (AsicDevice, At("device"), PLAIN, One),
    (AsicSubsystemVendor, At("subsystem_vendor"), PLAIN, One),
    (AsicSubsystem, At("subsystem_device"), PLAIN, One),
    (AsicRevision, At("revision"), PLAIN, One),
    (BoardSerial, At("serial_number"), LABEL, One),
    (BoardModel, At("product_number"), LABEL, One),
    (BoardFru, At("fru_id"), LABEL, One),
    (BoardProduct, At("product_name"), LABEL, One),
    (BoardMaker, At("manufacturer"), LABEL, One),
    (ComputePartition, At("current_compute_partition"), LABEL, One),
    (MemoryPartition, At("current_memory_partition"), LABEL, One),
    (ProcessIsolation, At("enforce_isolation"), OfPartition(text::nth_number), One),
    (DriverName, At("uevent"), Text(settings::driver_name), One),
    (DriverVersion, At(MODULE_VERSION), LABEL, One),
    // The driver inside the kernel has the kernel's version.
    (DriverVersion, At("/proc/sys/kernel/osrelease"), LABEL, One),
];
