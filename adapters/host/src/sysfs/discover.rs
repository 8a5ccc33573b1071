//! Finds the GPUs, their partitions and their packages, without touching a file that wakes one.

use smitap_core::decode::text;
use smitap_core::{Gap, MAX_DEVICES, PciAddress};

use super::models;
use super::query::gap_of;
use crate::files::Files;
use crate::{Device, Error, Result};

pub(crate) const DRIVER: &str = "/sys/bus/pci/drivers/amdgpu";
/// A device keeps its folder here when it returns under another `cardN`.
pub(crate) const DEVICES: &str = "/sys/bus/pci/devices";
pub(crate) const KFD: &str = "/sys/class/kfd/kfd";
pub(crate) const MODULE_VERSION: &str = "/sys/module/amdgpu/version";

/// A GPU or partition in the compute driver's topology.
struct KfdNode {
    number: u32,
    properties: Vec<u8>,
    domain: u64,
    /// The PCI location, with the partition's number in the function's bits.
    location: u64,
}

impl KfdNode {
    fn get(&self, name: &str) -> Option<u64> {
        text::named(&self.properties, name.as_bytes())?
            .ok()
            .map(|value| value as u64)
            .filter(|value| *value != 0)
    }
}

fn kfd_nodes(files: &Files) -> Vec<KfdNode> {
    let folder = format!("{KFD}/topology/nodes");
    let read = |name: String| {
        let properties = files.read(&format!("{folder}/{name}/properties")).ok()?;
        let node = KfdNode { number: name.parse().ok()?, properties, domain: 0, location: 0 };
        node.get("simd_count")?;
        Some(KfdNode {
            domain: node.get("domain").unwrap_or(0),
            location: node.get("location_id").unwrap_or(0),
            ..node
        })
    };
    let mut nodes: Vec<_> = files.list(&folder).into_iter().filter_map(read).collect();
    nodes.sort_by_key(|node| (node.location, node.number));
    nodes
}

/// Only the first die of a package has one. None while the driver cannot say, as during a reset.
fn has_power_sensor(files: &Files, folder: &str) -> Option<bool> {
    let hwmon = files.list(&format!("{folder}/hwmon")).into_iter().next()?;
    match files.read(&format!("{folder}/hwmon/{hwmon}/power1_average")).map_err(gap_of) {
        Ok(_) => Some(true),
        Err(gap) => (gap == Gap::Unsupported).then_some(false),
    }
}

/// The PCI device as a whole.
fn describe(files: &Files, pci: PciAddress, follows_first_die: bool) -> Device {
    let folder = format!("{DEVICES}/{pci}");
    let line = |name: &str| files.line(&format!("{folder}/{name}"));
    let number = |name: &str| files.number(&format!("{folder}/{name}"));
    let device_id = number("device").unwrap_or(0) as u16;
    let model = models::find(device_id);
    // Only MI300 and its successors can be partitioned.
    let instinct = model.is_some() || files.open(&format!("{folder}/current_compute_partition")).is_ok();
    let second_die = model.as_ref().is_some_and(|model| model.dies == 2)
        && !has_power_sensor(files, &folder).unwrap_or(!follows_first_die);
    let always_on = instinct
        && line("power/control").is_none_or(|control| control == "on")
        && line("power/runtime_status").is_none_or(|status| !status.starts_with("suspend"));
    Device {
        index: 0,
        pci,
        device_id,
        name: line("product_name")
            .or(model.as_ref().map(|model| model.name.into()))
            .unwrap_or_else(|| format!("AMD GPU 1002:{device_id:04x}")),
        arch: model.as_ref().map(|model| model.arch.into()),
        package: 0,
        package_owner: 0,
        partition: 0,
        partitions: 1,
        kfd_node: None,
        render_minor: None,
        unique_id: line("unique_id").and_then(|id| text::digits(id.as_bytes(), 16)).filter(|id| *id != 0),
        vram_bytes: number("mem_info_vram_total")
            .and_then(|bytes| bytes.try_into().ok())
            .filter(|bytes| *bytes > 0),
        vram_type: model.as_ref().map(|model| model.vram_type),
        vram_vendor: line("mem_info_vram_vendor").filter(|vendor| vendor != "unknown"),
        folder: folder.as_str().into(),
        instinct,
        counts_energy: instinct && model.is_none_or(|model| model.arch != "gfx908"),
        second_die,
        may_sleep: !always_on,
        xcds: 8,
    }
}

/// Later partitions have no files of their own, so all but their place in the topology is the parent's.
fn partitions(gpu: &Device, nodes: &[&KfdNode]) -> Vec<Device> {
    let partition = |(position, node): (usize, &&KfdNode)| Device {
        // Older drivers give every partition the same location.
        partition: (position as u8).max((node.location as u8 ^ gpu.pci.function) & 7),
        partitions: nodes.len() as u8,
        kfd_node: Some(node.number),
        render_minor: node.get("drm_render_minor").map(|minor| minor as u32),
        unique_id: node.get("unique_id").or(gpu.unique_id),
        arch: gpu.arch.clone().or(node.get("gfx_target_version").map(models::arch)),
        xcds: node.get("num_xcc").map_or(gpu.xcds, |xcds| xcds as u8),
        ..gpu.clone()
    };
    if nodes.is_empty() { vec![gpu.clone()] } else { nodes.iter().enumerate().map(partition).collect() }
}

/// Every device, in AMD SMI's order.
pub(crate) fn discover(files: &Files) -> Result<Vec<Device>> {
    let mut addresses: Vec<_> =
        files.list(DRIVER).iter().filter_map(|name| PciAddress::parse(name)).collect();
    addresses.sort();
    if addresses.is_empty() {
        return Err(Error::NoDevice(DRIVER.into()));
    }
    let nodes = kfd_nodes(files);
    let (mut devices, mut packages) = (Vec::<Device>::new(), 0);
    for &pci in &addresses {
        // A location that is another function of this slot belongs to that function, if it is a GPU.
        let own = |node: &&KfdNode| {
            let exact = PciAddress { function: node.location as u8 & 7, ..pci };
            node.domain == u64::from(pci.domain)
                && node.location == u64::from(exact.location())
                && (exact == pci || pci.function == 0 && addresses.binary_search(&exact).is_err())
        };
        let gpu = describe(files, pci, devices.last().is_some_and(|last| !last.second_die));
        // The two dies of a package are neighbours, the one with the sensor first.
        let first_die = devices
            .last()
            .filter(|last| gpu.second_die && !last.second_die && last.device_id == gpu.device_id);
        let (package, package_owner) =
            first_die.map_or((packages, devices.len()), |die| (die.package, die.package_owner));
        packages = package + 1;
        for device in partitions(&gpu, &nodes.iter().filter(own).collect::<Vec<_>>()) {
            devices.push(Device { index: devices.len(), package, package_owner, ..device });
        }
    }
    if devices.len() > MAX_DEVICES { Err(Error::TooManyDevices) } else { Ok(devices) }
}

/// Whether the device has left the driver since it was found.
pub(crate) fn is_gone(files: &Files, device: &Device) -> bool {
    let mut bound = false;
    files.visit(DRIVER, |name| bound |= PciAddress::parse(name) == Some(device.pci));
    !bound
}
