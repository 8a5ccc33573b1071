//! The indices inside event names.

/// What one `{}` of a name pattern may be: one of some words, or a number below a limit.
#[derive(Debug)]
pub struct Axis {
    /// What the reference page calls it.
    pub label: &'static str,
    /// Its words, with spaces between them; empty for a number.
    words: &'static str,
    /// How many values it has.
    pub count: u16,
    /// Whether values exist from 0 up without holes, so that a listing may stop at the first one missing.
    pub dense: bool,
}

impl Axis {
    const fn of(label: &'static str, words: &'static str) -> Self {
        let (mut rest, mut count) = (words.as_bytes(), 1);
        while let [first, tail @ ..] = rest {
            count += (*first == b' ') as u16;
            rest = tail;
        }
        Self { label, words, count, dense: false }
    }

    const fn below(label: &'static str, count: u16) -> Self {
        Self { label, words: "", count, dense: false }
    }

    const fn list(label: &'static str, count: u16) -> Self {
        Self { label, words: "", count, dense: true }
    }

    /// Whether it is a number and not a word.
    pub const fn is_number(&self) -> bool {
        self.words.is_empty()
    }

    /// Its words, in the order of their values.
    pub fn words(&self) -> impl Iterator<Item = &'static str> + use<> {
        let words = self.words.as_bytes().split(|byte| *byte == b' ');
        words.filter(|word| !word.is_empty()).map(|word| str::from_utf8(word).unwrap_or(""))
    }

    /// The word for a value.
    pub fn word(&self, value: u16) -> Option<&'static str> {
        let word = self.words.as_bytes().split(|byte| *byte == b' ').nth(value.into())?;
        str::from_utf8(word).ok().filter(|word| !word.is_empty())
    }
}

