//! Which device stands for a value that several show.

use smitap::{Event, Smitap};

/// Whether this event's device is the first of those that have the same value of it.
pub fn is_first_to_show(node: &Smitap, event: &Event) -> bool {
    event.device().is_none_or(|index| node.devices()[index].reporter(event.scope(), node.devices()) == index)
}
