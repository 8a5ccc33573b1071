//! Regions.

use std::ffi::{OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use smitap::{Error, MAX_REGION_NAME_BYTES, RegionError, RegionOptions};
use smitap_core::energy::Verdict;

use super::node::{MAX_PATH_BYTES, Node, session};
use crate::boundary::{Fallible, array, borrow, bytes, fail, guard, store, text};
use crate::result::*;

/// For `smitap_regions_start`: each edge takes a sample of its own and waits for it.
pub const SMITAP_REGIONS_EXACT: u32 = 1;

/// In `smitap_region_total.doubts`: some of the energy was integrated from the power sensor.
pub const SMITAP_DOUBT_ESTIMATED: u32 = 1;
/// The energy includes a die or partition outside the job.
pub const SMITAP_DOUBT_SHARED: u32 = 2;
/// A call was too short for the sensor.
pub const SMITAP_DOUBT_BELOW_RESOLUTION: u32 = 4;
/// Samples are missing, or the counter froze or restarted.
pub const SMITAP_DOUBT_INTERRUPTED: u32 = 8;

const DOUBTS: [(Verdict, u32); 4] = [
    (Verdict::ESTIMATED, SMITAP_DOUBT_ESTIMATED),
    (Verdict::SHARED, SMITAP_DOUBT_SHARED),
    (Verdict::BELOW_RESOLUTION, SMITAP_DOUBT_BELOW_RESOLUTION),
    (Verdict::INTERRUPTED, SMITAP_DOUBT_INTERRUPTED),
];

/// All calls of a region so far.
#[repr(C)]
pub struct RegionTotal {
    /// How often it was begun.
    pub calls: u64,
    /// The time during which at least one call was open.
    pub elapsed_s: f64,
    /// What the job's packages used in that time; NaN if no sample had a value.
    pub energy_j: f64,
    /// `SMITAP_DOUBT_*` bits. With none, the energy is measured.
    pub doubts: u32,
    /// `measured`, `unavailable`, or the gravest doubt in lower case.
    pub quality: [c_char; 20],
}

#[inline]
unsafe fn region_name<'a>(name: *const c_char) -> Fallible<&'a [u8]> {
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

/// Starts the node's regions with options; without this call, the first `smitap_region_begin` starts them.
/// `gpus` is a list such as "0,1,5-7", "all" or "local", or NULL for the job's GPUs. A `period_ns` of 0 means 10 ms.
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
        Ok(session(node)?.regions_with(&options).map(drop)?)
    })
}

/// Begins a call of a region, whose name has 1 to 1,024 bytes of UTF-8. Regions may nest, and any thread
/// may end them. Synchronise the GPU before this call and before the end: a region knows only the time
/// between them. The first call starts a sampler; one with a known name allocates nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_region_begin(node: *const Node, name: *const c_char) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe {
        let name = region_name(name)?;
        Ok(session(node)?.regions()?.begin(name)?)
    })
}

/// Ends a call of a region, or gives `SMITAP_ERROR_NO_REGION` if none of this name is open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_region_end(node: *const Node, name: *const c_char) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe {
        let name = region_name(name)?;
        Ok(session(node)?.started_regions().ok_or(Error::Region(RegionError::NotOpen))?.end(name)?)
    })
}

/// Takes a sample, and gives a region's total up to it. `SMITAP_PARTIAL` means that the energy is unknown.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_region_read(
    node: *const Node,
    name: *const c_char,
    total: *mut RegionTotal,
) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe {
        let mut joules = None;
        store(total, "total", || {
            let name = region_name(name)?;
            let totals = session(node)?.started_regions().map(|regions| regions.totals()).transpose()?;
            let Some(region) = totals.into_iter().flatten().find(|region| region.name.as_bytes() == name)
            else {
                let name = String::from_utf8_lossy(name);
                return Err(fail(
                    SMITAP_ERROR_NO_REGION,
                    format_args!("the region {name:?} was never begun"),
                ));
            };
            let word = region.energy.quality().as_bytes();
            joules = region.energy.joules();
            Ok(RegionTotal {
                calls: region.calls,
                elapsed_s: region.elapsed_s(),
                energy_j: joules.unwrap_or(f64::NAN),
                doubts: DOUBTS
                    .iter()
                    .filter(|(doubt, _)| region.energy.verdict().has(*doubt))
                    .map(|(_, bit)| bit)
                    .sum(),
                quality: std::array::from_fn(|at| word.get(at).map_or(0, |&byte| byte as c_char)),
            })
        })?;
        joules.map(drop).ok_or_else(|| fail(SMITAP_PARTIAL, "no sample in the region had a value for energy"))
    })
}

/// Stops measuring regions and completes the trace, as `smitap_close` or `exit` would, and gives
/// `SMITAP_ERROR_SYSTEM` if the trace could not be written in full. Totals can still be read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_regions_finish(node: *const Node) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe { Ok(session(node)?.started_regions().map_or(Ok(()), |regions| regions.finish())?) })
}
