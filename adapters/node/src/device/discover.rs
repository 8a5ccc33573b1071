//! Finds the GPUs, their partitions and their packages, without touching a file that wakes one.

use smitap_core::decode::text;
use smitap_core::{Gap, MAX_DEVICES, PciAddress};

use super::apu::Apu;
use super::partitions::partitions;
use super::topology::{KfdNode, Topology};
use super::{Device, models};
use crate::error::{Error, Result};
use crate::order::Order;
use crate::os::errno::gap_of;
use crate::os::files::Files;

pub const DRIVER: &str = "/sys/bus/pci/drivers/amdgpu";
/// A device keeps its folder here when it returns under another `cardN`.
pub const DEVICES: &str = "/sys/bus/pci/devices";
pub const MODULE_VERSION: &str = "/sys/module/amdgpu/version";
/// The PCI class of MI300 and its successors. Every other GPU is a display controller.
const ACCELERATOR_CLASS: i64 = 0x12_0000;

/// Whether the device has a power sensor. Only the first die of a package has one; on Linux 6.1 the second has a file
/// that holds 0. None while the driver cannot say, as during a reset.
fn has_power_sensor(files: &Files, folder: &str) -> Option<bool> {
    let hwmon = files.list(&format!("{folder}/hwmon")).into_iter().next()?;
    match files.read(&format!("{folder}/hwmon/{hwmon}/power1_average")).map_err(gap_of) {
        Ok(microwatts) => text::number(&microwatts, 0).ok().map(|microwatts| microwatts > 0),
        Err(gap) => (gap == Gap::Unsupported).then_some(false),
    }
}

/// The PCI device as a whole.
fn describe(files: &Files, pci: PciAddress, nodes: &[&KfdNode], follows_first_die: bool) -> Device {
    let folder = format!("{DEVICES}/{pci}");
    let line = |name: &str| files.line(&format!("{folder}/{name}"));
    let number = |name: &str| files.number(&format!("{folder}/{name}"));
    let device_id = number("device").unwrap_or(0) as u16;
    let model = models::find(device_id);
    // An id that is not listed has three other signs, since a cgroup may hide the architecture, and Linux 6.12 shows
    // a virtual function no partition mode.
    let instinct = model.is_some()
        || number("class") == Some(ACCELERATOR_CLASS)
        || nodes.iter().any(|node| node.get("gfx_target_version").is_some_and(models::is_instinct_target))
        || files.open(&format!("{folder}/current_compute_partition")).is_ok();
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
        unified_bytes: None,
        folder: folder.as_str().into(),
        instinct,
        counts_energy: instinct && model.is_none_or(|model| model.arch != "gfx908"),
        counts_errors: !files.list(&format!("{folder}/ras")).is_empty(),
        second_die,
        ryzen: false,
        meters_discrete_gpu: false,
        may_sleep: !always_on,
        xcds: 8,
        withheld_minor: None,
    }
}

/// Every device, in AMD SMI's order.
pub(crate) fn discover(files: &Files) -> Result<Vec<Device>> {
    let mut addresses: Vec<_> =
        files.list(DRIVER).iter().filter_map(|name| PciAddress::parse(name)).collect();
    addresses.order_with(Ord::cmp);
    if addresses.is_empty() {
        return Err(Error::NoDevice(DRIVER.into()));
    }
    let topology = Topology::read(files);
    let (mut devices, mut packages) = (Vec::<Device>::new(), 0);
    for &pci in &addresses {
        // A location that is another function of this slot belongs to that function, if it is a GPU.
        let own = |node: &&KfdNode| {
            let exact = PciAddress { function: node.location as u8 & 7, ..pci };
            node.domain == u64::from(pci.domain)
                && node.location == u64::from(exact.location())
                && (exact == pci || pci.function == 0 && addresses.binary_search(&exact).is_err())
        };
        let nodes: Vec<_> = topology.nodes.iter().filter(own).collect();
        let gpu = describe(files, pci, &nodes, devices.last().is_some_and(|last| !last.second_die));
        // The two dies of a package are neighbours, the one with the sensor first.
        let first_die = devices
            .last()
            .filter(|last| gpu.second_die && !last.second_die && last.device_id == gpu.device_id);
        let (package, package_owner) =
            first_die.map_or((packages, devices.len()), |die| (die.package, die.package_owner));
        packages = package + 1;
        let parts = partitions(files, &gpu, &nodes, topology.hides_nodes);
        let partitions = parts.len() as u8;
        let Apu { unified_bytes, ryzen, meters_discrete_gpu } =
            Apu::of(files, &gpu, &nodes, partitions, addresses.len() == 1);
        for part in parts {
            let index = devices.len();
            devices.push(Device {
                index,
                package,
                package_owner,
                partitions,
                unified_bytes,
                ryzen,
                meters_discrete_gpu,
                ..part
            });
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
