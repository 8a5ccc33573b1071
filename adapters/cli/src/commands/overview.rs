//! The tables of every event, which `list` and `read --all` print without waiting for AMD SMI to start.

use std::path::Path;

use anyhow::Result;
use smitap::{Smitap, Source};

use crate::global::Global;

/// The events that the driver's files do not hold.
const LEFT_OUT: &str = "vram_type, gpu_virtualization_mode, uuid_*, vendor_name_hash, subsystem_name_hash, \
    driver_date_hash, lib_version_*, pcie_max_interface_version, ras_eeprom_valid, bad_page_threshold, xgmi_*_tx_*, \
    and some of fw_version_* and of the category cpu";

pub struct Overview {
    pub node: Smitap,
    leaves_out_library: bool,
}

/// Whether the library has sensors here that the files lack: those of the CPUs, or a table that only it can decode.
fn library_has_sensors(node: &Smitap) -> Result<bool> {
    Ok(Path::new("/dev/hsmp").exists()
        || node.set_of(node.events("energy_timestamp")?)?.sources().contains(&Source::Amdsmi.name()))
}

impl Overview {
    /// JSON is read by programs, which would not see the note, and a user's formula may need any event.
    pub fn open(global: &Global, complete: bool) -> Result<Self> {
        let node = global.open()?;
        let is_plain = !global.json && global.define.is_empty() && global.input_files().is_empty();
        if complete || !is_plain || node.source() != Source::Auto || library_has_sensors(&node)? {
            return Ok(Self { node, leaves_out_library: false });
        }
        let node = Smitap::open_with(&global.options()?.source(Source::Sysfs))?;
        Ok(Self { node, leaves_out_library: true })
    }

    /// Says what the table that was printed lacks.
    pub fn note_omissions(&self) {
        if self.leaves_out_library {
            eprintln!("smitap: add --complete to start AMD SMI, which alone can give {LEFT_OUT}");
        }
    }
}
