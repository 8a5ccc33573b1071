//! The settings that decide how much energy a run takes.

use smitap_core::Scope;

use crate::device::Device;
use crate::event::names::Names;
use crate::source::route::Router;

const EVENTS: [&str; 5] = ["power_cap", "clk_sys_limit", "clk_sys_min", "clk_mem_max", "perf_level"];

/// Each one's name and value, for those that the driver's files give now. AMD SMI is not loaded for them.
pub fn settings_in_force(names: &Names, device: &Device) -> Vec<(String, i64)> {
    let mut router = Router::new(&names.node);
    let read = |name: &str| {
        let key = names.parse(&format!("{name}:device={}", device.index)).ok()?.0.key()?;
        let owner = if key.row().scope == Scope::Package { device.package_owner } else { device.index };
        Some((name.to_owned(), router.value_in_files(key, &names.devices()[owner])?))
    };
    EVENTS.into_iter().filter_map(read).collect()
}
