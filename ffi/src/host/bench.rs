//! Measures a short call by repeating it.

use std::ffi::{c_char, c_void};
use std::time::Duration;

use smitap::BenchOptions;

use super::node::{Node, opened};
use super::totals::CallEnergy;
use crate::boundary::{fail, guard, store};
use crate::result::*;

/// What one call costs when it runs again and again, on a GPU that is warm and has nothing else to do.
#[repr(C)]
pub struct BenchResult {
    /// How many calls the figures come from.
    pub calls: u64,
    /// The time for each call.
    pub elapsed_s: f64,
    /// What the job's packages used for each call; NaN if no sample had a value.
    pub energy_j: f64,
    /// The least that this can be; NaN if there are no bounds.
    pub energy_low_j: f64,
    /// The most that it can be.
    pub energy_high_j: f64,
    /// `SMITAP_DOUBT_*` bits. `SMITAP_DOUBT_SHARED` also says that another region ran meanwhile.
    pub doubts: u32,
    /// `measured`, `unavailable`, or the gravest doubt in lower case.
    pub quality: [c_char; 20],
    /// Room for later fields. It is zero.
    pub reserved: [u64; 4],
}

/// Repeats `call(data)` after a warm-up until the bounds are within 0.5 %, and gives the joules and seconds of one call.
/// `wait(data)` must wait for the GPU, is called only around a batch, and may be NULL. Neither may throw or jump out.
/// It measures for `seconds` at most, and 0 means 2. A negative `warmup_s` means a quarter of that.
/// `SMITAP_PARTIAL` means that the energy is unknown.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_bench(
    node: *const Node,
    call: Option<unsafe extern "C" fn(data: *mut c_void)>,
    wait: Option<unsafe extern "C" fn(data: *mut c_void)>,
    data: *mut c_void,
    seconds: f64,
    warmup_s: f64,
    result: *mut BenchResult,
) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe {
        let call = call.ok_or_else(|| fail(SMITAP_ERROR_NULL, "`call` is NULL"))?;
        let duration = |seconds| {
            Duration::try_from_secs_f64(seconds)
                .map_err(|_| fail(SMITAP_ERROR_RANGE, "a time is negative or not finite"))
        };
        let (mut options, mut joules) = (BenchOptions::default(), None);
        options.limit = if seconds == 0.0 { options.limit } else { duration(seconds)? };
        options.warmup = if warmup_s < 0.0 { None } else { Some(duration(warmup_s)?) };
        store(result, "result", || {
            let wait = || wait.into_iter().for_each(|wait| wait(data));
            let found = opened(node)?.regions()?.bench(&options, || call(data), wait)?;
            let CallEnergy { elapsed_s, energy_j, energy_low_j, energy_high_j, doubts, quality, .. } =
                CallEnergy::new(found.seconds, found.energy, None);
            joules = found.energy.joules();
            Ok(BenchResult {
                calls: found.calls,
                elapsed_s,
                energy_j,
                energy_low_j,
                energy_high_j,
                doubts,
                quality,
                reserved: [0; 4],
            })
        })?;
        joules.map(drop).ok_or_else(|| fail(SMITAP_PARTIAL, "no sample had a value for energy"))
    })
}
