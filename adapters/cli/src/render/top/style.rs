//! The colours, frames and short figures that all panels share. Colours are the terminal's own sixteen.

use ratatui::layout::{Alignment, Margin, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;
use smitap::Status;

use super::canvas::{Canvas, Cell, line_width};
use super::view::{Alarm, Gauges, Quantity};

pub const FAINT: Style = Style::new().fg(Color::DarkGray);
pub const HEADING: Style = Style::new().bold();
const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// A frame with texts in its top and bottom edges.
pub struct Panel {
    /// Each text, and whether it is in the bottom edge.
    texts: Vec<(Line<'static>, bool)>,
}

pub fn panel(title: impl Into<Line<'static>>) -> Panel {
    Panel { texts: Vec::new() }.title(title)
}

impl Panel {
    /// Adds a text to the top edge, at the left unless it is right-aligned.
    pub fn title(mut self, text: impl Into<Line<'static>>) -> Self {
        self.texts.push((text.into(), false));
        self
    }

    pub fn title_bottom(mut self, text: impl Into<Line<'static>>) -> Self {
        self.texts.push((text.into(), true));
        self
    }
}

pub fn title(text: &str) -> Line<'static> {
    Line::from(format!(" {text} ").bold())
}

/// Draws a panel's frame, and gives the room inside it.
pub fn framed(panel: Panel, area: Rect, canvas: &mut Canvas) -> Rect {
    if area.width < 2 || area.height < 2 {
        return Rect::ZERO;
    }
    let (left, right, top, bottom) = (area.left(), area.right() - 1, area.top(), area.bottom() - 1);
    let (room, side) = (area.width - 2, Cell::new('│', FAINT.into()));
    for y in top + 1..bottom {
        canvas.set(left, y, side);
        canvas.set(right, y, side);
    }
    for (y, first, last) in [(top, '╭', '╮'), (bottom, '╰', '╯')] {
        canvas
            .pen(Rect { y, ..area })
            .repeat(first, 1, FAINT)
            .repeat('─', room.into(), FAINT)
            .repeat(last, 1, FAINT);
    }
    for (text, is_below) in panel.texts {
        let width = line_width(&text).min(room.into()) as u16;
        let x = if text.alignment == Some(Alignment::Right) { right - width } else { left + 1 };
        canvas.pen(Rect::new(x, if is_below { bottom } else { top }, width, 1)).line(&text);
    }
    area.inner(Margin::new(2, 1))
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
    // An integer is printed many times faster than a float with a given number of decimals.
    let (value, whole) = (value as f64, |number: f64| number.round_ties_even() as i64);
    let tenths = |number: f64| {
        let tenths = whole(10.0 * number);
        format!("{}.{}", tenths / 10, tenths % 10)
    };
    let three_digits = |number: f64| if number < 99.95 { tenths(number) } else { whole(number).to_string() };
    let scaled = |number: f64, unit| match number {
        ..9999.5 => format!("{} {unit}", whole(number)),
        ..999_500.0 => three_digits(number / 1e3) + " k" + unit,
        ..999_500_000.0 => three_digits(number / 1e6) + " M" + unit,
        _ => tenths(number / 1e9) + " G" + unit,
    };
    match quantity {
        Quantity::Power | Quantity::Cap => scaled(value / 1e6, "W"),
        Quantity::Energy => scaled(value / 1e6, "J"),
        Quantity::Activity => format!("{}%", whole(value)),
        Quantity::Memory | Quantity::MemoryTotal => {
            let gib = value / f64::from(1 << 30);
            if (0.0..9.95).contains(&gib) { tenths(gib) + " GiB" } else { format!("{} GiB", whole(gib)) }
        }
        Quantity::Temperature => format!("{}°C", whole(value / 1e3)),
        Quantity::Clock => format!("{} MHz", whole(value)),
    }
}

/// The present value, with `~` before an estimate, or a dash.
pub fn figure(gauges: &Gauges, quantity: Quantity) -> String {
    let is_estimate = gauges.get(quantity).is_some_and(|reading| reading.status() == Status::Estimated);
    let Some(text) = gauges.value(quantity).map(|value| amount(quantity, value)) else { return "-".into() };
    if is_estimate { format!("~{text}") } else { text }
}
