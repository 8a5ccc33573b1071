//! The summary's line for each GPU.

use std::collections::HashMap;
use std::io;

use smitap::findings::{GpuFigures, gpu_figures};
use smitap::job::{EventSummary, PackageSummary, Summary};
use smitap_core::stats::Running;

use super::layout::{digits, joules, margin, only_if, section, verdict};
use crate::render::text::{or_dash, ranges};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const GIB: f64 = (1u64 << 30) as f64;

/// `with_addresses` adds each package's PCI address.
pub fn render(
    out: &mut Vec<u8>,
    summary: &Summary,
    sparklines: bool,
    with_addresses: bool,
) -> io::Result<()> {
    let figures = gpu_figures(summary);
    let figures: HashMap<_, _> = figures.iter().map(|gpu| ((gpu.host.as_str(), gpu.device), gpu)).collect();
    let event = |package: &PackageSummary, device, name: &str| {
        let is_it = |e: &&EventSummary| {
            e.column.device == Some(device) && e.column.event == name && e.host == package.host
        };
        summary.events.iter().find(is_it)
    };
    let mut rows = Vec::new();
    for package in &summary.packages {
        let mut members = [&package.devices[..], &package.shared_with].concat();
        members.sort_unstable();
        // Each die has a temperature of its own, and a GPU's later partitions have none.
        let gpus = members.chunk_by(|_, next| event(package, *next, "temperature").is_none());
        for (n, gpu) in
            gpus.filter(|gpu| gpu.iter().any(|device| package.devices.contains(device))).enumerate()
        {
            let own: Vec<_> = gpu.iter().copied().filter(|device| package.devices.contains(device)).collect();
            let known: Vec<_> =
                gpu.iter().filter_map(|device| figures.get(&(&package.host, *device)).copied()).collect();
            let ([busy, clock, heat, memory, throttled], is_first) = (gauges(&known), n == 0);
            let power = event(package, package.owner, "power").filter(|_| sparklines && is_first);
            rows.push([
                only_if(summary.traces > 1, &package.host),
                ranges(&own),
                only_if(with_addresses && is_first, &package.pci),
                only_if(is_first, ranges(&package.shared_with)),
                only_if(is_first, joules(package.energy)),
                only_if(is_first, margin(package.energy)),
                only_if(is_first, or_dash(package.mean_watts().map(digits))),
                busy,
                clock,
                heat,
                memory,
                throttled,
                if is_first { verdict(package.energy) } else { format!("in GPU {}'s", package.devices[0]) },
                power.map(sparkline).unwrap_or_default(),
            ]);
        }
    }
    let header = [
        "NODE",
        "GPU",
        "PACKAGE",
        "SHARED WITH",
        "JOULES",
        "± %",
        "MEAN W",
        "BUSY",
        "MHZ",
        "MAX °C",
        "MAX GIB",
        "THROTTLED",
        "VERDICT",
        "POWER",
    ];
    section(out, header, rows.into_iter())
}

/// The cells of one GPU, from the figures of its partitions. What is not known is empty.
fn gauges(partitions: &[&GpuFigures]) -> [String; 5] {
    let pooled = |gauge: fn(&GpuFigures) -> &Running| {
        let mut all = Running::default();
        partitions.iter().for_each(|partition| all.merge(gauge(partition)));
        all
    };
    let total =
        partitions.iter().find_map(|gpu| gpu.memory_total).map(|bytes| format!("/{:.0}", bytes / GIB));
    let throttled = partitions.iter().find_map(|gpu| gpu.throttling().first().copied());
    let cells = [
        pooled(|gpu| &gpu.activity).mean().map(|percent| format!("{percent:.0} %")),
        pooled(|gpu| &gpu.clock).mean().map(|mhz| format!("{mhz:.0}")),
        pooled(|gpu| &gpu.temperature).max().map(|peak| format!("{:.0}", peak / 1e3)),
        pooled(|gpu| &gpu.memory_used)
            .max()
            .map(|peak| format!("{:.1}{}", peak / GIB, total.unwrap_or_default())),
        throttled.map(|(cause, share)| {
            if share < 0.005 { "no".into() } else { format!("{:.0} % {}", 100.0 * share, cause.word) }
        }),
    ];
    cells.map(Option::unwrap_or_default)
}

/// From zero to the peak, so that steady power looks steady.
fn sparkline(power: &EventSummary) -> String {
    let peak = power.values.max().unwrap_or(0.0).max(1.0);
    let bar = |mean: f64| BARS[((mean / peak * 7.0).round() as usize).min(7)];
    power.sparkline.iter().flat_map(|sparkline| sparkline.means()).map(|mean| mean.map_or(' ', bar)).collect()
}
