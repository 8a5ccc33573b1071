//! The words that amd-smi, rocm-smi, nvidia-smi, NVML, DCGM and everyday speech have for events.

/// Words that say nothing about which event is meant.
const FILLERS: &str =
    "gpu amd amdsmi rocm rsmi smi nvml dcgm fi dev device get show info current now socket of per";

const MEMORY: &str = "mem memory vram fb framebuffer hbm ram dram umc";
const HEAT: &str = "temp temperature thermal heat hot celsius degree";
const POWER: &str = "power pwr watt wattage";
const ENERGY: &str = "energy joule kwh";
const CLOCK: &str = "clock clk freq frequency mhz ghz hz speed";
const BUSY: &str = "util utilization activity busy load active";
const USED: &str = "usage use used allocated alloc free available percent pct";
const LIMIT: &str = "limit cap max maximum peak enforced rated critical";
const THROTTLE: &str = "throttle throttling throttled violation slowdown reason";
const PCIE: &str = "pcie pci";
const TRAFFIC: &str = "bandwidth bw throughput traffic tx rx";
const VERSION: &str = "version ver";
const CPU: &str = "cpu rapl";

/// A row fits a name that has one word of each of its lists. The first that fits gives the events.
#[rustfmt::skip]
pub(super) static ROWS: &[(&[&str], &str)] = &[
    (&[THROTTLE], "gpu_throttle_status ppt_pwr_violation_acc socket_thrm_violation_acc"),
    (&["ecc ras error ce ue sbe dbe correctable uncorrectable corrected uncorrected"], "ecc_total_correctable ecc_total_uncorrectable"),
    (&["retired bad badpage remapped"], "bad_page_count"),
    (&["xgmi nvlink fabric interconnect"], "xgmi_read_kb xgmi_write_kb xgmi_link_speed"),
    (&["replay"], "pcie_replay_count"),
    (&["bdf bus busid address"], "gpu_bdfid"),
    (&[PCIE, TRAFFIC], "pcie_bandwidth pci_throughput_sent pci_throughput_received"),
    (&[PCIE], "pcie_speed pcie_width pcie_bandwidth"),
    (&["fan rpm cooling"], "fan_rpms_sensor=0 fan_speed_sensor=0"),
    (&["volt voltage mv vddgfx vcore"], "voltage_vddgfx_current power_sensor_gfx_voltage_mv_sensor=0"),
    (&[CPU, ENERGY], "cpu_energy energy_socket=0"),
    (&[CPU, POWER], "power_socket=0"),
    (&[HEAT, LIMIT], "temp_critical_sensor=1 temp_emergency_sensor=1"),
    (&[HEAT, MEMORY], "temp_current_sensor=2"),
    (&["edge"], "temp_current_sensor=0"),
    (&["junction hotspot"], "temperature temp_current_sensor=1"),
    (&[HEAT], "temperature"),
    (&[ENERGY], "energy"),
    (&["tdp tbp tgp ppt"], "power_cap power_cap_default"),
    (&[POWER, LIMIT], "power_cap power_cap_range_max"),
    (&["perf performance pstate dpm"], "perf_level"),
    (&[POWER], "power"),
    (&["draw consumption"], "power energy"),
    (&["mclk uclk"], "clk_mem_current"),
    (&[MEMORY, CLOCK], "clk_mem_current"),
    (&["fclk"], "clk_freq_df_current"),
    (&["socclk"], "clk_freq_soc_current"),
    (&["vclk dclk"], "clk_freq_vclk0_current clk_freq_dclk0_current"),
    (&[CLOCK, LIMIT], "clk_sys_max clk_sys_limit"),
    (&["sclk gfxclk"], "clk_sys_current"),
    (&[CLOCK], "clk_sys_current clk_mem_current"),
    (&["gtt"], "mem_usage_GTT mem_total_GTT"),
    (&[MEMORY, TRAFFIC], "umc_activity vram_max_bandwidth"),
    (&[MEMORY, BUSY], "umc_activity memory_used"),
    (&[MEMORY, "total size capacity"], "memory_total"),
    (&[MEMORY], "memory_used memory_total"),
    (&["encoder decoder enc dec video vcn"], "util_counter_dec mm_activity"),
    (&[BUSY], "activity gfx_activity"),
    (&[USED], "activity memory_used"),
    (&["process proc pid app"], "process_count process_pid_proc=0"),
    (&["cu sm multiprocessor"], "compute_units"),
    (&["driver", VERSION], "driver_version_hash"),
    (&["vbios bios"], "vbios_version_hash"),
    (&["firmware fw"], "fw_version_pm"),
    (&["uuid guid unique"], "uuid_hash"),
    (&["serial"], "board_serial_hash"),
    (&["product model"], "board_product_name_hash"),
    (&["mig partition"], "compute_partition_hash memory_partition_hash"),
];

/// Whether a typed word is one of a list. A plural counts, and so does one slip in a long word.
fn is_among(typed: &str, list: &str) -> bool {
    let singular = typed.strip_suffix("es").filter(|stem| stem.ends_with('s')).or(typed.strip_suffix('s'));
    list.split(' ').any(|word| {
        word == typed || singular == Some(word) || word.len() > 5 && strsim::osa_distance(typed, word) == 1
    })
}

fn is_known(word: &str) -> bool {
    is_among(word, FILLERS) || ROWS.iter().any(|(lists, _)| lists.iter().any(|list| is_among(word, list)))
}

/// A name in lower case, with a space between its words, as from `clocks.sm` or `nvmlDeviceGetPowerUsage`.
fn spaced(name: &str) -> String {
    let (mut spaced, mut last) = (String::new(), ' ');
    for letter in name.chars() {
        if last.is_ascii_lowercase() && letter.is_ascii_uppercase() {
            spaced.push(' ');
        }
        match letter {
            '%' => spaced.push_str(" percent "),
            _ if letter.is_ascii_alphabetic() => spaced.push(letter.to_ascii_lowercase()),
            _ => spaced.push(' '),
        }
        last = letter;
    }
    spaced
}

/// The events that the words of a name stand for.
pub(super) fn events(name: &str) -> impl Iterator<Item = &'static str> + use<> {
    let (spaced, mut words) = (spaced(name), Vec::new());
    for word in spaced.split_ascii_whitespace() {
        // Two words may be written as one, as in `showpower` or `memused`.
        let mut halves = (2..word.len()).filter_map(|at| word.split_at_checked(at));
        match halves.find(|(head, tail)| !is_known(word) && is_known(head) && is_known(tail)) {
            Some((head, tail)) => words.extend([head, tail]),
            None => words.push(word),
        }
    }
    let fits = |lists: &[&str]| lists.iter().all(|list| words.iter().any(|word| is_among(word, list)));
    ROWS.iter().find(|(lists, _)| fits(lists)).map_or("", |(_, events)| events).split_ascii_whitespace()
}
