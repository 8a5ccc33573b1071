//! The derived events that every node has.

use smitap_core::Kind;

use super::draft::{Draft, Written};
use crate::event::evidence::HEAT_MARGIN;

/// The causes of `{}_violation_acc`.
const CAUSES: [(&str, &str); 5] = [
    ("ppt_pwr", "the power cap"),
    ("socket_thrm", "the socket's temperature"),
    ("vr_thrm", "the voltage regulators' temperature"),
    ("hbm_thrm", "the memory's temperature"),
    ("prochot", "the board's too-hot signal"),
];

fn written(text: &str) -> Written {
    Written::alone("smitap's own definitions", text)
}

fn draft(name: &str, unit: &str, formulas: &[&str], description: &str) -> Draft {
    Draft {
        name: written(name),
        unit: Some(written(unit)),
        description: Some(description.into()),
        kind: Kind::Gauge,
        formulas: formulas.iter().map(|formula| (None, written(formula))).collect(),
    }
}

/// The causes in `gpu_indep_throttle_status`, each as 100 or 0 so that its mean is a share of the time.
fn throttle_flags() -> [Draft; 3] {
    let bits = |low: u32, high: u32| {
        format!("gpu_indep_throttle_status % {} >= {}", 1u64 << (high + 1), 1u64 << low)
    };
    let flag = |cause: &str, limit: &str, on_instinct: &str, on_radeon: &[String]| {
        let formula = |condition: &str| format!("100 if {condition} else 0");
        let description = format!("100 while {limit} throttles a GPU before MI300, else 0.");
        let mut flag = draft(&format!("throttled_by_{cause}"), "%", &[], &description);
        flag.formulas.extend(on_radeon.iter().map(|condition| (None, written(&formula(condition)))));
        flag.formulas
            .extend(["gfx908", "gfx90a"].map(|arch| (Some(written(arch)), written(&formula(on_instinct)))));
        flag
    };
    // A Radeon's firmware also sets the bits of power and current while it is idle, and from RDNA 3 on that of the
    // junction (36) at any temperature. So that bit counts only near the junction's critical mark, which is 110 °C if
    // the card states none.
    let when_busy = |bits: &str| format!("{bits} and gfx_activity >= 50");
    let hot = |critical: &str| {
        let near = format!("temperature >= 1000 * ({critical} - {HEAT_MARGIN})");
        format!("{} or {} or {} and {near}", bits(32, 35), bits(37, 47), bits(36, 36))
    };
    [
        flag("power", "a power limit", &bits(0, 7), &[when_busy(&bits(0, 7))]),
        flag("current", "a current limit", &bits(16, 23), &[when_busy(&bits(16, 23))]),
        flag("heat", "a temperature", &bits(32, 47), &["temp_critical_sensor=1", "110"].map(hot)),
    ]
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
    others.into_iter().chain(throttled).chain(throttle_flags()).collect()
}
