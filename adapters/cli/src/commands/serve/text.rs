//! Prometheus' text format.

use std::fmt::{self, Display, Write};

use smitap::Device;

/// Escapes a label's value, or without `quotes` a help text. The format has no way to write other controls.
pub fn escaped(text: &str, quotes: bool) -> String {
    let text = text.replace('\\', "\\\\").replace('\n', "\\n").replace(char::is_control, "\u{fffd}");
    if quotes { text.replace('"', "\\\"") } else { text }
}

/// `{a="1",b="2"}`, with those of the device first; nothing if there are none.
pub fn labels(device: Option<&Device>, others: &[(&str, String)]) -> String {
    let of_device = device.map(|Device { index, pci, package, partition, .. }| {
        let values: [&dyn Display; 4] = [index, pci, package, partition];
        ["device", "pci", "package", "partition"].into_iter().zip(values.map(ToString::to_string))
    });
    let all = of_device.into_iter().flatten().chain(others.iter().cloned());
    let pairs: Vec<_> = all.map(|(name, value)| format!("{name}=\"{}\"", escaped(&value, true))).collect();
    if pairs.is_empty() { String::new() } else { format!("{{{}}}", pairs.join(",")) }
}

/// Writes a metric with its series, or nothing if it has none.
pub fn write_family(
    out: &mut String,
    name: &str,
    help: &str,
    series: impl IntoIterator<Item = (impl Display, impl Display)>,
) -> fmt::Result {
    let mut series = series.into_iter().peekable();
    if series.peek().is_some() {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        writeln!(out, "# HELP {name} {help}\n# TYPE {name} {kind}")?;
    }
    series.try_for_each(|(labels, value)| writeln!(out, "{name}{labels} {value}"))
}
