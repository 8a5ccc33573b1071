//! A simulated GPU's values, each a function of its number and the time.

use std::io::Write;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

// Not the C library's, with which every program that links smitap would need -lm.
use libm::sin;
use rustix::io::Errno;
use smitap_core::PciAddress;
use smitap_core::decode::Field::*;
use smitap_core::decode::{Field, Layout, Slot, TableFile};

use super::cache::{Caches, Times};
use super::driver::{Driver, Knob};
use super::history::PowerHistory;
use super::limits::OperatingPoint;
use super::models::Family;
use super::overdrive;
use super::spec::Spec;
use smitap_node::device::discover::DEVICES;
use smitap_node::os::files::PAGE;

pub(super) const AUTOSUSPEND_MS: u64 = 5000;

/// A file whose content moves.
#[derive(Clone, Copy)]
pub(super) enum Live {
    Table,
    /// A field of the table, times a factor.
    Scaled(Field, u64),
    MemoryUsed,
    RuntimeStatus,
    Knob(Knob),
    Overdrive,
}

/// A state of a simulated GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// Its sensors give EBUSY, or EPERM as before Linux 7.2. Afterwards its counters start again from zero.
    Resetting {
        /// Whether the error is EPERM.
        old_driver: bool,
    },
    /// Its files are gone. It comes back with another hwmon number and new counters, and the
    /// descriptors that were open stay dead.
    Removed,
    /// It is runtime-suspended, and stays so. [`Simulation::reads`](crate::Simulation::reads) tells whether it would have been woken.
    Suspended,
    /// It is idle, and suspends when no sensor has been read for five seconds.
    Idle,
    /// Each read of a sensor takes this long.
    Slow(Duration),
    /// Writes lack the permission.
    ReadOnly,
}

pub(super) struct SimulatedGpu {
    pub spec: Spec,
    pub index: usize,
    pub fault: Option<Fault>,
    /// How often it has come back after a removal.
    pub returns: u32,
    /// When its counters were at zero.
    pub started_ns: u64,
    /// When a sensor was last read.
    pub touched_ns: AtomicU64,
    pub pinned: Vec<(Field, u64)>,
    pub driver: Driver,
    history: Mutex<PowerHistory>,
    caches: Caches,
}

/// The time of the firmware's last sample. The firmware samples once a millisecond.
fn firmware_ns(ns: u64) -> u64 {
    ns - ns % 1_000_000
}

/// What the firmware saw at its last sample before a table was asked for.
#[derive(Clone, Copy)]
struct FirmwareSample {
    times: Times,
    /// Since its counters were at zero.
    joules: f64,
    pace: OperatingPoint,
}

/// How a GPU runs with no load set and no limit.
fn usual_pace(spec: &Spec, index: usize) -> OperatingPoint {
    let mean = spec.model.watts * if spec.idle >> index & 1 == 1 { 0.25 } else { 1.0 };
    OperatingPoint { watts: mean + 3.0 * (index % 8) as f64, swing: mean / 10.0, speed: 1.0 }
}

impl SimulatedGpu {
    pub fn new(spec: Spec, index: usize) -> Self {
        let (touched_ns, pinned, caches) = Default::default();
        let driver = Driver::new(&spec, index.is_multiple_of(spec.model.dies));
        let history = PowerHistory::new(usual_pace(&spec, index)).into();
        Self {
            spec,
            index,
            fault: None,
            returns: 0,
            started_ns: 0,
            touched_ns,
            pinned,
            driver,
            history,
            caches,
        }
    }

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

    /// Whether the option `idle` names it. Unlike [`Fault::Idle`], that never lets it suspend.
    pub fn is_unused(&self) -> bool {
        self.spec.idle >> self.index & 1 == 1
    }

    pub fn has_power_sensor(&self) -> bool {
        self.index.is_multiple_of(self.spec.model.dies)
    }

    fn usual_mhz(&self) -> f64 {
        self.spec.model.graphics_mhz[1] as f64 - 250.0 - 500.0 * (self.spec.hot >> self.index & 1) as f64
            + 9.0 * (self.index % 8) as f64
    }

