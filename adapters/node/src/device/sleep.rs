//! Leaves a sleeping GPU asleep, and lets an idle one fall asleep.
//!
//! A read of a sensor restarts a GPU's idle timer, and on older drivers wakes it from runtime suspend. So
//! reads are skipped while it is suspended, and while [`Autosuspend`] says that it should be left alone.

use smitap_core::Gap;
use smitap_core::decode::{Decoder, Table, TableFile, text};
use smitap_core::schedule::Autosuspend;

use super::Device;
use super::topology::KFD;
use crate::os::files::{Files, Handle};

fn says_suspended(status: &[u8]) -> bool {
    status.starts_with(b"suspend")
}

/// Whether a read of this file can wake its GPU. These few are answered from the driver's memory.
pub fn wakes(path: &str) -> bool {
    let quiet =
        ["mem_info_", "vendor", "device", "subsystem_", "revision", "numa_node", "product_", "vbios_"];
    let name = path.rsplit('/').next().unwrap_or(path);
    !(quiet.iter().any(|start| name.starts_with(start))
        || name.ends_with("_label")
        || path.contains("/power/"))
}

pub fn is_asleep(files: &Files, device: &Device) -> bool {
    device.may_sleep
        && files.read(&device.path("power/runtime_status")).is_ok_and(|status| says_suspended(&status))
}

/// Asks the table once, unless that would wake the GPU.
pub(super) fn from_table_if_awake<T>(
    files: &Files,
    gpu: &Device,
    ask: impl FnOnce(&Table<'_>) -> T,
) -> Option<T> {
    if is_asleep(files, gpu) {
        return None;
    }
    let bytes = files.read(&gpu.path("gpu_metrics")).ok()?;
    Decoder::default().decode(TableFile::Device, &bytes).ok().as_ref().map(ask)
}

/// The signs of use of a GPU that has been seen to suspend by itself.
struct SignsOfUse {
    busy: String,
    vram: String,
    processes: String,
    /// Readable without waking the GPU. A change shows that someone has begun or ceased to use it.
    vram_used: Option<i64>,
}

/// One GPU's guard, asked before the reads of each sample.
pub(crate) struct SleepGuard {
    path: String,
    status: Option<Handle>,
    autosuspend: Option<(Autosuspend, SignsOfUse)>,
}

fn number(files: &Files, path: &str) -> Option<i64> {
    let mut buffer = [0; 32];
    let length = files.read_into(path, &mut buffer).ok()?;
    text::number(&buffer[..length], 0).ok()
}

impl SleepGuard {
    /// None for a GPU that is never suspended.
    pub fn new(files: &Files, device: &Device) -> Option<Self> {
        let path = device.may_sleep.then(|| device.path("power/runtime_status"))?;
        let status = Some(files.open(&path).ok()?);
        let suspends = files.line(&device.path("power/control")).is_some_and(|control| control == "auto")
            && files.number(&device.path("power/runtime_suspended_time")).is_some_and(|ms| ms > 0);
        let delay_ms = files.number(&device.path("power/autosuspend_delay_ms")).filter(|_| suspends);
        let autosuspend = delay_ms.and_then(|ms| u32::try_from(ms).ok()).map(|ms| {
            let usage = SignsOfUse {
                busy: device.path("gpu_busy_percent"),
                vram: device.path("mem_info_vram_used"),
                processes: format!("{KFD}/proc"),
                vram_used: None,
            };
            (Autosuspend::new(files.now_ns(), u64::from(ms) * 1_000_000), usage)
        });
        Some(Self { path, status, autosuspend })
    }

    pub fn check(&mut self, files: &Files, now: u64) -> Result<(), Gap> {
        let mut buffer = [0; 16];
        let mut read = |status: &mut Option<Handle>| status.as_mut()?.read_at(&mut buffer, 0).ok();
        let length = read(&mut self.status).or_else(|| {
            // The device may have gone and come back.
            self.status = files.open(&self.path).ok();
            read(&mut self.status)
        });
        let suspended = says_suspended(&buffer[..length.unwrap_or(0)]);
        let resting = self.autosuspend.as_mut().is_some_and(
            |(policy, SignsOfUse { busy, vram, processes, vram_used })| {
                let in_use = || {
                    let mut computing = false;
                    files.visit(processes, |_| computing = true);
                    let before = std::mem::replace(vram_used, number(files, vram));
                    computing || before.is_some_and(|before| Some(before) != *vram_used)
                };
                policy.rests(now, suspended, in_use, || number(files, busy) == Some(0))
            },
        );
        if suspended || resting { Err(Gap::Asleep) } else { Ok(()) }
    }
}