// Where AMD SMI has an enum for an axis, the words follow its order.
pub const BLOCK: Axis = Axis::of(
    "block",
    "umc sdma gfx mmhub athub pcie_bif hdp xgmi_wafl df smn sem mp0 mp1 fuse mca vcn jpeg ih mpio",
);
pub const BDF_PART: Axis = Axis::of("part", "domain bus device function");
pub const CACHE_TYPE: Axis = Axis::of("type", "icache dcache cache");
pub const CAUSE: Axis = Axis::of("cause", "ppt_pwr socket_thrm vr_thrm hbm_thrm prochot");
pub const APU_CAUSE: Axis = Axis::of("cause", "prochot spl fppt sppt thm_core thm_gfx thm_soc");
pub const APU_PART: Axis = Axis::of("part", "cpu soc gfx ipu apu dgpu all_core sys");
pub const APU_RAIL: Axis = Axis::of("rail", "cpu soc gfx");
pub const APU_TRAFFIC: Axis = Axis::of("traffic", "dram_read dram_write ipu_read ipu_write");
pub const CLOCK: Axis = Axis::of("clk", "sys gfx df dcef soc mem pcie vclk0 vclk1 dclk0 dclk1");
pub const MAIN_CLOCK: Axis = Axis::of("clk", "sys mem");
pub const TABLE_CLOCK: Axis = Axis::of("clk", "sys mem soc df vclk0 dclk0 vclk1 dclk1 vpe ipu mpipu");
pub const DIE_CLOCK: Axis = Axis::of("clk", "soc vclk dclk");
pub const OD_CLOCK: Axis = Axis::of("clk", "sclk mclk");
pub const DIRECTION: Axis = Axis::of("dir", "agg read write");
pub const END: Axis = Axis::of("end", "min max");
pub const ERROR_CLASS: Axis = Axis::of("class", "correctable uncorrectable deferred");
pub const FIRMWARE: Axis = Axis::of(
    "fw",
    "smu cp_ce cp_pfp cp_me cp_mec_jt1 cp_mec_jt2 cp_mec1 cp_mec2 rlc sdma0 sdma1 sdma2 sdma3 sdma4 sdma5 \
     sdma6 sdma7 vcn uvd vce isp dmcu_eram dmcu_isr rlc_restore_list_gpm_mem rlc_restore_list_srm_mem \
     rlc_restore_list_cntl rlc_v mmsch psp_sysdrv psp_sosdrv psp_toc psp_keydb dfc psp_spl drv_cap mc \
     psp_bl cp_pm4 rlc_p sec_policy_stage2 reg_access_whitelist imu_dram imu_iram sdma_th0 sdma_th1 cp_mes \
     mes_kiq mes_stack mes_thread1 mes_thread1_stack rlx6 rlx6_dram_boot rs64_me rs64_me_p0_data \
     rs64_me_p1_data rs64_pfp rs64_pfp_p0_data rs64_pfp_p1_data rs64_mec rs64_mec_p0_data rs64_mec_p1_data \
     rs64_mec_p2_data rs64_mec_p3_data pptable psp_soc psp_dbg psp_intf rlx6_core1 rlx6_dram_boot_core1 \
     rlcv_lx7 rlc_save_restore_list asd ta_ras ta_xgmi rlc_srlg rlc_srls pm dmcu",
);
pub const HOLD: Axis = Axis::of("cause", "limit ppt thermal idle total");
pub const IO_LINK: Axis = Axis::of("link", "P0 P1 P2 P3 P4");
pub const CPU_LINK: Axis = Axis::of("link", "G0 G1 G2 G3 G4 G5 G6 G7");
pub const LINK_TYPE: Axis = Axis::of("link", "internal xgmi pcie not_applicable unknown");
pub const POOL: Axis = Axis::of("pool", "VRAM VIS_VRAM GTT");
pub const RAIL: Axis = Axis::of("rail", "vddgfx vddmem vddsoc vddio vddmisc vdd vdd2 vddboard vddnb");
pub const RAIL_STAT: Axis = Axis::of("stat", "current max min_crit min max_crit average lowest highest");
pub const TEMP_LIMIT: Axis = Axis::of(
    "limit",
    "max min max_hyst min_hyst critical critical_hyst emergency emergency_hyst crit_min crit_min_hyst \
     offset lowest highest shutdown",
);
pub const TEMP_SPOT: Axis = Axis::of("spot", "vrgfx vrsoc vrmem soc skin");
pub const TEMP_DIE: Axis = Axis::of("part", "hbm mid aid xcd core l3");
pub const SOCKET_PART: Axis = Axis::of("part", "cpu gpu io memory");
pub const VERSION_PART: Axis = Axis::of("part", "major minor release");
pub const XGMI_EVENT: Axis = Axis::of("what", "nop_tx request_tx response_tx beats_tx");

pub const CACHE_ENTRY: Axis = Axis::below("i", 10);
pub const CACHE_LEVEL: Axis = Axis::below("level", 5);
pub const CORE: Axis = Axis::list("core", 1024);
pub const APU_CORE: Axis = Axis::below("core", 16);
pub const COUNTER_LINK: Axis = Axis::below("link", 2);
pub const DIE: Axis = Axis::below("n", 16);
pub const DIMM: Axis = Axis::below("dimm", 16);
pub const FAN: Axis = Axis::below("fan", 1);
pub const FIRMWARE_ID: Axis = Axis::below("n", 128);
pub const JPEG: Axis = Axis::below("engine", 40);
pub const LEVEL: Axis = Axis::list("n", 33);
pub const LINK: Axis = Axis::below("link", 8);
pub const PAGE: Axis = Axis::list("page", 16384);
pub const PEER: Axis = Axis::below("device", 128);
pub const POINT: Axis = Axis::below("point", 3);
pub const POWER_SENSOR: Axis = Axis::below("sensor", 2);
pub const PROCESS: Axis = Axis::list("slot", 64);
pub const REGION: Axis = Axis::list("region", 8);
pub const SENSOR: Axis = Axis::below("sensor", 8);
pub const SOCKET: Axis = Axis::below("socket", 8);
pub const VCN: Axis = Axis::below("engine", 4);
pub const XCD: Axis = Axis::below("xcd", 8);
