//! A simulated GPU's values, each a function of its number and the time.

use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

// Not the C library's, with which every program that links smitap would need -lm.
use libm::{cos, sin};
use smitap_core::PciAddress;
use smitap_core::decode::{Field, Field::*, Layout, TableFile};

use super::Fault;
use super::models::Model;
use crate::files::PAGE;
use crate::sysfs::DEVICES;

pub(super) const AUTOSUSPEND_MS: u64 = 5000;

/// A file whose content moves.
#[derive(Clone, Copy)]
pub(super) enum Live {
    Table,
    /// A field of the table, times a factor.
    Scaled(Field, u64),
    VramUsed,
    RuntimeStatus,
}

pub(super) struct Gpu {
    pub model: &'static Model,
    pub index: usize,
    pub fault: Option<Fault>,
    /// How often it has come back after a removal.
    pub returns: u32,
    /// When its counters were at zero.
    pub started_ns: u64,
    /// When a sensor was last read.
    pub touched_ns: AtomicU64,
    pub pinned: Vec<(Field, u64)>,
}

impl Gpu {
    pub fn address(&self) -> PciAddress {
        PciAddress {
            domain: self.index as u32 / 8,
            bus: 0x05 + 0x20 * (self.index % 8) as u8,
            device: 0,
            function: 0,
        }
    }

    pub fn folder(&self) -> String {
        format!("{DEVICES}/{}", self.address())
    }

    pub fn hwmon_folder(&self) -> String {
        format!("{}/hwmon/hwmon{}", self.folder(), self.index + 1000 * self.returns as usize)
    }

    pub fn has_power_sensor(&self) -> bool {
        self.index.is_multiple_of(self.model.dies)
    }

    /// Power swings about its mean as a sine of the time in seconds, and energy is its exact integral.
    fn value(&self, field: Field, element: u8, now_ns: u64) -> Option<u64> {
        if let Some((_, value)) = self.pinned.iter().find(|(pinned, _)| *pinned == field) {
            return Some(*value);
        }
        // The firmware samples once a millisecond.
        let (now, start) = ((now_ns / 1_000_000) as f64 / 1e3, (self.started_ns / 1_000_000) as f64 / 1e3);
        let (model, offset, running) = (self.model, (self.index % 8) as f64, (now - start).max(0.0));
        let (watts, swing, ms) = (model.watts + 3.0 * offset, model.watts / 10.0, running * 1e3);
        let (sensor, element) = (f64::from(u8::from(self.has_power_sensor())), f64::from(element));
        let busy = f64::from(u8::from(self.fault != Some(Fault::Idle)));
        let value = match field {
            curr_socket_power | average_socket_power => sensor * (watts + swing * sin(now)),
            energy_accumulator => {
                sensor * (watts * running + swing * (cos(start) - cos(now))) * model.counts_per_joule?
            }
            temperature_edge => 49.0 + offset + 2.0 * sin(now),
            temperature_hotspot => 68.0 + offset + 3.0 * sin(now),
            temperature_mem => 55.0 + offset + 2.0 * sin(now),
            temperature_vrsoc => 43.0 + offset,
            average_gfx_activity => busy * (81.0 + offset + 9.0 * sin(now)),
            average_umc_activity => busy * (23.0 + offset + 6.0 * sin(now)),
            gfx_busy_inst => 74.0 + element + 9.0 * sin(now),
            vcn_busy => 10.0 + element + 5.0 * sin(now),
            jpeg_busy if element < 32.0 => element % 4.0,
            current_gfxclk => model.top_mhz - 250.0 + 9.0 * offset + 60.0 * sin(now),
            current_uclk => 1300.0,
            gfx_activity_acc | gfx_busy_acc => ms * (81.0 + offset),
            mem_activity_acc => ms * (23.0 + offset),
            accumulation_counter => ms,
            ppt_residency_acc => ms / 20.0,
            socket_thm_residency_acc => ms / 100.0,
            prochot_residency_acc | vr_thm_residency_acc | hbm_thm_residency_acc => 0.0,
            throttle_status | indep_throttle_status | gfxclk_lock_status => 0.0,
            pcie_link_width | xgmi_link_width => 16.0,
            pcie_link_speed => 10.0 * model.pcie_gt,
            xgmi_link_speed => 32.0,
            xgmi_link_status if element > 0.0 => 1.0,
            xgmi_read_data_acc => ms * 700.0 * element.min(1.0),
            xgmi_write_data_acc => ms * 600.0 * element.min(1.0),
            firmware_timestamp => running * 1e8,
            num_partition => 1.0,
            system_clock_counter => return Some(now_ns),
            _ => return None,
        };
        Some(value.round() as u64)
    }

    pub fn render<'a>(&self, live: Live, now_ns: u64, page: &'a mut [u8; PAGE]) -> &'a [u8] {
        let mut rest = &mut page[..];
        let untouched_ms = now_ns.saturating_sub(self.touched_ns.load(Relaxed)) / 1_000_000;
        // A number or a word always fits the page.
        let _ = match (live, self.fault) {
            (Live::Table, _) => return self.table(now_ns, page),
            (Live::Scaled(field, factor), _) => {
                writeln!(rest, "{}", self.value(field, 0, now_ns).unwrap_or(0).wrapping_mul(factor))
            }
            (Live::VramUsed, Some(Fault::Idle | Fault::Suspended)) => writeln!(rest, "{}", 1 << 24),
            (Live::VramUsed, _) => {
                writeln!(rest, "{}", self.model.vram / 4 + ((now_ns / 100_000_000 % 64) << 20))
            }
            (Live::RuntimeStatus, Some(Fault::Suspended)) => writeln!(rest, "suspended"),
            (Live::RuntimeStatus, Some(Fault::Idle)) if untouched_ms > AUTOSUSPEND_MS => {
                writeln!(rest, "suspended")
            }
            (Live::RuntimeStatus, _) => writeln!(rest, "active"),
        };
        let length = PAGE - rest.len();
        &page[..length]
    }

    /// As the driver does, it starts from all ones and writes the fields that it has.
    fn table<'a>(&self, now_ns: u64, page: &'a mut [u8; PAGE]) -> &'a [u8] {
        let Some(layout) = Layout::of(TableFile::Device, self.model.table) else { return &[] };
        let table = &mut page[..layout.size.into()];
        table.fill(0xff);
        table[..2].copy_from_slice(&layout.size.to_ne_bytes());
        table[2..4].copy_from_slice(&self.model.table);
        for &field in Field::ALL {
            let slot = layout.slot(field);
            for element in 0..slot.count {
                let (width, Some(value)) = (usize::from(slot.width), self.value(field, element, now_ns))
                else {
                    continue;
                };
                let at = usize::from(slot.offset) + usize::from(element) * width;
                table[at..at + width].copy_from_slice(&value.to_le_bytes()[..width]);
            }
        }
        table
    }
}
