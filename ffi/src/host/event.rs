//! The events of a node: looking up, listing and explaining them.

use std::ffi::c_char;

use smitap::{Code, Event, Smitap, Status};

use super::node::{Node, opened};
use super::unit::base_of;
use super::{Strings, entry, give_string};
use crate::boundary::{self, Fallible, borrow, fail, guard, hand_out, store, take_back};
use crate::codec::{self, SMITAP_NO_CODE, SMITAP_NO_DEVICE};
use crate::result::*;

/// An event. Its strings and its array last as long as it does.
#[repr(C)]
pub struct EventInfo {
    /// The name without a qualifier, such as `power`.
    pub name: *const c_char,
    /// The name with its device, such as `power:device=3`.
    pub full_name: *const c_char,
    /// The unit of the integer value, such as `uW`.
    pub unit: *const c_char,
    /// The family, such as `power`.
    pub category: *const c_char,
    /// What it measures.
    pub description: *const c_char,
    /// For an event of a set or a sampler, its backend: `sysfs`, `amdsmi` or `sim`. Else NULL.
    pub source: *const c_char,
    /// For an entry of a list, the devices that have it.
    pub devices: *const u32,
    /// The length of `devices`: 0 outside a list, and for an event of the host.
    pub device_count: usize,
    /// Its code. That of a derived event means something only to `smitap_event_of_code`, on this node.
    pub code: u32,
    /// Its device; `SMITAP_NO_DEVICE` for an event of the host, and in a list.
    pub device: i32,
    /// One of `SMITAP_KIND_*`.
    pub kind: u8,
    /// One of `SMITAP_SCOPE_*`.
    pub scope: u8,
    /// Whether it is a control.
    pub writable: bool,
    /// Whether it is worked out from two readings, so that a set's first has no value.
    pub spans_readings: bool,
    /// Whether it is a counter that begins at a set's start, because the driver keeps no total of it.
    pub counts_from_start: bool,
    /// One of `SMITAP_UNIT_*`.
    pub base_unit: u8,
    /// A value times this is in the base unit. For `uW` it is 1e-6, and the base unit is `SMITAP_UNIT_WATTS`.
    pub scale: f64,
}

/// An event with the memory that its pointers lead to. C is given a pointer to the first field.
/// cbindgen:ignore
#[repr(C)]
struct OwnedEvent {
    info: EventInfo,
    strings: Strings,
    devices: Vec<u32>,
}

impl OwnedEvent {
    fn new(event: &Event, source: Option<&str>, devices: &[usize]) -> Self {
        let mut strings = Strings::default();
        let devices: Vec<_> = devices.iter().map(|device| *device as u32).collect();
        let (base_unit, scale) = base_of(event.unit());
        let info = EventInfo {
            name: strings.keep(event.name()),
            full_name: strings.keep(event),
            unit: strings.keep(event.unit()),
            category: strings.keep(event.category()),
            description: strings.keep(event.description()),
            source: strings.keep_or_null(source),
            devices: devices.as_ptr(),
            device_count: devices.len(),
            code: event.code().map_or(SMITAP_NO_CODE, |code| code.0),
            device: event.device().map_or(SMITAP_NO_DEVICE, |device| device as i32),
            kind: event.kind() as u8,
            scope: event.scope() as u8,
            writable: event.is_writable(),
            spans_readings: event.spans_readings(),
            counts_from_start: event.key().is_some_and(|key| key.metric().counts_from_start()),
            base_unit,
            scale,
        };
        Self { info, strings, devices }
    }
}

/// Stores a description that `smitap_event_free` frees.
pub(super) unsafe fn hand_out_event(
    out: *mut *mut EventInfo,
    find: impl FnOnce() -> Fallible<(Event, Option<&'static str>)>,
) -> Fallible {
    // SAFETY: the caller's terms; an `OwnedEvent` starts with its `EventInfo`.
    unsafe { hand_out(out.cast(), || find().map(|(event, source)| OwnedEvent::new(&event, source, &[]))) }
}

unsafe fn named<'a>(node: *const Node, name: *const c_char) -> Fallible<(&'a Smitap, Event)> {
    // SAFETY: the caller's terms.
    let (opened, name) = unsafe { (opened(node)?, boundary::name(name)?) };
    Ok((opened, opened.event(name)?))
}

/// The names that exist on a node.
pub struct EventList(Vec<OwnedEvent>);

