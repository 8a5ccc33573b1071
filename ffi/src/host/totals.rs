//! What regions and their calls have used.

use std::ffi::c_char;

use smitap::{Call, Energy, RegionError, RegionSummary, Verdict};

use super::node::{Node, opened};
use super::region::{CallTimes, region_name, started};
use super::{Strings, entry};
use crate::boundary::{Fallible, borrow, fail, guard, hand_out, offer, store, take_back};
use crate::result::*;

/// In `smitap_region_total.doubts`: some of the energy was integrated from the power sensor.
pub const SMITAP_DOUBT_ESTIMATED: u32 = 1;
/// The energy includes a die or partition outside the job.
pub const SMITAP_DOUBT_SHARED: u32 = 2;
/// The bounds are wider than 5 %, mostly because the counter was not read near the edges.
pub const SMITAP_DOUBT_BELOW_RESOLUTION: u32 = 4;
/// The bounds are wider than 5 %, mostly because of a fault; or a part of the recording is missing.
pub const SMITAP_DOUBT_INTERRUPTED: u32 = 8;

const DOUBTS: [(Verdict, u32); 4] = [
    (Verdict::ESTIMATED, SMITAP_DOUBT_ESTIMATED),
    (Verdict::SHARED, SMITAP_DOUBT_SHARED),
    (Verdict::BELOW_RESOLUTION, SMITAP_DOUBT_BELOW_RESOLUTION),
    (Verdict::INTERRUPTED, SMITAP_DOUBT_INTERRUPTED),
];

/// All calls of a region so far. Its size is fixed, so further figures are in `smitap_region_info`.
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

impl RegionTotal {
    fn new(region: &RegionSummary) -> Self {
        let CallEnergy { elapsed_s, energy_j, doubts, quality, .. } =
            CallEnergy::new(region.elapsed_s(), region.energy, None);
        Self { calls: region.calls, elapsed_s, energy_j, doubts, quality }
    }
}

/// A region in a list. The library hands it out, so it may gain fields at its end.
#[repr(C)]
pub struct RegionInfo {
    /// Its name.
    pub name: *const c_char,
    /// What `smitap_region_read` would give.
    pub total: RegionTotal,
    /// The sum of its `smitap_region_work`, or NaN if there was none.
    pub work: f64,
    /// How many of its calls are below resolution when each is taken alone.
    pub short_calls: u64,
    /// Whether a call is still open. That one counts up to the list's sample.
    pub unfinished: bool,
    /// The least that was truly used; NaN if there are no bounds, as for a figure from the power sensor alone.
    pub energy_low_j: f64,
    /// The most that was truly used.
    pub energy_high_j: f64,
}

impl RegionInfo {
    fn new(region: &RegionSummary, strings: &mut Strings) -> Self {
        let (energy_low_j, energy_high_j) = region.energy.bounds().unwrap_or((f64::NAN, f64::NAN));
        Self {
            name: strings.keep(&region.name),
            total: RegionTotal::new(region),
            work: region.work.unwrap_or(f64::NAN),
            short_calls: region.short_calls,
            unfinished: region.unfinished,
            energy_low_j,
            energy_high_j,
        }
    }
}

/// The totals of regions at one moment.
pub struct RegionList {
    regions: Vec<RegionInfo>,
    _strings: Strings,
}

/// What one call used, on all of the job's packages or on one.
#[repr(C)]
pub struct CallEnergy {
    /// The call's length.
    pub elapsed_s: f64,
    /// NaN if no sample had a value.
    pub energy_j: f64,
    /// `SMITAP_DOUBT_*` bits. With none, the energy is measured.
    pub doubts: u32,
    /// `measured`, `unavailable`, or the gravest doubt in lower case.
    pub quality: [c_char; 20],
    /// For a package, the first of the job's devices on it. For all of them, -1.
    pub device: i32,
    /// The least that was truly used; NaN if there are no bounds, as for a figure from the power sensor alone.
    pub energy_low_j: f64,
    /// The most that was truly used.
    pub energy_high_j: f64,
    /// Room for later fields. It is zero.
    pub reserved: [u64; 2],
}

