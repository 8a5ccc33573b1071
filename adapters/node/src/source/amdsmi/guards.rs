//! What must hold before a call.
//!
//! The library aborts, prints, forks or hands back an old answer when some of the driver's files are not as
//! it expects. A guard runs before every such call and gives a status instead.

use rustix::fs::Access;
use smitap_core::decode::{levels, ras, text};
use smitap_core::{Gap, Key, Metric};

use super::gpu::{GpuHandle, opens};
use crate::os::files::PAGE;

/// A call that is about to be made.
pub(super) struct PendingCall<'a> {
    pub target: &'a GpuHandle,
    /// The call's first number.
    pub first: u64,
    /// Room for one file.
    pub room: &'a mut [u8],
}

pub(super) type Guard = fn(PendingCall<'_>) -> Checked;
type Checked = Result<(), Gap>;

const POOLS: [&str; 3] = ["mem_info_vram", "mem_info_vis_vram", "mem_info_gtt"];

impl PendingCall<'_> {
    /// Fails if the file is there and is not sound. What a missing one means is left to the library.
    fn sound(&mut self, name: &[&str], is_sound: fn(&[u8]) -> bool) -> Checked {
        match self.target.card.read(name, self.room) {
            Ok(file) if !is_sound(file) => Err(Gap::Malformed),
            Ok(_) | Err(Gap::Unsupported) => Ok(()),
            Err(gap) => Err(gap),
        }
    }

    fn number(&mut self, name: &[&str]) -> Checked {
        self.sound(name, |file| text::number(file, 0).is_ok())
    }

    fn error_count(&mut self, block: u32) -> Checked {
        let name = Key::new(Metric::EccCount, &[block as u16]).ok_or(Gap::Unsupported)?.word(0);
        let is_sound = |file: &[u8]| file.starts_with(b"ue:") && ras::error_count(file, 0).is_ok();
        self.sound(&["ras/", name, "_err_count"], is_sound)
    }

    fn error_blocks(&mut self) -> Checked {
        self.sound(&["ras/features"], |file| {
            file.starts_with(b"feature mask:") && text::last_number(file, 0).is_ok()
        })
    }

    fn choice(&self, names: &[&'static str]) -> Result<&'static str, Gap> {
        names.get(self.first as usize).copied().ok_or(Gap::Unsupported)
    }
}

fn require(holds: bool) -> Checked {
    holds.then_some(()).ok_or(Gap::Unsupported)
}

pub(super) fn present(call: PendingCall<'_>) -> Checked {
    call.target.card.has("")
}

pub(super) fn table_is_whole(call: PendingCall<'_>) -> Checked {
    call.target.card.table(call.room).map(drop)
}

/// Checks that the render node opens. Without it, the library leaves zeros or gives a status
/// that does not name the permission.
pub(super) fn render_node_opens(call: PendingCall<'_>) -> Checked {
    call.target.card.has("")?;
    opens(call.target.render_node.as_ref().ok_or(Gap::Unsupported)?, Access::READ_OK | Access::WRITE_OK)
}

/// Checks that the UUID can be asked for. Before ROCm 7.0 the UUID needs the render node, and the library prints when
/// that fails.
pub(super) fn uuid_can_be_derived(call: PendingCall<'_>) -> Checked {
    if call.target.abi < 2600 { render_node_opens(call) } else { present(call) }
}

pub(super) fn total_is_a_number(mut call: PendingCall<'_>) -> Checked {
    call.number(&[call.choice(&POOLS)?, "_total"])
}

/// Checks that asking for memory use will not make the library fork. The library asks the compute driver, from a forked
/// process, when the GPU states no VRAM of its own, as MI300A does. It looks at that only when it reads a usage of 0 or
/// none.
pub(super) fn usage_needs_no_fork(call: PendingCall<'_>) -> Checked {
    let pool = call.choice(&POOLS)?;
    let mut bytes = |part| text::number(call.target.card.read(&[pool, part], call.room)?, 0);
    let may_fork = call.first == 0 && call.target.forks;
    match bytes("_used") {
        Ok(0) | Err(Gap::Unsupported) if may_fork => require(bytes("_total")? > 0),
        Ok(_) | Err(Gap::Unsupported) => Ok(()),
        Err(gap) => Err(gap),
    }
}

pub(super) fn replays_are_a_number(mut call: PendingCall<'_>) -> Checked {
    call.number(&["pcie_replay_count"])
}

pub(super) fn numa_node_is_a_number(mut call: PendingCall<'_>) -> Checked {
    call.number(&["numa_node"])
}

/// Checks a clock's list of levels. The library asserts that each level has a unit, and that there are at most 33.
pub(super) fn levels_are_sound(mut call: PendingCall<'_>) -> Checked {
    let clock = call.choice(&["sclk", "fclk", "dcefclk", "socclk", "mclk"])?;
    call.sound(&["pp_dpm_", clock], |file| {
        let unit = |line| text::words(line).nth(1)?.iter().find(|byte| !byte.is_ascii_digit());
        text::lines(file).all(|line| unit(line) == Some(&b'M')) && text::lines(file).count() <= 33
    })
}

/// Checks that the library will give the fan's true duty. On cards that have this file, later releases give the fan's
/// lower limit in percent as its duty.
pub(super) fn fan_is_read_as_it_runs(call: PendingCall<'_>) -> Checked {
    call.target.card.has("")?;
    require(call.target.abi < 2600 || call.target.card.has("gpu_od/fan_ctrl/fan_minimum_pwm").is_err())
}

/// Checks for the files of the PCIe link's highest width and speed, since the library prints when either is missing.
pub(super) fn link_limits_exist(call: PendingCall<'_>) -> Checked {
    call.target.card.has("max_link_width").and(call.target.card.has("max_link_speed"))
}

/// Checks that the list of PCIe levels marks one as in use. Otherwise the library makes up a list of 24 levels.
pub(super) fn link_level_is_marked(call: PendingCall<'_>) -> Checked {
    levels::link_rate(call.target.card.read(&["pp_dpm_pcie"], call.room)?, 0).map(drop)
}

pub(super) fn link_errors_exist(call: PendingCall<'_>) -> Checked {
    call.target.card.has("xgmi_error")
}

/// Checks the list of blocks that count errors. The library asserts on the words of the files under `ras/`.
pub(super) fn blocks_are_sound(mut call: PendingCall<'_>) -> Checked {
    call.error_blocks()
}

pub(super) fn count_is_sound(mut call: PendingCall<'_>) -> Checked {
    call.error_count(call.first.trailing_zeros())
}

/// Checks the files of error counts. The library gives totals of 0 as a success when it can read no block at all.
pub(super) fn counts_are_sound(mut call: PendingCall<'_>) -> Checked {
    call.target.card.has("ras/features")?;
    call.target.card.has("ras/umc_err_count").or_else(|_| call.target.card.has("ras/aca_umc"))?;
    call.error_blocks()?;
    (0..Metric::EccCount.row().axes[0].count).try_for_each(|block| call.error_count(block.into()))
}

pub(super) fn pages_are_sound(mut call: PendingCall<'_>) -> Checked {
    call.sound(&["ras/gpu_vram_bad_pages"], |file| {
        // A longer list is cut in the middle of a line.
        let last_end = file.iter().rposition(|byte| *byte == b'\n').filter(|_| file.len() == PAGE);
        ras::bad_page_count(&file[..last_end.unwrap_or(file.len())], 0).is_ok()
    })
}
