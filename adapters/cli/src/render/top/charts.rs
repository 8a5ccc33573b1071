//! The history of the node, or of the selected device.

use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::symbols::braille::BRAILLE;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, Cell};
use super::style::{FAINT, amount, colour, figure, framed, panel};
use super::view::{Gauges, Quantity, View};

/// In the order in which they find room: the quantity, its name for a device, and its name for the node.
const CHARTS: [(Quantity, &str, &str); 4] = [
    (Quantity::Power, "Power", "Power"),
    (Quantity::Activity, "Activity", "Mean activity"),
    (Quantity::Memory, "Memory", "Memory"),
    (Quantity::Temperature, "Temperature", "Hottest"),
];

pub fn draw(canvas: &mut Canvas, area: Rect, view: &View, selected: Option<usize>) {
    let (columns, rows) = match (area.width, area.height) {
        (_, 12..) => (2, 2),
        (150.., _) => (4, 1),
        _ => (2, 1),
    };
    let edge = |start: u16, length: u16, part: u16, parts: u16| {
        start + (u32::from(length) * u32::from(part) / u32::from(parts)) as u16
    };
    for (n, (quantity, of_device, of_node)) in (0..columns * rows).zip(CHARTS) {
        let [left, right] = [0, 1].map(|side| edge(area.x, area.width, n % columns + side, columns));
        let [top, bottom] = [0, 1].map(|side| edge(area.y, area.height, n / columns + side, rows));
        let (name, gauges) = match selected.map(|device| view.showing(device, quantity)) {
            Some(row) => (format!("GPU {} {}", row.device.index, of_device.to_lowercase()), &row.gauges),
            None => (if view.devices.len() > 1 { of_node } else { of_device }.into(), &view.node),
        };
        chart(canvas, Rect::new(left, top, right - left, bottom - top), view, &name, gauges, quantity);
    }
}

/// A filled graph with a column for each frame and four steps to a row, the newest frame at the right.
fn chart(canvas: &mut Canvas, area: Rect, view: &View, name: &str, gauges: &Gauges, quantity: Quantity) {
    let frames = area.width.saturating_sub(4);
    let peak = gauges.history(quantity).take(frames.into()).flatten().max();
    let scale = gauges.full_scale(quantity).max(peak).unwrap_or(0).max(1);
    let title = Line::from(vec![format!(" {name} ").into(), figure(gauges, quantity).bold(), " ".into()]);
    let span = humantime::format_duration(std::time::Duration::from_secs(
        (view.period * frames.into()).as_secs().max(1),
    ));
    let block = panel(title)
        .title(
            Line::from(Span::styled(
                peak.map(|_| format!(" {} ", amount(quantity, scale))).unwrap_or_default(),
                FAINT,
            ))
            .right_aligned(),
        )
        .title_bottom(Span::styled(format!(" {span} ago "), FAINT));
    let inner = framed(block, area, canvas);
    for (x, value) in (inner.left()..inner.right()).rev().zip(gauges.history(quantity)) {
        let Some(share) = value.map(|value| value as f64 / scale as f64) else { continue };
        // Zero has one step, which tells it from a frame without a value.
        let steps = ((share * f64::from(4 * inner.height)).round() as usize).max(1);
        for (y, below) in (inner.top()..inner.bottom()).rev().zip((0..steps).step_by(4)) {
            // The bits of a pattern go row by row from the top, two to a row.
            let pattern = 0xff_u8 << (2 * (4 - (steps - below).min(4)));
            // A cell has the colour of the highest value in it, so only what reaches a limit stands out.
            let reach = share.min((below + 4) as f64 / f64::from(4 * inner.height));
            let shade = colour(quantity, if gauges.full_scale(quantity).is_some() { reach } else { 0.0 });
            canvas.set(x, y, Cell::new(BRAILLE[usize::from(pattern)], Style::new().fg(shade).into()));
        }
    }
}