impl CallEnergy {
    pub(super) fn new(elapsed_s: f64, energy: Energy, device: Option<&usize>) -> Self {
        let word = energy.quality().as_bytes();
        let (energy_low_j, energy_high_j) = energy.bounds().unwrap_or((f64::NAN, f64::NAN));
        Self {
            energy_low_j,
            energy_high_j,
            reserved: [0; 2],
            elapsed_s,
            energy_j: energy.joules().unwrap_or(f64::NAN),
            doubts: DOUBTS.iter().filter(|(doubt, _)| energy.verdict().has(*doubt)).map(|(_, bit)| bit).sum(),
            quality: std::array::from_fn(|at| word.get(at).map_or(0, |&byte| byte as c_char)),
            device: device.map_or(-1, |device| *device as i32),
        }
    }
}

unsafe fn total_of(node: *const Node, name: *const c_char) -> Fallible<RegionSummary> {
    // SAFETY: the caller's terms.
    let (name, opened) = unsafe { (region_name(name)?, opened(node)?) };
    let regions = opened.started_regions().zip(str::from_utf8(name).ok());
    regions.map(|(regions, name)| regions.total(name)).transpose()?.flatten().ok_or_else(|| {
        fail(
            SMITAP_ERROR_NO_REGION,
            format_args!("the region {:?} was never begun", String::from_utf8_lossy(name)),
        )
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
            let region = total_of(node, name)?;
            joules = region.energy.joules();
            Ok(RegionTotal::new(&region))
        })?;
        joules.map(drop).ok_or_else(|| fail(SMITAP_PARTIAL, "no sample in the region had a value for energy"))
    })
}

/// Takes a sample, and lists the regions up to it. With a `name` the list has only that region,
/// and costs no more than `smitap_region_read`; with NULL it has all, and is empty before the first has begun.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_region_list_create(
    node: *const Node,
    name: *const c_char,
    out: *mut *mut RegionList,
) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe {
        hand_out(out, || {
            let totals = match name.is_null() {
                true => opened(node)?.started_regions().map_or(Ok(Vec::new()), |regions| regions.totals())?,
                false => vec![total_of(node, name)?],
            };
            let mut strings = Strings::default();
            let regions = totals.iter().map(|region| RegionInfo::new(region, &mut strings)).collect();
            Ok(RegionList { regions, _strings: strings })
        })
    })
}

/// How many regions a list holds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_region_list_count(list: *const RegionList, count: *mut usize) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe { store(count, "count", || Ok(borrow(list, "list")?.regions.len())) })
}

/// An entry of a list. It lasts until `smitap_region_list_destroy`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_region_list_get(
    list: *const RegionList,
    index: usize,
    region: *mut *const RegionInfo,
) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe { store(region, "region", || Ok(entry(&borrow(list, "list")?.regions, index)?)) })
}

/// Frees a list, or does nothing for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_region_list_destroy(list: *mut RegionList) {
    // SAFETY: the header's terms.
    unsafe { take_back(list) }
}

/// Gives what a call has used: in `energies[0]` on all of the job's packages, and in the entries after it on each, as
/// far as `count` allows. `needed`, unless it is NULL, gets the number of packages plus 1. An open call counts up to
/// now. With `settle` it first waits up to 60 ms for the tables that follow the call; without, the last few
/// milliseconds may be extrapolated, and the bounds allow for that. `SMITAP_PARTIAL` means that the energy is unknown.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_call_read(
    node: *const Node,
    call: *const CallTimes,
    settle: bool,
    energies: *mut CallEnergy,
    count: usize,
    needed: *mut usize,
) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe {
        let (call, regions) = (Call::from(borrow(call, "call")?), started(node, RegionError::NotOpen)?);
        let used = if settle { regions.measure_settled(&call) } else { regions.measure(&call) }?;
        let packages = used.packages.iter().map(|package| (package.energy, package.devices.first()));
        for (at, (energy, device)) in (0..count).zip([(used.energy, None)].into_iter().chain(packages)) {
            store(energies.wrapping_add(at), "energies", || {
                Ok(CallEnergy::new(used.seconds, energy, device))
            })?;
        }
        offer(needed, used.packages.len() + 1);
        used.energy
            .joules()
            .map(drop)
            .ok_or_else(|| fail(SMITAP_PARTIAL, "no sample in the call had a value for energy"))
    })
}
