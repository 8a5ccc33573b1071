//! Values in the units that people read.

use smitap::{Reading, Status};
use smitap_core::scale;

/// An event's unit, and the unit to show.
const SHOWN: &[(&str, &str)] = &[
    ("uW", "W"),
    ("mW", "W"),
    ("uJ", "J"),
    ("mdegC", "°C"),
    ("degC", "°C"),
    ("ppm", "%"),
    ("Hz", "MHz"),
    ("ns", "s"),
    ("T/s", "GT/s"),
    ("MT/s", "GT/s"),
    ("0.1 GT/s", "GT/s"),
];
const BYTES: [(&str, i64); 4] = [("TiB", 1 << 40), ("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)];

/// The unit to show, and how many of the event's make one of it.
fn shown(unit: &str) -> Option<(&'static str, i64)> {
    let (_, to) = SHOWN.iter().find(|(from, _)| *from == unit)?;
    Some((to, scale::per(unit, to)? as i64))
}

fn decimal(value: i64, per_unit: i64, places: usize) -> String {
    let text = format!("{:.places$}", value as f64 / per_unit as f64);
    text.trim_end_matches('0').trim_end_matches('.').into()
}

/// `520 W` for 520000000 uW.
pub fn value(value: i64, unit: &str) -> String {
    let shown =
        shown(unit).filter(|(_, per_unit)| value == 0 || value.unsigned_abs() >= *per_unit as u64 / 1000);
    let in_bytes = BYTES.iter().find(|(_, size)| unit == "bytes" && value >= *size);
    match (shown, in_bytes, unit) {
        (Some((to, per_unit)), ..) => format!("{} {to}", decimal(value, per_unit, 3)),
        (_, Some((to, size)), _) => format!("{} {to}", decimal(value, *size, 2)),
        (.., "mask") => format!("{value:#x}"),
        (.., "count" | "index" | "flag" | "enum" | "id" | "version" | "hash" | "") => value.to_string(),
        _ => format!("{value} {unit}"),
    }
}

/// A mean or the like, which need not be a whole number of the event's unit.
pub fn statistic(number: f64, unit: &str) -> String {
    match (shown(unit), unit) {
        (Some((to, per_unit)), _) => format!("{:.1} {to}", number / per_unit as f64),
        (_, "bytes" | "mask") => value(number.round() as i64, unit),
        _ => value(0, unit).replacen('0', &format!("{number:.1}"), 1),
    }
}

/// The value, with `~` before an estimate; or the status in its place.
pub fn reading(reading: Reading, unit: &str) -> String {
    let mark = if reading.status() == Status::Estimated { "~" } else { "" };
    reading
        .value()
        .map_or_else(|| reading.status().name().into(), |number| format!("{mark}{}", value(number, unit)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_shown_in_the_units_that_people_read() {
        for (number, unit, shown) in [
            (1_000_000_000, "uW", "1000 W"),
            (16_000, "MT/s", "16 GT/s"),
            (25, "0.1 GT/s", "2.5 GT/s"),
            (3_142_000, "uW", "3.142 W"),
            (0, "uW", "0 W"),
            (15, "uJ", "15 uJ"),
            (-273, "degC", "-273 °C"),
            (20 << 30, "bytes", "20 GiB"),
            (256, "bytes", "256 bytes"),
            (239, "mask", "0xef"),
        ] {
            assert_eq!(value(number, unit), shown);
        }
    }
}
