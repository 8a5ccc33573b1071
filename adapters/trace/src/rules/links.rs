//! The rules about a GPU's PCIe and XGMI links.

use super::figures::GpuFigures;
use super::grade::Grade::{Fail, Pass, Unknown, Warn};
use super::grade::Judgement;

const XGMI_LANES: i32 = 16;

pub(super) fn pcie_link(gpu: &GpuFigures) -> Judgement {
    let states = &gpu.states;
    let (lanes, most) =
        (states.pcie_lanes.ok_or("pcie_width")?, states.pcie_most_lanes.ok_or("pcie_max_width")?);
    let giga = |speed: i32| f64::from(speed) / 1e3;
    Ok(match states.pcie_speed.zip(states.pcie_top_speed) {
        _ if lanes < most && gpu.is_instinct => (Fail, format!("only {lanes} of {most} lanes")),
        _ if lanes < most => (
            Unknown,
            format!("{lanes} of {most} lanes, but a Radeon may have fewer, and drops lanes to save power"),
        ),
        Some((speed, top)) if speed < top && gpu.is_instinct => {
            (Warn, format!("only {} of {} GT/s", giga(speed), giga(top)))
        }
        _ => (Pass, format!("all {lanes} lanes")),
    })
}

pub(super) fn xgmi_links(gpu: &GpuFigures) -> Judgement {
    let links = &gpu.states.xgmi_links;
    links.iter().find_map(|state| *state).ok_or("xgmi_link_status_link=0")?;
    let with = |state| (0..links.len()).filter(move |link| links[*link] == Some(state));
    let down: Vec<_> = with(0).map(|link| link.to_string()).collect();
    Ok(match gpu.states.xgmi_lanes {
        _ if !down.is_empty() => (Fail, format!("links that are down: {}", down.join(","))),
        Some(lanes @ ..XGMI_LANES) => (Fail, format!("only {lanes} of {XGMI_LANES} lanes")),
        _ => (Pass, format!("{} up, none down", with(1).count())),
    })
}

/// The kind of each link that fails its check, and the reason.
pub fn faulty_links(gpu: &GpuFigures) -> impl Iterator<Item = (&'static str, String)> {
    let fault = |(kind, judgement)| if let Ok((Fail, text)) = judgement { Some((kind, text)) } else { None };
    [("PCIe", pcie_link(gpu)), ("XGMI", xgmi_links(gpu))].into_iter().filter_map(fault)
}
