//! What the plots share.

use std::fmt::{self, Write};

pub struct Svg(pub String);

impl Svg {
    pub fn new(width: f64, height: f64) -> Result<Self, fmt::Error> {
        let mut svg = Self(String::new());
        writeln!(
            svg.0,
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="#222">"##
        )?;
        writeln!(svg.0, r#"<rect width="100%" height="100%" fill="white"/>"#)?;
        Ok(svg)
    }

    pub fn text(&mut self, x: f64, y: f64, attributes: &str, text: &str) -> fmt::Result {
        writeln!(self.0, r#"<text x="{x:.1}" y="{y:.1}" {attributes}>{}</text>"#, escaped(text))
    }

    pub fn finish(self) -> String {
        self.0 + "</svg>\n"
    }
}

/// The least of 1, 2 or 5 times a power of ten that reaches `at_least`, and the decimals that it needs.
pub fn tick_step(at_least: f64) -> (f64, usize) {
    let power = 10f64.powf(at_least.max(1e-9).log10().floor());
    let step =
        [1.0, 2.0, 5.0].map(|n| n * power).into_iter().find(|&step| step >= at_least).unwrap_or(10.0 * power);
    (step, (-step.log10()).ceil() as usize)
}

/// It cuts out the middle, as the names of kernels and hosts mostly differ at their ends.
pub fn shortened(text: &str, limit: usize) -> String {
    let (length, tail) = (text.chars().count(), limit / 2);
    if length <= limit {
        return text.into();
    }
    text.chars().take(limit - tail - 1).chain(['…']).chain(text.chars().skip(length - tail)).collect()
}

pub fn escaped(text: &str) -> String {
    // XML has no way to write the last two.
    let text = crate::render::text::plain(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
