//! Which device stands for a value that several show.

use smitap::{Event, Scope, Smitap};

/// Whether this event's device is the first of those that have the same value of it.
pub fn is_first_to_show(node: &Smitap, event: &Event) -> bool {
    event.device().map(|index| &node.devices()[index]).is_none_or(|device| match event.scope() {
        Scope::Package => device.package_owner == device.index,
        Scope::Device => device.partition == 0,
        Scope::Partition | Scope::Node => true,
    })
}
