//! The colours, frames and short figures that all panels share. Colours are the terminal's own sixteen.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Block, BorderType, Padding, Widget};
use smitap::Status;

use super::view::{Alarm, Gauges, Quantity};

pub const FAINT: Style = Style::new().fg(Color::DarkGray);
pub const HEADING: Style = Style::new().bold();
const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

pub fn panel<'a>(title: impl Into<Line<'a>>) -> Block<'a> {
    let block = Block::bordered().border_type(BorderType::Rounded).border_style(FAINT);
    block.title_style(Style::new().fg(Color::Reset)).title(title).padding(Padding::horizontal(1))
}

pub fn title(text: &str) -> Line<'static> {
    Line::from(format!(" {text} ").bold())
}

/// Draws a panel's frame, and gives the room inside it.
pub fn framed(block: Block<'_>, area: Rect, buffer: &mut Buffer) -> Rect {
    let inner = block.inner(area);
    block.render(area, buffer);
    inner
}

/// Each quantity has its own colour, and yellow and red are kept for what needs a look.
pub fn colour(quantity: Quantity, share: f64) -> Color {
    match (quantity, share) {
        (Quantity::Memory, 0.95..) | (Quantity::Temperature, 0.86..) => Color::Red,
        (Quantity::Memory, 0.85..) | (Quantity::Temperature, 0.77..) | (Quantity::Power, 0.97..) => {
            Color::Yellow
        }
        (Quantity::Power, _) => Color::Cyan,
        (Quantity::Activity, _) => Color::Green,
        (Quantity::Memory, _) => Color::Magenta,
        _ => Color::Blue,
    }
}

pub fn alarm_colour(alarm: &Alarm) -> Color {
    if alarm.is_grave { Color::Red } else { Color::Yellow }
}

/// One character whose height shows a share.
pub fn level(share: f64) -> char {
    LEVELS[((share * 7.0).round() as usize).min(7)]
}

/// A value with its unit and at most four digits.
pub fn amount(quantity: Quantity, value: i64) -> String {
    // An integer is printed many times faster than a float with no decimals.
    let (value, whole) = (value as f64, |number: f64| number.round_ties_even() as i64);
    let scaled = |number: f64, unit| match number {
        ..9999.5 => format!("{} {unit}", whole(number)),
        ..999_500.0 => format!("{:.*} k{unit}", usize::from(number < 99_950.0), number / 1e3),
        ..999_500_000.0 => format!("{:.*} M{unit}", usize::from(number < 99_950_000.0), number / 1e6),
        _ => format!("{:.1} G{unit}", number / 1e9),
    };
    match quantity {
        Quantity::Power | Quantity::Cap => scaled(value / 1e6, "W"),
        Quantity::Energy => scaled(value / 1e6, "J"),
        Quantity::Activity => format!("{}%", whole(value)),
        Quantity::Memory | Quantity::MemoryTotal => {
            let gib = value / f64::from(1 << 30);
            if gib < 9.95 { format!("{gib:.1} GiB") } else { format!("{} GiB", whole(gib)) }
        }
        Quantity::Temperature => format!("{}°C", whole(value / 1e3)),
        Quantity::Clock => format!("{} MHz", whole(value)),
    }
}

/// The present value, with `~` before an estimate, or a dash.
pub fn figure(gauges: &Gauges, quantity: Quantity) -> String {
    let is_estimate = gauges.get(quantity).is_some_and(|reading| reading.status() == Status::Estimated);
    let mark = if is_estimate { "~" } else { "" };
    gauges.value(quantity).map_or_else(|| "-".into(), |value| format!("{mark}{}", amount(quantity, value)))
}
