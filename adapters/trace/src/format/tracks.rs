//! The names and units under which Perfetto shows columns, and the tracks that are worked out from them.

use smitap_core::{Reading, Status, scale};

use smitap_regions::frame::Column;

/// Each row has an event, its track's title and its unit. The first six are as rocprofiler-systems has them, whose
/// megabytes are of 10^6 bytes.
const TITLES: [(&str, &str, &str); 11] = [
    ("gfx_activity", "GFX Busy", "%"),
    ("umc_activity", "UMC Busy", "%"),
    ("mm_activity", "MM Busy", "%"),
    ("temperature", "Temperature", "deg C"),
    ("power", "Current Power", "watts"),
    ("mem_usage_VRAM", "Memory Usage", "megabytes"),
    ("activity", "Activity", "%"),
    ("memory_used", "Compute Memory", "megabytes"),
    ("energy", "Energy", "joules"),
    ("clk_sys_current", "GFX Clock", "MHz"),
    ("clk_mem_current", "Memory Clock", "MHz"),
];

pub const ENGINES: [(&str, &str); 2] = [("vcn_activity_engine=", "VCN"), ("jpeg_activity_engine=", "JPEG")];

/// The throttling counters. Each counts the ticks of [`THROTTLE_CLOCK`] during which one cause held the GPU back.
pub const THROTTLES: [(&str, &str); 5] = [
    ("ppt_pwr_violation_acc", "Power Throttling"),
    ("socket_thrm_violation_acc", "Socket Thermal Throttling"),
    ("vr_thrm_violation_acc", "Regulator Thermal Throttling"),
    ("hbm_thrm_violation_acc", "HBM Thermal Throttling"),
    ("prochot_violation_acc", "PROCHOT Throttling"),
];
pub const THROTTLE_CLOCK: &str = "accumulation_counter";
pub const FIRMWARE_CLOCK: &str = "firmware_timestamp";

/// The bits of mantissa that a rate is rounded to. More would be noise, which does not deflate.
const POWER_BITS: u32 = 20;
const SHARE_BITS: u32 = 12;

/// How a track appears.
pub struct TrackStyle {
    pub name: String,
    pub unit: String,
    pub divisor: u64,
}

impl TrackStyle {
    pub fn of(column: &Column) -> Self {
        let titled = TITLES.iter().find(|(event, ..)| *event == column.event);
        let (_, title, unit) = titled.copied().unwrap_or(("", &column.event, &column.unit));
        let divisor = scale::per(&column.unit, unit).map_or(1, |per| per as u64);
        let engine = ENGINES.iter().find_map(|(prefix, kind)| Some((kind, title.strip_prefix(prefix)?)));
        let name = match engine.zip(column.device) {
            Some(((kind, engine), device)) => format!("GPU [{device}] {kind} Activity [{engine:0>2}] (S)"),
            None => track_name(title, column),
        };
        Self { name, unit: unit.into(), divisor }
    }
}

fn track_name(title: &str, column: &Column) -> String {
    column.device.map_or_else(|| format!("{title} (S)"), |device| format!("GPU {title} [{device}] (S)"))
}

/// A track that shows how fast a counter rises against a clock.
#[derive(Clone)]
pub struct Rate {
    pub title: &'static str,
    pub name: String,
    pub unit: &'static str,
    counter: usize,
    clock: Option<usize>,
    pub is_power: bool,
    previous: Option<RateSample>,
}

#[derive(Clone, Copy)]
struct RateSample {
    time_ns: u64,
    count: i64,
    clock: Option<i64>,
}

impl Rate {
    /// Power from each energy column, and the share of time from each throttling counter.
    pub fn all(columns: &[Column]) -> Vec<Self> {
        let rate = |(counter, column): (usize, &Column)| {
            let find = |event| columns.iter().position(|c| c.device == column.device && c.event == event);
            let is_power = column.is_energy();
            let (title, unit, clock) = if is_power {
                ("Power from Energy", "watts", find(FIRMWARE_CLOCK))
            } else {
                let (_, title) = THROTTLES.iter().find(|(event, _)| *event == column.event)?;
                (*title, "%", Some(find(THROTTLE_CLOCK)?))
            };
            let name = track_name(title, column);
            Some(Self { title, name, unit, counter, clock, is_power, previous: None })
        };
        columns.iter().enumerate().filter_map(rate).collect()
    }

    /// Takes a frame, and gives the rate over the interval that it ends, with the start of that interval. The value is
    /// written at the start, because Perfetto shows it until the next one.
    pub fn push(&mut self, time_ns: u64, readings: &[Reading]) -> Option<(u64, f64)> {
        let reading = readings[self.counter];
        let Some(count) = reading.value().filter(|_| reading.status() == Status::Ok) else {
            self.previous = None;
            return None;
        };
        let now = RateSample { time_ns, count, clock: self.clock.and_then(|clock| readings[clock].value()) };
        let before = *self.previous.get_or_insert(now);
        let ticks = now.clock.zip(before.clock).map(|(now, before)| now.saturating_sub(before));
        let risen = now.count.saturating_sub(before.count);
        // The driver served the same table again.
        if risen == 0 && (self.is_power || ticks == Some(0)) {
            return None;
        }
        self.previous = Some(now);
        // The firmware's clock is preferred, because it dates the count exactly. The sampler's is off by the age of the
        // table.
        let rate = match (ticks.filter(|&ticks| ticks > 0), self.is_power) {
            (Some(ns), true) => risen as f64 * 1e3 / ns as f64,
            (None, true) => risen as f64 * 1e3 / time_ns.saturating_sub(before.time_ns) as f64,
            (ticks, false) => risen as f64 * 100.0 / ticks? as f64,
        };
        let bits = if self.is_power { POWER_BITS } else { SHARE_BITS };
        (rate.is_finite() && rate >= 0.0).then_some((before.time_ns, rounded(rate, bits)))
    }
}

fn rounded(rate: f64, bits: u32) -> f64 {
    let dropped = f64::MANTISSA_DIGITS - 1 - bits;
    f64::from_bits((rate.to_bits() + (1 << (dropped - 1))) >> dropped << dropped)
}
