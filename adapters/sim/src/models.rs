//! The simulated models.

/// The releases whose driver's files can be imitated.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Linux {
    V6_1,
    V6_12,
    V7_2,
}

/// Models of one family have the same files and the same fields in their table.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Family {
    Mi100,
    Mi200,
    Mi300,
    /// It has the host's memory in place of VRAM, and no PCIe link.
    Mi300A,
    /// An MI300 as the guest of a hypervisor sees it.
    VirtualFunction,
    /// The Instincts with SMU 15.0.8.
    Mi400,
    Radeon,
    Apu,
}

pub(super) struct SimulatedModel {
    pub word: &'static str,
    pub name: &'static str,
    pub family: Family,
    /// The first of the imitated releases that drives it.
    pub since: Linux,
    pub device_id: u16,
    pub gfx_target: u32,
    pub table: [u8; 2],
    pub gpus: usize,
    /// PCI devices on one package.
    pub dies: usize,
    pub xcds: usize,
    /// The size of the pool that compute allocates from.
    pub memory: u64,
    pub watts: f64,
    pub cap_watts: u64,
    pub counts_per_joule: Option<f64>,
    /// The ends of the graphics clock.
    pub graphics_mhz: [u64; 2],
    pub pcie_gt: f64,
}

impl SimulatedModel {
    pub fn is_partitionable(&self) -> bool {
        self.xcds > 1
    }

    /// The junction's temperature at which its firmware throttles.
    pub fn critical_celsius(&self) -> u32 {
        if self.family == Family::Radeon { 110 } else { 100 }
    }

    pub fn has_unified_memory(&self) -> bool {
        matches!(self.family, Family::Mi300A | Family::Apu)
    }
}

const MI210: SimulatedModel = SimulatedModel {
    word: "mi210",
    name: "AMD Instinct MI210",
    family: Family::Mi200,
    since: Linux::V6_1,
    device_id: 0x740f,
    gfx_target: 90010,
    table: [1, 3],
    gpus: 2,
    dies: 1,
    xcds: 1,
    memory: 64 << 30,
    watts: 190.0,
    cap_watts: 300,
    counts_per_joule: Some(65536.0),
    graphics_mhz: [500, 1700],
    pcie_gt: 16.0,
};

#[rustfmt::skip]
const MI300X: SimulatedModel = SimulatedModel { word: "mi300x", name: "AMD Instinct MI300X", family: Family::Mi300, since: Linux::V6_12, device_id: 0x74a1, gfx_target: 90402, table: [1, 8], gpus: 8, xcds: 8, memory: 192 << 30, watts: 520.0, cap_watts: 750, graphics_mhz: [500, 2100], pcie_gt: 32.0, ..MI210 };

#[rustfmt::skip]
pub(super) static MODELS: [SimulatedModel; 10] = [
    MI300X,
    SimulatedModel { word: "mi300a", name: "AMD Instinct MI300A", family: Family::Mi300A, device_id: 0x74a0, gpus: 4, xcds: 6, memory: 96 << 30, watts: 430.0, cap_watts: 550, ..MI300X },
    SimulatedModel { word: "mi355x", name: "AMD Instinct MI355X", since: Linux::V7_2, device_id: 0x75a3, gfx_target: 90500, memory: 288 << 30, watts: 1100.0, cap_watts: 1400, graphics_mhz: [500, 2400], ..MI300X },
    // Its device id is not public yet, so it has one that smitap does not list.
    SimulatedModel { word: "mi400", name: "AMD Instinct gfx1250", family: Family::Mi400, since: Linux::V7_2, device_id: 0x75ff, gfx_target: 120500, gpus: 4, memory: 288 << 30, watts: 1100.0, cap_watts: 1400, graphics_mhz: [500, 2400], ..MI300X },
    SimulatedModel { word: "mi300x-vf", name: "AMD Instinct MI300X VF", family: Family::VirtualFunction, device_id: 0x74b5, gpus: 1, ..MI300X },
    SimulatedModel { word: "mi250x", name: "AMD Instinct MI250X", device_id: 0x7408, gpus: 8, dies: 2, watts: 410.0, cap_watts: 560, ..MI210 },
    MI210,
    SimulatedModel { word: "mi100", name: "AMD Instinct MI100", family: Family::Mi100, device_id: 0x738c, gfx_target: 90008, memory: 32 << 30, watts: 170.0, counts_per_joule: Some(1.0), graphics_mhz: [500, 1502], ..MI210 },
    SimulatedModel { word: "radeon", name: "AMD Radeon RX 7900 XTX", family: Family::Radeon, device_id: 0x744c, gfx_target: 110000, gpus: 1, memory: 24 << 30, watts: 240.0, cap_watts: 339, counts_per_joule: None, graphics_mhz: [500, 2500], ..MI210 },
    SimulatedModel { word: "apu", name: "AMD Radeon 8060S", family: Family::Apu, since: Linux::V6_12, device_id: 0x1586, gfx_target: 110501, table: [3, 0], gpus: 1, memory: 110 << 30, watts: 80.0, counts_per_joule: None, graphics_mhz: [500, 2900], ..MI210 },
];
