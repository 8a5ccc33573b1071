//! Whether all of the node's GPUs are there.

use std::fs;
use std::path::Path;

use smitap::Device;
use smitap_trace::rules::Grade::{Fail, Pass, Unknown, Warn};

use super::check::Check;

/// The PCI classes of Instinct GPUs: "other display controller" and "processing accelerator". Radeons are left out,
/// as a server's own VGA chip has their class and often no driver.
const CLASSES: [&str; 2] = ["0x0380", "0x1200"];

/// The addresses of the Instinct GPUs that are on the bus and have no driver, as after a start that failed.
pub fn driverless(is_simulated: bool) -> Vec<String> {
    if is_simulated {
        return Vec::new();
    }
    let is_driverless = |folder: &Path| {
        let holds =
            |name, start| fs::read_to_string(folder.join(name)).is_ok_and(|text| text.starts_with(start));
        holds("vendor", "0x1002")
            && CLASSES.iter().any(|class| holds("class", class))
            && !folder.join("driver").exists()
    };
    let devices = fs::read_dir("/sys/bus/pci/devices").into_iter().flatten().flatten();
    let found = devices.filter(|entry| is_driverless(&entry.path()));
    let mut addresses: Vec<_> = found.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    addresses.sort();
    addresses
}

/// A GPU is a PCI device here, so that its partitions cannot make up for one that is missing.
pub fn judge(devices: &[Device], expected: Option<usize>, driverless: &[String]) -> Check {
    let found = devices.chunk_by(|a, b| a.pci == b.pci).count();
    let parts =
        if devices.len() > found { format!(", in {} partitions", devices.len()) } else { String::new() };
    let text = format!("GPUs found: {found}{parts}");
    let judgement = match expected {
        _ if !driverless.is_empty() => (Fail, format!("{text}; without a driver: {}", driverless.join(", "))),
        Some(expected) if found == expected => (Pass, text),
        Some(expected) => {
            (if found < expected { Fail } else { Warn }, format!("{text}; expected: {expected}"))
        }
        None if found == 0 => (Fail, text),
        None => (Unknown, format!("{text}; --expect-gpus says how many there should be")),
    };
    Check::new(None, "gpus", judgement)
}
