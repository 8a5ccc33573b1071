//! The checks of a GPU's health, by name.

use super::figures::GpuFigures;
use super::grade::Grade::{Fail, Pass, Warn};
use super::grade::Judgement;
use super::{clock, heat, links, throttling};

/// A rule takes a device's figures, and the [`best_pace`](clock::best_pace) of the GPUs that were watched with it.
pub type Rule = fn(&GpuFigures, f64) -> Judgement;

/// Each check's name and rule.
pub const CHECKS: [(&str, Rule); 7] = [
    ("errors", |gpu, _| errors(gpu)),
    ("retired_pages", |gpu, _| retired_pages(gpu)),
    ("pcie_link", |gpu, _| links::pcie_link(gpu)),
    ("xgmi_links", |gpu, _| links::xgmi_links(gpu)),
    ("temperature", |gpu, _| heat::temperature(gpu)),
    ("throttling", |gpu, _| throttling::by_heat(gpu)),
    ("slow_clock", clock::slow_clock),
];

/// Gives a later die or partition what the first device of its package shows for both: the power and its cap, and for
/// a partition also the clock's limits and whether the GPU is throttled.
pub fn inherit(gpus: &mut [GpuFigures], later: usize, first: usize) {
    let Ok([later, first]) = gpus.get_disjoint_mut([later, first]) else { return };
    later.peak_watts = later.peak_watts.or(first.peak_watts);
    later.states.cap_watts = later.states.cap_watts.or(first.states.cap_watts);
    // A die has a temperature of its own, and a partition has none.
    if later.temperature.count() == 0 {
        (later.states.top_mhz, later.states.limit_mhz) = (first.states.top_mhz, first.states.limit_mhz);
        later.is_part_of_throttled = throttling::is_throttled(first);
    }
}

fn errors(gpu: &GpuFigures) -> Judgement {
    Ok(match (gpu.states.uncorrectable.ok_or("ecc_total_uncorrectable")?, gpu.states.deferred) {
        (count @ 1.., _) => (Fail, format!("uncorrectable errors since the driver loaded: {count}")),
        (_, Some(count @ 1..)) => (Warn, format!("deferred errors since the driver loaded: {count}")),
        _ => (Pass, "no uncorrectable error".into()),
    })
}

fn retired_pages(gpu: &GpuFigures) -> Judgement {
    let bad = gpu.states.bad_pages.ok_or("bad_page_count")?;
    let in_use = gpu.states.retired_pages.map_or(0, |retired| bad.saturating_sub(retired));
    Ok(match gpu.states.most_bad_pages {
        _ if bad == 0 => (Pass, "no bad page".into()),
        _ if in_use > 0 => (Fail, format!("bad pages that are not retired yet: {in_use} of {bad}")),
        Some(limit) if bad >= limit => {
            (Fail, format!("retired pages: {bad}, and the driver's limit is {limit}"))
        }
        _ => (Warn, format!("retired pages: {bad}")),
    })
}
