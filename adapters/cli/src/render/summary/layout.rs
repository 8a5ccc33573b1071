//! The figures and tables that the parts of a summary for people share.

use std::io::{self, Write};

use smitap_core::energy::Energy;

use crate::render::text::{or_dash, table};

/// At least four significant digits.
pub fn digits(value: f64) -> String {
    let places = if value == 0.0 { 0.0 } else { (3.0 - value.abs().log10().floor()).clamp(1.0, 9.0) };
    format!("{value:.0$}", places as usize)
}

pub fn joules(figure: Energy) -> String {
    or_dash(figure.joules().map(digits))
}

/// How far the truth may lie from a figure, in percent and rounded up. It is empty where there are no bounds.
pub fn margin(figure: Energy) -> String {
    match figure.uncertainty().map(|share| 100.0 * share) {
        None => String::new(),
        Some(percent) if percent <= 9.9 => {
            // Integers are printed many times faster, which a refresh of `top` notices.
            let tenths = (percent * 10.0).ceil() as u32;
            format!("{}.{}", tenths / 10, tenths % 10)
        }
        Some(percent) if percent < 1000.0 => format!("{:.0}", percent.ceil()),
        Some(_) => "over 999".into(),
    }
}

pub fn verdict(figure: Energy) -> String {
    let doubts: Vec<_> = figure.verdict().doubts().filter(|_| figure.joules().is_some()).collect();
    if doubts.is_empty() { figure.quality().into() } else { doubts.join(", ").replace('_', " ") }
}

/// A table without the columns that have nothing in them, or nothing at all if there are no rows.
pub fn section<const N: usize>(
    out: &mut Vec<u8>,
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows: Vec<_> = rows.collect();
    let used: Vec<_> = (0..N).filter(|&column| rows.iter().any(|row| !row[column].is_empty())).collect();
    if rows.is_empty() {
        return Ok(());
    }
    writeln!(out)?;
    let header: Vec<_> = used.iter().map(|&column| header[column]).collect();
    table(out, &header, rows.iter().map(|row| used.iter().map(|&column| row[column].clone()).collect()))
}

pub fn only_if(applies: bool, text: impl ToString) -> String {
    if applies { text.to_string() } else { String::new() }
}
