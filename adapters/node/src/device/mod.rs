//! The GPUs of a node: what one is, how they are found, and which are the job's.

mod apu;
pub mod discover;
pub mod job_gpus;
mod masks;
mod models;
mod partitions;
pub mod sleep;
pub mod slurm;
mod slurm_files;
pub mod topology;

use std::path::PathBuf;

use smitap_core::decode::Place;
use smitap_core::{Key, Metric, PciAddress, Scope, TableTraits};

/// A GPU, or one partition of a GPU. Devices are numbered as AMD SMI numbers them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    /// The N of `:device=N`: by PCI address, then by partition.
    pub index: usize,
    /// The PCI address, which a GPU's partitions share.
    pub pci: PciAddress,
    /// The PCI device id.
    pub device_id: u16,
    /// The product's name.
    pub name: String,
    /// The architecture, such as `gfx942`.
    pub arch: Option<String>,
    /// The physical package, numbered from 0 on this node.
    pub package: usize,
    /// The device that reports this package's power and energy. On the others they read as `shared`.
    pub package_owner: usize,
    /// The partition's number within its GPU.
    pub partition: u8,
    /// How many partitions the GPU has.
    pub partitions: u8,
    /// The node in the compute driver's topology, unless that is hidden from this process.
    pub kfd_node: Option<u32>,
    /// The N of `/dev/dri/renderDN`.
    pub render_minor: Option<u32>,
    /// The id in the UUID that the ROCm runtime gives it.
    pub unique_id: Option<u64>,
    /// The size of the whole GPU's VRAM.
    pub vram_bytes: Option<u64>,
    /// The kind of VRAM, where the model tells it.
    pub vram_type: Option<&'static str>,
    /// The VRAM's maker.
    pub vram_vendor: Option<String>,
    /// The size of the host's memory that compute allocates from in place of VRAM, as on an APU.
    pub unified_bytes: Option<u64>,
    /// The PCI device's folder in sysfs.
    pub(crate) folder: PathBuf,
    /// Whether its table holds every sensor, in known units.
    pub(crate) instinct: bool,
    pub(crate) counts_energy: bool,
    pub(crate) counts_errors: bool,
    /// Whether it is the die of an MI250 that has no power sensor.
    pub(crate) second_die: bool,
    /// Whether it is the GPU of a Ryzen APU.
    pub(crate) ryzen: bool,
    /// Whether it is a laptop's APU whose hwmon power includes the discrete GPU's.
    pub(crate) meters_discrete_gpu: bool,
    /// Whether runtime power management may suspend it.
    pub(crate) may_sleep: bool,
    pub(crate) xcds: u8,
    /// What `render_minor` would be if a cgroup did not withhold this partition.
    pub(crate) withheld_minor: Option<u32>,
}

impl Device {
    /// The first of the node's `devices` that shows the same values of this scope. Counting only that one counts each value once.
    pub fn reporter(&self, scope: Scope, devices: &[Device]) -> usize {
        match scope {
            Scope::Package => self.package_owner,
            Scope::Device => devices.iter().position(|other| other.pci == self.pci).unwrap_or(self.index),
            Scope::Partition | Scope::Node => self.index,
        }
    }

    /// Whether another device reports its package's power and energy.
    pub fn shares_package(&self) -> bool {
        self.second_die || self.package_owner != self.index
    }

    /// Whether it is an Instinct GPU.
    pub fn is_instinct(&self) -> bool {
        self.instinct
    }

    /// Whether the driver counts its errors. Asking for the counts of another GPU loads AMD SMI, which has none either.
    pub fn counts_errors(&self) -> bool {
        self.counts_errors
    }

    /// Whether its firmware may give the socket's power in watts where other APUs give milliwatts. Some of Renoir's do,
    /// and so does that of Granite Ridge, the graphics of the Ryzen 9000 desktops. The driver does not know of the
    /// latter, and its hwmon file is then too low by a factor that depends on the kernel: 1,000 on 7.2, and 3,906 on 6.12.
    pub(crate) fn may_have_watts_in_table(&self) -> bool {
        self.device_id == 0x13c0 || self.arch.as_deref() == Some("gfx90c")
    }

    pub(crate) fn is_mi300_or_later(&self) -> bool {
        self.instinct && !matches!(self.arch.as_deref(), Some("gfx908" | "gfx90a"))
    }

    /// Its domain, partition and location in one number, as `amdsmi_get_gpu_bdf_id` documents them.
    pub(crate) fn bdf_id(&self) -> i64 {
        i64::from(self.pci.domain) << 32 | i64::from(self.partition) << 28 | i64::from(self.pci.location())
    }

    /// Whether its table comes before the other sources of an event that the table holds. An Instinct's has every
    /// sensor in one read. On other cards its units and meanings vary with the firmware, but only the table
    /// tells an APU's power from its discrete GPU's.
    pub(crate) fn prefers_table(&self, key: Key) -> bool {
        self.instinct && key.metric() != Metric::Voltage
            || self.meters_discrete_gpu && key.row().scope == Scope::Package
    }

    pub(crate) fn traits(&self) -> TableTraits {
        let place = Place { partition: self.partition, first_xcd: self.partition.saturating_mul(self.xcds) };
        TableTraits { place, xcds: self.xcds, counts_energy: self.counts_energy }
    }

    /// The path of a partition's own table, which recent drivers have.
    pub(crate) fn partition_table(&self) -> Option<String> {
        let minor = self.render_minor.or(self.withheld_minor).filter(|_| self.partitions > 1)?;
        Some(format!("/sys/class/drm/renderD{minor}/device/xcp/xcp_metrics"))
    }

    /// A file in the PCI device's folder.
    pub(crate) fn path(&self, file: &str) -> String {
        [self.folder.to_str().unwrap_or_default(), "/", file].concat()
    }
}

/// The path of one of a device's files. It is a function, and no method, so that it is no part of the users' interface.
pub fn path_of(device: &Device, file: &str) -> String {
    device.path(file)
}
