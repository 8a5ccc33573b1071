//! Starting and finishing regions, and their edges.

use std::ffi::{OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use smitap::{Call, Error, MAX_REGION_NAME_BYTES, RegionError, RegionId, RegionOptions, Regions};

use super::error::result_of;
use super::node::{MAX_PATH_BYTES, Node, opened};
use crate::boundary::{
    Fallible, array, borrow, bytes, edge_guard, fail, guard, is_usable, shield, store, text,
};
use crate::result::*;

/// For `smitap_regions_start`: each edge takes a sample of its own and waits for it.
pub const SMITAP_REGIONS_EXACT: u32 = 1;

/// One call of a region, which `smitap_call_begin` fills in. It is plain data, and needs no freeing.
#[repr(C)]
pub struct CallTimes {
    /// When it began, by `CLOCK_BOOTTIME`.
    pub begin_ns: u64,
    /// When it ended, or 0 while it is open.
    pub end_ns: u64,
    /// Its region.
    pub id: u32,
}

impl From<&CallTimes> for Call {
    fn from(call: &CallTimes) -> Self {
        Self { id: call.id.into(), begin_ns: call.begin_ns, end_ns: Some(call.end_ns).filter(|ns| *ns != 0) }
    }
}

/// The node's regions, for a call that would make no sense as the first.
#[inline]
pub(super) unsafe fn started<'a>(node: *const Node, otherwise: RegionError) -> Fallible<&'a Regions> {
    // SAFETY: the caller's terms.
    unsafe { opened(node) }?.started_regions().ok_or_else(|| Error::Region(otherwise).into())
}

/// Makes an edge without leaving a message, as a signal handler needs it.
#[inline(always)]
unsafe fn edge_by_id(node: *const Node, edge: impl FnOnce(&Regions) -> smitap::Result<()>) -> Outcome {
    if !is_usable(node) {
        return SMITAP_ERROR_NULL;
    }
    // SAFETY: it is aligned and not null, and the caller vouches for the rest.
    shield(|| match unsafe { &*node }.opened.started_regions().map(edge) {
        Some(Ok(())) => SMITAP_OK,
        Some(Err(error)) => result_of(&error),
        None => SMITAP_ERROR_NO_REGION,
    })
}

#[inline]
pub(super) unsafe fn region_name<'a>(name: *const c_char) -> Fallible<&'a [u8]> {
    unsafe extern "C" {
        fn strnlen(text: *const c_char, limit: usize) -> usize;
    }
    // SAFETY: the caller's terms, and null is refused first. The C library finds the end faster than a loop,
    // which counts here. A name past the limit is cut just beyond it, and refused for its length.
    unsafe {
        borrow(name, "name")?;
        array(name.cast(), strnlen(name, MAX_REGION_NAME_BYTES + 1), "name")
    }
}

/// Begins a call of a region, whose name has 1 to 1,024 bytes of UTF-8. Regions may nest, and any thread
/// may end them. Synchronise the GPU before this call and before the end: a region knows only the time
/// between them. The first call starts a sampler; one with a known name allocates nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_region_begin(node: *const Node, name: *const c_char) -> Outcome {
    // SAFETY: the header's terms.
    edge_guard(|| unsafe {
        let name = region_name(name)?;
        Ok(opened(node)?.regions()?.begin(name)?)
    })
}

/// Ends a call of a region, or gives `SMITAP_ERROR_NO_REGION` if none of this name is open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_region_end(node: *const Node, name: *const c_char) -> Outcome {
    // SAFETY: the header's terms.
    edge_guard(|| unsafe {
        let name = region_name(name)?;
        Ok(started(node, RegionError::NotOpen)?.end(name)?)
    })
}

/// Gives the id of a region's name, which saves looking that up at each edge. It stays valid in a forked child.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_region_id(node: *const Node, name: *const c_char, id: *mut u32) -> Outcome {
    // SAFETY: the header's terms.
    edge_guard(|| unsafe {
        let name = region_name(name)?;
        store(id, "id", || Ok(opened(node)?.regions()?.id(name)?.into()))
    })
}

/// As `smitap_region_begin`. Once this thread has made an edge, it is async-signal-safe unless the mode is exact.
/// It leaves no message.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_region_begin_id(node: *const Node, id: u32) -> Outcome {
    // SAFETY: the header's terms.
    unsafe { edge_by_id(node, |regions| regions.begin_id(id.into())) }
}

/// As `smitap_region_end`, and async-signal-safe as `smitap_region_begin_id` is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_region_end_id(node: *const Node, id: u32) -> Outcome {
    // SAFETY: the header's terms.
    unsafe { edge_by_id(node, |regions| regions.end_id(id.into())) }
}

