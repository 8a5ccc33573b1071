//! The names that rocprofiler's formulas use besides counters, and the two spellings of a counter.

use std::sync::LazyLock;

use super::yaml::Formula;

/// Columns of `pmc_perf.csv` that describe the dispatch.
pub const DISPATCH_COLUMNS: [&str; 13] = [
    "Dispatch_ID",
    "Kernel_Name",
    "GPU_ID",
    "Grid_Size",
    "Workgroup_Size",
    "LDS_Per_Workgroup",
    "Scratch_Per_Workitem",
    "Arch_VGPR",
    "Accum_VGPR",
    "SGPR",
    "wave_size",
    "Start_Timestamp",
    "End_Timestamp",
];

/// What rocprofiler-sdk's expressions take from the device.
pub const DEVICE_CONSTANTS: [&str; 5] =
    ["simd_count", "simd_per_cu", "wave_front_size", "array_count", "simd_arrays_per_engine"];

/// The numeric columns of `sysinfo.csv`, as formulas spell them.
pub const SYSTEM_VARIABLES: [&str; 19] = [
    "$cu_per_gpu",
    "$cur_mclk",
    "$cur_sclk",
    "$gpu_l1",
    "$gpu_l2",
    "$hbm_bw",
    "$lds_banks_per_cu",
    "$max_mclk",
    "$max_sclk",
    "$max_waves_per_cu",
    "$num_hbm_channels",
    "$num_xcd",
    "$pipes_per_gpu",
    "$se_per_gpu",
    "$simd_per_cu",
    "$sqc_per_gpu",
    "$total_l2_chan",
    "$wave_size",
    "$workgroup_max_size",
];

/// Stands for the normalisation's formula.
pub const DENOMINATOR: &str = "$denom";

/// The formula of a variable that rocprofiler-compute works out from `pmc_perf.csv` and `sysinfo.csv`.
pub fn derived_variable(name: &str) -> Option<&'static Formula> {
    static VARIABLES: LazyLock<[(&str, Formula); 6]> = LazyLock::new(|| {
        let busy = "ROUND(AVG(4 * SQ_BUSY_CU_CYCLES / $GRBM_GUI_ACTIVE_PER_XCD), 0)";
        let active = format!("{busy} / $max_waves_per_cu * 8 + MIN({busy} % $max_waves_per_cu, 8)");
        [
            ("$GRBM_GUI_ACTIVE_PER_XCD", "GRBM_GUI_ACTIVE / $num_xcd"),
            ("$GRBM_COUNT_PER_XCD", "GRBM_COUNT / $num_xcd"),
            ("$GRBM_SPI_BUSY_PER_XCD", "GRBM_SPI_BUSY / $num_xcd"),
            ("$numActiveCUs", &format!("TO_INT(MIN({active}, $cu_per_gpu))")),
            ("$kernelBusyCycles", "ROUND(AVG((End_Timestamp - Start_Timestamp) / 1000 * $max_sclk), 0)"),
            ("$hbmBandwidth", "$max_mclk / 1000 * 32 * $num_hbm_channels"),
        ]
        .map(|(name, text)| (name, built_in(text)))
    });
    VARIABLES.iter().find(|(known, _)| *known == name).map(|(_, formula)| formula)
}

fn built_in(text: &str) -> Formula {
    Formula::new(text.into()).expect("built-in formulas compile")
}

/// What `$denom` divides by.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Normalisation {
    #[value(name = "per_kernel", alias = "per-kernel")]
    Kernel,
    #[value(name = "per_wave", alias = "per-wave")]
    Wave,
    #[value(name = "per_cycle", alias = "per-cycle")]
    Cycle,
    #[value(name = "per_second", alias = "per-second")]
    Second,
}

impl Normalisation {
    fn row(self) -> (&'static str, &'static str) {
        match self {
            Self::Kernel => ("per kernel", "1"),
            Self::Wave => ("per wave", "SQ_WAVES"),
            Self::Cycle => ("per cycle", "$GRBM_GUI_ACTIVE_PER_XCD"),
            Self::Second => ("per second", "(End_Timestamp - Start_Timestamp) / 1000000000"),
        }
    }

    pub fn formula(self) -> Formula {
        built_in(self.row().1)
    }

    /// Turns a panel's `(Req + $normUnit)` into `Req per kernel`.
    pub fn unit(self, written: &str) -> String {
        match written.split_once("$normUnit") {
            Some((base, _)) => format!("{} {}", base.trim_matches(['(', '+', ' ']), self.row().0),
            None => written.into(),
        }
    }
}

/// `TCC_EA0_*` for `TCC_EA_*` and the other way round: one counter, which rocprofiler renamed.
pub fn other_spelling(name: &str) -> Option<String> {
    [("TCC_EA0_", "TCC_EA_"), ("TCC_EA_", "TCC_EA0_")]
        .iter()
        .find_map(|(from, to)| Some(format!("{to}{}", name.strip_prefix(from)?)))
}

/// `TCC_HIT` for the channel `TCC_HIT[3]`.
pub fn without_channel(name: &str) -> &str {
    name.split_once('[').map_or(name, |(counter, _)| counter)
}
