//! `smitap devices`

use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use smitap::{Device, Smitap};

use crate::global::Global;
use crate::render::human;
use crate::render::text::{or_dash, print_json, print_table};

/// AMD SMI's `amdsmi_vram_type_t`: runs of names, each with its first number.
const VRAM_TYPES: [(i64, &[&str]); 4] = [
    (1, &["HBM", "HBM2", "HBM2E", "HBM3", "HBM3E"]),
    (10, &["DDR2", "DDR3", "DDR4", "DDR5"]),
    (17, &["GDDR1", "GDDR2", "GDDR3", "GDDR4", "GDDR5", "GDDR6", "GDDR7"]),
    (30, &["LPDDR4", "LPDDR5"]),
];

/// No file tells the type, so for a model that we do not know the library is asked.
fn vram_type(node: &Smitap, device: &Device) -> Option<&'static str> {
    device.vram_type.or_else(|| {
        let number = node.set(&[format!("vram_type:device={}", device.index)]).ok()?.read()[0].value()?;
        VRAM_TYPES.iter().find_map(|(first, names)| names.get(usize::try_from(number - first).ok()?).copied())
    })
}

#[derive(Serialize)]
struct Record<'a> {
    device: usize,
    pci: String,
    name: &'a str,
    arch: Option<&'a str>,
    package: usize,
    partition: u8,
    driver: Option<&'a str>,
    vram_bytes: Option<u64>,
    vram_type: Option<&'a str>,
    vram_vendor: Option<&'a str>,
    simulated: bool,
}

pub fn run(global: &Global) -> Result<ExitCode> {
    let node = global.open()?;
    let driver = node.driver_version();
    if global.json {
        let records = node.devices().iter().map(|device| Record {
            device: device.index,
            pci: device.pci.to_string(),
            name: &device.name,
            arch: device.arch.as_deref(),
            package: device.package,
            partition: device.partition,
            driver: driver.as_deref(),
            vram_bytes: device.vram_bytes,
            vram_type: vram_type(&node, device),
            vram_vendor: device.vram_vendor.as_deref(),
            simulated: node.is_simulated(),
        });
        print_json(&Vec::from_iter(records))?;
    } else {
        let row = |device: &Device| {
            let human = |bytes: u64| human::value(bytes as i64, "bytes");
            let unified = device.unified_bytes.map(|bytes| human(bytes) + " unified");
            let size = unified.or(device.vram_bytes.map(human));
            let vram = [size.as_deref(), vram_type(&node, device), device.vram_vendor.as_deref()];
            let whole = (device.partitions > 1).then_some("(whole GPU)");
            vec![
                device.index.to_string(),
                device.pci.to_string(),
                device.name.clone(),
                or_dash(device.arch.as_ref()),
                device.package.to_string(),
                device.partition.to_string(),
                or_dash(driver.as_ref()),
                vram.into_iter().flatten().chain(whole).collect::<Vec<_>>().join(" "),
            ]
        };
        let header = ["DEVICE", "PCI", "MODEL", "ARCH", "PACKAGE", "PARTITION", "DRIVER", "VRAM"];
        print_table(&node, &header, node.devices().iter().map(row))?;
    }
    Ok(ExitCode::SUCCESS)
}
