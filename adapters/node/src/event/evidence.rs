//! The events that findings rest on, beyond the usual gauges.

/// The error counts, the gravest first. Each read of one asks the hardware about every block, so they are read rarely.
pub const ERROR_EVENTS: [&str; 3] =
    ["ecc_total_uncorrectable", "ecc_total_deferred", "ecc_total_correctable"];

/// The shipped events that tell of throttling on GPUs before MI300.
pub const THROTTLE_FLAGS: [&str; 3] = ["throttled_by_power", "throttled_by_current", "throttled_by_heat"];

/// The firmware's cycles, of which later GPUs count those that each cause has throttled.
pub const CYCLES: &str = "accumulation_counter";

/// Whether the rule about throttling uses this event.
pub fn is_throttle_event(event: &str) -> bool {
    event == CYCLES || event.ends_with("_violation_acc") || THROTTLE_FLAGS.contains(&event)
}

/// The memory's temperature, which confirms that the memory throttles a GPU.
pub const MEMORY_TEMPERATURE: &str = "temp_current_sensor=2";

/// A sensor counts as hot from this many degrees below its critical mark, at which the firmware starts to throttle.
pub const HEAT_MARGIN: i32 = 5;