/// Looks up a name such as `temp_current_sensor=1:device=3`. Without a qualifier it means the first of the
/// job's GPUs that has the event. Free the result with `smitap_event_free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_event_find(
    node: *const Node,
    name: *const c_char,
    out: *mut *mut EventInfo,
) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe { hand_out_event(out, || Ok((named(node, name)?.1, None))) })
}

/// As `smitap_event_find`, for a code.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_event_of_code(
    node: *const Node,
    code: u32,
    out: *mut *mut EventInfo,
) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe {
        hand_out_event(out, || {
            if Code(code).decode_derived().is_none() {
                codec::decode(code)?;
            }
            Ok((opened(node)?.event_of(Code(code))?, None))
        })
    })
}

/// Frees an event, or does nothing for NULL. An entry of a list goes with its list.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_event_free(event: *mut EventInfo) {
    // SAFETY: the header's terms; `hand_out_event` made it as an `OwnedEvent`.
    unsafe { take_back(event.cast::<OwnedEvent>()) }
}

/// Whether the device has the event, by the test that `smitap_list_create` makes. A set also takes events
/// that do not exist, and gives them a status that says so.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_event_exists(
    node: *const Node,
    name: *const c_char,
    exists: *mut bool,
) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe {
        store(exists, "exists", || named(node, name).map(|(opened, event)| opened.has(&event)))
    })
}

/// The text of an event of the kind `SMITAP_KIND_TEXT`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_text(
    node: *const Node,
    name: *const c_char,
    buffer: *mut c_char,
    size: usize,
    needed: *mut usize,
) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe {
        give_string(buffer, size, needed, || {
            named(node, name).and_then(|(opened, event)| Ok(opened.text(&event)?))
        })
    })
}

/// Why an event has a status, for people to read: which device reports it, or which permission it needs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_reason(
    node: *const Node,
    name: *const c_char,
    status: u8,
    buffer: *mut c_char,
    size: usize,
    needed: *mut usize,
) -> Outcome {
    let unknown = || fail(SMITAP_ERROR_RANGE, format_args!("{status} is no status"));
    // SAFETY: the header's terms.
    guard(|| unsafe {
        give_string(buffer, size, needed, || {
            let (opened, event) = named(node, name)?;
            Ok(opened.reason(&event, Status::from_number(status).ok_or_else(unknown)?))
        })
    })
}

/// The lowest and the highest value that a control takes, in its unit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_range(
    node: *const Node,
    name: *const c_char,
    lowest: *mut i64,
    highest: *mut i64,
) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe {
        store(lowest, "lowest", || {
            let (opened, event) = named(node, name)?;
            let range = opened.range(&event)?;
            store(highest, "highest", || Ok(*range.end())).map(|()| *range.start())
        })
    })
}

/// The value for `smitap_set_write` that a whole number or a name stands for, or `SMITAP_ERROR_RANGE` if the
/// control does not take it. Every control takes `default` and `auto`, which give `SMITAP_DEFAULT`.
/// `perf_level` takes the names of its levels, and the others take `min` and `max`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_setting(
    node: *const Node,
    name: *const c_char,
    text: *const c_char,
    value: *mut i64,
) -> Outcome {
    const LONGEST: usize = 64;
    // SAFETY: the header's terms.
    guard(|| unsafe {
        store(value, "value", || {
            let (opened, event) = named(node, name)?;
            Ok(opened.setting(&event, boundary::text(text, "text", LONGEST, SMITAP_ERROR_RANGE)?)?)
        })
    })
}

/// Lists every name that exists on the node, by trying each. Under the source `auto` this loads AMD SMI.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_list_create(node: *const Node, out: *mut *mut EventList) -> Outcome {
    let describe = |listing: &smitap::Listing| OwnedEvent::new(&listing.event, None, &listing.devices);
    // SAFETY: the header's terms.
    guard(|| unsafe { hand_out(out, || Ok(EventList(opened(node)?.list()?.iter().map(describe).collect()))) })
}

/// How many names a list holds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_list_count(list: *const EventList, count: *mut usize) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe { store(count, "count", || Ok(borrow(list, "list")?.0.len())) })
}

/// An entry of a list. It lasts until `smitap_list_destroy`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_list_get(
    list: *const EventList,
    index: usize,
    event: *mut *const EventInfo,
) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe { store(event, "event", || Ok(&raw const entry(&borrow(list, "list")?.0, index)?.info)) })
}

/// Frees a list, or does nothing for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_list_destroy(list: *mut EventList) {
    // SAFETY: the header's terms.
    unsafe { take_back(list) }
}
