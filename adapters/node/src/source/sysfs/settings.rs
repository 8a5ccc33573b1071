//! Small files that tell how the board and the driver are set up.

use smitap_core::decode::text;
use smitap_core::{Gap, Raw};

/// The driver's own word for the form factor, as in `type : oam`.
pub(crate) fn board_form(file: &[u8], _: u32) -> Raw {
    text::choice(text::words(file).last().ok_or(Gap::Malformed)?, &["pcie", "oam", "cem"])
        .map_err(|_| Gap::Unsupported)
}

/// Whether `pp_features` lists any feature as enabled.
pub(super) fn any_feature(file: &[u8], _: u32) -> Raw {
    text::first_line(file, 0)?;
    Ok(text::lines(file).any(|line| text::words(line).last() == Some(b"enabled")).into())
}

/// The lines such as `2 : soc_pstate_1*`, each with its id.
fn policies(file: &[u8]) -> impl Iterator<Item = (i64, &[u8])> {
    text::lines(file).map_while(|line| Some((text::nth_number(line, 0).ok()?, line)))
}

pub(super) fn policy_count(file: &[u8], _: u32) -> Raw {
    Some(policies(file).count() as i64).filter(|count| *count > 0).ok_or(Gap::Unsupported)
}

pub(super) fn policy_in_use(file: &[u8], _: u32) -> Raw {
    policies(file).find(|(_, line)| line.ends_with(b"*")).map(|(id, _)| id).ok_or(Gap::Unsupported)
}

/// Devices are found in this driver's folder, so it is that of every device whose `uevent` can still be read.
pub(super) fn driver_name(_: &[u8], _: u32) -> Result<&[u8], Gap> {
    Ok(b"amdgpu")
}