/// Begins a call, and puts it on a stack of this thread's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_region_push(node: *const Node, name: *const c_char) -> Outcome {
    // SAFETY: the header's terms.
    edge_guard(|| unsafe {
        let name = region_name(name)?;
        Ok(opened(node)?.regions()?.push(name)?)
    })
}

/// Ends the call that this thread has pushed last, or gives `SMITAP_ERROR_NO_REGION` if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_region_pop(node: *const Node) -> Outcome {
    // SAFETY: the header's terms.
    edge_guard(|| unsafe { Ok(started(node, RegionError::NotPushed)?.pop()?) })
}

/// Adds to a region's work, in any unit, such as tokens. Summaries then give its joules for each unit. An amount
/// that is negative or not finite gives `SMITAP_ERROR_RANGE`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_region_work(node: *const Node, id: u32, amount: f64) -> Outcome {
    // SAFETY: the header's terms.
    edge_guard(|| unsafe { Ok(started(node, RegionError::UnknownId)?.work(id.into(), amount)?) })
}

/// Begins a call that can be measured by itself. It lies within this thread's innermost call, and is no parent of
/// later ones, so such calls may overlap freely.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_call_begin(node: *const Node, id: u32, call: *mut CallTimes) -> Outcome {
    // SAFETY: the header's terms.
    edge_guard(|| unsafe {
        store(call, "call", || {
            let begun = started(node, RegionError::UnknownId)?.begin_call(RegionId::from(id))?;
            Ok(CallTimes { begin_ns: begun.begin_ns, end_ns: 0, id })
        })
    })
}

/// As `smitap_call_begin`, but this thread's next calls lie within it until it ends.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_call_enter(node: *const Node, id: u32, call: *mut CallTimes) -> Outcome {
    // SAFETY: the header's terms.
    edge_guard(|| unsafe {
        store(call, "call", || {
            let begun = started(node, RegionError::UnknownId)?.enter_call(RegionId::from(id))?;
            Ok(CallTimes { begin_ns: begun.begin_ns, end_ns: 0, id })
        })
    })
}

/// As `smitap_region_work`, for one open call among several that overlap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_call_work(node: *const Node, call: *const CallTimes, amount: f64) -> Outcome {
    // SAFETY: the header's terms.
    edge_guard(|| unsafe {
        let call = Call::from(borrow(call, "call")?);
        Ok(started(node, RegionError::NotOpen)?.call_work(&call, amount)?)
    })
}

/// Ends a call that `smitap_call_begin` or `smitap_call_enter` has begun.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_call_end(node: *const Node, call: *mut CallTimes) -> Outcome {
    // SAFETY: the header's terms.
    edge_guard(|| unsafe {
        let mut ended = Call::from(borrow(call, "call")?);
        started(node, RegionError::NotOpen)?.end_call(&mut ended)?;
        (*call).end_ns = ended.end_ns.unwrap_or(0);
        Ok(())
    })
}

/// Starts the node's regions with options; without this call, the first `smitap_region_begin` starts them.
/// `gpus` is a list such as "0,1,5-7", "all" or "local", or NULL for the job's GPUs. A `period_ns` of 0 means
/// `SMITAP_INTERVAL`, or else 250 ms, or 10 ms with a trace. Tables are also read at the edges.
/// `flags` is 0 or `SMITAP_REGIONS_EXACT`. `output` names a trace, or is NULL for `SMITAP_OUTPUT`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_regions_start(
    node: *const Node,
    gpus: *const c_char,
    period_ns: u64,
    flags: u32,
    output: *const c_char,
) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe {
        if flags & !SMITAP_REGIONS_EXACT != 0 {
            return Err(fail(SMITAP_ERROR_OPTION, "`flags` has a bit that this release of smitap lacks"));
        }
        let mut options = RegionOptions { exact: flags != 0, ..RegionOptions::default() };
        if !gpus.is_null() {
            options.gpus = Some(text(gpus, "gpus", MAX_PATH_BYTES, SMITAP_ERROR_OPTION)?.into());
        }
        if period_ns > 0 {
            options.period = Duration::from_nanos(period_ns);
        }
        if !output.is_null() {
            let path = bytes(output, "output", MAX_PATH_BYTES, SMITAP_ERROR_OPTION)?;
            options.output = Some(OsStr::from_bytes(path).into());
        }
        Ok(opened(node)?.regions_with(&options).map(drop)?)
    })
}

/// Stops measuring regions and completes the trace, as `smitap_close` or `exit` would, and gives
/// `SMITAP_ERROR_SYSTEM` if the trace could not be written in full. Totals can still be read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_regions_finish(node: *const Node) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe { Ok(opened(node)?.started_regions().map_or(Ok(()), |regions| regions.finish())?) })
}
