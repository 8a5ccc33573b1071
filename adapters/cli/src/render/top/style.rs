//! The colours, frames and short figures that all panels share. Colours are the terminal's own sixteen.

use ratatui::buffer::Buffer;
use ratatui::layout::{Alignment, Margin, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;
use smitap::Status;

use super::view::{Alarm, Gauges, Quantity};

pub const FAINT: Style = Style::new().fg(Color::DarkGray);
pub const HEADING: Style = Style::new().bold();
const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// A frame with texts in its top and bottom edges. ratatui's `Block` restyles every cell inside it, which took a tenth
/// of a refresh.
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
pub fn framed(panel: Panel, area: Rect, buffer: &mut Buffer) -> Rect {
    if area.width < 2 || area.height < 2 {
        return Rect::ZERO;
    }
    let (left, right, top, bottom) = (area.left(), area.right() - 1, area.top(), area.bottom() - 1);
    let mut put = |x, y, symbol| _ = buffer[(x, y)].set_symbol(symbol).set_style(FAINT);
    for y in top..=bottom {
        let [first, last] = if y == top {
            ["╭", "╮"]
        } else if y == bottom {
            ["╰", "╯"]
        } else {
            ["│"; 2]
        };
        put(left, y, first);
        put(right, y, last);
    }
    for x in left + 1..right {
        put(x, top, "─");
        put(x, bottom, "─");
    }
    let room = area.width - 2;
    for (text, is_below) in panel.texts {
        let width = (text.width() as u16).min(room);
        let x = if text.alignment == Some(Alignment::Right) { right - width } else { left + 1 };
        let style = Style::new().fg(Color::Reset).patch(text.style);
        buffer.set_line(x, if is_below { bottom } else { top }, &text.style(style), width);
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