    fn history(&self) -> MutexGuard<'_, PowerHistory> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change_pace(&self, history: &mut PowerHistory, since_ns: u64) {
        let steady = |watts| OperatingPoint { watts, swing: 0.0, speed: 1.0 };
        let free = history.load.map_or_else(|| usual_pace(&self.spec, self.index), steady);
        history.change(since_ns, self.driver.limits().pace(free, self.usual_mhz()));
    }

    /// Sets the load. The time is taken under the history's lock, so that no reader has yet shown a later one.
    pub fn set_load(&self, watts: f64, since_ns: impl FnOnce() -> u64) {
        let mut history = self.history();
        let since_ns = since_ns();
        history.load = Some(watts);
        history.loaded_ns.get_or_insert(since_ns);
        self.change_pace(&mut history, since_ns);
    }

    /// Gives the driver a write. If that changes the limits, the energy counter goes on from where it is.
    pub fn write(&mut self, live: Live, text: &str, now_ns: u64) -> Result<(), Errno> {
        let before = self.driver.limits();
        let result = match live {
            Live::Knob(knob) => self.driver.write(knob, text),
            Live::Overdrive => overdrive::edit(&mut self.driver, text),
            _ => Err(Errno::ACCESS),
        };
        if self.driver.limits() != before {
            self.change_pace(&mut self.history(), now_ns);
        }
        result
    }

    /// What it has used from boot to a time.
    pub fn joules(&self, ns: u64) -> f64 {
        self.history().at(ns).0
    }

    /// Its part of the node's counter, which takes it to draw its model's mean power until a load is set.
    pub fn joules_in_node(&self, ns: u64) -> f64 {
        let history = self.history();
        let loaded_ns = history.loaded_ns.map_or(ns, |loaded_ns| loaded_ns.min(ns));
        self.spec.model.watts * (loaded_ns / 1000) as f64 / 1e6 + (history.at(ns).0 - history.at(loaded_ns).0)
    }

    /// What it draws at a time.
    pub fn watts(&self, ns: u64) -> f64 {
        let (_, OperatingPoint { watts, swing, .. }) = self.history().at(ns);
        watts + swing * sin(ns as f64 / 1e9)
    }

    fn sample(&self, times: Times) -> FirmwareSample {
        let history = self.history();
        let [(joules, pace), (before, _)] =
            [times.sampled_ns, self.started_ns].map(|ns| history.at(firmware_ns(ns)));
        FirmwareSample { times, joules: (joules - before).max(0.0), pace }
    }

    fn value(
        &self,
        field: Field,
        element: u8,
        FirmwareSample { times, joules, pace }: FirmwareSample,
    ) -> Option<u64> {
        if let Some((_, value)) = self.pinned.iter().find(|(pinned, _)| *pinned == field) {
            return Some(*value);
        }
        let [now, start] =
            [times.sampled_ns, self.started_ns].map(|ns| (firmware_ns(ns) / 1_000_000) as f64 / 1e3);
        let (model, offset, running) = (self.spec.model, (self.index % 8) as f64, (now - start).max(0.0));
        let [idle, hot] = [self.spec.idle, self.spec.hot].map(|gpus| (gpus >> self.index & 1) as f64);
        let (OperatingPoint { watts, swing, speed }, ms) = (pace, running * 1e3);
        let (sensor, element) = (f64::from(u8::from(self.has_power_sensor())), f64::from(element));
        let busy = f64::from(u8::from(self.fault != Some(Fault::Idle) && !self.is_unused()));
        let value = match field {
            _ if field.is_per_xcd() && element >= model.xcds as f64 => return None,
            pcie_link_width | pcie_link_speed if model.family == Family::Mi300A => return None,
            firmware_timestamp if matches!(model.family, Family::Mi100 | Family::Radeon) => return None,
            xgmi_link_status if model.family == Family::VirtualFunction => 2.0,
            // An APU counts milliwatts and hundredths of a degree, and leaves 0 where it has no sensor.
            apu_socket_power | average_apu_power => 1e3 * (watts + swing * sin(now)),
            temperature_gfx | temperature_soc => 100.0 * (49.0 + offset + 2.0 * sin(now)),
            average_dgpu_power | temperature_core | temperature_skin => 0.0,
            curr_socket_power | average_socket_power => sensor * (watts + swing * sin(now)),
            energy_accumulator => sensor * joules * model.counts_per_joule?,
            temperature_edge => 49.0 + offset + 2.0 * sin(now),
            temperature_hotspot if hot > 0.0 => f64::from(model.critical_celsius()) - 4.0 + sin(now),
            temperature_hotspot => 68.0 + offset - 25.0 * idle + 3.0 * sin(now),
            temperature_mem => 55.0 + offset + 2.0 * sin(now),
            temperature_vrsoc => 43.0 + offset,
            average_gfx_activity => busy * (81.0 + offset + 9.0 * sin(now)),
            average_umc_activity => busy * (23.0 + offset + 6.0 * sin(now)),
            gfx_busy_inst => busy * (74.0 + element + 9.0 * sin(now)),
            vcn_busy | vcn_activity => 10.0 + element + 5.0 * sin(now),
            jpeg_busy | jpeg_activity if element < 32.0 => element % 4.0,
            current_gfxclk if speed < 1.0 => speed * self.usual_mhz(),
            current_gfxclk => (self.usual_mhz() + 60.0 * sin(now))
                .min(self.driver.limits().mhz.map_or(f64::MAX, |mhz| mhz as f64)),
            current_uclk => 1300.0,
            gfx_activity_acc | gfx_busy_acc | mem_activity_acc if self.is_unused() => 0.0,
            gfx_activity_acc | gfx_busy_acc => ms * (81.0 + offset),
            mem_activity_acc => ms * (23.0 + offset),
            accumulation_counter => ms,
            ppt_residency_acc => ms / 20.0,
            socket_thm_residency_acc => ms / 100.0 * (1.0 + 89.0 * hot),
            prochot_residency_acc | vr_thm_residency_acc | hbm_thm_residency_acc => 0.0,
            // Bit 36 is the junction's temperature.
            indep_throttle_status => hot * (1u64 << 36) as f64,
            throttle_status | gfxclk_lock_status => 0.0,
            pcie_link_width | xgmi_link_width => 16.0,
            pcie_link_speed => 10.0 * model.pcie_gt,
            xgmi_link_speed => 32.0,
            xgmi_link_status if element > 0.0 => 1.0,
            xgmi_read_data_acc => ms * 700.0 * element.min(1.0),
            xgmi_write_data_acc => ms * 600.0 * element.min(1.0),
            firmware_timestamp => running * 1e8,
            num_partition => self.spec.partitions as f64,
            system_clock_counter => return Some(times.built_ns),
            _ => return None,
        };
        Some(value.round() as u64)
    }

    /// Its energy counter, without the driver's caches.
    pub fn energy_counts(&self, now_ns: u64) -> u64 {
        self.value(energy_accumulator, 0, self.sample(Times { sampled_ns: now_ns, built_ns: now_ns }))
            .unwrap_or(0)
    }

    pub fn render<'a>(&self, live: Live, now_ns: u64, page: &'a mut [u8; PAGE]) -> &'a [u8] {
        let mut rest = &mut page[..];
        let untouched_ms = now_ns.saturating_sub(self.touched_ns.load(Relaxed)) / 1_000_000;
        // A number or a word always fits the page.
        let _ = match (live, self.fault) {
            (Live::Table, _) => return self.table(self.sample(self.caches.table(&self.spec, now_ns)), page),
            (Live::Scaled(field, factor), _) => {
                let times = Times { sampled_ns: self.caches.sensor(&self.spec, now_ns), built_ns: now_ns };
                writeln!(
                    rest,
                    "{}",
                    self.value(field, 0, self.sample(times)).unwrap_or(0).wrapping_mul(factor)
                )
            }
            (Live::MemoryUsed, Some(Fault::Idle | Fault::Suspended)) => writeln!(rest, "{}", 1 << 24),
            (Live::MemoryUsed, _) if self.is_unused() => writeln!(rest, "{}", 1 << 24),
            (Live::MemoryUsed, _) => {
                writeln!(rest, "{}", self.spec.model.memory / 4 + ((now_ns / 100_000_000 % 64) << 20))
            }
            (Live::Knob(knob), _) => self.driver.show(knob, &mut rest),
            (Live::Overdrive, _) => overdrive::show(&self.driver, &mut rest),
            (Live::RuntimeStatus, Some(Fault::Suspended)) => writeln!(rest, "suspended"),
            (Live::RuntimeStatus, Some(Fault::Idle)) if untouched_ms > AUTOSUSPEND_MS => {
                writeln!(rest, "suspended")
            }
            (Live::RuntimeStatus, _) => writeln!(rest, "active"),
        };
        let length = PAGE - rest.len();
        &page[..length]
    }

    /// Builds `gpu_metrics`. As the driver does, it starts from all ones and writes the fields that it has.
    fn table<'a>(&self, sample: FirmwareSample, page: &'a mut [u8; PAGE]) -> &'a [u8] {
        let version = self.spec.table();
        let size = match Layout::of(TableFile::Device, version) {
            Some(layout) => self.fixed_table(layout, sample, page),
            None => self.tagged_table(sample, page),
        };
        page[..2].copy_from_slice(&(size as u16).to_ne_bytes());
        page[2..4].copy_from_slice(&version);
        &page[..size]
    }

    /// Writes some elements of a field, one after another.
    fn put(&self, field: Field, elements: Range<usize>, width: u8, sample: FirmwareSample, bytes: &mut [u8]) {
        for (element, place) in elements.zip(bytes.chunks_mut(width.into())) {
            let value = self.value(field, element as u8, sample).unwrap_or(u64::MAX);
            place.copy_from_slice(&value.to_le_bytes()[..place.len()]);
        }
    }

    fn fixed_table(&self, layout: &Layout, sample: FirmwareSample, page: &mut [u8]) -> usize {
        page[..layout.size.into()].fill(0xff);
        for &field in Field::ALL.iter().filter(|field| layout.slot(**field).count > 0) {
            let slot = layout.slot(field);
            let blocks = if field.is_per_partition() { self.spec.partitions } else { 1 };
            let whole =
                if field.is_per_xcd() && blocks > 1 { self.spec.model.xcds } else { slot.count.into() };
            for block in 0..blocks {
                // Partitions share an engine where there are too few.
                let (first, count) = (block * whole / blocks, (whole / blocks).max(1));
                let at = usize::from(slot.offset) + block * usize::from(layout.partition_stride);
                self.put(field, first..first + count, slot.width, sample, &mut page[at..]);
            }
        }
        layout.size.into()
    }

    /// Builds a tagged table. Version 1.9 has the fields of 1.8, each after a tag and with one array for all
    /// partitions.
    fn tagged_table(&self, sample: FirmwareSample, page: &mut [u8]) -> usize {
        let Some(layout) = Layout::of(TableFile::Device, [1, 8]) else { return 4 };
        let (mut at, mut entries) = (8, 0u32);
        for &field in Field::ALL.iter().filter(|field| layout.slot(**field).count > 0) {
            let Slot { width, count, .. } = layout.slot(field);
            let tag = u64::from(2 * width.ilog2()) << 20 | (field as u64) << 10 | u64::from(count);
            page[at..at + 8].copy_from_slice(&tag.to_ne_bytes());
            self.put(field, 0..count.into(), width, sample, &mut page[at + 8..]);
            (at, entries) = (at + 8 + usize::from(width) * usize::from(count), entries + 1);
        }
        page[4..8].copy_from_slice(&entries.to_ne_bytes());
        at
    }
}
