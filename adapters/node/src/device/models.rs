//! What a PCI device id tells about an Instinct GPU.

pub(super) struct Model {
    pub name: &'static str,
    pub arch: &'static str,
    pub vram_type: &'static str,
    /// PCI devices on one package.
    pub dies: u8,
    /// Compute dies, unless they depend on how a hypervisor has divided the GPU.
    pub xcds: Option<u8>,
}

/// Device id, name, architecture, VRAM, dies and compute dies (0 where the table has to tell). Other GPUs are known by
/// their files alone.
const MODELS: &[(u16, &str, &str, &str, u8, u8)] = &[
    (0x7388, "AMD Instinct MI100", "gfx908", "HBM2", 1, 1),
    (0x738c, "AMD Instinct MI100", "gfx908", "HBM2", 1, 1),
    (0x738e, "AMD Instinct MI100", "gfx908", "HBM2", 1, 1),
    (0x7390, "AMD Instinct MI100", "gfx908", "HBM2", 1, 1),
    (0x7408, "AMD Instinct MI250X", "gfx90a", "HBM2E", 2, 1),
    (0x740c, "AMD Instinct MI250X/MI250", "gfx90a", "HBM2E", 2, 1),
    (0x740f, "AMD Instinct MI210", "gfx90a", "HBM2E", 1, 1),
    (0x7410, "AMD Instinct MI200", "gfx90a", "HBM2E", 1, 1),
    (0x74a0, "AMD Instinct MI300A", "gfx942", "HBM3", 1, 6),
    (0x74a1, "AMD Instinct MI300X", "gfx942", "HBM3", 1, 8),
    (0x74a2, "AMD Instinct MI308X", "gfx942", "HBM3", 1, 4),
    (0x74a5, "AMD Instinct MI325X", "gfx942", "HBM3E", 1, 8),
    (0x74a8, "AMD Instinct MI308X HF", "gfx942", "HBM3", 1, 4),
    (0x74a9, "AMD Instinct MI300X HF", "gfx942", "HBM3", 1, 8),
    (0x74b5, "AMD Instinct MI300X VF", "gfx942", "HBM3", 1, 0),
    (0x74b6, "AMD Instinct MI308X VF", "gfx942", "HBM3", 1, 0),
    (0x74b9, "AMD Instinct MI325X VF", "gfx942", "HBM3E", 1, 0),
    (0x74bd, "AMD Instinct MI300X HF VF", "gfx942", "HBM3", 1, 0),
    (0x75a0, "AMD Instinct MI350X", "gfx950", "HBM3E", 1, 8),
    (0x75a3, "AMD Instinct MI355X", "gfx950", "HBM3E", 1, 8),
    (0x75a8, "AMD Instinct MI350P", "gfx950", "HBM3E", 1, 0),
    (0x75b0, "AMD Instinct MI350X VF", "gfx950", "HBM3E", 1, 0),
    (0x75b3, "AMD Instinct MI355X VF", "gfx950", "HBM3E", 1, 0),
    (0x75b8, "AMD Instinct MI350P VF", "gfx950", "HBM3E", 1, 0),
];

pub(super) fn find(device_id: u16) -> Option<Model> {
    let &(_, name, arch, vram_type, dies, xcds) = MODELS.iter().find(|model| model.0 == device_id)?;
    Some(Model { name, arch, vram_type, dies, xcds: Some(xcds).filter(|xcds| *xcds > 0) })
}

/// Whether the compute driver's number of an architecture is an Instinct's from MI200 on.
pub(super) fn is_instinct_target(target_version: u64) -> bool {
    matches!(target_version, 90_010 | 90_400..=90_599 | 120_500..=120_599)
}

/// The name of an architecture. The compute driver writes gfx90a as 90010: two decimal digits for each of the last two
/// places.
pub(super) fn arch(target_version: u64) -> String {
    format!("gfx{}{:x}{:x}", target_version / 10_000, target_version / 100 % 100, target_version % 100)
}
