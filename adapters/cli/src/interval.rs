//! The value of `-i`.

use std::time::Duration;

/// A time with its unit. A bare number is refused, since seconds and milliseconds are both likely.
pub fn parse_interval(text: &str) -> Result<Duration, String> {
    let (text, hint) = (text.trim(), "write a number and a unit, such as 10ms, 0.5s or 2min");
    humantime::parse_duration(text).map_err(|_| match text.replace(',', ".").parse::<f64>() {
        Ok(number) if number > 0.0 && number.is_finite() => {
            format!("it needs a unit: {number}s for seconds, or {number}ms for milliseconds")
        }
        _ => hint.into(),
    })
}
