//! The derived events that every session has.

use smitap_core::Kind;

use super::draft::{Draft, Written};

/// The causes of `{}_violation_acc`.
const CAUSES: [(&str, &str); 5] = [
    ("ppt_pwr", "the power cap"),
    ("socket_thrm", "the socket's temperature"),
    ("vr_thrm", "the voltage regulators' temperature"),
    ("hbm_thrm", "the memory's temperature"),
    ("prochot", "the board's too-hot signal"),
];

fn draft(name: &str, unit: &str, formulas: &[&str], description: &str) -> Draft {
    let written = |text: &str| Written::alone("smitap's own definitions", text);
    Draft {
        name: written(name),
        unit: Some(written(unit)),
        description: Some(description.into()),
        kind: Kind::Gauge,
        formulas: formulas.iter().map(|formula| (None, written(formula))).collect(),
    }
}

pub(super) fn drafts() -> Vec<Draft> {
    let throttled = CAUSES.map(|(cause, words)| {
        draft(
            &format!("throttle_share_{cause}"),
            "ppm",
            &[&format!("1000000 * delta({cause}_violation_acc) / delta(accumulation_counter)")],
            &format!("Share of the time since the previous reading that was throttled by {words}."),
        )
    });
    let others = [
        draft(
            "power_from_energy",
            "uW",
            // A GPU that is on never draws nothing: a counter that stands still has stopped.
            &[
                "rate(energy_consumed) if delta(energy_consumed) else None",
                "rate(energy) if delta(energy) else None",
            ],
            "Mean power since the previous reading, from the energy counter and the firmware's clock.",
        ),
        draft(
            "xgmi_read_rate",
            "KB/s",
            &["rate(xgmi_read_kb)"],
            "Data read over all XGMI links since the previous reading.",
        ),
        draft(
            "xgmi_write_rate",
            "KB/s",
            &["rate(xgmi_write_kb)"],
            "Data written over all XGMI links since the previous reading.",
        ),
        draft(
            "vram_share",
            "ppm",
            &["1000000 * mem_usage_VRAM / mem_total_VRAM"],
            "Share of the VRAM that is in use.",
        ),
    ];
    others.into_iter().chain(throttled).collect()
}
