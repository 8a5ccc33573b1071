//! From an event to a Prometheus metric: a name that ends in its base unit, and a label for each index.

use smitap::{Device, Event, Kind};
use smitap_core::{Key, Metric, scale};

/// The metrics of the usual page whose PAPI names would read badly.
const STEMS: &[(Metric, &str)] = &[
    (Metric::Temp, "sensor_temperature"),
    (Metric::Clock, "clock"),
    (Metric::MemUsed, "memory_used"),
    (Metric::MemTotal, "memory_size"),
    (Metric::AccumulationCounter, "firmware"),
    (Metric::ViolationCycles, "throttled"),
    (Metric::LinksRead, "link_read"),
    (Metric::LinksWritten, "link_written"),
    (Metric::EccTotal, "ecc_errors"),
    (Metric::EnergyResolutionFine, "energy_resolution_exact"),
    (Metric::SocketPartEnergy, "package_part_energy"),
    (Metric::Devices, "device_number"),
];

/// Words of PAPI's names that state a unit or a type, which a Prometheus name does in its ending.
const DROPPED: [&str; 8] = ["kb", "mb", "mv", "pct", "watts", "microwatts", "percent", "counter"];

pub struct Naming {
    pub family: String,
    pub help: String,
    pub labels: Vec<(&'static str, String)>,
    /// Multiplier and divisor. Dividing by a power of ten prints shorter than multiplying by its inverse.
    pub scale: (f64, f64),
}

/// The metric in whose family another is served. The memory that compute uses is one of the GPU's pools.
pub fn served_as(metric: Metric) -> Metric {
    match metric {
        Metric::ComputeMemUsed => Metric::MemUsed,
        Metric::ComputeMemTotal => Metric::MemTotal,
        _ => metric,
    }
}

impl Naming {
    pub fn of(event: &Event, device: Option<&Device>) -> Self {
        match event.key() {
            Some(key) if served_as(key.metric()) != key.metric() => {
                let is_unified = device.is_some_and(|device| device.unified_bytes.is_some());
                let labels = vec![("pool", if is_unified { "unified" } else { "vram" }.into())];
                Self { labels, ..Self::of_key(Key::first_of(served_as(key.metric()))) }
            }
            Some(key) => Self::of_key(key),
            None => {
                Self::new(&event.name().to_ascii_lowercase(), event.unit(), event.kind(), event.description())
            }
        }
    }

    fn of_key(key: Key) -> Self {
        let row = key.row();
        let (mut stem, mut help, mut labels) =
            (key.metric().pattern().to_ascii_lowercase(), key.metric().about().to_owned(), Vec::new());
        for (position, (axis, index)) in row.axes.iter().zip(key.indices()).enumerate() {
            let label = if axis.label == "device" { "peer" } else { axis.label };
            stem = stem.replacen("{}", label, 1).replacen(&format!("={label}"), "", 1);
            help = help.replace(&format!("{{{position}}}"), &format!("<{label}>"));
            labels.push((label, axis.word(index).map_or(index.to_string(), str::to_ascii_lowercase)));
        }
        let words: Vec<_> = stem.split('_').filter(|word| !DROPPED.contains(word)).collect();
        let known = STEMS.iter().find(|(metric, _)| *metric == key.metric());
        let stem = known.map_or(words.join("_"), |(_, stem)| (*stem).into());
        Self { labels, ..Self::new(&stem, row.unit.name(), row.kind, help) }
    }

    fn new(stem: &str, unit: &str, kind: Kind, help: String) -> Self {
        let base = scale::of(unit);
        let mut family = format!("smitap_{stem}");
        if let Some(word) = base.map(|scale| scale.base).filter(|word| !family.ends_with(&format!("_{word}")))
        {
            family = format!("{family}_{word}");
        }
        let reserved =
            ["_total", "_count", "_sum", "_bucket", "_info"].iter().any(|end| family.ends_with(end));
        family += match kind {
            Kind::Counter if !family.ends_with("_total") => "_total",
            Kind::Gauge | Kind::Constant if reserved => "_value",
            _ => "",
        };
        Self {
            family,
            help,
            labels: Vec::new(),
            scale: base.map_or((1.0, 1.0), |scale| (scale.times, scale.over)),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_metric_of_the_catalog_has_its_own_valid_name_and_labels() {
        let mut families = HashSet::new();
        for &metric in Metric::ALL.iter().filter(|metric| served_as(**metric) == **metric) {
            let Naming { family, labels, .. } = Naming::of_key(Key::first_of(metric));
            assert!(family.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_')), "{family}");
            let mut taken = HashSet::from(["device", "pci", "package", "partition", "job", "instance"]);
            assert!(labels.iter().all(|(label, _)| taken.insert(label)), "{family} {labels:?}");
            assert!(families.insert(family), "{metric:?}");
        }
    }
}
