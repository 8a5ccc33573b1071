//! How large each unit is. Every output that shows a value in another unit converts it by this table.

/// A unit's size, as a fraction of its base unit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct UnitSize {
    /// The base unit's word, such as `watts`.
    pub base: &'static str,
    /// The numerator.
    pub times: f64,
    /// The denominator. Dividing by a power of ten prints shorter than multiplying by its inverse.
    pub over: f64,
}

/// A unit, and the three parts of its [`UnitSize`].
type UnitRow = (&'static str, &'static str, f64, f64);

/// The units of events, and those that users give to derived events.
const UNITS: &[UnitRow] = &[
    ("uW", "watts", 1.0, 1e6),
    ("mW", "watts", 1.0, 1e3),
    ("W", "watts", 1.0, 1.0),
    ("pJ", "joules", 1.0, 1e12),
    ("uJ", "joules", 1.0, 1e6),
    ("mJ", "joules", 1.0, 1e3),
    ("J", "joules", 1.0, 1.0),
    ("mdegC", "celsius", 1.0, 1e3),
    ("degC", "celsius", 1.0, 1.0),
    ("mV", "volts", 1.0, 1e3),
    ("mA", "amperes", 1.0, 1e3),
    ("%", "ratio", 1.0, 100.0),
    ("ppm", "ratio", 1.0, 1e6),
    ("%*ms", "busy_seconds", 1.0, 1e5),
    ("Hz", "hertz", 1.0, 1.0),
    ("MHz", "hertz", 1e6, 1.0),
    ("RPM", "rpm", 1.0, 1.0),
    ("ns", "seconds", 1.0, 1e9),
    ("us", "seconds", 1.0, 1e6),
    ("ms", "seconds", 1.0, 1e3),
    ("s", "seconds", 1.0, 1.0),
    ("bits", "bytes", 1.0, 8.0),
    ("bytes", "bytes", 1.0, 1.0),
    // The XGMI counters' kilobyte, which amd-smi takes as 1024 bytes.
    ("KB", "bytes", 1024.0, 1.0),
    ("MiB", "bytes", 1_048_576.0, 1.0),
    ("bytes/s", "bytes_per_second", 1.0, 1.0),
    ("KB/s", "bytes_per_second", 1024.0, 1.0),
    ("Mb/s", "bytes_per_second", 1e6, 8.0),
    ("Gb/s", "bytes_per_second", 1e9, 8.0),
    ("MB/s", "bytes_per_second", 1e6, 1.0),
    ("GB/s", "bytes_per_second", 1e9, 1.0),
    ("T/s", "transfers_per_second", 1.0, 1.0),
    ("MT/s", "transfers_per_second", 1e6, 1.0),
    ("0.1 GT/s", "transfers_per_second", 1e8, 1.0),
    ("messages/s", "messages_per_second", 1.0, 1.0),
    ("lanes", "lanes", 1.0, 1.0),
    ("cycles", "cycles", 1.0, 1.0),
];

/// The units that values are only shown in.
const SHOWN: &[UnitRow] = &[
    ("°C", "celsius", 1.0, 1.0),
    ("deg C", "celsius", 1.0, 1.0),
    ("watts", "watts", 1.0, 1.0),
    ("joules", "joules", 1.0, 1.0),
    ("megabytes", "bytes", 1e6, 1.0),
    ("GT/s", "transfers_per_second", 1e9, 1.0),
];

fn find(rows: &[UnitRow], unit: &str) -> Option<UnitSize> {
    rows.iter().find(|row| row.0 == unit).map(|&(_, base, times, over)| UnitSize { base, times, over })
}

/// The size of an event's unit, if it has one.
pub fn of(unit: &str) -> Option<UnitSize> {
    find(UNITS, unit)
}

/// How many of `unit` make one `shown`, if they measure the same thing.
pub fn per(unit: &str, shown: &str) -> Option<f64> {
    let (from, to) = (of(unit)?, of(shown).or_else(|| find(SHOWN, shown))?);
    (from.base == to.base).then(|| to.times * from.over / (to.over * from.times))
}
